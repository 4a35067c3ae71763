"""The rest of a queue, beyond its share and limits: affinity, labels, annotations, other fields."""

from collections.abc import Iterator

from scheduler_core.admission.names import check_labels, is_qualified_name
from scheduler_core.admission.queue_quotas import QUOTA_FIELDS, quota_problems, quotas_of
from scheduler_core.admission.schema import Findings, conform
from scheduler_core.objects.nesting import DEEPEST, is_too_deep
from scheduler_core.objects.node_groups import LIMITS_KEY, read_limits
from scheduler_core.objects.queue import KEPT_BY_PROGRAMS, Queue
from scheduler_core.objects.quotas import SETTINGS
from scheduler_core.objects.wire import PREFERRED, REQUIRED, Json

EXTRA_FIELDS = ("affinity", "labels", "annotations", "other_spec")
_NAMED_IN_THE_SPEC = {
    *("weight", "priority", "parent", "reclaimable", "dequeueStrategy", "affinity"),
    *("capability", "guarantee", "deserved"),
}
_GROUPS = {REQUIRED: [str], PREFERRED: [str]}
_AFFINITY = {"nodeGroupAffinity": _GROUPS, "nodeGroupAntiAffinity": _GROUPS}


def extras_of(queue: Queue) -> Json:
    """`other_spec` has the fields of the spec that vcweb does not read, such as `type`.

    A quota is left out of the annotations if it can be read, since it then has a field.
    """
    affinity, as_fields = queue.spec.get("affinity"), {QUOTA_FIELDS[f] for f in quotas_of(queue)}
    return {
        "affinity": affinity if isinstance(affinity, dict) else {},
        "labels": dict(queue.labels),
        "annotations": {k: v for k, v in queue.annotations.items() if k not in as_fields},
        "other_spec": {k: v for k, v in queue.spec.items() if k not in _NAMED_IN_THE_SPEC},
    }


def extra_problems(name: str, edit: Json, spec: Json) -> Iterator[tuple[str, str]]:
    """`spec` is the queue's after the edit."""
    if too_deep := [field for field in EXTRA_FIELDS if is_too_deep(edit.get(field), DEEPEST - 2)]:
        yield too_deep[0], "its values are nested too deep; flatten them"
        return
    findings = Findings()
    if edit.get("affinity"):
        conform(spec["affinity"], _AFFINITY, "affinity", findings)
    labels, notes = (
        {key: value for key, value in (edit.get(field) or {}).items() if value is not None}
        for field in ("labels", "annotations")
    )
    check_labels(labels, "labels", findings)
    for problem in (*findings.errors, *findings.warnings):
        path, _, message = problem.partition(": ")
        yield path, message
    for key in edit.get("annotations") or ():
        if key in KEPT_BY_PROGRAMS or not is_qualified_name(key):
            why = "programs keep it" if key in KEPT_BY_PROGRAMS else "it is no valid key"
            yield f"annotations.{key[:100]}", f"{why}; leave it out"
    for key, message in quota_problems(notes):
        yield SETTINGS[key][0], message
    if read_limits(name, notes.get(LIMITS_KEY, "")) is None:
        yield f"annotations.{LIMITS_KEY}", 'write JSON such as {"a100": {"cpu": "8"}}'
    for field in sorted(_NAMED_IN_THE_SPEC.intersection(edit.get("other_spec") or ())):
        yield f"other_spec.{field}", "it has a field of its own; use that"
