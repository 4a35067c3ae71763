"""Usage, timelines, samples and the change log."""

import csv

import pytest

from scheduler_core.configuration import read_policy
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import key_of
from scheduler_core.simulation.cluster import RUN_SECONDS_KEY
from scheduler_core.simulation.demo import DemoWorkload
from tests.service.conftest import Site, client_of
from tests.support.builders import HOUR, conf, gang, node, queue
from tests.support.eviction import RECLAIM
from vcweb.mirror import upkeep
from vcweb.mirror.history import Change, Moment, Run, Sample, Stint, Usage
from vcweb.mirror.models import Eviction
from vcweb.queues import service
from vcweb.tasks import housekeeping

DAYS = {"resource": GPU, "since": "2027-01-01", "until": "2029-01-01"}


@pytest.fixture
def get(admin_user):
    return lambda path, **query: client_of(admin_user).get(f"/api/v1/{path}/", query)


def counted(site, get):
    site.wait(60)
    upkeep.roll_up()
    rows = get("usage", **DAYS).json()["results"]
    return {row["owner"]: (row["within_deserved"], row["borrowed"]) for row in rows}


def owned_by(name):
    return {"labels": {"vcweb/owner": name}}


def test_usage_is_summed_from_lifetimes_and_split_at_deserved(db, get):
    site = Site(
        node("n1", gpu=8),
        queue("a"),
        queue("b"),
        gang("loan", 8, queue="a", gpu=1, **owned_by("ann")),
    )
    site.wait(HOUR).add(gang("wants", 4, queue="b", gpu=1)).wait(2 * HOUR).finish("loan")
    site.wait(HOUR / 2).delete(Kind.POD, "default/wants-w-0").wait(HOUR / 2).finish("wants")
    assert counted(site, get) == {"ann": (16, 8), "default": (3.5, 0)}
    assert (counted(site, get)["ann"], Stint.objects.count()) == ((16, 8), 0)


@pytest.mark.parametrize("restarts", [0, 1, 3])
def test_a_restart_neither_loses_nor_doubles_an_hour(db, get, restarts):
    timed = gang("timed", gpu=1, annotations={RUN_SECONDS_KEY: str(5 * HOUR)}, **owned_by("timed"))
    site = Site(node("n1", gpu=8), timed, gang("long", gpu=2, **owned_by("long")))
    for round_ in range(4):  # across midnight, and with the first pod ending while we are away
        site.wait(HOUR)
        upkeep.roll_up()
        if round_ < restarts:
            site.restart(lambda: site.cluster.advance(site.cluster.now + 5 * HOUR))
        else:
            site.wait(5 * HOUR)
    site.finish("long").restart()
    assert counted(site, get) == {"long": (48, 0), "timed": (5, 0)}
    assert Usage.objects.values("day").distinct().count() == 2


@pytest.mark.parametrize("owner", ["=1+1", "@SUM(1)", "<script>", 'a,"b"'])
def test_an_owner_stays_text_in_the_csv_and_on_the_page(db, get, admin_client, owner):
    site = Site(node("n1", gpu=8), gang("g", gpu=1, **owned_by(owner))).wait(HOUR).finish("g")
    assert counted(site, get) == {owner: (1, 0)}
    header, row = csv.reader(get("usage/csv", **DAYS).text.splitlines())
    assert dict(zip(header, row, strict=True))["owner"] == "'" * (owner[0] in "=@") + owner
    assert "<script>" not in admin_client.get("/usage/", DAYS).text


def test_a_timeline_outlives_its_group_and_says_who_evicted_it(db, get, admin_client):
    loan = gang("loan", 2, queue="a", gpu=1)
    site = Site(
        node("n1", gpu=2), queue("a"), queue("b"), gang("first", on="n1", gpu=2), loan, conf=conf()
    )
    site.wait(60).finish("first").wait(HOUR).simulation.scheduler.configure(read_policy(RECLAIM))
    site.add(gang("owner", queue="b", gpu=1)).wait(5).delete(
        Kind.POD_GROUP, "default/loan"
    ).restart()
    lines = [
        each["text"][:22] for each in get("pod-groups/default/loan/timeline").json()["results"]
    ]
    assert lines[0] == "Its pod group was dele"
    assert lines[-3:] == ["Started.", "Wait: Needs 2 GPUs. Th", "Submitted to queue a."]
    page = admin_client.get("/pod-groups/default/loan/").text
    assert "Evicted whole, by reclaim, for PodGroup default/owner in queue b." in page
    assert get("waits", queue="a", **DAYS).json()["results"] == [
        {"queue": "a", "started": 1, "mean_wait_s": 60, "lost_to_eviction": 2}
    ]


def test_history_steps_with_each_change_and_leaves_an_outage_as_a_gap(db, get):
    site = Site(node("n1", gpu=8), gang("g", gpu=3))
    site.wait(30).finish("g").restart(lambda: site.cluster.advance(site.cluster.now + 600))
    points = get("queues/default/history", resource=GPU).json()["points"]
    assert [point["allocated"] for point in points] == [3, 0, None, 0]


def test_old_samples_are_thinned_and_everything_is_pruned_in_its_time(transactional_db, admin_user):
    loan = gang("loan", 2, minimum=1, queue="a", on="n1", gpu=1)
    site = Site(
        node("n1", gpu=2), queue("a"), queue("b"), loan, gang("g", queue="b", gpu=1), conf=RECLAIM
    )
    for number in range(5):
        site.wait(10).add(gang(f"w{number}", queue="b", cpu=1))
    for group in site.cluster.items(Kind.POD_GROUP):
        site.finish(group["metadata"]["name"]).delete(Kind.POD_GROUP, key_of(group))

    def left_after(days):
        for span in (*[20] * (days // 20), days % 20):  # a longer gap would be taken for a jump
            site.wait(span * 24 * HOUR)
        housekeeping.roll_up()
        housekeeping.prune()
        return [model.objects.exists() for model in (Moment, Run, Eviction, Usage)]

    first_hour = Sample.objects.filter(queue="b", at__lt=site.cluster.now + 1)
    assert first_hour.count() == 6
    assert (left_after(1), first_hour.count()) == ([True] * 4, 1)
    assert left_after(30) == [False, False, True, True]
    assert (left_after(60), first_hour.count()) == ([False, False, False, True], 0)
    assert left_after(311) == [False] * 4


def changes(api):
    return api.get("/api/v1/changes/").json()["results"]


def revert(api, change):
    return api.post(f"/api/v1/changes/{change['id']}/revert/").status_code


def test_the_log_has_our_edits_with_their_reason_and_those_made_outside(api, site):
    assert changes(api) == []
    fields = [{"manager": "kubectl-edit", "fieldsV1": {"f:spec": {"f:priority": {}}}}]
    site.cluster.patch(
        Kind.QUEUE, "ml", {"spec": {"priority": 2}, "metadata": {"managedFields": fields}}
    )
    api.patch("/api/v1/queues/ml/", {"weight": 9, "reason": "=1+1"}, format="json")
    site.settle()
    ours, theirs = changes(api)
    assert (ours["actor"], ours["reason"], ours["before"]["weight"], ours["after"]["weight"]) == (
        "admin",
        "=1+1",
        3,
        9,
    )
    assert (theirs["actor"], theirs["source"], theirs["after"]["priority"]) == (
        "",
        "kubectl-edit",
        2,
    )


def test_an_edit_that_the_watch_brings_first_is_still_its_authors(site, admin_user, monkeypatch):
    patch = site.cluster.patch

    def overtaken(*about, **options):
        monkeypatch.undo()
        reply = patch(*about, **options)
        site.settle()
        return reply

    monkeypatch.setattr(site.cluster, "patch", overtaken)
    service.update_queue(admin_user, "ml", {"weight": 9}, reason="why")
    assert list(Change.objects.values_list("actor", "reason")) == [("admin", "why")]


def test_a_revert_undoes_only_its_own_keys_and_refuses_if_they_changed_again(api, site):
    for edit in ({"capability": {"cpu": None, "memory": "1Gi"}}, {"weight": 8}, {"weight": 9}):
        api.patch("/api/v1/queues/ml/", edit, format="json")
    _, overtaken, first = changes(api)
    assert (revert(api, overtaken), revert(api, first)) == (409, 204)
    assert site.cluster.get(Kind.QUEUE, "ml")["spec"] == {
        "weight": 9,
        "capability": {GPU: "4", "cpu": "8"},
    }


@pytest.mark.parametrize(
    ("method", "path"), [("delete", "spare/"), ("post", "spare/close/"), ("post", "")]
)
def test_deleting_closing_and_creating_can_be_reverted(api, site, method, path):
    def listed():
        return [
            (q["name"], q["status"]["state"]) for q in api.get("/api/v1/queues/").json()["results"]
        ]

    before = listed()
    getattr(api, method)(f"/api/v1/queues/{path}", {"name": "new"}, format="json")
    assert listed() != before
    assert (revert(api, changes(api)[0]), listed()) == (204, before)


def test_a_creation_is_not_reverted_once_the_queue_has_changed_or_is_another(api, site):
    api.post("/api/v1/queues/", {"name": "z"}, format="json")
    creation = changes(api)[0]
    api.patch("/api/v1/queues/z/", {"weight": 7}, format="json")
    assert revert(api, creation) == 409
    api.delete("/api/v1/queues/z/")
    api.post("/api/v1/queues/", {"name": "z"}, format="json")
    assert revert(api, creation) == 409


def test_a_closed_queue_whose_deletion_is_reverted_comes_back_closed(api, site):
    api.post("/api/v1/queues/spare/close/")
    api.delete("/api/v1/queues/spare/")
    revert(api, changes(api)[0])
    assert api.get("/api/v1/queues/spare/").json()["status"]["state"] == "Closed"


def test_a_reason_stays_text(api, admin_client):
    api.patch("/api/v1/queues/ml/", {"weight": 9, "reason": "<script>%{x}"}, format="json")
    assert "&lt;script&gt;%{x}" in admin_client.get("/changes/").text


def test_the_csv_button_exports_the_days_and_the_queue_that_were_typed(admin_client):
    Site(node("n1", gpu=2), queue("a"), gang("g", queue="a", gpu=1), gang("h", gpu=1)).wait(HOUR)
    upkeep.roll_up()
    typed = {"queue": "a", "since": "2027-01-15", "until": "2027-01-16", "format": "csv"}
    file = admin_client.get("/usage/", typed)
    assert "usage-2027-01-15-to-2027-01-16.csv" in file["Content-Disposition"]
    (row,) = file.text.splitlines()[1:]
    assert (row.startswith("a,default,"), row.endswith(",2027-01-15,2027-01-16")) == (True, True)
    page = admin_client.get("/usage/", typed | {"queue": "nope"})
    assert ("was left out" in page.text, round(page.context["total"])) == (True, 2)


def test_no_timeline_of_the_demo_has_a_wait_or_an_admission_after_its_start(db):
    site = Site()
    (demo := DemoWorkload(site.cluster)).build_cluster()
    for _ in range(30):
        site.cluster.advance(site.cluster.now + 10)
        demo.step()
        site.settle()
    started = Moment.objects.filter(text="Started.")
    assert len(started) > 20
    for start in started:
        later = Moment.objects.filter(group=start.group, at__gt=start.at)
        assert not later.filter(text__regex="^(Admitted|Wait)")
