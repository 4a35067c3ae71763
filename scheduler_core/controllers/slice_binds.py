"""Binds the pods that have vGPU slices, one at a time on each node, as its device plugin needs."""

import math

from scheduler_core.controllers.dispatch import RETRY_S, Dispatcher
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.cards import BIND_KEYS, bind_annotations
from scheduler_core.objects.changes import BindRefused
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.writes import Bind, Patch
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.devices.cards import SILENCE_S


class SliceBinder:
    """The pods that wait for their turn are counted on their nodes already."""

    def __init__(self, state: ClusterState, dispatcher: Dispatcher) -> None:
        self._state = state
        self._dispatcher = dispatcher
        self._cards = state.devices.cards
        self._clearing_since: dict[str, float] = {}  # by node

    def run(self, policy: Policy, now: float) -> float:
        """Send what is due. Returns when to run again, even if nothing changes."""
        before, self._clearing_since = self._clearing_since, {}
        for node, keys in list(self._cards.queued.items()):
            if not self._cards.sent.isdisjoint(keys):
                continue
            pods = [self._state.pods[key] for key in keys]
            if why := self._obstacle(node, before.get(node, now), now):
                for pod in pods:
                    self._state.apply(BindRefused(pod.key, pod.uid, f"node {node}: {why}"), now)
            elif stale := self._cards.stale(node):
                self._clearing_since[node] = before.get(node, now)
                for pod in stale:
                    metadata = {"uid": pod.uid, "annotations": dict.fromkeys(BIND_KEYS)}
                    self._dispatcher.send(Patch(Kind.POD, pod.key, {"metadata": metadata}), now)
            elif not self._cards.unserved(node):
                staying = (pod for pod in pods if not (pod.doomed or pod.deleting))
                if first := next(staying, None):
                    self._bind(first, policy, now)
        return now + RETRY_S if self._clearing_since else math.inf

    def _obstacle(self, name: str, clearing_since: float, now: float) -> str:
        """Why the pods that wait for this node should be placed afresh."""
        node = self._state.nodes.records.get(name)
        if not node or not node.devices or not node.devices.cards or not node.ready:
            return "it has lost its vGPU cards, or is not ready"
        if now >= clearing_since + SILENCE_S and self._cards.stale(name):
            return "the vGPU annotations of a pod that will not run there cannot be removed"
        return node.devices.cards_closed

    def _bind(self, pod: Pod, policy: Policy, now: float) -> None:
        assert pod.devices
        notes = tuple(bind_annotations(pod.devices.given.slices, pod.node, now).items())
        locks = policy.card_sharing and policy.card_sharing[0].locks_nodes
        lock = _lock_time(now) if locks else ""
        self._cards.sent.add(pod.key)
        self._dispatcher.emit(Bind(pod.key, pod.uid, pod.node, pod.admitted_in, notes, lock))


def _lock_time(now: float) -> str:
    """To the microsecond, since a bind takes a lock that has its own time to be its own.

    The last pod's lock may be from the same second, and the device plugin about to remove it.
    """
    return f"{to_timestamp(now // 1).removesuffix('Z')}.{int(now % 1 * 10**6):06d}Z"
