from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.objects.quantity import GPU
from tests.core.test_backfill_by_time import OVERDUE, timed
from tests.service.conftest import Site, client_of
from tests.service.people import person
from tests.support.builders import HOUR, by_capacity, conf, gang, nodes, queue
from tests.support.html import form_data, text_of
from vcweb.mirror.history import Replay
from vcweb.replays.running import carry_out

REPLAYS = "/api/v1/replays/"


@pytest.fixture
def site(db):
    """Each queue ran four jobs of an hour, one at a time."""
    jobs = [timed(f"{name}{n}", 0, runs=HOUR, queue=name, gpu=1) for name in "ab" for n in range(4)]
    site = Site(nodes(1, gpu=2), queue("a"), queue("b"), jobs, gang("never", queue="a", gpu=9))
    for _ in range(4):
        site.wait(HOUR)
    with site.serving():
        yield site


def played(api, **body):
    reply = api.post(REPLAYS, body, format="json")
    assert (reply.status_code, reply.json()["state"]) == (202, "running")
    carry_out(reply.json()["id"])
    return api.get(f"{REPLAYS}{reply.json()['id']}/").json()


def longest(result):
    return {name: each["wait_s"]["max"] / HOUR for name, each in result["by_queue"].items()}


def test_history_replays_as_it_happened_and_otherwise_under_an_edit_that_is_not_saved(api, site):
    replay = played(api, queues={"a": {"weight": 9}})
    assert (replay["state"], replay["before"]["overall"]["hours"]) == ("done", 8)
    assert longest(replay["before"]) == {"a": 3, "b": 3}
    assert "Left out, since no start is on record: 1 job." in replay["notes"]
    capped = played(api, queues={"a": {"capability": {GPU: "0"}}})
    assert longest(capped["after"])["b"] == 1
    assert api.get("/api/v1/queues/a/").json()["weight"] == 1


def test_so_it_does_under_another_configuration(api):
    replay = played(api, configuration=conf("enqueue").decode())
    assert [replay[side]["overall"]["finished"] for side in ("before", "after")] == [8, 0]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"days": 31}, "days"),
        ({"configuration": "actions: alocate"}, "configuration"),
        ({"queues": {"gone": {}}}, "queues"),
        ({"queues": {"a": {"weight": 0}}}, "queues"),
        ({"queues": {"a": {"wieght": 2}}}, "queues"),
        ({"queue": {}}, "queue"),
    ],
)
def test_a_bad_request_names_its_field(api, body, field):
    reply = api.post(REPLAYS, body, format="json")
    assert (reply.status_code, list(reply.json()), Replay.objects.count()) == (400, [field], 0)


def test_one_runs_at_a_time_and_one_whose_worker_has_gone_fails(api):
    first = api.post(REPLAYS, {}, format="json").json()["id"]
    assert api.post(REPLAYS, {}, format="json").status_code == 409
    Replay.objects.update(heard=timezone.now() - timedelta(minutes=3))
    assert api.get(f"{REPLAYS}{first}/").json()["state"] == "failed"
    assert api.post(REPLAYS, {}, format="json").status_code == 202


def test_the_form_sends_only_what_was_changed_and_marks_a_bad_value(site, admin_client):
    data = form_data(admin_client.get("/replays/"))
    refused = admin_client.post("/replays/", data | {"a/capability": "lots"})
    assert list(refused.context["form"].errors) == ["a/capability"]
    admin_client.post("/replays/", data | {"a/weight": " 3", "b/capability": "Unlimited"})
    asked = Replay.objects.get()
    assert (asked.edits["a"], asked.configuration) == ({"weight": 3}, "")


def test_an_estimated_start_is_shown_as_one_and_names_no_other_teams_job(db, django_user_model):
    running = timed("secret", HOUR, on="n1", queue="theirs", gpu=6)
    Site(
        nodes(1, gpu=8),
        queue("ours"),
        queue("theirs"),
        running,
        gang("big", queue="ours", gpu=8, age=OVERDUE),
    )
    api = client_of(member := person(django_user_model, "member"))
    why = api.get("/api/v1/pod-groups/default/big/explanation/").json()
    ending = {"group": "", "queue": "theirs", "at": "2027-01-15T09:00:00Z"}
    assert why["estimated_start"]["last_to_end"] == [ending]
    assert "Estimated start: 2027-01-15 09:00 UTC" in why["text"]
    api.force_login(member)
    page = api.get("/pod-groups/default/big/").text
    assert ("15 Jan, 09:00: a job in queue theirs" in page, "secret" in page) == (True, False)


def test_the_result_names_what_was_compared_and_who_gains_beside_the_real_waits(api, admin_client):
    by_deserved = {"a": {"deserved": {GPU: "2"}}}
    number = played(api, queues=by_deserved, configuration=by_capacity().decode())["id"]
    page = admin_client.get(f"/replays/{number}/")
    said = text_of(page, "outcome")
    assert "a (1.0 h less) would gain, and b (1.0 h more) would lose" in said
    assert text_of(page, "recorded").startswith("As recorded, to first start 1.5 h")
    assert text_of(page, "difference").startswith("Difference –")
    before, after = text_of(page, "configurations").split("With the edits:")
    assert ("proportion" in before, "capacity" in before, "capacity" in after) == (
        True,
        False,
        True,
    )
    assert "a/deserved" in form_data(admin_client.get("/replays/"))
