from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.objects.kinds import Kind
from scheduler_core.plugins.proportion import Bounds, fill
from tests.support.builders import conf, gang, node, pod, priority_class, queue
from tests.support.world import World


def hungry(name, pods=100):
    return gang(name, pods, minimum=1, queue=name, cpu=1)


def deserved_cpu(world, *names):
    return [world.queue(name).deserved.get("cpu", 0) for name in names]


def test_weights_divide_the_cluster():
    world = World(node("n1", cpu=12), queue("a"), queue("b", weight=3), hungry("a"), hungry("b"))
    assert world.running == {"a": 3, "b": 9}


def test_weights_divide_it_too_when_every_pod_must_be_admitted_by_itself():
    singles = [gang(f"{name}{i}", queue=name, cpu=1) for name in "ab" for i in range(12)]
    world = World(node("n1", cpu=12), queue("a"), queue("b", weight=3), singles)
    assert [world.queue(name).allocated for name in "ab"] == [{"cpu": 3}, {"cpu": 9}]


def test_what_one_queue_cannot_use_goes_to_the_others():
    world = World(
        node("n1", cpu=100),
        [queue("a"), queue("b"), queue("c", weight=2, capability={"cpu": 40})],
        [hungry("a", 10), hungry("b"), hungry("c")],
    )
    assert deserved_cpu(world, "a", "b", "c") == [10, 50, 40]
    settled_by = [world.queue(name).steps["cpu"].settled_by for name in "abc"]
    assert settled_by == ["demand", "weight", "capability"]


@pytest.mark.parametrize("busy", ["abc", "bc"])
def test_a_guarantee_is_set_aside_first_whether_or_not_it_is_used(busy):
    queues = [queue("a", guarantee={"cpu": 60}), queue("b"), queue("c")]
    world = World(node("n1", cpu=100), queues, [hungry(name) for name in busy])
    assert deserved_cpu(world, "a", "b", "c") == [60, 20, 20]
    assert (world.running["b"], world.running["c"]) == (20, 20)


def test_guarantees_beyond_the_cluster_shrink_in_proportion():
    queues = [queue("a", guarantee={"cpu": 30}), queue("b", guarantee={"cpu": 10})]
    assert World(node("n1", cpu=8), queues, hungry("a"), hungry("b")).running == {"a": 6, "b": 2}


def test_a_borrower_is_told_whose_guarantee_is_in_its_way():
    queues = [queue("a"), queue("idle", guarantee={"cpu": 3})]
    cause = World(node("n1", cpu=8), queues, hungry("a")).cause("a")
    assert (cause.code, cause.in_the_way, cause.available) == ("QueueCeiling", ("idle",), 0)


def test_shares_smaller_than_any_job_do_not_leave_the_cluster_idle():
    groups = [gang(name, queue=name, gpu=2, phase="Inqueue") for name in "ab"]
    world = World(node("n1", gpu=3), queue("a"), queue("b"), groups)
    assert world.queue("a").deserved == {"nvidia.com/gpu": 1.5}
    assert world.running == {"a": 1}


def test_unusable_nodes_and_other_schedulers_pods_are_not_shared_out():
    world = World(
        [node("n1", cpu=10), node("n2", cpu=10, cordoned=True), node("n3", cpu=10, ready=False)],
        pod("theirs", on="n1", cpu=4, spec={"schedulerName": "default-scheduler"}),
        gang("ours", on="n2", cpu=3),
    )
    totals = world.report.totals
    parts = (totals.total, totals.unusable, totals.other_schedulers, totals.free)
    assert [part["cpu"] for part in parts] == [9, 20, 4, 6]


def test_a_parent_divides_its_deserved_among_its_children():
    tree = [queue("org", weight=3), queue("a", parent="org"), queue("b", parent="org", weight=2)]
    world = World(node("n1", cpu=12), tree, queue("c"), [hungry(name, 12) for name in "abc"])
    assert world.running == {"a": 3, "b": 6, "c": 3}


def test_moving_a_queue_moves_its_totals():
    world = World(node("n1"), queue("org"), queue("a"), hungry("a", 2))
    assert world.patch(Kind.QUEUE, "a", spec={"parent": "org"}).queue("org").allocated == {"cpu": 2}
    assert world.patch(Kind.QUEUE, "a", spec={"parent": None}).queue("org").allocated == {}


def test_a_queue_of_higher_priority_is_served_first():
    groups = [gang(name, queue=name, cpu=2) for name in "ab"]
    assert World(node("n1", cpu=3), queue("a"), queue("b", priority=1), groups).running == {"b": 1}


@pytest.mark.parametrize(("without", "first"), [((), "urgent"), (["priority"], "old")])
def test_within_a_queue_priority_comes_before_age(without, first):
    world = World(
        node("n1", cpu=1),
        priority_class("high", 100),
        gang("old", cpu=1, age=60),
        gang("urgent", cpu=1, priorityClassName="high"),
        conf=conf(without=without),
    )
    assert world.running == {first: 1}


def test_a_group_without_a_class_has_the_global_default():
    world = World(gang("g"), priority_class("usual", 7, globalDefault=True))
    assert world.group("g").priority == 7
    assert world.delete(Kind.PRIORITY_CLASS, "usual").group("g").priority == 0


@pytest.mark.parametrize(
    ("without", "running"), [((), {"a": 6, "b": 2}), (["drf"], {"a": 9, "b": 1})]
)
def test_drf_evens_out_what_a_queues_groups_hold(without, running):
    groups = [gang("a", 12, minimum=1, cpu=1), gang("b", 12, minimum=1, cpu=3)]
    assert World(node("n1", cpu=12), groups, conf=conf(without=without)).running == running


claims = st.builds(
    lambda weight, least, more: Bounds(weight, least, least + more),
    st.integers(1, 9),
    st.integers(0, 20),
    st.integers(0, 50),
)


@given(st.lists(claims, min_size=1, max_size=8), st.fractions(0, 200, max_denominator=7))
def test_filling_uses_the_whole_pool_and_leaves_no_one_envious(claims, spare):
    pool = sum(claim.least for claim in claims) + spare
    shares = fill(claims, pool)
    assert sum(shares) == min(pool, sum(claim.most for claim in claims))
    pairs = list(zip(claims, shares, strict=True))
    assert all(claim.least <= share <= claim.most for claim, share in pairs)
    could_give = [Fraction(share, claim.weight) for claim, share in pairs if share > claim.least]
    could_take = [Fraction(share, claim.weight) for claim, share in pairs if share < claim.most]
    assert all(giver <= taker for giver in could_give for taker in could_take)


def test_a_guarantee_under_a_capability_of_zero_is_nothing():
    tree = [queue("org", capability={"gpu": 0}), queue("a", parent="org", guarantee={"gpu": 2})]
    assert World(node("n1", gpu=8), tree, gang("g", gpu=8)).running == {"g": 1}


def test_guarantees_that_had_to_shrink_and_a_misspelt_resource_are_warned_of():
    greedy = queue("a", guarantee={"gpu": 9999}, capability={"nvidia.com/gpus": 4})
    misspelt, shrunk = World(node("n1", gpu=8), greedy).report.warnings
    assert misspelt.endswith("did you mean nvidia.com/gpu?")
    assert shrunk.startswith("The guarantees of GPUs add up to more")
