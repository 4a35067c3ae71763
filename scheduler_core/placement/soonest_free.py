"""Chooses the nodes that a gang gathers on. No two holds claim the same part of a node."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.policy import Fill
from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.domains import Fence, Ties
from scheduler_core.placement.node_view import Floor
from scheduler_core.placement.placer import Ask, Picks
from scheduler_core.placement.release_times import ALREADY, UNKNOWN
from scheduler_core.placement.scoring import NO_FIT, Held, Rows

# A start that is sure but further off than this is worth less than nodes that may drain any time.
HORIZON_S = 48 * 3600.0
_EVERY_ROW = slice(None)

Steps = list[tuple[Shape, int]]
Distance = Callable[[Shape, Rows], Fill]  # of nodes from fitting a pod; infinite rules one out


class Stake(NamedTuple):
    room: Held
    start: float | None  # when all of it will be free, if stated run times tell


class Stakes:
    def __init__(self, floor: Floor, now: float) -> None:
        self._floor = floor
        self._now = now
        self._claimed = {name: np.zeros_like(c) for name, c in floor.columns.allocatable.items()}
        self._rows: set[int] = set()  # that have had a claim

    def stake(self, ask: Ask, picks: Picks) -> Stake:
        """The nodes that will be free soonest, or else those that are closest to fitting."""
        pods = sum(picks.values())
        if self._floor.timetable and len(soonest := self._search(ask, picks, self._moment)) == pods:
            start = self._start(soonest)
            if start <= self._now + HORIZON_S or self._is_foreseeable(ask, picks):
                return Stake(self._take(soonest), None if start == ALREADY else start)
        return Stake(self._take(self._search(ask, picks, self._gap)), None)

    def release(self, room: Held) -> None:
        for row, amounts in room.items():
            self._claim(row, amounts, -1)

    def _is_foreseeable(self, ask: Ask, picks: Picks) -> bool:
        return self._start(self._search(ask, picks, self._gap)) < UNKNOWN

    def _start(self, steps: Steps) -> float:
        room = self._take(steps)
        moments = [self._free_at({}, row, room[row]) for row in room]
        self.release(room)
        return max(moments, default=UNKNOWN)

    def _search(self, ask: Ask, picks: Picks, distance: Distance) -> Steps:
        floor = self._floor
        ties = Ties(ask.batches, ask.minimum.pods, floor.eligibility, floor.when_drained)
        ties.narrow(floor.when_drained.free)
        ties.follow(floor.room)
        while len(steps := self._choose(picks, ties.fence, distance)) < sum(picks.values()):
            if not ties.rule_out(steps, floor.when_drained.free):
                break  # older holds have the rest
        return steps

    def _choose(self, picks: Picks, fence: Fence, distance: Distance) -> Steps:
        """A row for as many of the pods as it can find one for. Changes nothing."""
        steps: Steps = []
        drained = self._floor.when_drained
        for batch, number in picks.items():
            shape = batch.shape
            gaps = np.where(fence.get(batch, True), distance(shape, _EVERY_ROW), np.inf)
            for left in reversed(range(number)):
                allowed = self._floor.emptied.by_score.unbarred(shape) if shape.tags else None
                open_gaps = gaps if allowed is None else np.where(allowed, gaps, np.inf)
                if open_gaps[row := int(open_gaps.argmin())] == np.inf:
                    break
                steps.append((shape, row))
                self._claim(row, shape.requests, 1)
                drained.tag(row, shape.tags)
                if left:
                    gaps[row] = distance(shape, row)
        for shape, row in steps:
            self._claim(row, shape.requests, -1)
            drained.tag(row, shape.tags, -1)
        return steps

    def _take(self, steps: Steps) -> Held:
        room: dict[int, Tally] = {}
        for shape, row in steps:
            self._claim(row, shape.requests, 1)
            add(room.setdefault(row, {}), shape.requests)
        return room

    def _claim(self, row: int, amounts: Amounts, times: int) -> None:
        self._rows.add(row)
        for name, amount in amounts.items():
            self._claimed[name][row] += amount * times

    def _gap(self, shape: Shape, rows: Rows) -> Fill:
        """The largest part of any of the pod's requests that a node lacks now."""
        floor = self._floor
        possible = floor.eligibility.points(shape.rules)[rows] != NO_FIT
        gap: Fill = 0.0
        for name, amount in shape.requests.items():
            needed = self._claimed[name][rows] + amount
            possible = possible & (needed <= floor.when_drained.free[name][rows])
            gap = np.maximum(gap, (needed - floor.room.free[name][rows]) / amount)
        return np.where(possible, gap, np.inf)

    def _moment(self, shape: Shape, rows: Rows) -> Fill:
        if rows is not _EVERY_ROW:
            return self._free_at(shape.requests, rows, shape.requests)
        moments = self._floor.timetable.moments(shape, self._now).copy()
        for row in self._rows:
            moments[row] = self._free_at(shape.requests, row, shape.requests)
        return np.where(self._gap(shape, rows) < np.inf, moments, UNKNOWN)

    def _free_at(self, more: Amounts, row: int, names: Iterable[str]) -> float:
        needed = {name: self._claimed[name].item(row) + more.get(name, 0) for name in names}
        return self._floor.timetable.free_at(needed, row, self._now)
