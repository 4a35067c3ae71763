"""Every node and what is used on it. A pod may precede its node, and may outlive it."""

from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.state.columns import Columns, Room


class Usage:
    """Requests by node, and their sum over the usable nodes."""

    def __init__(self) -> None:
        self.by_node: dict[str, Tally] = {}
        self.on_usable: Tally = {}

    def charge(self, name: str, requests: Amounts, times: int, *, usable: bool) -> None:
        used = self.by_node.setdefault(name, {})
        add(used, requests, times)
        if not used:
            del self.by_node[name]
        if usable:
            add(self.on_usable, requests, times)


class NodeTable:
    def __init__(self) -> None:
        self.records: dict[str, Node] = {}
        self.used = Usage()
        self.used_by_others = Usage()  # the part of it that is other schedulers' pods
        self.used_by_residents = Usage()  # the part that never comes free
        self.reserved = Usage()  # not used, and not free either: kept for later stages of Jobs
        # Counts the times that room came free: until it moves, what did not fit still does not.
        self.releases = 0
        self.unreported: set[str] = set()
        self._view: tuple[Columns, Room] | None = None

    def view(self) -> tuple[Columns, Room]:
        """The table as arrays, laid out afresh only after a node itself has changed."""
        if self._view is None:
            columns = Columns(self.records.values())
            self._view = columns, (room := Room(columns, self.used.by_node))
            for name in self.reserved.by_node.keys() & columns.rows.keys():
                room.take(columns.rows[name], self.reserved.by_node[name])
        return self._view

    def replace(self, name: str, node: Node | None) -> bool:
        """Add, update or remove a node. False if that changed nothing."""
        old = self.records.get(name)
        if node == old:
            return False
        gained = bool(node and node.usable) - bool(old and old.usable)
        for usage in (self.used, self.used_by_others, self.used_by_residents, self.reserved):
            add(usage.on_usable, usage.by_node.get(name, {}), gained)
        if node:
            self.records[name] = node
        else:
            del self.records[name]
        self.unreported.add(name)
        self._view = None
        return True

    def charge(self, pod: Pod, times: int) -> None:
        """Count a pod on its node (`times` = 1) or take it off (-1)."""
        name, requests = pod.node, pod.shape.requests
        node = self.records.get(name)
        usable = bool(node and node.usable)
        self.used.charge(name, requests, times, usable=usable)
        if not pod.group:
            self.used_by_others.charge(name, requests, times, usable=usable)
        if pod.resident:
            self.used_by_residents.charge(name, requests, times, usable=usable)
            self._view = None  # what would fit empty nodes has changed
        if node:
            self.unreported.add(name)
        self._take(pod, times)

    def reserve(self, stand_in: Pod, times: int) -> None:
        node = self.records.get(stand_in.node)
        self.reserved.charge(
            stand_in.node, stand_in.shape.requests, times, usable=bool(node and node.usable)
        )
        self._take(stand_in, times)

    def _take(self, pod: Pod, times: int) -> None:
        if times < 0:
            self.releases += 1
        if self._view and pod.node in self.records:
            columns, room = self._view
            room.take(columns.rows[pod.node], pod.shape.requests, times)
