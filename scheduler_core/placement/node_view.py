"""The nodes as sessions see them, with the answers that hold until a node changes."""

import math
from collections.abc import Hashable
from functools import cached_property, lru_cache

from scheduler_core.framework.policy import Policy
from scheduler_core.framework.request import GangRequest, PodSetCounts, counts_of
from scheduler_core.framework.units import Units
from scheduler_core.objects.amounts import Amounts, Tally, larger, only_models, summed
from scheduler_core.objects.constraints import Constraints
from scheduler_core.objects.device_use import without_parts
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.topology import SOFT, NetworkTopology
from scheduler_core.placement.filters import NodeFilters
from scheduler_core.placement.free_bounds import FreeBounds
from scheduler_core.placement.node_sizes import NodeSizes
from scheduler_core.placement.numbered_terms import NumberedTerms
from scheduler_core.placement.placer import Placer
from scheduler_core.placement.pod_ages import PodAges
from scheduler_core.placement.release_times import ReleaseTimes
from scheduler_core.placement.resources import Free
from scheduler_core.placement.results import NoNode, PlacementResult, Plan
from scheduler_core.placement.scoring import Reserved
from scheduler_core.state.columns import Room
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_templates import PodSet

_REQUESTS_KEPT = 50_000
_CONSTRAINTS_KEPT = 256
_SHAPES_KEPT = 4096
_MOST_PODS = 2**31


class NodeView:
    """The nodes under one policy: as they are, and as they would be if nothing ran on them."""

    def __init__(self, table: NodeTable, policy: Policy) -> None:
        self.columns, self.room = table.view()
        self.filters = NodeFilters(self.columns, policy)
        self.placer = Placer(self.filters, self.room, table.nominees.values())
        self.when_drained = Room(self.columns, table.used_by_residents, drained=True)
        self.placer_when_empty = Placer(self.filters, self.when_drained)
        self.release_times = ReleaseTimes(table, self.filters.resources)
        self.pod_ages = PodAges(table)
        self._table = table
        self._policy = policy
        # These four hold for as long as the view does, since they are about empty nodes.
        self._node_sizes = lru_cache(_CONSTRAINTS_KEPT)(self._count_node_sizes)
        self.empty_slots_by_model = lru_cache(_SHAPES_KEPT)(self._empty_slots_by_model)
        self._when_empty: dict[Hashable, tuple[list[PodSet], PodSetCounts | None]] = {}
        self._ideal_tiers: dict[Hashable, int | None] = {}
        # These two hold until room is released, since placements only take room.
        self._bounds = self.free_outside({})
        self._refused: dict[Hashable, NoNode] = {}
        self._releases = table.releases

    @cached_property
    def with_every_node(self) -> "NodeView | None":
        """The view as it would be if every node were ready and uncordoned. None if they all are."""
        if self.columns.usable.all():
            return None
        return NodeView(self._table.all_usable(), self._policy)

    def place_gang(
        self, request: GangRequest, allowance: Amounts, reserved: Reserved
    ) -> PlacementResult:
        """`Placer.place_gang`, without trying again what cannot have come to fit.

        Do not call it inside a statement: it would remember what was only tentative.
        """
        self._forget_if_released()
        if self._refused and (known := self._refused.get(request.signature())):
            return known
        result = self.placer.place_gang(request, allowance, reserved)
        if isinstance(result, NoNode):
            if not reserved:
                self._bounds = self.free_outside({})  # they were too high to be of use
            # Under a plugin's rule of fit, taking room may open a way too.
            is_proof = len(request.pod_sets) == 1 and not (reserved or self._policy.node_resources)
            # An allowance may have closed nodes to it, by their model or by what they charge.
            if is_proof and not only_models(allowance) and not request.has_devices:
                self._refused[request.signature()] = result
        return result

    def may_have_room(self, requests: Amounts, pods: int) -> bool:
        """A quick test that is false only if so many such pods surely do not fit now.

        Do not call it inside a statement.
        """
        self._forget_if_released()
        return self._bounds.may_have_room(requests, pods)

    def free_outside(self, reserved: Reserved) -> FreeBounds:
        """Bounds on what is free outside this room, as of now."""
        return FreeBounds(self.room, self._table.nominees.values(), reserved)

    def has_free(self, amounts: Amounts, reserved: Reserved) -> bool:
        """Whether the usable nodes together have these amounts free, outside `reserved`."""
        for name, amount in amounts.items():
            if name not in self.room.free:
                return False
            free = self.room.unused(name).copy()
            for row, kept in reserved.items():
                free[row] -= without_parts(kept).get(name, 0)
            if sum(free[self.columns.usable].clip(min=0).tolist()) < amount:
                return False
        return True

    def when_empty(self, request: GangRequest) -> PodSetCounts | None:
        """The pods that would start if nothing ran, or None if the minimum could never be met.

        They may be on any GPU models.
        """
        if request.models:
            request = request._replace(models=())
        if self.counts_slots_exactly(request):
            return self._try_empty(request)  # which is quicker than looking it up
        signature = request.signature(NumberedTerms(self.when_drained.tags))
        pod_sets = [pod_set for pod_set, _ in request.by_name()]
        if signature not in self._when_empty:
            if len(self._when_empty) > _REQUESTS_KEPT:
                self._when_empty.clear()
            self._when_empty[signature] = pod_sets, self._try_empty(request)
        tried, counts = self._when_empty[signature]
        own = dict(zip(tried, pod_sets, strict=True))
        return counts and {own.get(each, each): number for each, number in counts.items()}

    def ideal_tier(self, request: GangRequest) -> int | None:
        """The lowest tier in which the request's minimum would fit if nothing ran."""
        assert request.units
        units = request.units.limited_to(SOFT)._replace(to_come=())
        request = request._replace(units=units)
        if (signature := request.signature()) not in self._ideal_tiers:
            if len(self._ideal_tiers) > _REQUESTS_KEPT:
                self._ideal_tiers.clear()
            self._ideal_tiers[signature] = self._find_ideal_tier(request, units)
        return self._ideal_tiers[signature]

    def _find_ideal_tier(self, request: GangRequest, units: Units) -> int | None:
        for tier in (*self.columns.network.by_tier, self.columns.network.root.tier):
            limited = request._replace(units=units.limited_to(NetworkTopology(tier)))
            if isinstance(self.placer_when_empty.place_gang(limited, {}, {}), Plan):
                return tier
        return None

    def fewest_nodes(self, counts: PodSetCounts) -> int:
        """A lower bound on the nodes that these pods need, going by the largest that they fit."""
        if sum(counts.values()) == 1:
            return 1
        largest: Tally = {}
        for pod_set in counts:
            sizes = self._node_sizes(pod_set.shape.constraints)
            largest = larger(largest, sizes.largest_for(pod_set.shape.own))
        needed = summed(*({r: a * n for r, a in e.shape.own.items()} for e, n in counts.items()))
        bounds = [math.ceil(needed[name] / largest.get(name, 1)) for name in needed]
        for pod_set, pods in counts.items():
            if pod_set.shape.wants_devices:
                on_one = self.filters.slots(pod_set.shape, self.when_drained.free, pods).max()
                bounds.append(math.ceil(pods / max(on_one, 1)))
        return max(bounds)

    def counts_slots_exactly(self, request: GangRequest) -> bool:
        """Whether the gang fits wherever the nodes' slots for its pods add up to its minimum."""
        has_other_rules = self._policy.node_resources or self._policy.domain_providers
        is_hard = request.topology and request.topology.is_hard
        return bool(request.plain_pod_set) and not has_other_rules and not is_hard

    def _try_empty(self, request: GangRequest) -> PodSetCounts | None:
        pod_set = request.plain_pod_set
        if pod_set and self.counts_slots_exactly(request):
            pods = request.minimum.pods
            sizes = self._node_sizes(pod_set.shape.constraints)
            return {pod_set: pods} if sizes.have_room(pod_set.shape.requests, pods) else None
        result = self.placer_when_empty.place_gang(request, {}, {})
        if not isinstance(result, Plan):
            return None
        return counts_of(pod for pod, _ in result.assignments)

    def _empty_slots_by_model(self, shape: Shape) -> dict[str, int]:
        """How many such pods the empty nodes of each GPU model could take, where that is any."""
        if shape.devices:
            free: Free = self.columns.allocatable
            slots = self.filters.slots(shape, self.when_drained.free, _MOST_PODS)
        else:
            sizes = self._node_sizes(shape.constraints)
            free, slots = sizes.free, sizes.slots(shape.requests, _MOST_PODS)
        by_model = {model: int(slots @ (free[model] > 0)) for model in self.columns.gpu_models}
        return {model: number for model, number in by_model.items() if number}

    def _count_node_sizes(self, constraints: Constraints) -> NodeSizes:
        return self._all_sizes.among(self.filters.eligible(constraints))

    @cached_property
    def _all_sizes(self) -> NodeSizes:
        return NodeSizes.of(self.when_drained.free, len(self.columns))

    def _forget_if_released(self) -> None:
        if self._releases != self._table.releases or len(self._refused) > _REQUESTS_KEPT:
            self._refused, self._releases = {}, self._table.releases
            self._bounds = self.free_outside({})
