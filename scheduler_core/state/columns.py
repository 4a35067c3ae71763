"""Nodes as NumPy columns, one row a node in order of name, so that ties go to the first name."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler_core.objects.amounts import Amounts, Tally
from scheduler_core.objects.node import Node
from scheduler_core.objects.rules import NodeTerm, Requirement, Taint

Mask = NDArray[np.bool_]
Column = NDArray[np.int64]
Scores = NDArray[np.floating[Any]]

V = TypeVar("V", bound=Hashable)


class Coded(Generic[V]):
    """A column with few distinct values, so a question is asked once of each and not per node."""

    def __init__(self, values: Iterable[V]) -> None:
        codes: dict[V, int] = {}
        self._rows = np.array([codes.setdefault(v, len(codes)) for v in values], dtype=np.intp)
        self.distinct = list(codes)

    def count(self, measure: Callable[[V], int]) -> Column:
        return np.array([measure(value) for value in self.distinct], dtype=np.int64)[self._rows]

    def where(self, test: Callable[[V], bool]) -> Mask:
        return self.count(test) > 0


class Columns:
    """What nodes are, as opposed to what runs on them. Replaced whole when a node changes."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes: Sequence[Node] = sorted(nodes, key=lambda node: node.key)
        self.rows = {node.key: row for row, node in enumerate(self.nodes)}
        self.ready = np.array([node.ready for node in self.nodes], dtype=np.bool_)
        self.cordoned = np.array([node.cordoned for node in self.nodes], dtype=np.bool_)
        self.usable = self.ready & ~self.cordoned
        self.allocatable = to_columns([node.allocatable for node in self.nodes])
        self.usable_total = total_of(self.allocatable, self.usable)
        self._labels: dict[str, Coded[str | None]] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def everywhere(self) -> Mask:
        return np.ones(len(self), dtype=np.bool_)

    @cached_property
    def taints(self) -> Coded[tuple[Taint, ...]]:
        return Coded(node.taints for node in self.nodes)

    def with_taint(self, taint: Taint) -> Mask:
        return self.taints.where(lambda taints: taint in taints)

    def label(self, key: str) -> Coded[str | None]:
        if key not in self._labels:
            self._labels[key] = Coded(node.labels.get(key) for node in self.nodes)
        return self._labels[key]

    def matching(self, term: NodeTerm) -> Mask:
        """The nodes that meet all of a term. An empty term matches none."""
        mask = self.everywhere() & bool(term.match_expressions or term.match_fields)
        for requirement in term.match_expressions:
            mask &= self.label(requirement.key).where(requirement.accepts)
        for requirement in term.match_fields:
            mask &= self._named(requirement)
        return mask

    def _named(self, requirement: Requirement) -> Mask:
        if requirement.key != "metadata.name":
            return ~self.everywhere()
        return Coded(self.rows).where(requirement.accepts)


class Room:
    """What is free on each node, and a log of the rows that changed, for repairing scores."""

    def __init__(self, columns: Columns, used: Mapping[str, Amounts]) -> None:
        self.free = {name: column.copy() for name, column in columns.allocatable.items()}
        for name, column in to_columns([used.get(node, {}) for node in columns.rows]).items():
            self.free[name] = self.free.get(name, 0) - column
        self._size = len(columns)
        self._touched: list[int] = []
        self._forgotten = 0

    def take(self, row: int, amounts: Amounts, times: int = 1) -> None:
        for name, amount in amounts.items():
            if name not in self.free:
                self.free[name] = np.zeros(self._size, dtype=np.int64)
            self.free[name][row] -= amount * times
        if len(self._touched) > self._size:
            self._forgotten += len(self._touched)
            self._touched.clear()
        self._touched.append(row)

    @property
    def mark(self) -> int:
        return self._forgotten + len(self._touched)

    def touched_since(self, mark: int) -> set[int] | None:
        """The rows changed since `mark`, or None if that is too long ago to be worth knowing."""
        return set(self._touched[mark - self._forgotten :]) if mark >= self._forgotten else None


def to_columns(rows: Sequence[Amounts]) -> dict[str, Column]:
    names = sorted({name for amounts in rows for name in amounts})
    return {name: np.array([row.get(name, 0) for row in rows], dtype=np.int64) for name in names}


def total_of(columns: Mapping[str, Column], rows: Mask) -> Tally:
    # Summed as Python integers, which cannot overflow.
    return {name: sum(column[rows].tolist()) for name, column in columns.items()}
