"""Compares requests with what nodes have free. Nothing outside this package does.

The plain rule is that each request must be free on the node. Devices that are yet to be chosen
and `NodeResource` plugins add rules of their own, and everything that places, gathers or evicts
then obeys them.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from scheduler_core.framework.hooks import CardScorer, NodeResource, PerNode
from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.objects.device_use import SOME_DEVICES
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.units import noun
from scheduler_core.placement.devices.fit import DeviceFit
from scheduler_core.state.columns import Column, Columns, Mask

Free = Mapping[str, Column]  # of each resource, on every node
Rows = Any  # one row, an array of rows, or a slice
Kept = Mapping[str, PerNode]  # of what is free on those rows, the part that is for other pods

EVERY_ROW = slice(None)
NOTHING: Amounts = {}


class NodeResources:
    """The rules of fit, over any table of what is free."""

    def __init__(
        self, columns: Columns, plugins: Sequence[NodeResource], cards: CardScorer | None = None
    ) -> None:
        self.devices = DeviceFit(columns, cards)
        self.plugins = plugins
        self._columns = columns
        self._zeros = np.zeros(len(columns), dtype=np.int64)

    # For many nodes at once.

    def slots(
        self, shape: Shape, free: Free, most: PerNode, rows: Rows = EVERY_ROW, kept: Kept = NOTHING
    ) -> PerNode:
        """How many such pods, up to `most`, each of the nodes could take."""
        slots = most
        for name, amount in shape.takes.items():
            left = free.get(name, self._zeros)[rows]
            if name in kept:
                left = left - kept[name]
            slots = np.minimum(slots, left // amount)
        for allowed in self.other_slots(shape, free, rows, kept):
            slots = np.minimum(slots, allowed)
        return np.maximum(slots, 0)

    def other_slots(
        self, shape: Shape, free: Free, rows: Rows, kept: Kept = NOTHING
    ) -> Iterator[PerNode]:
        """The slots by each of the other rules, for a caller that has applied the plain one."""
        if shape.wants_devices:
            yield self.devices.slots(shape, free, rows, kept)
        for plugin in self.plugins:
            slots = plugin.slots(shape, _Amounts(self._columns, free, rows, kept))
            if slots is not None:
                yield slots

    def shortfalls(
        self, shape: Shape, free: Free, rows: Rows = EVERY_ROW, kept: Kept = NOTHING
    ) -> Iterator[tuple[str, PerNode]]:
        """By resource, what each of the nodes lacks for one such pod. 0 or less is nothing."""
        for name, amount in shape.takes.items():
            yield name, kept.get(name, 0) + amount - free.get(name, self._zeros)[rows]
        yield from self._other_shortfalls(shape, free, rows, kept)

    def _other_shortfalls(
        self, shape: Shape, free: Free, rows: Rows = EVERY_ROW, kept: Kept = NOTHING
    ) -> Iterator[tuple[str, PerNode]]:
        """The part of `shortfalls` that comes from the other rules."""
        if shape.wants_devices:
            yield SOME_DEVICES, self.devices.gap(shape, free, rows, kept)
        for plugin in self.plugins:
            yield from plugin.shortfall(shape, _Amounts(self._columns, free, rows, kept)).items()

    def plugin_rejections(self, shape: Shape, free: Free) -> Iterator[tuple[str, Mask]]:
        """The nodes that plugins' rules refuse one such pod, by reason."""
        nodes = _Amounts(self._columns, free, EVERY_ROW, NOTHING)
        for plugin in self.plugins:
            for name, lacking in plugin.shortfall(shape, nodes).items():
                yield f"short of {noun(name)} by the rule of {plugin.name}", lacking > 0

    def scarce_requests(self, shape: Shape, free: Free, rows: Rows) -> list[tuple[str, int]]:
        """The requests that could keep such a pod off any of these nodes."""
        if self.plugins or shape.devices:
            return list(shape.takes.items())
        return [(name, a) for name, a in shape.takes.items() if (free[name][rows] < a).any()]

    def stranded(self, name: str, requests: Amounts, scarce: str, free: Free) -> int:
        """What is free of `name` on usable nodes with enough of it, but too little of `scarce`."""
        enough = self._columns.usable & (free[name] >= requests.get(name, 1))
        lacking = free.get(scarce, self._zeros) < requests.get(scarce, 1)
        return int(sum(free[name][enough & lacking].tolist()))

    # For one node, in Python's own numbers, which are several times as fast as NumPy's scalars.

    def fits(
        self, shape: Shape, free: Free, row: int, kept: Amounts = NOTHING, pods: int = 1
    ) -> bool:
        """Whether the node could take so many such pods."""
        for name, amount in shape.takes.items():
            if name not in free or free[name].item(row) - kept.get(name, 0) < amount * pods:
                return False
        if not (self.plugins or shape.wants_devices):
            return True
        return all(slots >= pods for slots in self.other_slots(shape, free, row, kept))

    def still_fits(self, shape: Shape, free: Free, row: int, kept: Amounts) -> bool:
        """`fits`, for a pod that has taken its room on the node already."""
        if not self.plugins:
            return all(free[name].item(row) >= kept.get(name, 0) for name in shape.takes)
        by_others = dict(kept)
        add(by_others, shape.takes, -1)
        return self.fits(shape, free, row, by_others)

    def shortfall(self, shape: Shape, free: Free, row: int, kept: Amounts = NOTHING) -> Tally:
        """What the node lacks for one such pod. Empty if the pod fits."""
        lacking: Tally = {}
        for name, amount in shape.takes.items():
            if (short := kept.get(name, 0) + amount - free[name].item(row)) > 0:
                lacking[name] = short
        if self.plugins or shape.wants_devices:
            for name, short in self._other_shortfalls(shape, free, row, kept):
                if short > lacking.get(name, 0):
                    lacking[name] = int(short)
        return lacking


class _Amounts(NamedTuple):
    """The `NodeAmounts` that plugins are given."""

    columns: Columns
    all_free: Free
    rows: Rows
    kept: Kept

    def allocatable(self, name: str) -> PerNode:
        return self._on_rows(self.columns.allocatable, name)

    def free(self, name: str) -> PerNode:
        return self._on_rows(self.all_free, name) - self.kept.get(name, 0)

    def _on_rows(self, table: Free, name: str) -> PerNode:
        column = table[name] if name in table else np.zeros(len(self.columns), dtype=np.int64)
        return column[self.rows]
