"""The last configuration that was accepted, kept in the cluster for a restart to fall back on."""

from collections.abc import Callable

from scheduler_core.errors import ClusterError, InputError, NotFoundError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import text_at
from scheduler_core.objects.writes import Store

LAST_GOOD_NAME = "vcweb-last-good-configuration"


class LastGood:
    """A ConfigMap beside the Lease. It stands in only for the source that it was read from."""

    def __init__(self, connect: Callable[[], Store], namespace: str, source: str) -> None:
        self._connect = connect
        self._key = f"{namespace}/{LAST_GOOD_NAME}"
        self._source = source

    def recall(self) -> bytes | None:
        try:
            data = self._connect().get(Kind.CONFIG_MAP, self._key).get("data")
        except (ClusterError, InputError):
            return None
        is_ours = text_at(data, "source") == self._source
        return text_at(data, "volcano-scheduler.conf").encode() if is_ours else None

    def remember(self, configuration: str) -> None:
        """May raise a `ClusterError`."""
        store = self._connect()
        data = {"source": self._source, "volcano-scheduler.conf": configuration}
        try:
            store.patch(Kind.CONFIG_MAP, self._key, {"data": data})
        except NotFoundError:
            store.create(Kind.CONFIG_MAP, Kind.CONFIG_MAP.document(self._key, data=data))
