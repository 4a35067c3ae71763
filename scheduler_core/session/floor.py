"""The nodes as sessions see them, with everything worth remembering until a node changes."""

from collections import Counter
from collections.abc import Hashable

from scheduler_core.objects.amounts import Amounts
from scheduler_core.session.fit import Eligibility, Held
from scheduler_core.session.packing import (
    Ask,
    NoNode,
    Outcome,
    Packer,
    Picks,
    Plan,
)
from scheduler_core.session.policy import Policy
from scheduler_core.state.columns import Room
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.outline import Batch

_ASKS_KEPT = 50_000


class Floor:
    def __init__(self, table: NodeTable, policy: Policy) -> None:
        self.columns, self.room = table.view()
        self.eligibility = Eligibility(self.columns, policy)
        self.as_it_is = Packer(self.eligibility, self.room, policy)
        self.when_drained = Room(self.columns, table.used_by_residents, drained=True)
        self.emptied = Packer(self.eligibility, self.when_drained, policy)
        self._table = table
        self._when_empty: dict[Hashable, Picks | None] = {}
        self._refused: dict[Hashable, NoNode] = {}
        self._refused_at = table.releases

    def pack(self, ask: Ask, allowance: Amounts, held: Held) -> Outcome:
        """`Packer.pack`, without retrying what cannot have come to fit."""
        if self._refused_at != self._table.releases or len(self._refused) > _ASKS_KEPT:
            self._refused, self._refused_at = {}, self._table.releases
        if self._refused and (known := self._refused.get(ask.likeness)):
            return known
        outcome = self.as_it_is.pack(ask, allowance, held)
        if isinstance(outcome, NoNode) and len(ask.batches) == 1 and not held:
            self._refused[ask.likeness] = outcome
        return outcome

    def when_empty(self, ask: Ask) -> Picks | None:
        """The pods that would start if nothing ran, or None if the minimum could never be met."""
        if (likeness := ask.likeness) not in self._when_empty:
            if len(self._when_empty) > _ASKS_KEPT:
                self._when_empty.clear()
            outcome = self.emptied.pack(ask, {}, {})
            self._when_empty[likeness] = (
                Counter(Batch(pod.role, pod.shape, pod.priority) for pod, _ in outcome.steps)
                if isinstance(outcome, Plan)
                else None
            )
        return self._when_empty[likeness]
