"""A gang's required affinity to its own pods.

Its first pod may go anywhere, and the rest must follow. So that pod goes first, and if the rest do
not fit beside it, the gang is tried again with that topology domain fenced off.
"""

from collections.abc import Iterable, Mapping, Sized

import numpy as np

from scheduler_core.objects.constraints import Term
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.filters import NodeFilters
from scheduler_core.placement.resources import Free
from scheduler_core.state.columns import Mask, Room
from scheduler_core.state.pod_templates import PodSet
from scheduler_core.state.topology import attracting, in_domain

NodeMasks = dict[PodSet, Mask]  # the nodes that are left to a batch; all, for one that is not named


class SelfAffinityDomains:
    def __init__(
        self, pod_sets: Mapping[PodSet, Sized], least: int, filters: NodeFilters, room: Room
    ) -> None:
        self.node_masks: NodeMasks = {}
        self._pod_sets = pod_sets
        self._least = least
        self._filters = filters
        self._followers: dict[Term, list[PodSet]] = {}
        for pod_set in pod_sets:
            for term in pod_set.shape.constraints.all_terms if pod_set.shape.tags else ():
                if term.attracts and filters.policy.enforces(term.kind):
                    self._followers.setdefault(term, []).append(pod_set)
        # For each term that no placed pod meets yet, the batches that would open its domain.
        self._openers: dict[Term, list[PodSet]] = {}
        for term, followers in self._followers.items():
            marked = [pod_set for pod_set in pod_sets if term in pod_set.shape.constraints.marks]
            if marked and attracting(filters.columns, room, term) is None:
                self._openers[term] = [
                    pod_set for pod_set in marked if pod_set in followers
                ] or marked

    def __bool__(self) -> bool:
        return bool(self._openers)

    def depth(self, pod_set: PodSet, above: frozenset[PodSet] = frozenset()) -> int:
        """How many batches must be placed before this one, one after another."""
        depths = (
            1 + min(self.depth(opener, above | {pod_set}) for opener in openers)
            for term, openers in self._openers.items()
            if pod_set not in openers and pod_set not in above
            if pod_set in self._followers[term] or term in pod_set.shape.constraints.marks
        )
        return max(depths, default=0) if len(above) < len(self._openers) else 0

    def narrow(self, free: Free) -> None:
        """Fence off the domains that are too small for those who must share one."""
        columns, pod_sets = self._filters.columns, self._pod_sets
        for term, openers in self._openers.items():
            roomy = columns.domains(term.keys).labelled
            if openers[0] in self._followers[term] or self._pods(openers) == 1:
                together = {*openers, *self._followers[term]}
                slots = np.zeros(len(columns), dtype=np.int64)
                for pod_set in together:
                    on_nodes = self._filters.slots(pod_set.shape, free, len(pod_sets[pod_set]))
                    slots += np.minimum(
                        in_domain(columns, term.keys, on_nodes), len(pod_sets[pod_set])
                    )
                roomy = roomy & (slots >= self._least - self._pods(pod_sets.keys() - together))
            self._keep_within(openers, roomy)

    def follow(self, room: Room) -> None:
        """Keep batches beside the pods in `room` that they need."""
        columns = self._filters.columns
        for term, followers in self._followers.items():
            if (near := attracting(columns, room, term)) is not None:
                self._keep_within(followers, near)
            elif term not in self._openers:
                self._keep_within(followers, ~columns.everywhere())

    def rule_out(self, assignments: Iterable[tuple[Shape, int]], free: Free) -> bool:
        """Fence off the domain of the try that took `assignments`. False if no other is left."""
        if not self._openers:
            return False
        term = max(self._openers, key=lambda term: self._pods(self._followers[term]))
        shapes = {pod_set.shape for pod_set in self._openers[term]}
        if (row := next((row for shape, row in assignments if shape in shapes), None)) is None:
            return False
        if not self.node_masks:
            self.narrow(free)
        elif not any(self.node_masks[pod_set][row] for pod_set in self._openers[term]):
            return False  # the try went through the fence, so another would go the same way
        codes = self._filters.columns.domains(term.keys).codes
        self._keep_within(self._openers[term], codes != codes[row])
        return all(mask.any() for mask in self.node_masks.values())

    def _keep_within(self, pod_sets: Iterable[PodSet], mask: Mask) -> None:
        for pod_set in pod_sets:
            self.node_masks[pod_set] = self.node_masks.get(pod_set, mask) & mask

    def _pods(self, pod_sets: Iterable[PodSet]) -> int:
        return sum(len(self._pod_sets[pod_set]) for pod_set in pod_sets)
