"""The cluster's own bars, one per resource. They are plain HTML, sized in percent."""

from typing import NamedTuple

from vcweb.answers.resources import resources_of
from vcweb.mirror.models import ClusterStatus

_IDLE = {
    "unusable": ("Unusable", "On nodes that are cordoned or not ready."),
    "held": (
        "Held for a gang",
        "Kept for one that gathers, or awaits victims, volumes or a stage.",
    ),
    "guaranteed": ("Held by guarantees", "Kept for queues that do not use their guarantee."),
    "blocked": ("Blocked by quota", "Jobs want it, and their queue's limit or the budget says no."),
    "fragmented": (
        "Fragmented",
        "Jobs want it, and it is in the wrong pieces or on the wrong nodes.",
    ),
    "unwanted": ("Unwanted", "No job that is ready to be placed asks for it."),
}


class Segment(NamedTuple):
    name: str
    number: float
    percent: float

    @property
    def style(self) -> str:
        return self.name.lower().replace(" ", "-")


class Meter(NamedTuple):
    resource: str
    segments: list[Segment]
    ticks: list[Segment]
    whole: float


def usage_meters(status: ClusterStatus) -> list[Meter]:
    totals = status.totals
    parts = {
        "Allocated": totals.allocated,
        "Other schedulers": totals.other_schedulers,
        "Free": totals.free,
        "Unusable": totals.unusable,
    }
    meters = []
    for resource in resources_of(status):
        numbers = {name: part.get(resource, 0) for name, part in parts.items()}
        segments = _segments(numbers, sum(numbers.values()))
        meters.append(Meter(resource, segments, [], totals.allocatable.get(resource, 0)))
    return meters


def admission_meters(status: ClusterStatus) -> list[Meter]:
    overcommit = status.overcommit
    meters = []
    for resource in resources_of(status):
        taken = {
            "Used": overcommit.used.get(resource, 0),
            "Inqueue": overcommit.inqueue.get(resource, 0),
        }
        ticks = {"Cluster": status.totals.allocatable.get(resource, 0)}
        if overcommit.factor:
            ticks["Budget"] = overcommit.budget.get(resource, 0)
        end = max(sum(taken.values()), *ticks.values())
        left = max(ticks.get("Budget", 0) - sum(taken.values()), 0)
        meters.append(Meter(resource, _segments(taken, end), _segments(ticks, end), left))
    return meters


def idle_meter(status: ClusterStatus, resource: str) -> tuple[float, list[tuple[Segment, str]]]:
    """All that is idle, and its parts with what each means."""
    parts = status.idle.get(resource, {})
    whole = sum(parts.values())
    numbers = {name: parts.get(reason, 0) for reason, (name, _) in _IDLE.items()}
    return whole, list(
        zip(_segments(numbers, whole), (why for _, why in _IDLE.values()), strict=True)
    )


def _segments(numbers: dict[str, float], end: float) -> list[Segment]:
    return [Segment(name, n, round(100 * n / (end or 1), 2)) for name, n in numbers.items()]
