"""Kubernetes timestamps and Go durations, as seconds."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from scheduler_core.errors import InputError

_SECONDS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_PART = r"([0-9]+(?:\.[0-9]+)?)(h|ms|m|s|us|µs|ns)"
_LONGEST_RUN_S = 10 * 365 * 86400
_LATEST_S = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
DURATION = re.compile(f"(?:{_PART})+")


def within_the_calendar(seconds: float) -> float:
    """From 1970 to 9000, where every time can be written, stored and shown in any time zone."""
    return seconds if 0 <= seconds <= _LATEST_S else _LATEST_S if seconds > 0 else 0.0


def to_seconds(moment: datetime | None) -> float:
    if moment is None:
        return 0.0
    return within_the_calendar(
        (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    )


@lru_cache(maxsize=64)  # a batch of writes shares its moment
def to_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(within_the_calendar(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def from_timestamp(text: str) -> float:
    """A time that cannot be read is long ago."""
    try:
        return to_seconds(datetime.fromisoformat(text))
    except ValueError:
        return 0.0


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 0), 60)
    return f"{minutes // 60}h{minutes % 60}m{rest}s"


def as_run_time(seconds: float) -> float:
    """0, which stands for unknown, for one that says nothing of use."""
    return float(seconds) if 0 < seconds <= _LONGEST_RUN_S else 0.0


def parse_duration(value: object) -> float:
    text = str(value)
    if not DURATION.fullmatch(text):
        raise InputError(f"{text!r} is not a duration; write one such as 45s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
