"""Seeded properties of network topology and sub-groups."""

import random
from collections import defaultdict
from itertools import combinations_with_replacement

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.topology import PARTITION_KEY
from scheduler_core.objects.wire import dig
from tests.support.builders import conf, node, pod, pod_group
from tests.support.histories import HistoryWithTopology
from tests.support.network import discovery
from tests.support.properties import exercised
from tests.support.world import World

LABELS = {1: "rack", 2: "block"}


def units_of(world):
    """By workload and partition, where None is the whole: the pods that have started."""
    units = defaultdict(list)
    for each in world.cluster.items(Kind.POD):
        if "nodeName" in each["spec"] and "deletionTimestamp" not in each["metadata"]:
            name = each["metadata"]["name"].partition("-")[0]
            for partition in {None, dig(each, "metadata", "labels", PARTITION_KEY)}:
                units[name, partition].append(each)
    return units


@exercised(at_least=5)
def test_no_hard_unit_spans_domains_and_no_sub_group_is_split(seed):
    history = HistoryWithTopology(seed)
    for _ in history.decisions():
        world = history.world
        for (name, partition), pods in units_of(world).items():
            running = [each for each in pods if each["status"]["phase"] == "Running"]
            topology = history.limits.get(name, (None, None))[partition is not None]
            if label := LABELS.get((topology or {}).get("highestTierAllowed")):
                nodes = (world.cluster.get(Kind.NODE, each["spec"]["nodeName"]) for each in running)
                assert len({each["metadata"]["labels"][label] for each in nodes}) <= 1, name
                yield
            # Eviction takes no pod that has finished, so only then may fewer be left.
            if partition and len(running) == len(pods) and name not in history.has_lost_a_pod:
                assert len(pods) == history.sizes[name], name
                yield


@exercised(at_least=1)
def test_brute_force_agrees_on_whether_a_gang_of_like_pods_fits(seed):
    dice = random.Random(seed)
    places = [dice.choice(["xp", "xq", "yr", "ys"]) for _ in range(dice.randint(2, 6))]
    free, gpus = [dice.randint(0, 4) for _ in places], dice.randint(1, 2)
    parts, size = dice.randint(1, 3), dice.randint(1, 3)
    outer, inner = dice.choice([1, 2, 3]), dice.choice([1, 1, 2, 3])

    def is_within(tier, chosen):
        return len({places[i][: 3 - tier] for i in chosen}) == 1

    ways = [
        w for w in combinations_with_replacement(range(len(places)), size) if is_within(inner, w)
    ]
    gangs = (sum(each, ()) for each in combinations_with_replacement(ways, parts))
    fits = any(
        is_within(outer, each) and all(each.count(i) * gpus <= free[i] for i in each)
        for each in gangs
    )

    limit = {"networkTopology": {"highestTierAllowed": inner}}
    policy = {"name": "p", "subGroupSize": size, "matchLabelKeys": ["part"]} | limit
    spec = {"subGroupPolicy": [policy]} if inner < 3 else {}
    world = World(
        [node(f"n{i}", labels={"block": p[0], "rack": p[1]}, gpu=4) for i, p in enumerate(places)],
        [
            pod(f"other{i}", on=f"n{i}", spec={"schedulerName": "x"}, gpu=4 - n)
            for i, n in enumerate(free)
        ],
        discovery("block", "rack"),
        pod_group("g", parts * size, networkTopology={"highestTierAllowed": outer}, **spec),
        [
            pod(f"g-{i}", "g", labels={"part": str(i // size)}, gpu=gpus)
            for i in range(parts * size)
        ],
        conf=conf("allocate"),
    )
    assert world.running == ({"g": parts * size} if fits else {})
    assert fits or world.cause("g")
    yield
