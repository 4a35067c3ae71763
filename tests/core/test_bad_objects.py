"""One malformed object gets a cause of its own, and stops no other."""

import pytest

from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, members, node, pod, pod_group, queue
from tests.support.world import World


def in_queue(name):
    return gang("bad", queue=name, cpu=1)


@pytest.mark.parametrize(
    ("objects", "code", "said"),
    [
        (pod_group("bad", reserves={"cpu": "1e1.5"}), "Invalid", "spec.minResources.cpu: '1e1.5'"),
        (pod_group("bad", reserves={"cpu": "1e999999"}), "Invalid", "out of range"),
        (pod_group("bad", minimum="two"), "Invalid", "spec.minMember: expected `int`"),
        ([pod_group("bad"), members("bad", 1, memory="-1")], "Invalid", "negative"),
        ([pod_group("bad"), members("bad", 1, spec={"tolerations": 3})], "Invalid", "tolerations"),
        (gang("bad", 2, memory="7Ei", reserves=None), "NeverFits", "short of memory"),
        (pod_group("bad", 2**31 - 1), "NotEnoughPods", "0 of 2147483647"),
        (in_queue("missing"), "QueueInvalid", "Queue missing does not exist"),
        (in_queue("root"), "QueueInvalid", "has queues below it"),
        ([queue("q", capability={"cpu": "1K"}), in_queue("q")], "QueueInvalid", "capability.cpu"),
        ([queue("q", parent="gone"), in_queue("q")], "QueueInvalid", "parent gone"),
        (
            [queue("q", parent="r"), queue("r", parent="q"), in_queue("q")],
            "QueueInvalid",
            "ancestor",
        ),
        (
            [queue("q"), queue("r", parent="q"), in_queue("q")],
            "QueueInvalid",
            "has queues below it",
        ),
    ],
)
def test_it_waits_with_a_cause_while_others_run(objects, code, said):
    world = World(node("n1"), objects, gang("good", cpu=1))
    assert world.running == {"good": 1}
    assert world.cause("bad").code == code
    assert said in world.cause("bad").message


def test_an_unreadable_node_is_left_out_with_a_warning():
    world = World(node("a", cpu="lots"), node("b"), gang("g", cpu=1))
    assert world.nodes_of("g") == {"b": 1}
    assert world.report.warnings[0].startswith("Node a cannot be read")


def test_repairing_a_queue_lets_its_groups_start():
    world = World(node("n1"), queue("q", capability={"cpu": "1K"}), in_queue("q"))
    assert world.patch(Kind.QUEUE, "q", spec={"capability": {"cpu": "1k"}}).running == {"bad": 1}


def test_a_pod_may_come_before_its_group_and_its_node():
    world = World(
        pod("early", "g", cpu=1), pod("resident", on="n1", cpu=63, spec={"schedulerName": "other"})
    )
    assert "PodGroup g does not exist" in world.report.private_warnings[0]
    world.add(pod_group("g"), gang("late", cpu=1, age=-1), node("n1"))
    assert (world.running, world.report.warnings) == ({"g": 1}, [])
