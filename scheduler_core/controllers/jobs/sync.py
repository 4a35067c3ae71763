"""One sync of one Job: objects and the time in, its status and writes out."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from scheduler_core.admission.job_spec import JOB_COMMANDS, Task
from scheduler_core.controllers.jobs import lifecycle
from scheduler_core.controllers.jobs.claims import Claims, claim_fault, claim_notes, missing_claims
from scheduler_core.controllers.jobs.minimums import Minimums, group_spec, new_group
from scheduler_core.controllers.jobs.own_pods import Pods
from scheduler_core.controllers.jobs.pacing import PODS_AT_A_TIME
from scheduler_core.controllers.jobs.plugins import plugins_of
from scheduler_core.controllers.jobs.pods import new_pod
from scheduler_core.controllers.jobs.policies import TIMER_PREFIX, judge
from scheduler_core.controllers.jobs.view import JobView
from scheduler_core.controllers.pod_groups import spec_patch
from scheduler_core.objects.job import ACTIVE, FINAL, Command, JobPhase, JobStatus
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod_group import Phase, PodGroup
from scheduler_core.objects.times import from_timestamp, to_timestamp
from scheduler_core.objects.writes import Create, Delete, Write
from scheduler_core.reporting.report import OBSTACLES, Code

COMMAND_KEY = "command"  # the UID of the last Command that was obeyed
RELEASED_KEY = "released"  # when its last hold ended
_NOT_YET = "not yet"


@dataclass(frozen=True)
class JobContext:
    pods: Pods
    group_key: str
    group: PodGroup | None
    commands: Sequence[Command]
    claims: Claims
    taken: Container[str]  # the keys of every pod in the cluster
    had: Mapping[str, int]  # each task's pods, when last seen
    refusal: str  # why the cluster would not create something
    allowances: Mapping[str, int]  # pods at a time, for the tasks that the cluster has refused
    is_held: bool
    is_awaited: Callable[[Kind, str], bool]


@dataclass
class SyncResult:
    status: JobStatus
    # A decision must show in the cluster before it is acted on. Counts can follow at leisure.
    decides: bool = False
    writes: list[Write] = field(default_factory=list)
    wake_at: float = math.inf


def sync_job(blueprint: JobView, minimums: Minimums, context: JobContext, now: float) -> SyncResult:
    job, spec, seen = blueprint.job, blueprint.spec, blueprint.job.status
    status, wake_at = _decide(blueprint, context, now)
    recorded = {name: sum(counts.phase.values()) for name, counts in seen.task_status_count.items()}
    shrunk = seen.phase in ACTIVE and any(
        recorded.get(n, 0) > t.replicas for n, t in spec.tasks.items()
    )
    if shrunk or _decisions(status) != _decisions(seen):
        return SyncResult(status, decides=True)

    writes: list[Write] = [
        Delete(Kind.POD, p.key, p.uid) for p in lifecycle.condemned(spec, seen, context.pods)
    ]
    obeyed = seen.controlled_resources.get(COMMAND_KEY)
    writes += [Delete(Kind.COMMAND, c.key, c.uid) for c in context.commands if c.uid == obeyed]
    if context.group and not lifecycle.keeps_its_group(seen, context.pods):
        writes.append(Delete(Kind.POD_GROUP, context.group_key, context.group.uid))
    if seen.phase in ACTIVE:
        status = _noting(status, blueprint, *_obstacle(blueprint, context))
        writes += missing_claims(blueprint, context.claims)
        if status.state.reason != Code.CLAIM_MISSING:
            writes += _group_and_pods(blueprint, minimums, context)
    elif seen.phase not in FINAL:  # it may be resumed, after its spec has lost the names
        notes = status.controlled_resources | claim_notes(blueprint)
        status = replace(status, controlled_resources=notes)
    elif spec.time_to_live is not None:
        wake_at = from_timestamp(seen.state.last_transition_time) + spec.time_to_live
        if wake_at <= now:
            writes.append(Delete(Kind.JOB, job.key, job.metadata.uid))
    return SyncResult(status, writes=writes, wake_at=wake_at)


def _decide(blueprint: JobView, context: JobContext, now: float) -> tuple[JobStatus, float]:
    job, spec, pods = blueprint.job, blueprint.spec, context.pods
    status = lifecycle.counted(job.status, spec, pods)
    notes, wake_at = status.controlled_resources, math.inf
    # One Command at a time, and the next only when the last has gone.
    if context.commands and all(c.uid != notes.get(COMMAND_KEY) for c in context.commands):
        command = context.commands[0]
        status = replace(status, controlled_resources=notes | {COMMAND_KEY: command.uid})
        cause = f"the Command {command.key.partition('/')[2]}"
        cause += f" ({command.message})" if command.message else ""
        if command.action in JOB_COMMANDS:
            status = lifecycle.acted_on(job, spec, status, command.action, cause, now)
        return status, wake_at
    if status.phase in ACTIVE:
        timers = {key: value for key, value in notes.items() if key.startswith(TIMER_PREFIX)}
        whole = all(len(pods.current[name]) == task.replicas for name, task in spec.tasks.items())
        broken = whole and context.group is not None and context.group.phase is Phase.UNKNOWN
        others = {key: value for key, value in notes.items() if key not in timers}
        pending_from = _note_release(others, now, is_held=context.is_held)
        fired, running, wake_at = judge(
            spec, pods, context.had, timers, now, gang_is_broken=broken, pending_from=pending_from
        )
        status = replace(status, controlled_resources=others | running)
        if fired:
            return lifecycle.acted_on(job, spec, status, *fired, now), wake_at
    after = lifecycle.progressed(job, spec, status, pods, now, has_group=bool(context.group))
    # A policy whose timer is running may yet rescue it.
    return (status if after.phase is JobPhase.FAILED and wake_at < math.inf else after), wake_at


def _note_release(notes: dict[str, str], now: float, *, is_held: bool) -> float:
    """When its pods' time as Pending starts to count. Time on hold must not use up its retries."""
    if is_held:
        notes[RELEASED_KEY] = _NOT_YET
        return math.inf
    if notes.get(RELEASED_KEY) == _NOT_YET:
        notes[RELEASED_KEY] = to_timestamp(now)
    return from_timestamp(notes.get(RELEASED_KEY, ""))


def _decisions(status: JobStatus) -> object:
    """Going from Pending to Running and back changes nothing that is acted on."""
    phase = JobPhase.PENDING if status.phase in ACTIVE else status.phase
    return phase, status.version, status.retry_count, status.controlled_resources


def _obstacle(blueprint: JobView, context: JobContext) -> tuple[str, str]:
    if fault := claim_fault(blueprint, context.claims):
        return Code.CLAIM_MISSING, fault
    if lost := context.pods.shut_out(blueprint.spec):
        advice = "delete the failed pods to try them again, or restart the Job"
        return Code.DEPENDENCY_FAILED, f"The tasks before {', '.join(lost)} have failed; {advice}."
    for task in blueprint.spec.tasks.values():
        for index in context.pods.current[task.name].absent(task.replicas):
            key = blueprint.key(blueprint.pod_name(task, index))
            if key in context.taken and key not in context.pods.all:
                return Code.FAILED_CREATE, f"Pod {key} exists and is not this Job's; delete it."
    return (Code.FAILED_CREATE, context.refusal) if context.refusal else ("", "")


def _noting(status: JobStatus, blueprint: JobView, reason: str, message: str) -> JobStatus:
    made = {f"plugin-{name}": name for name in blueprint.spec.plugins}
    if reason != Code.CLAIM_MISSING:
        made |= claim_notes(blueprint)
    status = replace(status, controlled_resources=status.controlled_resources | made)
    if reason or status.state.reason in OBSTACLES:
        return replace(status, state=replace(status.state, reason=reason, message=message))
    return status


def _group_and_pods(blueprint: JobView, minimums: Minimums, context: JobContext) -> Iterator[Write]:
    unlocked, group = context.pods.unlocked(blueprint.spec), context.group
    name, spec = context.group_key.partition("/")[2], group_spec(blueprint.spec, minimums, unlocked)
    if group is None:
        yield Create(Kind.POD_GROUP, new_group(blueprint, name, spec))
        return
    yield from spec_patch(group, spec)
    if group.phase is Phase.PENDING:
        return  # creating pods only once admitted is what the overcommit limit is for
    plugins = plugins_of(blueprint)
    missing = (
        (task, index, key)
        for task in unlocked
        if len(context.pods.current[task.name]) < task.replicas
        for index, key in islice(
            _missing(blueprint, task, context), context.allowances.get(task.name)
        )
    )
    for task, index, key in islice(missing, PODS_AT_A_TIME):
        if not context.is_awaited(Kind.POD, key):
            yield Create(Kind.POD, new_pod(blueprint, plugins, name, task, index))


def _missing(blueprint: JobView, task: Task, context: JobContext) -> Iterator[tuple[int, str]]:
    """The index and key of each pod of a task that does not exist."""
    for index in range(task.replicas):
        if (key := blueprint.key(blueprint.pod_name(task, index))) not in context.taken:
            yield index, key
