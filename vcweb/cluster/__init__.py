"""One Protocol for a cluster, and the process's own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from scheduler_core.errors import UnavailableError
from scheduler_core.objects.changes import Change
from scheduler_core.objects.writes import Store
from scheduler_core.reporting.report import Finding

Sink = Callable[[Change], None]


class Watch(Protocol):
    @property
    def current(self) -> bool:
        """Every kind has been listed, and none has lost contact since."""

    @property
    def cluster_time(self) -> float | None:
        """By the API server's clock. None until it has answered, or if it has no clock."""

    def stop(self) -> None: ...


class Survey(NamedTuple):
    """What this process lacks and does without, and what a move would leave behind."""

    missing_permissions: Sequence[str] = ()  # as in "patch jobs.batch.volcano.sh"
    warnings: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    for_node_lock: "Survey | None" = None  # what it lacks besides, if it is to take that lock


class Cluster(Store, Protocol):
    """Safe to use from any thread."""

    def watch(self, sink: Sink) -> Watch:
        """Report every watched kind to `sink`, from any thread: first a list, then changes."""

    def survey(self, *, scheduling: bool) -> Survey:
        """Ask what no watch shows. An observer's survey only reads."""


_connected: list[Cluster] = []


@contextmanager
def connected(cluster: Cluster) -> Iterator[None]:
    """Make `cluster` the one that pages and the API write to."""
    _connected.append(cluster)
    try:
        yield
    finally:
        _connected.pop()


def current_cluster() -> Cluster:
    if not _connected:
        raise UnavailableError("this process has no cluster; run `vcweb serve` or `vcweb demo`")
    return _connected[-1]
