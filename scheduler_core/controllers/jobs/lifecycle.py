"""A Job's next status, and the pods that its present status condemns.

A decision is written to the status first, and acted on only once the watch shows it there. So it
is carried out exactly once, whenever the process stops.
"""

from collections import Counter

from msgspec.structs import replace

from scheduler_core.admission.job_spec import Action, JobSpec
from scheduler_core.controllers.jobs.own_pods import Pods
from scheduler_core.controllers.jobs.policies import TIMER_PREFIX, Trigger
from scheduler_core.objects.job import (
    ACTIVE,
    FINAL,
    Job,
    JobCondition,
    JobPhase,
    JobState,
    JobStatus,
    TaskCounts,
)
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.times import format_duration, to_timestamp
from scheduler_core.reporting.report import Code

RESTARTING_KEY = "restarting"  # "TASK/FIRST/LAST", the pods of a targeted restart
_STOPS = {
    Action.ABORT_JOB: JobPhase.ABORTING,
    Action.TERMINATE_JOB: JobPhase.TERMINATING,
    Action.COMPLETE_JOB: JobPhase.COMPLETING,
}
_ONCE_STOPPED = {
    JobPhase.ABORTING: JobPhase.ABORTED,
    JobPhase.TERMINATING: JobPhase.TERMINATED,
    JobPhase.COMPLETING: JobPhase.COMPLETED,
}
_SUSPENDED = (JobPhase.ABORTING, JobPhase.ABORTED)
_FINISHED = ("Succeeded", "Failed")


def counted(status: JobStatus, spec: JobSpec, pods: Pods) -> JobStatus:
    by_task = pods.phases_by_task(only_current=status.phase in ACTIVE)
    if status.phase in FINAL:  # its result outlives its pods
        for name, counts in status.task_status_count.items():
            finished = Counter({p: n for p, n in counts.phase.items() if p in _FINISHED})
            by_task[name] = by_task.get(name, Counter()) | finished
    totals = sum(by_task.values(), Counter())
    return replace(
        status,
        min_available=spec.min_available,
        **{phase.lower(): totals[phase] for phase in ("Pending", "Running", "Unknown", *_FINISHED)},
        terminating=pods.terminating,
        task_status_count={name: TaskCounts(dict(n)) for name, n in by_task.items() if n},
    )


def entering(
    job: Job, status: JobStatus, phase: JobPhase, now: float, reason: str = "", message: str = ""
) -> JobStatus:
    moment = to_timestamp(now)
    earlier = (condition for condition in status.conditions if condition.status != phase)
    return replace(
        status,
        state=JobState(phase, reason, message, moment),
        conditions=(*earlier, JobCondition(phase.value, moment)),
        running_duration="" if phase in ACTIVE else format_duration(now - job.created),
    )


def acted_on(
    job: Job, spec: JobSpec, status: JobStatus, action: str, cause: Trigger | str, now: float
) -> JobStatus:
    """`status` after an action, or as it is if the action means nothing in this phase."""
    phase, notes = status.phase, dict(status.controlled_resources)
    busy = phase in (*ACTIVE, JobPhase.RESTARTING)
    if action in _STOPS and (busy or (phase in _SUSPENDED and action != Action.ABORT_JOB)):
        phase = _STOPS[Action(action)]
    elif (action == Action.RESUME_JOB and phase in _SUSPENDED) or (
        action.startswith("Restart") and phase in ACTIVE
    ):
        phase, status = JobPhase.RESTARTING, replace(status, retry_count=status.retry_count + 1)
    else:
        return status
    if target := _target(spec, action, cause):
        notes[RESTARTING_KEY] = target
    else:
        notes = {
            k: v for k, v in notes.items() if k != RESTARTING_KEY and not k.startswith(TIMER_PREFIX)
        }
        status = replace(status, version=status.version + 1)
    return entering(
        job, replace(status, controlled_resources=notes), phase, now, action, f"After {cause}."
    )


def _target(spec: JobSpec, action: str, cause: Trigger | str) -> str:
    if isinstance(cause, str) or action in (*_STOPS, Action.RESTART_JOB):
        return ""
    task = spec.tasks[cause.task]
    sizes = {
        Action.RESTART_POD: 1,
        Action.RESTART_PARTITION: task.partitions.get("partitionSize", 1),
    }
    size = sizes.get(Action(action), task.replicas)
    first = (cause.pod or 0) // size * size
    return f"{task.name}/{first}/{first + size - 1}"


def progressed(
    job: Job, spec: JobSpec, status: JobStatus, pods: Pods, now: float, *, has_group: bool
) -> JobStatus:
    """`status` after whatever its pod counts lead to."""
    if not status.state.phase:
        status = entering(job, status, JobPhase.PENDING, now)
    phase, state = status.phase, status.state
    if phase in ACTIVE and (ending := _ending(spec, status, pods)):
        return entering(job, status, ending[0], now, *ending[1:])
    if (
        phase is JobPhase.PENDING
        and status.running + status.succeeded + status.failed >= spec.min_available
    ):
        return entering(job, status, JobPhase.RUNNING, now)
    if phase is JobPhase.RUNNING and status.pending > spec.replicas - spec.min_available:
        return entering(job, status, JobPhase.PENDING, now)
    if phase in _ONCE_STOPPED and not (status.pending or status.running or status.terminating):
        return entering(job, status, _ONCE_STOPPED[phase], now, state.reason, state.message)
    if phase is JobPhase.RESTARTING:
        notes = {k: v for k, v in status.controlled_resources.items() if k != RESTARTING_KEY}
        after = replace(status, controlled_resources=notes)
        if status.retry_count >= spec.max_retry:
            message = f"{state.message} It has used its {spec.max_retry} tries.".lstrip()
            return entering(job, after, JobPhase.FAILED, now, "RetriesExhausted", message)
        cleared = not condemned(spec, status, pods) and (
            keeps_its_group(status, pods) or not has_group
        )
        if cleared and spec.replicas - status.terminating >= spec.min_available:
            return entering(job, after, JobPhase.PENDING, now)
    return status


def _ending(spec: JobSpec, status: JobStatus, pods: Pods) -> tuple[JobPhase, str, str] | None:
    finished, failed = status.succeeded + status.failed, JobPhase.FAILED
    if (
        status.phase is JobPhase.RUNNING
        and spec.min_success
        and status.succeeded >= spec.min_success
    ):
        return JobPhase.COMPLETED, "", ""
    unlocked = pods.unlocked(spec)
    if not spec.replicas or finished < sum(task.replicas for task in unlocked):
        return None
    if finished < spec.replicas:
        stuck = ", ".join(name for name, task in spec.tasks.items() if task not in unlocked)
        return (
            failed,
            Code.DEPENDENCY_FAILED,
            f"The tasks before {stuck} failed, so it can never start.",
        )
    if status.phase is JobPhase.PENDING:
        return None  # it passes through Running first
    if spec.min_available >= sum(task.min_available for task in spec.tasks.values()):
        for name, task in spec.tasks.items():
            if (done := pods.in_phase(name, "Succeeded")) < task.min_available:
                return (
                    failed,
                    "TooFewSucceeded",
                    f"Task {name} needs {task.min_available} pods to succeed, and {done} did.",
                )
    if status.succeeded < (needed := spec.min_success or spec.min_available):
        return (
            failed,
            "TooFewSucceeded",
            f"It needs {needed} pods to succeed, and {status.succeeded} did.",
        )
    return JobPhase.COMPLETED, "", ""


def keeps_its_group(status: JobStatus, pods: Pods) -> bool:
    if status.phase in ACTIVE or RESTARTING_KEY in status.controlled_resources:
        return True
    # Volcano leaves no note of a targeted restart, but the pods that it spared show one.
    return status.phase is JobPhase.RESTARTING and any(map(pods.is_of_this_run, pods.present()))


def starts_over(spec: JobSpec, status: JobStatus, pods: Pods) -> bool:
    """It is restarting, and none of its pods is to stay."""
    if status.phase is not JobPhase.RESTARTING or status.retry_count >= spec.max_retry:
        return False
    return len(condemned(spec, status, pods)) == len(pods.all) - pods.terminating


def condemned(spec: JobSpec, status: JobStatus, pods: Pods) -> list[Pod]:
    if status.phase in ACTIVE:
        return pods.unwanted()
    if status.phase is not JobPhase.RESTARTING or status.retry_count >= spec.max_retry:
        return [pod for pod in pods.present() if pod.phase not in _FINISHED]  # their logs are kept
    if not (target := status.controlled_resources.get(RESTARTING_KEY)):
        return [pod for pod in pods.present() if pod.origin.job_version < status.version]
    task, first, last = target.split("/")
    return [
        pod for pod in pods.present() if pod.role == task and int(first) <= pod.index <= int(last)
    ]
