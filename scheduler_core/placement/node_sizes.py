"""Empty nodes, counted by size. Most clusters have few sizes, so a question about them is quick."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from scheduler_core.objects.amounts import Amounts, Tally, exceeds
from scheduler_core.objects.device_use import is_part
from scheduler_core.placement.resources import Free
from scheduler_core.state.columns import Coded, Column, Mask


class NodeSizes:
    """The distinct sizes of some nodes, and how many nodes have each."""

    def __init__(self, names: list[str], table: Column, codes: NDArray[np.intp]) -> None:
        """`table` has a row for each size. `codes` gives the size of each of the nodes."""
        self._names, self._all, self._codes = names, table, codes
        nodes = np.bincount(codes, minlength=len(table))
        self._nodes, self._table = nodes[nodes > 0], table[nodes > 0]
        self.free: Free = dict(zip(names, self._table.T, strict=True))
        # Most pods fit the commonest size, and most gangs the nodes of that size alone.
        self._commonest: Tally = {}
        self._most_nodes = int(self._nodes.max(initial=0))
        if self._most_nodes:
            row = self._table[self._nodes.argmax()].tolist()
            self._commonest = dict(zip(names, row, strict=True))

    @classmethod
    def of(cls, free: Free, nodes: int) -> Self:
        """Those of all nodes, from what is free on them when they are empty."""
        names = [name for name in free if not is_part(name)]
        columns = [np.maximum(free[name], 0).tolist() for name in names]
        sizes = Coded(zip(*columns, strict=True) if names else [()] * nodes)
        table = np.array(sizes.distinct, dtype=np.int64).reshape(len(sizes.distinct), len(names))
        return cls(names, table, sizes.codes)

    def among(self, nodes: Mask) -> Self:
        """Those of some of its nodes."""
        return type(self)(self._names, self._all, self._codes[nodes])

    def slots(self, requests: Amounts, most: int) -> Column:
        """How many such pods the nodes of each size could take, at up to `most` on a node."""
        slots = np.full(len(self._nodes), most)
        for name, amount in requests.items():
            np.minimum(slots, self.free.get(name, 0) // amount, out=slots)
        slots *= self._nodes
        return slots

    def have_room(self, requests: Amounts, pods: int) -> bool:
        """Whether the nodes could take so many such pods."""
        on_one = min([self._commonest.get(name, 0) // a for name, a in requests.items()] or [pods])
        return on_one * self._most_nodes >= pods or int(self.slots(requests, pods).sum()) >= pods

    def largest_for(self, requests: Amounts) -> Amounts:
        """Of each resource, the most that any node has that could take such a pod."""
        if len(self._table) == 1 and not exceeds(requests, self._commonest):
            return self._commonest
        asked = [requests.get(name, 0) for name in self._names]
        fitting = self._table[(self._table >= asked).all(axis=1)]
        return dict(zip(self._names, fitting.max(axis=0, initial=0).tolist(), strict=True))
