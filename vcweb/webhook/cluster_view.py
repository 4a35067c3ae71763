"""The queues and namespaces that the webhook judges by, kept current by a watch."""

import threading
from collections.abc import Iterable, Sequence

from scheduler_core.objects.changes import Change, Gone, Listed, Put
from scheduler_core.objects.kinds import Kind, Record, read
from scheduler_core.objects.namespace import Namespace
from scheduler_core.objects.pod_group import PodGroup
from scheduler_core.objects.queue import DEFAULT, Queue
from scheduler_core.objects.writes import Store
from scheduler_core.state.queues import QueueLedger

KINDS = (Kind.QUEUE, Kind.NAMESPACE)


class WatchedCluster:
    """A `ClusterView`. It is safe to use from any thread, since no ledger that it gives changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._records: dict[Kind, dict[str, Record]] = {kind: {} for kind in KINDS}
        self._ledger: QueueLedger | None = None

    def receive(self, change: Change) -> None:
        """Take in a change from the watch."""
        with self._lock:
            match change:
                case Put(kind, record) if kind in KINDS:
                    old = self._records[kind].get(record.key)
                    self._records[kind][record.key] = record
                    if _judged(old) == _judged(record):
                        return
                case Gone(kind, key) if kind in KINDS:
                    self._records[kind].pop(key, None)
                case Listed(kind, records) if kind in KINDS:
                    self._records[kind] = {record.key: record for record in records}
                case _:
                    return
            self._ledger = None

    def default_queue(self, namespace: str) -> str:
        record = self._records[Kind.NAMESPACE].get(namespace)
        return record.queue if isinstance(record, Namespace) and record.queue else DEFAULT

    def queues(self) -> QueueLedger:
        with self._lock:
            if self._ledger is None:
                self._ledger = _ledger_of(self._records[Kind.QUEUE].values())
            return self._ledger

    def ask_for_queues(self) -> QueueLedger:
        return _ledger_of(self._listed(Kind.QUEUE))

    def ask_for_groups(self) -> Sequence[PodGroup]:
        return [each for each in self._listed(Kind.POD_GROUP) if isinstance(each, PodGroup)]

    def _listed(self, kind: Kind) -> Iterable[Record]:
        return (read(kind, document) for document in self._store.items(kind))


def _judged(record: Record | None) -> object:
    """What the ledger depends on. A busy queue's status changes all the time."""
    return (record.revision, record.state) if isinstance(record, Queue) else None


def _ledger_of(records: Iterable[Record]) -> QueueLedger:
    ledger = QueueLedger()
    for record in records:
        if isinstance(record, Queue):
            ledger.replace(record.key, record)
    ledger.arrange()
    return ledger
