"""What is free of the parts of some nodes, and what a pod is given of one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_core.objects.amounts import Tally
from scheduler_core.objects.pod_devices import Given
from scheduler_core.state.columns import Column


class OnRows(NamedTuple):
    """Some rows of a table of what is free."""

    free: Mapping[str, Column]
    rows: NDArray[np.intp]
    kept: Mapping[str, Any]  # for other pods: an amount, or one for each of the rows

    def left(self, name: str) -> Column:
        """What the pod may take of a resource or a part on each."""
        if name not in self.free:
            return np.zeros(len(self.rows), dtype=np.int64)
        column: Column = self.free[name][self.rows]
        return column - self.kept[name] if name in self.kept else column

    def by_row(self, parts: Sequence[str]) -> list[tuple[int, ...]]:
        """`left` of each of these parts, for each of the rows."""
        if not parts:
            return [()] * len(self.rows)
        return list(zip(*[self.left(name).tolist() for name in parts], strict=True))


class OnNode(NamedTuple):
    """One row of a table of what is free."""

    free: Mapping[str, Column]
    row: int
    kept: Mapping[str, int]

    @property
    def as_rows(self) -> OnRows:
        """The same, for array operations."""
        return OnRows(self.free, np.array([self.row]), self.kept)

    def left(self, parts: Sequence[str]) -> tuple[int, ...]:
        """What the pod may take of each of these parts."""
        free, row, kept = self
        return tuple([free[name].item(row) - int(kept.get(name, 0)) for name in parts])


class Choice(NamedTuple):
    """The cards and devices for one pod."""

    parts: Tally
    charges: Tally
    given: Given
