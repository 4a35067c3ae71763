"""When room will come free on each node, going by the run times that pods have stated.

A pod that has overrun is like one that stated nothing: its room may never come free.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter

import numpy as np

from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.state.columns import Scores
from scheduler_core.state.nodes import NodeTable

ALREADY, UNKNOWN = -math.inf, math.inf
_SHAPES_KEPT = 64
_end = attrgetter("ends_at")


@dataclass(slots=True)
class _Column:
    moments: Scores
    good_until: Scores  # when the first pod on the node would overrun
    mark: int


class ReleaseTimes:
    def __init__(self, table: NodeTable) -> None:
        self._timed = table.timed
        self._columns, self._room = table.view()
        self._column = lru_cache(_SHAPES_KEPT)(self._new_column)

    def __bool__(self) -> bool:
        return bool(self._timed)

    def ending(self, row: int, now: float) -> list[Pod]:
        """The soonest first."""
        pods = self._timed.get(self._columns.nodes[row].key, {}).values()
        return sorted((pod for pod in pods if pod.ends_at > now), key=_end)

    def free_at(self, needed: Amounts, row: int, now: float) -> float:
        free, moment, ending = self._room.free, ALREADY, None
        for name, amount in needed.items():
            if (lacking := amount - free[name].item(row)) > 0:
                for pod in (ending := ending or self.ending(row, now)):
                    if (lacking := lacking - pod.shape.requests.get(name, 0)) <= 0:
                        break
                else:
                    return UNKNOWN
                moment = max(moment, pod.ends_at)
        return moment

    def moments(self, shape: Shape, now: float) -> Scores:
        """`free_at` for one such pod on every node, worked out again only where it has changed."""
        column, room = self._column(shape), self._room
        touched = room.touched_since(column.mark)
        stale = np.flatnonzero(column.good_until <= now).tolist()
        for row in range(len(self._columns)) if touched is None else touched.union(stale):
            column.moments[row] = self.free_at(shape.requests, row, now)
            column.good_until[row] = min(map(_end, self.ending(row, now)), default=UNKNOWN)
        column.mark = room.mark
        return column.moments

    def _new_column(self, shape: Shape) -> _Column:
        size = len(self._columns)
        return _Column(np.empty(size), np.full(size, ALREADY), self._room.mark)
