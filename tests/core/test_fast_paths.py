"""Each short cut gives the placements that the plain way gives."""

import random
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from scheduler_core.controllers.jobs.own_pods import TaskPods
from scheduler_core.framework.request import GangRequest, Minimum
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import read_pod
from scheduler_core.placement.node_view import NodeView
from scheduler_core.reporting import group_pods
from scheduler_core.reporting.report import Code
from scheduler_core.state import pod_summaries
from scheduler_core.state.groups import Group
from tests.core.test_invariants import Dice, history
from tests.support.builders import (
    NOW,
    apart,
    conf,
    gang,
    job,
    node,
    nodes,
    on,
    pod,
    queue,
    selecting,
    task,
)
from tests.support.histories import History, HistoryWithQuotas, HistoryWithTopology
from tests.support.jobs import JobWorld
from tests.support.uncached import uncached
from tests.support.world import World

seeds = st.integers(0, 2**32)


@given(seeds)
def test_like_pods_placed_at_once_go_where_they_would_one_by_one(seed):
    dice = random.Random(seed)
    weights = {
        f"{name}.weight": dice.randint(0, 3) for name in ("leastrequested", "balancedresource")
    }
    machines = [
        node(f"n{i}", cpu=dice.choice([8, 16, 64]), gpu=dice.choice([4, 8])) for i in range(9)
    ]
    used = [
        pod(f"p{i}", on=f"n{dice.randrange(9)}", cpu=dice.randint(0, 3), memory="50Gi")
        for i in range(6)
    ]
    wants = {
        "cpu": dice.randint(0, 5),
        "gpu": dice.randint(0, 2),
        "memory": f"{dice.randint(0, 99)}Gi",
    }
    configuration = conf("enqueue", nodeorder={"arguments": weights})
    world = World(machines, used, gang("g", 40, **wants), conf=configuration)
    placer = world.simulation.scheduler.look(NOW).nodes.placer
    for _ in range(8):
        request = GangRequest(world.state.groups["default/g"].waiting, Minimum(dice.randint(1, 40)))
        held = {
            row: {"cpu": dice.randint(1, 9000)} for row in dice.sample(range(9), dice.randint(0, 4))
        }
        with patch.object(GangRequest, "plain_pod_set", None):
            one_by_one = placer.place_gang(request, {}, held)
        assert placer.place_gang(request, {}, held) == one_by_one


@pytest.fixture(params=["by cohort", "by turns"])
def rivals(request, monkeypatch):
    """On 10 cores the small one's queue deserves its 4 only if `a` demands 1, and not 4."""
    if request.param == "by turns":
        monkeypatch.setattr(Group, "is_plain", False)
    return [
        [queue(name) for name in "abc"],
        gang("large", queue="b", cpu=7, reserves=None),
        gang("small", queue="c", cpu=4, reserves=None),
    ]


def test_a_reservation_that_lapses_on_admission_wins_its_queue_no_share(rivals):
    nowhere = {"nodeSelector": {"no": "such"}}
    hopeless = gang("hopeless", queue="a", cpu=1, reserves={"cpu": 4}, spec=nowhere)
    assert World(node("n", cpu=10), rivals, hopeless).running == {"small": 1}


def test_a_lapsed_reservation_counts_towards_shares_as_soon_as_it_is_admitted_again(rivals):
    lapsed = gang("lapsed", queue="a", cpu=1, reserves={"cpu": 4}, phase="Inqueue")
    world = World(node("tiny", cpu=0), rivals, lapsed)
    assert world.add(node("n", cpu=10)).running == {"lapsed": 1, "large": 1}


class Triplets(Dice):
    """Its groups come three alike, and often to a cluster that has room for all."""

    def group(self):
        seed, groups = self.random.random(), []
        for _ in range(3):
            self.random.seed(seed)
            groups += super().group()
        return groups

    def cluster(self):
        roomy = node("roomy", cpu=256, gpu=256, labels={"zone": "x"})
        return super().cluster() + [roomy] * self.random.randint(0, 1)


@given(seeds, st.sampled_from([Dice, Triplets]))
def test_clusters_fare_the_same_with_every_short_cut_turned_off(seed, dice):
    def placements():
        return [
            ({key: pod.node for key, pod in world.state.pods.items()}, world.report.groups)
            for world, _ in history(seed, dice)
        ]

    with uncached():
        plain = placements()
    assert placements() == plain


@settings(max_examples=settings.default.max_examples // 2)
@given(seeds)
def test_so_do_histories_with_jobs_stages_affinity_volumes_run_times_and_eviction(seed):
    decides_the_same_without_short_cuts(History, seed)


@pytest.mark.parametrize(
    "seed", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 40))]
)
def test_so_do_histories_with_gpu_models_owners_and_budgets(seed):
    decides_the_same_without_short_cuts(HistoryWithQuotas, seed)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 30))]
)
def test_so_do_histories_with_network_topology(seed):
    decides_the_same_without_short_cuts(HistoryWithTopology, seed)


def decides_the_same_without_short_cuts(kind, seed):
    with uncached():
        plain = list(kind(seed).decisions())
    for cached, expected in zip(kind(seed).decisions(), plain, strict=True):
        # Behind an older group that is just like it, a group is given that one's cause.
        behind = {name for name, cause in expected["causes"].items() if "first in, first" in cause}
        for name in behind & cached["causes"].keys():
            cached["causes"][name] = expected["causes"][name]
        assert cached == expected


def test_those_histories_evict_gather_and_wait_for_stages_and_volumes():
    steps = [step for seed in range(20, 32) for step in History(seed).decisions()]
    assert {each[0] for step in steps for each in step["evictions"]} == {"preempt", "reclaim"}
    assert any(step["held"] for step in steps)
    causes = " ".join(cause for step in steps for cause in step["causes"].values())
    assert ("first in, first out" in causes, "volume" in causes) == (True, True)


@settings(max_examples=settings.default.max_examples // 4)
@given(seeds)
def test_summaries_that_follow_each_pod_give_the_reports_that_fresh_ones_give(seed):
    def reports():
        history = History(seed)
        return [
            (history.world.report.groups, history.world.report.jobs) for _ in history.decisions()
        ]

    with patch.object(pod_summaries, "_FEWEST_PODS", 0):
        followed = reports()
    assert followed == reports()


def test_a_large_job_is_counted_and_restarted_from_its_kept_summary():
    failing = job("j", task("w", 6, cpu=1), minAvailable=2, policies=on("PodFailed", "RestartJob"))
    with patch.object(pod_summaries, "_FEWEST_PODS", 3), patch.object(group_pods, "_MOST_NAMES", 2):
        world = JobWorld(node("n"), failing).end("j-w-4")
        assert (world.job_status()["running"], world.job_status()["succeeded"]) == (5, 1)
        assert world.job_group().nodes["n"]["cpu"] == 5
        world.edit(job("j", task("w", 8, cpu=1), minAvailable=2)).end("j-w-7", code=1)
        assert (world.job_status()["retryCount"], world.tasks()) == (1, {"w": 8})
        assert world.job_group().pod_names == ["j-w-0", "j-w-1"]


@given(seeds)
def test_pods_that_share_an_index_count_once_in_whatever_order_they_come_and_go(seed):
    dice, sample = random.Random(seed), read_pod(pod("p"))
    followed, present = TaskPods(), {}
    for _ in range(30):
        key = dice.choice("abcde")
        if old := present.pop(key, None):
            followed.count(old, -1)
        else:
            phase = dice.choice(["Pending", "Running", "Failed"])
            present[key] = replace(sample, key=key, index=dice.randrange(2), phase=phase)
            followed.count(present[key], 1)
        last = {each.index: each for _, each in sorted(present.items())}
        assert followed.by_index == last
        assert followed.phases == Counter(each.phase for each in last.values())


def test_gangs_that_each_keep_their_own_pods_apart_share_one_trial_on_empty_nodes():
    gangs = [gang(name, 2, spec=apart(selecting(group=name)), cpu=1) for name in "abc"]
    with patch.object(
        NodeView, "_try_empty", autospec=True, side_effect=NodeView._try_empty
    ) as try_:
        assert World(nodes(2), gangs).running == {"a": 2, "b": 2, "c": 2}
    assert try_.call_count == 1


def test_but_not_with_one_whose_rule_is_about_a_daemon_set():
    agent = pod("agent", on="n1", spec={"schedulerName": "other"}, labels={"group": "b"})
    agent["metadata"]["ownerReferences"] = [Kind.DAEMON_SET.owner("agent", "uid")]
    gangs = [gang(name, 2, spec=apart(selecting(group=name)), cpu=1) for name in "ab"]
    world = World(nodes(2), agent, gangs)
    assert (world.running, world.cause("b").code) == ({"a": 2}, Code.NEVER_FITS)


def test_a_large_node_that_a_gang_does_not_fit_does_not_make_it_a_gang_of_one_node():
    wants = {"gpu": 1, "cpu": 6}
    world = World(nodes(2, gpu=8, cpu=8), node("cpus", gpu=0, cpu=99), gang("busy", 2, **wants))
    group = world.add(gang("g", 2, **wants)).state.groups["default/g"]
    assert world.simulation.scheduler.look(NOW).feasibility(group).fewest_nodes == 2
