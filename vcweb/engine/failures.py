"""What follows when a session raises: an object is set aside, or else the engine backs off."""

import logging
import time

from django.core.cache import cache

from scheduler_core.set_aside import SetAside

log = logging.getLogger(__name__)

FIRST_PAUSE_S = 2.0
_LONGEST_PAUSE_S = 120.0
_PAUSES_BEFORE_YIELDING = 3
_COUNT_KEY = "session-failures"


def failures_counted() -> int:
    """By every worker. It is kept in the cache, since sessions that fail make no report."""
    return int(cache.get(_COUNT_KEY, 0))


class Failures:
    """One engine's failed sessions. It outlives the terms that they end."""

    def __init__(self) -> None:
        self.set_aside = SetAside()
        self.is_failing = False  # the last session failed, and no object could be blamed
        self._unblamed = 0  # since this engine last led without one
        self._paused_until = 0.0

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self._paused_until

    @property
    def yields_the_lease(self) -> bool:
        """The fault may be this process's own, so a standby should have a try."""
        return self.is_paused and self._unblamed >= _PAUSES_BEFORE_YIELDING

    def note_failure(self, error: Exception) -> None:
        if culprit := self.set_aside.blame(error, time.monotonic()):
            log.error("A session failed on %s, which is set aside", culprit, exc_info=error)
        else:
            pause = min(FIRST_PAUSE_S * 2 ** min(self._unblamed, 10), _LONGEST_PAUSE_S)
            self._unblamed += 1
            self.is_failing = True
            self._paused_until = time.monotonic() + pause
            log.error("A session failed; listing again in %.0f s", pause, exc_info=error)
        cache.add(_COUNT_KEY, 0, None)
        cache.incr(_COUNT_KEY)

    def note_success(self) -> None:
        self._unblamed, self.is_failing = 0, False

    def note_standing_by(self) -> None:
        """That is all that is asked of it now. It does not show that it could lead."""
        self.is_failing = False
