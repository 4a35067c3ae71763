"""Dynamic Resource Allocation: which devices a ResourceClaim is given."""

import subprocess
import sys

import pytest

from scheduler_core.objects.device_claims import FINALIZER
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import key_of
from scheduler_core.reporting.report import Code
from tests.support.builders import (
    near,
    node,
    pod,
    pod_group,
    queue,
    selecting,
    taint,
)
from tests.support.claims import OURS, allocated, given, one_pod, partitioned, world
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
        "import sys; from tests.support.claims import world;"
        "from tests.support.devices import *; from tests.support.builders import gang;"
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


def test_the_report_has_each_device_with_its_claim_and_pod():
    w = world(device_node("n1"), claim_gang("a"))
    held, free = w.report.nodes["n1"].devices
    (holder,) = held.holders
    assert (held.name, held.free, free.free) == (f"{DRIVER}/n1/gpu-0", 0, 1)
    assert (holder.pod, holder.claim) == (key_of(w.pods("a")[0])[8:], "a-w-0-one")
    assert w.report.nodes["n1"].used[GPU] == 1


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
