"""Things that fall due at a time of their own."""

import math
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Timers(Generic[K]):
    """One moment for each key. While none is due, asking costs one comparison."""

    def __init__(self) -> None:
        self.next = math.inf  # may be early, after a timer was cancelled or put off
        self._moments: dict[K, float] = {}

    def set(self, key: K, moment: float) -> None:
        """Have the key fall due at this moment, in place of any other."""
        self._moments[key] = moment
        self.next = min(self.next, moment)

    def cancel(self, key: K) -> None:
        """Drop the key's timer, if it has one."""
        self._moments.pop(key, None)

    def take_due(self, now: float) -> list[K]:
        """The keys that have fallen due, whose timers are dropped."""
        if now < self.next:
            return []
        due = [key for key, moment in self._moments.items() if moment <= now]
        for key in due:
            del self._moments[key]
        self.next = min(self._moments.values(), default=math.inf)
        return due
