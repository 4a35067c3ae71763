"""What follows from each answer to a write: it is done, refused, or to be sent again."""

import logging
from collections.abc import Callable, Hashable
from typing import NamedTuple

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
from vcweb.engine.write_queue import WriteQueue

log = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 10.0
# A webhook that is down answers 500 for ever, and the room must not stay taken for ever. Nor may
# an eviction land long after its plan was given up.
_MOST_BIND_ATTEMPTS = 6
# A status that is refused is tried again after 1, 4, 16 seconds and so on, for about an hour.
_MOST_REFUSALS = 8


class Retry(NamedTuple):
    delay: float
    throttled: float  # the pause that the server asked for


def deliver(write: Write, store: Store, sink: Sink, *, last_attempt: bool = False) -> bool:
    """Send a write once, and say whether it landed. Raises if it should be sent again."""
    try:
        write.apply(store)
    except ClusterError as error:
        unknown = isinstance(error, UnavailableError)
        if unknown and not (last_attempt and isinstance(write, Bind | Evict)):
            raise
        if isinstance(write, Bind):
            if _is_bound(write, store):
                return True
            sink(BindRefused(write.key, write.uid, str(error)))
        elif refusal := refusal_of(write, error):
            sink(refusal)
        elif isinstance(error, RefusedError):
            if isinstance(write, SetStatus):
                raise  # nothing would send it again, and an operator may be waiting for it
            log.warning("The cluster refused a write: %s", error)
        # Otherwise the object has changed or gone, and the watch brings us back to it.
        return False
    return True


def _is_bound(bind: Bind, store: Store) -> bool:
    """A repeat of a bind that had landed is a conflict too, so only the pod itself can tell."""
    try:
        pod = store.get(Kind.POD, bind.key)
    except (NotFoundError, RefusedError, ConflictError):
        return False
    return text_at(pod, "metadata", "uid") == bind.uid and bool(text_at(pod, "spec", "nodeName"))


class WriteSender:
    """Delivers writes, and remembers their failures. It has no thread or clock of its own."""

    def __init__(
        self,
        store: Store,
        sink: Sink,
        has_node: Callable[[str], bool],
        on_bound: Callable[[Bind], None] = lambda _: None,
    ) -> None:
        self._has_node = has_node
        self._on_bound = on_bound
        self._store = store
        self._sink = sink
        self._failures: dict[Hashable, int] = {}
        self._in_doubt: set[Bind] = set()

    def send(self, write: Write) -> Retry | None:
        """None if it is done with."""
        attempt = self._failures.pop(write.target, 0) + 1
        try:
            if isinstance(write, Bind) and not self._has_node(write.node):
                self._call_off(write)
                return None
            landed = deliver(
                write, self._store, self._sink, last_attempt=attempt >= _MOST_BIND_ATTEMPTS
            )
        except RefusedError as error:
            return self._refused(write, error, attempt)
        except Exception as error:
            unforeseen = not isinstance(error, ClusterError)
            log.warning("A write will be tried again: %s", error, exc_info=unforeseen)
            throttled = error.retry_after if isinstance(error, UnavailableError) else 0
            self._failures[write.target] = attempt
            if isinstance(write, Bind) and not throttled:
                self._in_doubt.add(write)
            delay = min(_FIRST_PAUSE_S * 2.0 ** min(attempt, 10), _LONGEST_PAUSE_S)
            return Retry(max(delay, 2 * throttled), throttled)
        if isinstance(write, Bind):
            self._in_doubt.discard(write)
            if landed:
                self._on_bound(write)
        return None

    def withdraw_binds(self, queue: WriteQueue) -> list[BindRefused]:
        """Those that cannot have landed. The others keep their room until that is known."""
        binds = queue.withdraw(lambda w: isinstance(w, Bind) and w not in self._in_doubt)
        for each in binds:
            self._failures.pop(each.target, None)
        return [BindRefused(each.key, each.uid) for each in binds if isinstance(each, Bind)]

    def _call_off(self, bind: Bind) -> None:
        """Its node has been deleted, which the API server would not notice."""
        if bind not in self._in_doubt or not _is_bound(bind, self._store):
            self._sink(BindRefused(bind.key, bind.uid))
        self._in_doubt.discard(bind)

    def _refused(self, write: Write, error: RefusedError, attempt: int) -> Retry | None:
        if attempt in (1, _MOST_REFUSALS):
            feasibility = "It will be tried again" if attempt == 1 else "Giving up"
            about = write.kind.title, write.key, error, feasibility
            log.warning("The cluster refused the status of %s %s: %s. %s", *about)
        if attempt >= _MOST_REFUSALS:
            return None
        self._failures[write.target] = attempt
        return Retry(4.0 ** (attempt - 1), 0)
