"""Only the pods that more nodes would start read Unschedulable, and each pod is told why."""

import json
from collections import Counter

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.node_groups import LIMITS_KEY, NODE_GROUP_KEY
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import REQUIRED, dig
from tests.support.builders import conf, gang, node, queue, taint
from tests.support.world import World

CAPPED = node("n1"), queue("q", capability={"gpu": 2})


def conditions(world):
    waiting = (pod for pod in world.cluster.items(Kind.POD) if not dig(pod, "spec", "nodeName"))
    return {pod["metadata"]["name"]: pod["status"]["conditions"][0] for pod in waiting}


def asking(world):
    return [name for name, said in conditions(world).items() if said["reason"] == "Unschedulable"]


def singles(number, name="q"):
    return [gang(f"{name}{i}", queue=name, gpu=1, age=100 - i) for i in range(number)]


def test_only_the_oldest_pods_that_the_capability_has_room_for_ask_for_nodes():
    world = World(*CAPPED, singles(20))
    assert asking(world) == ["q0-w-0", "q1-w-0"]
    told = conditions(world)["q2-w-0"]
    assert (told["reason"], "may hold 2 GPUs" in told["message"]) == ("QueueCapability", True)
    assert asking(world.delete(Kind.POD, "default/q0-w-0")) == ["q1-w-0", "q2-w-0"]
    assert len(asking(world.patch(Kind.QUEUE, "q", spec={"capability": {GPU: "5"}}))) == 5
    assert len(asking(world.patch(Kind.QUEUE, "q", spec={"capability": None}))) == 19


def test_so_it_is_within_one_group_and_what_runs_is_counted():
    world = World(*CAPPED, gang("g", 20, minimum=1, queue="q", gpu=1))
    assert asking(world) == ["g-w-0", "g-w-1"]
    assert asking(world.add(node("n2", gpu=1))) == ["g-w-1"]


def test_a_gang_asks_for_its_whole_minimum_or_nothing():
    gangs = [
        gang(name, pods, queue="q", gpu=1, age=age)
        for name, pods, age in [("a", 1, 3), ("b", 2, 2), ("c", 1, 1)]
    ]
    assert asking(World(*CAPPED, gangs)) == ["a-w-0", "c-w-0"]


def test_a_parents_capability_is_shared_and_pods_that_it_does_not_limit_all_ask():
    children = queue("x", parent="q"), queue("y", parent="q")
    large = gang("cores", 3, minimum=1, queue="x", cpu=100)
    world = World(*CAPPED, *children, singles(3, "x"), singles(3, "y"), large)
    assert Counter(name[0] for name in asking(world)) == {"x": 1, "y": 1, "c": 3}


@pytest.mark.parametrize(
    ("groups", "selector", "number"),
    [
        (["a"], {}, 2),
        (["a", "b"], {}, 5),
        (["a", "c"], {}, 20),
        (["a", "c"], {NODE_GROUP_KEY: "a"}, 2),
    ],
)
def test_node_group_limits_bound_them_too(groups, selector, number):
    limits = {LIMITS_KEY: json.dumps({"a": {GPU: 2}, "b": {GPU: 3}})}
    team = queue("q", notes=limits, affinity={"nodeGroupAffinity": {REQUIRED: groups}})
    pods = gang("g", 20, minimum=1, queue="q", gpu=1, spec={"nodeSelector": selector})
    world = World(node("n1", labels={NODE_GROUP_KEY: "a"}), team, pods, conf=conf(nodegroup={}))
    reasons = Counter(each["reason"] for each in conditions(world).values())
    assert reasons == +Counter(Unschedulable=number, NodeGroupLimit=20 - number)


ZONE = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["x"]}]}


@pytest.mark.parametrize(
    ("taints", "spec", "said"),
    [
        ([taint("gpu", value="yes")], {}, "with the taint gpu=yes"),
        ([], {"nodeSelector": {"pool": "h100"}}, "without the label pool=h100"),
        ([], {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [ZONE]}}}}, "for zone"),
    ],
)
@pytest.mark.parametrize("has_a_busy_node", [False, True])
def test_a_pod_is_told_the_taint_or_label_that_rules_nodes_out(taints, spec, said, has_a_busy_node):
    busy = [node("n2", cpu=1, labels={"pool": "h100", "zone": "x"}), gang("busy", on="n2", cpu=1)]
    world = World(node("n1", taints=taints), busy * has_a_busy_node, gang("g", spec=spec, cpu=1))
    assert said in conditions(world)["g-w-0"]["message"]


def test_a_pod_gets_an_event_only_when_its_cause_changes():
    def events():
        found = world.cluster.items(Kind.EVENT)
        return [e["message"][:5] for e in found if e["reason"] == "FailedScheduling"]

    world = World(node("n1", cpu=1), gang("g", cpu=2))
    world.patch(Kind.POD, "default/g-w-0", metadata={"labels": {"a": "b"}}).restart().wait(3600)
    assert events() == ["Chang"]
    world.add(node("n2", cpu=2), gang("busy", on="n2", cpu=2))
    assert events() == ["Chang", "Wait:"]
