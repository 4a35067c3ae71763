"""The nodes as sessions see them, with everything worth remembering until a node changes."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property, lru_cache

import numpy as np

from scheduler_core.framework.policy import Policy
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.constraints import Rules
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.placer import (
    Ask,
    NoNode,
    Outcome,
    Packer,
    Picks,
    Plan,
)
from scheduler_core.placement.release_times import Timetable
from scheduler_core.placement.scoring import NO_FIT, Eligibility, Free, Held
from scheduler_core.state.columns import Column, Room
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_templates import Batch

_ASKS_KEPT = 50_000
_RULES_KEPT = 256


class Floor:
    def __init__(self, table: NodeTable, policy: Policy) -> None:
        self.columns, self.room = table.view()
        self.eligibility = Eligibility(self.columns, policy)
        self.as_it_is = Packer(self.eligibility, self.room, policy, table.nominees.values())
        self.when_drained = Room(self.columns, table.used_by_residents, drained=True)
        self.emptied = Packer(self.eligibility, self.when_drained, policy)
        self.timetable = Timetable(table)
        self._table = table
        self._policy = policy
        self._free: dict[str, tuple[int, int]] = {}  # at most: on one node, and on all
        self._kinds = lru_cache(_RULES_KEPT)(self._kinds_of_node)
        self._when_empty: dict[Hashable, Picks | None] = {}
        self._refused: dict[Hashable, NoNode] = {}
        self._refused_at = table.releases

    @cached_property
    def with_every_node(self) -> "Floor | None":
        """As it would be if every node were ready and uncordoned. None if they all are."""
        return None if self.columns.usable.all() else Floor(self._table.all_usable(), self._policy)

    def pack(self, ask: Ask, allowance: Amounts, held: Held) -> Outcome:
        """`Packer.pack`, without retrying what cannot have come to fit."""
        self._follow_releases()
        if self._refused and (known := self._refused.get(ask.likeness)):
            return known
        outcome = self.as_it_is.pack(ask, allowance, held)
        if isinstance(outcome, NoNode):
            self._free = {}
            if len(ask.batches) == 1 and not held:
                self._refused[ask.likeness] = outcome
        return outcome

    def may_have_room(self, requests: Amounts, pods: int) -> bool:
        """By bounds that placements leave standing, since those only take room. Not in a trial."""
        self._follow_releases()
        for name, amount in requests.items():
            if not (bounds := self._free.get(name)):
                free = np.maximum(self.room.free.get(name, 0), 0)
                # A pod of higher priority may take what is kept for another scheduler's.
                kept = sum(p.shape.requests.get(name, 0) for p in self._table.nominees.values())
                bounds = self._free[name] = int(free.max(initial=0)) + kept, _sum(free) + kept
            if amount > bounds[0] or amount * pods > bounds[1]:
                return False
        return True

    def when_empty(self, ask: Ask) -> Picks | None:
        """The pods that would start if nothing ran, or None if the minimum could never be met."""
        if (likeness := ask.likeness) not in self._when_empty:
            if len(self._when_empty) > _ASKS_KEPT:
                self._when_empty.clear()
            self._when_empty[likeness] = self._try_empty(ask)
        return self._when_empty[likeness]

    def _try_empty(self, ask: Ask) -> Picks | None:
        if batch := ask.plain_batch:
            pods = ask.minimum.pods
            return {batch: pods} if self._empty_slots(batch.shape, pods) >= pods else None
        if not isinstance(outcome := self.emptied.pack(ask, {}, {}), Plan):
            return None
        return Counter(Batch(pod.role, pod.shape, pod.priority) for pod, _ in outcome.steps)

    def _empty_slots(self, shape: Shape, most: int) -> int:
        free, numbers = self._kinds(shape.rules)
        slots = np.full(len(numbers), most)
        for name, amount in shape.requests.items():
            np.minimum(slots, free.get(name, 0) // amount, out=slots)
        return int(slots @ numbers)

    def _kinds_of_node(self, rules: Rules) -> tuple[Free, Column]:
        """The distinct sizes of the empty nodes that the rules allow, and how many have each."""
        free, allowed = self.when_drained.free, self.eligibility.points(rules) != NO_FIT
        sizes = Counter(
            zip(*(np.maximum(c[allowed], 0).tolist() for c in free.values()), strict=True)
        )
        table = np.array(list(sizes), dtype=np.int64).reshape(len(sizes), len(free))
        return dict(zip(free, table.T, strict=True)), np.array(list(sizes.values()), dtype=np.int64)

    def _follow_releases(self) -> None:
        if self._refused_at != self._table.releases or len(self._refused) > _ASKS_KEPT:
            self._refused, self._free, self._refused_at = {}, {}, self._table.releases


def _sum(free: Column) -> int:
    """At least the sum. As floats it cannot overflow, and the margin covers their rounding."""
    return int(free.sum(dtype=np.float64) * (1 + 1e-9))
