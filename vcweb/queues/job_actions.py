"""Every action on a job: permission, the log, then the write to the cluster.

A Volcano Job is acted on itself, and any other workload through its PodGroup.
"""

import secrets
from collections.abc import Callable
from enum import StrEnum
from functools import partial

from django.core.exceptions import PermissionDenied

from scheduler_core.admission.job_spec import Action as Command
from scheduler_core.errors import ConflictError, NotFoundError, RefusedError
from scheduler_core.objects.job import FINAL, JobPhase
from scheduler_core.objects.kinds import Kind, read
from scheduler_core.objects.pod_group import PriorityClass
from scheduler_core.objects.wire import Json, Metadata, decode, text_at
from scheduler_core.objects.workload import HOLD_KEY, held_by
from scheduler_core.reporting.report import Code
from vcweb.cluster import current_cluster
from vcweb.mirror.changes import Author, unconfirmed
from vcweb.mirror.history import Change
from vcweb.mirror.models import ClusterStatus, Job, PodGroup
from vcweb.queues.access import Access
from vcweb.queues.service import InvalidEditError

Work = Job | PodGroup


class Action(StrEnum):
    HOLD = "hold"
    RELEASE = "release"
    PRIORITY = "priority"
    CANCEL = "cancel"


def subject_of(work: Work) -> Work:
    """The Job behind a Job's PodGroup."""
    return (isinstance(work, PodGroup) and work.jobs.first()) or work


def may_act(access: Access, work: Work) -> bool:
    is_own = work.labelled_owner == access.owner_label
    return access.divides(work.queue) or (is_own and access.sees(work.queue))


def require_actor(access: Access, work: Work) -> None:
    if not may_act(access, work):
        raise PermissionDenied(
            "Only an operator, a manager of its queue, or the member whom its owner label names "
            "may act on a job."
        )


def can_be_cancelled(work: Work) -> bool:
    """By vcweb. Any other workload has to be deleted with kubectl."""
    return isinstance(work, Job) and work.reason != Code.INVALID


def offered(access: Access, work: Work) -> list[Action]:
    """The actions that a page shows. `act` has the last word."""
    work = subject_of(work)
    if not may_act(access, work) or _is_observing() or _has_ended(work):
        return []
    hold = [Action.RELEASE] if _holder(work) else [Action.HOLD] * (not _has_started(work))
    return [*hold, Action.PRIORITY, Action.CANCEL]


def priority_classes() -> list[PriorityClass]:
    """Those that a job may be given, the highest first."""
    return sorted(
        (each for each in _classes().values() if not each.key.startswith("system-")),
        key=lambda each: (-each.value, each.key),
    )


def act(access: Access, work: Work, action: Action, reason: str, priority_class: str = "") -> None:
    work = subject_of(work)
    require_actor(access, work)
    if _is_observing():
        raise ConflictError("vcweb is observing, and Volcano schedules this cluster")
    if _has_ended(work):
        raise ConflictError("it has ended")
    try:
        _Acting(access, work, reason).carry_out(action, priority_class)
    except RefusedError as error:
        if "is forbidden" not in str(error):
            raise
        raise RefusedError(f"{error}; an operator can apply deploy/job-actions") from None


class _Acting:
    """One action, on the object as the cluster has it now."""

    def __init__(self, access: Access, work: Work, reason: str) -> None:
        self._work = work
        self._name = access.user.get_username()
        self._is_only_a_member = not access.divides(work.queue)
        self._author = Author(self._name, reason, "vcweb")
        self._kind = Kind.JOB if isinstance(work, Job) else Kind.POD_GROUP
        self._document = current_cluster().get(self._kind, work.key)
        self._metadata = decode(self._document["metadata"], Metadata)
        if self._metadata.uid != work.uid:  # its owner and queue may be others
            raise ConflictError("it has just been replaced by another of the same name; look again")

    def carry_out(self, action: Action, priority_class: str) -> None:
        steps: dict[Action, Callable[[], None]] = {
            Action.HOLD: self._hold,
            Action.RELEASE: self._release,
            Action.PRIORITY: partial(self._set_priority, priority_class),
            Action.CANCEL: self._cancel,
        }
        steps[action]()

    def _hold(self) -> None:
        if holder := held_by(self._metadata.annotations):
            raise ConflictError(f"it is on hold already, by {holder}")
        status = self._document.get("status") or {}  # the mirror may be a moment behind
        if _has_started(self._work) or status.get("running") or status.get("succeeded"):
            raise ConflictError("it has started, and only a job that waits can be held")
        # The annotation reads "false" as no hold, and that is a possible name.
        holder = self._name if held_by({HOLD_KEY: self._name}) else f"user {self._name}"
        self._logged("held by", "", holder, partial(self._annotate, holder))

    def _release(self) -> None:
        own = held_by(self._metadata.annotations)
        group = self._work.pod_group if isinstance(self._work, Job) else None
        theirs = ""
        if group:  # kubectl can hold a Job through its PodGroup too
            found = current_cluster().get(Kind.POD_GROUP, group.key)
            theirs = held_by(decode(found["metadata"], Metadata).annotations)
        if not (holders := list(filter(None, [own, theirs]))):
            raise ConflictError("it is not on hold")
        if self._is_only_a_member and set(holders) != {self._name}:
            raise PermissionDenied("Someone else holds it; ask them, a manager or an operator.")

        def release() -> None:
            self._annotate(None)
            if group and theirs:
                _patch(Kind.POD_GROUP, group, {"metadata": {"annotations": {HOLD_KEY: None}}})

        self._logged("held by", holders[0], "", release)

    def _set_priority(self, name: str) -> None:
        classes, before = _classes(), text_at(self._document, "spec", "priorityClassName")
        if name not in classes or name.startswith("system-"):
            known = ", ".join(each.key for each in priority_classes())
            advice = f"use one of {known}" if known else "the cluster has none that a job may take"
            raise InvalidEditError(
                [("priority_class", f"{name[:64]!r} is no class for a job; {advice}")]
            )
        default = min((c.value for c in classes.values() if c.global_default), default=0)
        if self._is_only_a_member and classes[name].value > (
            classes[before].value if before in classes else default
        ):
            raise PermissionDenied("Only a manager or an operator may raise a job's priority.")
        if name != before:
            patch = {"spec": {"priorityClassName": name}}
            self._logged(
                "priority class", before, name, partial(_patch, self._kind, self._work, patch)
            )

    def _cancel(self) -> None:
        work = self._work
        if not can_be_cancelled(work):
            raise ConflictError(
                f"vcweb cancels only valid Volcano Jobs; run: {work.kubectl_delete}"
            )
        target = Kind.JOB.owner(work.name, work.uid) | {"blockOwnerDeletion": False}
        command = Kind.COMMAND.document(
            f"{work.key[:200].rstrip('.-')}-cancel-{secrets.token_hex(4)}",
            metadata={"ownerReferences": [target]},
            action=Command.TERMINATE_JOB.value,
            target=target,
            message=f"cancelled by {self._name}",
        )
        try:
            self._logged(
                "cancelled", False, True, partial(current_cluster().create, Kind.COMMAND, command)
            )
        except NotFoundError:
            raise ConflictError(
                f"the cluster lacks the Command CRD; run: {work.kubectl_delete}"
            ) from None

    def _annotate(self, holder: str | None) -> None:
        _patch(self._kind, self._work, {"metadata": {"annotations": {HOLD_KEY: holder}}})

    def _logged(
        self, setting: str, before: object, after: object, write: Callable[[], object]
    ) -> None:
        work = self._work
        with unconfirmed(
            self._author,
            kind=Change.Kind.JOB,
            queue=work.queue,
            job=f"{work.namespace}/{work.workload}",
            before={setting: before},
            after={setting: after},
        ) as entry:
            write()
        Change.objects.filter(pk=entry.pk).update(confirmed=True)


def _patch(kind: Kind, work: Work, patch: Json) -> None:
    metadata = patch.get("metadata", {}) | {"uid": work.uid}
    current_cluster().patch(kind, work.key, patch | {"metadata": metadata})


def _classes() -> dict[str, PriorityClass]:
    listed = (read(Kind.PRIORITY_CLASS, d) for d in current_cluster().items(Kind.PRIORITY_CLASS))
    return {each.key: each for each in listed if isinstance(each, PriorityClass)}


def _is_observing() -> bool:
    return ClusterStatus.objects.filter(mode="observe").exists()


def _holder(work: Work) -> str:
    group = work.pod_group if isinstance(work, Job) else None
    return work.held_by or (group.held_by if group else "")


def _has_started(work: Work) -> bool:
    return bool(work.placed) or (isinstance(work, Job) and work.phase != JobPhase.PENDING)


def _has_ended(work: Work) -> bool:
    return isinstance(work, Job) and work.phase in FINAL
