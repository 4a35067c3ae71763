"""Room that is held for a gang is lent to jobs that will have ended before it starts."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.objects.kinds import Kind
from scheduler_core.simulation.cluster import RUN_SECONDS_KEY
from tests.support.builders import HOUR, NOW, conf, gang, job, nodes, queue, task, workload
from tests.support.world import World

OVERDUE = 100 * HOUR


def timed(name, stated, *, runs=None, pods=1, **options):
    spec = {"activeDeadlineSeconds": stated} if stated else None
    notes = {RUN_SECONDS_KEY: str(runs or stated)} if runs or stated else {}
    return gang(name, pods, spec=spec, annotations=notes, **options)


def draining(stated=HOUR, **options):
    running = timed("running", stated, on="n1", gpu=4, **options)
    return World(nodes(1, gpu=8), running, gang("large", gpu=8, age=OVERDUE))


def test_only_a_job_that_ends_in_time_uses_the_held_room_and_the_gang_starts_as_estimated():
    world = draining().add(timed("a-long", HOUR + 1, gpu=1), timed("b-silent", 0, gpu=1))
    world.add(timed("c-short", HOUR, gpu=1))
    assert world.running == {"running": 1, "c-short": 1}
    assert world.group("large").estimate.at == NOW + HOUR
    assert world.wait(HOUR).running == {"large": 1}


def test_the_estimate_names_what_it_rests_on():
    estimate = draining().add(timed("short", 60, gpu=1)).group("large").estimate
    ends = [(each.group, each.at - NOW) for each in estimate.last]
    assert (estimate.nodes, estimate.pods) == (1, 2)
    assert ends == [("default/running", HOUR), ("default/short", 60)]


def test_where_the_running_state_nothing_there_is_no_estimate_and_no_way_in():
    world = draining(0).add(timed("short", 60, gpu=1))
    assert (world.running, world.group("large").estimate) == ({"running": 1}, None)


def test_a_jobs_running_estimate_counts_both_ways():
    world = World(nodes(1, gpu=8), job("running", task("w", gpu=4), runningEstimate="2h"))
    world.add(gang("large", gpu=8, age=OVERDUE))
    for name, estimate in (("long", "2h1s"), ("short", "1h30m")):
        world.add(job(name, task("w", gpu=1), runningEstimate=estimate))
    assert sorted(name.partition("-")[0] for name in world.running) == ["running", "short"]


def test_so_does_a_kubernetes_jobs_deadline():
    batch = workload(Kind.BATCH_JOB, "b", 1, gpu=4)
    batch["spec"]["activeDeadlineSeconds"], batch["metadata"]["uid"] = 600, "u"
    pod = gang("x", gpu=4)[1]
    pod["metadata"] |= {"annotations": {}, "ownerReferences": [Kind.BATCH_JOB.owner("b", "u")]}
    world = World(nodes(1, gpu=8), batch, pod).add(gang("large", gpu=8, age=OVERDUE))
    assert world.group("large").estimate.at == NOW + 600


def test_a_borrower_may_use_it_too():
    running = [timed(f"r{n}", n * HOUR, on=f"n{n}", queue="b", gpu=6) for n in (1, 2)]
    world = World(nodes(2, gpu=8), queue("a"), queue("b"), running, gang("large", queue="a", gpu=8))
    world.add(timed("long", 9 * HOUR, queue="b", gpu=2), timed("short", 60, queue="b", gpu=2))
    assert (world.nodes_of("long"), world.nodes_of("short")) == ({"n2": 1}, {"n1": 1})


@pytest.mark.parametrize(("stated", "held"), [(HOUR, "n2"), (1000 * HOUR, "n1")])
def test_the_node_that_is_free_soonest_is_held_unless_that_is_far_off(stated, held):
    running = gang("silent", on="n1", gpu=1), timed("full", stated, on="n2", gpu=8)
    world = World(nodes(2, gpu=8), *running, gang("large", gpu=8, age=OVERDUE))
    assert list(world.group("large").held_room) == [held]


def test_an_overrun_takes_the_estimate_away_and_the_room_stays_held():
    world = draining(runs=2 * HOUR).wait(HOUR)
    assert world.group("large").estimate is None
    assert world.add(timed("short", 60, gpu=1, age=-HOUR)).running == {"running": 1}
    assert world.wait(HOUR).running == {"large": 1}


def test_a_fifo_queue_lets_nothing_pass():
    world = draining().patch(Kind.QUEUE, "default", spec={"dequeueStrategy": "fifo"})
    assert world.add(timed("short", 60, gpu=1)).running == {"running": 1}


def test_with_gathering_off_nothing_is_held():
    off = conf() + b"configurations: [{name: allocate, arguments: {gather: false}}]"
    world = World(
        nodes(1, gpu=8), gang("r", on="n1", gpu=4), gang("large", gpu=8, age=OVERDUE), conf=off
    )
    assert world.add(gang("small", gpu=1)).running == {"r": 1, "small": 1}


@given(st.integers(0, 2**32), st.booleans())
def test_true_run_times_never_delay_the_gang_and_overruns_break_nothing(seed, overruns):
    dice = random.Random(seed)

    def one(name, **options):
        stated = dice.randint(1, 12) * 600
        runs = dice.randint(1, 3 * stated if overruns else stated)
        return timed(name, stated, runs=runs, gpu=dice.randint(1, 4), **options)

    running = [one(f"r{n}{i}", on=f"n{n}") for n in (1, 2, 3) for i in range(2)]
    world = World(nodes(3, gpu=8), running, gang("large", 2, gpu=8, age=OVERDUE))
    pipelined = world.group("large").estimate.at
    for step in range(6):
        world.add(one(f"s{step}", pods=dice.randint(1, 2), age=-600 * step)).wait(600)
    # The world checks each bind against its node, and its ledger against a rebuild.
    assert world.wait(12 * HOUR).running["large"] == 2
    assert overruns or world.group("large").started <= pipelined
