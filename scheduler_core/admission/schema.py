"""Checks JSON against a short description of its fields, and collects every fault at once.

A description is a type, `[description]` for a list, `{field: description}` for an object, `Map`
for an object with free keys, `Open` for an object that may have more fields than are listed, a
`range` of integers, or a tuple of the allowed strings.
"""

from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple

_EXPECTED = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "a mapping of keys to values",
}
COUNT = range(2**31)


class Map(NamedTuple):
    values: Any


class Open(dict[str, Any]):
    """An object whose schema is Kubernetes', so a field that is not listed here is kept."""


_TYPES: dict[type, type] = {Map: dict, Open: dict, dict: dict, list: list, range: int, tuple: str}


@dataclass
class Findings:
    """Each is "FIELD: what is wrong; how to fix it"."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def error(self, path: str, message: str) -> None:
        # A field that was dropped for its type would otherwise be reported again as missing.
        if not any(each.startswith(f"{path}: ") for each in self.errors[-100:]):
            self.errors.append(f"{path}: {message}")

    def warn(self, path: str, message: str) -> None:
        self.warnings.append(f"{path}: {message}")


def conform(value: Any, description: Any, path: str, findings: Findings) -> Any:
    """`value` without its unknown and wrongly typed parts, or None if it is wrong as a whole."""
    if description is object:
        return value
    if type(value) is float and value.is_integer():
        value = int(value)  # as kubectl sends it
    expected = _type_of(description)
    if type(value) != expected:  # noqa: E721 (a bool is no int here)
        findings.error(
            path, f"{_brief(value)} is not {_EXPECTED[expected]}; {_fix(value, expected)}"
        )
        return None
    match description:
        case Map(values):
            return _present(
                {k: _field(v, values, f"{path}.{k}", findings) for k, v in value.items()}
            )
        case dict():
            return _object(value, description, path, findings)
        case list([item]):
            items = (conform(each, item, f"{path}[{i}]", findings) for i, each in enumerate(value))
            # An empty object keeps the place of a wrong one, so that later positions stay true.
            return [_type_of(item)() if each is None else each for each in items]
        case range() if value not in description:
            findings.error(
                path,
                f"{value} is out of range; use {description.start} to {description.stop - 1:,}",
            )
            return None
        case tuple() if value not in description:
            findings.error(path, f"{_brief(value)} is not known; {choose(value, description)}")
            return None
    return value


def choose(given: str, known: tuple[str, ...]) -> str:
    close = get_close_matches(given, known, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(filter(None, known))}"


def _object(value: dict[Any, Any], fields: dict[str, Any], path: str, findings: Findings) -> Any:
    kept = {}
    for name, item in value.items():
        inner = f"{path}.{name}".lstrip(".")
        if name in fields:
            kept[name] = _field(item, fields[name], inner, findings)
        else:
            close = get_close_matches(str(name), fields, n=1, cutoff=0.8)
            fix = f"did you mean {close[0]}?" if close else "check its spelling and indentation"
            if isinstance(fields, Open):
                kept[name] = item
                findings.warn(inner, f"unknown field, which is passed on to Kubernetes; {fix}")
            else:
                findings.warn(inner, f"unknown field, which is ignored; {fix}")
    return _present(kept)


def _field(value: Any, description: Any, path: str, findings: Findings) -> Any:
    return None if value is None else conform(value, description, path, findings)


def _present(fields: dict[Any, Any]) -> dict[str, Any]:
    return {str(name): value for name, value in fields.items() if value is not None}


def _type_of(description: Any) -> Any:
    if isinstance(description, type):
        return description
    return _TYPES[type(description)]


def _fix(value: object, expected: type) -> str:
    if expected is str and not isinstance(value, dict | list):
        return "put it in quotes"
    if expected in (int, bool) and isinstance(value, str):
        return "write it without quotes, units or separators"
    if expected is list and not isinstance(value, dict):
        return f"write [{_brief(value)}]"
    return "check its value and indentation"


def _brief(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return repr(value) if len(repr(value)) < 60 else f"{repr(value)[:40]}…"
