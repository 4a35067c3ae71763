"""Redis or PostgreSQL fails, and scheduling goes on."""

import signal

import pytest

from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, node, queue
from tests.support.processes import eventually

# PostgreSQL's own error for a full disk, on every write.
FILL_THE_DISK = """
CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
DO $$ DECLARE each text; BEGIN
  FOR each IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' LOOP
    EXECUTE format(
      'CREATE TRIGGER t BEFORE INSERT OR UPDATE ON %I EXECUTE FUNCTION no_room()', each);
  END LOOP;
END $$
"""


def runs(plane, name):
    plane.add(gang(name, cpu=1))
    return eventually(lambda: f"{name}-w-0" in plane.bound(), 15)


def recorded(api, name):
    return api("GET", f"pod-groups/default/{name}/").json().get("placed") == 1


@pytest.fixture
def running(install, plane, api):
    plane.add(node("n1"), queue("ml"))
    workers = install.pair("--schedule")
    eventually(lambda: api.web.answers("/readyz"))
    return workers


def preview(api):
    return api("POST", "queues/ml/preview/", json={"weight": 2})


def tasks_sent(redis):
    return redis.client.info("commandstats").get("cmdstat_lpush", {"calls": 0})["calls"]


def test_without_redis_scheduling_goes_on_and_no_flood_follows(install, plane, api, running):
    install.redis.client.flushall()
    assert runs(plane, "flushed")
    install.redis.stop()
    assert runs(plane, "down")
    eventually(lambda: recorded(api, "down"))
    assert preview(api).json() == {"detail": "Redis does not answer"}
    assert b"redis: it does not answer" in api("GET", "/readyz").data
    install.redis.start()
    eventually(lambda: tasks_sent(install.redis))
    assert tasks_sent(install.redis) <= 3
    eventually(lambda: preview(api).status == 200, 90)


@pytest.mark.slow
def test_so_it_does_while_redis_hangs(install, plane, running):
    install.redis.child.send_signal(signal.SIGSTOP)
    assert all(runs(plane, name) for name in "abc")


def test_without_the_database_scheduling_goes_on_and_the_mirror_catches_up(
    install, plane, api, running
):
    install.postgresql.stop()
    assert runs(plane, "meanwhile")
    edit = api("PATCH", "queues/ml/", json={"weight": 9})
    assert (edit.status, edit.json()) == (503, {"detail": "The database does not answer."})
    page = api("GET", "/", headers={"Cookie": f"vcweb_session={'a' * 32}"})
    assert (page.status, b"The database does not answer." in page.data) == (503, True)
    assert b"database: it does not answer" in running[0].request("GET", "/readyz").data
    install.postgresql.start()
    eventually(lambda: recorded(api, "meanwhile"))
    assert plane.store.get(Kind.QUEUE, "ml")["spec"]["weight"] == 1


def test_with_its_disk_full_no_edit_is_made_without_its_record(install, plane, api, running):
    install.sql(FILL_THE_DISK)
    assert runs(plane, "meanwhile")
    edit = api("PATCH", "queues/ml/", json={"weight": 9})
    assert (edit.status, edit.json()) == (503, {"detail": "The database's disk is full."})
    assert plane.store.get(Kind.QUEUE, "ml")["spec"]["weight"] == 1
    eventually(lambda: b"its disk may be full" in api("GET", "/readyz").data)
    install.sql("DROP FUNCTION no_room CASCADE")
    eventually(lambda: recorded(api, "meanwhile") and api.web.answers("/readyz"))


def test_a_mirror_that_is_restored_from_an_older_backup_is_rebuilt(install, plane, api, running):
    assert runs(plane, "g")
    eventually(lambda: recorded(api, "g"))
    tables = ("clusterstatus", "queue", "node", "podgroup")
    install.sql(";".join(f"DELETE FROM mirror_{table}" for table in tables))
    eventually(lambda: recorded(api, "g") and api("GET", "nodes/n1/").status == 200)
