"""The domain provider for network topology. It binds whichever plugins are configured."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.request import GangRequest
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.topology import SubGroup
from scheduler_core.placement.domain_order import DomainOrder, Need, fill
from scheduler_core.placement.domains import GangDomains, provided_domains
from scheduler_core.placement.filters import NodeFilters
from scheduler_core.placement.needs import need_of_group, needs_of_sub_groups
from scheduler_core.placement.resources import Free
from scheduler_core.placement.results import Assignment
from scheduler_core.placement.scoring import Reserved
from scheduler_core.state.columns import Column, Columns, Mask, Room
from scheduler_core.state.network import Domain
from scheduler_core.state.pod_templates import PodSet

_MOST_CHANGES = 32  # of unlike sub-groups' domains, before a gang is refused in one of its own


class Outlook(NamedTuple):
    """The room that a `NodeChooser` can get for a gang."""

    # What is free now; and then, for one that evicts or waits, what could be at a rising price.
    tables: Sequence[Free]
    reserved: Reserved
    held_in: str = ""  # the domain in which the gang has been reserving nodes


def uses_the_network(request: GangRequest, columns: Columns) -> bool:
    """Whether domains bear on the request. Where there are none, only a hard limit notices."""
    if not request.topology or not request.units or not request.pod_sets:
        return False
    return columns.network.exists or any(each.is_hard for each in request.units.topologies)


def gang_domains(
    request: GangRequest,
    filters: NodeFilters,
    room: Room,
    outlook: Outlook,
    within: Mask | None = None,
) -> Iterator[GangDomains]:
    """The domains to try a gang in, best first. There is always one, so that it has a failure.

    `within` is the one set of nodes to use, in place of those that a plugin provides.
    """
    columns = filters.columns
    masks = provided_domains(request, filters, room) if within is None else [within]
    if not uses_the_network(request, columns):
        yield from (GangDomains(request, filters, room, outlook.tables[-1], m) for m in masks)
        return
    # A try changes the first table. Its own pods are counted apart, and its victims not at all.
    now, *later = outlook.tables
    tables = [{name: column.copy() for name, column in now.items()}, *later]
    need, kept = need_of_group(request, columns), kept_of(outlook.reserved, columns)
    for mask in masks:
        staying = room if room.drained or len(tables) == 1 else None
        order = DomainOrder(filters, tables, staying, mask, outlook.held_in)
        for domain in _domains_for(need, order, kept, len(tables)):
            nodes = order.network.mask(domain) if domain else ~columns.everywhere()
            nodes = nodes if mask is None else nodes & mask
            if domain:
                yield NetworkDomains(
                    request, filters, room, tables, nodes, order, need, domain, kept
                )
            else:
                yield GangDomains(request, filters, room, tables[-1], nodes)


def is_within_its_limits(
    request: GangRequest, columns: Columns, pods: Sequence[Assignment]
) -> bool:
    """Whether each hard unit would lie in one allowed domain, with these pods on their nodes."""
    if not request.units or not uses_the_network(request, columns):
        return True
    for name, unit in ((None, request.units.group), *request.sub_groups):
        rows = [row for pod, row in pods if name in (None, pod.sub_group)]
        if rows and unit.topology and unit.topology.is_hard:
            rows += [columns.rows[node] for node in unit.placed_on if node in columns.rows]
            limit = columns.network.limit_of(unit.topology)
            if limit is None or columns.network.lowest_with(rows).tier > limit:
                return False
    return True


def tier_spanned(pods: Sequence[Assignment], columns: Columns) -> int:
    """The tier of the lowest domain that has all of these pods."""
    return columns.network.lowest_with([row for _, row in pods]).tier


def kept_of(reserved: Reserved, columns: Columns) -> dict[str, Column]:
    """The reserved room, as a column for each resource."""
    kept: dict[str, Column] = {}
    for row, amounts in reserved.items():
        for name, amount in amounts.items():
            if name not in kept:
                kept[name] = np.zeros(len(columns), dtype=np.int64)
            kept[name][row] += amount
    return kept


def _domains_for(
    need: Need, order: DomainOrder, kept: dict[str, Column], tables: int
) -> Iterator[Domain | None]:
    """Those that could have the room, or else the closest, or None if none is allowed."""
    root, is_first = order.network.root, True
    # Evicting for a soft unit must cost no more than it would with no topology at all.
    starts_wide = tables > 1 and not (need.unit.topology and need.unit.topology.is_hard)
    if starts_wide:
        is_first = False
        yield root
    for domain in order.best_first(need, root, kept):
        if not (starts_wide and domain is root):
            is_first = False
            yield domain
    if is_first:
        yield next(iter(order.closest(need, kept, tables - 1)), None)


class NetworkDomains(GangDomains):
    """One network domain of a gang, and within it those of its sub-groups.

    Each sub-group chooses its domain as its first pod is placed. If a pod then finds no node,
    `rule_out` changes one of those choices, and the gang is tried again.
    """

    def __init__(
        self,
        request: GangRequest,
        filters: NodeFilters,
        room: Room,
        tables: Sequence[Free],
        within: Mask,
        order: DomainOrder,
        need: Need,
        domain: Domain,
        reserved: dict[str, Column],
    ) -> None:
        super().__init__(request, filters, room, tables[-1], within)
        self.domain: Domain = domain
        self._order = order
        self._reserved = reserved
        self._has_a_price = len(tables) > 1  # then that chooses among a domain's nodes
        self._needs: dict[SubGroup | None, Need] = {None: need}
        for name, of_sub_group in needs_of_sub_groups(request, filters.columns).items():
            topology = of_sub_group.unit.topology
            if not self._has_a_price or (topology and topology.is_hard):
                self._needs[name] = of_sub_group
        self._turns = {name: turn for turn, name in enumerate(self._needs) if name}
        self._most: dict[tuple[Hashable, Domain], int] = {}  # like sub-groups that it can take
        self._passed_over = Counter[SubGroup]()  # how many of its best domains each is to skip
        self._others_go_first = False  # the pods that are in no such sub-group
        self._changes_left = _MOST_CHANGES
        self.begin()

    def begin(self) -> None:
        """Start a try."""
        self._kept = {name: column.copy() for name, column in self._reserved.items()}
        self._chosen: dict[SubGroup | None, Domain | None] = {None: self.domain}
        self._taken = Counter[tuple[Hashable, Domain]]()
        self._used: dict[SubGroup | None, set[Domain]] = {}
        self._placed = Counter[tuple[SubGroup | None, Shape]]()
        self._quotas: dict[tuple[SubGroup | None, Shape], deque[tuple[Domain, int]]] = {}
        self._full: dict[Shape, set[Domain]] = {}  # lowest domains whose room was only counted
        self._failed: list[SubGroup | None] = []  # the units of the pods that found no node

    def turn(self, pod_set: PodSet) -> int:
        """A sub-group's pods go one after another, so that nothing takes its domain meanwhile."""
        if pod_set.sub_group in self._turns:
            return self._turns[pod_set.sub_group]
        return 0 if self._others_go_first else len(self._needs)

    def bounds(self, pod_set: PodSet) -> Mask | None:
        """The domain of the pod's unit."""
        domain = self._domain_of(self._unit_of(pod_set))
        return self._within(domain) if domain else ~self._filters.columns.everywhere()

    def node_masks(self, pod_set: PodSet) -> Iterator[Mask | None]:
        """The lowest domain that is next to be filled; if that fails, the next; at last, any."""
        unit, shape, mask = self._unit_of(pod_set), pod_set.shape, self.node_mask(pod_set)
        assert mask is not None
        if domain := self._domain_of(unit):
            while not self._has_a_price and (quotas := self._quotas_of(unit, shape, domain)):
                yield mask & self._order.network.mask(lowest := quotas[0][0])
                self._full.setdefault(shape, set()).add(lowest)
                quotas.clear()
            yield mask & self._order.network.mask(domain)
        self._failed.append(unit)

    def note(self, pod_set: PodSet, placed: Assignment) -> None:
        """Count a pod that has been given a node."""
        unit, shape, row = self._unit_of(pod_set), pod_set.shape, placed.row
        for name, amount in placed.pod.shape.takes.items():
            if name not in self._kept:
                self._kept[name] = np.zeros(len(self._filters.columns), dtype=np.int64)
            self._kept[name][row] += amount
        self._placed[unit, shape] += 1
        if not self._has_a_price:
            for each in {unit, None}:
                self._used_by(each).update(self._order.network.lowest_of(row).lineage)
        if quotas := self._quotas.get((unit, shape)):
            lowest, pods = quotas.popleft()
            if pods > 1:
                quotas.appendleft((lowest, pods - 1))

    def rule_out(self, tried: Sequence[Assignment]) -> bool:
        """Change a sub-group's domain, or else strike off one of the gang's own affinity."""
        if self._failed and self._turns and self._change_a_choice(self._failed[0]):
            return True
        self._most, self._others_go_first = {}, False
        self._passed_over.clear()
        return super().rule_out(tried)

    def _change_a_choice(self, failed: SubGroup | None) -> bool:
        if failed is None:  # a sub-group may have taken the only nodes that would do
            is_new, self._others_go_first = not self._others_go_first, True
            return is_new
        if domain := self._chosen[failed]:  # its room there was only counted
            key = self._kind_of(failed), domain
            self._most[key] = self._taken[key] - 1
            return True
        # No domain was left for it. Like sub-groups choose as well as can be, so it is the last
        # unlike one that takes its next best, and those after that one choose afresh.
        earlier = [name for name in self._chosen if name]
        del earlier[earlier.index(failed) :]
        if not self._passed_over[failed]:
            while earlier and self._kind_of(earlier[-1]) == self._kind_of(failed):
                earlier.pop()
        if not earlier or not self._changes_left:
            return False
        self._changes_left -= 1
        self._passed_over = Counter({name: self._passed_over[name] for name in earlier})
        self._passed_over[earlier[-1]] += 1
        return True

    def _unit_of(self, pod_set: PodSet) -> SubGroup | None:
        """The sub-group that has a domain of its own for these pods, or None for the group."""
        return pod_set.sub_group if pod_set.sub_group in self._needs else None

    def _kind_of(self, name: SubGroup) -> Hashable:
        need = self._needs[name]
        return need.unit, tuple(need.by_shape.items())

    def _domain_of(self, name: SubGroup | None) -> Domain | None:
        if name and name not in self._chosen:
            kind, self._chosen[name] = self._kind_of(name), None
            with_room = (
                domain
                for domain in self._order.best_first(self._needs[name], self.domain, self._kept)
                if self._taken[kind, domain] < self._most.get((kind, domain), len(self._needs))
            )
            if domain := next(islice(with_room, self._passed_over[name], None), None):
                self._chosen[name] = domain
                self._taken[kind, domain] += 1
        return self._chosen[name]

    def _within(self, domain: Domain) -> Mask:
        assert self.within is not None
        return self.within & self._order.network.mask(domain)

    def _used_by(self, unit: SubGroup | None) -> set[Domain]:
        """The domains that have some of the unit's pods."""
        if unit not in self._used:
            placed_on = self._needs[unit].unit.placed_on
            self._used[unit] = domains_with(placed_on, self._filters.columns)
        return self._used[unit]

    def _quotas_of(
        self, unit: SubGroup | None, shape: Shape, domain: Domain
    ) -> deque[tuple[Domain, int]]:
        """How the unit's pods of this shape are to fill its domain."""
        if quotas := self._quotas.get((unit, shape)):
            return quotas
        by_shape, used = self._needs[unit].by_shape, self._used_by(unit)
        if (largest := next(iter(by_shape))) is not shape and not used:
            # A launcher may be placed first, and should go where the workers will.
            for lowest, _ in self._quotas_of(unit, largest, domain):
                used.update(lowest.lineage)
        room = self._order.room(shape, self._kept)
        for lowest in self._full.get(shape, ()):
            room[[each.number for each in lowest.lineage]] -= room[lowest.number]
        pods = max(by_shape[shape].to_come - self._placed[unit, shape], 1)
        quotas = self._quotas[unit, shape] = deque(fill(domain, pods, room, used))
        return quotas


def domains_with(nodes: frozenset[str], columns: Columns) -> set[Domain]:
    """Every domain that has one of these nodes."""
    lowest = {columns.network.lowest_of(columns.rows[n]) for n in nodes if n in columns.rows}
    return {domain for each in lowest for domain in each.lineage}


def quotas_for_like_pods(
    request: GangRequest, filters: NodeFilters, room: Room, reserved: Reserved
) -> tuple[Mask, list[tuple[Mask, int]]]:
    """What `gang_domains` comes to for like pods in free room, in one step.

    That is the nodes of their domain, and of each lowest domain with the pods that go there.
    """
    columns, order = filters.columns, DomainOrder(filters, [room.free], room)
    need, kept = need_of_group(request, columns), kept_of(reserved, columns)
    if not (domain := next(_domains_for(need, order, kept, 1))):
        return ~columns.everywhere(), []
    ((shape, pods),) = need.by_shape.items()
    used, mask = domains_with(need.unit.placed_on, columns), order.network.mask
    if not domain.parts:
        return mask(domain), [(mask(domain), pods.to_come)]
    quotas = fill(domain, pods.to_come, order.room(shape, kept), used)
    return mask(domain), [(mask(lowest), number) for lowest, number in quotas]
