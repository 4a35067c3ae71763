"""The victims that a gang may take, by node, and the cheapest that would make room on each."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_core.objects.amounts import Amounts, add, beyond
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.resources import Free
from scheduler_core.preemption.policies import VictimPolicy
from scheduler_core.preemption.victims import Victim, VictimPool, VictimSet

Cost = tuple[tuple[float, ...], ...]
Heap = list[tuple[Cost, int]]  # nodes by row, the cheapest first. A cost may be out of date.
Test = Callable[[Sequence[Victim]], bool]

UNKNOWN_COST: Cost = ()  # below every other
_IMPORTANCES_COMPARED = 16


class VictimRank(NamedTuple):
    """A victim's place in the order of eviction."""

    # No saving in size outweighs this. After the plugins' ranks: the lowest priority first,
    # surplus pods before whole gangs, and the preemptor's nearest relatives first.
    importance: tuple[float, ...]
    size: float
    tie_break: tuple[float, ...]  # the largest borrower first, then the youngest


class Candidates:
    """The victims that one `VictimPolicy` reaches. It is good until a pod is placed."""

    def __init__(self, pool: VictimPool, policy: VictimPolicy) -> None:
        self.pool = pool
        self.policy = policy
        self.groups = [
            pool.candidate(group) for group in sorted(policy.groups(), key=lambda g: g.key)
        ]
        self._room = pool.session.nodes.room
        self._resources = pool.session.nodes.filters.resources
        self._rank_queue = cache(policy.rank_queue)
        self._ranks: dict[Victim, VictimRank] = {}
        self._heaps: dict[Hashable, Heap] = {}

    @cached_property
    def victims(self) -> list[Victim]:
        """Every victim, in the order in which they should go."""
        return sorted(
            (each for candidate in self.groups for each in candidate.victims), key=self.rank
        )

    @cached_property
    def by_row(self) -> dict[int, list[Victim]]:
        """The victims that have a pod on each node, in that order."""
        by_row: dict[int, list[Victim]] = {}
        for victim in self.victims:
            for row in victim.on:
                by_row.setdefault(row, []).append(victim)
        return by_row

    def rank(self, victim: Victim) -> VictimRank:
        """The victim's place in the order of eviction, where lower goes first."""
        if (rank := self._ranks.get(victim)) is None:
            rank = self._ranks[victim] = self._rank(victim)
        return rank

    def _rank(self, victim: Victim) -> VictimRank:
        group, queue = victim.candidate.group, victim.candidate.queue
        kinship, share = self._rank_queue(queue)
        breaks_a_gang = victim.whole and not group.below_minimum
        pod_priority = 0 if victim.whole else victim.pods[0].priority
        importance = [order.rank_victim(group) for order in self.pool.session.policy.victim_orders]
        importance += queue.spec.priority, group.priority, breaks_a_gang, kinship, pod_priority
        return VictimRank(tuple(importance), victim.size, (share, -victim.candidate.started))

    def cost(self, victims: Sequence[Victim]) -> Cost:
        """What evicting these costs: first the most important one, then their size and number."""
        if not victims:
            return ()
        worst = max(map(self.rank, victims))
        size = round(sum(each.size for each in victims), 12)
        pods = sum(len(each.pods) for each in victims)
        return worst.importance, (size, pods), worst.tie_break

    def free_without_them(self) -> Free:
        """What each node would have free with every victim gone, or a little more."""
        return {name: free + self._freeable.get(name, 0) for name, free in self._room.free.items()}

    def free_by_importance(self) -> list[Free]:
        """`free_without_them`, as victims of one importance after another are added."""
        free = self._room.free
        return [{name: free[name] + more[name] for name in more} for more in self._by_importance]

    @cached_property
    def _freeable(self) -> Free:
        return self._freed_by(lambda _: True)

    @cached_property
    def _by_importance(self) -> list[Free]:
        lesser = sorted({self.rank(each).importance for each in self.victims})[:-1]
        marks = lesser[:: len(lesser) // _IMPORTANCES_COMPARED + 1]
        some = [self._freed_by(lambda v: self.rank(v).importance <= mark) for mark in marks]  # noqa: B023
        return [*some, self._freeable]

    def _freed_by(self, is_taken: Callable[[Victim], bool]) -> Free:
        lists = {name: [0] * len(free) for name, free in self._room.free.items()}
        for candidate in self.groups:
            victims = list(filter(is_taken, candidate.victims))
            if victims and victims[-1].whole:  # which includes the surplus pods before it
                victims = victims[-1:]
            for victim in victims:
                for row, amounts in victim.on.items():
                    for name, amount in amounts.items():
                        lists[name][row] += amount
        return {name: np.array(each, dtype=np.int64) for name, each in lists.items()}

    def signature(self, shape: Shape) -> Hashable:
        """What matters of a shape here: those that differ only in what no node lacks are alike."""
        scarce = self._resources.scarce_requests(shape, self._room.free, self._rows)
        return shape.constraints, shape.devices, *scarce

    @cached_property
    def _rows(self) -> NDArray[np.intp]:
        return np.fromiter(self.by_row, np.intp)

    @cached_property
    def _lower_bounds(self) -> Heap:
        return sorted((min(self.cost([v]) for v in each), row) for row, each in self.by_row.items())

    def heap(self, shape: Shape) -> Heap:
        """The nodes that could be cleared for such a pod, by a lower bound of their cost.

        The caller gets a copy of a heap that is kept between plans.
        """
        if (signature := self.signature(shape)) not in self._heaps:
            eligible = self.pool.session.nodes.filters.eligible(shape.constraints).tolist()
            self._heaps[signature] = [each for each in self._lower_bounds if eligible[each[1]]]
        if shape.devices:  # its victims depend on which devices it is to have
            return self._heaps[signature].copy()
        heap, nothing = self._heaps[signature], VictimSet(self.pool)
        while heap:
            known, row = heap[0]
            lacking = self._resources.shortfall(shape, self._room.free, row)
            victims = self.cheapest(self.by_row[row], row, lacking, nothing)
            if victims is None:
                heapq.heappop(heap)
            elif (cost := self.cost(victims)) > known:
                heapq.heapreplace(heap, (cost, row))
            else:
                break
        return heap.copy()

    def cheapest(
        self,
        offers: list[Victim],
        row: int,
        lacking: Amounts,
        victim_set: VictimSet,
        test: Test | None = None,
    ) -> list[Victim] | None:
        """The cheapest of `offers` that free `lacking` on a node, on top of `victim_set`.

        Small pods can use up a surplus or a disruption budget where one large pod would have done,
        so those are also tried largest first.
        """
        found = [_clear(offers, row, lacking, victim_set, test)]
        rationed = [each for each in offers if each.budgets or not each.whole]
        if len({each.size for each in rationed}) > 1:
            large_first = sorted(offers, key=lambda each: (self.rank(each).importance, -each.size))
            found.append(_clear(large_first, row, lacking, victim_set, test))
        possible = [each for each in found if each is not None]
        if len(possible) < 2:
            return possible[0] if possible else None
        return min(possible, key=self.cost)


def _clear(
    offers: Iterable[Victim], row: int, lacking: Amounts, victim_set: VictimSet, test: Test | None
) -> list[Victim] | None:
    """The first of `offers` that free `lacking` on a node, less any that prove needless.

    `lacking` may also name pods, by key, that must go whatever room there is.
    """
    chosen: list[Victim] = []
    short = dict(lacking)
    for offer in offers:
        if not short or max(short.values()) <= 0:
            break
        victim = offer.candidate.current(offer)
        if not victim or not victim_set.can_add(victim, chosen):
            continue
        within = []  # the chosen surplus pods that a whole gang takes the place of
        if victim.whole:
            within = [each for each in chosen if each.candidate is victim.candidate]
        gain = _gain(victim, row, lacking, within + victim_set.replaced_by(victim))
        more = [*(each for each in chosen if each not in within), victim]
        if any(short.get(name, 0) > 0 for name in gain) and (not test or test(more)):
            chosen = more
            add(short, gain, -1)
    if any(amount > 0 for amount in short.values()):
        return None
    for victim in reversed(chosen[:-1]):  # the last was surely needed
        gain = _gain(victim, row, lacking, victim_set.replaced_by(victim))
        if all(short.get(name, 0) + amount <= 0 for name, amount in gain.items()):
            chosen.remove(victim)
            add(short, gain)
    return chosen


def _gain(victim: Victim, row: int, lacking: Amounts, counted: Sequence[Victim]) -> Amounts:
    """How much of `lacking` the victim frees on a node, beyond what `counted` do."""
    here = victim.on.get(row, {})
    gain = {name: here[name] for name in lacking if name in here}
    if len(gain) < len(lacking):
        gain |= {pod.key: 1 for pod in victim.pods if pod.key in lacking}
    for each in counted:
        gain = beyond(gain, _gain(each, row, lacking, ()))
    return gain
