"""A queue's quotas as fields of an edit. In the cluster they are annotations."""

import json
from collections.abc import Iterator, Mapping

from scheduler_core.errors import InputError
from scheduler_core.objects.nesting import is_too_deep
from scheduler_core.objects.queue import Queue
from scheduler_core.objects.quotas import OWNER_CAPABILITY_KEY, SETTINGS
from scheduler_core.objects.wire import Json, decode, merge_patch

QUOTA_FIELDS = {field: key for key, (field, _) in SETTINGS.items()}
_DEEPEST = 4


def quotas_of(queue: Queue) -> Json:
    """The fields that are set, and can be read. Quantities keep their spelling."""
    fields: Json = {}
    if namespaces := queue.quotas.namespaces:
        fields["namespaces"] = list(namespaces)
    if queue.quotas.owner_capability:
        written = decode(queue.annotations[OWNER_CAPABILITY_KEY].encode(), dict)
        fields["owner_capability"] = {name: str(value) for name, value in written.items()}
    if budget := queue.quotas.budget:
        hours = {name: _whole(number) for name, number in budget.hours.items()}
        fields["budget"] = {"hours": hours, "period": str(budget.period), "then": str(budget.then)}
    return fields


def with_quota_annotations(queue: Queue, edit: Json, *, replace: bool = False) -> Json:
    """The edit, with annotations in place of those fields.

    A map is merged into the queue's own, unless `replace` is set.
    """
    if edit.keys().isdisjoint(QUOTA_FIELDS):
        return edit
    before, notes = quotas_of(queue), dict(edit.get("annotations") or {})
    for field in (field for field in QUOTA_FIELDS if field in edit):
        key, old = QUOTA_FIELDS[field], before.get(field)
        if is_too_deep(edit[field], _DEEPEST):
            notes[key] = "[]"  # which is refused as what it is not
        elif (new := _merged(field, None if replace else old, edit[field])) != old:
            notes[key] = _text(new)
        elif new is None and not replace and key in queue.annotations:
            notes[key] = None  # it cannot be read, and so is not in `before`
    rest = {field: value for field, value in edit.items() if field not in QUOTA_FIELDS}
    return rest | ({"annotations": notes} if notes else {})


def quota_problems(annotations: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Each of these annotations that is a quota and cannot be read, with what is wrong."""
    for key, (_, read) in SETTINGS.items():
        if isinstance(text := annotations.get(key), str):
            try:
                read(text)
            except InputError as error:
                yield key, str(error)


def _merged(field: str, old: object, patch: object) -> object:
    new = merge_patch(old, patch)
    if field == "budget" and isinstance(new, dict) and old and new.get("hours") == {}:
        return None  # its last hours have been taken out
    return None if new == {} else new


def _text(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, dict) and isinstance(hours := value.get("hours"), dict):
        value = value | {"hours": {name: _whole(number) for name, number in hours.items()}}
    return json.dumps(value)


def _whole(number: object) -> object:
    return int(number) if isinstance(number, float) and number.is_integer() else number
