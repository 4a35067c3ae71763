"""Lists a kind's objects, a page at a time."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import msgspec

from scheduler_core.errors import NotFoundError
from scheduler_core.objects.kinds import API_VERSIONS, Kind, Record, read
from scheduler_core.objects.wire import Wire, decode
from vcweb.cluster.kubernetes.connection import Connection, Query, path_of
from vcweb.config.environment import discovery_config_map

PAGE_SIZE = 2000


class Meta(Wire, frozen=True):
    """What is needed of the metadata of an object, or of a list."""

    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}".lstrip("/")


class Header(Wire, frozen=True):
    metadata: Meta


class _Page(Header, frozen=True):
    items: list[msgspec.Raw] | None = None


class _Resource(Wire, frozen=True):
    name: str = ""


class _Resources(Wire, frozen=True):
    resources: tuple[_Resource, ...] = ()


def served_version(connection: Connection, kind: Kind) -> str:
    """The newest API version in which the cluster serves a kind, or nothing.

    Anyone may ask this. A list would not tell, since what a role omits is forbidden, served or not.
    """
    for version in API_VERSIONS[kind]:
        with suppress(NotFoundError):
            reply = connection.call("GET", f"/apis/{version}" if "/" in version else "/api/v1")
            if _Resource(kind.plural) in decode(reply, _Resources).resources:
                return version
    return ""


def version_to_read(connection: Connection, kind: Kind) -> str:
    """The cluster is asked only about a kind that has several. It may raise a `NotFoundError`."""
    if len(API_VERSIONS[kind]) == 1:
        return kind.api_version
    if version := served_version(connection, kind):
        return version
    raise NotFoundError(f"the cluster does not serve {kind.plural}")


def watched(kind: Kind, api_version: str = "") -> tuple[str, Query]:
    """The path and the query that list what is watched of a kind. Of ConfigMaps, that is one."""
    if kind is not Kind.CONFIG_MAP:
        return path_of(kind, api_version=api_version), {}
    namespace, _, name = discovery_config_map().partition("/")
    return path_of(kind, f"{namespace}/"), {"fieldSelector": f"metadata.name={name}"}


def pages(connection: Connection, path: str, selector: Query) -> Iterator[_Page]:
    """The server makes each page while the caller reads the one before."""

    def fetch(query: Query) -> _Page:
        query = {**selector, "limit": PAGE_SIZE, **query}
        return decode(connection.call("GET", path, query=query), _Page)

    page = fetch({})
    while token := page.metadata.next_page:
        coming = _in_the_background(partial(fetch, {"continue": token}))
        yield page
        page = coming.result()
    yield page


def _in_the_background(fetch: Callable[[], _Page]) -> Future[_Page]:
    """On a daemon thread. An executor's would keep the process from exiting until it is done."""
    future = Future[_Page]()

    def run() -> None:
        try:
            future.set_result(fetch())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="next-page", daemon=True).start()
    return future


def list_records(
    connection: Connection, kind: Kind, api_version: str = ""
) -> tuple[list[Record], str]:
    """Every watched object of a kind, and the version of that list."""
    records, version = [], ""
    for page in pages(connection, *watched(kind, api_version or version_to_read(connection, kind))):
        records += [read(kind, item) for item in page.items or ()]
        version = page.metadata.resource_version
    return records, version
