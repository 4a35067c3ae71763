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


def fill_in(kind: Kind, document: Json, priority_classes: Mapping[str, Json]) -> None:
    """Changes `document` in place, and leaves alone whatever in it is malformed."""
    if kind is Kind.POD and isinstance(spec := document.get("spec"), dict):
        _fill_in_pod(spec, priority_classes)
    elif kind is Kind.QUEUE and isinstance(spec := document.setdefault("spec", {}), dict):
        spec.setdefault("weight", 1)
    elif kind is Kind.NODE:
        has = dig(document, "status", "allocatable") or dig(document, "status", "capacity")
        if isinstance(has, dict):
            has.setdefault("pods", _KUBELET_MAX_PODS)


def _fill_in_pod(spec: Json, priority_classes: Mapping[str, Json]) -> None:
    spec["schedulerName"] = spec.get("schedulerName") or "default-scheduler"
    if named := priority_classes.get(text_at(spec, "priorityClassName")):
        spec.setdefault("priority", named.get("value", 0))
        spec.setdefault("preemptionPolicy", named.get("preemptionPolicy", "PreemptLowerPriority"))
    spec |= with_limits_as_requests(spec)
