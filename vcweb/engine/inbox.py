"""The changes that a watch has brought, until a session takes them."""

from collections import deque
from collections.abc import Callable, Iterator

from scheduler_core.objects.changes import Change, Gone, Listed, Put, Resumed
from scheduler_core.objects.kinds import WATCHED, Kind
from scheduler_core.objects.pod import Pod
from vcweb.cluster import Cluster


class Inbox:
    """One watch's changes, from its first lists on."""

    def __init__(self, cluster: Cluster, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._changes: deque[Change] = deque()
        self._unlisted = set(WATCHED)
        # Times that we were out of touch with the nodes or their pods, which unsent binds rest on.
        self.interruptions = 0
        self.nodes: set[str] = set()  # ahead of the state, and while no session runs
        self.watch = cluster.watch(self.receive)

    @property
    def current(self) -> bool:
        return not self._unlisted and self.watch.current

    def take(self) -> Iterator[Change]:
        return (self._changes.popleft() for _ in range(len(self._changes)))

    def receive(self, change: Change) -> None:
        match change:
            case Put(Kind.NODE, node):
                self.nodes.add(node.key)
            case Gone(Kind.NODE, name):
                self.nodes.discard(name)
            case Listed(Kind.NODE, nodes):
                self.nodes = {node.key for node in nodes}
        self._changes.append(change)
        if isinstance(change, Listed):
            self._unlisted.discard(change.kind)
        if isinstance(change, Listed | Resumed) and change.kind in (Kind.NODE, Kind.POD):
            self.interruptions += 1
        if not (isinstance(change, Put) and _is_only_bound(change.record)):
            self._wake()


def _is_only_bound(record: object) -> bool:
    """Most events are our own binds coming back, which let nothing start."""
    if not isinstance(record, Pod) or (record.devices and record.devices.slices):
        return False  # once the device plugin has served it, its node takes the next
    return record.takes_room and not record.ready and not record.deleting
