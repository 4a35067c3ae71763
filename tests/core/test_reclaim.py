import pytest

from scheduler_core.objects.kinds import Kind
from tests.support.builders import (
    by_capacity,
    conf,
    gang,
    near,
    node,
    nodes,
    pod_group,
    queue,
    selecting,
)
from tests.support.eviction import RECLAIM, RECLAIM_BY_CAPACITY, SlowToGo
from tests.support.world import World


def reclaiming(*objects, conf=RECLAIM_BY_CAPACITY):
    return SlowToGo(*objects, conf=conf).come_to_rest()


def due(name, gpus, **spec):
    return queue(name, deserved={"gpu": gpus}, **spec)


def elastic(name, on, **wants):
    return gang(name, len(on), minimum=1, queue=name, on=on, **(wants or {"gpu": 1}))


@pytest.mark.parametrize(("action", "back"), [("reclaim", 4), ("gangReclaim", 4), ("preempt", 0)])
def test_a_loan_is_taken_back_up_to_the_lenders_share_and_no_further(action, back):
    objects = node("n1", gpu=8), queue("a"), queue("b"), elastic("a", ["n1"] * 8)
    lender = gang("b", 8, minimum=2, queue="b", gpu=1)
    world = reclaiming(*objects, lender, conf=conf(f"enqueue, allocate, {action}"))
    assert (world.evicted.get("a", 0), world.running.get("b", 0)) == (back, back)


def test_a_queue_that_is_not_reclaimable_keeps_its_loan():
    queues = queue("a", reclaimable=False), queue("b")
    objects = node("n1", gpu=2), *queues, elastic("a", ["n1"] * 2), gang("b", queue="b", gpu=1)
    world = reclaiming(*objects, conf=RECLAIM)
    assert world.evicted == {}
    assert world.patch(Kind.QUEUE, "a", spec={"reclaimable": True}).evicted == {"a": 1}


def test_a_gang_larger_than_its_queues_share_reclaims_nothing():
    objects = node("n1", gpu=8), due("a", 1), due("b", 3), elastic("a", ["n1"] * 8)
    assert reclaiming(*objects, gang("b", 4, queue="b", gpu=1)).evicted == {}


def test_each_borrower_gives_up_only_what_it_borrowed():
    borrowers = elastic("a", ["n1"] * 4), elastic("b", ["n1"] * 4)
    queues = due("a", 3), due("b", 1), due("c", 4)
    world = reclaiming(node("n1", gpu=8), *queues, *borrowers, gang("c", queue="c", gpu=4))
    assert world.evicted == {"a": 1, "b": 3}


def test_victims_come_from_the_node_that_they_can_clear():
    borrowers = elastic("a", ["n1"] * 4 + ["n2"]), elastic("b", ["n2"] * 3)
    queues = due("a", 4), due("b", 0), due("c", 4)
    world = reclaiming(nodes(2, gpu=4), *queues, *borrowers, gang("c", queue="c", gpu=4))
    assert world.nodes_of("c") == {"n2": 1}


def test_one_large_victim_is_taken_where_small_ones_would_use_up_the_debt():
    small = [gang(name, queue="a", on=name, gpu=1) for name in ("n1", "n2")]
    wide = gang("wide", 3, queue="a", on=["n3", "n4", "n5"], gpu=1)
    queues = due("a", 4), due("b", 2)
    world = reclaiming(nodes(5, gpu=1), *queues, small, wide, gang("b", 2, queue="b", gpu=1))
    assert world.evicted == {"wide": 3}


@pytest.mark.parametrize(("guarantee", "evicted"), [(None, {"a": 2}), ({"gpu": 1}, {})])
def test_the_last_victim_may_take_its_queue_below_deserved_but_not_its_guarantee(
    guarantee, evicted
):
    loan = gang("a", 2, queue="a", on=["n1", "n2"], gpu=4)
    queues = due("a", 4, guarantee=guarantee), due("b", 4)
    assert (
        reclaiming(nodes(2, gpu=4), *queues, loan, gang("b", queue="b", gpu=4)).evicted == evicted
    )


def test_borrowing_cores_that_no_one_lacks_does_not_cost_a_queue_its_gpus():
    queues = [queue(name, deserved={"cpu": 1, "gpu": 2}) for name in "ab"]
    running = elastic("a", ["n1"] * 2, cpu=4, gpu=1)
    assert (
        reclaiming(node("n1", gpu=2), queues, running, gang("b", queue="b", cpu=1, gpu=1)).evicted
        == {}
    )


def test_pods_that_ask_for_nothing_that_their_queue_deserves_are_borrowers():
    running = elastic("a", ["n1"] * 4, cpu=1)
    objects = node("n1", cpu=4, gpu=4), due("a", 2), due("b", 2), running
    assert reclaiming(*objects, gang("b", queue="b", cpu=1, gpu=1)).evicted == {"a": 1}
    assert reclaiming(*objects, gang("b", queue="b", cpu=1)).evicted == {}


def test_a_sibling_gives_back_first_and_also_where_only_the_parents_capability_is_scarce():
    tree = (
        due("org", 4, capability={"gpu": 4}),
        due("a", 2, parent="org"),
        due("b", 2, parent="org"),
    )
    running = elastic("a", ["n1"] * 4), elastic("c", ["n1"] * 4)
    for gpus in (8, 16):
        objects = node("n1", gpu=gpus), *tree, due("c", 1), *running
        assert reclaiming(*objects, gang("b", 2, queue="b", gpu=1)).evicted == {"a": 2}


@pytest.mark.parametrize(("levels", "evicted"), [(0, {}), (1, {"c": 3})])
def test_ancestor_reclaim_level_lets_a_queue_claim_its_parents_share(levels, evicted):
    tree = due("org", 4), due("a", 1, parent="org"), due("c", 1)
    arguments = {"arguments": {"ancestorReclaimLevel": levels}}
    objects = node("n1", gpu=4), *tree, elastic("c", ["n1"] * 4), gang("a", 3, queue="a", gpu=1)
    assert (
        reclaiming(*objects, conf=by_capacity("allocate, reclaim", capacity=arguments)).evicted
        == evicted
    )


def test_a_group_without_pods_is_admitted_on_what_it_could_win_and_evicts_once_they_come():
    objects = node("n1", gpu=8), queue("a"), queue("b"), elastic("a", ["n1"] * 8)
    group, *pods = gang("b", 4, queue="b", gpu=1)
    assert World(*objects, group).phases("b") == ["Pending"]
    world = World(*objects, group, pod_group("more", queue="b", reserves={"gpu": 4}), conf=RECLAIM)
    assert (world.phases("b", "more"), world.evicted) == (["Inqueue", "Pending"], {})
    assert world.add(pods).running == {"a": 4, "b": 4}


def test_a_gang_evicted_whole_is_safe_for_ten_minutes_of_running_and_then_for_twenty():
    loan = gang("a", 2, queue="a", on="n1", gpu=1)
    world = reclaiming(node("n1", gpu=2), due("a", 1), due("b", 1), loan)
    for round_, respite in enumerate((0, 600, 1200)):
        world.add(gang(f"b{round_}", queue="b", gpu=1))
        if respite:
            assert world.restart().wait(respite - 1).running == {"a": 2}
        assert world.wait(2).come_to_rest().running == {f"b{round_}": 1}
        assert world.wait(5000).finish(f"b{round_}").running == {"a": 2}


def test_planning_ends_when_every_domain_would_break_a_guarantee():
    big = gang("big", 3, queue="a", on=["n1", "n1", "n2"], gpu=2)
    objects = nodes(2, gpu=4), queue("a", guarantee={"gpu": 3}), queue("b"), big
    together = gang("b", 2, queue="b", spec=near(selecting(group="b")), gpu=2)
    small = gang("small", queue="a", on="n2", gpu=2)
    assert reclaiming(*objects, small, together, conf=RECLAIM).evicted == {}
