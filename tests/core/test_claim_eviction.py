"""Gathering and eviction for the devices of claims."""

from scheduler_core.reporting.report import Code
from scheduler_core.simulation import cluster as simulated
from scheduler_core.simulation.devices import release_claims
from tests.support.builders import (
    by_capacity,
    members,
    pod,
    pod_group,
    priority_class,
    queue,
)
from tests.support.claims import EVICTING, OURS, given, world
from tests.support.devices import (
    asking,
    claim,
    claim_gang,
    claiming,
    device_node,
    template,
)


def urgent(name, *arguments, **options):
    return [
        priority_class("high", 9),
        claim_gang(name, *arguments, priorityClassName="high", **options),
    ]


def test_preemption_takes_the_holder_of_the_very_device_that_it_needs():
    last = template("t", gpu=asking(1, f"{OURS}.index == 2"))
    w = world(
        device_node("n1", 3),
        last,
        *(claim_gang(f"x{i}", age=9 - i) for i in range(3)),
        conf=EVICTING,
    )
    w.add(urgent("a", 1, "t"))
    assert (w.evicted, given(w)) == ({"x2": 1}, ["n1/gpu-2"])


def test_a_pod_is_bound_only_once_its_victims_claim_is_really_deallocated(monkeypatch):
    w = world(device_node("n1", 1), claim("s"), claim_gang("x", shared=["s"]), conf=EVICTING)
    (victim,) = w.pods("x")
    monkeypatch.setattr(simulated, "release_claims", lambda *_: None)
    w.add(urgent("a")).add(claim_gang("other")).wait(30)
    assert (w.evicted, w.running, w.cause("a").code) == ({"x": 1}, {}, Code.EVICTING)
    release_claims(w.cluster, victim)
    assert w.settle().running == {"a": 1}


def test_a_shared_claim_comes_free_only_if_all_its_pods_go():
    users = claim_gang("x", 3, shared=["s"], minimum=1)
    w = world(device_node("n1", 1), claim("s"), users, conf=EVICTING).add(urgent("a"))
    assert (w.evicted, w.running) == ({"x": 3}, {"a": 1})


def test_nothing_is_evicted_for_a_claim_that_a_protected_pod_shares():
    other = pod("theirs", on="n1", spec=claiming(shared=["s"]) | {"schedulerName": "other"})
    w = world(device_node("n1", 1), claim("s"), claim_gang("x", shared=["s"]), conf=EVICTING)
    assert w.add(other).add(urgent("a")).evicted == {}


def test_a_queue_reclaims_devices():
    greedy = claim_gang("a", 4, minimum=1, queue="a")
    w = world(device_node("n1", 4), queue("a"), queue("b"), greedy, conf=EVICTING)
    assert w.add(claim_gang("b", 2, queue="b")).running == {"a": 2, "b": 2}


def test_a_gang_gathers_devices_as_they_come_free():
    small = [claim_gang(f"x{i}", queue="b") for i in range(4)]
    w = world(device_node("n1"), device_node("n2"), queue("a"), queue("b"), *small)
    w.add(template("two", gpu=asking(2)), claim_gang("a", 1, "two", queue="a"))
    first, second = (f"x{i}" for i in range(4) if w.nodes_of(f"x{i}") == {"n1": 1})
    w.finish(first).add(pod_group("late", queue="b"), members("late", 1, spec=claiming("one")))
    assert "late" not in w.running
    assert w.finish(second).nodes_of("a") == {"n1": 1}


def test_a_pod_never_evicts_one_whose_claim_it_would_only_take_over():
    w = world(device_node("n1", 1), claim("s"), claim_gang("x", shared=["s"]), conf=EVICTING)
    w.add(urgent("a", 1, "one", shared=["s"]))
    assert (w.running, w.evicted) == ({"x": 1}, {})


def test_an_eviction_for_devices_is_finished_after_a_restart(monkeypatch):
    w = world(device_node("n1", 1), claim("s"), claim_gang("x", shared=["s"]), conf=EVICTING)
    (victim,) = w.pods("x")
    monkeypatch.setattr(simulated, "release_claims", lambda *_: None)
    w.add(urgent("a")).add(claim_gang("older", age=99)).restart()
    assert w.cause("a").code is Code.EVICTING
    release_claims(w.cluster, victim)
    assert w.settle().running == {"a": 1}


def test_under_capacity_a_queue_reclaims_the_devices_of_the_class_that_it_deserves():
    teams = [queue(name, deserved={"deviceclass/gpu": 2}) for name in "ab"]
    policy = by_capacity("enqueue, allocate, reclaim")
    w = world(device_node("n1", 4), *teams, claim_gang("a", 4, minimum=1, queue="a"), conf=policy)
    assert w.add(claim_gang("b", 2, queue="b")).running == {"a": 2, "b": 2}
