"""Where pages and the API get a copy of the leader's state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from scheduler_core.errors import UnavailableError


class Snapshot(NamedTuple):
    data: bytes
    at: float


_sources: list[Callable[[], Snapshot]] = []


@contextmanager
def snapshots_from(source: Callable[[], Snapshot]) -> Iterator[None]:
    _sources.append(source)
    try:
        yield
    finally:
        _sources.remove(source)


def current_snapshot() -> Snapshot:
    if not _sources:
        raise UnavailableError("this process runs no sessions")
    return _sources[-1]()
