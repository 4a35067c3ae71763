"""The production commands, and the manifests in `deploy/`."""

import json
import re
import sys

import pytest
import yaml

from scheduler_core.configuration import RECOMMENDED_CONFIGURATION
from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, node, queue
from tests.support.control_plane import control_plane
from tests.support.installation import Installation
from tests.support.processes import REPOSITORY, eventually, process, vcweb
from tests.support.stores import postgresql, redis_server

SECRETS = {"VCWEB_SECRET_KEY": "0123456789abcdef" * 4, "VCWEB_PUBLIC_URL": "https://vcweb.example"}


def containers(plane, name):
    found = plane.kubectl("get", "deployment", name, "--namespace=vcweb", "--output=json")
    return json.loads(found)["spec"]["template"]["spec"]["containers"]


def may(plane, account, *asked):
    who = f"--as=system:serviceaccount:vcweb:{account}"
    return plane.kubectl("auth", "can-i", *asked, "--all-namespaces", who, check=False) == "yes\n"


def test_every_web_process_previews_explains_and_edits(install, plane, api):
    plane.add(node("n1"), queue("ml", capability={"cpu": 1}), gang("g", 2, queue="ml", cpu=1))
    flags = [each for each in containers(plane, "worker")[0]["args"][1:] if "health" not in each]
    install.pair(*flags, VCWEB_LOG_FORMAT="json")
    edit = {"capability": {"cpu": 2}}
    for web in (api.web, install.web()):
        eventually(lambda web=web: web.answers("/readyz"))
        effect = web.request("POST", "/api/v1/queues/ml/preview/", api.token, json=edit).json()
        assert effect["would_start"] == ["default/g"]
        asked = vcweb("explain", "default/g", "--server", web.url, VCWEB_TOKEN=api.token)
        assert asked.stdout.startswith("Change the job: Needs 2 cores.")
    assert install.command("explain", "default/g").stdout == asked.stdout
    assert api("PATCH", "queues/ml/", json=edit).status == 200
    eventually(lambda: len(plane.bound()) == 2)
    assert [each["actor"] for each in api("GET", "changes/").json()["results"]] == ["admin"]
    lines = [json.loads(line) for each in install.servers[1:3] for line in each.output.splitlines()]
    assert "Took the Lease; scheduling" in [line["message"] for line in lines]


def test_a_snapshot_from_someone_without_the_secret_key_is_never_opened(install, api):
    install.pair("--schedule", VCWEB_SECRET_KEY="another" * 8)
    eventually(lambda: api("GET", "queues/default/").status == 200)
    assert "VCWEB_SECRET_KEY" in api("GET", "fit/?queue=default&pods=1&cpu=1").json()["detail"]


def test_before_migrate_workers_schedule_and_pages_say_what_to_run(install, plane, api):
    install.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    install.worker("--schedule")
    plane.add(node("n1"), gang("g", cpu=1))
    eventually(lambda: plane.bound() and api.web.answers("/healthz"))
    assert b"run `vcweb migrate`" in api("GET", "/readyz").data
    assert "password" in install.command("migrate").stdout
    assert "password" not in install.command("migrate").stdout
    eventually(lambda: api.web.answers("/readyz"))


def test_behind_tls_cookies_are_secure_and_large_bodies_are_refused(install):
    web, proxied = install.web(**SECRETS), {"X-Forwarded-Proto": "https", "Host": "vcweb.example"}
    eventually(lambda: web.answers("/healthz"))
    assert web.request("GET", "/login/").headers["Location"] == "https://vcweb.example/login/"
    reply = web.request("GET", "/login/", headers=proxied)
    assert "Secure" in reply.headers["Set-Cookie"]
    assert "Strict-Transport-Security" in reply.headers
    large = proxied | {"Content-Length": str(2**21)}
    assert web.request("POST", "/login/", headers=large).status == 413


def test_djangos_deployment_check_finds_nothing():
    done = vcweb("check", "--deploy", "--fail-level=WARNING", **SECRETS)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("command", "variables", "named"),
    [
        ("web", {}, "set VCWEB_SECRET_KEY"),
        ("worker", {"VCWEB_SECRET_KEY": "short"}, "too short"),
        ("worker", {"VCWEB_REDIS_URL": "hunter2@host"}, "VCWEB_REDIS_URL is no address"),
        ("migrate", {"VCWEB_DATABASE_URL": "postgres://u:hunter2/x@host/d"}, "percent-encode"),
    ],
)
def test_a_missing_or_wrong_setting_is_named_without_its_secret(command, variables, named):
    done = vcweb(command, **variables)
    assert (done.returncode, named in done.stderr, "hunter2" in done.stderr) == (1, True, False)


def test_the_scheduling_variant_reads_no_secret_and_starts_from_the_recommended_configuration(
    deployed,
):
    assert may(deployed, "worker", "create", "pods", "--subresource=binding")
    verbs = ("get", "list", "watch")
    assert not any(
        may(deployed, who, verb, "secrets") for who in ("web", "worker") for verb in verbs
    )
    assert not may(deployed, "web", "list", "pods")
    data = deployed.store.get(Kind.CONFIG_MAP, "vcweb/scheduler")["data"]
    assert list(map(yaml.safe_load, data.values())) == [yaml.safe_load(RECOMMENDED_CONFIGURATION)]


def test_the_observing_variant_works_and_may_write_nothing_but_its_lease(tmp_path):
    with (
        control_plane(tmp_path) as plane,
        postgresql() as database,
        redis_server(tmp_path) as redis,
        Installation(tmp_path, plane, database, redis) as install,
    ):
        plane.deploy("observe")
        install.migrate()
        plane.add(node("n1"), gang("g", cpu=1))
        (worker,) = containers(plane, "worker")
        workers = install.pair(**{each["name"]: each["value"] for each in worker["env"]})
        eventually(lambda: install.sql("SELECT mode FROM mirror_clusterstatus") == [("observe",)])
        writes = {r.path for each in workers for r in each.proxy.requests if r.method != "GET"}
        assert all(re.search("namespaces/vcweb/leases(/vcweb-observer)?$", path) for path in writes)
        asked = ("patch", "queues"), ("patch", "pods"), ("create", "leases"), ("get", "secrets")
        assert not any(may(plane, who, *each) for who in ("web", "worker") for each in asked)
        install.check_logs()


SERVICE_TESTS = sorted((REPOSITORY / "tests/service").rglob("test_*.py"))


@pytest.mark.parametrize(
    "files",
    [
        ["test_history.py", "test_recorder.py", "test_answers.py", "test_storing.py"],
        # In parts, so that none outlasts the limit on a test's time.
        *(pytest.param(SERVICE_TESTS[i::3], marks=pytest.mark.slow) for i in range(3)),
    ],
)
def test_the_service_tests_pass_on_postgresql_too(tmp_path, files):
    with postgresql():
        pass  # so that its absence skips this test
    paths = [REPOSITORY / "tests/service" / name for name in files]
    argv = [sys.executable, "-m", "pytest", "-q", "--ds", "tests.settings_postgresql", *paths]
    argv += ["-m", "not slow"]  # a sample of the seeded runs is enough to try the database
    with process(argv, log := tmp_path / "log") as tests:
        assert tests.wait() == 0, log.read_text()
