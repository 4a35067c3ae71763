"""Preemption, and the protections and choices that it shares with reclaim."""

import pytest
import yaml

from scheduler_core.objects.kinds import Kind
from tests.support.builders import (
    apart,
    conf,
    disruption_budget,
    gang,
    job,
    members,
    near,
    node,
    nodes,
    pod_group,
    priority_class,
    queue,
    selecting,
    task,
)
from tests.support.eviction import HIGH, LOW, MID, PREEMPT, PRIORITIES, SlowToGo
from tests.support.jobs import JobWorld
from tests.support.storage import claim, local_disks, using, volume

NEVER = {"volcano.sh/preemptable": "false"}


def preempting(*objects, conf=PREEMPT):
    return SlowToGo(PRIORITIES, *objects, conf=conf).come_to_rest()


@pytest.mark.parametrize(
    ("action", "evicted"), [("preempt", 1), ("gangPreempt", 1), ("reclaim", 0)]
)
def test_a_higher_priority_takes_the_place_of_a_lower(action, evicted):
    objects = node("n1", gpu=1), gang("low", on="n1", gpu=1, **LOW), gang("high", gpu=1, **HIGH)
    world = preempting(*objects, conf=conf(f"enqueue, allocate, {action}"))
    assert (world.evicted.get("low", 0), world.running.get("high", 0)) == (evicted, evicted)


def test_neither_an_equal_nor_another_queues_job_is_preempted():
    running = (
        gang("equal", on="n1", gpu=1, **HIGH),
        gang("theirs", on="n1", queue="q", gpu=1, **LOW),
    )
    world = preempting(node("n1", gpu=2), queue("q"), *running, gang("high", gpu=1, **HIGH))
    assert (world.evicted, world.phases("high")) == ({}, ["Pending"])


def test_the_lowest_priority_goes_first_then_surplus_then_the_smaller_gang():
    def victims(*running):
        return preempting(nodes(4, gpu=1), *running, gang("high", gpu=1, **HIGH)).evicted

    def pair(name, on, **options):
        return gang(name, 2, on=on, gpu=1, **options)

    first, last = ["n1", "n2"], ["n3", "n4"]
    assert victims(pair("a", first, minimum=1, **MID), pair("b", last, **LOW)) == {"b": 2}
    assert victims(pair("a", first, **LOW), pair("b", last, minimum=1, **LOW)) == {"b": 1}
    three = gang("a", 3, on=[*first, "n3"], gpu=1, **LOW)
    assert victims(three, gang("b", on="n4", gpu=1, **LOW)) == {"b": 1}


def test_a_victim_that_a_later_one_makes_needless_is_spared():
    running = gang("small", on="n1", gpu=1, **LOW), gang("wide", 2, on=["n2", "n3"], gpu=1, **MID)
    world = preempting(nodes(3, gpu=1), *running, gang("high", 2, gpu=1, **HIGH))
    assert (world.evicted, world.running) == ({"wide": 2}, {"small": 1, "high": 2})


def test_surplus_is_not_taken_from_a_role_that_is_at_its_minimum():
    group = pod_group("low", 2, phase="Running", minTaskMember={"a": 1, "z": 1}, **LOW)
    pods = members("low", 1, "z", on="n1", gpu=1), members("low", 2, "a", on="n2", gpu=1)
    world = preempting(
        node("n1", gpu=1), node("n2", gpu=2), group, *pods, gang("high", gpu=1, **HIGH)
    )
    assert world.roles("low") == {"a": 1, "z": 1}


def test_nothing_is_evicted_for_a_gang_that_would_still_not_fit():
    running = gang("low", on="n1", gpu=1, **LOW), gang("equal", on="n2", gpu=1, **HIGH)
    assert preempting(nodes(2, gpu=1), *running, gang("high", 2, gpu=1, **HIGH)).evicted == {}


def test_priority_also_applies_where_quota_is_what_is_scarce():
    low, high = (
        gang("low", on="n1", queue="q", gpu=2, **LOW),
        gang("high", queue="q", gpu=2, **HIGH),
    )
    world = preempting(node("n1", gpu=8), queue("q", capability={"gpu": 3}), low, high)
    assert world.running == {"high": 1}


@pytest.mark.parametrize(
    ("starving", "running"), [(True, {"low": 2, "high": 1}), (False, {"high": 3})]
)
def test_only_a_gangs_minimum_preempts_unless_gang_has_no_say_in_that(starving, running):
    low = gang("low", 3, minimum=1, on="n1", gpu=1, **LOW)
    configuration = conf("allocate, preempt", gang={"enableJobStarving": starving})
    high = gang("high", 3, minimum=1, gpu=1, **HIGH)
    assert preempting(node("n1", gpu=3), low, high, conf=configuration).running == running


def test_without_priority_drf_preempts_only_until_the_shares_are_level():
    def world(pods, **drf):
        configuration = conf("allocate, preempt", without=["priority"], drf=drf)
        first = gang("first", 4, minimum=1, on="n1", gpu=1)
        return preempting(node("n1", gpu=4), first, gang("next", pods, gpu=1), conf=configuration)

    assert world(2, enablePreemptable=True).running == {"first": 2, "next": 2}
    assert world(3, enablePreemptable=True).evicted == world(2).evicted == {}


def test_allow_whole_bundle_false_breaks_no_gang():
    configuration = yaml.safe_load(PREEMPT)
    configuration["configurations"] = [
        {"name": "gangpreempt", "arguments": {"allowWholeBundle": False}}
    ]
    objects = node("n1", gpu=1), gang("low", on="n1", gpu=1, **LOW), gang("high", gpu=1, **HIGH)
    assert preempting(*objects, conf=yaml.safe_dump(configuration).encode()).evicted == {}


def test_the_pod_whose_anti_affinity_is_in_the_way_is_the_victim():
    shy = gang("shy", on="n1", spec=apart(selecting(group="high")), gpu=1, **MID)
    world = preempting(
        node("n1", gpu=8), shy, gang("low", on="n1", gpu=1, **LOW), gang("high", gpu=1, **HIGH)
    )
    assert (world.evicted, world.running) == ({"shy": 1}, {"low": 1, "high": 1})


def test_a_gang_that_keeps_together_gets_its_victims_from_one_zone():
    cluster = [node(name, gpu=1, labels={"zone": name[0]}) for name in ("a1", "a2", "b1", "b2")]
    classes = {"a1": LOW, "a2": HIGH, "b1": MID, "b2": MID}
    running = [gang(name, on=name, gpu=1, **each) for name, each in classes.items()]
    high = gang("high", 2, spec=near(selecting("zone", group="high")), gpu=1, **HIGH)
    assert SlowToGo(PRIORITIES, cluster, running, high, conf=PREEMPT).evicted == {"b1": 1, "b2": 1}


def test_a_job_preempts_by_its_templates_and_its_victim_is_told():
    low = job(
        "j", task("w", 2, gpu=1), policies=[{"event": "PodEvicted", "action": "AbortJob"}], **LOW
    )
    world = JobWorld(PRIORITIES, node("n1", gpu=2), low, conf=PREEMPT)
    world.add(job("high", task("a", gpu=1), task("b", after=["a"], gpu=1), **HIGH))
    assert (world.phase, world.tasks("high")) == ("Aborted", {"a": 1, "b": 1})


@pytest.mark.parametrize("rule", ["preempt", "reclaim"])
class TestProtections:
    """Each plugin is in the last tier, where Volcano would not hear it."""

    def evicted(self, rule, *objects, victim=None, claimant=None, without=(), **plugins):
        options = {"queue": "q"} if rule == "reclaim" else {}
        low = gang("low", 2, on="n1", gpu=1, **LOW, **(victim or {}))
        high = gang("high", gpu=1, **HIGH | options | (claimant or {}))
        configuration = conf(f"allocate, {rule}", without=without, **plugins)
        self.world = preempting(
            node("n1", gpu=2), queue("q"), low, high, *objects, conf=configuration
        )
        return self.world.evicted

    def test_conformance_protects_critical_pods(self, rule):
        critical = {"spec": {"priorityClassName": "system-node-critical"}}
        assert self.evicted(rule, victim=critical) == {}
        assert self.evicted(rule, victim=critical, without=["conformance"]) == {"low": 2}

    @pytest.mark.parametrize("where", ["annotations", "labels", "notes"])
    def test_a_pod_or_group_that_is_not_preemptable_is_never_evicted(self, rule, where):
        assert self.evicted(rule, victim={where: NEVER}) == {}
        assert self.evicted(rule, victim={where: dict.fromkeys(NEVER, "True")}) == {"low": 2}

    def test_one_whose_policy_is_never_evicts_no_one(self, rule):
        assert self.evicted(rule, claimant={"spec": {"preemptionPolicy": "Never"}}) == {}
        polite = priority_class("polite", 99, preemptionPolicy="Never")
        assert self.evicted(rule, polite, claimant={"priorityClassName": "polite"}) == {}

    def test_a_cooldown_protects_until_it_ends(self, rule):
        cooling = {"labels": {"volcano.sh/cooldown-time": "10m"}}
        assert self.evicted(rule, victim=cooling) == {"low": 2}
        assert self.evicted(rule, victim=cooling, cdp={}) == {}
        assert (self.world.wait(599).evicted, self.world.wait(2).evicted) == ({}, {"low": 2})

    def test_a_budget_must_cover_the_whole_plan(self, rule):
        assert self.evicted(rule, disruption_budget("low", 1)) == {"low": 2}
        assert self.evicted(rule, disruption_budget("low", minAvailable="50%"), pdb={}) == {}
        self.world.patch(Kind.DISRUPTION_BUDGET, "default/low", spec={"minAvailable": 0})
        assert self.world.evicted == {"low": 2}

    def test_a_pod_under_two_budgets_is_safe(self, rule):
        budgets = [disruption_budget("low", 9, name) for name in "ab"]
        assert self.evicted(rule, budgets, pdb={}) == {}

    def test_a_flag_turns_a_protection_off_for_one_rule(self, rule):
        off = {"enableReclaimable": False}
        evicted = self.evicted(rule, disruption_budget("low", 0), pdb=off)
        assert evicted == ({"low": 2} if rule == "reclaim" else {})


def test_two_plans_in_one_session_do_not_spend_one_disruption_twice():
    low = gang("low", 3, minimum=1, on="n1", gpu=1, **LOW), disruption_budget("low", 1)
    high = [gang(name, gpu=1, **HIGH) for name in "ab"]
    world = SlowToGo(
        PRIORITIES, node("n1", gpu=3), *low, high, conf=conf("allocate, preempt", pdb={})
    )
    assert (world.evicted, world.cause("b").code) == ({"low": 1}, "NodeFit")


@pytest.mark.parametrize("budget", [[], disruption_budget("low", 1)])
def test_one_large_surplus_pod_goes_where_small_ones_would_not_be_enough(budget):
    group = pod_group("low", 1 if budget else 2, phase="Running", **LOW)
    pods = members("low", 1, "large", on="n1", gpu=2), members("low", 2, "small", on="n1", gpu=1)
    objects = node("n1", gpu=4), group, *pods, budget, gang("high", gpu=2, **HIGH)
    assert preempting(*objects, conf=conf("allocate, preempt", pdb={})).roles("low") == {"small": 2}


def test_of_two_zones_that_would_do_the_one_with_the_lesser_victims_is_cleared():
    cluster = [node(name, gpu=1, labels={"zone": name[0]}) for name in ("a1", "a2", "b1", "b2")]
    running = [
        gang(n, on=n, gpu=1, **(MID if n == "a2" else LOW)) for n in ("a1", "a2", "b1", "b2")
    ]
    high = gang("high", 2, spec=near(selecting("zone", group="high")), gpu=1, **HIGH)
    assert preempting(cluster, running, high).evicted == {"b1": 1, "b2": 1}


def test_the_pod_that_a_gang_must_be_near_is_not_its_victim():
    running = gang("low", on="n1", gpu=1, **LOW), gang("mid", on="n1", gpu=1, **MID)
    high = gang("high", spec=near(selecting(group="low")), gpu=1, **HIGH)
    world = SlowToGo(PRIORITIES, node("n1", gpu=2), *running, high, conf=PREEMPT)
    assert world.evicted == {"mid": 1}


def test_a_lesser_groups_reservation_does_not_keep_a_higher_one_out():
    lesser = pod_group("low", reserves={"gpu": 8}, phase="Inqueue", **LOW)
    objects = node("n1", gpu=8), lesser, gang("high", gpu=3, **HIGH)
    assert (preempting(*objects).running, preempting(*objects, conf=conf()).running) == (
        {"high": 1},
        {},
    )


def test_two_gangs_do_not_both_evict_for_one_volume():
    disks = local_disks(), volume("anywhere"), claim("a"), claim("b")
    running = [gang(name, on=name, gpu=1, **LOW) for name in ("n1", "n2")]
    high = [gang(name, spec=using(name), gpu=1, **HIGH) for name in "ab"]
    assert sum(preempting(nodes(2, gpu=1), *disks, running, high).evicted.values()) == 1


def test_the_cause_says_when_eviction_was_considered_in_vain():
    def cause(**options):
        running = gang("old", on="n1", gpu=1, annotations=NEVER, **options)
        return preempting(node("n1", gpu=1), running, gang("high", gpu=1, **HIGH)).cause("high")

    assert ["or are protected" in each.message for each in (cause(**LOW), cause(**HIGH))] == [
        True,
        False,
    ]
