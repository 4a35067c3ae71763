"""Claims that cannot be written, are left by a crash, or lack something."""

import pytest

from scheduler_core.errors import RefusedError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import dig
from scheduler_core.objects.writes import Bind
from scheduler_core.reporting.report import Code, Verdict
from scheduler_core.scheduler import Scheduler
from scheduler_core.simulation import cluster as simulated
from scheduler_core.state.cluster import ClusterState
from tests.support.builders import (
    gang,
)
from tests.support.claims import allocated, given, one_pod, world
from tests.support.devices import (
    asking,
    claim,
    claim_gang,
    device,
    device_class,
    device_node,
)
from tests.support.invariants import CheckedCluster
from tests.support.world import World


class Refusing(CheckedCluster):
    refused = ""

    def patch(self, kind, key, patch, *, status=False):
        if self.refused and self.refused in key and dig(patch, "status", "allocation"):
            raise RefusedError("a webhook says no")
        return super().patch(kind, key, patch, status=status)


class WithAWebhook(World):
    cluster_type = Refusing


def test_if_one_claim_cannot_be_written_no_pod_is_bound_and_the_rest_are_released():
    w = world(device_node("n1"), of=WithAWebhook)
    w.cluster.refused = "a-w-1"
    w.add(claim_gang("a", 2))
    assert (w.cluster.bound, given(w)) == ([], [])
    assert "a webhook says no" in w.cause("a").message
    w.cluster.refused = ""
    assert w.wait(20).running == {"a": 2}


def killed_before_binding(w, *objects):
    """The claims are written, and the scheduler dies with every bind unsent."""
    w._create(objects)
    simulation = w.simulation
    while not any(isinstance(write, Bind) for write in simulation._writes):
        simulation._carry_out()
        simulation.session()
    assert given(w)


def test_after_a_crash_a_gang_starts_with_the_claims_that_it_had():
    w = world(device_node("n1"), device_node("n2"))
    killed_before_binding(w, claim_gang("a", 3))
    before = given(w)
    assert (w.restart(w.cluster.patched.clear).running, given(w)) == ({"a": 3}, before)
    assert Kind.RESOURCE_CLAIM not in dict(w.cluster.patched)


def test_after_a_crash_claims_that_the_gang_cannot_start_with_are_released():
    w = world(device_node("n1"))
    killed_before_binding(w, claim_gang("a", 2))
    w.restart(lambda: w.cluster.patch(Kind.NODE, "n1", {"spec": {"unschedulable": True}}))
    assert (w.running, given(w)) == ({}, [])
    assert given(w.add(device_node("n2"))) == ["n2/gpu-0", "n2/gpu-1"]


def test_a_claim_that_another_consumer_reserves_is_never_released():
    other = {"apiGroup": "example.com", "resource": "things", "name": "x", "uid": "1"}
    held = allocated(claim("s"), "n1/gpu-0", reserved_for=[other])
    w = world(device_node("n1", cordoned=True), held, claim_gang("a", shared=["s"]))
    assert (w.running, given(w, "s")) == ({}, ["n1/gpu-0"])


def test_a_device_that_another_scheduler_took_meanwhile_is_given_up_before_binding():
    w = world(device_node("n1"))
    killed_before_binding(w, claim_gang("a"))
    w.restart(lambda: w._create([allocated(claim("theirs"), "n1/gpu-0")]))
    assert (w.running, given(w)) == ({"a": 1}, ["n1/gpu-1"])


def test_a_write_that_is_still_out_keeps_its_device_from_the_next_pod():
    w = world(device_node("n1", 1))
    w._create([claim_gang("a", age=9)])
    while not w.state.devices.claims.written:
        w.simulation._carry_out()
        w.simulation.session()
    late = list(w.simulation._writes)
    w.simulation._writes.clear()
    w.cluster.patch(Kind.POD_GROUP, "default/a", {"spec": {"minMember": 2}})
    w.add(claim_gang("b"))
    assert given(w, "b") == []
    w.simulation._writes.extend(late)
    assert (w.settle().running, given(w)) == ({"b": 1}, [])


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([claim_gang("a", shared=["lost"])], "the claim lost, which does not exist"),
        ([claim_gang("a", 1, "lost")], "the ResourceClaimTemplate lost, which does not exist"),
        ([claim("s", gpu=asking(of="lost")), claim_gang("a", shared=["s"])], "DeviceClass lost"),
    ],
)
def test_the_cause_names_what_is_missing(objects, words):
    cause = world(device_node("n1"), objects).cause("a")
    assert (cause.code, cause.verdict) == (Code.DEVICES, Verdict.CHANGE)
    assert words in cause.summary


def test_a_pod_waits_for_kubernetes_to_make_its_claim(monkeypatch):
    monkeypatch.setattr(simulated, "make_claims", lambda *_: None)
    w = world(device_node("n1"), claim_gang("a"))
    assert "Kubernetes has yet to make its claim one" in w.cause("a").summary
    statuses = {"resourceClaimStatuses": [{"name": "one"}]}  # it needs none
    assert w.patch(Kind.POD, "default/a-w-0", status=statuses).running == {"a": 1}


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"adminAccess": True}, "adminAccess"), ({"capacity": {"requests": {"m": "1"}}}, "capacity")],
)
def test_a_request_that_is_out_of_scope_waits(fields, words):
    cause = one_pod(device_node("n1"), gpu=asking(**fields)).cause("a")
    assert cause.code is Code.UNSUPPORTED
    assert words in cause.summary


def test_a_device_that_can_be_allocated_many_times_is_never_given():
    devices = [device("many", fields={"allowMultipleAllocations": True}), device("one")]
    assert given(one_pod(device_node("n1", devices))) == ["n1/one"]


def test_a_plain_resource_that_only_a_class_could_supply_is_told_to_use_a_claim():
    w = world(device_node("n1"), device_class("nv", extendedResourceName=GPU), gang("a", gpu=1))
    assert w.cause("a").code is Code.UNSUPPORTED
    assert "ask for that DeviceClass with a ResourceClaim" in w.cause("a").summary


def test_an_observer_counts_claims_and_writes_none():
    w = world(device_node("n1"))
    killed_before_binding(w, claim_gang("a"))
    writes = []
    observer = Scheduler(w.policy, writes.append, ClusterState(observing=True))
    w.cluster.watch(lambda change: observer.apply([change], w.cluster.now))
    observer.run(w.cluster.now)
    report = observer.publish(w.cluster.now)
    assert [each.free for each in report.nodes["n1"].devices] == [0, 1]
    assert writes == []
