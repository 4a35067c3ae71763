"""Plain pods, Kubernetes' own workloads, other operators' PodGroups, and the queue controller."""

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import GROUP_KEY
from scheduler_core.simulation.workloads import expand
from tests.support.builders import command, gang, members, node, pod, pod_group, queue, workload
from tests.support.world import World


def deploy(world, kind, *arguments, **options):
    expand(world.cluster, kind, world.cluster.create(kind, workload(kind, *arguments, **options)))
    return world.settle()


def only_group(world):
    (group,) = world.cluster.items(Kind.POD_GROUP)
    return group


def test_a_plain_pod_gets_a_group_of_its_own_that_goes_with_it():
    world = World(node("n1"), pod("p", cpu=1), pod("theirs", spec={"schedulerName": "other"}))
    meta = world.cluster.get(Kind.POD, "default/p")["metadata"]
    assert world.running == {f"podgroup-{meta['uid']}": 1} == {meta["annotations"][GROUP_KEY]: 1}
    assert only_group(world)["spec"]["minResources"]["cpu"] == "1"
    assert world.delete(Kind.POD, "default/p").cluster.items(Kind.POD_GROUP) == []


@pytest.mark.parametrize("kind", [Kind.DEPLOYMENT, Kind.STATEFUL_SET, Kind.BATCH_JOB])
def test_a_workloads_pods_are_one_gang_in_their_queue(kind):
    world = deploy(World(node("n1", cpu=2), queue("q")), kind, "w", 4, minimum=3, queue="q", cpu=1)
    assert (world.running, only_group(world)["spec"]["minResources"]["cpu"]) == ({}, "3")
    assert world.add(node("n2", cpu=1)).queue("q").allocated == {"cpu": 3}


def test_the_group_follows_its_workloads_minimum_and_goes_when_that_is_scaled_to_nothing():
    world = deploy(World(node("n1", cpu=2)), Kind.STATEFUL_SET, "w", 3, minimum=3, cpu=1)
    smaller = {"annotations": {"scheduling.volcano.sh/group-min-member": "2"}}
    assert list(world.patch(Kind.STATEFUL_SET, "default/w", metadata=smaller).running.values()) == [
        2
    ]
    assert (
        world.patch(Kind.STATEFUL_SET, "default/w", spec={"replicas": 0}).cluster.items(
            Kind.POD_GROUP
        )
        == []
    )


def test_a_pod_waits_a_little_for_its_owner_to_be_seen():
    early = pod("p", cpu=1)
    early["metadata"]["ownerReferences"] = [Kind.REPLICA_SET.owner("unseen", "uid")]
    world = World(node("n1"), early)
    assert (world.running, world.wait(10).running) == ({}, {"podgroup-uid": 1})


@pytest.mark.parametrize("is_down", [False, True])
def test_the_pods_of_a_deleted_workload_get_no_new_group(is_down):
    world = deploy(
        World(node("n1", cpu=2), queue("q")), Kind.DEPLOYMENT, "w", 3, minimum=3, queue="q", cpu=1
    )
    left = world.wait(60).cluster.items(Kind.POD)

    def collect_all_but_the_pods():
        world.cluster.delete(
            Kind.DEPLOYMENT, "default/w", world.cluster.items(Kind.DEPLOYMENT)[0]["metadata"]["uid"]
        )
        world.cluster.restore(left)

    if is_down:
        world.restart(collect_all_but_the_pods)
    else:
        collect_all_but_the_pods()
    assert (world.wait(60).running, world.cluster.items(Kind.POD_GROUP)) == ({}, [])


def test_an_operators_group_is_admitted_grows_and_is_resized_and_its_spec_is_never_written():
    world = World(node("n1"), pod_group("ray", 2, reserves={"cpu": 2}))
    assert world.phases("ray") == ["Inqueue"]
    assert world.add(members("ray", 5, cpu=1)).running == {"ray": 5}
    world.finish("ray").patch(Kind.POD_GROUP, "default/ray", spec={"minMember": 0})
    assert (world.phases("ray"), only_group(world)["metadata"]["generation"]) == (["Completed"], 2)


def test_sparks_group_without_a_spec_runs_its_driver():
    world = World(node("n1"), Kind.POD_GROUP.document("default/spark"))
    assert world.add(members("spark", 1, cpu=1)).running == {"spark": 1}


def test_a_gang_that_can_never_fill_says_how_many_pods_exist():
    assert (
        World(node("n1"), gang("mpi", 2, minimum=3, cpu=1)).cause("mpi").detail
        == "2 of 3 pods exist."
    )


def states(world):
    return [world.report.queues[name].spec.state for name in ("org", "busy", "idle", "shut")]


def test_closing_a_parent_closes_its_children_and_opening_it_reopens_only_those():
    below = [
        queue("busy", parent="org"),
        queue("idle", parent="org"),
        queue("shut", parent="org", state="Closed"),
    ]
    world = World(queue("org"), below, pod_group("g", queue="busy"))
    assert states(world.add(command("CloseQueue", "org", Kind.QUEUE))) == [
        "Closing",
        "Closing",
        "Closed",
        "Closed",
    ]
    assert states(world.add(command("OpenQueue", "idle", Kind.QUEUE)))[2] == "Closed"
    assert states(world.delete(Kind.POD_GROUP, "default/g")) == ["Closed"] * 4
    assert states(world.add(command("OpenQueue", "org", Kind.QUEUE))) == [
        "Open",
        "Open",
        "Open",
        "Closed",
    ]
    assert world.cluster.items(Kind.COMMAND) == []


def test_root_cannot_be_closed():
    assert World().add(command("CloseQueue", "root", Kind.QUEUE)).report.queues["root"].spec.is_open


def test_an_invalid_queue_gets_one_warning():
    world = World(queue("q", parent="gone")).add(node("n1"))
    assert [(e["type"], e["involvedObject"]["name"]) for e in world.cluster.items(Kind.EVENT)] == [
        ("Warning", "q")
    ]


def test_simulated_workloads_of_one_name_do_not_clash():
    world = World(node("n1"))
    for kind in (Kind.DEPLOYMENT, Kind.STATEFUL_SET, Kind.BATCH_JOB):
        deploy(world, kind, "w", 2)
    assert list(world.running.values()) == [2, 2, 2]
