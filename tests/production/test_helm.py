"""The chart installed on a real API server, with each process under the account that it makes."""

import json
import re
import socket
from base64 import b64encode
from contextlib import contextmanager

import pytest
import yaml

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quotas import OWNER_LABEL
from tests.support import builders as b
from tests.support.builders import job, node, queue, task
from tests.support.control_plane import control_plane
from tests.support.helm import CHART, helm, run_tool
from tests.support.installation import Installation
from tests.support.processes import SHORT_LEASE, eventually
from tests.support.quotas import only, owned_by
from tests.support.stores import redis_server
from tests.support.webhook import WebhookServer, review_of
from vcweb.cli.joining import VOLCANOS_CONFIG_MAP
from vcweb.webhook.application import LARGEST_BODY

STORES = {"database.url": "postgres://db/vcweb", "redis.url": "redis://redis"}
SCHEDULING = {"mode": "schedule", "webhook.enabled": True, "webhook.setOwner": True}
REFUSALS = re.compile(
    r"forbidden|may not|cannot (list|watch|get|create|patch)|WARNING", re.IGNORECASE
)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


def install_chart(plane, values):
    flags = "--install", "--create-namespace", "--kubeconfig", plane.kubeconfig("admin")
    values = STORES | {"installCRDs": True} | values
    done = helm("upgrade", "vcweb", CHART, *flags, values=values)
    assert done.returncode == 0, done.stderr
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    plane.clear()


def read(plane, *what):
    return json.loads(plane.kubectl("get", *what, "--namespace=vcweb", "--output=json"))


def container(plane, name):
    return read(plane, "deployment", name)["spec"]["template"]["spec"]["containers"][0]


@contextmanager
def running(plane, database, folder):
    """A web process and a worker, as their Deployments describe them."""
    worker = container(plane, "worker")
    flags = [each for each in worker["args"][1:] if "health" not in each]
    variables = {each["name"]: each["value"] for each in worker.get("env", ())}
    with (
        redis_server(folder) as redis,
        Installation(folder, plane, database, redis, **SHORT_LEASE) as install,
    ):
        install.copy("migrated")
        web = install.web()
        install.worker(*flags, direct=True, **variables)
        eventually(lambda: web.answers("/readyz"))
        token = install.command("token", "admin").stdout.strip()
        yield lambda method, path, **options: web.request(
            method, f"/api/v1/{path}", token, **options
        )
        install.check_logs()
        output = "".join(each.output for each in install.servers)
        assert not REFUSALS.search(output), output


@contextmanager
def webhook_of(plane, folder):
    """No pod runs here, so the registrations are pointed from the Service to a local process."""
    webhook = WebhookServer(folder)
    flags = [each for each in container(plane, "webhook")["args"][1:] if "--tls" not in each]
    with webhook.running(plane.service_account("webhook"), *flags):
        authority = b64encode(webhook.authority.cert_pem.bytes()).decode()
        for kind in ("validatingwebhookconfiguration", "mutatingwebhookconfiguration"):
            patch = [
                {
                    "op": "replace",
                    "path": f"/webhooks/{position}/clientConfig",
                    "value": {"url": webhook.url + path, "caBundle": authority},
                }
                for position, each in enumerate(read(plane, kind, "vcweb")["webhooks"])
                for path in [each["clientConfig"]["service"]["path"]]
            ]
            plane.kubectl("patch", kind, "vcweb", "--type=json", "--patch", json.dumps(patch))
        yield webhook
    assert not REFUSALS.search(webhook.log.read_text())


def apply(plane, folder, *documents, flags=()):
    (file := folder / "applied.yaml").write_text(yaml.safe_dump_all(documents))
    access = "--kubeconfig", plane.kubeconfig("admin"), "--cache-dir", folder / "cache"
    return run_tool("kubectl", "apply", "-f", file, *flags, *access)


def test_it_observes_and_then_schedules_with_its_webhook(bare, database, tmp_path):
    plane = bare
    install_chart(plane, {"editing": True})
    key = read(plane, "secret", "vcweb")["data"]["VCWEB_SECRET_KEY"]
    (first := tmp_path / "observe").mkdir()
    data = {"volcano-scheduler.conf": b.conf().decode()}
    volcanos = Kind.CONFIG_MAP.document(VOLCANOS_CONFIG_MAP, data=data)
    plane.add(node("n1", gpu=8), Kind.NAMESPACE.document("volcano-system"), volcanos)
    with running(plane, database, first) as api:
        assert api("GET", "cluster/").json()["mode"] == "observe"
        assert api("POST", "queues/", json={"name": "made", "namespaces": ["ml"]}).status == 201

    install_chart(plane, SCHEDULING | {"jobActions": True})
    assert read(plane, "secret", "vcweb")["data"]["VCWEB_SECRET_KEY"] == key
    plane.add(node("n1", gpu=8), queue("theirs", notes=only("other")))
    with running(plane, database, tmp_path):
        with webhook_of(plane, tmp_path):
            mistakes_are_refused_with_the_fix(plane, tmp_path)
            a_job_gets_its_defaults_and_its_owner_and_runs(plane, tmp_path)
            pods_of_ours_get_their_owner(plane, tmp_path)
        with_the_webhook_down_the_controllers_still_refuse(plane, tmp_path)


def mistakes_are_refused_with_the_fix(plane, folder):
    mistaken = job("mistaken", task("w", 2, minimum=3, gpu=1))
    eventually(lambda: apply(plane, folder, mistaken, flags=["--dry-run=server"]).returncode)
    assert "spec.tasks[0].minAvailable: " in apply(plane, folder, mistaken).stderr
    barred = apply(plane, folder, job("barred", task("w", gpu=1), queue="theirs"))
    assert "may not use queue theirs. It may use default." in barred.stderr


def a_job_gets_its_defaults_and_its_owner_and_runs(plane, folder):
    train = b.with_metadata(job("train", task("w", 2, gpu=1), queue="ml"), **owned_by("other"))
    done = apply(plane, folder, queue("ml"), train)
    assert (done.returncode, f"Warning: the label {OWNER_LABEL}" in done.stderr) == (0, True)
    assert plane.store.get(Kind.JOB, "default/train")["spec"]["schedulerName"] == "volcano"
    eventually(lambda: len(plane.bound()) == 2)
    assert {p["metadata"]["labels"][OWNER_LABEL] for p in plane.store.items(Kind.POD)} == {"admin"}
    access = "--kubeconfig", plane.kubeconfig("admin"), "--cache-dir", folder / "cache"
    assert "still has 1 pod group" in run_tool("kubectl", "delete", "queue", "ml", *access).stderr


def pods_of_ours_get_their_owner(plane, folder):
    others = b.pod("others", spec={"schedulerName": "default-scheduler"})
    apply(plane, folder, b.pod("ours"), others, b.workload(Kind.DEPLOYMENT, "web", 1, cpu=1))
    made = [plane.store.get(Kind.POD, f"default/{name}") for name in ("ours", "others")]
    made.append(plane.store.get(Kind.DEPLOYMENT, "default/web")["spec"]["template"])
    owners = [each["metadata"].get("labels", {}).get(OWNER_LABEL) for each in made]
    assert owners == ["admin", None, "admin"]


def with_the_webhook_down_the_controllers_still_refuse(plane, folder):
    jobs = job("mistaken", task("w", 2, minimum=3)), job("barred", task("w", gpu=1), queue="theirs")
    assert apply(plane, folder, *jobs).returncode == 0

    def state(name):
        return plane.status(Kind.JOB, f"default/{name}").get("state", {})

    eventually(lambda: state("mistaken").get("reason") == "Invalid")
    eventually(lambda: "may not use queue theirs" in state("barred").get("message", ""))


def test_the_webhook_takes_a_renewed_certificate_and_limits_a_body(plane, tmp_path):
    webhook, body = WebhookServer(tmp_path), review_of(job("j", task("w")))
    with webhook.running(plane.kubeconfig("admin")):
        webhook.renew()
        assert webhook.request("POST", "/mutate", json=body).json()["response"]["patch"]
        webhook.key.write_text("half a key")
        webhook.client.clear()
        with socket.create_connection(("127.0.0.1", webhook.port)):  # a client that says nothing
            assert webhook.is_ready()
        too_large = {"Content-Length": str(LARGEST_BODY + 1)}
        assert webhook.request("POST", "/validate", headers=too_large).status == 413
    assert "The last certificate stays in force" in webhook.log.read_text()
