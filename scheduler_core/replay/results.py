"""What came of a replay. Amounts are numbers of cores or devices."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec
import numpy as np

K = TypeVar("K", bound=Hashable)


class JobResult(msgspec.Struct, gc=False):
    """One job's."""

    queue: str
    size: float
    wait: float | None = None  # until its first start
    hours: float | None = None  # once it has finished
    not_running: float = 0.0  # its wait, and its waits after evictions
    lost_hours: float = 0.0
    model: str = ""  # of the GPUs that it last started on


class Spread(msgspec.Struct):
    mean: float = 0.0
    p50: float = 0.0
    p99: float = 0.0
    max: float = 0.0


class Summary(msgspec.Struct):
    jobs: int
    finished: int
    hours: float
    wait_s: Spread
    not_running_s: Spread | None = None  # None in a result that an earlier release stored
    lost_hours: float = 0.0

    @property
    def waited(self) -> Spread:
        """All the time that jobs were not running, as far as that is known."""
        return self.not_running_s or self.wait_s


class Curves(msgspec.Struct):
    allocated: list[float] = []
    deserved: list[float] = []


class Closeness(msgspec.Struct):
    """Of the jobs of several pods, as they first started."""

    gangs: int
    in_ideal_tier: float  # the part of them
    in_ideal_tier_by_hours: float
    racks_per_gang: float  # the mean number of lowest domains


class Result(msgspec.Struct):
    resource: str
    capacity: float
    overall: Summary
    by_queue: dict[str, Summary]
    by_size: dict[str, Summary]
    utilisation: float  # from the first submission to the last end
    evictions: int
    lost_hours: float
    never_started: dict[str, int]  # by cause
    moments: list[float]
    curves: dict[str, Curves]  # at those moments. Root's is the cluster's
    by_model: dict[str, Summary] = {}  # the jobs that started on each GPU model, or on "mixed"
    topology: Closeness | None = None  # where the network has domains


def summary(fates: Sequence[JobResult]) -> Summary:
    hours = [fate.hours for fate in fates if fate.hours is not None]
    return Summary(
        len(fates),
        len(hours),
        round(sum(hours), 6),
        spread_of([fate.wait for fate in fates if fate.wait is not None]),
        spread_of([fate.not_running for fate in fates if fate.wait is not None]),
        round(sum(fate.lost_hours for fate in fates), 6),
    )


def side_by_side(parts: Sequence[Mapping[str, Summary]]) -> dict[str, list[Summary]]:
    """Several replays' summaries, by key. Each may have had jobs on GPU models of its own."""
    keys = dict.fromkeys(key for part in parts for key in part)
    return {key: [part.get(key) or summary([]) for part in parts] for key in keys}


def spread_of(waits: Sequence[float]) -> Spread:
    figures = [np.mean(waits), *np.percentile(waits, [50, 99, 100])] if waits else []
    return Spread(*map(float, figures))


def summaries(fates: Iterable[tuple[K, JobResult]]) -> dict[K, Summary]:
    grouped: defaultdict[K, list[JobResult]] = defaultdict(list)
    for key, fate in fates:
        grouped[key].append(fate)
    return {key: summary(each) for key, each in grouped.items()}
