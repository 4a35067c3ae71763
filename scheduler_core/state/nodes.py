"""Every node and what is used on it. A pod may precede its node, and may outlive it."""

from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.objects.node import Node
from scheduler_core.state.columns import Columns, Room


class NodeTable:
    def __init__(self) -> None:
        self.records: dict[str, Node] = {}
        self.used: dict[str, Tally] = {}
        self.used_on_usable: Tally = {}
        # Counts the times that room came free: until it moves, what did not fit still does not.
        self.releases = 0
        self.unreported: set[str] = set()
        self._view: tuple[Columns, Room] | None = None

    def view(self) -> tuple[Columns, Room]:
        """The table as arrays, laid out afresh only after a node itself has changed."""
        if self._view is None:
            columns = Columns(self.records.values())
            self._view = columns, Room(columns, self.used)
        return self._view

    def replace(self, name: str, node: Node | None) -> bool:
        """Add, update or remove a node. False if that changed nothing."""
        old = self.records.get(name)
        if node == old:
            return False
        gained = bool(node and node.usable) - bool(old and old.usable)
        add(self.used_on_usable, self.used.get(name, {}), gained)
        if node:
            self.records[name] = node
        else:
            del self.records[name]
        self.unreported.add(name)
        self._view = None
        return True

    def charge(self, name: str, requests: Amounts, times: int) -> None:
        """Count a pod on a node (`times` = 1) or take it off (-1)."""
        used = self.used.setdefault(name, {})
        add(used, requests, times)
        if not used:
            del self.used[name]
        if times < 0:
            self.releases += 1
        if node := self.records.get(name):
            self.unreported.add(name)
            if node.usable:
                add(self.used_on_usable, requests, times)
            if self._view:
                columns, room = self._view
                room.take(columns.rows[name], requests, times)
