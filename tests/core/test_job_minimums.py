import pytest

from scheduler_core.objects.changes import Put
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.support.builders import conf, gang, job, node, nodes, on, priority_class, queue, task
from tests.support.jobs import JobWorld, SlowKubelets
from tests.support.world import World


def four_cores(*objects):
    return JobWorld(node("n1", cpu=4), *objects)


def test_task_minimums_above_the_jobs_bind():
    world = four_cores(
        job("j", task("a", 5, minimum=4, cpu=1), task("b", 3, minimum=1, cpu=1), minAvailable=4)
    )
    assert world.tasks() == {}
    assert world.add(node("n2", cpu=1)).tasks() == {"a": 4, "b": 1}


def test_task_minimums_that_fill_the_jobs_go_first():
    world = four_cores(
        job("j", task("a", 3, minimum=1, cpu=1), task("b", 4, minimum=3, cpu=1), minAvailable=4)
    )
    assert world.tasks() == {"a": 1, "b": 3}


def test_a_job_that_cannot_be_admitted_has_no_pods_and_says_what_is_short():
    world = four_cores(
        job("j", task("a", 5, minimum=2, cpu=1), task("b", 3, minimum=2, cpu=1), minAvailable=5)
    )
    assert world.own_pods() == []
    assert world.job_group().cause.message.startswith("Needs 5 pods at once")
    assert world.job_group().cause.resource == "cpu"
    assert world.events()[0].startswith("PodGroupPending: Needs 5 pods")


def test_defaulted_task_minimums_stay_elastic():
    world = four_cores(job("j", task("w", 6, cpu=1), minAvailable=3))
    assert (world.tasks(), len(world.own_pods()), world.job_group().roles) == ({"w": 4}, 6, [])


def test_limits_count_as_requests_and_the_highest_priority_makes_up_the_minimum():
    urgent = task("urgent", 2, gpu=2, spec={"priorityClassName": "high"})
    world = JobWorld(
        priority_class("high", 9), job("j", task("plain", 2, gpu=1), urgent, minAvailable=3)
    )
    assert world.job_group().min_resources == {GPU: 5}


def test_a_priority_class_that_comes_later_changes_which_pods_make_up_the_minimum():
    urgent = task("urgent", 2, gpu=2, spec={"priorityClassName": "high"})
    world = JobWorld(job("j", task("plain", 2, gpu=1), urgent, minAvailable=3))
    assert world.job_group().min_resources == {GPU: 4}
    assert world.add(priority_class("high", 9)).job_group().min_resources == {GPU: 5}


def test_a_job_gathers_by_its_templates_before_it_has_pods():
    world = JobWorld(
        node("n1", gpu=8),
        [queue("a"), queue("b"), gang("busy", queue="a", on="n1", gpu=6)],
        job("j", task("w", 2, gpu=2), queue="b"),
        gang("small", queue="a", gpu=1, reserves=None),
    )
    assert (world.own_pods(), world.job_group().held_room) == ([], {"n1": {GPU: 4}})
    assert world.cause("small").code == "HeldForAnother"


def staged(name="j", **spec):
    first, second = task("a", 4, minimum=2, cpu=1), task("b", 2, minimum=1, after=["a"], cpu=1)
    return job(name, first, second, minAvailable=3, **spec)


def test_a_first_stage_starts_and_leaves_room_for_the_second():
    world = SlowKubelets(node("n1", cpu=4), staged())
    assert (world.tasks(), world.job_group().min_member) == ({"a": 3}, 2)
    assert world.job_group().held_room == {"n1": {"cpu": 1}}
    assert world.ready("j-a-0").tasks() == {"a": 3}
    assert world.ready("j-a-1").tasks() == {"a": 3, "b": 1}
    assert (world.job_group().min_member, world.job_group().held_room) == (3, {})


@pytest.mark.parametrize(
    "scarce", [[node("n1", cpu=3), queue("q")], [node("n1"), queue("q", capability={"cpu": 3})]]
)
def test_that_room_is_kept_from_everyone_even_across_a_restart(scarce):
    world = SlowKubelets(scarce, priority_class("high", 9), staged(queue="q"))
    world.add(gang("rival", queue="q", cpu=1, reserves=None, priorityClassName="high")).restart()
    assert world.ready("j-a-0", "j-a-1").tasks() == {"a": 2, "b": 1}
    assert "rival" not in world.running


def test_the_room_moves_when_its_node_goes():
    world = SlowKubelets(nodes(3, gpu=1), job("j", task("a", gpu=1), task("b", after=["a"], gpu=1)))
    (held,) = world.job_group().held_room
    assert list(world.delete(Kind.NODE, held).job_group().held_room) == ["n3"]


def test_a_started_job_is_never_sent_back_to_wait_for_admission():
    world = SlowKubelets(node("n1", cpu=4), staged())
    seen = []
    world.cluster.watch(seen.append)
    assert world.end("j-a-0", "j-a-1", "j-a-2").tasks()["b"] == 2
    groups = [each.record for each in seen if isinstance(each, Put) and each.kind is Kind.POD_GROUP]
    assert groups
    assert {group.phase for group in groups} <= {"Inqueue", "Running"}


def test_first_stages_do_not_fill_the_cluster():
    stages = task("a", cpu=5), task("b", after=["a"], cpu=1)
    jobs = [[queue(name), job(name, *stages, queue=name)] for name in "xy"]
    world = JobWorld(node("n1", cpu=10), jobs, conf=conf(without=["overcommit"]))
    assert (world.tasks("x"), world.tasks("y")) == ({"a": 1, "b": 1}, {})


@pytest.mark.parametrize(("iteration", "started"), [("all", False), ("any", True)])
def test_a_task_waits_for_all_or_any_of_those_before_it(iteration, started):
    last = task("c") | {"dependsOn": {"name": ["a", "b"], "iteration": iteration}}
    world = SlowKubelets(node("n1"), job("j", task("a"), task("b"), last))
    assert ("c" in world.ready("j-a-0").tasks()) == started


def test_a_job_whose_first_stage_failed_fails_and_gives_its_room_back():
    world = SlowKubelets(node("n1"), job("j", task("a", cpu=1), task("b", after=["a"], cpu=1)))
    assert world.end("j-a-0", code=1).job_status()["state"]["reason"] == "DependencyFailed"
    assert world.state.nodes.kept.by_node == {}


@pytest.mark.parametrize(
    ("spec", "scheduler"),
    [
        ({}, "volcano"),
        *(({"schedulerName": name}, name or "volcano") for name in ("", None, "volcano", "other")),
    ],
)
def test_the_three_scheduler_names(spec, scheduler):
    world = JobWorld(node("n1"), job("j", task("w", spec=spec)))
    ours, pod = scheduler == "volcano", world.pod("j-w-0")["spec"]
    assert (pod["schedulerName"], "nodeName" in pod) == (scheduler, ours)
    assert any("scheduler other" in event for event in world.events()) != ours
    assert ours or world.job_group().cause.code == "OtherScheduler"


def test_restarting_the_first_stages_only_pod_does_not_give_the_room_away():
    stages = task("a", cpu=1), task("b", 3, after=["a"], cpu=1)
    world = SlowKubelets(
        node("n1", cpu=4), job("j", *stages, policies=on("PodFailed", "RestartPod"))
    )
    world.add(gang("rival", cpu=1, reserves=None)).end("j-a-0", code=1)
    assert (world.ready("j-a-0").tasks(), "rival" in world.running) == ({"a": 1, "b": 3}, False)


def test_a_stage_that_can_never_come_gives_its_room_back_while_the_rest_runs_on():
    tasks = task("ps", cpu=1), task("a", cpu=1), task("b", 2, after=["a"], cpu=1)
    world = SlowKubelets(node("n1", cpu=4), job("j", *tasks)).add(gang("next", cpu=3))
    assert world.end("j-a-0", code=1).running["next"] == 1
    assert (world.tasks(), world.job_status()["state"]["reason"]) == ({"ps": 1}, "DependencyFailed")


def test_a_task_after_one_without_replicas_starts_at_once():
    assert four_cores(job("j", task("a", 0), task("b", 2, after=["a"], cpu=1))).tasks() == {"b": 2}


def with_the_first_podgroup_late():
    """Two Jobs, of which the queue has room for one, and the write for the older one's group."""
    world = World(node("n"), queue("default", capability={"cpu": 1}))
    world._create([job(name, task("w", cpu=1)) for name in "ab"])
    simulation = world.simulation
    while not (creates := [each for each in simulation._writes if each.kind is Kind.POD_GROUP]):
        simulation._carry_out()
        simulation.session()
    simulation._writes.remove(creates[0])
    return world.settle(), creates[0]


def test_a_job_keeps_its_place_although_a_younger_ones_podgroup_is_made_first():
    world, late = with_the_first_podgroup_late()
    late.apply(world.cluster)
    assert world.settle().cluster.bound == ["default/a-w-0"]


def test_a_podgroup_that_does_not_come_holds_others_up_for_only_a_moment():
    world, _ = with_the_first_podgroup_late()
    assert world.wait(3).cluster.bound == ["default/b-w-0"]
