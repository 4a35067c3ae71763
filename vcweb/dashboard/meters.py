"""The cluster's own bars, one per resource. They are plain HTML, sized in percent."""

from typing import NamedTuple

from vcweb.dashboard.standing import resources_of
from vcweb.mirror.models import ClusterStatus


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


def _segments(numbers: dict[str, float], end: float) -> list[Segment]:
    return [Segment(name, n, round(100 * n / (end or 1), 2)) for name, n in numbers.items()]
