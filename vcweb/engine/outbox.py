"""Sends writes over several connections while deciding goes on, until each outcome is known."""

import logging
import random
import threading
from collections.abc import Callable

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
from scheduler_core.objects.writes import Bind, Store, Write
from vcweb.cluster import Sink
from vcweb.engine.backlog import Backlog

log = logging.getLogger(__name__)

SENDERS = 16
_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 5.0
# A webhook that is down answers 500 for ever; the senders must not all be stuck behind it.
_MOST_ATTEMPTS = 6


def deliver(write: Write, store: Store, sink: Sink, *, last_attempt: bool = False) -> None:
    """Send a write once. Raises `UnavailableError` while the outcome is unknown."""
    try:
        write.apply(store)
    except ClusterError as error:
        unknown = isinstance(error, UnavailableError)
        if unknown and not (last_attempt and isinstance(write, Bind)):
            raise
        if isinstance(write, Bind):
            if not _is_bound(write, store):
                sink(BindRefused(write.key, write.uid, str(error)))
        elif isinstance(error, RefusedError):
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
            try:
                finished = self._send(write)
            except Exception:
                log.exception("A write failed unexpectedly")
                finished = self._closed.wait(_LONGEST_PAUSE_S)
            with self._progress:
                again = not finished and not self._backlog.is_superseded(write)
                self._backlog.done(write)
                if again:
                    self._backlog.put(write)
                self._progress.notify()

    def _next(self) -> Write | None:
        with self._has_work:
            while not self._closed.is_set():
                if write := self._backlog.take():
                    return write
                self._has_work.wait()
        return None

    def _send(self, write: Write) -> bool:
        """False if it should go to the back of its lane and be tried again."""
        pause = _FIRST_PAUSE_S
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            wait = pause * random.uniform(0.5, 1.5)
            if self._may_write():
                try:
                    deliver(write, self._store, self._sink, last_attempt=attempt == _MOST_ATTEMPTS)
                except UnavailableError as error:
                    log.warning("A write will be tried again: %s", error)
                    wait += error.retry_after
                else:
                    return True
            if self._closed.wait(wait):
                break
            pause = min(pause * 2, _LONGEST_PAUSE_S)
        return False
