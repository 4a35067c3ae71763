"""Finds the unit whose limit keeps a gang waiting, and counts the domains' room for it."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from scheduler_core.framework.request import GangRequest
from scheduler_core.framework.sub_group_choice import SubGroupChoice
from scheduler_core.objects.shape import on_model
from scheduler_core.objects.topology import SOFT, SubGroup
from scheduler_core.objects.units import count, size_of
from scheduler_core.placement.domain_order import DomainOrder, Need
from scheduler_core.placement.needs import need_of_group, needs_of_sub_groups
from scheduler_core.placement.node_view import NodeView
from scheduler_core.reporting.report import DomainFigures, DomainRoom
from scheduler_core.state.columns import Room
from scheduler_core.state.network import CLUSTER, Domain

_MOST_NAMED = 3


class Lack(NamedTuple):
    """What no allowed domain has the room for."""

    view: NodeView
    need: Need
    # If it is counted in whole sub-groups: their size, and the highest tier that each may span.
    in_sub_groups: tuple[int, int] | None = None
    is_counted: bool = True  # if not, each kind of pod has its room, and together they do not fit

    @classmethod
    def of(cls, view: NodeView, request: GangRequest, room: Room) -> "Lack":
        """The first of the request's needs that counting shows `room` not to meet."""
        if len(request.models) == 1:
            request = request.on_models(request.models[0])
        if request.sub_groups:
            request = request.cut_to(SubGroupChoice(request).counts)
        order = _order(view, room)
        for lack in cls._candidates(view, request):
            if not any(order.best_first(lack.need, order.network.root, {})):
                return lack
        return cls(view, need_of_group(request, view.columns), is_counted=False)

    @classmethod
    def _candidates(cls, view: NodeView, request: GangRequest) -> Iterator["Lack"]:
        """Each kind of hard sub-group, and then the whole group."""
        whole, network = need_of_group(request, view.columns), view.columns.network
        own_limit = network.limit_of(whole.unit.topology or SOFT)
        kinds: dict[Hashable, dict[SubGroup, Need]] = {}
        for name, need in needs_of_sub_groups(request, view.columns).items():
            limit = network.limit_of(need.unit.topology or SOFT)
            if limit is not None and own_limit is not None and limit < own_limit:
                kinds.setdefault((need.unit, *need.by_shape.items()), {})[name] = need
        for needs in kinds.values():
            first = next(iter(needs.values()))
            if len(needs) > 1 and len(first.by_shape) == 1:
                counts = {e: len(p) for e, p in request.pod_sets.items() if e.sub_group in needs}
                together = need_of_group(request.cut_to(counts), view.columns)
                yield cls(view, together, next(iter(together.by_shape.values())).in_sub_groups)
            else:
                yield cls(view, first)
        if whole.unit.topology and whole.unit.topology.is_hard:
            plain = {shape: p._replace(in_sub_groups=None) for shape, p in whole.by_shape.items()}
            yield cls(view, whole._replace(by_shape=plain))

    @property
    def limit(self) -> str:
        """What a domain of the highest tier allowed is called."""
        network, topology = self.view.columns.network, self.need.unit.topology
        return network.word_for(network.limit_of(topology or SOFT) or 0)

    @property
    def allowed(self) -> list[Domain]:
        """The widest domains within the limit, the roomiest first."""
        return _order(self.view, self.view.room).closest(self.need, {})

    @property
    def tied_to(self) -> Domain | None:
        """The widest domain that a replacement or an added pod may go to."""
        is_tied = self.need.unit.placed_on and self.limit != CLUSTER
        return next(iter(self.allowed), None) if is_tied else None

    def sentence(self) -> str:
        """As in "Needs 16 pods of 8 GPUs in one rack", with no full stop."""
        shape, what = on_model(next(iter(self.need.by_shape)), ""), count(self.need.pods, "pod")
        where = f"in one {self.limit}"
        if tied_to := self.tied_to:
            where = f"in the {self.limit} {tied_to.name}, beside its other pods"
        if self.in_sub_groups:
            size, tier = self.in_sub_groups
            what = f"{count(self.need.pods // size, 'sub-group')} of {count(size, 'pod')}"
            what += f", each in one {self.view.columns.network.word_for(tier)}"
            return f"Needs {what}" if self.limit == CLUSTER else f"Needs {what} and all {where}"
        if self.limit == CLUSTER:
            return f"Needs {what}, with each sub-group within its limit"
        if len(self.need.by_shape) > 1:
            what += f", some of {size_of(shape.requests)},"
        elif not shape.best_effort:
            what += f" of {size_of(shape.requests)}"
        return f"Needs {what} {where}"

    def figures(self, room: Room) -> DomainFigures:
        """With the domains that come closest in `room`."""
        view, size = self.view, self.in_sub_groups[0] if self.in_sub_groups else 1
        shape, pods = next(iter(self.need.by_shape.items()))
        now, empty = (
            _order(view, each).usable_room(shape, pods, {}) // size
            for each in (view.room, view.when_drained)
        )
        closest = _order(view, room).closest(self.need, {}) if self.is_counted else []
        closest = [each for each in closest if empty[each.number]] or closest
        return DomainFigures(
            self.limit,
            max(pods.least, 1) if len(self.need.by_shape) > 1 else self.need.pods // size,
            "sub-group" if self.in_sub_groups else "pod",
            [
                DomainRoom(d.name, int(now[d.number]), int(empty[d.number]))
                for d in closest[:_MOST_NAMED]
            ],
        )


def _order(view: NodeView, room: Room) -> DomainOrder:
    return DomainOrder(view.filters, [room.free], room)
