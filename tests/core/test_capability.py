"""A resource missing from `capability` is unlimited."""

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.support.builders import conf, gang, node, queue
from tests.support.world import World


@pytest.mark.parametrize(
    ("capability", "pods"),
    [
        ({"cpu": 3}, 3),
        ({"memory": "8Gi"}, 2),
        ({"gpu": 1}, 1),
        ({"pods": 4}, 4),
        ({"a.io/b": 1}, 5),
    ],
)
def test_capping_one_resource_limits_nothing_else(capability, pods):
    world = World(
        node("n1", gpu=16),
        queue("q", capability=capability),
        gang("g", 5, minimum=1, queue="q", cpu=1, memory="4Gi", gpu=1),
    )
    assert world.running == {"g": pods}
    assert len(world.queue("q").capability) == 1


def test_a_queue_at_its_gpu_cap_still_runs_cpu_work():
    world = World(
        node("n1", gpu=8),
        queue("q", capability={"gpu": 2}),
        gang("train", queue="q", on="n1", gpu=4),
        gang("etl", 3, queue="q", cpu=10),
    )
    assert world.running == {"train": 1, "etl": 3}


def test_zero_forbids_gpus_but_means_unlimited_for_cpu_with_a_warning():
    world = World(
        node("n1", gpu=8),
        queue("q", capability={"cpu": 0, "gpu": 0}),
        gang("etl", queue="q", cpu=10),
        gang("train", queue="q", gpu=1),
    )
    assert world.running == {"etl": 1}
    assert world.queue("q").capability == {GPU: 0}
    assert "cpu capability of 0 means unlimited" in world.report.warnings[0]


def test_the_cap_applies_after_placement_even_without_min_resources():
    world = World(
        node("n1"),
        queue("q", capability={"cpu": 10}),
        gang("first", queue="q", on="n1", cpu=9),
        gang("second", queue="q", cpu=2, reserves=None),
    )
    cause = world.cause("second")
    assert (cause.code, cause.resource, cause.needed, cause.available) == (
        "QueueCapability",
        "cpu",
        2,
        1,
    )


def test_raising_a_cap_starts_pods_and_lowering_it_evicts_none():
    world = World(
        node("n1"), queue("q", capability={"cpu": 2}), gang("g", 8, minimum=1, queue="q", cpu=1)
    )
    assert world.running == {"g": 2}
    assert world.patch(Kind.QUEUE, "q", spec={"capability": {"cpu": "5"}}).running == {"g": 5}
    assert world.patch(Kind.QUEUE, "q", spec={"capability": {"cpu": "1"}}).running == {"g": 5}
    assert world.patch(Kind.QUEUE, "q", spec={"capability": None}).running == {"g": 8}


def test_a_cap_binds_whichever_plugins_are_configured():
    world = World(
        node("n1"),
        queue("q", capability={"cpu": 2}),
        gang("g", 8, minimum=1, queue="q", cpu=1),
        conf=conf("allocate", without=["proportion", "overcommit"]),
    )
    assert world.running == {"g": 2}


def test_a_pod_cap_counts_pods_without_requests():
    world = World(
        node("n1"), queue("q", capability={"pods": 2}), gang("g", 5, minimum=1, queue="q")
    )
    assert world.running == {"g": 2}


def test_a_parents_cap_covers_the_sum_of_its_children():
    world = World(
        node("n1"),
        queue("org", capability={"cpu": 3}),
        [queue(name, parent="org") for name in "ab"],
        [gang(name, 4, minimum=1, queue=name, cpu=1) for name in "ab"],
    )
    assert world.running == {"a": 2, "b": 1}
    assert world.queue("a").capability == world.queue("org").allocated == {"cpu": 3}
