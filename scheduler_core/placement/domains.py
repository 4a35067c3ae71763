"""The sets of nodes that a gang is tried in, one after another.

A `DomainProvider` plugin may keep the whole gang to one set at a time, such as a rack. Within that,
or within the cluster, its network topology may do the same (`network_domains.py`). Last, the gang's
required affinity to its own pods divides the nodes again.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scheduler_core.framework.request import GangRequest
from scheduler_core.objects.constraints import Term
from scheduler_core.placement.filters import NodeFilters
from scheduler_core.placement.resources import Free
from scheduler_core.placement.results import Assignment
from scheduler_core.state.columns import Mask, Room
from scheduler_core.state.network import Domain
from scheduler_core.state.pod_templates import PodSet
from scheduler_core.state.topology import attracting, in_domain


def provided_domains(
    request: GangRequest, filters: NodeFilters, room: Room
) -> Iterator[Mask | None]:
    """The sets of nodes that a plugin offers the gang, best first. None stands for all nodes.

    There is always one, even if it is empty, so that a gang that cannot start has a failure.
    """
    for provider in filters.policy.domain_providers:
        if (offered := provider.domains(request, filters.columns, room)) is not None:
            masks = iter(offered)
            yield next(masks, ~filters.columns.everywhere())
            yield from masks
            return
    yield None


class GangDomains:
    """One set of nodes for a gang, and the domains that its affinity to itself leaves to try there.

    For each such term, one pod *opens* a domain: it may go anywhere, and its *followers* must go
    beside it. So openers are placed first. If the followers then do not fit, `rule_out` strikes
    that domain off, and the gang is tried again. A gang without such terms has one try.
    """

    def __init__(
        self,
        request: GangRequest,
        filters: NodeFilters,
        room: Room,
        free: Free,
        within: Mask | None = None,
    ) -> None:
        """`room` has the pods that are placed already. `free` is the most that the gang can get."""
        self.within = within
        self.domain: Domain | None = None  # of the network, if that is what `within` is
        self._pod_sets = request.pod_sets
        self._least = request.minimum.pods
        self._filters = filters
        self._free = free
        self._masks: dict[PodSet, Mask] = {}  # a pod set that has none may use any node
        self._followers: dict[Term, list[PodSet]] = {}
        self._openers: dict[Term, list[PodSet]] = {}  # only for terms that no placed pod meets
        for pod_set in self._pod_sets:
            for term in pod_set.shape.constraints.all_terms:
                if term.attracts and filters.policy.enforces(term.kind):
                    self._followers.setdefault(term, []).append(pod_set)
        for term, followers in self._followers.items():
            matching = [each for each in self._pod_sets if term in each.shape.constraints.marks]
            if matching and attracting(filters.columns, room, term) is None:
                self._openers[term] = [each for each in matching if each in followers] or matching

    @property
    def has_openers(self) -> bool:
        """Whether some of the gang's pods must be placed before others."""
        return bool(self._openers)

    def begin(self) -> None:
        """Start a try."""

    def node_masks(self, pod_set: PodSet) -> Iterable[Mask | None]:
        """The sets of nodes to offer the next of these pods, until it has one."""
        return (self.node_mask(pod_set),)

    def note(self, pod_set: PodSet, placed: Assignment) -> None:
        """Count a pod that has been given a node."""

    def bounds(self, pod_set: PodSet) -> Mask | None:
        """The nodes that these pods could be moved to once this try has placed them."""
        return self.within

    def turn(self, pod_set: PodSet) -> int:
        """When these pods are to be placed, among those of their `depth`. Lower goes first."""
        return 0

    def node_mask(self, pod_set: PodSet) -> Mask | None:
        """The nodes that these pods may use in the next try, or None for all."""
        mask = self._masks.get(pod_set)
        if mask is None or self.within is None:
            return self.within if mask is None else mask
        return mask & self.within

    def depth(self, pod_set: PodSet, above: frozenset[PodSet] = frozenset()) -> int:
        """How many pod sets must be placed before this one, one after another."""
        if len(above) >= len(self._openers) or pod_set in above:
            return 0
        depth = 0
        for term, openers in self._openers.items():
            is_tied = pod_set in self._followers[term] or term in pod_set.shape.constraints.marks
            if is_tied and pod_set not in openers:
                earliest = min(self.depth(opener, above | {pod_set}) for opener in openers)
                depth = max(depth, earliest + 1)
        return depth

    def narrow(self) -> None:
        """Strike off the domains that are too small for the pods that must share one."""
        columns = self._filters.columns
        for term, openers in self._openers.items():
            large_enough = columns.domains(term.keys).labelled
            if openers[0] in self._followers[term] or self._count(openers) == 1:
                together = {*openers, *self._followers[term]}
                slots = np.zeros(len(columns), dtype=np.int64)
                for pod_set in together:
                    pods = len(self._pod_sets[pod_set])
                    on_nodes = self._filters.slots(pod_set.shape, self._free, pods)
                    slots += np.minimum(in_domain(columns, term.keys, on_nodes), pods)
                needed = self._least - self._count(self._pod_sets.keys() - together)
                large_enough = large_enough & (slots >= needed)
            self._keep_within(openers, large_enough)

    def follow(self, room: Room) -> None:
        """Keep followers beside the pods in `room` that they need."""
        columns = self._filters.columns
        for term, followers in self._followers.items():
            if (near := attracting(columns, room, term)) is not None:
                self._keep_within(followers, near)
            elif term not in self._openers:
                self._keep_within(followers, ~columns.everywhere())

    def rule_out(self, tried: Sequence[Assignment]) -> bool:
        """Strike off the domain that a try went to. False if no other is left."""
        if not self._openers:
            return False
        term = max(self._openers, key=lambda term: self._count(self._followers[term]))
        openers = self._openers[term]
        shapes = {pod_set.shape for pod_set in openers}
        row = next((row for pod, row in tried if pod.shape.as_asked in shapes), None)
        if row is None:
            return False
        if not self._masks:  # most gangs fit at the first try, and are spared this
            self.narrow()
        elif not any(self._masks[pod_set][row] for pod_set in openers):
            return False  # a follower of the same shape led the way, and would do so again
        codes = self._filters.columns.domains(term.keys).codes
        self._keep_within(openers, codes != codes[row])
        return all(mask.any() for mask in self._masks.values())

    def _keep_within(self, pod_sets: Iterable[PodSet], mask: Mask) -> None:
        for pod_set in pod_sets:
            self._masks[pod_set] = self._masks.get(pod_set, mask) & mask

    def _count(self, pod_sets: Iterable[PodSet]) -> int:
        return sum(len(self._pod_sets[pod_set]) for pod_set in pod_sets)
