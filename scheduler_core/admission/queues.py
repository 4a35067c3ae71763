"""What makes a queue edit acceptable. The API, the form and the admin all come through here."""

from collections.abc import Iterator, Mapping

from scheduler_core.admission.names import is_object_name, is_qualified_name
from scheduler_core.admission.queue_extras import EXTRA_FIELDS, extra_problems, extras_of
from scheduler_core.admission.queue_quotas import quotas_of, with_quota_annotations
from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import is_resource
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import (
    CPU,
    GPU,
    MEMORY,
    ONE_GPU,
    VGPU_MEMORY,
    format_amount,
    is_bytes,
    is_gpu,
    parse_amount,
    parse_exact,
)
from scheduler_core.objects.queue import LARGEST_WEIGHT, ROOT, ZERO_MEANS_UNLIMITED, Queue
from scheduler_core.objects.quotas import OWNER_CAPABILITY_KEY, SETTINGS
from scheduler_core.objects.wire import Json, decode, difference, dig, merge_patch, text_at

Problem = tuple[str, str]  # a field such as "weight" or "capability.cpu", and what is wrong

DEEPEST_BELOW_ROOT = 5
MOST_RESOURCES = 64
RESOURCE_FIELDS = {
    "capability": ("capability",),
    "guarantee": ("guarantee", "resource"),
    "deserved": ("deserved",),
}
_IN_THE_SPEC = {"dequeue_strategy": "dequeueStrategy"}
_RANGES = {"weight": (1, LARGEST_WEIGHT), "priority": (0, 2**31 - 1)}
_MEANT = {"gpu": GPU, "gpus": GPU, "cpu": CPU, "cpus": CPU, "mem": MEMORY, "memory": MEMORY}


def to_spec_patch(edit: Json) -> Json:
    """An edit has the API's names, and `guarantee` flat, like the other two."""
    apart = ("labels", "annotations", "other_spec")
    patch = {_IN_THE_SPEC.get(f, f): value for f, value in edit.items() if f not in apart}
    if edit.get("guarantee") is not None:
        patch["guarantee"] = {"resource": edit["guarantee"]}
    return (edit.get("other_spec") or {}) | patch


def to_patch(edit: Json) -> Json:
    """The merge patch for the whole Queue."""
    metadata = {field: edit[field] for field in ("labels", "annotations") if edit.get(field)}
    return {"spec": to_spec_patch(edit), "metadata": metadata}


def document_of(queue: Queue) -> Json:
    """A manifest that has all that people have written of a queue."""
    metadata = {field: dict(getattr(queue, field)) for field in ("labels", "annotations")}
    kept = {field: entries for field, entries in metadata.items() if entries}
    return Kind.QUEUE.document(queue.key, metadata=kept, spec=queue.spec)


def explicit(queue: Queue, edit: Json, *, replace: bool) -> Json:
    """The edit, with a None for each key that it removes.

    With `replace` it removes what it omits, but for the fields that a client may not know of.
    """
    whole, extras = dict(edit), extras_of(queue)
    for field in (field for field in EXTRA_FIELDS if field in edit):
        if replace or edit[field] is None:
            whole[field] = difference(extras[field], merge_patch({}, edit[field] or {}))
            if field == "annotations":  # a quota goes only if its own key says so
                kept = SETTINGS.keys() - (edit[field] or {}).keys()
                whole[field] = {k: v for k, v in whole[field].items() if k not in kept}
        if not whole[field]:
            del whole[field]
    whole = with_quota_annotations(queue, whole, replace=replace)
    if "affinity" in whole and not edit["affinity"]:
        whole["affinity"] = None
    if not replace:
        return whole
    for field in RESOURCE_FIELDS:
        listed = edit.get(field)
        whole[field] = dict.fromkeys(resource_list(queue.spec, field)) | listed if listed else None
    return dict.fromkeys(("weight", "priority", "parent", "reclaimable")) | whole


def resource_list(spec: Json, field: str) -> Json:
    listed = dig(spec, *RESOURCE_FIELDS[field])
    return listed if isinstance(listed, dict) else {}


def check_edit(name: str, edit: Json, queues: Mapping[str, Queue]) -> list[Problem]:
    """Every problem with creating or patching a queue. What it leaves alone may stay wrong."""
    old = queues[name].spec if name in queues else {}
    edit = with_quota_annotations(queue := queues.get(name) or Queue(name), edit)
    new = merge_patch(old, to_spec_patch(edit))
    changed = {
        (field, resource): value
        for field in RESOURCE_FIELDS
        for resource, value in resource_list(new, field).items()
        if str(value) != str(resource_list(old, field).get(resource))
    }
    problems = [
        (f"{field}.{resource}", message)
        for (field, resource), value in changed.items()
        if (message := quantity_fault(field, resource, value))
    ]
    problems += _field_problems(name, edit, new)
    problems += list(extra_problems(name, edit, new)) or _owner_problems(queue, edit)
    if new.get("parent", "") != old.get("parent", ""):
        problems += _parent_problems(name, new.get("parent") or ROOT, queues)
    if name == ROOT:
        problems += [
            (f"{field}.{resource}", "root stands for the whole cluster; limit its children instead")
            for field, resource in changed
        ]
    problems += _order_problems(name, new, set(changed), queues)
    moved = (new.get("parent") or ROOT) != (old.get("parent") or ROOT)
    return problems or list(_family_problems(name, new, set(changed), queues, moved=moved))


def check_alone(name: str, edit: Json) -> tuple[list[Problem], list[Problem]]:
    """Problems and doubts about a manifest, whose parent is taken to exist.

    A capability of 0 for cpu or memory is only a doubt here, since Volcano takes it.
    """
    parent = edit.get("parent")
    others = {parent: Queue(parent)} if parent and parent != name else {}
    capability = edit["capability"]
    void = {f"capability.{r}" for r in ZERO_MEANS_UNLIMITED if _amount(r, capability.get(r)) == 0}
    found = [each for each in check_edit(name, edit, others) if each[0] != "name"]
    return [each for each in found if each[0] not in void], [
        each for each in found if each[0] in void
    ]


def _owner_problems(queue: Queue, edit: Json) -> list[Problem]:
    """Its quantities are held to what a capability's are, though 0 means 0 there."""
    if not (text := text_at(edit, "annotations", OWNER_CAPABILITY_KEY)):
        return []
    before = quotas_of(queue).get("owner_capability", {})
    return [
        (f"owner_capability.{resource}", message)
        for resource, value in decode(text.encode(), dict).items()
        if str(value) != before.get(resource)
        and (message := quantity_fault("owner_capability", resource, value))
    ]


def _field_problems(name: str, edit: Json, new: Json) -> Iterator[Problem]:
    if not is_object_name(name):
        yield "name", "use up to 253 lower-case letters, digits, '-' and '.', as in team-a"
    for field, (least, most) in _RANGES.items():
        if edit.get(field) is not None and not least <= edit[field] <= most:
            yield field, f"use a whole number from {least} to {most}"
    for field in RESOURCE_FIELDS:
        if len(resource_list(new, field)) > MOST_RESOURCES:
            yield field, f"name at most {MOST_RESOURCES} resources"


def quantity_fault(field: str, resource: str, value: object) -> str:
    if not is_qualified_name(resource) or not is_resource(resource):
        meant = _MEANT.get(resource.lower(), f"{CPU}, {MEMORY} or a name such as {GPU}")
        return f"{resource[:64]!r} is not a resource name; use {meant}"
    try:
        exact = parse_exact(value)
    except InputError as error:
        return str(error)
    if exact == 0 and field == "capability" and resource in ZERO_MEANS_UNLIMITED:
        return (
            f"Volcano reads a {resource} capability of 0 as unlimited; to lift the limit remove it "
            "(null in the API), and to stop new work close the queue (close/ in the API)"
        )
    if is_bytes(resource) and str(value).endswith("m"):
        return f"{value!r} is in thousandths of a byte; write {str(value)[:-1]}Mi"
    if is_bytes(resource) and str(value)[-1].isdigit() and 0 < exact < 2**20:
        return f"{value!r} would mean {value} bytes; add a unit, as in {value}Gi"
    if not is_bytes(resource) and str(value).endswith("i"):
        unit = " of MiB" if resource == VGPU_MEMORY else ""
        return f"{value!r} is a size in bytes; write a plain number{unit}"
    if is_gpu(resource):
        is_too_fine = (exact * ONE_GPU).denominator != 1
        return f"{value!r} is too fine; GPUs are counted in thousandths" if is_too_fine else ""
    if resource != CPU and not is_bytes(resource) and exact.denominator != 1:
        return f"{value!r} is a fraction; {resource} comes in whole units"
    return ""


def _ancestors(parent: str, queues: Mapping[str, Queue]) -> list[str]:
    chain: list[str] = []
    while parent != ROOT and parent in queues and parent not in chain:
        chain.append(parent)
        parent = queues[parent].parent or ROOT
    return chain


def _parent_problems(name: str, parent: str, queues: Mapping[str, Queue]) -> Iterator[Problem]:
    above = _ancestors(parent, queues)
    chains = (_ancestors(queue.parent, queues) for queue in queues.values())
    below = max((chain.index(name) + 1 for chain in chains if name in chain), default=0)
    if name == ROOT:
        yield "parent", "root has no parent"
    elif name == parent or name in above:
        yield "parent", f"{name} would be its own ancestor; choose a queue outside its subtree"
    elif parent != ROOT and parent not in queues:
        yield "parent", f"there is no queue {parent[:64]!r}; create it first"
    elif len(above) + 1 + below > DEEPEST_BELOW_ROOT:
        yield "parent", f"a tree may be {DEEPEST_BELOW_ROOT} queues deep below root, and no more"


def _order_problems(
    name: str, spec: Json, changed: set[tuple[str, str]], queues: Mapping[str, Queue]
) -> Iterator[Problem]:
    """Guarantee and deserved stay within the capability, and that within the ancestors'."""
    above = [queues[each] for each in _ancestors(spec.get("parent") or ROOT, queues)]
    for resource, text in resource_list(spec, "capability").items():
        capability = _amount(resource, text)
        if capability is None or (capability == 0 and resource in ZERO_MEANS_UNLIMITED):
            continue
        for field in ("guarantee", "deserved"):
            floor = resource_list(spec, field).get(resource, 0)
            if (_amount(resource, floor) or 0) > capability:
                message = (
                    f"the {field} ({floor}) would be above the capability ({text}); "
                    f"lower the {field} or raise the capability"
                )
                blamed = [each for each in (field, "capability") if (each, resource) in changed]
                yield from ((f"{each}.{resource}", message) for each in blamed)
        tighter = next(
            (q for q in above if q.capability.get(resource, capability) < capability), None
        )
        if tighter and ("capability", resource) in changed:
            limit = resource_list(tighter.spec, "capability")[resource]
            yield f"capability.{resource}", f"{tighter.key}, above {name}, allows only {limit}"


def _family_problems(
    name: str,
    spec: Json,
    changed: set[tuple[str, str]],
    queues: Mapping[str, Queue],
    *,
    moved: bool,
) -> Iterator[Problem]:
    """Where a parent names a guarantee or a deserved, its children's add up to no more."""
    specs = {key: queue.spec for key, queue in queues.items()} | {name: spec}
    for parent in (name, text_at(spec, "parent")):
        children = [each for each in specs.values() if each.get("parent") == parent]
        if parent != ROOT and parent in specs:
            for field in ("guarantee", "deserved"):
                for resource, text in resource_list(specs[parent], field).items():
                    parts = (resource_list(child, field).get(resource, 0) for child in children)
                    total = sum(_amount(resource, part) or 0 for part in parts)
                    own = resource_list(spec, field).get(resource)
                    touched = (field, resource) in changed or (moved and own and parent != name)
                    if touched and total > (_amount(resource, text) or 0):
                        yield (
                            f"{field}.{resource}",
                            f"the queues below {parent} would have a {field} of "
                            f"{format_amount(resource, total)} in all, and it has only {text}; "
                            "lower theirs or raise its",
                        )


def _amount(resource: str, text: object) -> int | None:
    try:
        return parse_amount(resource, text)
    except InputError:
        return None
