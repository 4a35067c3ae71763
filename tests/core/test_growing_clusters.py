"""Today's size bounds admission only through a plugin, and not at all if the cluster can grow."""

import pytest

from scheduler_core.objects.kinds import Kind
from tests.support.builders import HOUR, by_capacity, conf, gang, job, node, nodes, queue, task
from tests.support.jobs import JobWorld
from tests.support.world import World

GROWING = {"enqueue": {"cluster-can-grow": True}}
CAN_GROW = conf(arguments=GROWING)


def reasons(world):
    conditions = (pod["status"].get("conditions", [{}]) for pod in world.cluster.items(Kind.POD))
    return sorted(each[0].get("reason", "") for each in conditions)


def training(name, **spec):
    return job(name, task("w", 2, gpu=8), **spec)


def test_by_default_a_job_that_is_too_large_gets_no_pods_and_is_told_of_the_argument():
    world = JobWorld(node("cpu"), training("j"))
    (group,) = filter(None, world.report.groups.values())
    assert (reasons(world), group.cause.code) == ([], "NeverFits")
    assert "set the enqueue argument cluster-can-grow" in group.cause.message


def test_a_group_that_is_too_large_for_its_capability_is_not():
    world = World(node("n", gpu=8), queue("q", capability={"gpu": 2}), gang("g", queue="q", gpu=4))
    assert "cluster-can-grow" not in world.cause("g").message


@pytest.mark.parametrize("configuration", [CAN_GROW, by_capacity(arguments=GROWING)])
@pytest.mark.parametrize("machines", [[], [node("cpu")]])
def test_a_job_wakes_a_pool_that_is_at_zero(configuration, machines):
    world = JobWorld(machines, training("j"), conf=configuration)
    (group,) = filter(None, world.report.groups.values())
    assert reasons(world) == ["Unschedulable"] * 2
    assert (group.cause.code, group.cause.verdict) == ("AwaitingNodes", "wait")
    assert world.queue("default").inqueue == {"nvidia.com/gpu": 16}
    assert sum(world.add(nodes(2, gpu=8)).running.values()) == 2


def test_it_reserves_against_its_capability_which_keeps_the_next_job_out():
    jobs = [training(name, queue="q") for name in "ab"]
    world = JobWorld(node("cpu"), queue("q", capability={"gpu": 24}), jobs, conf=CAN_GROW)
    causes = sorted(group.cause.code for group in world.report.groups.values() if group)
    assert (causes, len(reasons(world))) == (["AwaitingNodes", "QueueCapability"], 2)


def test_one_that_is_larger_than_its_capability_is_told_that_and_not_to_wait():
    world = World(queue("q", capability={"gpu": 8}), gang("g", 2, queue="q", gpu=8), conf=CAN_GROW)
    assert (world.cause("g").code, world.cause("g").verdict) == (
        "QueueCapability",
        "change the job",
    )


def test_each_of_many_like_groups_has_its_hour_and_then_lapses():
    world = World(node("cpu"), [gang(name, gpu=8) for name in "abc"], conf=CAN_GROW).wait(HOUR - 1)
    assert {world.cause(name).code for name in "abc"} == {"AwaitingNodes"}
    assert {world.wait(1).cause(name).code for name in "abc"} == {"NeverFits"}
    assert "No such nodes came within an hour" in world.cause("a").message
    assert world.queue("default").inqueue == {}
    assert world.add(node("late", gpu=8)).running == {"a": 1}


def test_one_that_has_lapsed_leaves_its_capability_to_the_next_for_scaling_up():
    typo = job("typo", task("w", 2, gpu=8, spec={"nodeSelector": {"pool": "gpuu"}}), queue="r")
    world = World(node("cpu"), queue("r", capability={"gpu": 16}), typo, conf=CAN_GROW).wait(3700)
    world.add(job("good", task("w", 2, gpu=8), queue="r"))
    good = world.cluster.get(Kind.POD, "default/good-w-0")
    assert good["status"]["conditions"][0]["reason"] == "Unschedulable"


def test_a_restart_does_not_begin_the_hour_again():
    world = World(node("cpu"), gang("g", gpu=8), conf=CAN_GROW).wait(HOUR - 60).restart()
    assert world.cause("g").code == "AwaitingNodes"
    assert world.wait(60).cause("g").code == "NeverFits"


def test_once_its_nodes_have_come_it_waits_like_any_other_and_does_not_lapse():
    world = World(node("cpu"), gang("g", gpu=8), conf=CAN_GROW)
    world.add(node("n", gpu=8), gang("other", gpu=8, on="n")).wait(2 * HOUR)
    assert (world.cause("g").code, world.group("g").lapsed) == ("NodeFit", False)


def test_a_pod_that_no_node_could_help_lapses_at_once():
    spec = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]}
    world = World(node("n"), gang("g", cpu=1, spec=spec), conf=CAN_GROW)
    assert (world.cause("g").code, world.group("g").lapsed) == ("AwaitingDevices", True)


def test_a_backlog_is_admitted_past_the_budget_and_reads_unschedulable_up_to_its_capability():
    backlog = [gang(f"g{i}", queue="q", gpu=4) for i in range(6)]
    world = World(node("n", gpu=4), queue("q", capability={"gpu": 12}), backlog, conf=CAN_GROW)
    assert world.phases(*(f"g{i}" for i in range(4))) == [
        "Running",
        "Inqueue",
        "Inqueue",
        "Pending",
    ]
    assert reasons(world).count("Unschedulable") == 2


class TestWithoutTheArgument:
    def test_no_plugin_means_no_bound(self):
        world = JobWorld(
            node("cpu"), training("j"), conf=conf(without=["overcommit", "proportion"])
        )
        assert reasons(world) == ["Unschedulable"] * 2

    def test_its_pods_read_unschedulable_only_as_far_as_its_capability_goes(self):
        jobs = [queue("q", capability={"gpu": 24}), [training(name, queue="q") for name in "ab"]]
        world = JobWorld(node("cpu"), jobs, conf=conf(without=["overcommit", "proportion"]))
        assert reasons(world) == ["QueueCapability"] * 2 + ["Unschedulable"] * 2

    @pytest.mark.parametrize(
        ("without", "admitted"),
        [([], 10), (["overcommit"], 10), (["proportion"], 12), (["overcommit", "proportion"], 14)],
    )
    def test_each_listed_plugin_has_its_own_bound(self, without, admitted):
        backlog = [gang(f"g{i}", gpu=1) for i in range(14)]
        world = World(node("n", gpu=10), backlog, conf=conf(without=without))
        assert 14 - world.phases(*(f"g{i}" for i in range(14))).count("Pending") == admitted
