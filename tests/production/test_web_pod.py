"""A new web pod, started as `deploy/base/web.yaml` says."""

import json
from contextlib import ExitStack

import pytest

from tests.support.processes import eventually
from tests.support.stores import pgbouncer


@pytest.fixture
def start_pod(install, plane):
    """On a database that has yet to be migrated."""
    install.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    found = plane.kubectl("get", "deployment", "web", "--namespace=vcweb", "--output=json")
    spec = json.loads(found)["spec"]["template"]["spec"]

    def start():
        for container in spec.get("initContainers", ()):
            done = install.command(*container["args"])
            assert done.returncode == 0, done.stderr
        (web,) = spec["containers"]
        assert web["args"] == ["web"]
        return install.web(**{each["name"]: each["value"] for each in web.get("env", ())})

    return start


def is_migrated(web):
    return b"database: ok\naccounts: ok" in web.request("GET", "/readyz").data


def test_it_migrates_before_it_serves(start_pod):
    web = start_pod()
    eventually(lambda: web.answers("/healthz"))
    assert is_migrated(web)
    assert web.password


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
def test_it_starts_while_the_database_is_down_and_migrates_once_that_is_back(
    install, start_pod, pooled
):
    with ExitStack() as stack:
        if pooled:
            pooler = pgbouncer(install.postgresql, install.database, pool_size=3)
            install.variables["VCWEB_DATABASE_URL"] = stack.enter_context(pooler)
        install.postgresql.stop()
        web = start_pod()
        eventually(lambda: web.answers("/healthz"))
        assert b"database: it does not answer" in web.request("GET", "/readyz").data
        install.postgresql.start()
        eventually(lambda: is_migrated(web))


def test_a_migration_that_fails_stops_it_so_that_the_old_pods_stay(install, start_pod):
    install.sql("CREATE TABLE auth_user (in_the_way int)")
    web = start_pod()
    assert web.child.wait(60) == 1
    assert 'cannot migrate the database (relation "auth_user" already exists)' in web.output
