"""Admission limits what waits with its pods made. It never keeps out what could run."""

import random

from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.support.builders import HOUR, conf, gang, job, members, node, pod_group, queue, task
from tests.support.jobs import JobWorld
from tests.support.world import World


def pool(name, gpus=4, number=1):
    return [node(f"{name}{i}", gpu=gpus, labels={"pool": name}) for i in range(number)]


def on(name):
    return {"nodeSelector": {"pool": name}}


def full_and_empty(queue_name="default"):
    """Pool a is full, and a gang that waits for it has used up the budget. Pool b is empty."""
    waits = {"gpu": 4, "spec": on("a"), "queue": queue_name, "age": 60}
    return [pool("a"), pool("b"), gang("runs", on="a0", **waits), gang("blocked", **waits)]


def test_a_reservation_for_a_full_pool_keeps_no_one_off_an_empty_one():
    world = World(full_and_empty(), queue("other"))
    world.add(gang("fits", gpu=4, queue="other", spec=on("b")))
    assert (world.running, world.phases("blocked")) == ({"runs": 1, "fits": 1}, ["Inqueue"])


def test_nor_does_it_in_its_own_queue():
    assert "fits" in World(full_and_empty()).add(gang("fits", gpu=4, spec=on("b"))).running


def test_it_counts_against_a_group_that_would_only_wait_beside_it_and_the_cause_says_so():
    world = World(full_and_empty(), queue("other"))
    world.add(gang("beside", gpu=4, queue="other", spec=on("a")))
    cause = world.cause("beside")
    assert (world.phases("beside"), cause.code, cause.available) == (["Pending"], "Overcommit", 1.6)
    assert "The nodes lack the room for it too" in cause.message
    assert world.report.idle[GPU]["budget"] == 0


def test_a_reservation_whose_pods_are_unknown_is_not_blocked():
    world = World(pool("a"), pool("b"), pod_group("unknown", reserves={"gpu": 8}))
    assert world.add(gang("fits", gpu=4)).phases("fits") == ["Pending"]


def test_of_several_jobs_only_as_many_get_their_pods_as_fit():
    world = JobWorld(full_and_empty(), queue("other"))
    world.add([job(f"j{i}", task("w", gpu=2, spec=on("b")), queue="other") for i in range(4)])
    made = [pod for pod in world.cluster.items(Kind.POD) if pod["metadata"]["name"][0] == "j"]
    assert [pod["spec"].get("nodeName") for pod in made] == ["b0", "b0"]


def test_a_capability_binds_as_ever():
    world = World(full_and_empty("capped"), queue("capped", capability={"gpu": 8}), pool("c"))
    world.add([gang(name, gpu=4, queue="capped", spec=on(name)) for name in "bc"])
    assert (world.running, world.cause("c").code) == ({"runs": 1, "b": 1}, "QueueCapability")


def test_so_does_a_guarantee():
    world = World(full_and_empty(), queue("idle", guarantee={"gpu": 2}))
    assert world.add(gang("fits", gpu=4, spec=on("b"))).running == {"runs": 1}


def test_so_does_fifo():
    world = World(full_and_empty("fifo"), queue("fifo", dequeueStrategy="fifo"))
    assert world.add(gang("fits", gpu=4, queue="fifo", spec=on("b"))).running == {"runs": 1}


def test_after_gather_after_a_blocked_gang_counts_in_its_own_queue_and_in_no_other():
    world = World(full_and_empty("capped"), queue("capped", capability={"gpu": 8}), queue("other"))
    world.wait(13 * HOUR).add(gang("own", gpu=2, queue="capped", spec=on("b")))
    world.add(gang("theirs", gpu=4, queue="other", spec=on("b")))
    assert world.running == {"runs": 1, "theirs": 1}
    assert world.cause("own").code == "QueueCapability"


class TestAGroupThatIsKnownOnlyByItsMinResources:
    def world(self, *sizes):
        world = World(full_and_empty(), queue("other"))
        groups = [
            pod_group(f"g{i}", queue="other", reserves={"gpu": gpus}, age=10 - i)
            for i, gpus in enumerate(sizes)
        ]
        return world.add(groups)

    def test_it_is_admitted_if_those_are_free(self):
        assert self.world(5, 4).phases("g0", "g1") == ["Pending", "Inqueue"]

    def test_the_next_of_its_queue_waits_until_it_has_started(self):
        world = self.world(2, 2)
        assert world.phases("g0", "g1") == ["Inqueue", "Pending"]
        assert world.add(members("g0", 1, gpu=2)).phases("g0", "g1") == ["Running", "Inqueue"]

    def test_even_if_its_own_pods_turn_out_to_be_blocked(self):
        world = self.world(2, 2).add(members("g0", 1, gpu=2, spec=on("a")))
        assert world.phases("g0", "g1") == ["Inqueue", "Pending"]

    def test_or_until_it_has_lapsed(self):
        world = self.world(2, 2).wait(601)
        assert (world.group("g0").lapsed, world.phases("g1")) == (True, ["Inqueue"])


@given(st.integers(0, 2**32))
def test_no_group_waits_for_admission_while_it_could_start_and_few_wait_with_pods_made(seed):
    """Judged from the cluster's objects and the reported holds, and not by the session's tests."""
    dice = random.Random(seed)
    pools = {name: dice.randint(1, 2) for name in "abc"}
    capabilities = {"x": 1000, "y": dice.choice([4, 8, 1000])}
    world = JobWorld(
        [pool(name, 4, number) for name, number in pools.items()],
        [queue(name, capability={"gpu": most}) for name, most in capabilities.items()],
        conf=conf(),
    )
    asked, budget, refused = {}, 1.2 * 4 * sum(pools.values()), 0
    for step in range(8):
        for number in range(6 if step == 0 else dice.randint(1, 3)):
            where = "a" if step == 0 else dice.choice("aabc")  # the first ones fill the budget
            pods, gpus = dice.randint(1, pools[where]), 4 if step == 0 else dice.choice([1, 2, 4])
            name, owner = f"j{step}-{number}", dice.choice("xy") if step else "x"
            asked[name] = owner, where, pods, gpus
            world.add(job(name, task("w", pods, gpu=gpus, spec=on(where)), queue=owner))
        if step and (running := sorted(world.running)):
            world.finish(dice.choice(running))
        groups = {g.workload.rpartition("/")[2]: g for g in world.report.groups.values() if g}
        free = {name: 4 - each.used.get(GPU, 0) for name, each in world.report.nodes.items()}
        for group in groups.values():
            for name, amounts in group.held_room.items():
                free[name] -= amounts.get(GPU, 0)

        def fits(name, free=free):
            _, where, pods, gpus = asked[name]
            return sum(max(n, 0) // gpus for each, n in free.items() if each[0] == where) >= pods

        admitted = [name for name, group in groups.items() if group.phase == "Inqueue"]
        capped = [name for name in admitted if groups[name].cause.code == "QueueCapability"]
        for name in (name for name, group in groups.items() if group.phase == "Pending"):
            owner, _, pods, gpus = asked[name]
            room = capabilities[owner] - world.queue(owner).allocated.get(GPU, 0)
            refused += 1
            assert capped or pods * gpus > room or not fits(name)
        assert sum(groups[name].inqueue.get(GPU, 0) for name in admitted) <= budget
    assert refused
