"""What the pages say is true in the awkward states too."""

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.units import duration
from scheduler_core.simulation.workloads import expand
from tests.service.conftest import Site
from tests.support.builders import (
    HOUR,
    by_capacity,
    conf,
    gang,
    node,
    nodes,
    pod,
    queue,
    workload,
)
from tests.support.eviction import RECLAIM, RECLAIM_BY_CAPACITY
from tests.support.html import text_of
from vcweb.dashboard.standing import standings
from vcweb.mirror.history import Usage
from vcweb.mirror.upkeep import roll_up

pytestmark = pytest.mark.django_db


@pytest.fixture
def read(admin_client):
    def text(url, element="main", **query):
        return text_of(admin_client.get(url, {"resource": GPU} | query), element)

    return text


def words():
    return {each.queue.name: each.word for each in standings(GPU)}


def test_a_queue_that_is_within_its_share_only_while_others_idle_is_told_what_it_could_lose(read):
    loan = gang("loan", 32, minimum=1, queue="a", gpu=1)
    site = Site(nodes(5, gpu=8), queue("a", weight=9), queue("b", weight=10), loan, conf=RECLAIM)
    said = read("/queues/a/", "could-lose")
    assert "it would deserve 18 GPUs. It holds 32, so 14 are on loan." in said
    assert "loan PodGroup in default" in said
    assert "Could lose 14 GPUs" in read("/queues/a/")
    site.add(gang("ours", 40, minimum=1, queue="b", gpu=1)).wait(60)
    assert 0 < site.evicted["loan"] <= 14


def test_under_capacity_a_queue_without_a_deserved_borrows_all_that_it_holds(read):
    owner = queue("b", deserved={"gpu": 8})
    Site(
        node("n1", gpu=8),
        queue("a"),
        owner,
        gang("loan", queue="a", gpu=4),
        conf=RECLAIM_BY_CAPACITY,
    ).wait(HOUR)
    roll_up()
    assert "4 GPUs of that are above its deserved" in read("/queues/a/", "holders")
    assert "loan PodGroup in default Exposed" in read("/queues/a/", "holders")
    assert {use.within for use in Usage.objects.filter(resource=GPU)} == {0}


@pytest.mark.parametrize("protected", ["org", "team"])
def test_a_parents_page_goes_by_whether_the_queue_below_it_is_reclaimable(read, protected):
    tree = [
        queue(name, parent=parent, deserved={"gpu": 4}, reclaimable=name != protected)
        for name, parent in (("org", ""), ("team", "org"), ("b", ""))
    ]
    loan = gang("loan", 8, minimum=1, queue="team", gpu=1)
    site = Site(node("n1", gpu=8), tree, loan, conf=RECLAIM_BY_CAPACITY)
    is_threatened = "may take that back" in read("/queues/org/", "holders")
    assert (
        is_threatened == bool(site.add(gang("g", queue="b", gpu=4)).evicted) == (protected == "org")
    )


def test_a_closed_queue_is_not_counted_among_those_that_could_ask(read):
    site = Site(node("n1", gpu=12), queue("a"), queue("b"), gang("loan", queue="a", gpu=12))
    assert "it would deserve 4 GPUs" in read("/queues/a/", "could-lose")
    site.patch(Kind.QUEUE, "b", status={"state": "Closed"})
    assert "it would deserve 6 GPUs" in read("/queues/a/", "could-lose")


def test_a_share_is_given_as_a_sum_with_the_queues_that_left_the_rest(read):
    busy = [gang(name, 104, minimum=1, queue=name, gpu=1) for name in "ab"]
    queues = queue("a"), queue("b", weight=4), queue("c", weight=4)
    Site(nodes(13, gpu=8), *queues, busy, gang("c", queue="c", gpu=8))
    said = "104 × 1/10 = 10.4 by weight, plus 8.8 of the 44 left by c (33.6), default (10.4)."
    assert said in read("/queues/a/", "share")
    assert "41.6 by weight, less 33.6 that it does not ask for." in read("/queues/c/", "share")


def test_a_share_that_a_guarantee_cuts_names_that_queue(read):
    queues = queue("a"), queue("kept", guarantee={"gpu": 7})
    Site(node("n1", gpu=9), *queues, gang("a", 9, minimum=1, queue="a", gpu=1))
    assert "3 by weight, less 1 towards the guarantees of kept (4)." in read("/queues/a/", "share")


def idle_reasons(site):
    return {reason: gpus for reason, gpus in site.report.idle[GPU].items() if gpus}


@pytest.mark.parametrize("name", ["default", "other"])
def test_gpus_on_nodes_whose_cores_are_taken_are_short_of_cores(read, name):
    cores = gang("cores", 2, on=["n1", "n2"], cpu=64)
    Site(nodes(2, gpu=8), queue("other"), cores, gang("train", 2, queue=name, gpu=8, cpu=4))
    said = read("/capacity/", "idle")
    assert "Short of CPU 16 " in said
    assert ("Fragmented 0 " in said, "Blocked by quota 0 " in said) == (True, True)


def test_an_empty_cluster_whose_jobs_can_never_fit_is_not_fragmented():
    assert idle_reasons(Site(nodes(2, gpu=8), gang("wide", gpu=16))) == {"never": 16}


def test_the_budget_is_not_a_quota():
    stuck = gang("reserving", 0, minimum=1, reserves={"gpu": 8})
    site = Site(node("n1", gpu=8), stuck).add(gang("next", gpu=4), gang("last", gpu=4))
    assert idle_reasons(site) == {"held": 4, "budget": 4}


def test_a_queues_word_is_about_the_resource_on_show():
    queues = queue("a", deserved={"gpu": 32, "cpu": 1})
    capped = queue("b", deserved={"gpu": 8}, capability={"gpu": 80})
    work = gang("cores", queue="a", cpu=8), gang("all", 10, queue="b", gpu=8)
    site = Site(nodes(10, gpu=8), queues, capped, *work, conf=by_capacity())
    assert (words()["a"].text, words()["b"]) == ("In use", ("Borrowing", GPU))
    site.add(gang("train", queue="a", gpu=8))
    assert words()["a"] == ("Starved", GPU)


def test_the_banner_lists_the_worst_starved_queue_first(read):
    queues = [
        queue(name, weight=weight) for name, weight in zip("abcdz", (1, 1, 1, 1, 9), strict=True)
    ]
    site = Site(nodes(4, gpu=8), queues, gang("hog", 4, gpu=8))
    site.add([gang(name, 32, minimum=1, queue=name, gpu=1) for name in "abcdz"])
    said = read("/")
    assert said.index("Queue z has work waiting") < said.index("Queue a has work waiting")
    assert "So it is with 2 more queues" in said


def test_nodes_that_are_down_are_warned_of_and_no_one_is_told_to_change_their_job(read):
    Site(nodes(6, gpu=8), nodes(8, "down", gpu=8, ready=False), gang("wide", 10, gpu=8))
    assert "8 of 14 nodes are not ready" in read("/")
    assert read("/pod-groups/default/wide/", "why").startswith("Why it waits Ask an operator")


def test_would_it_start_heeds_the_namespaces_quota(admin_client):
    limit = {"hard": {f"requests.{GPU}": "2"}}
    quota = Kind.RESOURCE_QUOTA.document("team/q", spec=limit, status=limit | {"used": {}})
    with Site(node("n1", gpu=8), quota).serving():
        asked = {"queue": "default", "pods": 1, "gpus": 4}
        answers = [
            admin_client.get("/api/v1/fit/", asked | {"namespace": name}).json()["answer"]
            for name in ("team", "other")
        ]
    assert answers == ["never", "yes"]


@pytest.mark.parametrize(
    ("name", "said"), [("visoin", "did you mean vision?"), ("org", "ask about one such as vision")]
)
def test_would_it_start_does_not_say_never_for_a_mistyped_or_a_parent_queue(read, name, said):
    with Site(node("n1", gpu=8), queue("org"), queue("vision", parent="org")).serving():
        page = read("/fit/", queue=name, pods=1, gpus=1)
    assert (said in page, "Never" in page) == (True, False)


def test_later_is_not_green(admin_client):
    with Site(node("n1", gpu=8), gang("hog", gpu=8)).serving():
        page = admin_client.get("/fit/", {"queue": "default", "pods": 1, "gpus": 8})
    assert 'class="notice lead warning"' in page.text


def test_a_node_groups_limit_fails_the_queues_gate(admin_client):
    grouped = node("n1", gpu=8, labels={"volcano.sh/nodegroup-name": "x"})
    limits = {"volcano.sh/nodegroup-resource-limits": '{"x": {"nvidia.com/gpu": 1}}'}
    likes = {"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["x"]}}
    work = gang("g", 2, minimum=1, queue="q", gpu=1)
    Site(grouped, queue("q", notes=limits, affinity=likes), work, conf=conf(nodegroup={}))
    why = admin_client.get("/api/v1/pod-groups/default/g/explanation/").json()
    assert (why["code"], why["gates"]["Queue limit"]) == ("NodeGroupLimit", "failed")


def test_an_ordered_stateful_set_that_cannot_reach_its_minimum_is_told_to_change():
    site, ordered = Site(node("n1")), workload(Kind.STATEFUL_SET, "db", 3, minimum=3, cpu=1)
    del ordered["spec"]["podManagementPolicy"]
    expand(site.cluster, Kind.STATEFUL_SET, site.cluster.create(Kind.STATEFUL_SET, ordered))
    (group,) = site.settle().report.groups.values()
    assert group.cause.verdict == "change the job"
    assert "Set podManagementPolicy to Parallel" in group.cause.message


def test_a_long_wait_keeps_its_minutes():
    assert [duration(each) for each in (118 * 60, 3600, 59)] == ["1 h 58 min", "1 h", "59 s"]


def test_who_holds_the_gpus_has_other_schedulers_pods(read):
    theirs = pod("theirs", on="n1", gpu=3, spec={"schedulerName": "other"})
    Site(node("n1", gpu=8), queue("a"), theirs, gang("ours", gpu=5)).add(
        gang("next", queue="a", gpu=1)
    )
    said = read("/pod-groups/default/next/", "in-the-way")
    assert "ours PodGroup in default default 5 0 Other schedulers' pods – 3 0" in said


def test_behind_a_guarantee_the_holders_are_those_of_the_sum(admin_client):
    work = gang("kept", queue="kept", gpu=1), gang("ours", gpu=4)
    Site(node("n1", gpu=8), queue("kept", guarantee={"gpu": 4}), *work).add(gang("next", gpu=1))
    why = admin_client.get("/api/v1/pod-groups/default/next/explanation/").json()
    assert (why["in_the_way"], why["sums"]["allocated"]) == (["kept"], 4)
    assert [(each["group"], each["allocated"]) for each in why["holders"]] == [("default/ours", 4)]


def test_a_reservation_is_as_old_as_its_admission_and_a_lapsed_one_is_marked_and_last(admin_client):
    site = Site(node("n1", gpu=8), gang("lapsed", 0, minimum=1, reserves={"gpu": 1})).wait(HOUR)
    site.add(gang("old", 0, minimum=1, reserves={"gpu": 1}, age=48 * HOUR))
    first, last = admin_client.get("/api/v1/reservations/").json()["results"]
    assert (first["group"], first["admitted"]) == ("default/old", "2027-01-15T09:00:00Z")
    assert (last["group"], last["flag"]) == ("default/lapsed", "Lapsed")


def test_usage_has_the_first_seconds_of_a_new_database():
    Site(node("n1", gpu=8), gang("g", gpu=8)).wait(15).finish("g").wait(60)
    roll_up()
    assert Usage.objects.get(resource=GPU).within == pytest.approx(8 * 15 / 3600)


def test_a_parents_page_has_the_work_of_the_queues_below_it(read):
    work = gang("runs", queue="team", gpu=8), gang("waits", queue="team", gpu=8, age=-1)
    site = Site(node("n1", gpu=8), queue("org"), queue("team", parent="org"), *work)
    assert "waits PodGroup in default team Pending" in read("/queues/org/", "waiting")
    site.patch(Kind.QUEUE, "org", status={"state": "Closing"})
    assert read("/queues/org/", "remaining").endswith("What remains: 1 Pending, 1 Running.")
    assert "waits" in read("/pod-groups/", below="org")


def test_a_nodes_page_has_its_resources_its_pods_and_what_is_held_there(read):
    devices = {f"a.io/d{number}": 1 for number in range(4)}
    theirs = pod("theirs", on="n1", cpu=2, spec={"schedulerName": "other"})
    site = Site(node("n1", gpu=8, **devices), theirs, queue("a"), gang("g", 2, queue="a", gpu=3))
    site.add(gang("wide", gpu=4))
    assert "GPUs 6 2 8" in read("/nodes/n1/", "resources")
    assert "a g PodGroup in default 6 GPUs, 2 pods" in read("/nodes/n1/", "placed")
    assert "Other schedulers' pods 2 cores, 1 pod" in read("/nodes/n1/", "placed")
    assert "wide PodGroup in default 4 GPUs" in read("/nodes/n1/", "held")
    assert " Memory " in read("/nodes/")
