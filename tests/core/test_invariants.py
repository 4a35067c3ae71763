"""Seeded random clusters, changed at random.

`World` itself checks that no bind overfills a node, and that the state equals one rebuilt.
"""

import random
from collections import Counter
from itertools import count

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from scheduler_core.objects.amounts import to_numbers
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import key_of
from scheduler_core.placement.node_view import NodeView
from tests.support import builders as b
from tests.support.invariants import records, requested
from tests.support.jobs import SlowKubelets
from tests.support.world import World

seeds = st.integers(0, 2**32)
RESOURCES = ("cpu", "nvidia.com/gpu")


class Dice:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.serial = count()
        self.leaves = ["a", "b", "c", "default"]

    def maybe(self, chance, **options):
        return options if self.random.random() < chance else {}

    def amounts(self, most, least=1):
        names = self.random.sample(["cpu", "gpu"], self.random.randint(1, 2))
        return {name: self.random.randint(least, most) for name in names}

    def node(self):
        return b.node(
            f"n{next(self.serial)}",
            cpu=self.random.choice([4, 8, 16]),
            gpu=self.random.choice([0, 4, 8]),
            pods=self.random.choice([4, 110]),
            labels={"zone": self.random.choice("xy")},
            **self.maybe(0.15, taints=[b.taint("k")]),
            **self.maybe(0.1, cordoned=True),
        )

    def queue(self, name, **spec):
        spec |= self.maybe(0.4, capability=self.amounts(16, least=0))
        spec |= self.maybe(0.3, guarantee=self.amounts(10))
        return b.queue(name, weight=self.random.randint(1, 4), **spec)

    def group(self):
        name, pods, roles = f"g{next(self.serial)}", [], {}
        for role in self.random.sample(["p", "q"], self.random.randint(1, 2)):
            spec = self.maybe(0.2, nodeSelector={"zone": "x"})
            spec |= self.maybe(0.3, tolerations=[{"key": "k", "operator": "Exists"}])
            number, wants = self.random.randint(1, 4), self.maybe(0.9, **self.amounts(4))
            pods += b.members(name, number, role, spec=spec, **wants)
            roles |= self.maybe(0.3, **{role: self.random.randint(0, number)})
        group = b.pod_group(
            name,
            self.random.randint(max(sum(roles.values()), 1), len(pods)),
            queue=self.random.choice(self.leaves),
            age=self.random.choice([0, 5, 60, 50 * b.HOUR]),
            minTaskMember=roles,
            **self.maybe(0.6, reserves=self.amounts(6)),
        )
        return [group, *pods[: 0 if self.random.random() < 0.1 else None]]

    def cluster(self):
        below = self.maybe(0.4, parent="org")
        queues = [self.queue("org"), self.queue("a", **below), self.queue("b", **below)]
        return list(
            b.flatten(
                [
                    [self.node() for _ in range(self.random.randint(1, 5))],
                    [*queues, self.queue("c")],
                    [self.group() for _ in range(self.random.randint(2, 10))],
                ]
            )
        )

    def change(self, world):
        def any_of(kind):
            return key_of(self.random.choice(world.cluster.items(kind)))

        kinds = (Kind.POD, Kind.POD_GROUP, Kind.NODE)
        match self.random.randrange(8) if all(map(world.cluster.items, kinds)) else 0:
            case 0:
                world.add(self.node(), self.group())
            case 1 | 2:
                world.add(self.group())
            case 3:
                world.finish(any_of(Kind.POD_GROUP).partition("/")[2])
            case 4:
                world.delete(kind := self.random.choice(kinds), any_of(kind))
            case 5:
                world.patch(
                    Kind.NODE, any_of(Kind.NODE), spec={"unschedulable": self.random.random() < 0.5}
                )
            case 6:
                name = self.random.choice("abc")
                spec = self.queue(name, parent=self.random.choice(["org", None]))["spec"]
                world.patch(Kind.QUEUE, name, spec=spec)
            case 7:
                world.wait(self.random.choice([60, 700]))


def history(seed, dice=Dice):
    """The world after each change, with the pods that the change led to being bound."""
    dice = dice(seed)
    world = World(dice.cluster())
    for _ in range(6):
        pods = {pod.key: pod for pod in records(world.cluster, Kind.POD)}
        yield world, [pods[key] for key in world.cluster.bound]
        world.cluster.bound.clear()
        dice.change(world)


@given(seeds)
def test_no_gang_is_ever_left_half_placed(seed):
    for world, bound in history(seed):
        pods = records(world.cluster, Kind.POD)
        for group in records(world.cluster, Kind.POD_GROUP):
            if any(pod.group == group.key for pod in bound):
                own = (pod for pod in pods if pod.group == group.key)
                placed = Counter(pod.role for pod in own if pod.node or pod.phase == "Succeeded")
                assert placed.total() >= group.min_member
                assert placed >= Counter(group.min_roles)


@given(seeds)
def test_no_placement_takes_a_queue_above_its_ceiling(seed):
    for world, bound in history(seed):
        queues = {queue.key: queue for queue in records(world.cluster, Kind.QUEUE)}
        within = {
            group.key: {group.queue, queues[group.queue].parent} - {""}
            for group in records(world.cluster, Kind.POD_GROUP)
        }
        pods = records(world.cluster, Kind.POD)
        for pod in bound:
            for name in within[pod.group]:
                held = requested(each for each in pods if name in within.get(each.group, ()))
                for resource in pod.shape.requests.keys() & RESOURCES:
                    assert held[resource] <= queues[name].capability.get(resource, held[resource])
                    assert to_numbers(held)[resource] <= world.queue(name).ceiling[resource]


@given(seeds)
def test_deserved_sums_to_no_more_than_the_total(seed):
    for world, _ in history(seed):
        for resource in RESOURCES:
            leaves = [world.queue(name).deserved.get(resource, 0) for name in Dice(0).leaves]
            assert sum(leaves) <= world.report.totals.total.get(resource, 0) + 1e-9


@given(seeds)
def test_at_rest_every_waiting_group_has_a_cause(seed):
    for world, _ in history(seed):
        for group in filter(None, world.report.groups.values()):
            waits = group.phase in ("Pending", "Inqueue") or world.state.groups[group.key].waiting
            assert group.cause or not waits, group


@given(seeds)
def test_repaired_scores_equal_scores_computed_afresh(seed):
    for world, _ in history(seed):
        kept, fresh = (
            world.simulation.scheduler.session.nodes,
            NodeView(world.state.nodes, world.policy),
        )
        for shape in {pod.shape for pod in world.state.pods.values()}:
            scores = [floor.placer.by_score.scores(shape) for floor in (kept, fresh)]
            assert np.array_equal(*scores)


@given(seeds)
@example(715971435)  # the moment at which a gang's nodes were chosen depended on that order
def test_equal_input_gives_equal_output_in_whatever_order_it_arrives(seed):
    objects = Dice(seed).cluster()
    first, second = World(objects), World(random.Random(seed).sample(objects, len(objects)))
    assert first.cluster.bound == second.cluster.bound
    placed = [{key: pod.node for key, pod in world.state.pods.items()} for world in (first, second)]
    assert placed[0] == placed[1]
    assert first.report.groups == second.report.groups


@given(seeds)
def test_a_job_with_stages_that_starts_gets_its_whole_minimum_whatever_arrives_meanwhile(seed):
    dice = Dice(seed)
    world = SlowKubelets(dice.cluster())
    for name in ("x", "y"):
        first = b.task("a", 3, minimum=dice.random.randint(1, 2), **dice.amounts(2))
        second = b.task("b", 2, after=["a"], minimum=1, **dice.amounts(3))
        world.add(b.job(name, first, second, queue=dice.random.choice(dice.leaves)), dice.group())
    for name in filter(world.tasks, ("x", "y")):
        bound = [
            pod["metadata"]["name"] for pod in world.own_pods(name) if "nodeName" in pod["spec"]
        ]
        assert world.add(dice.group()).ready(*bound).tasks(name).get("b", 0) >= 1
