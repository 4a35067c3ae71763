"""Notices that a watch shows a cluster that has gone, as after etcd was restored from a backup.

Such a watch does not fail. It waits for a version that the store has yet to reach again.
"""

from collections.abc import Iterable

from scheduler_core.errors import NotFoundError, RefusedError
from scheduler_core.objects.kinds import Kind, Record
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.queue import Queue
from scheduler_core.objects.wire import decode
from vcweb.cluster.kubernetes.connection import Connection, ExpiredError, Query, path_of
from vcweb.cluster.kubernetes.lists import Header, Meta, watched

_FROM_THE_CACHE: Query = {"resourceVersion": "0", "fieldSelector": "metadata.name=-"}
_SAMPLED = (Kind.POD, Kind.QUEUE)  # the kinds that we may get one of, and that change often


class WentBackError(ExpiredError):
    """The store is behind what the watch has shown."""


class Versions:
    """Checks one kind's watch against the store, whenever it has been silent."""

    def __init__(self, connection: Connection, kind: Kind) -> None:
        self.api_version = kind.api_version
        self._connection = connection
        self._kind = kind
        self._sample: tuple[str, str] | None = None  # the key and version of the last to change
        self._mismatches = 0  # in a row
        self._went_back = False

    def note(self, meta: Meta, *, deleted: bool) -> None:
        self._mismatches = 0
        if not deleted:
            self._sample = meta.key, meta.resource_version
        elif self._sample and self._sample[0] == meta.key:
            self._sample = None

    def note_list(self, records: Iterable[Record]) -> None:
        """A list replaces all that the watch has shown. A stale one still fails the next check."""
        sampled = ((each.key, each.version) for each in records if isinstance(each, Pod | Queue))
        self._sample = max(sampled, key=lambda each: _order(each[1]), default=None)
        self._mismatches = int(self._went_back)

    def check(self, seen: str) -> None:
        """Raises a `WentBackError`, and goes on doing so while the server's cache is ahead."""
        versions = [seen, *([self._version("", _FROM_THE_CACHE)] if self._went_back else ())]
        stored = self._version("", {"limit": 1})
        is_behind = any(_order(each) > _order(stored) for each in versions)
        self._went_back = is_behind or self._misses_a_change()
        if self._went_back:
            raise WentBackError(
                "the cluster's versions went back, as when etcd is restored; "
                "restart the API servers, whose caches are out of date"
            )

    def _misses_a_change(self) -> bool:
        """Newer API servers answer lists from their cache too, but read one object from etcd."""
        if self._kind not in _SAMPLED or not (sample := self._sample):
            return False
        try:
            differs = self._version(sample[0], {}) != sample[1]
        except NotFoundError:
            differs = True
        except RefusedError:
            return False
        self._mismatches = self._mismatches + 1 if differs else 0
        return self._mismatches > 1  # the first time, its event may be on the way

    def _version(self, key: str, query: Query) -> str:
        kind = self._kind
        path, selector = (path_of(kind, key), {}) if key else watched(kind, self.api_version)
        reply = self._connection.call("GET", path, query={**query, **selector})
        return decode(reply, Header).metadata.resource_version


def _order(version: str) -> tuple[int, str]:
    """Versions are decimal numbers."""
    return len(version), version
