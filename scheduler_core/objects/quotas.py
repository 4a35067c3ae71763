"""A queue's quotas: the namespaces that may use it, each owner's capability, and its budget.

Each is an annotation of the Queue. One that cannot be read is never taken for "no limit".
"""

import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import Amounts, check_names, is_resource, read_amounts
from scheduler_core.objects.budget import OnceSpent, Period, QueueBudget
from scheduler_core.objects.quantity import GPU, PODS
from scheduler_core.objects.wire import Json, decode

E = TypeVar("E", bound=StrEnum)

NAMESPACES_KEY = "vcweb/namespaces"
OWNER_CAPABILITY_KEY = "vcweb/owner-capability"
BUDGET_KEY = "vcweb/budget"
OWNER_LABEL = "vcweb/owner"  # unless a setting names another
MOST_NAMESPACES = 1000
_MOST_HOURS = 1e12
_LONGEST_QUOTE = 120
_NAME_OR_GLOB = re.compile(r"([a-z0-9*?-]|\[!?[a-z0-9-]{1,40}\]){1,63}")
_HOURS = re.compile(r"[0-9]{1,13}(\.[0-9]{1,20})?(e[+-]?[0-9]{1,2})?")


class Quotas(msgspec.Struct, frozen=True):
    """One queue's own settings. Its ancestors' bind it too."""

    namespaces: tuple[str, ...] = ()  # names and globs. With none, it is open to all
    owner_capability: Amounts = {}
    budget: QueueBudget | None = None
    problem: str = ""  # the setting that cannot be read

    def lists(self, namespace: str) -> bool:
        """Whether this queue's own list lets the namespace in."""
        if not self.namespaces or namespace in self.namespaces:
            return True
        return any(fnmatchcase(namespace, pattern) for pattern in self.namespaces)


NO_QUOTAS = Quotas()


def read_namespaces(text: str) -> tuple[str, ...]:
    """Names or globs, separated by commas or white space."""
    names = tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
    if not names:
        raise InputError("it names no namespace; list some, or remove it to let all in")
    if len(names) > MOST_NAMESPACES:
        raise InputError(f"list {MOST_NAMESPACES:,} namespaces at most; use globs such as team-*")
    for name in names:
        if not _NAME_OR_GLOB.fullmatch(name):
            raise InputError(f"{name[:70]!r} is no name or glob; write a list such as ml, team-*")
    return names


def read_owner_capability(text: str) -> Amounts:
    """A JSON map like a queue's `capability`, in which 0 always means 0."""
    quantities = _json_map(text, f'{{"{GPU}": "8"}}')
    _check_resources(quantities)
    try:
        return read_amounts(quantities, "", zeros=True)
    except InputError as error:
        raise InputError(str(error).removeprefix(".")) from None


def read_budget(text: str) -> QueueBudget:
    """JSON with `hours` by resource, and optionally `period` and `then`."""
    example = f'{{"hours": {{"{GPU}": 5000}}, "period": "month", "then": "borrow"}}'
    given = _json_map(text, example)
    if strays := sorted(given.keys() - {"hours", "period", "then"}):
        raise InputError(f"it has no field {strays[0][:40]!r}; use hours, period and then")
    hours = given.get("hours")
    if not hours or not isinstance(hours, dict):
        raise InputError(f"it needs hours for a resource, as in {example}")
    _check_resources(hours)
    if PODS in hours:
        raise InputError("hours of pods are not counted; name cpu, memory or a device")
    return QueueBudget(
        {name: read_hours(name, value) for name, value in hours.items()},
        _one_of(Period, "period", given.get("period", Period.MONTH)),
        _one_of(OnceSpent, "then", given.get("then", OnceSpent.BORROW)),
    )


# By annotation: the field of `Quotas` and of the API, and how it is read.
SETTINGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    NAMESPACES_KEY: ("namespaces", read_namespaces),
    OWNER_CAPABILITY_KEY: ("owner_capability", read_owner_capability),
    BUDGET_KEY: ("budget", read_budget),
}


def read_quotas(annotations: Mapping[str, str]) -> Quotas:
    """The settings that can be read, and a problem that quotes one that cannot."""
    fields: dict[str, Any] = {}
    for key, (field, read) in SETTINGS.items():
        if (text := annotations.get(key)) is not None:
            try:
                fields[field] = read(text)
            except InputError as error:
                quoted = text[:_LONGEST_QUOTE] + "…" * (len(text) > _LONGEST_QUOTE)
                fields["problem"] = f"its annotation {key} is {quoted!r}: {error}"
    return Quotas(**fields) if fields else NO_QUOTAS


def _json_map(text: str, example: str) -> Json:
    try:
        return decode(text.encode(), dict)
    except msgspec.DecodeError:
        raise InputError(f"it is no JSON object; write one such as {example}") from None


def _check_resources(names: Json) -> None:
    check_names(names, "it")
    for name in names:
        if not is_resource(name) or name != name.strip():
            raise InputError(f"{name[:64]!r} is not a resource name; use one such as cpu or {GPU}")


def read_hours(name: str, value: object) -> float:
    """One resource's hours in a budget."""
    text = str(value).strip()
    if not _HOURS.fullmatch(text) or float(text) > _MOST_HOURS:
        raise InputError(f"{name}: {text[:40]!r} is no number of hours; write one such as 5000")
    return float(text)


def _one_of(choices: type[E], field: str, value: object) -> E:
    try:
        return choices(str(value).strip().lower())
    except ValueError:
        *first, last = choices
        raise InputError(
            f"{field} is {str(value)[:40]!r}; write {', '.join(first)} or {last}"
        ) from None
