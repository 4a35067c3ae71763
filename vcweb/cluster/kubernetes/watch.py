"""List, then watch, for ever. After any failure it lists again, so it cannot stay wrong."""

import logging
import random
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
import urllib3

from scheduler_core.errors import ClusterError, NotFoundError, RefusedError, UnavailableError
from scheduler_core.objects.changes import Gone, Listed, Put
from scheduler_core.objects.kinds import OPTIONAL, WATCHED, Kind, Record, read
from scheduler_core.objects.wire import Wire
from vcweb.cluster import Sink
from vcweb.cluster.kubernetes.connection import (
    Connection,
    ExpiredError,
    Query,
    error_for,
    path_of,
)

log = logging.getLogger(__name__)

PAGE_SIZE = 2000
# A silently dropped connection is noticed after this and the margin. Binds rest on these two.
_WATCH_S = {Kind.POD: 10, Kind.NODE: 10}
_OTHERS_WATCH_S = 45
_MARGIN_S = 5
_RELIST_S = 3600  # a watch from a version in the future, as after an etcd restore, is just silent
_LONGEST_PAUSE_S = 10.0
_ASK_AGAIN_S = 10.0  # for an optional kind that the cluster lacks or withholds
_NOT_TO_BE_HAD = (NotFoundError, RefusedError)


class _Meta(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(Wire, frozen=True):
    metadata: _Meta
    items: list[msgspec.Raw] | None = None


class _Event(Wire, frozen=True):
    type: str
    object: msgspec.Raw


class _Header(Wire, frozen=True):
    metadata: _Meta


class _Failure(Wire, frozen=True):
    code: int = 500
    message: str = ""


def pages(connection: Connection, kind: Kind) -> Iterator[_Page]:
    query: Query = {"limit": PAGE_SIZE}
    while True:
        page = msgspec.json.decode(connection.call("GET", path_of(kind), query=query), type=_Page)
        yield page
        if not page.metadata.next_page:
            return
        query = {"limit": PAGE_SIZE, "continue": page.metadata.next_page}


def list_records(connection: Connection, kind: Kind) -> tuple[list[Record], str]:
    """Every object of a kind, and the version of that list."""
    records, version = [], ""
    for page in pages(connection, kind):
        records += [read(kind, item) for item in page.items or ()]
        version = page.metadata.resource_version
    return records, version


class Follower:
    """Follows one kind."""

    def __init__(self, connection: Connection, kind: Kind, sink: Sink) -> None:
        self.current = False
        self._is_absent = False
        self._connection = connection
        self._kind = kind
        self._sink = sink
        self._stopping = threading.Event()
        self._reply: urllib3.BaseHTTPResponse | None = None

    def run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            began = time.monotonic()
            try:
                if (version := self.list()) is None:
                    pause = _ASK_AGAIN_S
                    continue
                relist_at = began + _RELIST_S * random.uniform(1, 1.5)
                while time.monotonic() < relist_at and not self._stopping.is_set():
                    opened, before, version = time.monotonic(), version, self.follow(version)
                    if version == before and time.monotonic() - opened < 1:
                        raise UnavailableError("the watch ended as soon as it began")
                pause = 0.0
            except Exception as error:
                if self._kind in OPTIONAL and isinstance(error, _NOT_TO_BE_HAD):
                    pause = _ASK_AGAIN_S  # it may be listed and not watched, or its CRD has gone
                    continue
                self.current = False
                lasted = time.monotonic() - began > _LONGEST_PAUSE_S
                pause = min(
                    0.1 if lasted else 0.1 + pause * random.uniform(1.5, 2), _LONGEST_PAUSE_S
                )
                pause += error.retry_after if isinstance(error, UnavailableError) else 0
                if not isinstance(error, ExpiredError) and not self._stopping.is_set():
                    unforeseen = not isinstance(error, ClusterError)
                    log.warning(
                        "Lost sight of %s: %s", self._kind.plural, error, exc_info=unforeseen
                    )

    def stop(self) -> None:
        self._stopping.set()
        if reply := self._reply:
            with suppress(OSError, RuntimeError, ValueError):  # it has just ended by itself
                reply.shutdown()

    def list(self) -> str | None:
        """Returns the version to watch from, or None if an optional kind is not to be had."""
        version: str | None
        try:
            records, version = list_records(self._connection, self._kind)
        except _NOT_TO_BE_HAD:
            if self._kind not in OPTIONAL:
                raise
            records, version = [], None
        if version is not None or not self._is_absent:
            self._sink(Listed(self._kind, records))
        self._is_absent = version is None
        self.current = True  # only now, or a session could decide without this list
        return version

    def follow(self, version: str) -> str:
        """Pass events on until the server ends the watch. Returns the version to resume from."""
        seconds = _WATCH_S.get(self._kind, _OTHERS_WATCH_S)
        query: Query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        with self._connection.stream(path_of(self._kind), query, seconds + _MARGIN_S) as reply:
            self._reply = reply
            for line in _lines(reply.stream(None)):
                event = msgspec.json.decode(line, type=_Event)
                if event.type == "ERROR":
                    failure = msgspec.json.decode(event.object, type=_Failure)
                    raise error_for(failure.code, failure.message)
                meta = msgspec.json.decode(event.object, type=_Header).metadata
                version = meta.resource_version
                if event.type == "DELETED":
                    self._sink(Gone(self._kind, f"{meta.namespace}/{meta.name}".lstrip("/")))
                elif event.type != "BOOKMARK":
                    self._sink(Put(self._kind, read(self._kind, event.object)))
        return version


class Followers:
    def __init__(self, connection: Connection, sink: Sink) -> None:
        self._all = [Follower(connection, kind, sink) for kind in WATCHED]
        for kind, follower in zip(WATCHED, self._all, strict=True):
            threading.Thread(target=follower.run, name=f"watch-{kind.plural}", daemon=True).start()

    @property
    def current(self) -> bool:
        return all(follower.current for follower in self._all)

    def stop(self) -> None:
        for follower in self._all:
            follower.stop()


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)
