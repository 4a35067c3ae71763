"""The simulated cluster, made safe for threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json
from scheduler_core.simulation.cluster import SimulatedCluster
from vcweb.cluster import Sink, Survey, Watch


@dataclass
class _Watch:
    _stop: Callable[[], None]
    current: bool = True
    cluster_time: float | None = None

    def stop(self) -> None:
        self._stop()


class SharedSimulation:
    def __init__(self, cluster: SimulatedCluster) -> None:
        self._cluster = cluster
        self._lock = threading.RLock()

    @contextmanager
    def exclusively(self) -> Iterator[SimulatedCluster]:
        with self._lock:
            yield self._cluster

    def watch(self, sink: Sink) -> Watch:
        with self._lock:
            return _Watch(self._cluster.watch(sink))

    def survey(self, *, scheduling: bool) -> Survey:
        return Survey()  # it has every kind, no other, and no permissions

    def get(self, kind: Kind, key: str) -> Json:
        with self._lock:
            return self._cluster.get(kind, key)

    def items(self, kind: Kind) -> list[Json]:
        with self._lock:
            return self._cluster.items(kind)

    def create(self, kind: Kind, document: Json) -> Json:
        with self._lock:
            return self._cluster.create(kind, document)

    def patch(self, kind: Kind, key: str, patch: Json, *, status: bool = False) -> Json:
        with self._lock:
            return self._cluster.patch(kind, key, patch, status=status)

    def delete(self, kind: Kind, key: str, uid: str) -> None:
        with self._lock:
            self._cluster.delete(kind, key, uid)

    def evict(self, key: str, uid: str) -> None:
        with self._lock:
            self._cluster.evict(key, uid)

    def bind(self, key: str, uid: str, node: str, annotations: Json | None = None) -> None:
        with self._lock:
            self._cluster.bind(key, uid, node, annotations)
