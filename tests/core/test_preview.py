"""A preview against the edit itself, and the report's account of idle room, on seeded clusters."""

from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.objects.kinds import Kind, read
from scheduler_core.objects.wire import merge_patch
from scheduler_core.preview import Preview
from tests.core.test_invariants import Dice, history
from tests.support import builders as b
from tests.support.invariants import check_ledger, records, requested
from tests.support.world import World

seeds = st.integers(0, 2**32)


def whole(world):
    return {key for key, group in world.state.groups.items() if not group.below_minimum}


def edited(seed):
    """A world, and an edit of one of its queues that is likely to matter."""
    dice = Dice(seed)
    name = dice.random.choice("abc")
    tasks = (b.task("w", 4, minimum=dice.random.randint(1, 4), **dice.amounts(2)) for _ in range(2))
    jobs = [b.job(f"j{i}", task, queue=name) for i, task in enumerate(tasks)]
    objects = [*dice.cluster(), b.node("large", cpu=24, gpu=16)]
    tight = next(each for each in objects if each["metadata"]["name"] == name)
    tight["spec"]["capability"] = b.quantities(dice.amounts(2))
    actions = dice.random.choice(["enqueue, allocate, backfill", "enqueue, allocate, reclaim"])
    spec = {"capability": None} if dice.random.random() < 0.7 else dice.queue(name)["spec"]
    return World(objects, jobs, conf=b.conf(actions)), name, spec


def previewed(world, name, spec):
    patch = {"spec": spec, "metadata": {"generation": 99}}
    proposed = read(Kind.QUEUE, merge_patch(world.cluster.get(Kind.QUEUE, name), patch))
    snapshot = world.simulation.scheduler.snapshot()
    return Preview(snapshot, world.cluster.now, lambda: None).edit_queue(proposed)


@given(seeds)
def test_a_preview_changes_nothing_and_says_exactly_what_the_edit_starts(seed):
    world, name, spec = edited(seed)
    before, objects = whole(world), world.cluster.dump()
    preview = previewed(world, name, spec)
    check_ledger(world.state, world.cluster)
    assert world.settle().cluster.dump() == objects
    world.patch(Kind.QUEUE, name, spec=spec)
    assert set(preview.would_start) == whole(world) - before
    assert preview.after[name].figures.allocated == world.queue(name).allocated


def test_those_edits_do_start_groups():
    assert sum(bool(previewed(*edited(seed)).would_start) for seed in range(20)) >= 8


@given(seeds)
def test_the_reasons_for_idle_room_add_up_to_all_that_no_pod_requests(seed):
    for world, _ in history(seed):
        pods, idle = records(world.cluster, Kind.POD), 0
        for node in records(world.cluster, Kind.NODE):
            used = requested(pod for pod in pods if pod.node == node.key)
            idle += max(node.allocatable["cpu"] - used["cpu"], 0)
        parts = world.report.idle.get("cpu", {}).values()
        assert (round(sum(parts) * 1000), min(parts, default=0) >= 0) == (idle, True)
