"""Where each node with vGPU cards stands with its device plugin.

The plugin is not told which pod the kubelet asks about. So a node may have only one bound pod that
the plugin has yet to serve, or pods would receive each other's slices.
"""

from collections.abc import Mapping

from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.state.indexes import discard
from scheduler_core.state.timers import Timers

SILENCE_S = 60.0


class CardLedger:
    """By node, the pods that are on their way through its device plugin."""

    def __init__(self, pods: Mapping[str, Pod]) -> None:
        self.queued: dict[str, dict[str, None]] = {}  # by node, in order: placed, and not yet bound
        self.sent: set[str] = set()  # those of them whose bind is out
        self.allocating: dict[str, set[str]] = {}  # by the node that their annotations name
        self.garbled: set[str] = set()  # placed pods whose slices cannot be read
        self.silences = Timers[str]()  # by node
        self.changed_nodes: set[str] = set()
        self._pods = pods
        self.nodes: set[str] = set()  # that have cards
        # By node, the memory of its largest card. It outlives a restart of the device plugin.
        self.last_sizes: dict[str, int] = {}

    def note_node(self, name: str, node: Node | None) -> None:
        """Follow a node's cards."""
        self.nodes.discard(name)
        if not node:
            self.last_sizes.pop(name, None)
        elif node.devices and node.devices.cards:
            self.nodes.add(name)
            self.last_sizes[name] = max(card.memory for card in node.devices.cards)

    def swap(self, old: Pod | None, new: Pod | None) -> None:
        """Follow a pod from one version to the next."""
        if _queued_on(old) != _queued_on(new):
            if old and _queued_on(old):
                self.sent.discard(old.key)
                del self.queued[old.node][old.key]
                if not self.queued[old.node]:
                    del self.queued[old.node]
            if new and _queued_on(new):
                self.queued.setdefault(new.node, {})[new.key] = None
        if old and old.devices:
            self.garbled.discard(old.key)
            if node := old.devices.allocating_on:
                discard(self.allocating, node, old.key)
                self.changed_nodes.add(node)
        if new and new.devices:
            if new.devices.garbled and new.takes_room and not new.assumed:
                self.garbled.add(new.key)
            if node := new.devices.allocating_on:
                self.allocating.setdefault(node, set()).add(new.key)
                self.changed_nodes.add(node)

    def unserved(self, node: str) -> list[Pod]:
        """The node's bound pods that the device plugin has yet to serve."""
        return [pod for pod in self._allocating_on(node) if _is_bound_to(pod, node)]

    def stale(self, node: str) -> list[Pod]:
        """The pods that the node's plugin would serve first, although they will never run there."""
        return [pod for pod in self._allocating_on(node) if not _is_bound_to(pod, node)]

    def silence(self, node: str, now: float) -> str:
        """Why the node gets no more slices, if its device plugin has not answered."""
        if node not in self.allocating:
            return ""
        times = [pod.devices.bind_time for pod in self.unserved(node) if pod.devices]
        if times and now < (moment := min(*times, now) + SILENCE_S):
            self.silences.set(node, moment)
        elif times:
            return f"its vGPU device plugin has left a pod unanswered for over {SILENCE_S:g} s"
        return ""

    def _allocating_on(self, node: str) -> list[Pod]:
        return [self._pods[key] for key in sorted(self.allocating.get(node, ()))]


def _queued_on(pod: Pod | None) -> tuple[str, str] | None:
    is_queued = pod and pod.assumed and pod.devices and pod.devices.given.slices
    return (pod.node, pod.uid) if pod and is_queued else None


def _is_bound_to(pod: Pod, node: str) -> bool:
    return pod.node == node and not pod.assumed and not pod.finished
