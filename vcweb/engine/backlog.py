"""Writes that wait to be sent: the most urgent first, and only the latest for each target."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import count

from scheduler_core.objects.writes import Urgency, Write

EVENTS_KEPT = 5000
POD_EVENTS_KEPT = 1000
POD_EVENTS_A_SECOND = 50
_KEPT = {Urgency.EVENT: EVENTS_KEPT, Urgency.POD_EVENT: POD_EVENTS_KEPT}
# So that these lanes do not starve, each goes first once in this many turns.
_TURNS = {Urgency.EVENT: 256, Urgency.STATUS: 64}


class Backlog:
    """Not thread-safe. Two writes to one target are never out at once, so they land in order."""

    def __init__(self) -> None:
        self._lanes: dict[Urgency, OrderedDict[Hashable, Write]] = {
            u: OrderedDict() for u in Urgency
        }
        self._out: dict[Hashable, Write] = {}
        self._behind: dict[Hashable, Write] = {}
        self._resting: dict[Hashable, Write] = {}
        self._alarms: list[tuple[float, int, Write]] = []
        self._serial = count()
        self._turn = 0
        self._next_pod_event = 0.0

    def __bool__(self) -> bool:
        return any(self._lanes.values()) or bool(self._alarms)

    def put(self, write: Write) -> None:
        target = write.target
        self._resting.pop(target, None)
        if target in self._out:
            self._behind[target] = write
            return
        for urgency, lane in self._lanes.items():
            if target in lane:
                if urgency <= write.urgency:
                    lane[target] = write  # it keeps the place of the one that it replaces
                    return
                del lane[target]
        lane = self._lanes[write.urgency]
        lane[target] = write
        if len(lane) > _KEPT.get(write.urgency, math.inf):
            lane.popitem(last=False)

    def take(self, now: float) -> Write | None:
        while self._alarms and self._alarms[0][0] <= now:
            write = heapq.heappop(self._alarms)[2]
            if self._resting.get(write.target) is write:
                self.put(write)
        due = [urgency for urgency, turns in _TURNS.items() if (self._turn + 1) % turns == 0]
        for urgency in (*due, *self._lanes):
            if lane := self._lanes[urgency]:
                if urgency is Urgency.POD_EVENT:
                    if now < self._next_pod_event:
                        return None
                    self._next_pod_event = now + 1 / POD_EVENTS_A_SECOND
                self._turn += 1
                target, write = lane.popitem(last=False)
                self._out[target] = write
                return write
        return None

    def done(self, write: Write, again_at: float | None = None) -> None:
        """A write that is to be tried again rests meanwhile, so that it holds up no other."""
        del self._out[write.target]
        if successor := self._behind.pop(write.target, None):
            self.put(successor)
        elif again_at is not None:
            self._resting[write.target] = write
            heapq.heappush(self._alarms, (again_at, next(self._serial), write))

    def withdraw(self, which: Callable[[Write], bool]) -> list[Write]:
        """Of those that pods wait for, and that are not out."""
        parts = self._lanes[Urgency.BLOCKING], self._behind, self._resting
        return [part.pop(w.target) for part in parts for w in list(part.values()) if which(w)]

    @property
    def next_alarm(self) -> float:
        """When time alone could give `take` a write."""
        rested = self._alarms[0][0] if self._alarms else math.inf
        return min(rested, self._next_pod_event if self._lanes[Urgency.POD_EVENT] else math.inf)

    @property
    def blocks_pods(self) -> bool:
        if self._lanes[Urgency.BLOCKING]:
            return True
        unsent = (self._out, self._behind, self._resting)
        return any(write.urgency is Urgency.BLOCKING for part in unsent for write in part.values())
