"""Rate limits, as counts in fixed windows."""

import hashlib
from typing import NamedTuple

from django.core.cache import cache


class Limit(NamedTuple):
    name: str
    most: int
    seconds: int

    def allows(self, *who: object) -> bool:
        """Counts one more attempt."""
        key = self._key(who)
        if cache.add(key, 1, self.seconds):
            return True
        try:
            return cache.incr(key) <= self.most
        except ValueError:  # the window has just ended
            return True

    def forgive(self, *who: object) -> None:
        cache.delete(self._key(who))

    def _key(self, who: tuple[object, ...]) -> str:
        return f"{self.name}:{hashlib.sha256(ascii(who).encode()).hexdigest()}"
