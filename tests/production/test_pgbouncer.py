"""PostgreSQL behind a real PgBouncer in transaction mode, with the smallest pool that will do."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.builders import gang, node, queue
from tests.support.processes import eventually
from tests.support.stores import pgbouncer

IDLE_LIMITS = """
from django.db import connection, transaction

def show():
    with connection.cursor() as cursor:
        cursor.execute("SHOW idle_in_transaction_session_timeout")
        print(*cursor.fetchone())

for _ in range(2):
    with transaction.atomic():
        show()
    show()
"""
MANY_ROWS = """
from django.contrib.auth.models import Permission

print(len(list(Permission.objects.iterator(chunk_size=2))) == Permission.objects.count() > 2)
"""


@pytest.fixture
def pooled(install):
    with pgbouncer(install.postgresql, install.database, pool_size=2) as url:
        install.variables["VCWEB_DATABASE_URL"] = url
        yield install


def printed_by(install, script):
    done = install.command("shell", "--verbosity=0", "--command", script)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_several_migrations_at_once_make_one_admin_and_leave_no_lock(pooled):
    pooled.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(pooled.command, ["migrate"] * 3))
    assert [(each.returncode, each.stderr) for each in runs] == [(0, "")] * 3
    assert sum("password" in each.stdout for each in runs) == 1
    eventually(lambda: pooled.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == [])


def test_the_cluster_is_recorded_and_a_queue_is_edited(pooled, plane, api):
    plane.add(node("n1"), queue("ml", capability={"cpu": 1}), gang("g", 2, queue="ml", cpu=1))
    pooled.worker("--schedule")
    eventually(lambda: api.web.answers("/readyz"))
    assert api("PATCH", "queues/ml/", json={"capability": {"cpu": 2}}).status == 200
    eventually(lambda: api("GET", "pod-groups/default/g/").json().get("placed") == 2)
    assert [each["actor"] for each in api("GET", "changes/").json()["results"]] == ["admin"]


def test_rows_can_be_read_a_few_at_a_time_as_a_replay_does(pooled):
    assert printed_by(pooled, MANY_ROWS) == ["True"]


def test_each_transaction_limits_its_idle_time_and_leaves_the_session_as_it_was(pooled):
    assert printed_by(pooled, IDLE_LIMITS) == ["20s", "0"] * 2


def test_an_idle_limit_in_a_direct_address_takes_the_place_of_ours(install):
    install.variables["VCWEB_DATABASE_URL"] += "?options=-cidle_in_transaction_session_timeout%3D7s"
    assert printed_by(install, IDLE_LIMITS) == ["7s"] * 4
