"""One greedy try at an eviction plan, on the undo log: pod by pod, the cheapest node to clear."""

import heapq
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto

from scheduler_core.objects.amounts import Amounts, Tally
from scheduler_core.objects.constraints import Term
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.domains import Fence
from scheduler_core.placement.scoring import NO_FIT, Held
from scheduler_core.placement.statement import Step, Trial
from scheduler_core.preemption.candidates import Cost, Heap, Shortlist
from scheduler_core.preemption.victims import Toll, Victim
from scheduler_core.state.columns import Mask
from scheduler_core.state.pod_templates import Batch
from scheduler_core.state.queues import Account


class Tactic(Enum):
    """A small victim can use up what a queue owes, where a large one alone would have done."""

    WITHIN_THE_CLAIM = auto()  # tests each victim as it is taken
    TEST_AFTERWARDS = auto()
    LARGEST_FIRST = auto()


class Search:
    """Leaves its victims lifted and its pods placed, for as long as `trial` lasts."""

    def __init__(self, shortlist: Shortlist, trial: Trial, held: Held, tactic: Tactic) -> None:
        self.steps: list[Step] = []
        self.toll = Toll(shortlist.pool)
        self.trial = trial
        self.held = held
        self._shortlist = shortlist
        self._tactic = tactic
        self._session = shortlist.pool.session
        self._fitter = self._session.floor.as_it_is.by_score
        self._contested: set[str] = set()
        self._refused: set[Hashable] = set()
        self._company: set[Term] = set()  # the pods that these are about are no victims
        self._heaps: dict[Shape, Heap] = {}
        self._barred: dict[Shape, Heap] = {}  # nodes that the next placement may open

    def prepare(self, shapes: set[Shape]) -> None:
        """Call before anything is placed."""
        for shape in shapes:
            heap = self._shortlist.heap(shape)
            if self._tactic is not Tactic.WITHIN_THE_CLAIM:  # which may have evicted its company
                self._company.update(term for term in shape.rules.terms if term.attracts)
            if self._tactic is Tactic.LARGEST_FIRST or shape.tags:  # the costs are no bound then
                heap = sorted(((), row) for _, row in heap)
            self._heaps[shape], self._barred[shape] = heap, []

    def place(self, pods: Sequence[tuple[Batch, Pod]], fence: Fence) -> bool:
        for batch, pod in pods:
            row = self._fitter.best_row(batch.shape, self.held, fence.get(batch))
            if row is None and batch.shape.rules.may_evict:
                row = self._clear_a_node(batch.shape, fence.get(batch))
            if row is None:
                return False
            self.trial.place(pod, row)
            self.steps.append((pod, row))
        return True

    def make_headroom(self, account: Account, needed: Amounts) -> bool:
        """Take victims until the queue's limits allow `needed`."""
        offers = iter(self._in_order(self._shortlist.victims))
        while short := self._session.limits.short_of_headroom(account, needed):
            self._contested.update(short)
            for offer in offers:
                victim = offer.prey.current(offer)
                useful = victim and not short.isdisjoint(victim.requests)
                if victim and useful and self.toll.bears(victim, ()) and self._passes([victim]):
                    self._take(victim)
                    break
            else:
                return False
        return True

    def lift(self, victim: Victim, times: int = 1) -> None:
        for pod, row in victim.steps:
            self.trial.place(pod, row, -times)
        self.trial.credit(victim.prey.account, victim.requests, times)

    def _clear_a_node(self, shape: Shape, fence: Mask | None) -> int | None:
        heap, barred = self._heaps[shape], self._barred[shape]
        unbarred = self._fitter.unbarred(shape) if shape.tags else None
        while barred:
            heapq.heappush(heap, barred.pop())
        while heap:
            known, row = entry = heapq.heappop(heap)
            if fence is not None and not fence[row]:
                continue
            lacking = self._shortlist.lacking(shape, row, self.held.get(row, {}))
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
        offers, cheapest = self._in_order(self._shortlist.by_row[row]), self._shortlist.cheapest
        victims = cheapest(offers, row, lacking, self.toll)
        if not victims or self._passes(victims, lacking):
            return victims
        return cheapest(offers, row, lacking, self.toll, lambda more: self._passes(more, lacking))

    def _passes(self, victims: Sequence[Victim], lacking: Amounts | None = None) -> bool:
        if self._tactic is Tactic.TEST_AFTERWARDS:
            return True
        claim, contested = self._shortlist.claim, frozenset(self._contested.union(lacking or ()))
        kinds = tuple((claim.judges(v.prey), v.whole, *v.requests.items()) for v in victims)
        likeness = contested, kinds
        # A debt that has run out stays so, and most of the nodes that are left will run into it.
        if likeness in self._refused:
            return False
        with self.toll.including(victims):
            allowed = claim.allows(self.toll, [victim.prey for victim in victims], contested)
        if not allowed and not any(map(self.toll.within, victims)):
            self._refused.add(likeness)
        return allowed

    def _in_order(self, victims: list[Victim]) -> list[Victim]:
        if self._company:
            victims = [v for v in victims if not any(map(self._is_company, v.pods))]
        if self._tactic is Tactic.LARGEST_FIRST:
            return sorted(victims, key=lambda victim: -victim.size)
        return victims

    def _is_company(self, pod: Pod) -> bool:
        return not self._company.isdisjoint(pod.shape.rules.marks)

    def _cost(self, victims: Sequence[Victim]) -> Cost:
        cost = self._shortlist.cost(victims)
        if self._tactic is Tactic.LARGEST_FIRST:
            return ((-max(victim.size for victim in victims),), *cost)
        return cost

    def _take(self, victim: Victim) -> None:
        for each, times in (*((spare, -1) for spare in self.toll.within(victim)), (victim, 1)):
            self.toll.count(each, times)
            self.lift(each, times)
        for shape, heap in self._heaps.items() if len(victim.on) > 1 else ():
            points = self._session.floor.eligibility.points(shape.rules)
            for row in victim.on:  # the other nodes of a gang have become cheaper
                if points[row] != NO_FIT:
                    heapq.heappush(heap, ((), row))

    def _obstacles(self, shape: Shape, row: int) -> Tally:
        """The pods on a node that must go for its rules to allow the shape, if any would do."""
        suspects = {pod.key: pod for pod in self._pods_on(row) if _clashes(shape, pod.shape)}
        if not suspects:
            return {}
        obstacles: Tally = {}
        with Trial(self._fitter.room) as trial:
            for pod in suspects.values():
                trial.lift(pod, row)
            if not self._fitter.unbarred(shape)[row]:
                return {}
            for pod in reversed(suspects.values()):
                trial.place(pod, row)
                if not self._fitter.unbarred(shape)[row]:
                    trial.lift(pod, row)
                    obstacles[pod.key] = 1
        return obstacles

    def _pods_on(self, row: int) -> Iterator[Pod]:
        for offer in self._shortlist.by_row[row]:
            if (victim := offer.prey.current(offer)) and self.toll.bears(victim, ()):
                gone = {each.pods[0].key for each in self.toll.within(victim)}
                yield from (p for p, at in victim.steps if at == row and p.key not in gone)


def _clashes(shape: Shape, other: Shape) -> bool:
    """Whether one could be in the other's way, room aside."""
    mine, theirs = shape.rules, other.rules
    return not (
        theirs.marks.isdisjoint(mine.all_terms)
        and mine.marks.isdisjoint(theirs.all_terms)
        and other.tags.keys().isdisjoint(shape.tags)
    )
