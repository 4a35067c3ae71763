"""The cluster's own bars, one per resource. They are plain HTML, sized in percent."""

from typing import NamedTuple

from scheduler_core.objects.units import noun
from scheduler_core.reporting.idle import PARTS_OF_CARDS, SHORT_OF
from vcweb.answers.resources import resources_in_total
from vcweb.mirror.models import ClusterStatus

_IDLE = {
    "unusable": ("Unusable", "On nodes that are cordoned or not ready."),
    "held": (
        "Held for a gang",
        "Kept for one that gathers, or awaits victims, volumes, devices or a stage.",
    ),
    PARTS_OF_CARDS: (
        "Fragmented: parts of cards",
        "Left over on shared cards. Only a slice that is small enough can use it.",
    ),
    "guaranteed": ("Held by guarantees", "Kept for queues that do not use their guarantee."),
    "blocked": (
        "Blocked by quota",
        "Jobs want it, and their queue is closed, or a limit or a budget says no.",
    ),
    "order": ("Behind an older job", "Jobs want it, and their queue is first in, first out."),
    "fragmented": (
        "Fragmented",
        "Jobs want it, and it is in the wrong pieces or on the wrong nodes.",
    ),
    "volcano": ("Not placed by Volcano", "Jobs want it, and vcweb would give it to them."),
    "budget": ("Reserved for others", "Jobs want it, and admitted ones have used up the budget."),
    "never": (
        "Of no use to waiting jobs",
        "They would not fit even if every usable node were empty.",
    ),
    "unwanted": ("Unwanted", "No job that is ready to be placed asks for it."),
}
_ALWAYS_SHOWN = ("unusable", "held", "guaranteed", "blocked", "fragmented", "unwanted")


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


def usage_meters(status: ClusterStatus, resources: list[str]) -> list[Meter]:
    totals = status.totals
    parts = {
        "Allocated": totals.allocated,
        "Other schedulers": totals.other_schedulers,
        "Free": totals.free,
        "Unusable": totals.unusable,
    }
    meters = []
    for resource in resources:
        numbers = {name: part.get(resource, 0) for name, part in parts.items()}
        segments = _segments(numbers, sum(numbers.values()))
        meters.append(Meter(resource, segments, [], totals.allocatable.get(resource, 0)))
    return meters


def admission_meters(status: ClusterStatus) -> list[Meter]:
    overcommit = status.overcommit
    meters = []
    for resource in resources_in_total(status):  # admission knows no GPU model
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
    reasons = [r for r in _IDLE | parts if parts.get(r) or r in _ALWAYS_SHOWN]
    words = [_words_for(reason) for reason in reasons]
    numbers = {name: parts.get(r, 0) for r, (name, _) in zip(reasons, words, strict=True)}
    return whole, list(zip(_segments(numbers, whole), (why for _, why in words), strict=True))


def _words_for(reason: str) -> tuple[str, str]:
    if reason in _IDLE:
        return _IDLE[reason]
    short = noun(reason.removeprefix(SHORT_OF))
    return f"Short of {short}", f"Jobs want it, and lack the {short} to go with it."


def _segments(numbers: dict[str, float], end: float) -> list[Segment]:
    return [Segment(name, n, round(100 * n / (end or 1), 2)) for name, n in numbers.items()]
