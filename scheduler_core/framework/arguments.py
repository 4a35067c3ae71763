"""Typed access to an action's or a plugin's arguments. Whatever is never asked for is unknown."""

import re
from collections.abc import Mapping

from scheduler_core.admission.names import is_qualified_name
from scheduler_core.errors import InputError
from scheduler_core.objects.times import parse_duration

_BOOLEANS = {"true": True, "false": False}


class Arguments:
    """The arguments of one action or plugin. A value of the wrong type is an `InputError`."""

    def __init__(self, owner: str, given: Mapping[str, object], *, hierarchy: bool = False) -> None:
        self.owner = owner
        self.hierarchy = hierarchy  # the flag enableHierarchy, which stands beside the arguments
        self.unread = dict(given)
        self.warnings: list[str] = []
        self.sections: list[Arguments] = []

    def raw(self, name: str, default: object) -> object:
        """The value as it was given."""
        return self.unread.pop(name, default)

    def integer(self, name: str, default: int) -> int:
        """A whole number."""
        value = self.raw(name, default)
        if match := re.fullmatch(r"\s*([+-]?[0-9]{1,6})(\.0*)?\s*", str(value)):
            return int(match[1])
        raise self.wrong(name, value, "a whole number below a million")

    def number(self, name: str, default: float) -> float:
        """A number of 0 or more, which may have a fraction."""
        value = self.raw(name, default)
        if not re.fullmatch(r"\s*[0-9]{1,6}(\.[0-9]*)?\s*", str(value)):
            raise self.wrong(name, value, "a number from 0 to a million")
        return float(str(value))

    def section(self, name: str) -> "Arguments":
        """The arguments that are nested under a name."""
        value = self.raw(name, None) or {}
        if not isinstance(value, dict):
            raise self.wrong(name, value, "a mapping, with each entry as 'key: value'")
        self.sections.append(Arguments(f"{self.owner}: {name}", {str(k): value[k] for k in value}))
        return self.sections[-1]

    def boolean(self, name: str, *, default: bool) -> bool:
        """True or false, in any case."""
        value = self.raw(name, default)
        if (meaning := _BOOLEANS.get(str(value).strip().lower())) is None:
            raise self.wrong(name, value, "true or false")
        return meaning

    def names(self, name: str) -> list[str]:
        """Names that are separated by commas."""
        value = self.raw(name, "")
        if not isinstance(value, str):
            raise self.wrong(name, value, "one string of names separated by commas")
        return [part.strip() for part in value.split(",") if part.strip()]

    def duration(self, name: str, default: float) -> float:
        """A duration such as `30m`, in seconds."""
        value = self.raw(name, None)
        try:
            return default if value is None else parse_duration(value)
        except InputError:
            raise self.wrong(name, value, "a duration such as 30m or 48h") from None

    def half_life(self) -> float:
        """The argument `usage-half-life`, in seconds, or 0 for none."""
        seconds = self.duration("usage-half-life", 0.0)
        if 0 < seconds < 60:
            raise self.wrong("usage-half-life", f"{seconds:g}s", "1m or more, or 0s for none")
        return seconds

    def label_key(self, name: str) -> str:
        """The key of a label, or "" for none."""
        value = self.raw(name, None) or ""
        if not isinstance(value, str) or (value.strip() and not is_qualified_name(value.strip())):
            raise self.wrong(name, value, "the key of a label, such as nvidia.com/gpu.product")
        return value.strip()

    def wrong(self, name: str, value: object, expected: str) -> InputError:
        """The error for a value that is not what was `expected`."""
        return InputError(f"{self.owner}: {name} is {value!r}; write {expected}")
