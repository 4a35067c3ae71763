"""Which of a gang's pods to place next."""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Protocol

from scheduler_core.framework.request import GangRequest, PodSetCounts, PodSets, requests_of
from scheduler_core.objects.amounts import Amounts, add, exceeds, without_device_keys
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import PODS
from scheduler_core.placement.domains import GangDomains
from scheduler_core.placement.resources import EVERY_ROW
from scheduler_core.placement.results import OverLimit
from scheduler_core.placement.scoring import NodeScorer
from scheduler_core.state.groups import pod_order
from scheduler_core.state.pod_templates import PodSet


class PodPicker(Protocol):
    """The pods of one try. Each is taken to be placed, unless `no_node_for` follows at once."""

    is_complete: bool  # at the end: the gang has its minimum
    over_limit: OverLimit | None  # at the end: it was the queue's limit that stopped the gang

    def __iter__(self) -> Iterator[tuple[PodSet, Pod]]: ...

    def no_node_for(self, pod_set: PodSet) -> None:
        """Note that the last pod, of this pod set, found no node."""


class AllPods:
    """Every one of the given pods, in their order."""

    def __init__(self, pod_sets: PodSets, *, or_some: bool = False) -> None:
        """With `or_some`, the next pod set is tried even after one has failed."""
        self.is_complete = True
        self.over_limit: OverLimit | None = None
        self._pod_sets = pod_sets
        self._or_some = or_some
        self._failed: PodSet | None = None

    def __iter__(self) -> Iterator[tuple[PodSet, Pod]]:
        for pod_set, pods in self._pod_sets.items():
            if self._failed and not self._or_some:
                return
            for pod in pods:
                yield pod_set, pod
                if self._failed is pod_set:
                    break

    def no_node_for(self, pod_set: PodSet) -> None:
        """Give up on this pod set."""
        self.is_complete, self._failed = False, pod_set


class MinimumPods:
    """Enough pods for a request's minimum: role minimums first, and the hardest to place first.

    When a pod finds no node, or would exceed the allowance, others are picked in its place.
    """

    def __init__(
        self,
        request: GangRequest,
        allowance: Amounts,
        scorer: NodeScorer,
        domains: GangDomains,
        *,
        smallest: bool,
    ) -> None:
        """With `smallest`, it picks the smallest pods that will do, and not the first in order."""
        self.is_complete = False
        self.over_limit: OverLimit | None = None
        self._request = request
        self._allowance = allowance
        self._scorer = scorer
        self._domains = domains
        self._smallest = smallest
        self._placed = dict.fromkeys(request.pod_sets, 0)
        self._open = dict.fromkeys(request.pod_sets)  # those of which more may yet fit, in order

    def __iter__(self) -> Iterator[tuple[PodSet, Pod]]:
        pod_sets, placed = self._request.pod_sets, self._placed
        needs_every_pod = sum(map(len, pod_sets.values())) == self._request.minimum.pods
        while picks := self._pick():
            needed = requests_of(placed)
            for counts in picks:
                add(needed, requests_of(counts))
            too_much = exceeds(needed, self._allowance)
            if too_much and (needs_every_pod or len(pod_sets) == 1):
                self.over_limit = OverLimit(needed)
                return
            for pod_set in self._hardest_first(picks):
                if too_much and self._one_more_exceeds(pod_set):
                    self._close(pod_set)
                    self.over_limit = OverLimit(needed)
                    break
                yield pod_set, pod_sets[pod_set][placed[pod_set]]
                if pod_set not in self._open:
                    break
                placed[pod_set] += 1
            else:
                self.is_complete = True
                return

    def no_node_for(self, pod_set: PodSet) -> None:
        """Pick the rest of the minimum again, without this pod set."""
        self._close(pod_set)
        self.over_limit = None

    def _close(self, failed: PodSet) -> None:
        """Drop a pod set, and all others that have no room, or each would fail in its turn."""
        self._open = {
            each: None
            for each in self._open
            if each != failed
            and not exceeds(each.shape.requests, self._allowance)
            and self._scorer.count_feasible(each.shape, self._domains.within)
        }

    def _one_more_exceeds(self, pod_set: PodSet) -> bool:
        counts = {**self._placed, pod_set: self._placed[pod_set] + 1}
        return exceeds(requests_of(counts), self._allowance)

    def _pick(self) -> tuple[PodSetCounts, PodSetCounts] | None:
        """The pods for the role minimums, and those for the rest. None if too few are left."""
        minimum = self._request.minimum
        wanted = minimum.pods - sum(self._placed.values())
        for_roles: PodSetCounts = {}
        for role, least in minimum.roles:
            short = least - sum(n for each, n in self._placed.items() if each.role == role)
            if not minimum.roles_bind:
                short = min(short, wanted)
            counts = self._next([each for each in self._open if each.role == role], short, {})
            if minimum.roles_bind and sum(counts.values()) < short:
                return None
            for_roles.update(counts)
            wanted -= sum(counts.values())
        rest = self._next(list(self._open), wanted, for_roles)
        return (for_roles, rest) if sum(rest.values()) >= wanted else None

    def _next(self, pod_sets: Sequence[PodSet], number: int, picked: PodSetCounts) -> PodSetCounts:
        """The next `number` pods of these pod sets in pod order, or as many as there are."""
        if number <= 0:
            return {}
        starts = {each: self._placed[each] + picked.get(each, 0) for each in pod_sets}
        if len(pod_sets) == 1:
            (only,) = pod_sets
            return {only: min(number, len(self._request.pod_sets[only]) - starts[only])}
        merged = heapq.merge(*(self._ranked(each, start) for each, start in starts.items()))
        return Counter(pod_set for _, pod_set in islice(merged, number))

    def _ranked(self, pod_set: PodSet, start: int) -> Iterator[tuple[Hashable, PodSet]]:
        size = self._size(pod_set) if self._smallest else 0.0
        ranks = [order.rank_pod_set(pod_set) for order in self._scorer.filters.policy.pod_orders]
        for pod in islice(self._request.pod_sets[pod_set], start, None):
            yield (size, *ranks, *pod_order(pod)), pod_set

    def _hardest_first(self, picks: Iterable[PodSetCounts]) -> Iterator[PodSet]:
        """The pod set of each picked pod, in the order of placing."""
        # With any of these, role minimums do not go first.
        if self._smallest or self._domains.has_openers or self._request.sub_groups:
            picks = [sum(map(Counter, picks), Counter())]
        for counts in picks:
            in_order = sorted(counts, key=self._ease) if len(counts) > 1 else counts
            for pod_set in in_order:
                yield from repeat(pod_set, counts[pod_set])

    def _ease(self, pod_set: PodSet) -> tuple[int, int, int, int, float, str]:
        """Openers first; then the fewest feasible nodes, the largest, and the first by name."""
        feasible = self._scorer.count_feasible(pod_set.shape, self._domains.within)
        first = self._request.pod_sets[pod_set][0]
        depth, turn = self._domains.depth(pod_set), self._domains.turn(pod_set)
        return depth, turn, feasible, self._device_slots(pod_set), -self._size(pod_set), first.key

    def _device_slots(self, pod_set: PodSet) -> int:
        """How many such pods there are the devices for. One that suits fewer chooses first."""
        if not pod_set.shape.wants_devices:
            return 0
        fit, free = self._scorer.filters.resources.devices, self._scorer.room.free
        return int(fit.slots(pod_set.shape, free, EVERY_ROW, {}).sum())

    def _size(self, pod_set: PodSet) -> float:
        """One pod's dominant share of the cluster."""
        total = self._scorer.filters.columns.usable_total
        requests = without_device_keys(pod_set.shape.requests)
        shares = (a / (total.get(name) or 1) for name, a in requests.items() if name != PODS)
        return max(shares, default=0.0)
