"""Sends writes over several connections while deciding goes on, until each outcome is known."""

import logging
import random
import threading
import time
from collections.abc import Callable, Hashable

from scheduler_core.errors import (
    ClusterError,
    ConflictError,
    NotFoundError,
    RefusedError,
    UnavailableError,
)
from scheduler_core.objects.changes import BindRefused
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import text_at
from scheduler_core.objects.writes import Bind, Evict, SetStatus, Store, Write, refusal_of
from vcweb.cluster import Sink
from vcweb.engine.backlog import Backlog

log = logging.getLogger(__name__)

SENDERS = 16
_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 10.0
# A webhook that is down answers 500 for ever, and the room must not stay taken for ever. Nor may
# an eviction land long after its plan was given up.
_MOST_BIND_ATTEMPTS = 6


def deliver(write: Write, store: Store, sink: Sink, *, last_attempt: bool = False) -> None:
    """Send a write once. Raises a `ClusterError` if it should be sent again."""
    try:
        write.apply(store)
    except ClusterError as error:
        unknown = isinstance(error, UnavailableError)
        if unknown and not (last_attempt and isinstance(write, Bind | Evict)):
            raise
        if isinstance(write, Bind):
            if not _is_bound(write, store):
                sink(BindRefused(write.key, write.uid, str(error)))
        elif refusal := refusal_of(write, error):
            sink(refusal)
        elif isinstance(error, RefusedError):
            if isinstance(write, SetStatus):
                raise  # nothing would send it again, and an operator may be waiting for it
            log.warning("The cluster refused a write: %s", error)
        # Otherwise the object has changed or gone, and the watch brings us back to it.


def _is_bound(bind: Bind, store: Store) -> bool:
    """A repeat of a bind that had landed is a conflict too, so only the pod itself can tell."""
    try:
        pod = store.get(Kind.POD, bind.key)
    except (NotFoundError, RefusedError, ConflictError):
        return False
    return text_at(pod, "metadata", "uid") == bind.uid and bool(text_at(pod, "spec", "nodeName"))


class Outbox:
    def __init__(self, store: Store, sink: Sink, may_write: Callable[[], bool]) -> None:
        self._store = store
        self._sink = sink
        self._may_write = may_write
        self._backlog = Backlog()
        self._failures: dict[Hashable, int] = {}
        lock = threading.Lock()
        self._has_work = threading.Condition(lock)
        self._progress = threading.Condition(lock)
        self._closed = threading.Event()
        for number in range(SENDERS):
            threading.Thread(target=self._send_all, name=f"send-{number}", daemon=True).start()

    def put(self, write: Write) -> None:
        with self._has_work:
            self._backlog.put(write)
            self._has_work.notify()

    def close(self, patience: float) -> None:
        """Wait for the binds, so that no gang is left half started. Statuses can be redone."""
        with self._progress:
            self._progress.wait_for(lambda: not self._backlog.blocks_pods, patience)
            self._closed.set()
            self._has_work.notify_all()

    def _send_all(self) -> None:
        while write := self._next():
            pause = self._send(write)
            with self._progress:
                self._backlog.done(write, None if pause is None else time.monotonic() + pause)
                self._progress.notify()

    def _next(self) -> Write | None:
        with self._has_work:
            while not self._closed.is_set():
                if write := self._backlog.take(now := time.monotonic()):
                    return write
                self._has_work.wait(min(self._backlog.next_alarm - now, 3600))
        return None

    def _send(self, write: Write) -> float | None:
        """Returns how long to wait before trying it again, or None if it is done with."""
        while not self._may_write():
            if self._closed.wait(_FIRST_PAUSE_S):
                return None
        attempt = self._failures.pop(write.target, 0) + 1
        try:
            deliver(write, self._store, self._sink, last_attempt=attempt >= _MOST_BIND_ATTEMPTS)
        except Exception as error:
            log.warning(
                "A write will be tried again: %s",
                error,
                exc_info=not isinstance(error, ClusterError),
            )
            self._failures[write.target] = attempt
            # When the server asks for a pause, or is down, the sender itself slows down too.
            throttled = error.retry_after if isinstance(error, UnavailableError) else 0
            self._closed.wait(max(throttled, 0.01) * random.uniform(1, 1.5))
            return min(_FIRST_PAUSE_S * 2.0 ** min(attempt, 10), _LONGEST_PAUSE_S) * random.uniform(
                0.5, 1
            )
        return None
