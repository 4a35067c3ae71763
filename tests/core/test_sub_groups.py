"""Sub-groups, and the partitions of a Job that become them."""

from scheduler_core.objects.kinds import Kind
from scheduler_core.reporting.report import Code
from tests.support.builders import (
    conf,
    gang,
    job,
    node,
    on,
    pod,
    pod_group,
    priority_class,
    queue,
    task,
)
from tests.support.jobs import JobWorld
from tests.support.network import (
    ONE_BLOCK,
    ONE_RACK,
    SOFT,
    block,
    partitioned,
    partitions_of,
    racks,
    racks_of,
)
from tests.support.world import World

PREEMPT = conf("enqueue, allocate, preempt", without=["overcommit"])


def policy(name, size, least=0, **fields):
    selector = {"matchLabels": {"kind": name}}
    about = {"name": name, "subGroupSize": size, "minSubGroups": least, "labelSelector": selector}
    return about | {"matchLabelKeys": ["part"]} | fields


def part(kind, index, pods, **wants):
    labels = {"kind": kind, "part": str(index)}
    return [pod(f"g-{kind}{index}-{i}", "g", labels=labels, **wants) for i in range(pods)]


def test_partitions_start_whole_and_need_no_topology():
    world = JobWorld(
        node("n-0", cpu=16),
        queue("q", capability={"cpu": 10}),
        job("j", partitioned("w", 4, 3, least=2, cpu=1), queue="q"),
    )
    assert partitions_of(world, "j") == {0: "nnn", 1: "nnn", 2: "nnn"}
    assert world.job_group().cause.code is Code.QUEUE_CAPABILITY


def test_a_jobs_minimum_is_rounded_up_to_whole_partitions():
    world = JobWorld(node("n-0", cpu=3), job("j", partitioned("w", 3, 2, cpu=1), minAvailable=3))
    assert (world.job_group().min_member, partitions_of(world, "j")) == (4, {})


def test_the_minimum_includes_each_policys_sub_groups():
    group = pod_group("g", 1, subGroupPolicy=[policy("p", 2, least=1), policy("d", 2, least=2)])
    world = World(node("n", cpu=6), group, part("p", 0, 2, cpu=1), part("d", 0, 2, cpu=1))
    assert world.cause("g").message == (
        "Needs 2 sub-groups of 2 pods under the policy d, and not all of those pods exist. "
        "1 of 2 have their pods."
    )
    assert world.add(part("d", 1, 1, cpu=1)).running == {}
    assert world.add(pod("g-late", "g", labels={"kind": "d", "part": "1"}, cpu=1)).running == {
        "g": 6
    }


def test_a_sub_group_that_does_not_fit_blocks_no_smaller_one():
    group = pod_group("g", 1, subGroupPolicy=[policy("large", 4), policy("small", 2)])
    world = World(node("n", cpu=3), group, part("large", 0, 4, cpu=1), part("small", 0, 2, cpu=1))
    assert world.running == {"g": 2}


def test_pods_above_a_sub_groups_size_and_pods_in_none_go_one_by_one():
    group = pod_group("g", 1, subGroupPolicy=[policy("p", 2, least=1)])
    world = World(node("n", cpu=4), group, part("p", 0, 4, cpu=1), pod("g-free", "g", cpu=1))
    assert world.running == {"g": 4}


def test_a_groups_domain_is_counted_in_whole_sub_groups():
    pairs = partitioned("w", 3, 2, least=3, topology=ONE_RACK, gpu=8)
    world = JobWorld(
        racks(a=3, b=3, c=2, d=4),
        block("x", *"ab"),
        block("y", *"cd"),
        job("j", pairs, networkTopology=ONE_BLOCK),
    )
    assert partitions_of(world, "j") == {0: "cc", 1: "dd", 2: "dd"}


def test_such_a_gang_is_told_of_its_wait_in_sub_groups():
    pairs = partitioned("w", 2, 2, least=2, topology=ONE_RACK, gpu=8)
    world = JobWorld(
        racks(a=3, b=2),
        block("x", *"ab"),
        gang("busy", on="b-0", gpu=8),
        job("j", pairs, networkTopology=ONE_BLOCK),
    )
    assert world.job_group().cause.message.startswith(
        "Needs 2 sub-groups of 2 pods, each in one rack and all in one block, and none has the "
        "room. The block x has room for 1 (2 when empty)."
    )
    assert len(world.job_group().held_room) == 4


def test_sub_groups_of_two_sizes_are_moved_until_they_fit():
    small, large = (
        partitioned(name, n, size, n, ONE_RACK, gpu=8)
        for name, n, size in (("s", 3, 2), ("l", 1, 3))
    )
    assert racks_of(JobWorld(racks(a=5, b=4), job("j", small, large)), "j") == {"a": 5, "b": 4}


def test_a_sub_group_leaves_a_launcher_the_only_node_that_it_can_use():
    launcher = task("m", gpu=8, spec={"nodeSelector": {"kubernetes.io/hostname": "a-0"}})
    world = JobWorld(
        racks(a=2, b=2), job("j", launcher, partitioned("w", 1, 2, 1, ONE_RACK, gpu=8))
    )
    assert partitions_of(world, "j") == {0: "bb"}


def test_beside_a_launcher_it_is_still_the_sub_groups_that_are_counted():
    tasks = task("m", cpu=1), partitioned("w", 2, 2, 2, ONE_RACK, gpu=8)
    cause = JobWorld(racks(a=2, b=1, c=1), job("j", *tasks)).job_group().cause
    assert cause.message.startswith(
        "Needs 2 sub-groups of 2 pods, each in one rack, which would not fit even if every node "
        "were empty. The cluster could hold 1 sub-group."
    )


def test_soft_sub_groups_stay_together_where_they_can():
    world = JobWorld(racks(a=3, b=3), job("j", partitioned("w", 3, 2, topology=SOFT, gpu=8)))
    assert partitions_of(world, "j") == {0: "aa", 1: "bb", 2: "ab"}


def test_a_restarted_partition_chooses_afresh_and_the_others_stay():
    pairs = partitioned("w", 2, 2, least=2, topology=ONE_RACK, gpu=8)
    world = JobWorld(
        racks(a=2, b=2, c=3), job("j", pairs, policies=on("PodFailed", "RestartPartition"))
    )
    world.patch(Kind.NODE, "a-0", spec={"unschedulable": True})
    world.patch(Kind.POD, "default/j-w-0", status={"phase": "Failed"})
    assert partitions_of(world.wait(5), "j") == {0: "cc", 1: "bb"}


def test_a_later_stages_partitions_do_not_keep_the_first_from_starting():
    later = partitioned("w", 2, 2, least=2, topology=ONE_RACK, after=["first"], gpu=8)
    world = JobWorld(racks(a=3, b=2), job("j", task("first", gpu=8), later))
    assert sorted(partitions_of(world, "j").values()) == ["aa", "bb"]


def test_eviction_takes_a_whole_partition_and_no_required_one():
    world = JobWorld(
        racks(a=6),
        priority_class("high", 10),
        job("j", partitioned("w", 3, 2, least=2, gpu=8)),
        conf=PREEMPT,
    )
    world.add(gang("high", gpu=8, priorityClassName="high"))
    assert (world.running["high"], list(partitions_of(world, "j").values())) == (1, ["aa", "aa"])


def test_eviction_clears_a_rack_for_each_sub_group():
    pairs = partitioned("w", 2, 2, least=2, topology=ONE_RACK, gpu=8)
    world = JobWorld(
        racks(a=2, b=1, c=2),
        priority_class("high", 10),
        [gang(name, on=name, gpu=8) for name in ("a-0", "a-1", "c-0")],
        job("j", pairs, priorityClassName="high"),
        conf=PREEMPT,
    )
    assert racks_of(world, "j") == {"a": 2, "c": 2}
    assert sorted(partitions_of(world, "j").values()) == ["aa", "cc"]
