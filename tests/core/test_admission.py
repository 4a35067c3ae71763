"""Admitted groups reserve `minResources`, up to the overcommit factor times the cluster."""

import pytest

from scheduler_core.objects.kinds import Kind
from tests.support.builders import conf, factor, gang, members, node, nodes, pod_group, queue
from tests.support.world import World


def reservations(names, cpu):
    return [[queue(name), pod_group(name, queue=name, reserves={"cpu": cpu})] for name in names]


def busy_cluster():
    return [node("n1", cpu=10), gang("busy", on="n1", cpu=6)]


def test_reservations_stop_at_the_factor_times_the_cluster_less_what_is_used():
    world = World(busy_cluster(), reservations("abcd", 3), conf=factor(1.5))
    assert world.phases(*"abcd") == ["Inqueue", "Inqueue", "Inqueue", "Pending"]
    budget = world.report.overcommit
    assert (budget.budget["cpu"], budget.used, budget.inqueue) == (15, {"cpu": 6}, {"cpu": 9})
    assert world.cause("d").message.endswith("is 15 cores: 6 used, 9 inqueue, 0 left.")


@pytest.mark.parametrize(
    "given", [0.5, 0, -2, "lots", "1,5", None, True, float("nan"), float("inf"), [2]]
)
def test_a_factor_below_one_or_no_number_gives_the_default_and_a_warning(given):
    world = World(busy_cluster(), reservations("abc", 3), conf=factor(given))
    assert world.phases(*"abc") == ["Inqueue", "Inqueue", "Pending"]
    assert world.report.overcommit.factor == 1.2
    assert "overcommit-factor" in world.report.warnings[0]


@pytest.mark.parametrize("given", [1.15, "1.15"])
def test_the_factor_is_an_exact_decimal(given):
    # As floats, 1.15 * 100 is just below 115.
    groups = [
        pod_group("a", reserves={"gpu": 100}),
        pod_group("b", queue="b", reserves={"gpu": 15}),
    ]
    world = World(node("n1", gpu=100), queue("b"), groups, conf=factor(given))
    assert (world.phases("a", "b"), world.report.warnings) == (["Inqueue", "Inqueue"], [])


def test_a_group_without_min_resources_reserves_nothing_and_is_admitted():
    world = World(busy_cluster(), reservations("ab", 3), gang("free", cpu=5, reserves=None))
    assert world.phases("free") == ["Inqueue"]
    assert world.report.overcommit.inqueue == {"cpu": 6}


def test_a_refused_group_reserves_nothing_and_blocks_none_behind_it():
    world = World(busy_cluster(), gang("large", cpu=7, age=60), gang("small", cpu=2))
    assert world.phases("large", "small") == ["Pending", "Running"]
    figures = world.queue("default")
    assert (figures.allocated, figures.inqueue, figures.pending) == ({"cpu": 8}, {}, {"cpu": 7})


def test_without_the_plugin_only_the_ceiling_limits_admission():
    world = World(busy_cluster(), reservations("abc", 9), conf=conf(without=["overcommit"]))
    assert world.phases(*"abc") == ["Inqueue"] * 3
    assert world.report.overcommit.factor is None


def test_overbooked_gpus_do_not_keep_cpu_work_out():
    ghost = pod_group("ghost", reserves={"gpu": 2}, phase="Inqueue")
    world = World(node("n1", gpu=2), gang("g", on="n1", gpu=2), ghost, gang("c", cpu=1))
    assert world.running["c"] == 1


def test_a_driver_keeps_room_for_its_executors_until_it_finishes():
    drivers = [gang(name, queue="q", cpu=1, reserves={"cpu": 2}) for name in ("s1", "s2")]
    world = World(node("n1"), queue("q", capability={"cpu": 2}), drivers)
    assert (world.running, world.queue("q").inqueue) == ({"s1": 1}, {"cpu": 1})
    assert world.add(members("s1", 1, "executor", cpu=1)).running == {"s1": 2}
    assert world.finish("s1").running == {"s2": 1}


def test_pods_above_a_minimum_do_not_count_against_admission():
    elastic = gang("elastic", 4, minimum=1, queue="q", on="n1", cpu=1)
    world = World(
        node("n1"), queue("q", capability={"cpu": 4}), elastic, gang("g", queue="q", cpu=3)
    )
    assert (world.phases("g"), world.running) == (["Inqueue"], {"elastic": 4})


def test_the_budget_does_not_lock_out_a_guarantee():
    ghosts = [pod_group(name, reserves={"cpu": 6}, phase="Inqueue") for name in "ab"]
    world = World(
        node("n1", cpu=10), ghosts, queue("q", guarantee={"cpu": 2}), gang("g", queue="q", cpu=2)
    )
    assert world.running == {"g": 1}


def test_a_group_that_could_never_fit_reserves_nothing_and_must_be_admitted_again():
    world = World(nodes(2, gpu=8), gang("huge", gpu=16, phase="Inqueue"), gang("plain", 2, gpu=8))
    assert (world.phases("huge"), world.running) == (["Inqueue"], {"plain": 2})
    assert world.cause("huge").code == "NeverFits"
    assert world.add(node("large", gpu=16)).running == {"plain": 2, "huge": 1}


def test_a_reservation_without_pods_lapses_after_ten_minutes():
    world = World(node("n1", cpu=4), pod_group("ghost", reserves={"cpu": 4}, age=3000))
    assert world.add(gang("real", cpu=3)).wait(599).running == {}
    assert world.wait(1).running == {"real": 1}
    assert world.phases("ghost") == ["Inqueue"]

    assert world.add(members("ghost", 1, cpu=1)).cause("ghost").code == "QueueCeiling"
    assert world.finish("real").running == {"ghost": 1}


def test_a_restart_neither_extends_nor_cuts_short_those_ten_minutes():
    world = World(node("n1"), pod_group("ghost", reserves={"cpu": 4}, age=3000)).wait(400)
    restarted = world.restarted()
    assert restarted.advance(199).overcommit.inqueue == {"cpu": 4}
    assert restarted.advance(1).overcommit.inqueue == {}


@pytest.mark.parametrize("actions", ["enqueue, allocate", "allocate"])
def test_a_closing_queue_drains_what_it_admitted_and_admits_no_more(actions):
    world = World(
        node("n1"),
        queue("q", state="Closing"),
        gang("admitted", queue="q", cpu=1, phase="Inqueue"),
        gang("late", queue="q", cpu=1, reserves=None),
        conf=conf(actions),
    )
    assert (world.running, world.cause("late").code) == ({"admitted": 1}, "QueueClosed")
    assert world.patch(Kind.QUEUE, "q", status={"state": "Open"}).running["late"] == 1


def test_clearing_away_a_finished_groups_pods_does_not_make_it_reserve_again():
    world = World(node("n1", gpu=8), gang("done", 2, gpu=4)).finish("done")
    world.delete(Kind.POD, "default/done-w-0")
    assert (world.phases("done"), world.report.overcommit.inqueue) == (["Completed"], {})


def test_a_group_that_a_lowered_capability_shuts_out_keeps_no_one_else_out():
    admitted = gang("g", queue="q", gpu=8, phase="Inqueue")
    world = World(
        node("n1", gpu=8), queue("q", capability={"gpu": 4}), admitted, gang("other", gpu=2)
    )
    assert (world.running, world.cause("g").code) == ({"other": 1}, "QueueCapability")
