"""Numbers, moments and durations as people's exports spell them.

One cell can be ambiguous where its column is not, so a `Spelling` is settled from all of them.
"""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from dateutil import parser

from scheduler_core.errors import InputError
from scheduler_core.objects.times import DURATION, parse_duration, to_seconds

_SPACES = str.maketrans("", "", " '’\u00a0\u202f")
_NUMBER = re.compile(r"[+-]?[0-9.,]*[0-9][0-9.,]*([eE][+-]?[0-9]{1,3})?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}([{mark}][0-9]{{3}})+") for mark in ".,"}
_OTHER = {".": ",", ",": "."}
_DAY_AND_MONTH = re.compile(r"([0-9]{1,2})([./-])([0-9]{1,2})\2 ?[0-9]{2,4}\b")
_PACKED_DATE = re.compile(
    r"(19|20)[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]([ T]?[0-2][0-9]([0-5][0-9]){1,2})?"
)
_SHORT_DATE = re.compile(r"([0-9]{2})[/-][0-9]{2}[/-]([0-9]{2})\b")
_DAYS = r"(?:([0-9]+)(?:-| days?,? ))?"
_CLOCK = re.compile(
    _DAYS + r"([0-9]+):([0-5]?[0-9](?:[.][0-9]+)?)(?::([0-5]?[0-9](?:[.,][0-9]+)?))?"
)
_GPUS = re.compile(r"(?:^|,)(?:gres[/:])?gpu(:[^=,:]+)?[=:]([0-9]+)(?=[,(]|$)", re.IGNORECASE)
_TRES = re.compile(r"[a-z][\w/:.-]*=.*", re.IGNORECASE)
_NO_DATE = datetime.min  # noqa: DTZ901
_MILLISECONDS_FROM = 1e11
_LATEST = 2**35


class Spelling:
    def __init__(
        self, delimiter: str, is_slurms: bool, cells: Iterable[str], moments: Sequence[str]
    ) -> None:
        self._is_slurms, self._as_printed = is_slurms, delimiter == "|"
        self._decimal_mark = _decimal_mark({each.translate(_SPACES) for each in cells})
        self._likely_mark = "," if delimiter == ";" else "."
        self._day_first = _day_first(moments)
        self._packed = all(map(_PACKED_DATE.fullmatch, moments))
        self.counts_seconds = not self._packed and 2 * sum(map(is_number, moments)) > len(moments)

    def number(self, text: str) -> float:
        bare = text.translate(_SPACES)
        if not _NUMBER.fullmatch(bare):
            raise InputError("is no number")
        mark = self._decimal_mark or self._likely_mark
        whole, _, fraction = bare.partition(mark)
        if _OTHER[mark] in whole:
            if not _GROUPED[_OTHER[mark]].fullmatch(whole):
                raise InputError(f"has another decimal mark than the {mark!r} of the other rows")
            if not self._decimal_mark:
                raise InputError("may have a decimal mark or a thousands separator; save it bare")
        with suppress(ValueError):
            number = float(f"{whole.replace(_OTHER[mark], '')}{'.' * bool(fraction)}{fraction}")
            if 0 <= number < math.inf:
                return number
        raise InputError("is no number of 0 or more")

    def moment(self, text: str, unit: float) -> float:
        """A date without a zone is in UTC."""
        if self.counts_seconds:
            seconds = self.number(text)
            seconds *= 1e-3 if seconds >= _MILLISECONDS_FROM else unit
        elif is_number(text) and not self._packed:
            raise InputError("is a number, where the other rows have dates")
        else:
            seconds = to_seconds(self._date(text))
        if not 0 <= seconds < _LATEST:
            raise InputError("is before 1970, or too far ahead")
        return seconds

    def duration(self, text: str, unit: float) -> float:
        if clock := _CLOCK.fullmatch(text):
            days, *parts = (float((each or "0").replace(",", ".")) for each in clock.groups())
            if not clock[4] and not clock[1]:
                if not self._as_printed:
                    raise InputError("may be hours:minutes or minutes:seconds; write H:MM:SS")
                parts = [0, *parts[:2]]
            return days * 86400 + parts[0] * 3600 + parts[1] * 60 + parts[2]
        if DURATION.fullmatch(joined := text.replace(" ", "")):
            return parse_duration(joined)
        if not is_number(text):
            raise InputError("is no duration; write seconds, H:MM:SS or 1h30m")
        return self.number(text) * unit

    def gpus(self, text: str) -> int:
        """A count, or Slurm's list of resources, whose untyped total covers the typed ones."""
        if found := _GPUS.findall(text):
            untyped = [number for kind, number in found if not kind]
            return sum(map(int, untyped[:1] or (number for _, number in found)))
        if _TRES.fullmatch(text) or (self._is_slurms and not text):
            return 0
        if not (number := self.number(text)).is_integer():
            raise InputError("is no whole number of GPUs")
        return int(number)

    def _date(self, text: str) -> datetime:
        if self._packed:
            text = re.sub(r"(?<=^[0-9]{8})[ T]?(?=[0-9])", "T", text)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        text = re.sub(r"(GMT|UTC)(?=[+-])", "", text)  # or dateutil turns the offset round
        day_first = self._day_first if _DAY_AND_MONTH.match(text) else False
        with suppress(ValueError, OverflowError):
            date = parser.parse(text, default=_NO_DATE, dayfirst=day_first, tzinfos=_zone)
            if date.year != _NO_DATE.year:
                return date
        raise InputError("is no date; write one such as 2027-01-15 08:00:00, with +01:00 as a zone")


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.translate(_SPACES))) and not _DAY_AND_MONTH.match(text)


def _zone(name: str | None, offset: int | None) -> int | None:
    if (name and offset is None) or abs(offset or 0) >= 86400:
        raise ValueError(name)  # most abbreviations stand for several zones
    return offset


def _decimal_mark(cells: set[str]) -> str | None:
    """By the majority of the numbers that can be read only one way."""
    votes = dict.fromkeys(".,", 0)
    for cell in filter(is_number, cells):
        if marks := [sign for sign in cell if sign in votes]:
            if not _GROUPED[marks[-1]].fullmatch(cell):
                votes[marks[-1]] += 1
            elif marks[1:]:
                votes[_OTHER[marks[-1]]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _day_first(moments: Sequence[str]) -> bool:
    short = [each.groups() for each in map(_SHORT_DATE.match, moments) if each]
    if len({first for first, _ in short}) < len({last for _, last in short}):
        raise InputError("its dates may have the year first or last; save them as YYYY-MM-DD")
    found = {each.groups() for each in map(_DAY_AND_MONTH.match, moments) if each}
    days, months = (any(int(each[place]) > 12 for each in found) for place in (0, 2))
    if days and months:
        raise InputError(
            "some dates have the day first and some the month; save them as YYYY-MM-DD"
        )
    if days or months:
        return days
    # With points the day is always first, and within one day the order changes no wait.
    if len(found) > 1 and any(sign != "." for _, sign, _ in found):
        raise InputError("its dates may have the day or the month first; save them as YYYY-MM-DD")
    return True
