"""Every state that a real cluster's pods and claims went through, and a vGPU device plugin."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from scheduler_core.objects import cards
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import decode, dig, key_of
from vcweb.cluster.kubernetes.connection import path_of

SERVED = str(2**64 - 1)


class History:
    """From now on. Every kind's versions are revisions of one etcd, so they give one order."""

    def __init__(self, plane, *kinds):
        self._connection, self._kinds = plane.connection, kinds
        listed = decode(plane.connection.call("GET", path_of(Kind.NODE)), dict)
        self._since = listed["metadata"]["resourceVersion"]
        self._objects = {kind: {key_of(e): e for e in plane.store.items(kind)} for kind in kinds}

    def items(self, kind):
        return list(self._objects.get(kind, {}).values())

    def get(self, kind, key):
        return self._objects[kind][key]

    def replay(self):
        """After each write, the pod that it bound, or None. Meanwhile it reads as a store does."""
        with ThreadPoolExecutor() as pool:
            events = [each for some in pool.map(self._events, self._kinds) for each in some]
        for _, kind, what, document in sorted(events, key=lambda each: each[0]):
            before = self._objects[kind].pop(key := key_of(document), {})
            if what != "DELETED":
                self._objects[kind][key] = document
            was_bound, is_bound = (dig(each, "spec", "nodeName") for each in (before, document))
            yield document if kind is Kind.POD and is_bound and not was_bound else None

    def _events(self, kind):
        query = {"watch": "true", "resourceVersion": self._since, "timeoutSeconds": 1}
        lines = self._connection.call("GET", path_of(kind), query=query).splitlines()
        return [
            (int(each["object"]["metadata"]["resourceVersion"]), kind, each["type"], each["object"])
            for each in map(json.loads, lines)
        ]


def notes_of(document):
    return dig(document, "metadata", "annotations") or {}


@contextmanager
def device_plugin(plane, slowness=0.15):
    """Gives, by the pod that the kubelet asked about, the pod whose slices it was handed.

    Like Volcano's, it is not told the pod, and it takes the lock off only after it has answered.
    """
    store, served, stopping = plane.store, {}, threading.Event()

    def allocate(node):
        time.sleep(slowness)
        here = [p for p in store.items(Kind.POD) if notes_of(p).get(cards.NODE_KEY) == node]
        taken = min(here, key=lambda each: int(notes_of(each)[cards.TIME_KEY]))
        done = {cards.PHASE_KEY: "success", cards.TIME_KEY: SERVED, cards.TO_ALLOCATE_KEY: ""}
        store.patch(Kind.POD, key_of(taken), {"metadata": {"annotations": done}})
        time.sleep(slowness)
        store.patch(Kind.NODE, node, {"metadata": {"annotations": {cards.LOCK_KEY: None}}})
        return taken

    def run():
        while not stopping.wait(0.05):
            for pod in store.items(Kind.POD):
                if (node := dig(pod, "spec", "nodeName")) and key_of(pod) not in served:
                    served[key_of(pod)] = allocate(node)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield served
        finally:
            stopping.set()
        running.result()
