"""A gang's required affinity to its own pods.

Its first pod may go anywhere, and the rest must follow. So that pod goes first, and if the rest do
not fit beside it, the gang is tried again with that topology domain fenced off.
"""

from collections.abc import Iterable, Mapping, Sized

import numpy as np

from scheduler_core.objects.constraints import Term
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.scoring import Eligibility, Free
from scheduler_core.state.columns import Mask, Room
from scheduler_core.state.pod_templates import Batch
from scheduler_core.state.topology import attracting, in_domain

Fence = dict[Batch, Mask]  # the nodes that are left to a batch; all, for one that is not named


class Ties:
    def __init__(
        self, batches: Mapping[Batch, Sized], least: int, eligibility: Eligibility, room: Room
    ) -> None:
        self.fence: Fence = {}
        self._batches = batches
        self._least = least
        self._eligibility = eligibility
        self._followers: dict[Term, list[Batch]] = {}
        for batch in batches:
            for term in batch.shape.rules.all_terms if batch.shape.tags else ():
                if term.attracts and eligibility.policy.enforces(term.bond):
                    self._followers.setdefault(term, []).append(batch)
        # For each term that no placed pod meets yet, the batches that would open its domain.
        self._openers: dict[Term, list[Batch]] = {}
        for term, followers in self._followers.items():
            marked = [batch for batch in batches if term in batch.shape.rules.marks]
            if marked and attracting(eligibility.columns, room, term) is None:
                self._openers[term] = [batch for batch in marked if batch in followers] or marked

    def __bool__(self) -> bool:
        return bool(self._openers)

    def depth(self, batch: Batch, above: frozenset[Batch] = frozenset()) -> int:
        """How many batches must be placed before this one, one after another."""
        depths = (
            1 + min(self.depth(opener, above | {batch}) for opener in openers)
            for term, openers in self._openers.items()
            if batch not in openers and batch not in above
            if batch in self._followers[term] or term in batch.shape.rules.marks
        )
        return max(depths, default=0) if len(above) < len(self._openers) else 0

    def narrow(self, free: Free) -> None:
        """Fence off the domains that are too small for those who must share one."""
        columns, batches = self._eligibility.columns, self._batches
        for term, openers in self._openers.items():
            roomy = columns.domains(term.keys).labelled
            if openers[0] in self._followers[term] or self._pods(openers) == 1:
                together = {*openers, *self._followers[term]}
                slots = np.zeros(len(columns), dtype=np.int64)
                for batch in together:
                    on_nodes = self._eligibility.slots(batch.shape, free, len(batches[batch]))
                    slots += np.minimum(
                        in_domain(columns, term.keys, on_nodes), len(batches[batch])
                    )
                roomy = roomy & (slots >= self._least - self._pods(batches.keys() - together))
            self._keep_within(openers, roomy)

    def follow(self, room: Room) -> None:
        """Keep batches beside the pods in `room` that they need."""
        columns = self._eligibility.columns
        for term, followers in self._followers.items():
            if (near := attracting(columns, room, term)) is not None:
                self._keep_within(followers, near)
            elif term not in self._openers:
                self._keep_within(followers, ~columns.everywhere())

    def rule_out(self, steps: Iterable[tuple[Shape, int]], free: Free) -> bool:
        """Fence off the domain of the try that took `steps`. False if no other is left."""
        if not self._openers:
            return False
        term = max(self._openers, key=lambda term: self._pods(self._followers[term]))
        shapes = {batch.shape for batch in self._openers[term]}
        if (row := next((row for shape, row in steps if shape in shapes), None)) is None:
            return False
        if not self.fence:
            self.narrow(free)
        elif not any(self.fence[batch][row] for batch in self._openers[term]):
            return False  # the try went through the fence, so another would go the same way
        codes = self._eligibility.columns.domains(term.keys).codes
        self._keep_within(self._openers[term], codes != codes[row])
        return all(mask.any() for mask in self.fence.values())

    def _keep_within(self, batches: Iterable[Batch], mask: Mask) -> None:
        for batch in batches:
            self.fence[batch] = self.fence.get(batch, mask) & mask

    def _pods(self, batches: Iterable[Batch]) -> int:
        return sum(len(self._batches[batch]) for batch in batches)
