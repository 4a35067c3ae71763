"""What an API server fills in as it stores an object."""

from collections.abc import Mapping
from typing import Any

from scheduler_core.admission.templates import with_limits_as_requests
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json, dig, text_at

_KUBELET_MAX_PODS = "110"


def without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {
            key: item if type(item) is str else without_nulls(item)
            for key, item in value.items()
            if item is not None
        }
    if type(value) is list:
        return [without_nulls(item) for item in value]
    return int(value) if type(value) is float and value.is_integer() else value  # as kubectl does


class Defaults:
    """Fills in what an object leaves out, and leaves alone whatever in it is malformed."""

    def __init__(self, priority_classes: Mapping[str, Json]) -> None:
        self._priority_classes = priority_classes
        # A gang's pods come in a row, so the last spec is kept, after what it was made from.
        self._last: tuple[object, Json] = None, {}

    def applied_to(self, kind: Kind, document: Json) -> Json:
        """A copy of the document. It may share its spec with others."""
        if kind is Kind.POD and isinstance(given := document.get("spec"), dict):
            pod: Json = without_nulls(document | {"spec": ""})
            pod["spec"] = self._pod_spec(given)
            return pod
        copy: Json = without_nulls(document)
        if kind is Kind.QUEUE and isinstance(spec := copy.setdefault("spec", {}), dict):
            spec.setdefault("weight", 1)
        elif kind is Kind.NODE:
            has = dig(copy, "status", "allocatable") or dig(copy, "status", "capacity")
            if isinstance(has, dict):
                has.setdefault("pods", _KUBELET_MAX_PODS)
        return copy

    def _pod_spec(self, given: Json) -> Json:
        named = self._priority_classes.get(text_at(given, "priorityClassName"))
        if (given, named) != self._last[0]:
            given = without_nulls(given)
            spec = given | {"schedulerName": given.get("schedulerName") or "default-scheduler"}
            if named:
                spec.setdefault("priority", named.get("value", 0))
                policy = named.get("preemptionPolicy", "PreemptLowerPriority")
                spec.setdefault("preemptionPolicy", policy)
            self._last = (given, named), with_limits_as_requests(spec)
        return self._last[1]
