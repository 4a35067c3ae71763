"""When the pods on each node were placed.

Without stated run times, that is the best guide to when they will end: the longer a pod has run,
the longer it is likely to go on.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scheduler_core.objects.shape import Shape
from scheduler_core.state.columns import Scores
from scheduler_core.state.nodes import NodeTable

_COLUMNS_KEPT = 16


@dataclass(slots=True)
class Starts:
    """For each node, when its oldest and its youngest pod were placed."""

    first: Scores  # infinite on a node without pods
    last: Scores  # minus infinity there
    mark: int | None = None  # in the room's log


class PodAges:
    """Keeps `Starts` current, working them out again only where pods have come or gone."""

    def __init__(self, table: NodeTable) -> None:
        self._starts = table.starts
        self._columns, self._room = table.view()
        self._known = lru_cache(_COLUMNS_KEPT)(self._new)

    def in_the_way_of(self, shape: Shape) -> Starts:
        """The starts of the pods that compete with this one.

        If it asks for devices, such as GPUs, only the pods that have some count.
        """
        devices = frozenset(name for name in shape.requests if "/" in name) - {shape.model}
        starts, nodes = self._known(devices), self._columns.nodes
        touched = None if starts.mark is None else self._room.touched_since(starts.mark)
        for row in range(len(nodes)) if touched is None else touched:
            moments = [
                moment
                for moment, other in self._starts.get(nodes[row].key, ())
                if not devices or not devices.isdisjoint(other.requests)
            ]
            starts.first[row] = min(moments, default=math.inf)
            starts.last[row] = max(moments, default=-math.inf)
        starts.mark = self._room.mark
        return starts

    def _new(self, devices: frozenset[str]) -> Starts:
        return Starts(np.empty(len(self._columns)), np.empty(len(self._columns)))
