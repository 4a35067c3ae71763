"""From the decision to evict until the gang is bound."""

import pytest

from scheduler_core.errors import RefusedError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import dig
from tests.support.builders import conf, disruption_budget, gang, job, node, nodes, pod, queue, task
from tests.support.eviction import GRACE, HIGH, LOW, MID, PREEMPT, PRIORITIES, RECLAIM, SlowToGo
from tests.support.jobs import JobWorld


@pytest.fixture
def world():
    """Queue b is taking back two nodes of four, and its victims have yet to go."""
    loan = gang("a", 4, minimum=1, queue="a", on=["n1", "n2", "n3", "n4"], gpu=1)
    lender = gang("secret", 2, queue="b", gpu=1)
    return SlowToGo(
        nodes(4, gpu=1),
        queue("a", priority=9),
        queue("b", reclaimable=False),
        loan,
        lender,
        conf=RECLAIM,
    )


def nominated(world, group):
    return [dig(pod, "status", "nominatedNodeName") for pod in world.pods(group)]


def test_the_gang_says_what_it_waits_for_and_evicts_no_more_meanwhile(world):
    assert (world.wait(GRACE - 1).evicted, world.cause("secret").code) == (
        {"a": 2},
        "AwaitingEviction",
    )
    assert sorted(world.group("secret").held_room) == sorted(nominated(world, "secret"))
    assert world.pods("secret")[0]["status"]["conditions"][0]["reason"] == "AwaitingEviction"


@pytest.mark.parametrize("restart", [False, True])
def test_room_that_has_come_free_is_kept_even_from_a_queue_with_a_better_claim(world, restart):
    world.let_go(1)
    rival = queue("c", priority=9, weight=9), gang("rival", queue="c", reserves=None, gpu=1)
    world.patch(Kind.QUEUE, "a", spec={"reclaimable": False})
    if restart:
        world.restart(lambda: world._create(rival))
    else:
        world.add(*rival)
    assert world.running == {"a": 2}
    assert world.let_go().running == {"a": 2, "secret": 2}


def test_the_record_says_who_for_whom_and_why_and_the_victims_event_names_no_job(world):
    (record,) = world.report.evictions.values()
    assert (record.rule, record.group, record.queue, record.whole) == (
        "reclaim",
        "default/a",
        "a",
        False,
    )
    assert (record.for_group, record.for_queue, len(record.pods)) == ("default/secret", "b", 2)
    (event,) = (each for each in world.cluster.items(Kind.EVENT) if each["reason"] == "Evict")
    assert event["involvedObject"]["name"] == "a"
    assert event["message"] == (
        "2 pods above its minimum: evicted by reclaim, to give queue b back its deserved share."
    )
    assert "secret" not in str(world.pods("a"))


def test_a_gang_takes_room_that_comes_elsewhere_first(world):
    assert world.add(node("new", gpu=2)).nodes_of("secret") == {"new": 2}


def test_a_minute_past_the_grace_period_the_room_is_given_up_and_the_nomination_cleared(world):
    world.let_go(1).patch(Kind.QUEUE, "a", spec={"reclaimable": False})
    world.add(gang("next", queue="b", reserves=None, gpu=1))
    assert world.wait(GRACE + 59).running == {"a": 2}
    assert world.wait(2).running == {"a": 2, "next": 1}
    assert nominated(world, "secret") == [None, None]


@pytest.mark.parametrize(
    "gone", [(Kind.POD, "default/secret-w-0"), (Kind.POD_GROUP, "default/secret")]
)
def test_the_room_is_given_up_when_the_gang_is(world, gone):
    assert world.delete(*gone).let_go().running == {"a": 4}


def test_a_promised_node_that_is_cordoned_is_made_up_for():
    running = [gang(name, on=name, gpu=1, **LOW) for name in ("n1", "n2", "n3")]
    world = SlowToGo(
        PRIORITIES, nodes(3, gpu=1), running, gang("g", 2, gpu=1, **HIGH), conf=PREEMPT
    )
    world.patch(Kind.NODE, "n1", spec={"unschedulable": True})
    assert world.come_to_rest().nodes_of("g") == {"n2": 1, "n3": 1}


def test_a_pod_that_is_terminating_anyway_saves_another():
    running = gang("low", on="n1", gpu=1, **LOW), gang("mid", on="n2", gpu=1, **MID)
    world = SlowToGo(PRIORITIES, nodes(2, gpu=1), *running, conf=PREEMPT)
    world.delete(Kind.POD, "default/mid-w-0").add(gang("high", gpu=1, **HIGH))
    assert (world.evicted, nominated(world, "high")) == ({}, ["n2"])


def whole_gang_in_the_way():
    low = gang("low", 2, on=["n1", "n2"], gpu=1, **LOW)
    world = SlowToGo(PRIORITIES, nodes(2, gpu=1), low, conf=PREEMPT).wait(5)
    world._create([gang("high", gpu=1, **HIGH)])
    return world


def test_nothing_is_evicted_until_the_cluster_shows_the_promise(monkeypatch):
    world = whole_gang_in_the_way()
    delete, seen = world.cluster.delete, []
    monkeypatch.setattr(
        world.cluster, "delete", lambda *a: (seen.extend(nominated(world, "high")), delete(*a))
    )
    world.settle()
    assert seen == ["n1", "n1"]


def test_an_eviction_that_proves_needless_before_it_is_sent_is_called_off():
    world = whole_gang_in_the_way()
    assert world.simulation.session()
    assert (world.add(node("new", gpu=1)).running, world.evicted) == ({"low": 2, "high": 1}, {})


@pytest.mark.parametrize("landed", [0, 1])
def test_a_new_leader_finishes_what_the_old_one_began(monkeypatch, landed):
    world = whole_gang_in_the_way()
    delete, sent = world.cluster.delete, []

    def until_the_crash(*about):
        sent.append(about)
        if len(sent) <= landed:
            delete(*about)

    monkeypatch.setattr(world.cluster, "delete", until_the_crash)
    world.settle()
    monkeypatch.undo()
    assert world.restart().running == {}
    assert world.come_to_rest().running == {"high": 1}


def test_a_pod_that_the_cluster_will_not_evict_is_passed_over_after_a_minute(monkeypatch):
    running = gang("stuck", on="n1", gpu=1, **LOW), gang("mid", on="n2", gpu=1, **MID)
    world = SlowToGo(PRIORITIES, nodes(2, gpu=1), *running, conf=conf("allocate, preempt", pdb={}))
    evict = world.cluster.evict

    def refuses(key, uid):
        if "stuck" in key:
            raise RefusedError("a webhook says no")
        evict(key, uid)

    monkeypatch.setattr(world.cluster, "evict", refuses)
    assert world.add(gang("high", gpu=1, **HIGH)).wait(59).evicted == {}
    assert world.wait(2).come_to_rest().running == {"stuck": 1, "high": 1}
    assert world.evicted == {"mid": 1}


def test_a_job_that_restarts_with_a_new_pod_group_keeps_its_respite():
    policies = [{"event": "PodEvicted", "action": "RestartJob"}]
    low = job("j", task("w", 2, gpu=1), policies=policies, **LOW)
    world = JobWorld(PRIORITIES, node("n1", gpu=2), low, conf=PREEMPT)
    world.add(gang("first", gpu=1, **HIGH)).finish("first").restart()
    assert world.add(gang("second", gpu=1, **HIGH)).tasks() == {"w": 2}
    assert world.wait(601).running == {"second": 1}


def test_a_group_whose_old_pods_go_while_its_new_ones_are_promised_room_stays_admitted():
    old, low = gang("g", on="n1", gpu=1, **HIGH), gang("low", on="n2", gpu=2, **LOW)
    world = SlowToGo(PRIORITIES, node("n1", gpu=1), node("n2", gpu=2), old, low, conf=PREEMPT)
    world.delete(Kind.POD, "default/g-w-0").add(pod("new", "g", gpu=2))
    world.patch(Kind.QUEUE, "default", status={"state": "Closing"})
    assert world.come_to_rest().nodes_of("g")["n2"] == 1


def decided(*objects, configuration=PREEMPT):
    """The plan for the group named high is made, and the cluster has yet to show it."""
    world = SlowToGo(PRIORITIES, node("n1", gpu=4), *objects, conf=configuration).wait(5)
    world._create([gang("high", gpu=1, **HIGH)])
    assert world.simulation.session()
    return world


def test_a_victim_that_gains_a_protection_before_it_is_evicted_is_spared():
    world = decided(gang("low", on="n1", gpu=4, **LOW))
    notes = {"annotations": {"volcano.sh/preemptable": "false"}}
    assert world.patch(Kind.POD, "default/low-w-0", metadata=notes).running == {"low": 1}


def test_a_surplus_that_fails_away_before_the_eviction_leaves_no_gang_below_its_minimum():
    low = gang("low", 4, minimum=3, on=["n1", "n1", "n2", "n2"], gpu=1, **LOW)
    world = SlowToGo(PRIORITIES, nodes(2, gpu=2), low, conf=PREEMPT)
    world._create(
        [gang("high", spec={"nodeSelector": {"kubernetes.io/hostname": "n2"}}, gpu=1, **HIGH)]
    )
    assert world.simulation.session()
    assert world.patch(Kind.POD, "default/low-w-0", status={"phase": "Failed"}).evicted == {
        "low": 3
    }


def test_a_budget_that_tightens_before_the_evictions_does_not_split_a_gang():
    objects = gang("low", 4, on="n1", gpu=1, **LOW), disruption_budget("low", 4)
    world = decided(*objects, configuration=conf("allocate, preempt", pdb={}))
    world.patch(Kind.DISRUPTION_BUDGET, "default/low", status={"disruptionsAllowed": 2})
    assert world.live(3600).running == {"low": 4}


def test_an_eviction_that_is_called_off_leaves_nothing_for_a_new_leader_to_finish():
    world = decided(gang("low", 4, on="n1", gpu=1, **LOW))
    world.delete(Kind.POD, "default/high-w-0")
    assert world.cluster.get(Kind.POD_GROUP, "default/low")["metadata"]["annotations"] == {}
    assert world.delete(Kind.POD, "default/low-w-0").restart().running == {"low": 3}


def test_refused_evictions_are_not_sent_again_for_a_gang_that_has_gone(monkeypatch):
    world = whole_gang_in_the_way()
    delete = world.cluster.delete
    monkeypatch.setattr(world.cluster, "delete", lambda *about: "low" in about[1] or delete(*about))
    world.settle().delete(Kind.POD, "default/high-w-0")
    monkeypatch.undo()
    assert world.wait(100).running == {"low": 2}


def recreate_a_pod(world):
    key = "default/j-a-0"
    old = world.cluster.get(Kind.POD, key)
    world.cluster.delete(Kind.POD, key, old["metadata"]["uid"])
    world.add(old | {"metadata": old["metadata"] | {"uid": "again"}, "status": {}})


@pytest.mark.parametrize("upset", [SlowToGo.restart, recreate_a_pod])
def test_a_job_with_stages_keeps_its_room_through_an_upset(upset):
    world = SlowToGo(
        PRIORITIES, node("n1", gpu=4), gang("low", 4, on="n1", gpu=1, **LOW), conf=PREEMPT
    )
    upset(world.add(job("j", task("a", gpu=2), task("b", after=["a"], gpu=2), **HIGH)))
    world.add(gang("tiny", reserves=None, gpu=1, annotations={"volcano.sh/preemptable": "false"}))
    assert list(world.let_go(1).come_to_rest().running.values()) == [2]
