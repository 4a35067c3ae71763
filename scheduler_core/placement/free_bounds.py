"""Upper bounds on free room, which rule a gang out without a look at any node."""

from collections.abc import Collection

import numpy as np

from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.pod import Pod
from scheduler_core.placement.scoring import Reserved
from scheduler_core.state.columns import Room


class FreeBounds:
    """The most that is free outside `reserved`, on one node and on all, of each resource.

    They hold until room is released, since placements only take room. Do not ask inside a
    statement, whose changes are only tentative.
    """

    def __init__(self, room: Room, nominees: Collection[Pod], reserved: Reserved) -> None:
        self.reserved = reserved
        self._room = room
        self._nominees = nominees
        self._most: dict[str, tuple[int, int]] = {}

    def may_have_room(self, requests: Amounts, pods: int) -> bool:
        """False only if so many such pods surely do not fit."""
        for name, amount in requests.items():
            on_one, on_all = self._most.get(name) or self._measure(name)
            if amount > on_one or amount * pods > on_all:
                return False
        return True

    def _measure(self, name: str) -> tuple[int, int]:
        if name not in self._room.free:
            return 0, 0
        free = self._room.free[name].copy()
        for row, amounts in self.reserved.items():
            free[row] -= amounts.get(name, 0)
        np.maximum(free, 0, out=free)
        # Floats cannot overflow, and the margin covers their rounding.
        in_all = int(free.sum(dtype=np.float64) * (1 + 1e-9))
        # A pod of higher priority may take what is kept for another scheduler's.
        kept = sum([pod.shape.takes.get(name, 0) for pod in self._nominees])
        most = self._most[name] = int(free.max(initial=0)) + kept, in_all + kept
        return most
