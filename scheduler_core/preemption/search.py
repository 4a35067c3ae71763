"""One greedy try at an eviction plan, on the undo log: pod by pod, the cheapest node to clear."""

import heapq
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto

from scheduler_core.objects.amounts import Amounts, Tally
from scheduler_core.objects.constraints import Term
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.domains import NodeMasks
from scheduler_core.placement.filters import NO_FIT
from scheduler_core.placement.results import Assignment
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.statement import Statement
from scheduler_core.preemption.candidates import Candidates, Cost, Heap
from scheduler_core.preemption.victims import Victim, VictimSet
from scheduler_core.state.columns import Mask
from scheduler_core.state.pod_templates import PodSet
from scheduler_core.state.queues import QueueInfo


class Tactic(Enum):
    """A small victim can use up what a queue owes, where a large one alone would have done."""

    WITHIN_THE_CLAIM = auto()  # tests each victim as it is taken
    TEST_AFTERWARDS = auto()
    LARGEST_FIRST = auto()


class Search:
    """Leaves its victims lifted and its pods placed, for as long as `statement` lasts."""

    def __init__(
        self, candidates: Candidates, statement: Statement, reserved: Reserved, tactic: Tactic
    ) -> None:
        self.assignments: list[Assignment] = []
        self.victim_set = VictimSet(candidates.pool)
        self.statement = statement
        self.reserved = reserved
        self._candidates = candidates
        self._tactic = tactic
        self._session = candidates.pool.session
        self._scorer = self._session.nodes.placer.by_score
        self._resources = self._session.nodes.filters.resources
        self._contested: set[str] = set()
        self._refused: set[Hashable] = set()
        self._company: set[Term] = set()  # the pods that these are about are no victims
        self._heaps: dict[Shape, Heap] = {}
        self._barred: dict[Shape, Heap] = {}  # nodes that the next placement may open

    def prepare(self, shapes: set[Shape]) -> None:
        """Call before anything is placed."""
        for shape in shapes:
            heap = self._candidates.heap(shape)
            if self._tactic is not Tactic.WITHIN_THE_CLAIM:  # which may have evicted its company
                self._company.update(term for term in shape.constraints.terms if term.attracts)
            if self._tactic is Tactic.LARGEST_FIRST or shape.tags:  # the costs are no bound then
                heap = sorted(((), row) for _, row in heap)
            self._heaps[shape], self._barred[shape] = heap, []

    def place(self, pods: Sequence[tuple[PodSet, Pod]], node_masks: NodeMasks) -> bool:
        for pod_set, pod in pods:
            row = self._scorer.best_row(pod_set.shape, self.reserved, node_masks.get(pod_set))
            if row is None and pod_set.shape.constraints.may_evict:
                row = self._clear_a_node(pod_set.shape, node_masks.get(pod_set))
            if row is None:
                return False
            self.statement.place(pod, row)
            self.assignments.append(Assignment(pod, row))
        return True

    def make_headroom(self, queue: QueueInfo, needed: Amounts) -> bool:
        """Take victims until the queue's limits allow `needed`."""
        offers = iter(self._in_order(self._candidates.victims))
        while short := self._session.limits.short_of_headroom(queue, needed):
            self._contested.update(short)
            for offer in offers:
                victim = offer.candidate.current(offer)
                useful = victim and not short.isdisjoint(victim.requests)
                if (
                    victim
                    and useful
                    and self.victim_set.bears(victim, ())
                    and self._passes([victim])
                ):
                    self._take(victim)
                    break
            else:
                return False
        return True

    def evict(self, victim: Victim) -> None:
        """Free the victim's room, on its nodes and in its queue."""
        for pod, row in victim.assignments:
            self.statement.evict(pod, row)
        self.statement.refund(victim.candidate.queue, victim.requests)

    def restore(self, victim: Victim) -> None:
        """Give an evicted victim its room back."""
        for pod, row in victim.assignments:
            self.statement.place(pod, row)
        self.statement.charge(victim.candidate.queue, victim.requests)

    def _clear_a_node(self, shape: Shape, node_masks: Mask | None) -> int | None:
        heap, barred = self._heaps[shape], self._barred[shape]
        unbarred = self._scorer.inter_pod_mask(shape) if shape.tags else None
        free = self._scorer.room.free
        while barred:
            heapq.heappush(heap, barred.pop())
        while heap:
            known, row = entry = heapq.heappop(heap)
            if node_masks is not None and not node_masks[row]:
                continue
            lacking = self._resources.shortfall(shape, free, row, self.reserved.get(row, {}))
            if unbarred is not None and not unbarred[row]:
                if not (obstacles := self._obstacles(shape, row)):
                    barred.append(entry)
                    continue
                lacking |= obstacles
            if not (victims := self._cheapest(row, lacking)):
                continue
            if (cost := self._cost(victims)) > known:
                heapq.heappush(heap, (cost, row))
                continue
            self._contested.update(lacking)
            for victim in victims:
                self._take(victim)
            heapq.heappush(heap, entry)
            return row
        return None

    def _cheapest(self, row: int, lacking: Amounts) -> list[Victim] | None:
        offers, cheapest = self._in_order(self._candidates.by_row[row]), self._candidates.cheapest
        victims = cheapest(offers, row, lacking, self.victim_set)
        if not victims or self._passes(victims, lacking):
            return victims
        return cheapest(
            offers, row, lacking, self.victim_set, lambda more: self._passes(more, lacking)
        )

    def _passes(self, victims: Sequence[Victim], lacking: Amounts | None = None) -> bool:
        if self._tactic is Tactic.TEST_AFTERWARDS:
            return True
        policy, contested = self._candidates.policy, frozenset(self._contested.union(lacking or ()))
        kinds = tuple((policy.judges(v.candidate), v.whole, *v.requests.items()) for v in victims)
        signature = contested, kinds
        # A debt that has run out stays so, and most of the nodes that are left will run into it.
        if signature in self._refused:
            return False
        with self.victim_set.including(victims):
            allowed = policy.allows(
                self.victim_set, [victim.candidate for victim in victims], contested
            )
        if not allowed and not any(map(self.victim_set.within, victims)):
            self._refused.add(signature)
        return allowed

    def _in_order(self, victims: list[Victim]) -> list[Victim]:
        if self._company:
            victims = [v for v in victims if not any(map(self._is_company, v.pods))]
        if self._tactic is Tactic.LARGEST_FIRST:
            return sorted(victims, key=lambda victim: -victim.size)
        return victims

    def _is_company(self, pod: Pod) -> bool:
        return not self._company.isdisjoint(pod.shape.constraints.marks)

    def _cost(self, victims: Sequence[Victim]) -> Cost:
        cost = self._candidates.cost(victims)
        if self._tactic is Tactic.LARGEST_FIRST:
            return ((-max(victim.size for victim in victims),), *cost)
        return cost

    def _take(self, victim: Victim) -> None:
        for surplus in self.victim_set.within(victim):  # its whole gang takes its place
            self.victim_set.count(surplus, -1)
            self.restore(surplus)
        self.victim_set.count(victim, 1)
        self.evict(victim)
        for shape, heap in self._heaps.items() if len(victim.on) > 1 else ():
            points = self._session.nodes.filters.points(shape.constraints)
            for row in victim.on:  # the other nodes of a gang have become cheaper
                if points[row] != NO_FIT:
                    heapq.heappush(heap, ((), row))

    def _obstacles(self, shape: Shape, row: int) -> Tally:
        """The pods on a node that must go for its rules to allow the shape, if any would do."""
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
                statement.place(pod, row)
                if not self._scorer.inter_pod_mask(shape)[row]:
                    statement.evict(pod, row)
                    obstacles[pod.key] = 1
        return obstacles

    def _pods_on(self, row: int) -> Iterator[Pod]:
        for offer in self._candidates.by_row[row]:
            if (victim := offer.candidate.current(offer)) and self.victim_set.bears(victim, ()):
                gone = {each.pods[0].key for each in self.victim_set.within(victim)}
                yield from (p for p, at in victim.assignments if at == row and p.key not in gone)


def _clashes(shape: Shape, other: Shape) -> bool:
    """Whether one could be in the other's way, room aside."""
    mine, theirs = shape.constraints, other.constraints
    return not (
        theirs.marks.isdisjoint(mine.all_terms)
        and mine.marks.isdisjoint(theirs.all_terms)
        and other.tags.keys().isdisjoint(shape.tags)
    )
