"""Which network domain a unit should try first, and how its pods should fill one.

A domain's *room* is how many of a unit's pods its nodes could still take, counted node by node.
That is exact for like pods. For others it is an upper bound, which only rules domains out.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.units import Unit
from scheduler_core.objects.constraints import Term, TermKind
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.filters import NodeFilters
from scheduler_core.placement.resources import EVERY_ROW, Free, Kept
from scheduler_core.state.columns import Mask, Room, Scores
from scheduler_core.state.network import Domain

_MOST_ON_A_NODE = 2**31


class Pods(NamedTuple):
    """A unit's pods of one shape."""

    least: int  # that must be placed, whichever others are
    offered: int  # by the request
    to_come: int  # in all
    # If they all start in like sub-groups: their size, and the highest tier that each may span.
    in_sub_groups: tuple[int, int] | None = None


class Need(NamedTuple):
    """What a unit needs of a domain."""

    unit: Unit
    pods: int
    by_shape: Mapping[Shape, Pods]  # the first is the one that takes the most room


class DomainOrder:
    """Counts and compares the room of the domains, in some tables of what is or could be free."""

    def __init__(
        self,
        filters: NodeFilters,
        tables: Sequence[Free],
        staying: Room | None,
        within: Mask | None = None,
        held_in: str = "",
    ) -> None:
        """The first table is what is free now. Each later one has more, at a higher price.

        `staying` has the pods that no price would move, for rules that keep pods apart.
        """
        self._staying = staying
        self.network = filters.columns.network
        self._filters = filters
        self._tables = tables
        self._within = within
        self._held_in = held_in

    def room(self, shape: Shape, kept: Kept, table: int = 0) -> Scores:
        """Each domain's room for such pods, beside `kept`."""
        eligible = self._filters.eligible(shape.constraints)
        if self._within is not None:
            eligible = eligible & self._within
        free, most = self._tables[table], eligible * _MOST_ON_A_NODE
        for term in shape.constraints.terms:
            if self._allows_one_a_node(shape, term):
                is_taken = self._staying.tagged(term) > 0 if self._staying else False
                most = np.where(is_taken, 0, np.minimum(most, 1))
        return self.network.sums(self._filters.resources.slots(shape, free, most, EVERY_ROW, kept))

    def usable_room(self, shape: Shape, pods: Pods, kept: Kept, table: int = 0) -> Scores:
        """`room`, counting only whole sub-groups."""
        room, network = self.room(shape, kept, table), self.network
        if not pods.in_sub_groups:
            return room
        size, limit = pods.in_sub_groups
        room = np.where(network.is_real & (network.tiers <= limit), room // size * size, 0)
        for domain in (*network.named, network.root):  # the lower tiers first
            if domain.tier > limit:
                room[domain.number] = sum([room[part.number] for part in domain.parts])
        return room

    def tied_to(self, unit: Unit) -> Domain | None:
        """The lowest domain that has all of the unit's placed pods, if it has any."""
        rows = self._filters.columns.rows
        placed = [rows[node] for node in unit.placed_on if node in rows]
        return self.network.lowest_with(placed) if placed else None

    def allowed(self, unit: Unit, inside: Domain) -> Mask:
        """For each domain, whether it is within the unit's limit and has its placed pods."""
        network = self.network
        limit = network.limit_of(unit.topology) if unit.topology else inside.tier
        allowed: Mask = network.is_real & network.inside(inside)
        allowed &= network.tiers <= (-1 if limit is None else limit)
        if tied := self.tied_to(unit):
            around = np.zeros_like(allowed)
            around[[each.number for each in tied.lineage]] = True
            allowed &= around
        return allowed

    def best_first(self, need: Need, inside: Domain, kept: Kept) -> Iterator[Domain]:
        """The allowed domains that could have the room.

        Of those that have it at the lowest price, the first starts the most pods. Then come the
        lowest tier, the fewest children used, the least room, the least room in the parent, and
        the name. A unit that has placed pods goes to the lowest that has them.
        """
        network, left = self.network, self.allowed(need.unit, inside)
        now = [self.usable_room(shape, pods, kept) for shape, pods in need.by_shape.items()]
        started = _started(need, now, lambda pods: pods.to_come)
        lacking = np.maximum(need.pods - _started(need, now, lambda pods: pods.offered), 0)
        is_tied = self.tied_to(need.unit) is not None
        for table in range(len(self._tables)):
            rooms = now
            if table:
                rooms = [self.usable_room(s, p, kept, table) for s, p in need.by_shape.items()]
            numbers = np.flatnonzero(left & _fits(need, rooms))
            left[numbers] = False
            keys = [lacking, self._is_not_held(), -started * (not is_tied), network.tiers]
            ties = np.array([key[numbers] for key in keys])
            order = np.lexsort((now[0][network.parents[numbers]], now[0][numbers], *ties[::-1]))
            ranked = zip(ties.T[order].tolist(), numbers[order].tolist(), strict=True)
            for _, tied in groupby(ranked, key=lambda each: each[0]):
                domains = [network.domains[number] for _, number in tied]
                if len(domains) > 1 and any(each.parts for each in domains):
                    pods = next(iter(need.by_shape.values())).to_come
                    domains.sort(key=lambda each: len(_parts_used(each, pods, now[0], ())))
                yield from domains

    def closest(self, need: Need, kept: Kept, table: int = 0) -> list[Domain]:
        """The widest allowed domains, the roomiest first."""
        network = self.network
        allowed = self.allowed(need.unit, network.root)
        room = self.usable_room(*next(iter(need.by_shape.items())), kept, table)
        widest = allowed & (~allowed[network.parents] | (network.tiers == network.root.tier))
        numbers = np.flatnonzero(widest)
        return [network.domains[n] for n in numbers[np.argsort(-room[numbers], kind="stable")]]

    def _allows_one_a_node(self, shape: Shape, term: Term) -> bool:
        """Whether it is the usual anti-affinity of a gang's pods to each other, by host."""
        if term.kind is not TermKind.ANTI_AFFINITY or term.weight:
            return False
        if term not in shape.constraints.marks or not self._filters.policy.enforces(term.kind):
            return False
        return bool(self._filters.columns.domains(term.keys).labelled.all())

    def _is_not_held(self) -> Mask:
        """So that reserved room moves only to a domain that is strictly better."""
        if not self._held_in:
            return self.network.is_real
        return np.array([each.name != self._held_in for each in self.network.domains])


def fill(
    domain: Domain, pods: int, room: Scores, used: Collection[Domain]
) -> Iterator[tuple[Domain, int]]:
    """The lowest domains that so many pods should go to, in order, each with its number of them.

    `used` are the domains that have the unit's other pods, and are filled first.
    """
    if not domain.parts:
        if number := min(pods, int(room[domain.number])):
            yield domain, number
        return
    for part, number in _parts_used(domain, pods, room, used):
        yield from fill(part, number, room, used)


def _parts_used(
    domain: Domain, pods: int, room: Scores, used: Collection[Domain]
) -> list[tuple[Domain, int]]:
    """The roomiest child until one can hold the rest, and then the tightest that can."""
    left = {part: int(number) for part in domain.parts if (number := room[part.number])}
    chosen = []
    while pods and left:
        parts = [p for p in left if p in used] or [p for p in left if not p.is_rest] or list(left)
        enough = [part for part in parts if left[part] >= pods]
        part = min(enough, key=left.__getitem__) if enough else max(parts, key=left.__getitem__)
        chosen.append((part, number := min(pods, left.pop(part))))
        pods -= number
    return chosen


def _started(need: Need, rooms: Sequence[Scores], of: Callable[[Pods], int]) -> Scores:
    by_shape = zip(rooms, need.by_shape.values(), strict=True)
    return np.asarray(sum(np.minimum(room, of(pods)) for room, pods in by_shape))


def _fits(need: Need, rooms: Sequence[Scores]) -> Mask:
    fits: Mask = _started(need, rooms, lambda pods: pods.offered) >= need.pods
    for room, pods in zip(rooms, need.by_shape.values(), strict=True):
        fits &= room >= pods.least
    return fits
