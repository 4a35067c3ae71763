"""Topology domains, and counts of pods in them that follow each pod as it is placed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_FEW_DOMAINS = 6  # as with zones. Every way of choosing among so few can be remembered


@dataclass(eq=False, frozen=True)
class Domains:
    """The topology domains that some labels divide the nodes into. `codes` has one a node."""

    codes: NDArray[np.intp]
    labelled: NDArray[np.bool_]  # the pods on other nodes are in no domain
    number: int
    _spread: dict[bytes, NDArray[np.bool_]] = field(default_factory=dict, init=False)

    def rows_of(self, code: int) -> NDArray[np.intp]:
        """The nodes of one domain."""
        rows, starts = self._sorted
        return rows[starts[code] : starts[code + 1]]

    def on_nodes(self, by_domain: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Each node's value, from one for each domain. The caller must not change it."""
        if self.number > _FEW_DOMAINS:
            return by_domain.take(self.codes)
        if (known := self._spread.get(key := by_domain.tobytes())) is None:
            known = self._spread[key] = by_domain.take(self.codes)
        return known

    @cached_property
    def _sorted(self) -> tuple[NDArray[np.intp], list[int]]:
        ends = np.bincount(self.codes, minlength=self.number).cumsum()
        return self.codes.argsort(kind="stable"), [0, *ends.tolist()]


class DomainCounts:
    """How much of one tag each domain has. The arrays change in place, so callers keep neither."""

    def __init__(self, domains: Domains, by_row: Mapping[int, int]) -> None:
        self._domains = domains
        rows = np.fromiter(by_row, np.intp, len(by_row))
        amounts = np.fromiter(by_row.values(), np.int64, len(by_row)) * domains.labelled[rows]
        self.by_domain = np.bincount(domains.codes[rows], amounts, domains.number).astype(np.int64)
        self.occupied: NDArray[np.bool_] = (self.by_domain > 0).take(domains.codes)  # by node

    def add(self, row: int, amount: int) -> None:
        """Count more of the tag on a node, or less."""
        domains = self._domains
        if domains.labelled.item(row):
            before = self.by_domain.item(code := domains.codes.item(row))
            after = self.by_domain[code] = before + amount
            if (before > 0) != (after > 0):
                self.occupied[domains.rows_of(code)] = after > 0
