"""GPUs counted by model: limits, shares, one model for a role, and reclaim."""

import pytest

from scheduler_core.configuration import read_policy
from scheduler_core.errors import InputError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.support.builders import gang, job, members, node, pod, pod_group, queue, task
from tests.support.gpu_models import H100, L4, ON_H100, ON_L4, by_model, models_of, two_models
from tests.support.quotas import budget, each_owner
from tests.support.world import World

RECLAIM = "enqueue, allocate, reclaim"
A_AND_B = [queue("a"), queue("b")]


def world_of(*objects, each=1, **options):
    return World(two_models(each), *objects, conf=by_model(**options))


def gpus(amounts):
    return [amounts.get(name, 0) for name in (GPU, H100, L4)]


def test_a_placed_pod_is_charged_to_gpus_and_to_its_nodes_model():
    world = world_of(
        node("bare", gpu=2), gang("g", 3, spec=ON_H100, gpu=1), gang("x", on="bare", gpu=2)
    )
    allocated = world.queue("default").allocated
    assert allocated == {GPU: 5, H100: 3, "gpu-model/other": 2}
    assert gpus(world.report.totals.free) == [13, 5, 8]


def test_no_model_is_counted_until_a_node_has_the_label_or_a_queue_names_one():
    world = World(node("n1", gpu=8), gang("g", gpu=1), conf=by_model())
    assert world.queue("default").allocated == {GPU: 1}
    world.add(queue("a", capability={"gpu-model/other": 2}))
    assert world.queue("default").allocated == {GPU: 1, "gpu-model/other": 1}


def test_running_pods_follow_their_nodes_label_and_the_configuration():
    world = world_of(gang("g", spec=ON_H100, gpu=2))
    world.patch(Kind.NODE, "h1", metadata={"labels": {"model": "l4"}})
    assert gpus(world.queue("default").allocated) == [2, 0, 2]
    world.simulation.scheduler.configure(read_policy())
    assert world.settle().queue("default").allocated == {GPU: 2}


def test_a_models_capability_rules_out_that_models_nodes_and_no_others():
    world = world_of(queue("a", capability={H100: 2}), gang("g", 16, minimum=1, queue="a", gpu=1))
    assert models_of(world, "g") == {"h": 2, "l": 8}
    cause = world.cause("g")
    assert (cause.code, cause.resource, cause.available) == ("QueueCapability", H100, 0)
    assert "Queue a may hold 2 h100 GPUs" in cause.message


def test_a_parents_capability_of_a_model_binds_its_children_together():
    queues = queue("org", capability={H100: 6}), queue("a", parent="org"), queue("b", parent="org")
    world = world_of(*queues, [gang(n, 4, queue=n, spec=ON_H100, gpu=1) for n in "ab"])
    assert (world.running, world.cause("b").in_the_way) == ({"a": 4}, ("org",))


def test_a_gang_above_its_only_models_capability_is_told_to_change_and_reserves_nothing():
    world = world_of(queue("a", capability={H100: 2}), gang("g", 4, queue="a", spec=ON_H100, gpu=1))
    cause = world.cause("g")
    assert (cause.code, cause.verdict, cause.resource) == (
        "QueueCapability",
        "change the job",
        H100,
    )
    assert (world.queue("a").inqueue, world.group("g").held_room) == ({}, {})


def test_more_nodes_are_asked_for_only_as_far_as_a_models_capability_goes():
    world = world_of(
        queue("a", capability={H100: 10}), gang("g", 12, minimum=1, queue="a", spec=ON_H100, gpu=1)
    )
    waiting = (p["status"]["conditions"][0] for p in world.pods("g") if "nodeName" not in p["spec"])
    assert (
        sorted(each["reason"] for each in waiting)
        == ["QueueCapability"] * 2 + ["Unschedulable"] * 2
    )


def test_an_unused_guarantee_of_a_model_is_kept_free_on_that_model_alone():
    queues = queue("a", guarantee={H100: 6}), queue("b")
    world = world_of(*queues, gang("g", 16, minimum=1, queue="b", gpu=1))
    assert models_of(world, "g") == {"h": 2, "l": 8}
    assert (world.cause("g").code, world.cause("g").resource) == ("QueueCeiling", H100)


def test_cheap_gpus_do_not_cost_a_queue_its_share_of_the_scarce_ones():
    wanting = [gang(name, 8, minimum=1, queue=name, spec=ON_H100, gpu=1) for name in "ab"]
    world = world_of(A_AND_B, gang("cheap", 4, queue="a", on="l1", gpu=2), wanting)
    assert world.running == {"cheap": 4, "a": 4, "b": 4}
    assert [gpus(world.queue(name).deserved) for name in "ab"] == [[12, 4, 8], [4, 4, 0]]
    assert gpus(world.queue("a").pending) == [4, 4, 0]


@pytest.mark.parametrize("scarce", [ON_H100, ON_L4])
def test_a_job_that_can_run_anywhere_leaves_the_contended_model_to_others(scarce):
    anywhere = gang("any", 8, queue="a", age=60, gpu=1)
    world = world_of(A_AND_B, anywhere, gang("picky", 8, queue="b", spec=scarce, gpu=1))
    assert world.running == {"any": 8, "picky": 8}


def test_a_capability_of_gpus_bounds_the_sum_and_others_get_what_it_leaves():
    queues = queue("a", capability={"gpu": 8}), queue("b")
    wanting = [gang(name, 8, minimum=1, queue=name, spec=ON_H100, gpu=1) for name in "ab"]
    world = world_of(*queues, gang("cheap", 6, queue="a", on="l1", gpu=1), wanting)
    assert [gpus(world.queue(name).deserved) for name in "ab"] == [[8, 2, 6], [6, 6, 0]]


def test_a_guarantee_of_gpus_is_met_from_the_models_that_its_queue_asks_for():
    queues = queue("a", guarantee={"gpu": 6}), queue("b")
    wanting = [gang(name, 8, minimum=1, queue=name, spec=ON_H100, gpu=1) for name in "ab"]
    world = world_of(*queues, wanting)
    assert world.running == {"a": 6, "b": 2}


def test_an_idle_guarantee_of_gpus_is_counted_on_the_least_contended_model():
    queues = queue("a", guarantee={"gpu": 6}), queue("b")
    world = world_of(*queues, gang("g", 8, queue="b", spec=ON_H100, gpu=1))
    assert [gpus(world.queue(name).deserved) for name in "ab"] == [[6, 0, 6], [8, 8, 0]]


def test_a_gang_waits_for_one_model_though_two_would_have_the_room_between_them():
    busy = gang("x", 4, on="h1", gpu=1), gang("y", 5, on="l1", gpu=1)
    world = world_of(*busy, gang("g", 6, age=86400, gpu=1))
    cause = world.cause("g")
    assert "on one GPU model" in cause.summary
    assert (cause.detail, cause.needed, cause.available) == (
        "The closest is h100 GPUs, where 4 of 6 fit.",
        6,
        4,
    )
    assert list(world.group("g").held_room) == ["h1"]
    assert models_of(world.finish("y"), "g") == {"l": 6}


def test_a_gang_mixes_models_only_if_none_could_ever_hold_it():
    assert sum(models_of(world_of(gang("g", 12, gpu=1)), "g").values()) == 12
    capped = queue("a", capability={H100: 2, L4: 4})
    assert models_of(world_of(capped, gang("g", 6, queue="a", gpu=1)), "g") == {"h": 2, "l": 4}
    cause = world_of(capped, gang("g", 9, queue="a", gpu=1)).cause("g")
    assert (cause.code, cause.verdict) == ("QueueCapability", "change the job")


def test_each_role_has_a_model_of_its_own():
    roles = members("g", 6, "actor", gpu=1), members("g", 6, "learner", gpu=1)
    world = world_of(pod_group("g", 12), *roles)
    places = {(p["metadata"]["name"][:-2], p["spec"]["nodeName"]) for p in world.pods("g")}
    assert (len(places), world.running) == (2, {"g": 12})


def test_surplus_pods_stay_with_their_role_until_its_model_is_full():
    assert list(models_of(world_of(gang("g", 6, minimum=2, gpu=1)), "g").values()) == [6]
    assert sorted(models_of(world_of(gang("g", 11, minimum=2, gpu=1)), "g").values()) == [3, 8]


def test_a_replacement_waits_for_the_model_of_the_pods_that_are_left():
    world = world_of(gang("g", 4, on="h1", gpu=1), gang("x", 5, minimum=1, spec=ON_H100, gpu=1))
    world.delete(Kind.POD, "default/g-w-3").add(pod("again", "g", gpu=1))
    assert world.running == {"g": 3, "x": 5}
    assert models_of(world.finish("x"), "g") == {"h": 4}


def test_the_room_of_later_stages_counts_against_a_models_capability():
    stages = (
        task("first", gpu=1, spec=ON_H100),
        task("then", 2, after=["first"], gpu=1, spec=ON_H100),
    )
    capped = queue("a", capability={H100: 4})
    world = world_of(capped, [job(name, *stages, queue="a") for name in "jk"])
    assert gpus(world.queue("a").allocated) == [3, 3, 0]


def test_a_queue_with_many_cheap_gpus_wins_back_its_share_of_the_scarce_ones():
    loan = gang("loan", 8, minimum=1, queue="b", on="h1", spec=ON_H100, gpu=1)
    cheap = gang("cheap", 8, queue="a", on="l1", spec=ON_L4, gpu=1)
    world = world_of(A_AND_B, loan, cheap, actions=RECLAIM)
    world.add(gang("owner", 4, queue="a", spec=ON_H100, gpu=1))
    assert (world.running, world.evicted) == ({"loan": 4, "cheap": 8, "owner": 4}, {"loan": 4})


def test_a_gang_that_can_run_anywhere_reclaims_on_one_model():
    loans = [gang(n, 8, minimum=1, queue="b", on=n, gpu=1) for n in ("h1", "h2", "l1", "l2")]
    world = world_of(A_AND_B, loans, each=2, actions=RECLAIM).add(gang("g", 8, queue="a", gpu=1))
    assert list(models_of(world, "g").values()) == [8]


def test_nothing_is_reclaimed_if_the_victims_would_then_have_the_better_claim():
    """With its L4s gone, b's pods would count towards the H100s, of which c would lose some."""
    queues = [queue("a"), queue("b"), queue("c")]
    on_h = gang("x", 8, minimum=1, queue="c", on="h1", gpu=1)
    on_l = gang("y", 8, minimum=1, queue="b", on="l1", spec=ON_L4, gpu=1)
    world = world_of(queues, on_h, on_l, actions=RECLAIM)
    world.add(gang("g", 4, queue="a", spec=ON_H100, gpu=1))
    first = world.evicted
    assert world.running["g"] == 4
    assert world.wait(3600).evicted == first


def test_under_capacity_a_queue_is_judged_by_the_models_that_it_names():
    queues = queue("a", deserved={H100: 4}), queue("b", deserved={L4: 8})
    loan = gang("loan", 8, minimum=1, queue="b", on="h1", gpu=1)
    world = world_of(*queues, loan, plugin="capacity", actions=RECLAIM)
    world.add(gang("owner", 8, minimum=1, queue="a", spec=ON_H100, gpu=1))
    assert (world.running["owner"], gpus(world.queue("a").deserved)) == (4, [4, 4, 0])


def test_under_capacity_a_queue_that_names_only_gpus_is_judged_by_those():
    queues = queue("a", deserved={H100: 8}), queue("b", deserved={"gpu": 6})
    loan = gang("loan", 8, minimum=1, queue="b", on="h1", gpu=1)
    world = world_of(*queues, loan, plugin="capacity", actions=RECLAIM)
    world.add(gang("owner", 8, minimum=1, queue="a", spec=ON_H100, gpu=1))
    assert world.running == {"loan": 6, "owner": 2}


def test_a_model_that_no_node_has_gets_a_warning_with_the_nearest():
    named = queue("a", capability={"gpu-model/H100": 2})
    assert world_of(named).report.warnings == [
        f"Queue a names gpu-model/H100, which no node has; did you mean {H100}?"
    ]
    assert "set the argument gpu-model-label" in World(two_models(), named).report.warnings[0]


def test_a_pod_that_asks_for_a_model_is_told_how_to_pick_one():
    cause = world_of(gang("g", **{H100: 1})).cause("g")
    assert (cause.code, "nodeSelector" in cause.message) == ("Invalid", True)


def test_a_label_with_a_value_for_each_node_does_not_make_a_model_of_each():
    machines = [node(f"n{i:02}", gpu=1, labels={"model": f"m{i:02}"}) for i in range(70)]
    report = World(machines, conf=by_model()).report
    assert report.totals.allocatable["gpu-model/other"] == 6
    assert "6 of them count as the GPU model other" in report.warnings[0]


def test_a_label_that_is_no_key_is_refused():
    with pytest.raises(InputError, match="gpu-model-label is 'gpu model'"):
        read_policy(by_model(label="gpu model"))


def test_a_guarantee_of_a_model_and_anothers_in_total_are_both_kept_free():
    queues = queue("a", guarantee={H100: 8}), queue("b", guarantee={"gpu": 8}), queue("c")
    world = world_of(*queues, gang("x", 16, minimum=1, gpu=1, queue="c"))
    world.add(gang("a", 8, gpu=1, queue="a", spec=ON_H100), gang("b", 8, gpu=1, queue="b"))
    assert world.running == {"a": 8, "b": 8}


def test_where_the_two_add_up_to_too_much_it_is_the_one_in_total_that_shrinks():
    queues = queue("a", guarantee={H100: 8}), queue("b", guarantee={"gpu": 16})
    world = world_of(*queues, gang("a", 8, gpu=1, queue="a", spec=ON_H100))
    assert (world.running, world.queue("b").guarantee) == ({"a": 8}, {GPU: 8})


def test_a_job_at_one_models_capability_keeps_its_queue_off_no_other_model():
    def on(name, spec):
        return job(name, task("w", gpu=4, spec=spec), queue="r")

    world = world_of(queue("r", capability={H100: 4, "gpu": 8}), on("a", ON_H100))
    world.add(on("b", ON_H100)).wait(5).add(on("c", ON_L4))
    assert gpus(world.queue("r").allocated) == [8, 4, 4]


def test_a_queues_demand_is_not_counted_towards_a_model_that_it_has_all_of():
    spent = queue("a", notes=budget(gpu=0))
    world = world_of(spent, queue("b"), gang("x", 16, minimum=1, gpu=1, queue="a"), actions=RECLAIM)
    assert world.add(gang("y", 16, minimum=1, gpu=1, queue="b")).wait(3000).running == {"y": 16}


def test_a_gang_that_an_owners_limit_keeps_off_one_model_is_told_to_wait_for_another():
    limited = queue("r", notes=each_owner(**{H100: 2}))
    world = world_of(limited, gang("z", gpu=1, on="l1"), gang("g", 8, gpu=1, queue="r"))
    assert (world.cause("g").verdict, "another GPU model" in world.cause("g").detail) == (
        "wait",
        True,
    )


def test_a_models_capability_bounds_what_an_autoscaler_is_asked_for_from_zero():
    jobs = [job(f"j{i}", task("w", gpu=8, spec=ON_H100), queue="r") for i in range(3)]
    growing = by_model(arguments={"enqueue": {"cluster-can-grow": True}})
    world = World(node("cpu"), queue("r", capability={H100: 8}), jobs, conf=growing)
    reasons = [p["status"]["conditions"][0]["reason"] for p in world.cluster.items(Kind.POD)]
    assert sorted(reasons) == ["QueueCapability", "QueueCapability", "Unschedulable"]
