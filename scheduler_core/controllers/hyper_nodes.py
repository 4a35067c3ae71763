"""Keeps each HyperNode's `nodeCount` true, and warns of those that are left out."""

from scheduler_core.controllers.dispatch import Dispatcher
from scheduler_core.objects.events import event
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.writes import SetStatus
from scheduler_core.state.cluster import ClusterState


class HyperNodeController:
    def __init__(self, state: ClusterState, dispatcher: Dispatcher) -> None:
        self._state = state
        self._dispatcher = dispatcher
        self._warned: dict[str, str] = {}

    def run(self, now: float) -> None:
        stored, warned, self._warned = self._state.nodes.network.hyper_nodes, self._warned, {}
        if not stored or self._state.observing:
            return
        network = self._state.nodes.view()[0].network
        for domain in network.named:
            record, nodes = stored.get(domain.name), len(domain.rows)
            if record and record.tier == domain.tier and record.node_count != nodes:
                status = SetStatus(Kind.HYPER_NODE, record.key, {"nodeCount": nodes}, {})
                self._dispatcher.send(status, now)
        self._warned = {name: why for name, why in network.left_out.items() if name in stored}
        for name, why in self._warned.items():
            if warned.get(name) != why:
                about, message = (
                    (Kind.HYPER_NODE, name, stored[name].uid),
                    f"It is left out: {why}.",
                )
                self._dispatcher.emit(event(*about, "Invalid", message, now, warning=True))
