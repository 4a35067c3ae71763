"""How the devices of claims count in queues and reservations."""

import pytest

from scheduler_core.configuration import RECOMMENDED_CONFIGURATION
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.reporting.report import Code
from tests.support.builders import (
    by_capacity,
    conf,
    gang,
    job,
    node,
    queue,
    task,
)
from tests.support.claims import allocated, world
from tests.support.devices import (
    allocations,
    asking,
    claim,
    claim_gang,
    claiming,
    device_node,
    template,
)
from tests.support.network import ONE_RACK, hyper_node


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


def test_a_claim_that_is_allocated_already_counts_against_whoever_would_start_with_it():
    held, team = allocated(claim("s"), "n1/gpu-0", "n1/gpu-1"), queue("team", capability={"gpu": 1})
    first = claim_gang("a", shared=["s"], spec={"nodeSelector": {"no": "such"}})
    w = world(device_node("n1"), held, team, first, claim_gang("b", shared=["s"], queue="team"))
    assert (w.running, w.cause("b").code) == ({}, Code.QUEUE_CAPABILITY)


def test_a_claim_that_a_pod_names_twice_counts_once():
    twice = {"resourceClaims": [{"name": name, "resourceClaimName": "s"} for name in "xy"]}
    w = world(device_node("n1", 1), claim("s"), claim_gang("a", spec=twice))
    assert w.queue("default").allocated[GPU] == 1
