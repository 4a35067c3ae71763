"""How two versions of a queue's settings, or of a job's, differ."""

import json
from collections.abc import Iterator

from scheduler_core.objects.wire import Json

Difference = tuple[str, object, object]

_NAMES = {"open": "state", "dequeue_strategy": "order"}


def differences(before: Json | None, after: Json | None) -> Iterator[Difference]:
    """Each setting that differs, such as `weight` or `capability.cpu`, with None where unset."""
    old, new = dict(_flat(before or {})), dict(_flat(after or {}))
    return ((k, old.get(k), new.get(k)) for k in old | new if old.get(k) != new.get(k))


def in_words(before: Json | None, after: Json | None) -> list[Difference]:
    """`differences`, as a page shows them."""
    return [
        (_NAMES.get(key, key), _word(key, old), _word(key, new))
        for key, old, new in differences(before, after)
    ]


def _word(key: str, value: object) -> object:
    if isinstance(value, bool):
        return ("Closed", "Open")[value] if key == "open" else ("no", "yes")[value]
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def _flat(settings: Json, prefix: str = "") -> Iterator[tuple[str, object]]:
    for field, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{field}.")
        elif value != "" or prefix:
            yield prefix + field, value
