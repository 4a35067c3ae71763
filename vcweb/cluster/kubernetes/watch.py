"""List, then watch, for ever. A broken watch resumes from its last version, as client-go's do."""

import logging
import random
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
import urllib3

from scheduler_core.errors import ClusterError, NotFoundError, RefusedError, UnavailableError
from scheduler_core.objects.changes import Change, Gone, Listed, Put, Resumed
from scheduler_core.objects.kinds import OPTIONAL, WATCHED, Kind, Record, read
from scheduler_core.objects.wire import Wire, decode
from vcweb.cluster import Sink
from vcweb.cluster.kubernetes.connection import (
    Connection,
    ExpiredError,
    Query,
    error_for,
)
from vcweb.cluster.kubernetes.lists import Header, list_records, version_to_read, watched
from vcweb.cluster.kubernetes.versions import Versions, WentBackError

log = logging.getLogger(__name__)

# A silently dropped connection is noticed after this and the margin. Binds rest on these two.
_WATCH_S = {Kind.POD: 10, Kind.NODE: 10}
_OTHERS_WATCH_S = 45
_MARGIN_S = 5
_CATCH_UP_S = 1  # nothing marks the end of what was missed, and the server sends that first
_LONGEST_PAUSE_S = 10.0
_ASK_AGAIN_S = 10.0  # for an optional kind that the cluster lacks or withholds
_ABSENT_OR_FORBIDDEN = (NotFoundError, RefusedError)


class _Event(Wire, frozen=True):
    type: str
    object: msgspec.Raw


class _Failure(Wire, frozen=True):
    code: int = 500
    message: str = ""


class Reflector:
    """Follows one kind."""

    def __init__(self, connection: Connection, kind: Kind, sink: Sink) -> None:
        self._is_current = False
        self._catching_up = threading.RLock()
        self._is_absent = False
        self._connection = connection
        self._kind = kind
        self._sink = sink
        self._version: str | None = None  # to resume from; None if it must list
        self._must_catch_up = False
        self._versions = Versions(connection, kind)
        self._unreadable: set[str] = set()  # the keys that have been logged
        self._stopping = threading.Event()
        self._reply: urllib3.BaseHTTPResponse | None = None

    @property
    def current(self) -> bool:
        """Whether the sink has had all that came before. It waits while a list is handed over."""
        if self._is_current:
            return True
        with self._catching_up:
            return self._is_current

    def run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            began = time.monotonic()
            try:
                self._follow_until_stopped()
            except Exception as error:
                if self._kind in OPTIONAL and isinstance(error, _ABSENT_OR_FORBIDDEN):
                    self._do_without()
                    pause = _ASK_AGAIN_S
                    continue
                self._lose_sight(error)
                lasted = time.monotonic() - began > _LONGEST_PAUSE_S
                pause = min(
                    0.1 if lasted else 0.1 + pause * random.uniform(1.5, 2), _LONGEST_PAUSE_S
                )
                pause += error.retry_after if isinstance(error, UnavailableError) else 0

    def stop(self) -> None:
        self._stopping.set()
        if reply := self._reply:
            with suppress(OSError, RuntimeError, ValueError):  # it has just ended by itself
                reply.shutdown()

    def follow(self, version: str, seconds: int = 0) -> str:
        """Pass events on until the server ends the watch. Returns the version to resume from."""
        seconds = seconds or _WATCH_S.get(self._kind, _OTHERS_WATCH_S)
        path, selector = watched(self._kind, self._versions.api_version)
        query: Query = {
            **selector,
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        with self._connection.stream(path, query, seconds + _MARGIN_S) as reply:
            self._reply = reply
            for line in _lines(reply.stream(None)):
                version = self._version = self._pass_on(decode(line, _Event))
        return version

    def _follow_until_stopped(self) -> None:
        is_fresh, version = self._version is None, self._version or self._list()
        if self._must_catch_up:
            version = self.follow(version, _CATCH_UP_S)
            self._versions.check(version)
            self._must_catch_up = False
            self._catch_up_with(Resumed(self._kind))
        if is_fresh and self._kind in OPTIONAL:
            self._follow_at_first(version)
            version = self._version or version
        while not self._stopping.is_set():
            opened, before, version = time.monotonic(), version, self.follow(version)
            if version == before and not self._stopping.is_set():
                if time.monotonic() - opened < 1:
                    raise UnavailableError("the watch ended as soon as it began")
                self._versions.check(version)

    def _follow_at_first(self, version: str) -> None:
        """The first watch after a list. If it is asked to wait a second, the list stays good.

        The API server builds a kind's cache when the kind is first used, and puts watches off
        until then. That must not keep every job waiting.
        """
        try:
            self.follow(version)
        except UnavailableError as error:
            if not 0 < error.retry_after <= _CATCH_UP_S:
                raise
            self._stopping.wait(error.retry_after)

    def _list(self) -> str:
        served_as = self._versions.api_version = version_to_read(self._connection, self._kind)
        records, version = list_records(self._connection, self._kind, served_as)
        self._unreadable &= {record.key for record in records}
        for record in records:
            self._log_problem(record)
        self._versions.note_list(records)
        self._catch_up_with(Listed(self._kind, records))
        self._version, self._is_absent = version, False
        return version

    def _catch_up_with(self, change: Change) -> None:
        """Current only afterwards, or a session could decide without this change.

        Both are one step, or a session that the change wakes would give up until the next period.
        """
        with self._catching_up:
            self._sink(change)
            self._is_current = not self._must_catch_up

    def _pass_on(self, event: _Event) -> str:
        if event.type == "ERROR":
            failure = decode(event.object, _Failure)
            raise error_for(failure.code, failure.message)
        meta = decode(event.object, Header).metadata
        if event.type == "DELETED":
            self._unreadable.discard(meta.key)
            self._versions.note(meta, deleted=True)
            self._sink(Gone(self._kind, meta.key))
        elif event.type != "BOOKMARK":
            self._log_problem(record := read(self._kind, event.object))
            self._versions.note(meta, deleted=False)
            self._sink(Put(self._kind, record))
        return meta.resource_version

    def _log_problem(self, record: Record) -> None:
        if record.problem and record.key not in self._unreadable:
            self._unreadable.add(record.key)
            log.warning("%s %s cannot be read: %s", self._kind.title, record.key, record.problem)

    def _do_without(self) -> None:
        """An optional kind that cannot be listed has no objects; one that can is listed again."""
        self._must_catch_up = False
        if self._version is None and not self._is_absent:
            self._is_absent = True
            self._catch_up_with(Listed(self._kind, []))
        self._version, self._is_current = None, True

    def _lose_sight(self, error: Exception) -> None:
        self._is_current = False
        unforeseen, went_back = (
            not isinstance(error, ClusterError),
            isinstance(error, WentBackError),
        )
        has_expired = isinstance(error, ExpiredError)
        if has_expired or unforeseen:
            self._version = None
        self._must_catch_up |= went_back or self._version is not None
        if (went_back or not has_expired) and not self._stopping.is_set():
            log.warning("Lost sight of %s: %s", self._kind.plural, error, exc_info=unforeseen)


class Reflectors:
    """Follows these kinds, each on a thread of its own."""

    def __init__(self, connection: Connection, sink: Sink, kinds: Sequence[Kind] = WATCHED) -> None:
        self._connection = connection
        self._all = [Reflector(connection, kind, sink) for kind in kinds]
        for kind, follower in zip(kinds, self._all, strict=True):
            threading.Thread(target=follower.run, name=f"watch-{kind.plural}", daemon=True).start()

    @property
    def current(self) -> bool:
        return all(follower.current for follower in self._all)

    @property
    def cluster_time(self) -> float | None:
        return self._connection.cluster_time

    def stop(self) -> None:
        for follower in self._all:
            follower.stop()


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)
