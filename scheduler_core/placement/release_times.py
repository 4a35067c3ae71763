"""When room will come free on each node, going by the run times that pods have stated.

A pod that has overrun is like one that stated nothing: its room may never come free.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter

import numpy as np

from scheduler_core.objects.amounts import Amounts, add
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.resources import NodeResources
from scheduler_core.state.columns import Scores
from scheduler_core.state.nodes import NodeTable

ALREADY, UNKNOWN = -math.inf, math.inf
_SHAPES_KEPT = 64
_end = attrgetter("ends_at")


@dataclass(slots=True)
class _Column:
    """One shape's moments, as of a mark in the room's log."""

    moments: Scores
    good_until: Scores  # when the first pod on the node would overrun
    mark: int


class ReleaseTimes:
    """Answers when a pod would fit each node. False while no placed pod states a run time."""

    def __init__(self, table: NodeTable, resources: NodeResources) -> None:
        self._timed = table.timed
        self._resources = resources
        self._columns, self._room = table.view()
        self._column = lru_cache(_SHAPES_KEPT)(self._new_column)

    def __bool__(self) -> bool:
        return bool(self._timed)

    def ending(self, row: int, now: float) -> list[Pod]:
        """The node's pods whose stated ends are still to come, the soonest first."""
        pods = self._timed.get(self._columns.nodes[row].key, {}).values()
        return sorted((pod for pod in pods if pod.ends_at > now), key=_end)

    def free_at(self, shape: Shape, row: int, kept: Amounts, now: float) -> float:
        """When one such pod would fit the node beside `kept`; or `ALREADY`, or `UNKNOWN`."""
        free, fits = self._room.free, self._resources.fits
        if fits(shape, free, row, kept):
            return ALREADY
        kept = dict(kept)
        for pod in self.ending(row, now):
            add(kept, pod.shape.takes, -1)
            if fits(shape, free, row, kept):
                return pod.ends_at
        return UNKNOWN

    def moments(self, shape: Shape, now: float) -> Scores:
        """`free_at` for one such pod on every node, worked out again only where it has changed."""
        column, room = self._column(shape), self._room
        touched = room.touched_since(column.mark)
        stale = np.flatnonzero(column.good_until <= now).tolist()
        for row in range(len(self._columns)) if touched is None else touched.union(stale):
            column.moments[row] = self.free_at(shape, row, {}, now)
            column.good_until[row] = min(map(_end, self.ending(row, now)), default=UNKNOWN)
        column.mark = room.mark
        return column.moments

    def _new_column(self, shape: Shape) -> _Column:
        size = len(self._columns)
        return _Column(np.empty(size), np.full(size, ALREADY), self._room.mark)
