"""The room that another scheduler has cleared for one of its pods."""

import pytest

from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, node, pod
from tests.support.eviction import HIGH, LOW, PREEMPT, PRIORITIES
from tests.support.world import World


def nominee(priority=100, gpu=8):
    theirs = pod(
        "theirs", gpu=gpu, spec={"schedulerName": "default-scheduler", "priority": priority}
    )
    return theirs | {"status": {"nominatedNodeName": "n1"}}


@pytest.mark.parametrize(("priority", "running"), [(99, {}), (100, {}), (101, {"g": 2})])
def test_nominated_room_is_kept_unless_our_pods_have_the_higher_priority(priority, running):
    ours = gang("g", 2, gpu=2, spec={"priority": priority})
    assert World(node("n1", gpu=8), nominee(), ours).running == running


def test_the_cause_says_how_much_is_kept_and_the_rest_of_the_node_is_used():
    world = World(node("n1", gpu=8), nominee(gpu=6), gang("big", gpu=4), gang("small", gpu=2))
    assert world.running == {"small": 1}
    assert "nominated 1 pod, for which 6 GPUs is kept" in world.cause("big").message


@pytest.mark.parametrize(
    "release",
    [
        lambda world: world.delete(Kind.POD, "default/theirs"),
        lambda world: world.patch(Kind.POD, "default/theirs", status={"nominatedNodeName": None}),
        lambda world: world.patch(Kind.POD, "default/theirs", spec={"nodeName": "elsewhere"}),
    ],
)
def test_the_room_comes_free_with_the_nomination(release):
    assert release(World(node("n1", gpu=8), nominee(), gang("g", gpu=8))).running == {"g": 1}


def test_nothing_is_evicted_for_room_that_is_nominated():
    low = gang("low", on="n1", gpu=4, **LOW)
    cluster = PRIORITIES, node("n1", gpu=8), nominee(10**9, gpu=4), low
    assert World(*cluster, gang("high", gpu=8, **HIGH), conf=PREEMPT).running == {"low": 1}
