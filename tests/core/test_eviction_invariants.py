"""Seeded, crowded clusters with every protection in play. The checks read the cluster's objects."""

import random
from collections import Counter
from itertools import count

import yaml

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import key_of
from tests.support import builders as b
from tests.support.eviction import HIGH, LOW, MID, PRIORITIES, SlowToGo
from tests.support.invariants import records, requested
from tests.support.properties import exercised


class Crowd:
    def __init__(self, seed, *, plain=False):
        """A `plain` one has no rules, limits or gathering, so arithmetic can judge a fit."""
        self.random = random.Random(seed)
        self._plain = plain
        self._serial = count()
        self._free = {
            f"n{i}": self.random.choice([2, 4, 8]) for i in range(self.random.randint(2, 5))
        }
        self._gpus = sum(self._free.values())

    def maybe(self, chance, **options):
        return options if self.random.random() < chance else {}

    def world(self):
        plugins = {"pdb": {}, "cdp": {}}
        first = self.random.choice(["enqueue, allocate", "allocate"])
        actions = ", ".join([first, *self.random.sample(["reclaim", "preempt"], 2)])
        configure = self.random.choice([b.conf, b.by_capacity])
        cluster = [
            b.node(name, gpu=gpus, cpu=2 * gpus, labels={"zone": self.random.choice("xy")})
            for name, gpus in self._free.items()
        ]
        below = {} if self._plain else self.maybe(0.4, parent="org")
        queues = [
            b.queue("org"),
            self.queue("a", **below),
            self.queue("b", **below),
            self.queue("c"),
        ]
        running = [self.running() for _ in range(12)]
        configuration = yaml.safe_load(configure(actions, **plugins))
        arguments = {"name": "allocate", "arguments": {"gather": not self._plain}}
        text = yaml.safe_dump(configuration | {"configurations": [arguments]}).encode()
        return SlowToGo(PRIORITIES, cluster, queues, running, conf=text)

    def queue(self, name, **spec):
        share = self.random.randint(1, max(self._gpus // 3, 1))
        if not self._plain:
            spec |= self.maybe(0.25, guarantee={"gpu": self.random.randint(1, share)})
        spec |= self.maybe(0.1, reclaimable=False)
        spec |= {} if self._plain else self.maybe(0.2, capability={"gpu": 2 * share})
        return b.queue(name, weight=self.random.randint(1, 3), deserved={"gpu": share}, **spec)

    def running(self):
        name, gpus, on = f"old{next(self._serial)}", self.random.choice([1, 1, 2]), []
        for _ in range(self.random.randint(1, 4)):
            if roomy := [node for node, free in self._free.items() if free >= gpus]:
                on.append(self.random.choice(roomy))
                self._free[on[-1]] -= gpus
        if not on:
            return []
        options = self.maybe(0.08, annotations={"volcano.sh/preemptable": "false"})
        options |= self.maybe(0.08, labels={"volcano.sh/cooldown-time": "1h"})
        options |= self.maybe(0.05, spec={"priorityClassName": "system-node-critical"})
        options |= self.random.choice([LOW, LOW, MID]) | {"queue": self.random.choice("aaabbc")}
        gang = b.gang(
            name,
            len(on),
            minimum=self.random.randint(1, len(on)),
            on=on,
            gpu=gpus,
            cpu=1,
            **options,
        )
        return gang + [b.disruption_budget(name, self.random.randint(0, 2))] * (
            self.random.random() < 0.2
        )

    def arrival(self):
        name, pods = f"new{next(self._serial)}", self.random.randint(1, 3)
        options = self.random.choice([MID, HIGH, HIGH]) | {"queue": self.random.choice("abcc")}
        wants = {"gpu": self.random.choice([1, 1, 2, 4]), "cpu": self.random.randint(1, 3)}
        if self._plain:
            return b.gang(name, pods, **options, **wants)
        own = b.selecting("zone", group=name)
        rules = [None, None, b.near(own), b.apart(b.selecting(group=name)), b.spread(own)]
        gang = b.gang(
            name,
            pods,
            minimum=self.random.randint(1, pods),
            spec=self.random.choice(rules),
            **options,
            **wants,
        )
        return gang + b.members(name, self.random.randint(0, 1), "extra", gpu=1)


class Round:
    """One gang arrives at a cluster that is at rest. Its victims have yet to terminate."""

    def __init__(self, world, arrival):
        self.world, self.known = world, set(world.report.evictions)
        self.before = {pod.key: pod for pod in records(world.cluster, Kind.POD)}
        self.budgets = {
            each.key: each.allowed for each in records(world.cluster, Kind.DISRUPTION_BUDGET)
        }
        self.group = key_of(arrival[0])
        world.add(arrival)
        self.evictions = [e for key, e in world.report.evictions.items() if key not in self.known]
        self.pods = {pod.key: pod for pod in records(world.cluster, Kind.POD)}
        self.groups = {group.key: group for group in records(world.cluster, Kind.POD_GROUP)}
        self.victims = [self.pods[key] for each in self.evictions for key in each.pods]

    def staying(self, *, but=()):
        return [
            pod
            for pod in self.pods.values()
            if pod.takes_room and (not pod.deleting or pod.key in but)
        ]

    def held_by(self, queue, pods):
        return requested(pod for pod in pods if self.groups[pod.group].queue == queue)[GPU]


def rounds(seed, **options):
    crowd = Crowd(seed, **options)
    world = crowd.world().come_to_rest()
    for _ in range(4):
        yield Round(world, crowd.arrival())
        world.come_to_rest()


@exercised(at_least=0.5)
def test_every_eviction_lets_its_gang_start_unless_reclaim_would_take_it_at_once(seed):
    for each in rounds(seed):
        world, waiting = each.world, len(each.world.cluster.bound)
        pipelined = {pod.key for pod in each.pods.values() if pod.nominated and not pod.node}
        assert {e.for_group for e in each.evictions} <= {each.pods[key].group for key in pipelined}
        for key in pipelined - set(world.let_go().cluster.bound[waiting:]):
            figures = world.queue(each.groups[each.pods[key].group].queue)
            assert "reclaim" in world.policy.actions
            assert figures.allocated[GPU] >= figures.deserved[GPU]
        yield from each.evictions


@exercised(at_least=0.5)
def test_sparing_any_one_victim_would_not_let_the_gang_start(seed):
    for each in rounds(seed, plain=True):
        own = [pod for pod in each.pods.values() if pod.group == each.group]
        others_wait = any(p.nominated and not p.node for p in each.pods.values() if p not in own)
        if others_wait:
            continue  # then more than the nodes' room is in its way

        def fits(spared, each=each, own=own):
            staying, slots = each.staying(but=spared), 0
            for node in records(each.world.cluster, Kind.NODE):
                used = requested(
                    pod
                    for pod in staying
                    if pod.node == node.key and pod.key in each.before and each.before[pod.key].node
                )
                slots += min(
                    (node.allocatable[r] - used[r]) // a for r, a in own[0].shape.requests.items()
                )
            return slots >= len(own)

        for eviction in each.evictions:
            assert fits(())
            for spared in [eviction.pods] if eviction.whole else [[key] for key in eviction.pods]:
                assert not fits(spared)
            yield


@exercised(at_least=0.5)
def test_no_protection_is_broken_and_no_gang_is_left_below_its_minimum(seed):
    for each in rounds(seed):
        assert all(p.preemptable and not p.critical and not p.cooldown for p in each.victims)
        left = Counter(pod.group for pod in each.staying())
        for group, lost in Counter(pod.group for pod in each.victims).items():
            assert lost <= each.budgets.get(group, lost)
            assert left[group] == 0 or left[group] >= each.groups[group].min_member
            yield


@exercised(at_least=0.2)
def test_each_rule_takes_only_from_those_that_it_may(seed):
    for each in rounds(seed):
        world, queues = each.world, {q.key: q for q in records(each.world.cluster, Kind.QUEUE)}
        for eviction in each.evictions:
            loser, winner = (
                world.report.groups[key] for key in (eviction.group, eviction.for_group)
            )
            assert (loser.queue == winner.queue) == (eviction.rule == "preempt")
            assert loser.priority < winner.priority or eviction.rule == "reclaim"
        for name in {e.queue for e in each.evictions if e.rule == "reclaim"}:
            preempted = [k for e in each.evictions if e.rule == "preempt" for k in e.pods]
            pipelined = requested_by_nominees(each, name)
            left = each.held_by(name, each.staying(but=preempted)) + pipelined
            assert queues[name].reclaimable
            assert left >= world.queue(name).guarantee.get(GPU, 0)
            figures = world.queue(name)
            assert any(
                figures.allocated[r] + pipelined > due
                for r, due in figures.deserved.items()
                if r in figures.allocated
            )
            yield


def requested_by_nominees(each, queue):
    nominees = (p for p in each.pods.values() if p.nominated and not p.node)
    return sum(p.shape.requests[GPU] for p in nominees if each.groups[p.group].queue == queue)


@exercised(at_least=0.5)
def test_a_cluster_with_no_arrivals_comes_to_rest(seed):
    *_, last = rounds(seed)
    world = last.world.live(100 * b.HOUR)  # past every cooldown, respite and long wait
    evicted = world.evicted
    assert world.live(1000 * b.HOUR).evicted == evicted
    assert world.restart().evicted == {}
    assert world.state.nominations == world.state.eviction_plans == []
    yield from evicted


def test_the_seeded_clusters_do_evict_in_every_way():
    seen = {
        (e.rule, e.whole) for seed in range(25) for each in rounds(seed) for e in each.evictions
    }
    assert len(seen) == 4


@exercised(at_least=0.5)
def test_no_pod_is_started_and_evicted_in_one_instant(seed):
    for each in rounds(seed):
        assert [pod.key for pod in each.victims if not each.before.get(pod.key, pod).node] == []
        assert {pod.key for pod in each.victims} <= each.before.keys()
        yield from each.evictions


def test_room_is_not_lent_to_a_pod_that_the_same_session_would_evict():
    running = b.gang("old", on="n1", gpu=2, **LOW)
    arrivals = b.gang("small", gpu=2, **LOW) + b.gang("urgent", gpu=4, **HIGH)
    world = SlowToGo(
        PRIORITIES, b.node("n1", gpu=4), running, arrivals, conf=b.conf("allocate, preempt")
    )
    assert (world.evicted, world.let_go().cluster.bound) == ({"old": 1}, ["default/urgent-w-0"])


def test_nor_to_one_that_a_job_would_evict_as_soon_as_it_has_its_pods():
    running, small = b.gang("old", on="n1", gpu=2, **LOW), b.gang("small", gpu=2, **LOW)
    urgent = b.job("urgent", b.task("w", gpu=4), **HIGH)
    world = SlowToGo(
        PRIORITIES, b.node("n1", gpu=4), running, small, urgent, conf=b.conf("allocate, preempt")
    )
    assert (world.evicted, world.let_go().cluster.bound) == ({"old": 1}, ["default/urgent-w-0"])
