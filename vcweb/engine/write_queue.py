"""Writes that wait to be sent: the most urgent first, and only the latest for each target."""

import heapq
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator
from itertools import count

from scheduler_core.objects.writes import Bind, Write, WritePriority

SENDERS = 32
EVENTS_KEPT = 5000
POD_EVENTS_KEPT = 1000
POD_EVENTS_A_SECOND = 50
_KEPT = {WritePriority.EVENT: EVENTS_KEPT, WritePriority.POD_EVENT: POD_EVENTS_KEPT}
# So that these lanes do not starve, each goes first once in this many turns.
_TURNS = {WritePriority.EVENT: 256, WritePriority.STATUS: 64}
_UNPACED = tuple(each for each in WritePriority if each < WritePriority.POD_EVENT)


def namespace_of(write: Write) -> str:
    """Empty for a cluster-scoped object."""
    namespace, slash, _ = write.key.partition("/")
    return namespace if slash else ""


class _Lane:
    """The writes of one urgency. Namespaces take turns, and within each the oldest goes first."""

    def __init__(self, most: float) -> None:
        self._most = most
        self.size = 0
        self.by_namespace: OrderedDict[str, OrderedDict[Hashable, Write]] = OrderedDict()

    def __iter__(self) -> Iterator[Write]:
        return (write for writes in self.by_namespace.values() for write in writes.values())

    def put(self, namespace: str, target: Hashable, write: Write) -> None:
        """A write keeps the place of the one that it replaces."""
        if (writes := self.by_namespace.get(namespace)) is None:
            writes = self.by_namespace[namespace] = OrderedDict()
        self.size += target not in writes
        writes[target] = write
        if self.size > self._most:
            self.take(max(self.by_namespace, key=lambda each: len(self.by_namespace[each])))

    def take(self, namespace: str) -> Write:
        self.by_namespace.move_to_end(namespace)
        return self.remove(namespace, next(iter(self.by_namespace[namespace])))

    def remove(self, namespace: str, target: Hashable) -> Write:
        write = (writes := self.by_namespace[namespace]).pop(target)
        self.size -= 1
        if not writes:
            del self.by_namespace[namespace]
        return write


class WriteQueue:
    """Not thread-safe. Two writes to one target are never out at once, so they land in order."""

    def __init__(self) -> None:
        self._lanes = {urgency: _Lane(_KEPT.get(urgency, math.inf)) for urgency in WritePriority}
        self._out: dict[Hashable, Write] = {}
        self._out_by_namespace: Counter[str] = Counter()
        self._behind: dict[Hashable, Write] = {}
        self._resting: dict[Hashable, Write] = {}
        self._alarms: list[tuple[float, int, Write]] = []
        self._serial = count()
        self._turn = 0
        self._next_pod_event = 0.0

    def __bool__(self) -> bool:
        return any(lane.by_namespace for lane in self._lanes.values()) or bool(self._alarms)

    def put(self, write: Write) -> bool:
        """True if a sender could take it now."""
        target, namespace = write.target, namespace_of(write)
        self._resting.pop(target, None)
        if target in self._out:
            self._behind[target] = write
            return False
        urgency = write.urgency
        for other, lane in self._lanes.items():
            if target in lane.by_namespace.get(namespace, ()):
                if other > urgency:
                    lane.remove(namespace, target)
                urgency = min(urgency, other)
        self._lanes[urgency].put(namespace, target, write)
        return self._may_send(namespace)

    def take(self, now: float) -> Write | None:
        while self._alarms and self._alarms[0][0] <= now:
            write = heapq.heappop(self._alarms)[2]
            if self._resting.get(write.target) is write:
                self.put(write)
        due = [urgency for urgency, turns in _TURNS.items() if (self._turn + 1) % turns == 0]
        for urgency in (*due, *self._lanes):
            if (namespace := self._next_in(urgency)) is not None:
                if urgency is WritePriority.POD_EVENT:
                    if now < self._next_pod_event:
                        return None
                    self._next_pod_event = now + 1 / POD_EVENTS_A_SECOND
                self._turn += 1
                write = self._lanes[urgency].take(namespace)
                self._out[write.target] = write
                self._out_by_namespace[namespace] += 1
                return write
        return None

    def done(self, write: Write, again_at: float | None = None) -> None:
        """A write that is to be tried again rests meanwhile, so that it holds up no other."""
        del self._out[write.target]
        self._out_by_namespace[namespace := namespace_of(write)] -= 1
        if not self._out_by_namespace[namespace]:
            del self._out_by_namespace[namespace]
        if successor := self._behind.pop(write.target, None):
            self.put(successor)
        elif again_at is not None:
            self._resting[write.target] = write
            heapq.heappush(self._alarms, (again_at, next(self._serial), write))

    def withdraw(self, which: Callable[[Write], bool]) -> list[Write]:
        """Of those that pods wait for, and that are not out."""
        lane, parts = self._lanes[WritePriority.BLOCKING], (self._behind, self._resting)
        withdrawn = [lane.remove(namespace_of(w), w.target) for w in list(lane) if which(w)]
        return withdrawn + [p.pop(w.target) for p in parts for w in list(p.values()) if which(w)]

    @property
    def has_more(self) -> bool:
        """Another sender could take a write now, pods' events aside."""
        return any(self._next_in(each) is not None for each in _UNPACED)

    @property
    def next_alarm(self) -> float:
        """When time alone could give `take` a write."""
        rested = self._alarms[0][0] if self._alarms else math.inf
        has_pod_events = self._next_in(WritePriority.POD_EVENT) is not None
        return min(rested, self._next_pod_event if has_pod_events else math.inf)

    @property
    def blocking(self) -> int:
        """How many of the writes that pods wait for are in line."""
        return self._lanes[WritePriority.BLOCKING].size

    @property
    def has_binds(self) -> bool:
        unsent = self._out.values(), self._behind.values(), self._resting.values()
        parts = *unsent, self._lanes[WritePriority.BLOCKING]
        return any(isinstance(write, Bind) for part in parts for write in part)

    def _next_in(self, urgency: WritePriority) -> str | None:
        for namespace in self._lanes[urgency].by_namespace:
            if self._may_send(namespace):
                return namespace
        return None

    def _may_send(self, namespace: str) -> bool:
        """A namespace has no more senders than are free, so its webhooks cannot hold up the rest.

        Alone, it gets half of them.
        """
        return self._out_by_namespace.get(namespace, 0) < SENDERS - len(self._out)
