"""The Helm chart's manifests, and the alert rules and the Grafana board that it ships."""

import json
import re
from importlib.metadata import version

import pytest
import yaml

from tests.support.helm import CHART, helm, objects_in, rendered, run_tool
from tests.support.processes import REPOSITORY, server, vcweb

MONITORING = REPOSITORY / "deploy/monitoring"
EVERYTHING = {
    "mode": "schedule",
    "jobActions": True,
    "nodeLock": True,
    "installCRDs": True,
    "database.url": "postgres://db/vcweb",
    "redis.url": "redis://redis",
    "ingress.enabled": True,
    "ingress.host": "vcweb.example",
    "ingress.tlsSecretName": "tls",
    "webhook.enabled": True,
    "webhook.setOwner": True,
    "webhook.certManager.enabled": True,
    "monitoring.alerts": True,
    "monitoring.dashboard": True,
    "monitoring.scrapeTokenSecret": "t",
}


def kustomized(*folders):
    objects = {}
    for folder in folders:
        objects |= objects_in(run_tool("kubectl", "kustomize", f"deploy/{folder}"))
    del objects["Namespace", "vcweb"]
    return objects


@pytest.mark.parametrize("values", [{}, EVERYTHING])
def test_it_passes_helm_lint(values):
    done = helm("lint", "--strict", CHART, values=values)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("values", "folders"),
    [
        ({}, ["observe"]),
        ({"editing": True}, ["observe", "editing"]),
        ({"mode": "schedule"}, ["schedule"]),
        ({"mode": "schedule", "jobActions": True}, ["schedule", "job-actions"]),
        ({"mode": "schedule", "nodeLock": True}, ["schedule", "node-lock"]),
    ],
)
def test_it_makes_what_the_folders_of_deploy_make(values, folders):
    assert rendered(values | {"image.tag": "latest"}) == kustomized(*folders)


def test_it_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version("vcweb")


def test_the_crds_come_only_on_request_and_stay_when_it_is_uninstalled():
    made = rendered(EVERYTHING).items()
    crds = [each for (kind, _), each in made if kind == "CustomResourceDefinition"]
    assert len(crds) == len(list((REPOSITORY / "deploy/crds").iterdir()))
    assert {each["metadata"]["annotations"]["helm.sh/resource-policy"] for each in crds} == {"keep"}


def test_an_ingress_sets_the_public_address_and_cert_manager_gets_to_inject_its_authority():
    made = rendered(EVERYTHING)
    (web,) = made["Deployment", "web"]["spec"]["template"]["spec"]["containers"]
    assert {"name": "VCWEB_PUBLIC_URL", "value": "https://vcweb.example"} in web["env"]
    assert made["Certificate", "webhook"]["spec"]["dnsNames"] == ["webhook.vcweb.svc"]
    for kind in ("Mutating", "Validating"):
        registered = made[f"{kind}WebhookConfiguration", "vcweb"]
        assert list(registered["metadata"]["annotations"].values()) == ["vcweb/webhook"]
        assert {each["failurePolicy"] for each in registered["webhooks"]} == {"Ignore"}
    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())
    assert made["PrometheusRule", "vcweb"]["spec"] == rules


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"mode": "shedule"}, "mode"),
        ({"webhook.enable": True}, "enable"),
        ({"database.url": "mysql://db"}, "database"),
        ({"database.url": "postgres://db"}, "give redis.url"),
        ({"ingress.enabled": True}, "give ingress.host"),
        ({"jobActions": True}, "needs the mode schedule"),
        ({"nodeLock": True}, "needs the mode schedule"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, named):
    done = helm("template", "vcweb", CHART, values=values)
    assert (done.returncode, named in done.stderr) == (1, True)


def test_promtool_accepts_the_alert_rules_and_they_fire_when_they_should():
    for arguments in (
        ("check", "rules", MONITORING / "alerts.yaml"),
        ("test", "rules", "tests/end_to_end/alerts.yaml"),
    ):
        done = run_tool("promtool", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_boards_queries_parse_and_every_series_that_is_asked_for_is_served(tmp_path):
    panels = json.loads((MONITORING / "grafana.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    as_rules = [{"record": f"query:{i}", "expr": each} for i, each in enumerate(queries)]
    (file := tmp_path / "rules").write_text(
        yaml.safe_dump({"groups": [{"name": "g", "rules": as_rules}]})
    )
    assert run_tool("promtool", "check", "rules", file).returncode == 0
    with server(tmp_path, "demo", "--data-dir", tmp_path / "data") as demo:
        token = vcweb("token", "admin", "--data-dir", tmp_path / "data").stdout.strip()
        served = demo.request("GET", "/metrics", token).data.decode()
    text = " ".join([*queries, (MONITORING / "alerts.yaml").read_text()])
    asked = set(re.findall(r"\b(?:vcweb|volcano)_\w+", text))
    assert asked - set(re.findall(r"\w+", served)) == set()
