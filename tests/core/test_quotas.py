"""Who may use a queue, owners' capabilities, and budgets."""

import json
from datetime import UTC, datetime

import pytest

from scheduler_core.objects.budget import SPENT_KEY, Period
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.quotas import BUDGET_KEY, NAMESPACES_KEY, OWNER_CAPABILITY_KEY
from scheduler_core.objects.workload import QUEUE_KEY
from tests.support import builders as b
from tests.support.builders import HOUR, NOW, gang, job, node, queue, task
from tests.support.gpu_models import H100, ON_H100, by_model, models_of, two_models
from tests.support.quotas import budget, each_owner, only, owned_by
from tests.support.world import World

N1 = node("n1", gpu=8)
RECLAIM = b.conf("enqueue, allocate, reclaim, preempt")


def annotate(world, name, notes):
    return world.patch(Kind.QUEUE, name, metadata={"annotations": notes})


def moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


# Namespaces.


@pytest.mark.parametrize("listed", ["default", "ml, def*", " Default ,", "ml\nd[e]faul?\n"])
def test_a_namespace_that_matches_the_list_may_use_the_queue(listed):
    world = World(N1, queue("a", notes=only(listed)), gang("g", queue="a", gpu=1))
    assert world.running == {"g": 1}


def test_another_namespace_is_told_which_queues_it_may_use_and_demands_nothing():
    queues = (
        queue("a", notes=only("ml")),
        queue("b", notes=only("def*")),
        queue("c", state="Closed"),
    )
    world = World(N1, *queues, gang("g", queue="a", gpu=1))
    cause = world.cause("g")
    assert (cause.code, world.phases("g")) == ("QueueNotAllowed", ["Pending"])
    assert cause.message == "Namespace default may not use queue a. It may use b, default."
    assert (world.queue("a").pending, world.queue("a").deserved) == ({}, {})


def test_an_ancestors_list_binds_too():
    queues = queue("org", notes=only("ml")), queue("a", parent="org", notes=only("*"))
    assert World(N1, *queues, gang("g", queue="a", gpu=1)).cause("g").in_the_way == ("org",)


@pytest.mark.parametrize("phase", ["Inqueue", "Running"])
def test_a_group_that_says_that_it_is_admitted_is_kept_out_all_the_same(phase):
    world = World(N1, queue("a", notes=only("ml")), gang("g", queue="a", phase=phase, gpu=1))
    assert (world.running, world.queue("a").inqueue) == ({}, {})


def test_narrowing_the_list_evicts_nothing_and_adds_nothing_until_it_is_widened():
    world = World(N1, queue("a"), gang("g", 2, minimum=1, queue="a", gpu=1), conf=RECLAIM)
    annotate(world, "a", only("ml")).add(b.pod("more", "g", gpu=1))
    assert (world.running, world.queue("a").allocated) == ({"g": 2}, {GPU: 2})
    assert annotate(world, "a", {NAMESPACES_KEY: None}).running == {"g": 3}


def sending_to(name):
    return Kind.NAMESPACE.document("default", metadata={"annotations": {QUEUE_KEY: name}})


def test_work_that_names_no_queue_goes_to_its_namespaces():
    work = gang("g", gpu=1), job("j", task("w", gpu=2)), b.pod("plain", gpu=4)
    world = World(
        N1, sending_to("a"), queue("a"), *work, gang("other", queue="b", cpu=1), queue("b")
    )
    assert (world.queue("a").allocated, world.queue("default").allocated) == ({GPU: 7}, {})
    named = [each["spec"]["queue"] for each in world.cluster.items(Kind.POD_GROUP)]
    assert sorted(named) == ["a", "a", "a", "b"]
    assert world.restart().queue("a").allocated == {GPU: 7}


def test_work_that_runs_in_the_default_queue_stays_there_when_its_namespace_gets_one():
    world = World(N1, queue("a"), gang("g", gpu=1), job("j", task("w", gpu=2)))
    world.add(sending_to("a")).restart()
    assert (world.queue("default").allocated, world.queue("a").allocated) == ({GPU: 3}, {})


# Owners.


def test_an_owner_holds_no_more_than_its_capability_over_all_its_jobs():
    work = [gang(name, 2, queue="a", gpu=1, **owned_by("ann")) for name in ("a1", "a2")]
    other = gang("b", 4, minimum=1, queue="a", gpu=1, **owned_by("bob"))
    world = World(N1, queue("a", notes=each_owner(gpu=2)), work, other)
    assert world.running == {"a1": 2, "b": 2}
    cause = world.cause("a2")
    assert (cause.code, cause.needed, cause.available) == ("OwnerCapability", 2, 0)
    assert cause.message == (
        "Needs 2 GPUs. In queue a, one owner may hold 2 GPUs. ann has 2 allocated, 0 left."
    )
    assert world.finish("a1").running == {"a2": 2, "b": 2}


def test_the_owner_is_the_pods_label_or_else_the_groups_or_else_the_namespace():
    labelled = gang("by-group", queue="a", gpu=1)
    labelled[0] = b.with_metadata(labelled[0], **owned_by("ann"))
    work = gang("by-pod", queue="a", age=9, gpu=1, **owned_by("ann")), labelled
    bare = [gang(name, queue="a", gpu=1) for name in ("x", "y")]
    world = World(N1, queue("a", notes=each_owner(gpu=1)), *work, bare)
    assert world.running == {"by-pod": 1, "x": 1}


def test_a_parents_owner_capability_counts_all_the_queues_below_it():
    queues = queue("org", notes=each_owner(gpu=3)), [queue(n, parent="org") for n in "ab"]
    world = World(N1, *queues, [gang(n, 2, queue=n, gpu=1) for n in "ab"])
    assert (world.running, world.cause("b").in_the_way) == ({"a": 2}, ("org",))


def test_a_sweep_of_jobs_gets_pods_only_as_its_owner_has_room():
    sweep = [job(f"j{i}", task("w", gpu=1), queue="a") for i in range(6)]
    world = World(N1, queue("a", notes=each_owner(gpu=2)), sweep)
    assert len(world.cluster.items(Kind.POD)) == 2
    figures = world.queue("a")
    assert (figures.deserved[GPU], figures.inqueue, figures.pending) == (2, {}, {})


def test_an_owners_blocked_gang_does_not_keep_its_small_job_off_free_gpus():
    busy = gang("x", on="n1", gpu=3), queue("a", notes=each_owner(gpu=6))
    world = World(N1, *busy, gang("large", queue="a", gpu=6), conf=b.factor(3))
    assert world.add(gang("small", queue="a", gpu=1)).running == {"x": 1, "small": 1}


def test_a_job_that_its_owner_capability_stops_blocks_no_fifo_queue_and_evicts_nothing():
    limited = queue("a", notes=each_owner(gpu=2), dequeueStrategy="fifo")
    loan = gang("loan", 5, minimum=1, queue="b", on="n1", gpu=1)
    first = gang("first", 2, queue="a", on="n1", gpu=1)
    later = gang("later", queue="a", gpu=1, **owned_by("bob"))
    stopped = gang("stopped", 2, queue="a", age=99 * HOUR, gpu=1)
    world = World(N1, limited, queue("b"), loan, first, stopped, later, conf=RECLAIM)
    assert world.running == {"loan": 5, "first": 2, "later": 1}
    assert world.group("stopped").held_room == {}


def test_a_gang_larger_than_the_owner_capability_is_told_to_change():
    world = World(N1, queue("a", notes=each_owner(gpu=2)), gang("g", 3, queue="a", gpu=1))
    assert (world.cause("g").code, world.cause("g").verdict) == (
        "OwnerCapability",
        "change the job",
    )


def test_an_owner_capability_of_one_model_leaves_the_others_open():
    limited = queue("a", notes=each_owner(**{H100: 1}))
    world = World(
        two_models(), limited, gang("g", 12, minimum=1, queue="a", gpu=1), conf=by_model()
    )
    assert (models_of(world, "g"), world.cause("g").code) == ({"h": 1, "l": 8}, "OwnerCapability")


# Budgets.


def test_a_budget_that_stops_places_nothing_more_and_ends_nothing():
    world = World(N1, queue("a", notes=budget(then="stop", gpu=8)), gang("g", 4, queue="a", gpu=1))
    world.wait(2 * HOUR).add(gang("late", queue="a", gpu=1), gang("no-gpus", queue="a", cpu=1))
    assert world.running == {"g": 4, "no-gpus": 1}
    assert (world.cause("late").code, world.queue("a").pending) == ("BudgetSpent", {})
    assert (
        "8 GPU-hours for this month, which is renewed on 2027-02-01" in world.cause("late").message
    )
    assert world.wait(moment("2027-02-01") - world.cluster.now).running["late"] == 1


def test_a_budget_that_stops_lets_a_gang_be_completed():
    world = World(N1, queue("a", notes=budget(then="stop", gpu=1)), gang("g", 2, queue="a", gpu=1))
    world.wait(HOUR).delete(Kind.POD, "default/g-w-1").add(b.pod("again", "g", gpu=1))
    assert world.running == {"g": 2}


@pytest.mark.parametrize("configure", [b.conf, b.by_capacity])
def test_a_budget_that_borrows_leaves_its_queue_its_guarantee_and_what_others_leave(configure):
    spender = queue("a", notes=budget(gpu=8), guarantee={"gpu": 1}, deserved={"gpu": 4})
    work = gang("g", 8, minimum=1, queue="a", gpu=1)
    other = queue("b", deserved={"gpu": 8})
    world = World(N1, spender, other, work, conf=configure("enqueue, allocate, reclaim")).wait(HOUR)
    assert (world.running, world.queue("a").deserved[GPU]) == ({"g": 8}, 1)
    assert world.queue("a").steps[GPU].settled_by == "budget"
    assert world.add(gang("h", 8, minimum=1, queue="b", gpu=1)).running == {"g": 1, "h": 7}


def test_a_parents_budget_counts_its_subtree():
    queues = queue("org", notes=budget(then="stop", gpu=4)), [queue(n, parent="org") for n in "ab"]
    world = World(N1, *queues, [gang(n, 2, queue=n, gpu=1) for n in "ab"]).wait(HOUR)
    assert world.add(gang("late", queue="b", gpu=1)).cause("late").in_the_way == ("org",)


def test_a_spent_budget_of_one_model_sends_work_to_the_others():
    spender = queue("a", notes=budget(then="stop", **{H100: 1}))
    first = gang("first", queue="a", spec=ON_H100, gpu=1)
    world = World(two_models(), spender, first, conf=by_model()).wait(HOUR).finish("first")
    world.add(
        gang("any", 10, minimum=1, queue="a", gpu=1), gang("picky", queue="a", spec=ON_H100, gpu=1)
    )
    assert (models_of(world, "any"), world.cause("picky").code) == ({"l": 8}, "BudgetSpent")


def test_the_report_says_what_is_spent_and_left_and_when_it_will_run_out():
    spender = queue("a", notes=budget(gpu=100, memory=10_000))
    world = World(N1, spender, gang("g", 4, queue="a", gpu=1, memory="2Gi")).wait(5 * HOUR)
    figures = world.queue("a").budget
    hours = figures.resources[GPU]
    assert (hours.spent, hours.left, hours.runs_out) == (20, 80, NOW + 25 * HOUR)
    assert (figures.resources["memory"].spent, figures.resources["memory"].runs_out) == (40, None)
    assert (figures.since, figures.mid_period) == (NOW, True)


def test_what_is_spent_outlives_a_restart_and_counts_what_ran_meanwhile():
    work = [gang(name, 2, queue="a", gpu=1) for name in "gh"]
    world = World(N1, queue("a", notes=budget(gpu=100)), work).wait(HOUR).finish("h").wait(HOUR)
    world.restart(lambda: world.cluster.advance(world.cluster.now + HOUR))
    assert world.queue("a").budget.resources[GPU].spent == 4 + 2 + 2


def test_editing_a_budget_keeps_what_is_spent_and_removing_it_does_not():
    world = World(N1, queue("a", notes=budget(gpu=100)), gang("g", queue="a", gpu=2, cpu=3)).wait(
        HOUR
    )
    annotate(world, "a", {BUDGET_KEY: "{oops"}).restart()
    annotate(world, "a", budget(period="week", gpu=50, cpu=50))
    assert [each.spent for each in world.queue("a").budget.resources.values()] == [2, 3]
    annotate(world, "a", {BUDGET_KEY: None})
    assert SPENT_KEY not in world.cluster.get(Kind.QUEUE, "a")["metadata"]["annotations"]
    assert annotate(world, "a", budget(gpu=50)).queue("a").budget.resources[GPU].spent == 0


def test_spending_does_not_change_a_queues_version():
    world = World(N1, queue("a", notes=budget(gpu=100)), gang("g", queue="a", gpu=2))
    before = world.report.queues["a"].spec.revision
    assert world.wait(HOUR).report.queues["a"].spec.revision == before
    noted = json.loads(world.cluster.get(Kind.QUEUE, "a")["metadata"]["annotations"][SPENT_KEY])
    assert noted["hours"] == {GPU: 2}


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ("week", "2026-12-28", "2027-01-04"),
        ("month", "2026-12-01", "2027-01-01"),
        ("quarter", "2026-10-01", "2027-01-01"),
    ],
)
def test_a_period_is_a_week_a_month_or_a_quarter_in_utc(period, start, end):
    assert Period(period).around(moment("2026-12-31T23:59")) == (moment(start), moment(end))


# Settings that cannot be read.


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (NAMESPACES_KEY, ""),
        (NAMESPACES_KEY, '["default"]'),
        (NAMESPACES_KEY, "default; ml"),
        (OWNER_CAPABILITY_KEY, "8"),
        (OWNER_CAPABILITY_KEY, '{"gpu": 8}'),
        (OWNER_CAPABILITY_KEY, '{"cpu": "lots"}'),
        (OWNER_CAPABILITY_KEY, '{"cpu": null}'),
        (BUDGET_KEY, "{hours: 5}"),
        (BUDGET_KEY, '{"hours": 5}'),
        (BUDGET_KEY, '{"hours": {"cpu": -5}}'),
        (BUDGET_KEY, '{"hours": {"cpu": 5}, "period": "day"}'),
        (BUDGET_KEY, '{"hours": {"cpu": 5}, "than": "stop"}'),
    ],
)
def test_a_setting_that_cannot_be_read_stops_its_subtree_with_a_cause_that_quotes_it(key, text):
    queues = queue("org", notes={key: text}), queue("a", parent="org")
    world = World(N1, *queues, gang("g", queue="a", gpu=1), gang("other", gpu=1))
    cause = world.cause("g")
    assert (world.running, cause.code, cause.verdict) == (
        {"other": 1},
        "QueueInvalid",
        "ask an operator",
    )
    assert f"{key} is {text!r}" in cause.message
    assert annotate(world, "org", {key: None}).running == {"g": 1, "other": 1}


def test_the_pods_of_a_stopped_queue_still_count_against_its_parent():
    queues = queue("org", capability={"gpu": 2}), [queue(name, parent="org") for name in "ab"]
    world = World(N1, *queues, gang("g", 2, queue="a", gpu=1))
    annotate(world, "a", {BUDGET_KEY: "?"}).add(gang("h", queue="b", gpu=1))
    assert world.running == {"g": 2}


def test_raising_a_running_groups_minimum_does_not_get_round_a_spent_budget():
    world = World(N1, queue("r", notes=budget(then="stop", gpu=0)), gang("g", cpu=1, queue="r"))
    world.add(b.members("g", 2, "x", gpu=4)).patch(
        Kind.POD_GROUP, "default/g", spec={"minMember": 3}
    )
    assert (world.running, world.cause("g").code) == ({"g": 1}, "BudgetSpent")
