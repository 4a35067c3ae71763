"""The nodes as sessions see them, with everything worth remembering until a node changes."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property, lru_cache

import numpy as np

from scheduler_core.framework.policy import Policy
from scheduler_core.framework.request import GangRequest, PodSetCounts
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.constraints import Constraints
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.filters import NodeFilters
from scheduler_core.placement.placer import Placer
from scheduler_core.placement.release_times import ReleaseTimes
from scheduler_core.placement.resources import Free
from scheduler_core.placement.results import NoNode, PlacementResult, Plan
from scheduler_core.placement.scoring import Reserved
from scheduler_core.state.columns import Column, Room
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_templates import PodSet

_ASKS_KEPT = 50_000
_RULES_KEPT = 256


class NodeView:
    def __init__(self, table: NodeTable, policy: Policy) -> None:
        self.columns, self.room = table.view()
        self.filters = NodeFilters(self.columns, policy)
        self.placer = Placer(self.filters, self.room, policy, table.nominees.values())
        self.when_drained = Room(self.columns, table.used_by_residents, drained=True)
        self.placer_when_empty = Placer(self.filters, self.when_drained, policy)
        self.release_times = ReleaseTimes(table, self.filters.resources)
        self._table = table
        self._policy = policy
        self._free: dict[str, tuple[int, int]] = {}  # at most: on one node, and on all
        self._kinds = lru_cache(_RULES_KEPT)(self._kinds_of_node)
        self._when_empty: dict[Hashable, PodSetCounts | None] = {}
        self._refused: dict[Hashable, NoNode] = {}
        self._refused_at = table.releases

    @cached_property
    def with_every_node(self) -> "NodeView | None":
        """As it would be if every node were ready and uncordoned. None if they all are."""
        return (
            None if self.columns.usable.all() else NodeView(self._table.all_usable(), self._policy)
        )

    def place_gang(
        self, request: GangRequest, allowance: Amounts, reserved: Reserved
    ) -> PlacementResult:
        """`Placer.place_gang`, without retrying what cannot have come to fit."""
        self._follow_releases()
        if self._refused and (known := self._refused.get(request.signature())):
            return known
        outcome = self.placer.place_gang(request, allowance, reserved)
        if isinstance(outcome, NoNode):
            self._free = {}
            if len(request.pod_sets) == 1 and not reserved:
                self._refused[request.signature()] = outcome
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

    def when_empty(self, request: GangRequest) -> PodSetCounts | None:
        """The pods that would start if nothing ran, or None if the minimum could never be met."""
        if (signature := request.signature()) not in self._when_empty:
            if len(self._when_empty) > _ASKS_KEPT:
                self._when_empty.clear()
            self._when_empty[signature] = self._try_empty(request)
        return self._when_empty[signature]

    def _try_empty(self, request: GangRequest) -> PodSetCounts | None:
        pod_set = request.plain_pod_set
        if pod_set and not self._policy.node_resources:
            pods = request.minimum.pods
            return {pod_set: pods} if self._empty_slots(pod_set.shape, pods) >= pods else None
        if not isinstance(outcome := self.placer_when_empty.place_gang(request, {}, {}), Plan):
            return None
        return Counter(PodSet(pod.role, pod.shape, pod.priority) for pod, _ in outcome.assignments)

    def _empty_slots(self, shape: Shape, most: int) -> int:
        free, numbers = self._kinds(shape.constraints)
        slots = np.full(len(numbers), most)
        for name, amount in shape.requests.items():
            np.minimum(slots, free.get(name, 0) // amount, out=slots)
        return int(slots @ numbers)

    def _kinds_of_node(self, constraints: Constraints) -> tuple[Free, Column]:
        """The distinct sizes of the empty nodes that the rules allow, and how many have each."""
        free, allowed = self.when_drained.free, self.filters.eligible(constraints)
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
