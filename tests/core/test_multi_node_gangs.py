"""A gang of several nodes holds them against every queue, soon, and within a limit."""

import pytest

from scheduler_core.configuration import RECOMMENDED_CONFIGURATION, read_policy
from scheduler_core.errors import InputError
from scheduler_core.objects.kinds import Kind, read
from scheduler_core.objects.queue import Queue
from scheduler_core.replay.replayer import replay
from scheduler_core.replay.scenario import scenario_of_trace
from scheduler_core.replay.trace import Row
from tests.support.builders import HOUR, conf, gang, node, nodes, pod, priority_class, queue
from tests.support.world import World


def after(wait="1h", **more):
    allocate = {"gather-multi-node-after": wait} | more
    return conf(without=["overcommit"], arguments={"allocate": allocate})


def busy(number):
    """Nodes of 8 GPUs that each have one in use, by a queue that deserves far more."""
    running = [gang(f"on-n{i}", gpu=1, on=f"n{i}", queue="small") for i in range(1, number + 1)]
    return [nodes(number, gpu=8), queue("small", weight=100), queue("large"), running]


def wide(name="wide", pods=2, **options):
    return gang(name, pods, **{"gpu": 8, "queue": "large"} | options)


def small(name="late", **options):
    return gang(name, **{"gpu": 1, "queue": "small"} | options)


def test_after_its_wait_it_keeps_off_another_queue_that_is_within_its_share():
    world = World(busy(2), wide(), conf=after()).wait(HOUR - 1)
    assert "early" in world.add(small("early")).running
    world.wait(1).add(small(age=-HOUR))
    assert (world.cause("late").code, world.cause("late").in_the_way) == (
        "HeldForAnother",
        ("default/wide",),
    )
    assert world.finish("on-n1", "on-n2", "early").running == {"wide": 2}


def test_by_default_it_does_not():
    assert "late" in World(busy(2), wide(age=10 * HOUR)).add(small()).running


def test_nor_does_a_gang_that_fits_one_node():
    assert "late" in World(busy(1), wide(gpu=4, age=2 * HOUR), conf=after()).add(small()).running


def test_nor_with_gathering_turned_off():
    world = World(busy(2), wide(age=2 * HOUR), conf=after(gather=False))
    assert "late" in world.add(small()).running


@pytest.mark.parametrize(
    "exempt",
    [
        [
            queue("owed", guarantee={"gpu": 1}),
            node("spare", gpu=1),
            small(queue="owed", gpu=1, spec={"nodeSelector": {"kubernetes.io/hostname": "n1"}}),
        ],
        [priority_class("high", 9), small(priorityClassName="high")],
        [queue("urgent", priority=5), small(queue="urgent")],
    ],
)
def test_a_guarantee_or_a_higher_priority_is_exempt(exempt):
    assert "late" in World(busy(2), wide(age=2 * HOUR), conf=after()).add(exempt).running


def test_an_older_one_node_job_does_not_take_the_nodes_as_they_drain():
    older = small("older", gpu=8, age=3 * HOUR)
    world = World(busy(2), wide(age=2 * HOUR), older, conf=after()).finish("on-n1")
    assert world.cause("older").code == "HeldForAnother"
    assert world.finish("on-n2").running == {"wide": 2}


def test_a_gang_that_its_own_capability_keeps_out_holds_against_no_one():
    capped = [queue("capped", capability={"gpu": 16}), small("own", queue="capped", on="n1")]
    world = World(busy(2), capped, wide(queue="capped", age=2 * HOUR), conf=after())
    assert "late" in world.add(small()).running


def test_it_gathers_though_a_one_node_job_is_ahead_of_it_in_its_queue():
    world = World(busy(3), wide("one", 1, age=3 * HOUR), wide(age=2 * HOUR), conf=after())
    assert len(world.group("wide").held_room) == 2


@pytest.mark.parametrize(
    ("size", "holding"), [(39, ["a"]), (40, ["a", "b"]), (80, ["a", "b", "c"])]
)
def test_beyond_the_oldest_such_gangs_hold_a_twentieth_of_the_nodes(size, holding):
    # The filler's demand leaves each other queue too small a share to hold nodes in another way.
    filler = gang("filler", 8 * size, minimum=1, gpu=1, cpu=100, queue="small", reserves=None)
    gangs = [
        [queue(name), wide(name, 5 if name == "a" else 2, queue=name, age=(9 - i) * HOUR)]
        for i, name in enumerate("abcd")
    ]
    world = World(busy(size), filler, gangs, conf=after())
    assert [name for name in "abcd" if world.group(name).held_room] == holding


def test_it_holds_the_nodes_whose_oldest_pod_is_youngest_however_full_they_are():
    world = World(
        nodes(3, gpu=8), queue("small"), queue("large"), small("old", on="n1"), conf=after()
    )
    world.wait(5 * HOUR).add([small(f"young-{n}", gpu=7, on=n) for n in ("n2", "n3")])
    world.add(pod("service", on="n1", cpu=1)).add(wide())
    assert set(world.group("wide").held_room) == {"n2", "n3"}


def test_a_pod_without_gpus_does_not_make_a_node_old():
    world = World(nodes(3, gpu=8), queue("small"), queue("large"), conf=after())
    world.add(pod("service", on="n3", cpu=1)).wait(HOUR).add(small("old", on="n1")).wait(HOUR)
    world.add([small(f"young-{n}", on=n) for n in ("n2", "n3")], wide())
    assert set(world.group("wide").held_room) == {"n2", "n3"}


def test_a_steady_stream_of_like_jobs_cannot_keep_moving_its_hold():
    """Each node's oldest pod ends in turn, so that some other node is always a little younger."""
    machines = [read(Kind.NODE, each) for each in nodes(6, gpu=8)]
    stream = [Row(i * 70.0, HOUR, 1, "small", 0) for i in range(1200)]
    rows = [*stream, Row(2 * HOUR, 60, 16, "large", 0)]
    scenario = scenario_of_trace(rows, machines, [Queue("small", weight=100)], None)
    result = replay(scenario, read_policy(RECOMMENDED_CONFIGURATION))
    assert result.by_queue["large"].wait_s.max < 5 * HOUR


def test_a_wait_of_under_two_minutes_is_refused():
    with pytest.raises(InputError, match="gather-multi-node-after is '30s'; write 2m or more"):
        read_policy(after("30s"))


def test_in_a_fifo_queue_it_holds_nothing_against_the_older_job_that_it_must_wait_for():
    busy = gang("busy", 2, on=["n1", "n2"], gpu=8)
    older, younger = gang("older", age=3 * HOUR, gpu=8), gang("younger", 2, age=2 * HOUR, gpu=8)
    early = conf(arguments={"allocate": {"gather-multi-node-after": "1h"}})
    fifo = queue("default", dequeueStrategy="fifo")
    world = World(nodes(2, gpu=8), fifo, busy, older, younger, conf=early)
    assert world.finish("busy").running == {"older": 1}
    assert world.finish("older").running == {"younger": 2}
