"""Clears nodes for one try at a gang: for each pod, the node whose victims cost the least."""

import heapq
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto

import numpy as np

from scheduler_core.objects.amounts import Amounts, Tally
from scheduler_core.objects.constraints import Term
from scheduler_core.objects.device_use import SOME_DEVICES
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.devices.amounts import OnNode
from scheduler_core.placement.filters import NO_FIT
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.statement import Statement
from scheduler_core.preemption.candidates import UNKNOWN_COST, Candidates, Cost, Heap
from scheduler_core.preemption.device_victims import as_charged, ways_to_clear
from scheduler_core.preemption.victims import Victim, VictimSet
from scheduler_core.state.columns import Mask
from scheduler_core.state.queues import QueueInfo


class Tactic(Enum):
    """A greedy way to take victims. Each is tried only if those before it found no plan.

    One is not enough. Taking a small victim can bring a queue back to its deserved, and so shield
    a large victim that alone would have made the room.
    """

    TEST_EACH = auto()  # the victim policy must allow each victim as it is taken
    TEST_AFTERWARDS = auto()  # it judges only the finished plan
    LARGEST_FIRST = auto()


class VictimSearch:
    """Takes victims, and leaves them evicted on `statement`."""

    def __init__(
        self,
        candidates: Candidates,
        statement: Statement,
        reserved: Reserved,
        tactic: Tactic,
        shapes: Iterable[Shape],
        claims: Collection[str] = (),
    ) -> None:
        """`shapes` are those of the gang's pods, none of which may be placed yet.

        `claims` are the keys of those that they share. A pod that has one is no victim, since its
        devices and their charges would only pass to the gang.
        """
        self._claims = claims
        self.candidates = candidates
        self.victim_set = VictimSet(candidates.pool)
        self.statement = statement
        self.reserved = reserved
        self._tactic = tactic
        self._session = candidates.pool.session
        self._scorer = self._session.nodes.placer.by_score
        self._resources = self._session.nodes.filters.resources
        self._contested: set[str] = set()  # the resources that victims have been taken for
        # Victims that the policy has refused. What a queue has borrowed only falls during a
        # search, so it would refuse like ones again.
        self._refused: set[Hashable] = set()
        self._affinities: set[Term] = set()  # the gang needs the pods that these are about
        self._heaps: dict[Shape, Heap] = {}
        self._barred: dict[Shape, Heap] = {}  # nodes that the next placement may open
        self._outside: dict[Shape, Heap] = {}  # nodes that another sub-group's domain may have
        self._masks: dict[Shape, Mask | None] = {}
        for shape in shapes:
            self._add_heap(shape)

    def _add_heap(self, shape: Shape) -> None:
        heap = self.candidates.heap(shape)
        # The first tactic may have failed by evicting a pod that the gang must be near.
        if self._tactic is not Tactic.TEST_EACH:
            self._affinities.update(term for term in shape.constraints.terms if term.attracts)
        if self._tactic is Tactic.LARGEST_FIRST or shape.tags:  # the kept costs are no lower bound
            heap = sorted((UNKNOWN_COST, row) for _, row in heap)
        self._heaps[shape], self._barred[shape], self._outside[shape] = heap, [], []

    def clear_a_node(self, shape: Shape, mask: Mask | None) -> int | None:
        """Evict the cheapest victims that make room for one such pod, and return their node.

        Costs on the heap are lower bounds. A node whose cost has risen goes back on it.
        """
        if shape not in self._heaps:  # the pods before it have changed which devices it wants
            self._add_heap(shape)
        heap, barred = self._heaps[shape], self._barred[shape]
        allowed = self._scorer.inter_pod_mask(shape) if shape.tags else None
        free = self._scorer.room.free
        if self._outside[shape] and not np.array_equal(mask, self._masks[shape]):  # type: ignore[arg-type]
            barred += self._outside[shape]
            self._outside[shape] = []
        self._masks[shape] = mask
        while barred:
            heapq.heappush(heap, barred.pop())
        while heap:
            known, row = entry = heapq.heappop(heap)
            if mask is not None and not mask[row]:
                self._outside[shape].append(entry)
                continue
            lacking = self._resources.shortfall(shape, free, row, self.reserved.get(row, {}))
            if allowed is not None and not allowed[row]:
                if not (obstacles := self._obstacles(shape, row)):
                    barred.append(entry)
                    continue
                lacking |= obstacles
            if not (victims := self._cheapest_for(shape, row, lacking)):
                continue
            if (cost := self._cost(victims)) > known:
                heapq.heappush(heap, (cost, row))
                continue
            self._contested.update(as_charged(lacking, shape))
            for victim in victims:
                self._take(victim)
            heapq.heappush(heap, entry)
            return row
        return None

    def make_headroom(self, queue: QueueInfo, needed: Amounts) -> bool:
        """Take victims until the queue's limits allow `needed`. False if they run out."""
        offers = iter(self._in_order(self.candidates.victims))
        while short := self._session.limits.short_of_headroom(queue, needed):
            self._contested.update(short)
            for offer in offers:
                victim = offer.candidate.current(offer)
                if not victim or short.isdisjoint(victim.requests):
                    continue
                if self.victim_set.can_add(victim, ()) and self._is_allowed([victim]):
                    self._take(victim)
                    break
            else:
                return False
        return True

    def restore(self, victim: Victim) -> None:
        """Give an evicted victim its room back, on its nodes and in its queue."""
        for pod, row in victim.assignments:
            self.statement.place(pod, row)
        self.statement.charge(victim.candidate.queue, victim.requests)

    def _take(self, victim: Victim) -> None:
        for surplus in self.victim_set.replaced_by(victim):
            self.victim_set.count(surplus, -1)
            self.restore(surplus)
        self.victim_set.count(victim, 1)
        for pod, row in victim.assignments:
            self.statement.evict(pod, row)
        self.statement.refund(victim.candidate.queue, victim.requests)
        if len(victim.on) > 1:  # the other nodes of a gang have become cheaper
            for shape, heap in self._heaps.items():
                points = self._session.nodes.filters.points(shape.constraints)
                for row in victim.on:
                    if points[row] != NO_FIT:
                        heapq.heappush(heap, (UNKNOWN_COST, row))

    def _cheapest_for(self, shape: Shape, row: int, lacking: Amounts) -> list[Victim] | None:
        """`_cheapest`, with the devices that the node lacks chosen in a few ways."""
        contested = as_charged(lacking, shape)
        if SOME_DEVICES not in lacking:
            return self._cheapest(row, lacking, contested)
        listed = self._in_order(self.candidates.by_row[row])
        offers = [
            victim
            for victim in filter(None, (each.candidate.current(each) for each in listed))
            if self.victim_set.can_add(victim, ()) and self._is_allowed([victim], contested)
        ]
        node = OnNode(self._scorer.room.free, row, self.reserved.get(row, {}))
        rest = {name: amount for name, amount in lacking.items() if name != SOME_DEVICES}
        ways = ways_to_clear(self._resources.devices, shape, node, offers, self.victim_set)
        found = filter(None, (self._cheapest(row, rest | parts, contested) for parts in ways))
        return min(found, key=self._cost, default=None)

    def _cheapest(self, row: int, lacking: Amounts, contested: set[str]) -> list[Victim] | None:
        """The cheapest victims on a node that the policy allows."""
        offers, taken = self._in_order(self.candidates.by_row[row]), self.victim_set
        victims = self.candidates.cheapest(offers, row, lacking, taken)
        if not victims or self._is_allowed(victims, contested):
            return victims
        return self.candidates.cheapest(
            offers, row, lacking, taken, lambda some: self._is_allowed(some, contested)
        )

    def _is_allowed(self, victims: Sequence[Victim], lacking: Iterable[str] = ()) -> bool:
        """Whether the victim policy allows these on top of the victims so far."""
        if self._tactic is Tactic.TEST_AFTERWARDS:
            return True
        policy, taken = self.candidates.policy, self.victim_set
        contested = frozenset(self._contested.union(lacking))
        kinds = tuple((policy.judges(v.candidate), v.whole, *v.requests.items()) for v in victims)
        if (contested, kinds) in self._refused:
            return False
        with taken.including(victims):
            allowed = policy.allows(taken, [victim.candidate for victim in victims], contested)
        if not allowed and not any(map(taken.replaced_by, victims)):
            self._refused.add((contested, kinds))
        return allowed

    def _in_order(self, victims: list[Victim]) -> list[Victim]:
        if self._affinities or self._claims:
            victims = [each for each in victims if not any(map(self._is_needed, each.pods))]
        if self._tactic is Tactic.LARGEST_FIRST:
            return sorted(victims, key=lambda victim: -victim.size)
        return victims

    def _is_needed(self, pod: Pod) -> bool:
        if pod.devices and any(each.key in self._claims for each in pod.devices.claims):
            return True
        return not self._affinities.isdisjoint(pod.shape.constraints.marks)

    def _cost(self, victims: Sequence[Victim]) -> Cost:
        cost = self.candidates.cost(victims)
        if self._tactic is Tactic.LARGEST_FIRST:
            return ((-max(victim.size for victim in victims),), *cost)
        return cost

    def _obstacles(self, shape: Shape, row: int) -> Tally:
        """The keys of the pods that must go for the rules between pods to allow a node.

        Empty if evicting pods there would not help.
        """
        suspects = {pod.key: pod for pod in self._pods_on(row) if _clashes(shape, pod.shape)}
        if not suspects:
            return {}
        obstacles: Tally = {}
        with Statement(self._scorer.room) as statement:
            for pod in suspects.values():
                statement.evict(pod, row)
            if not self._scorer.inter_pod_mask(shape)[row]:
                return {}
            for pod in reversed(suspects.values()):
                checkpoint = statement.checkpoint()
                statement.place(pod, row)
                if not self._scorer.inter_pod_mask(shape)[row]:
                    statement.rollback(checkpoint)
                    obstacles[pod.key] = 1
        return obstacles

    def _pods_on(self, row: int) -> Iterator[Pod]:
        """The pods on a node that could still be taken."""
        for offer in self.candidates.by_row[row]:
            victim = offer.candidate.current(offer)
            if victim and self.victim_set.can_add(victim, ()):
                gone = {each.pods[0].key for each in self.victim_set.replaced_by(victim)}
                yield from (p for p, at in victim.assignments if at == row and p.key not in gone)


def _clashes(shape: Shape, other: Shape) -> bool:
    """Whether one could be in the other's way, room aside."""
    mine, theirs = shape.constraints, other.constraints
    return not (
        theirs.marks.isdisjoint(mine.all_terms)
        and mine.marks.isdisjoint(theirs.all_terms)
        and other.tags.keys().isdisjoint(shape.tags)
    )
