"""The time that sessions run at, and that history is counted by."""

import logging
import time

from scheduler_core.objects.units import duration

log = logging.getLogger(__name__)

TOLERANCE_S = 120.0
BELIEVED_AFTER_S = 600.0


class Clock:
    """This machine's clock, checked against the cluster's and against the time that has passed.

    Of two clocks that disagree, it follows the one that has not jumped. When both jump, it counts
    on from the last time for ten minutes, and then believes them.
    """

    def __init__(self) -> None:
        self.fault = ""
        self._offset: float | None = None  # of the time that it gives, from the monotonic clock
        self._jumped_at: float | None = None

    def now(self, cluster_time: float | None) -> float:
        """`cluster_time` is None for a cluster that has no clock of its own."""
        own, elapsed = time.time(), time.monotonic()
        agree = cluster_time is None or abs(own - cluster_time) <= TOLERANCE_S
        # Objects bear the cluster's times, so with nothing else to go by, that is the one.
        clocks = [own] if agree or cluster_time is None else [cluster_time, own]
        expected = clocks[0] if self._offset is None else elapsed + self._offset
        now, fault = min(clocks, key=lambda each: abs(each - expected)), ""
        if not agree:
            used = "this machine's" if now == own else "the cluster's"
            fault = (
                f"The scheduler's clock is {_apart(own, clocks[0])} the cluster's. It uses {used}"
            )
        if abs(now - expected) <= TOLERANCE_S:
            self._jumped_at = None
        elif self._jumped_at is None or elapsed < self._jumped_at + BELIEVED_AFTER_S:
            self._jumped_at = elapsed if self._jumped_at is None else self._jumped_at
            fault = (
                f"The scheduler's clock has jumped {_apart(now, expected)} the time that has "
                f"passed. It ignores that for {duration(BELIEVED_AFTER_S)}"
            )
            now = expected
        if fault and not self.fault:
            log.warning("%s; set the clocks right.", fault)
        self.fault, self._offset = fault and f"{fault}; set the clocks right.", now - elapsed
        return now


def _apart(one: float, other: float) -> str:
    return f"{duration(abs(one - other) + 1)} {'ahead of' if one > other else 'behind'}"
