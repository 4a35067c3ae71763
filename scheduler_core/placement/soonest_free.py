"""Chooses the nodes that a gang gathers on. No two holds claim the same part of a node."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.hooks import Fill
from scheduler_core.framework.request import GangRequest, PodSetCounts
from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.domains import NodeMasks, SelfAffinityDomains
from scheduler_core.placement.filters import NO_FIT
from scheduler_core.placement.node_view import NodeView
from scheduler_core.placement.release_times import ALREADY, UNKNOWN
from scheduler_core.placement.resources import EVERY_ROW, Rows
from scheduler_core.placement.scoring import Reserved

# A start that is sure but further off than this is worth less than nodes that may drain any time.
HORIZON_S = 48 * 3600.0

Assignments = list[tuple[Shape, int]]
Distance = Callable[[Shape, Rows], Fill]  # of nodes from fitting a pod; infinite rules one out


class ReservedNodes(NamedTuple):
    room: Reserved
    start: float | None  # when all of it will be free, if stated run times tell


class SoonestFree:
    def __init__(self, view: NodeView, now: float) -> None:
        self._nodes = view
        self._now = now
        self._claimed = {name: np.zeros_like(c) for name, c in view.columns.allocatable.items()}
        self._rows: set[int] = set()  # that have had a claim

    def reserve(self, request: GangRequest, counts: PodSetCounts) -> ReservedNodes:
        """The nodes that will be free soonest, or else those that are closest to fitting."""
        pods = sum(counts.values())
        if (
            self._nodes.release_times
            and len(soonest := self._search(request, counts, self._moment)) == pods
        ):
            start = self._start(soonest)
            if start <= self._now + HORIZON_S or self._is_foreseeable(request, counts):
                return ReservedNodes(self._take(soonest), None if start == ALREADY else start)
        return ReservedNodes(self._take(self._search(request, counts, self._gap)), None)

    def release(self, room: Reserved) -> None:
        for row, amounts in room.items():
            self._claim(row, amounts, -1)

    def _is_foreseeable(self, request: GangRequest, counts: PodSetCounts) -> bool:
        return self._start(self._search(request, counts, self._gap)) < UNKNOWN

    def _start(self, assignments: Assignments) -> float:
        room = self._take(assignments)
        moments = []
        for shape, row in set(assignments):
            self._claim(row, shape.requests, -1)
            moments.append(self._free_at(shape, row))
            self._claim(row, shape.requests, 1)
        self.release(room)
        return max(moments, default=UNKNOWN)

    def _search(
        self, request: GangRequest, counts: PodSetCounts, distance: Distance
    ) -> Assignments:
        view = self._nodes
        domains = SelfAffinityDomains(
            request.pod_sets, request.minimum.pods, view.filters, view.when_drained
        )
        domains.narrow(view.when_drained.free)
        domains.follow(view.room)
        while len(assignments := self._choose(counts, domains.node_masks, distance)) < sum(
            counts.values()
        ):
            if not domains.rule_out(assignments, view.when_drained.free):
                break  # older holds have the rest
        return assignments

    def _choose(
        self, counts: PodSetCounts, node_masks: NodeMasks, distance: Distance
    ) -> Assignments:
        """A row for as many of the pods as it can find one for. Changes nothing."""
        assignments: Assignments = []
        drained = self._nodes.when_drained
        for pod_set, number in counts.items():
            shape = pod_set.shape
            gaps = np.where(node_masks.get(pod_set, True), distance(shape, EVERY_ROW), np.inf)
            for left in reversed(range(number)):
                allowed = (
                    self._nodes.placer_when_empty.by_score.inter_pod_mask(shape)
                    if shape.tags
                    else None
                )
                open_gaps = gaps if allowed is None else np.where(allowed, gaps, np.inf)
                if open_gaps[row := int(open_gaps.argmin())] == np.inf:
                    break
                assignments.append((shape, row))
                self._claim(row, shape.requests, 1)
                drained.tag(row, shape.tags)
                if left:
                    gaps[row] = distance(shape, row)
        for shape, row in assignments:
            self._claim(row, shape.requests, -1)
            drained.tag(row, shape.tags, -1)
        return assignments

    def _take(self, assignments: Assignments) -> Reserved:
        room: dict[int, Tally] = {}
        for shape, row in assignments:
            self._claim(row, shape.requests, 1)
            add(room.setdefault(row, {}), shape.requests)
        return room

    def _claim(self, row: int, amounts: Amounts, times: int) -> None:
        self._rows.add(row)
        for name, amount in amounts.items():
            self._claimed[name][row] += amount * times

    def _gap(self, shape: Shape, rows: Rows) -> Fill:
        """The largest part of any of the pod's requests that a node lacks now."""
        view, resources = self._nodes, self._nodes.filters.resources
        claimed = {name: column[rows] for name, column in self._claimed.items()}
        possible = view.filters.points(shape.constraints)[rows] != NO_FIT
        for _, lacking in resources.shortfalls(shape, view.when_drained.free, rows, claimed):
            possible = possible & (lacking <= 0)
        gap: Fill = 0.0
        for name, lacking in resources.shortfalls(shape, view.room.free, rows, claimed):
            gap = np.maximum(gap, lacking / shape.requests.get(name, 1))
        return np.where(possible, gap, np.inf)

    def _moment(self, shape: Shape, rows: Rows) -> Fill:
        if rows is not EVERY_ROW:
            return self._free_at(shape, rows)
        moments = self._nodes.release_times.moments(shape, self._now).copy()
        for row in self._rows:
            moments[row] = self._free_at(shape, row)
        return np.where(self._gap(shape, rows) < np.inf, moments, UNKNOWN)

    def _free_at(self, shape: Shape, row: int) -> float:
        claimed = {name: column.item(row) for name, column in self._claimed.items()}
        return self._nodes.release_times.free_at(shape, row, claimed, self._now)
