"""Writes that wait to be sent: the most urgent first, and only the latest for each target."""

from collections import OrderedDict
from collections.abc import Hashable

from scheduler_core.objects.writes import Urgency, Write

EVENTS_KEPT = 5000
# So that no lane starves, each goes first once in this many turns.
_TURNS = {Urgency.EVENT: 64, Urgency.STATUS: 16}


class Backlog:
    """Not thread-safe. Two writes to one target are never out at once, so they land in order."""

    def __init__(self) -> None:
        self._lanes: dict[Urgency, OrderedDict[Hashable, Write]] = {
            u: OrderedDict() for u in Urgency
        }
        self._out: dict[Hashable, Write] = {}
        self._behind: dict[Hashable, Write] = {}
        self._turn = 0

    def put(self, write: Write) -> None:
        target = write.target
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
        if write.urgency is Urgency.EVENT and len(lane) > EVENTS_KEPT:
            lane.popitem(last=False)

    def take(self) -> Write | None:
        due = [urgency for urgency, turns in _TURNS.items() if (self._turn + 1) % turns == 0]
        for urgency in (*due, *self._lanes):
            if lane := self._lanes[urgency]:
                self._turn += 1
                target, write = lane.popitem(last=False)
                self._out[target] = write
                return write
        return None

    def done(self, write: Write) -> None:
        del self._out[write.target]
        if successor := self._behind.pop(write.target, None):
            self.put(successor)

    def is_superseded(self, write: Write) -> bool:
        return write.target in self._behind

    @property
    def blocks_pods(self) -> bool:
        unsent = (*self._out.values(), *self._behind.values())
        return bool(self._lanes[Urgency.BLOCKING]) or any(
            write.urgency is Urgency.BLOCKING for write in unsent
        )
