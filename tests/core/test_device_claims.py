"""Dynamic Resource Allocation: ResourceClaims, given the devices of ResourceSlices."""

import subprocess
import sys

import pytest

from scheduler_core.configuration import RECOMMENDED_CONFIGURATION
from scheduler_core.errors import RefusedError
from scheduler_core.objects.device_claims import FINALIZER
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import dig, key_of
from scheduler_core.objects.writes import Bind
from scheduler_core.reporting.report import Code, Verdict
from scheduler_core.scheduler import Scheduler
from scheduler_core.simulation import cluster as simulated
from scheduler_core.simulation.devices import release_claims
from scheduler_core.state.cluster import ClusterState
from tests.support.builders import (
    by_capacity,
    conf,
    gang,
    job,
    members,
    near,
    node,
    pod,
    pod_group,
    priority_class,
    queue,
    selecting,
    taint,
    task,
)
from tests.support.devices import (
    DRIVER,
    allocations,
    asking,
    claim,
    claim_gang,
    claiming,
    device,
    device_class,
    device_node,
    resource_slice,
    template,
)
from tests.support.invariants import CheckedCluster
from tests.support.network import ONE_RACK, hyper_node
from tests.support.world import World

EVICTING = conf("enqueue, allocate, preempt, reclaim, backfill", gang={"enablePreemptable": True})
OURS = f"device.attributes['{DRIVER}']"


def world(*objects, of=World, **options):
    return of(queue("default"), device_class(), template(), *objects, **options)


def given(w, name="a"):
    """The devices of a group's claims, or of the claim that has this name."""
    found = allocations(w.cluster).items()
    return sorted(d for key, devices in found if key.partition("-")[0] == name for d in devices)


def one_pod(*cluster, **requests):
    return world(*cluster, template("t", **requests), claim_gang("a", 1, "t"))


def allocated(document, *devices, reserved_for=(), **result):
    results = [
        {"request": "gpu", "driver": DRIVER, "pool": pool, "device": name} | result
        for pool, name in (each.split("/") for each in devices)
    ]
    fields = [{"key": "metadata.name", "operator": "In", "values": [results[0]["pool"]]}]
    reach = {"nodeSelectorTerms": [{"matchFields": fields}]}
    status = {"allocation": {"devices": {"results": results}, "nodeSelector": reach}}
    metadata = document["metadata"] | {"finalizers": [FINALIZER]}
    return document | {"metadata": metadata, "status": status | {"reservedFor": list(reserved_for)}}


def mig(name, profile, *parts):
    counters = {f"part{each}": {"value": "1"} for each in parts}
    drawn = {"consumesCounters": [{"counterSet": "card", "counters": counters}]}
    return device(name, fields=drawn, type="mig" if profile else "gpu", profile=profile or "")


def partitioned(name):
    """One card, as a whole or in two halves."""
    counters = [{"name": "card", "counters": {f"part{i}": {"value": "1"} for i in range(2)}}]
    devices = [mig("whole", None, 0, 1), mig("low", "3g.20gb", 0), mig("high", "3g.20gb", 1)]
    return [
        node(name),
        resource_slice(name, devices, of=2),
        resource_slice(name, [], name=f"{name}-counters", of=2, sharedCounters=counters),
    ]


def test_a_claim_is_protected_allocated_and_reserved_as_kubernetes_expects():
    opaque = [{"opaque": {"driver": DRIVER, "parameters": {"of": each}}} for each in "cxy"]
    tolerations = [{"key": "slow", "operator": "Exists", "tolerationSeconds": 30}]
    options = {"big": asking(9, of="tuned"), "small": asking(of="tuned", tolerations=tolerations)}
    config = [opaque[1] | {"requests": ["gpu/big"]}, opaque[2] | {"requests": ["gpu"]}]
    w = one_pod(
        device_node("n1"), device_class("tuned", config=opaque[:1]), gpu=options, config=config
    )
    (written,), (member,) = w.cluster.items(Kind.RESOURCE_CLAIM), w.pods("a")
    result = {"request": "gpu/small", "driver": DRIVER, "pool": "n1", "device": "gpu-0"}
    fields = [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]
    assert written["metadata"]["finalizers"] == [FINALIZER]
    assert written["status"] == {
        "allocation": {
            "devices": {
                "results": [result | {"tolerations": tolerations}],
                "config": [
                    {"source": "FromClass", "requests": ["gpu/small"]} | opaque[0],
                    {"source": "FromClaim"} | config[1],
                ],
            },
            "nodeSelector": {"nodeSelectorTerms": [{"matchFields": fields}]},
        },
        "reservedFor": [{"resource": "pods", "name": "a-w-0", "uid": member["metadata"]["uid"]}],
    }


def test_a_gang_gets_all_its_devices_or_none_is_written():
    w = world(device_node("n1"), device_node("n2"), claim_gang("x", 2, age=9), claim_gang("a", 3))
    assert (w.running, given(w)) == ({"x": 2}, [])
    assert w.finish("x").running == {"a": 3}
    assert len(given(w)) == 3


def test_any_allocated_claim_holds_its_devices_except_for_admin_access():
    held = (
        allocated(claim("idle"), "n1/gpu-0"),
        allocated(claim("admin"), "n1/gpu-1", adminAccess=True),
    )
    w = world(device_node("n1"), *held, claim_gang("a", 2, minimum=1))
    assert given(w) == ["n1/gpu-1"]
    assert w.report.totals.other_schedulers[GPU] == 1


@pytest.mark.parametrize(
    "selector",
    [
        f"{OURS}.model == 'h100'",
        f"{OURS}.model.lowerAscii().startsWith('h')",
        f"device.capacity['{DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0",
        f"{OURS}.driverVersion.isGreaterThan(semver('550.9.0'))",
        f"{OURS}.driverVersion.major() == 570",
        f"cel.bind(g, {OURS}, g.model == 'h100')",
        f"{OURS}.?fast.orValue(false)",
        f"'o.io' in device.attributes ? device.attributes['o.io'].x : 'fast' in {OURS}",
        f"device.capacity['{DRIVER}'].memory.asApproximateFloat() > 5e10",
        f"!has(device.attributes['other.io'].x) && 'fast' in {OURS}",
    ],
)
def test_a_selector_picks_the_device(selector):
    def card(name, memory, version, **more):
        capacity = {"capacity": {"memory": {"value": memory}}}
        return device(name, fields=capacity, model=name, driverVersion={"version": version}, **more)

    devices = [card("a10", "24Gi", "550.9.0"), card("h100", "80Gi", "570.1.0", fast=True)]
    assert given(one_pod(device_node("n1", devices), gpu=asking(1, selector))) == ["n1/h100"]


@pytest.mark.parametrize(
    ("selector", "words"),
    [
        (f"{OURS}.nope == 1", "nope"),
        ("device.driver ==", "device.driver =="),
        ("device.driver", "no true or false"),
        ("[1,2].all(a,[1].all(b,[1].all(c,[1].all(d,true))))", "over 10,000 steps"),
    ],
)
def test_a_selector_that_fails_is_quoted_and_delays_no_other_pod(selector, words):
    w = one_pod(device_node("n1"), claim_gang("b"), gpu=asking(1, selector))
    assert w.running == {"b": 1}
    assert words in w.cause("a").condition


def test_a_selector_that_fails_on_one_device_may_still_be_given_another():
    devices = [device("plain"), device("fast", fast=True)]
    assert given(one_pod(device_node("n1", devices), gpu=asking(1, f"{OURS}.fast"))) == ["n1/fast"]


def test_the_cel_library_is_not_imported_until_a_claim_needs_it():
    program = (
        "import sys; from tests.core.test_device_claims import *;"
        "w = world(device_node('n1'), gang('plain', cpu=1));"
        "print('cel_expr_python' in sys.modules);"
        "w.add(claim_gang('a')); print('cel_expr_python' in sys.modules)"
    )
    said = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert said.stdout.split() == ["False", "True"]


def test_a_tainted_device_goes_only_to_a_request_that_tolerates_it():
    tainted = device_node("n1", [device("gpu-0", fields={"taints": [taint("hot")]})])
    assert "1 matches, 1 is tainted" in one_pod(tainted).cause("a").detail
    tolerant = asking(tolerations=[{"key": "hot", "operator": "Exists"}])
    assert one_pod(tainted, gpu=tolerant).running == {"a": 1}


def test_a_taint_rule_counts_as_a_taint():
    spec = {"deviceSelector": {"device": "gpu-0"}, "taint": taint("hot")}
    assert given(one_pod(device_node("n1"), Kind.DEVICE_TAINT_RULE.document("r", spec=spec))) == [
        "n1/gpu-1"
    ]


def test_only_the_newest_generation_of_a_pool_counts_and_only_when_it_is_whole():
    newer = [resource_slice("n1", [device(n)], name=n, of=2, generation=2) for n in ("x", "y")]
    w = world(device_node("n1"), newer[0], claim_gang("a"))
    assert w.running == {}
    assert any("it has 1 of its 2 slices" in each for each in w.report.warnings)
    assert given(w.add(newer[1])) == ["n1/x"]


def test_a_pool_with_two_devices_of_one_name_is_not_used():
    twins = [resource_slice("n1", 1, name=name, of=2) for name in "xy"]
    assert world(node("n1"), *twins, claim_gang("a")).running == {}


def test_partitions_that_overlap_are_never_given_together():
    kinds = [template(kind, gpu=asking(1, f"{OURS}.type == '{kind}'")) for kind in ("mig", "gpu")]
    w = world(
        partitioned("n1"), *kinds, claim_gang("a", 1, "mig", age=9), claim_gang("b", 1, "gpu")
    )
    assert w.running == {"a": 1}
    assert (w.queue("default").allocated[GPU], w.report.totals.allocatable[GPU]) == (0.428, 1)
    assert given(w.finish("a"), "b") == ["n1/whole"]


def test_the_search_backtracks_over_requests():
    w = one_pod(device_node("n1"), any=asking(), first=asking(1, f"{OURS}.index == 0"))
    assert allocations(w.cluster) == {"a-w-0-t": ["n1/gpu-1", "n1/gpu-0"]}


def test_a_node_that_gives_an_earlier_alternative_is_preferred():
    options = {"four": asking(4), "one": asking(1)}
    assert len(given(one_pod(device_node("n1"), device_node("n2", 4), gpu=options))) == 4
    assert len(given(one_pod(device_node("n1"), gpu=options))) == 1


def test_all_takes_every_match_so_one_busy_device_refuses_the_node():
    busy = allocated(claim("idle"), "n1/gpu-0")
    w = one_pod(node("n0"), device_node("n1", 4), device_node("n2", 3), busy, gpu=asking(None))
    assert given(w) == ["n2/gpu-0", "n2/gpu-1", "n2/gpu-2"]
    assert w.queue("default").allocated[GPU] == 3


def test_match_attribute_needs_it_present_and_equal():
    roots = [device("bare"), *(device(f"gpu-{i}", pcieRoot=f"r{r}") for i, r in enumerate("0122"))]
    two = {"gpu": asking(2), "matching": "pcieRoot"}
    assert given(one_pod(device_node("n1", roots), **two)) == ["n1/gpu-2", "n1/gpu-3"]
    w = one_pod(device_node("n1", roots), allocated(claim("idle"), "n1/gpu-3", "n1/bare"), **two)
    figures = "It needs 2 GPUs with one pcieRoot; 5 match, 3 are free, and none share one."
    assert figures in w.cause("a").detail


def test_a_search_that_could_go_on_for_ever_is_cut_short():
    requests = {f"r{i}": asking(3) for i in range(9)} | {"matching": "absent"}
    assert one_pod(device_node("n1", 64), **requests).cause("a").code is Code.NEVER_FITS


def test_a_claim_takes_32_devices_at_most():
    assert one_pod(device_node("n1", 40), gpu=asking(None)).running == {}


def test_a_device_on_the_network_goes_to_one_claim_from_any_node_that_reaches_it():
    terms = [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["r1"]}]}]
    fabric = resource_slice(None, 1, pool="fabric", nodeSelector={"nodeSelectorTerms": terms})
    cluster = node("n0"), *(node(name, labels={"rack": "r1"}) for name in ("n1", "n2"))
    w = world(*cluster, fabric, claim_gang("a", 2, minimum=1))
    assert w.nodes_of("a") == {"n1": 1}
    (written,) = (each for each in w.cluster.items(Kind.RESOURCE_CLAIM) if "status" in each)
    assert written["status"]["allocation"]["nodeSelector"] == {"nodeSelectorTerms": terms}


# Shared claims.


def test_a_gang_shares_a_claim_on_a_node_that_has_room_for_all_of_it():
    cluster = device_node("n1", cpu=2), device_node("n2", cpu=3)
    w = world(*cluster, claim("s"), claim_gang("a", 3, shared=["s"]))
    assert (w.nodes_of("a"), given(w, "s")) == ({"n2": 3}, ["n2/gpu-0"])
    assert w.queue("default").allocated[GPU] == 1


def test_a_gang_shares_a_device_on_the_network_across_nodes():
    fabric = resource_slice(None, 1, pool="fabric", allNodes=True)
    w = world(
        node("n1", cpu=1), node("n2", cpu=1), fabric, claim("s"), claim_gang("a", 2, shared=["s"])
    )
    assert w.nodes_of("a") == {"n1": 1, "n2": 1}


def test_a_shared_claim_counts_once_for_the_queue_of_its_oldest_placed_pod():
    users = [claim_gang(name, shared=["s"], queue=name) for name in "ab"]
    w = world(device_node("n1"), device_node("n2"), queue("a"), queue("b"), claim("s"), *users)
    assert w.nodes_of("a") == w.nodes_of("b") == {"n1": 1}
    assert [w.queue(name).allocated.get(GPU) for name in "ab"] == [1, None]
    w.wait(60).finish("a")
    assert w.queue("b").allocated[GPU] == 1
    assert sum(each.requests.get(GPU, 0) for each in w.finish("b").report.stints.values()) == 1000


def test_a_compute_domain_is_an_ordinary_template_with_affinity_for_its_clique():
    driver, clique = "compute-domain.nvidia.com", "nvidia.com/gpu.clique"
    cluster = [
        [
            node(name, labels={clique: name[0]}),
            resource_slice(name, [device("channel")], driver=driver),
        ]
        for name in ("a1", "b1", "b2")
    ]
    channels = (
        device_class("channel", f"device.driver == '{driver}'"),
        template("t", c=asking(of="channel")),
    )
    w = world(*cluster, *channels, claim_gang("a", 2, "t", spec=near(selecting(clique, group="a"))))
    assert w.nodes_of("a") == {"b1": 1, "b2": 1}
    assert GPU not in w.queue("default").allocated


# Failures.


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


# Queues.


@pytest.mark.parametrize("policy", [conf(), by_capacity()], ids=["proportion", "capacity"])
@pytest.mark.parametrize("key", ["gpu", "deviceclass/gpu"])
def test_a_capability_binds_claims(key, policy):
    team = queue("team", capability={key: 3})
    w = world(device_node("n1", 8), team, claim_gang("a", 5, minimum=2, queue="team"), conf=policy)
    assert w.running == {"a": 3}
    shown = w.cluster.get(Kind.QUEUE, "team")["status"]["allocated"]
    assert (shown[GPU], shown["deviceclass/gpu"]) == ("3", "3")


def test_all_is_charged_for_what_it_takes():
    team, every = queue("team", capability={"gpu": 3}), template("t", gpu=asking(None))
    cluster = device_node("n1", 4), device_node("n2", 2)
    w = world(*cluster, team, every, claim_gang("a", 2, "t", minimum=1, queue="team"))
    assert w.nodes_of("a") == {"n2": 1}


def test_a_guarantee_may_name_a_class():
    teams = queue("a"), queue("b", guarantee={"deviceclass/gpu": 1})
    w = world(device_node("n1", 4), *teams, claim_gang("a", 4, minimum=1, queue="a"))
    assert w.running == {"a": 3}


def test_claims_and_plain_gpus_are_shared_out_as_one_resource():
    wanted = gang("a", 8, minimum=1, gpu=1, queue="a"), claim_gang("b", 8, minimum=1, queue="b")
    w = world(node("plain", gpu=4), device_node("n1", 4), queue("a"), queue("b"), *wanted)
    assert [w.queue(name).deserved[GPU] for name in "ab"] == [4, 4]


def test_a_device_has_the_gpu_model_of_its_node():
    cluster = [device_node(n, 4, labels={"nvidia.com/gpu.product": n}) for n in ("h100", "l4")]
    team = queue("team", capability={"gpu-model/h100": 1})
    w = world(*cluster, team, claim_gang("a", 3, queue="team"), conf=RECOMMENDED_CONFIGURATION)
    assert (w.nodes_of("a"), w.queue("team").allocated["gpu-model/l4"]) == ({"l4": 3}, 3)


def test_a_job_is_judged_by_its_templates_claims_before_it_has_pods():
    def training(name, pods):
        return job(name, task("w", pods, spec=claiming("one"), cpu=1), queue="team")

    team = queue("team", capability={"gpu": 3})
    w = world(device_node("n1", 8), team, training("big", 4), training("small", 3))
    assert sorted((group.pods, group.placed) for group in w.report.groups.values()) == [
        (0, 0),
        (3, 3),
    ]


def test_the_devices_of_a_later_stage_are_kept_for_it():
    stages = task("first", cpu=1), task("second", 2, after=["first"], spec=claiming("one"), cpu=1)
    w = world(device_node("n1"), job("a", *stages), claim_gang("b", age=-9))
    assert sorted(allocations(w.cluster)) == ["a-second-0-one", "a-second-1-one"]


def test_a_gang_with_claims_stays_in_one_rack():
    racks = hyper_node("r1", 1, nodes=["n1", "n2"]), hyper_node("r2", 1, nodes=["n3", "n4"])
    cluster = [device_node(f"n{i}", 1 if i == 2 else 2) for i in range(1, 5)]
    w = world(*cluster, *racks, claim_gang("a", 4, networkTopology=ONE_RACK))
    assert w.nodes_of("a") == {"n3": 2, "n4": 2}


# Gathering and eviction.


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


def test_the_report_has_each_device_with_its_claim_and_pod():
    w = world(device_node("n1"), claim_gang("a"))
    held, free = w.report.nodes["n1"].devices
    (holder,) = held.holders
    assert (held.name, held.free, free.free) == (f"{DRIVER}/n1/gpu-0", 0, 1)
    assert (holder.pod, holder.claim) == (key_of(w.pods("a")[0])[8:], "a-w-0-one")
    assert w.report.nodes["n1"].used[GPU] == 1


def test_a_pod_never_evicts_one_whose_claim_it_would_only_take_over():
    w = world(device_node("n1", 1), claim("s"), claim_gang("x", shared=["s"]), conf=EVICTING)
    w.add(urgent("a", 1, "one", shared=["s"]))
    assert (w.running, w.evicted) == ({"x": 1}, {})


def test_an_absurd_count_stops_only_its_own_pod():
    w = one_pod(device_node("n1"), claim_gang("b"), gpu=asking(10**16))
    assert w.running == {"b": 1}
    assert "more than 32 devices" in w.cause("a").summary


def test_a_gang_takes_smaller_alternatives_and_partitions_if_it_fits_only_so():
    either = template("t", gpu={"two": asking(2), "one": asking(1)})
    assert world(device_node("n1"), either, claim_gang("a", 2, "t")).running == {"a": 2}
    assert given(world(partitioned("n1"), claim_gang("a", 2))) == ["n1/high", "n1/low"]


def test_the_pod_that_fewer_devices_suit_chooses_first():
    picky = template("t", gpu=asking(1, f"{OURS}.index == 0"))
    pods = pod("any", "a", spec=claiming("one")), pod("picky", "a", spec=claiming("t"))
    assert world(device_node("n1"), picky, pod_group("a", 2), *pods).running == {"a": 2}


def test_a_claim_that_is_allocated_already_counts_against_whoever_would_start_with_it():
    held, team = allocated(claim("s"), "n1/gpu-0", "n1/gpu-1"), queue("team", capability={"gpu": 1})
    first = claim_gang("a", shared=["s"], spec={"nodeSelector": {"no": "such"}})
    w = world(device_node("n1"), held, team, first, claim_gang("b", shared=["s"], queue="team"))
    assert (w.running, w.cause("b").code) == ({}, Code.QUEUE_CAPABILITY)


def test_a_claim_that_a_pod_names_twice_counts_once():
    twice = {"resourceClaims": [{"name": name, "resourceClaimName": "s"} for name in "xy"]}
    w = world(device_node("n1", 1), claim("s"), claim_gang("a", spec=twice))
    assert w.queue("default").allocated[GPU] == 1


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
