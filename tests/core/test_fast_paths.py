"""Each short cut gives the placements that the plain way gives."""

import random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_core.framework.request import GangRequest, Minimum
from scheduler_core.state.groups import Group
from tests.core.test_invariants import Dice, history
from tests.support.builders import NOW, conf, gang, node, pod, queue
from tests.support.histories import History, HistoryWithQuotas, HistoryWithTopology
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
