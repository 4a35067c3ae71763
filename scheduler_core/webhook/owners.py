"""Sets the owner label to the user who submits an object, and keeps it so."""

from collections.abc import Iterator

import msgspec

from scheduler_core.admission.owners import owner_label_for
from scheduler_core.admission.review import WORKLOADS
from scheduler_core.objects.kinds import Kind, kind_of
from scheduler_core.objects.pod import SCHEDULER_NAME
from scheduler_core.objects.wire import Json, dig, text_at
from scheduler_core.webhook.request import Request, Settings

_VOLCANOS = (Kind.JOB, Kind.POD_GROUP, Kind.CRON_JOB, Kind.JOB_FLOW)


def with_owner(request: Request, document: Json, settings: Settings) -> tuple[Json, list[str]]:
    """The document with its owner labels right, and a warning if it had asked for others."""
    key, user = settings.owner_label, owner_label_for(request.user_info.username)
    if not key or (request.is_by(settings.controllers) and _has_a_controller(document)):
        return document, []
    document = msgspec.to_builtins(document)  # a deep copy
    before = [_owner(each, key) for each in _labelled(request.old_object or {})]
    overruled = []
    for position, holder in enumerate(_labelled(document)):
        given = _owner(holder, key)
        owner = user
        if before:  # a task that is added belongs to the Job's owner
            owner = before[position if position < len(before) else 0]
            owner = owner or (user if given == user else "")
        if given not in ("", owner):
            overruled.append(given)
        _set_owner(holder, key, owner)
    if request.kind in (Kind.JOB_TEMPLATE, Kind.JOB_FLOW):
        # A flow's Jobs are its own owner's, whoever wrote their templates.
        for holder in _with_metadata(document.get("spec")):
            overruled += filter(None, [_owner(holder, key)])
            _set_owner(holder, key, "")
    said = (f"the label {key} is set by vcweb, so {given[:63]!r} is ignored" for given in overruled)
    return document, list(dict.fromkeys(said))


def _labelled(document: Json) -> list[Json]:
    """The parts of an object that carry its owner: itself, and the templates of its pods."""
    kind, spec = kind_of(document), document.get("spec")
    if kind is Kind.POD:
        return [document] if _is_ours(document) else []
    if kind in _VOLCANOS:
        job = dig(spec, "jobTemplate") if kind is Kind.CRON_JOB else document
        tasks = dig(job, "spec", "tasks")
        templates = [dig(task, "template") for task in tasks] if isinstance(tasks, list) else []
        parts = [document, *([job] if job is not document else []), *templates]
        return [each for each in parts if isinstance(each, dict)]
    template = dig(spec, "template")
    if kind not in WORKLOADS:  # Kubernetes' own CronJob
        template = dig(spec, "jobTemplate", "spec", "template")
    return [template] if _is_ours(template) else []


def _with_metadata(value: object) -> Iterator[Json]:
    """Every object within the value that has metadata."""
    pending = [value]
    while pending:
        if isinstance(each := pending.pop(), dict):
            pending += each.values()
            if "metadata" in each:
                yield each
        elif isinstance(each, list):
            pending += each


def _is_ours(pod: object) -> bool:
    return text_at(pod, "spec", "schedulerName") == SCHEDULER_NAME


def _has_a_controller(document: Json) -> bool:
    owners = dig(document, "metadata", "ownerReferences")
    return isinstance(owners, list) and any(dig(each, "controller") for each in owners)


def _owner(holder: Json, key: str) -> str:
    return text_at(holder, "metadata", "labels", key)


def _set_owner(holder: Json, key: str, owner: str) -> None:
    metadata = holder.get("metadata") or {}
    labels = dig(metadata, "labels") or {}
    if _owner(holder, key) != owner and isinstance(metadata, dict) and isinstance(labels, dict):
        others = {name: value for name, value in labels.items() if name != key}
        holder["metadata"] = metadata | {"labels": others | ({key: owner} if owner else {})}
