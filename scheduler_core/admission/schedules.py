"""A CronJob's schedule, as Volcano reads it, and the times at which it is due."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple, Protocol

from cronsim import CronSim

from scheduler_core.errors import InputError
from scheduler_core.objects.times import parse_duration

LONGEST_SCHEDULE = 1000
_LONGEST_INTERVAL_S = 100 * 365 * 86400
_DAY_S = 86400
_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_DESCRIPTORS = {
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@hourly": "0 * * * *",
}
_TERM = re.compile(r"(?:[*?]|(\w{1,9})(?:-(\w{1,9}))?)(?:/([0-9]{1,9}))?", re.ASCII)


class _Field(NamedTuple):
    title: str
    least: int
    most: int
    names: tuple[str, ...] = ()


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day", 1, 31),
    _Field("month", 1, 12, _MONTHS),
    _Field("weekday", 0, 6, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)


class Schedule(Protocol):
    """`since` is the last run's due time, or else the CronJob's creation."""

    def latest(self, since: float, now: float) -> float | None:
        """The last due time after `since` that has come."""

    def following(self, since: float, moment: float) -> float:
        """The first due time after both, or infinity."""


@dataclass(frozen=True)
class Interval:
    """`@every`: due so many seconds after the last run."""

    seconds: int

    def latest(self, since: float, now: float) -> float | None:
        passed = (now - since) // self.seconds
        return since + passed * self.seconds if passed >= 1 else None

    def following(self, since: float, moment: float) -> float:
        return (self.latest(since, moment) or since) + self.seconds


@dataclass(frozen=True)
class Calendar:
    """Five fields, on a time zone's clock. A skipped time never comes, a repeated one twice."""

    expression: str  # each field is * or a list of numbers; empty if no date matches
    zone: tzinfo

    def latest(self, since: float, now: float) -> float | None:
        due = max(self._near(now, backwards=True), default=-math.inf)
        return due if due > since else None

    def following(self, since: float, moment: float) -> float:
        return min(self._near(max(since, moment), backwards=False), default=math.inf)

    def _near(self, moment: float, *, backwards: bool) -> Iterator[float]:
        """Some due times on one side of `moment`, with the nearest among them."""
        if not self.expression:
            return
        # Around a change of the clocks, their readings are not in the order of time.
        around = (datetime.fromtimestamp(moment + days * _DAY_S, self.zone) for days in (-1, 1))
        before, after = (each.utcoffset() or timedelta() for each in around)
        margin = abs(before - after) + timedelta(seconds=1)
        clock = datetime.fromtimestamp(moment, self.zone).replace(tzinfo=None)
        start = clock + margin if backwards else clock - margin
        for reading in CronSim(self.expression, start, reverse=backwards):
            found = [due for due in self._moments(reading) if (due <= moment) == backwards]
            yield from found
            if found and abs(reading - clock) >= margin:
                return

    def _moments(self, reading: datetime) -> set[float]:
        """When the zone's clocks show `reading`."""
        both = {reading.replace(tzinfo=self.zone, fold=fold).timestamp() for fold in (0, 1)}
        return {
            each
            for each in both
            if datetime.fromtimestamp(each, self.zone).replace(tzinfo=None) == reading
        }


def read_schedule(text: str, zone: tzinfo = UTC) -> Schedule:
    text = text.strip()
    if len(text) > LONGEST_SCHEDULE:
        raise InputError(f"it is longer than {LONGEST_SCHEDULE:,} characters; use ranges")
    if "TZ" in text:
        raise InputError("it names a time zone; move that to spec.timeZone")
    if text.startswith("@every "):
        seconds = parse_duration(text.removeprefix("@every ").strip())
        return Interval(int(min(max(seconds, 1), _LONGEST_INTERVAL_S)))
    if text.startswith("@") and text not in _DESCRIPTORS:
        raise InputError(
            f"{text[:30]!r} is not known; use @every 1h30m or {', '.join(_DESCRIPTORS)}"
        )
    words = _DESCRIPTORS.get(text, text).split()
    if len(words) != len(_FIELDS):
        raise InputError(
            f"it has {len(words)} fields; give minute, hour, day, month and weekday, "
            'as in "30 2 * * 1-5"'
        )
    minutes, hours, days, months, weekdays = map(_values, words, _FIELDS)
    longest_month = max(_DAYS_IN_MONTH[month - 1] for month in months or [1])
    if days and days[0] > longest_month:
        if not weekdays:
            return Calendar("", zone)
        days = None  # a date needs to match only one of the two
    fields = (minutes, hours, days, months, weekdays)
    return Calendar(" ".join(",".join(map(str, each or "*")) for each in fields), zone)


def _values(word: str, field: _Field) -> list[int] | None:
    """The field's values in order, or None if it has a star, which stands for all."""
    values: set[int] = set()
    has_star = False
    for term in [each for each in word.split(",") if each] or [word]:
        if not (match := _TERM.fullmatch(term)):
            raise InputError(f"{term[:30]!r} is no {field.title}; write *, 5, 1-5, */15 or 1,3")
        first, last, step = match[1], match[2], int(match[3] or 1)
        low = _number(first, field) if first else field.least
        high = low if first and not match[3] else field.most
        high = _number(last, field) if last else high
        if low > high or not step:
            raise InputError(f"{term!r} names no {field.title}; go upwards, in steps of 1 or more")
        has_star |= not first and step == 1
        values.update(range(low, high + 1, step))
    return None if has_star else sorted(values)


def _number(text: str, field: _Field) -> int:
    if text.lower() in field.names:
        return field.least + field.names.index(text.lower())
    if not text.isdecimal() or not field.least <= int(text) <= field.most:
        names = f", or {field.names[0]} to {field.names[-1]}" if field.names else ""
        raise InputError(f"{text!r} is no {field.title}; use {field.least} to {field.most}{names}")
    return int(text)
