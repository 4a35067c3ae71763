"""Requests to the API server, as bytes in and bytes out.

The client supplies TLS settings and the pool for reads. Its generated APIs are not used:
building their models costs eight times the parsing, and their binds raise after succeeding.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http.client import responses
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from kubernetes.client.rest import RESTClientObject

from scheduler_core.errors import (
    ClusterError,
    ConflictError,
    InputError,
    NotFoundError,
    RefusedError,
    UnavailableError,
)
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.times import to_seconds
from scheduler_core.objects.wire import Json, decode, text_at
from vcweb.cluster.kubernetes.kubeconfig import Credentials, Kubeconfig
from vcweb.cluster.kubernetes.writing import Reply, Writer

Query = Mapping[str, str | int]

_CONNECT_S = 5
_READ_S = 30
_HURRIED_READ_S = 4  # one stalled request must not outlast the Lease's renew deadline
_POOL_SIZE = 64  # above watches plus senders, each of which may read


class ExpiredError(UnavailableError):
    """410: the version or page that was asked for is too old. List again."""


def path_of(kind: Kind, key: str = "", api_version: str = "") -> str:
    """An object's path. `NAMESPACE/` gives a namespace's collection, and no key the cluster's."""
    parts = key.partition("/") if kind.namespaced else ("", "", key.removeprefix("/"))
    namespace, _, name = (quote(part, safe="") for part in parts)
    root = f"/apis/{api_version or kind.api_version}" if "/" in kind.api_version else "/api/v1"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{kind.plural}/{name}".removesuffix("/")


class _Route(NamedTuple):
    """All that a request needs. It is replaced whole, so that reading it takes no lock."""

    source: Kubeconfig
    certificate: tuple[str | None, str | None]
    pool: urllib3.PoolManager
    writer: Writer
    headers: urllib3.HTTPHeaderDict  # for the pool
    lines: list[bytes]  # the same, for the writer
    good_until: float


class Connection:
    """Thread-safe. While its credentials cannot be had, every request is an `UnavailableError`."""

    def __init__(self, kubeconfig: Path | None) -> None:
        self._file = kubeconfig
        self._lock = threading.Lock()
        self._source = Kubeconfig(kubeconfig)
        self._route: _Route | None = None
        self._clock_offset: float | None = None

    @property
    def cluster_time(self) -> float | None:
        """By the API server's clock, to a second or so. None until it has answered a read."""
        return None if self._clock_offset is None else time.monotonic() + self._clock_offset

    @property
    def host(self) -> str:
        return self._source.host

    def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Query | None = None,
        content_type: str = "application/json",
        hurried: bool = False,
    ) -> bytes:
        hurried |= path.startswith(f"/apis/{Kind.LEASE.api_version}/")
        seconds = _HURRIED_READ_S if hurried else _READ_S
        path = _with_query(path, query)

        def send(route: _Route) -> Reply:
            if body is None:
                return _whole(self._dated(_open(route, method, path, seconds)))
            lines = [f"Content-Type: {content_type}".encode(), *route.lines]
            return route.writer.send(method, path, msgspec.json.encode(body), lines, seconds)

        with self._translated():
            return self._accepted(send, seconds if hurried else None).data

    @contextmanager
    def stream(self, path: str, query: Query, seconds: float) -> Iterator[urllib3.BaseHTTPResponse]:
        """A reply that is read as it comes, and may be silent for `seconds`."""
        opened: list[urllib3.BaseHTTPResponse] = []

        def send(route: _Route) -> Reply:
            reply = self._dated(_open(route, "GET", _with_query(path, query), seconds))
            opened.append(reply)
            return Reply(reply.status, b"", 0) if reply.status < 300 else _whole(reply)

        with self._translated():
            self._accepted(send, None)
            try:
                yield opened[-1]
            finally:
                opened[-1].close()
                opened[-1].release_conn()

    def _dated(self, reply: urllib3.BaseHTTPResponse) -> urllib3.BaseHTTPResponse:
        with suppress(ValueError):
            date = parsedate_to_datetime(reply.headers.get("Date", ""))
            self._clock_offset = to_seconds(date) - time.monotonic()
        return reply

    def _accepted(self, send: Callable[[_Route], Reply], patience: float | None) -> Reply:
        """`patience` is for a credential plugin, which otherwise has its own timeout."""
        if (reply := send(route := self._current_route(patience))).status == 401:
            self._read_again(route.source)
            reply = send(self._current_route(patience))
        if reply.status == 429 and b'"DisruptionBudget"' in reply.data:
            raise RefusedError(_message(reply))  # this is no throttling, and must not slow us down
        if reply.status >= 300:
            raise error_for(reply.status, _message(reply), reply.retry_after)
        return reply

    def _current_route(self, patience: float | None) -> _Route:
        """Tokens rotate, but asking for one costs a sixth as much as a whole bind."""
        route, source = self._route, self._source
        if not (route and route.source is source and time.monotonic() < route.good_until):
            credentials = source.credentials(patience)  # without the lock, since it may wait
            with self._lock:
                route = self._route = _route_for(source, credentials, self._route)
        return route

    def _read_again(self, refused: Kubeconfig) -> None:
        """A token file may have changed, or a plugin's credential have been revoked early."""
        with self._lock, suppress(InputError):
            if self._source is not refused:
                return  # another thread has done it
            # A file that is being rewritten may lack its user for a moment. Anonymous requests
            # get 403 and not 401, so it would never be read again.
            if not (fresh := Kubeconfig(self._file)).is_anonymous:
                self._source = fresh

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            hidden = error.__suppress_context__
            cause = error.__cause__ or (None if hidden else error.__context__) or error
            reason = getattr(cause, "strerror", None) or str(cause)
            raise UnavailableError(f"cannot reach the cluster at {self.host} ({reason})") from None


def error_for(status: int, message: str, retry_after: int = 0) -> ClusterError:
    match status:
        case 404:
            return NotFoundError(message)
        case 409:
            return ConflictError(message)
        case 410:
            return ExpiredError(message)
        case _ if status == 429 or status >= 500:
            return UnavailableError(message, retry_after)
    return RefusedError(message)


def _route_for(source: Kubeconfig, credentials: Credentials, last: _Route | None) -> _Route:
    """It keeps the last one's connections, unless they were made with another certificate."""
    if last and (last.source, last.certificate) == (source, credentials.certificate):
        pool, writer = last.pool, last.writer
    else:
        settings = source.settings_with(credentials)
        settings.retries = False
        settings.keep_alive = True
        settings.connection_pool_maxsize = _POOL_SIZE
        pool, writer = RESTClientObject(settings).pool_manager, Writer(settings, _CONNECT_S)
    headers, lines = urllib3.HTTPHeaderDict(), []
    for name, value in [*credentials.headers, ("User-Agent", "vcweb")]:
        headers.add(name, value.encode().decode("latin-1"))  # so that it is sent as UTF-8
        lines.append(f"{name}: {value}".encode())
    good_until = time.monotonic() + credentials.good_for_s
    return _Route(source, credentials.certificate, pool, writer, headers, lines, good_until)


def _open(route: _Route, method: str, path: str, seconds: float) -> urllib3.BaseHTTPResponse:
    return route.pool.urlopen(
        method,
        route.source.host + path,
        headers=route.headers,
        timeout=urllib3.Timeout(connect=_CONNECT_S, read=seconds),
        preload_content=False,
        redirect=False,
    )


def _with_query(path: str, query: Query | None) -> str:
    return f"{path}?{urlencode(query)}" if query else path


def _whole(reply: urllib3.BaseHTTPResponse) -> Reply:
    pause = reply.headers.get("Retry-After", "")
    return Reply(reply.status, reply.data, int(pause) if pause.isdecimal() else 0)


def _message(reply: Reply) -> str:
    with suppress(msgspec.DecodeError):
        if message := text_at(decode(reply.data, dict), "message"):
            return message
    return f"the cluster answered {reply.status} {responses.get(reply.status, '')}".rstrip()
