"""Chooses the nodes that a gang gathers on. No two gangs reserve the same part of a node."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.hooks import PerNode
from scheduler_core.framework.request import GangRequest, PodSetCounts, PodSets
from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.objects.device_use import ALL_THAT_IT_NEEDS, SOME_DEVICES
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.devices.amounts import Choice, OnNode
from scheduler_core.placement.devices.gang import DeviceSource
from scheduler_core.placement.domains import GangDomains, provided_domains
from scheduler_core.placement.filters import NO_FIT
from scheduler_core.placement.needs import need_of_group
from scheduler_core.placement.network_domains import Outlook, gang_domains, uses_the_network
from scheduler_core.placement.node_view import NodeView
from scheduler_core.placement.pickers import AllPods
from scheduler_core.placement.release_times import ALREADY, UNKNOWN
from scheduler_core.placement.resources import EVERY_ROW, NOTHING, Free, Rows
from scheduler_core.placement.results import Assignment, PlacementResult, shapes_of
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.solver import solve
from scheduler_core.placement.statement import Statement
from scheduler_core.state.columns import Mask, Scores
from scheduler_core.state.pod_templates import PodSet

# A start that is sure but further off than this is worth less than nodes that may drain any time.
HORIZON_S = 48 * 3600.0
_REFILLED_S = 1e9  # more than any age
_DOMAINS_COMPARED, _MOMENTS_COMPARED = 8, 32

# How far nodes are from fitting one more such pod. An infinite distance rules a node out.
Distance = Callable[[Shape, Rows], PerNode]


Option = tuple[GangRequest, PodSetCounts]  # a request, and the pods of it to find nodes for


class ReservedNodes(NamedTuple):
    """The room that is reserved for one gang."""

    room: Reserved
    start: float | None  # when all of it will be free, if stated run times tell
    domain: str = ""  # of the network, for a gang with a hard limit


class SoonestFree:
    """Reserves nodes for one gang after another, and keeps count of what they have reserved."""

    def __init__(self, view: NodeView, now: float) -> None:
        self.view = view
        self._now = now
        self._held_in = ""  # of the gang that is being tried, as is the next
        self.capability = NOTHING
        self._reserved = {name: np.zeros_like(c) for name, c in view.columns.offers.items()}
        self._rows: set[int] = set()  # on which something is or was reserved

    def reserve(
        self,
        options: Sequence[Option],
        chosen_at: float | None = None,
        held_in: str = "",
        capability: Amounts = NOTHING,
    ) -> ReservedNodes:
        """Reserve the nodes that will be free soonest, or else those closest to fitting.

        The options are the same gang on different GPU models. With `chosen_at`, the nodes whose
        oldest pod is youngest take the place of the closest. If older gangs have reserved too
        much, only some of the pods get a node. `held_in` is the domain that the gang last had.
        It reserves no devices that would be charged more than `capability`.
        """
        self._held_in, self.capability = held_in, capability
        guess = self._gap if chosen_at is None else partial(self._age, chosen_at)
        if self.view.release_times:
            soonest = self._search(options, self._moment)
            if len(soonest.assignments) == sum(options[0][1].values()):
                start = self._start(soonest.assignments)
                if start <= self._now + HORIZON_S or self._is_foreseeable(options, guess):
                    return self._reserve(soonest, None if start == ALREADY else start)
        return self._reserve(self._search(options, guess), None)

    def release(self, room: Reserved) -> None:
        """Give up what `reserve` returned."""
        for row, amounts in room.items():
            self._count(row, amounts, -1)

    def take(self, row: int, shape: Shape, times: int = 1) -> None:
        """Count a pod of the gang that is being tried, for its room and for rules between pods."""
        self._count(row, shape.takes, times)
        self.view.when_drained.tag(row, shape.tags, times)

    def choose_devices(self, shape: Shape, row: int, is_frugal: bool) -> Choice | None:
        """Those that are closest to free, of the ones that no older gang has reserved."""
        view, reserved = self.view, self._reserved_on(row)
        now, drained = (OnNode(room.free, row, reserved) for room in (view.room, view.when_drained))
        choose = view.filters.resources.devices.choose
        if is_frugal:
            return choose(shape, drained, is_frugal=True)
        return choose(shape, now) or choose(shape, drained, now)

    def _reserved_on(self, row: int) -> Tally:
        return {name: column.item(row) for name, column in self._reserved.items()}

    def _reserve(self, found: "_Try", start: float | None) -> ReservedNodes:
        domain = found.domains and found.domains.domain
        return ReservedNodes(self._keep(found.assignments), start, domain.name if domain else "")

    def _search(self, options: Sequence[Option], distance: Distance) -> "_Try":
        """Nodes for as many of the pods as possible, in the domain that is nearest to fitting."""
        tries = (each for option in options for each in self._tries(*option, distance))
        return min(tries, key=lambda each: (-len(each.assignments), each.distances))

    def _tries(
        self, request: GangRequest, counts: PodSetCounts, distance: Distance
    ) -> Iterable["_Try"]:
        if request.units and uses_the_network(request, self.view.columns):
            if any(each.is_hard for each in request.units.topologies):
                return self._tries_in_the_network(request.cut_to(counts), distance)
            request = request._replace(units=None)  # it will take whatever comes free first
        pod_set = request.plain_pod_set
        if pod_set and counts[pod_set] == 1 and not self.view.filters.policy.domain_providers:
            distances = distance(pod_set.shape, EVERY_ROW)  # what `solve` would find, in one step
            row = int(distances.argmin())
            if (least := distances.item(row)) == np.inf:
                return [_Try(None, [], [])]
            return [_Try(None, [Assignment(request.pod_sets[pod_set][0], row)], [least])]
        chooser = _Nearest(self, request.cut_to(counts).pod_sets, distance)
        return {each.domains: each for each in solve(self._domains(request), [chooser])}.values()

    def _tries_in_the_network(self, request: GangRequest, distance: Distance) -> list["_Try"]:
        """The try in the domain that lacks the least, or those in the few that free soonest."""
        view, by_time = self.view, distance == self._moment
        later = self._free_by_and_by(request) if by_time else []
        reserved = {row: self._reserved_on(row) for row in self._rows}
        outlook = Outlook([view.room.free, *later, view.when_drained.free], reserved, self._held_in)
        tries: list[_Try] = []
        for domains in gang_domains(request, view.filters, view.when_drained, outlook):
            domains.narrow()
            domains.follow(view.room)
            in_turn = sorted(request.pod_sets, key=lambda e: (domains.depth(e), domains.turn(e)))
            chooser = _Nearest(self, {each: request.pod_sets[each] for each in in_turn}, distance)
            *_, last = solve([domains], [chooser])
            tries.append(last)
            complete = sum(len(each.assignments) == request.minimum.pods for each in tries)
            if complete >= (_DOMAINS_COMPARED if by_time else 1):
                break
        return tries

    def _free_by_and_by(self, request: GangRequest) -> list[Free]:
        """What will be free at a few moments to come, taking each node to drain all at once."""
        need, view = need_of_group(request, self.view.columns), self.view
        moments = self._moment(next(iter(need.by_shape)), EVERY_ROW)
        known = np.unique(moments[np.isfinite(moments)])
        marks = known[::-1][:: len(known) // _MOMENTS_COMPARED + 1][::-1]
        now, drained = view.room.free, view.when_drained.free
        return [
            {name: np.where(moments <= mark, free, now[name]) for name, free in drained.items()}
            for mark in marks
        ]

    def _domains(self, request: GangRequest) -> Iterator[GangDomains]:
        filters, drained = self.view.filters, self.view.when_drained
        for mask in provided_domains(request, filters, self.view.room):
            domains = GangDomains(request, filters, drained, drained.free, mask)
            domains.narrow()
            domains.follow(self.view.room)
            yield domains

    def _is_foreseeable(self, options: Sequence[Option], guess: Distance) -> bool:
        """Whether the nodes that it would take without stated run times have stated ends too."""
        return self._start(self._search(options, guess).assignments) < UNKNOWN

    def _start(self, assignments: Sequence[Assignment]) -> float:
        """When all of these pods would fit."""
        room, moments = self._keep(assignments), []
        for shape, row in set(shapes_of(assignments)):
            self._count(row, shape.takes, -1)
            moments.append(self._free_at(shape, row))
            self._count(row, shape.takes, 1)
        self.release(room)
        return max(moments, default=UNKNOWN)

    def _keep(self, assignments: Sequence[Assignment]) -> Reserved:
        room: dict[int, Tally] = {}
        for pod, row in assignments:
            self._count(row, pod.shape.takes, 1)
            add(room.setdefault(row, {}), pod.shape.takes)
        return room

    def _count(self, row: int, amounts: Amounts, times: int) -> None:
        self._rows.add(row)
        for name, amount in amounts.items():
            self._reserved[name][row] += amount * times

    def _gap(self, shape: Shape, rows: Rows) -> PerNode:
        """A `Distance`: the largest part of any of the pod's requests that a node lacks now."""
        view, resources = self.view, self.view.filters.resources
        reserved = {name: column[rows] for name, column in self._reserved.items()}
        possible = view.filters.points(shape.constraints)[rows] != NO_FIT
        for _, lacking in resources.shortfalls(shape, view.when_drained.free, rows, reserved):
            possible = possible & (lacking <= 0)
        gap: PerNode = 0.0
        for name, lacking in resources.shortfalls(shape, view.room.free, rows, reserved):
            whole = ALL_THAT_IT_NEEDS if name == SOME_DEVICES else shape.takes.get(name, 1)
            gap = np.maximum(gap, lacking / whole)
        return np.where(possible, gap, np.inf)

    def _age(self, chosen_at: float, shape: Shape, rows: Rows) -> PerNode:
        """A `Distance`: 0 where the pod fits, and elsewhere the age of the oldest pod in its way.

        A node that has been given a pod since `chosen_at` comes last. Its pods are young because it
        was not reserved, and moving there each time would let no node ever drain.
        """
        gap, starts = self._gap(shape, rows), self.view.pod_ages.in_the_way_of(shape)
        age = np.maximum(self._now - starts.first[rows], 0)
        age = np.where(starts.last[rows] > chosen_at, age + _REFILLED_S, age)
        return np.where(gap > 0, age + gap, 0.0)  # the gap breaks ties, and rules nodes out

    def _moment(self, shape: Shape, rows: Rows) -> PerNode:
        """A `Distance`: when the pod would fit, going by stated run times."""
        if rows is not EVERY_ROW:
            return self._free_at(shape, rows)
        moments = self.view.release_times.moments(shape, self._now).copy()
        for row in self._rows:
            moments[row] = self._free_at(shape, row)
        return np.where(self._gap(shape, rows) < np.inf, moments, UNKNOWN)

    def _free_at(self, shape: Shape, row: int) -> float:
        return self.view.release_times.free_at(shape, row, self._reserved_on(row), self._now)


class _Try(NamedTuple):
    """The nodes that one try found."""

    domains: GangDomains | None
    assignments: Sequence[Assignment]
    distances: list[float]  # of its pods, the furthest first


class _Nearest:
    """The `NodeChooser` that takes the node at the least distance from fitting."""

    _domains: GangDomains
    _distances: list[float]  # of the pods that have a node so far
    _last: tuple[PodSet, int] | None  # the last pod's set and row
    _by_node: Scores  # the distances for that pod set

    def __init__(self, room: SoonestFree, pod_sets: PodSets, distance: Distance) -> None:
        self.room = room
        self._pod_sets = pod_sets
        self._distance = distance

    @property
    def devices(self) -> DeviceSource:
        view = self.room.view
        return DeviceSource(
            view.filters, view.when_drained, self.room.choose_devices, self.room.capability
        )

    def begin(self, statement: Statement, domains: GangDomains) -> AllPods:
        self._domains, self._distances, self._last = domains, [], None
        return AllPods(self._pod_sets, or_some=True)

    def choose(self, pod_set: PodSet, mask: Mask | None) -> int | None:
        shape = pod_set.shape
        if self._last and self._last[0] is pod_set:  # only that pod's node has changed
            self._by_node[self._last[1]] = self._distance(shape, self._last[1])
        else:
            self._by_node = self._distance(shape, EVERY_ROW)
            if mask is not None:
                self._by_node[~mask] = np.inf
        distances = self._by_node
        if shape.wants_devices and mask is not None:  # which narrows as its devices are refused
            distances = np.where(mask, distances, np.inf)
        if shape.tags:
            allowed = self.room.view.placer_when_empty.by_score.inter_pod_mask(shape)
            distances = np.where(allowed, distances, np.inf)
        row = int(distances.argmin())
        if distances[row] == np.inf:
            return None
        self._last = pod_set, row
        self._distances.append(distances.item(row))
        return row

    def finish(self, result: PlacementResult, assignments: Sequence[Assignment]) -> _Try:
        return _Try(self._domains, assignments, sorted(self._distances, reverse=True))
