"""Requests to the API server, as bytes in and bytes out.

The client supplies credentials, TLS settings and the pool for reads. Its generated APIs are not
used: building their models costs eight times the parsing, and their binds raise after succeeding.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import responses
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

import msgspec
import urllib3
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from urllib3.util import parse_url

from scheduler_core.errors import (
    ClusterError,
    ConflictError,
    InputError,
    NotFoundError,
    RefusedError,
    UnavailableError,
)
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json, text_at
from vcweb.cluster.kubernetes.writing import Reply, Writer

Query = Mapping[str, str | int]

_CONNECT_S = 5
_READ_S = 30
_HURRIED_READ_S = 4  # one stalled request must not outlast the Lease's renew deadline
_TOKEN_KEPT_S = 5
_POOL_SIZE = 48  # above watches plus senders, each of which may read


class ExpiredError(UnavailableError):
    """410: the version or page that was asked for is too old. List again."""


def path_of(kind: Kind, key: str = "") -> str:
    """An object's path. `NAMESPACE/` gives a namespace's collection, and no key the cluster's."""
    namespace, _, name = (quote(part, safe="") for part in key.rpartition("/"))
    root = f"/apis/{kind.api_version}" if "/" in kind.api_version else "/api/v1"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{kind.plural}/{name}".removesuffix("/")


class Connection:
    def __init__(self, kubeconfig: Path | None) -> None:
        self._kubeconfig = kubeconfig
        self._lock = threading.Lock()
        self._load()

    def _load(self) -> None:
        settings = Configuration()
        try:
            in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ
            if in_a_pod and not self._kubeconfig:
                config.load_incluster_config(settings)
            else:
                file = str(self._kubeconfig) if self._kubeconfig else None
                config.load_kube_config(file, client_configuration=settings, persist_config=False)
            if (server := parse_url(settings.host)).scheme not in ("https", "http"):
                raise ValueError("its server does not start with https://")
            proxy = parse_url(settings.proxy or "")
        except Exception as error:  # the loader lets through whatever a malformed file causes
            source = self._kubeconfig or "the default kubeconfig"
            # A YAML error's later lines quote the file, which holds credentials.
            reason = str(error).partition("\n")[0].rstrip(".")
            raise InputError(
                f"cannot read credentials from {source} ({reason}); "
                "give a working file with --kubeconfig, or try `vcweb demo`"
            ) from None
        settings.retries = False
        settings.keep_alive = True
        settings.connection_pool_maxsize = _POOL_SIZE
        if proxy.auth and proxy.scheme in ("http", "https"):
            settings.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth))
        self.host: str = server._replace(auth=None).url.rstrip("/")
        self._settings = settings
        self._headers: dict[str, str] = {}
        self._headers_until = 0.0
        self._pool: urllib3.PoolManager = RESTClientObject(settings).pool_manager
        self._writer = Writer(settings, _CONNECT_S)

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

        def send() -> Reply:
            if body is None:
                return _whole(self._open(method, path, seconds))
            headers = {"Content-Type": content_type, **self._credentials()}
            return self._writer.send(method, path, msgspec.json.encode(body), headers, seconds)

        with self._translated():
            return self._accepted(send).data

    @contextmanager
    def stream(self, path: str, query: Query, seconds: float) -> Iterator[urllib3.BaseHTTPResponse]:
        """A reply that is read as it comes, and may be silent for `seconds`."""
        opened: list[urllib3.BaseHTTPResponse] = []

        def send() -> Reply:
            opened.append(reply := self._open("GET", _with_query(path, query), seconds))
            return Reply(reply.status, b"", 0) if reply.status < 300 else _whole(reply)

        with self._translated():
            self._accepted(send)
            try:
                yield opened[-1]
            finally:
                opened[-1].close()
                opened[-1].release_conn()

    def _open(self, method: str, path: str, seconds: float) -> urllib3.BaseHTTPResponse:
        return self._pool.urlopen(
            method,
            self.host + path,
            headers=self._credentials(),
            timeout=urllib3.Timeout(connect=_CONNECT_S, read=seconds),
            preload_content=False,
            redirect=False,
        )

    def _accepted(self, send: Callable[[], Reply]) -> Reply:
        if (reply := send()).status == 401:
            # The client never reloads a token file, or a certificate that a plugin issued.
            with self._lock, suppress(InputError):
                self._load()
            reply = send()
        if reply.status == 429 and b'"DisruptionBudget"' in reply.data:
            raise RefusedError(_message(reply))  # this is no throttling, and must not slow us down
        if reply.status >= 300:
            raise error_for(reply.status, _message(reply), reply.retry_after)
        return reply

    def _credentials(self) -> dict[str, str]:
        """Tokens rotate, but asking for one costs a sixth as much as a whole bind."""
        with self._lock:
            if (now := time.monotonic()) >= self._headers_until:
                given = self._settings.auth_settings().values()
                # A token file ends in a newline.
                self._headers = {h["key"]: h["value"].strip() for h in given}
                self._headers["User-Agent"] = "vcweb"
                self._headers_until = now + _TOKEN_KEPT_S
            return self._headers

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


def _with_query(path: str, query: Query | None) -> str:
    return f"{path}?{urlencode(query)}" if query else path


def _whole(reply: urllib3.BaseHTTPResponse) -> Reply:
    pause = reply.headers.get("Retry-After", "")
    return Reply(reply.status, reply.data, int(pause) if pause.isdecimal() else 0)


def _message(reply: Reply) -> str:
    with suppress(msgspec.DecodeError):
        if message := text_at(msgspec.json.decode(reply.data), "message"):
            return message
    return f"the cluster answered {reply.status} {responses.get(reply.status, '')}".rstrip()
