"""One sync of one CronJob. A run's Job is named after its due time, so it is made only once."""

import math
from collections.abc import Container, Iterator, Sequence
from datetime import datetime

from scheduler_core.admission.workflows import FORBID, REPLACE, CronJobSpec
from scheduler_core.controllers.workflows.outcome import WorkflowResult, deletion, new_job, step_of
from scheduler_core.objects.job import FINAL, Job, JobPhase
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.times import from_timestamp, to_timestamp
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json
from scheduler_core.objects.workflows import SCHEDULED_KEY, CronJobStatus, Workflow
from scheduler_core.objects.writes import Create

CronJob = Workflow[CronJobStatus]

_MOST_MISSED = 100


def sync_cron_job(
    cron_job: CronJob,
    spec: CronJobSpec,
    known: CronJobStatus,
    jobs: Sequence[Job],
    taken: Container[str],
    now: float,
) -> WorkflowResult[CronJobStatus]:
    """`known` is its last status, written or not; `jobs` its own; `taken` every Job's key."""
    status = _status(cron_job.status, known, jobs, now)
    outcome = WorkflowResult(status, "Active" if status.active else "Scheduled")
    outcome.steps = [step_of(job) for job in sorted(jobs, key=_age, reverse=True)]
    if status == cron_job.status:  # until then, a Job may be the only record of its run
        outcome.writes += map(deletion, _beyond_history(spec, jobs))
    if spec.suspended:
        outcome.state, outcome.message = "Suspended", "It makes no Job while spec.suspend is true."
        return outcome
    since = from_timestamp(status.last_schedule_time) or cron_job.created
    outcome.next_run = spec.schedule.following(since, now)
    if (due := spec.schedule.latest(since, now)) is not None:
        _run(cron_job, spec, jobs, taken, outcome, due, now)
        if _has_missed_too_many(spec, since, now):
            message = f"It has missed over {_MOST_MISSED} runs, and makes only the latest."
            outcome.warnings.append(("TooManyMissedTimes", message))
    elif outcome.next_run == math.inf:
        outcome.message = "No date matches its schedule, so it never runs."
    return outcome


def _run(
    cron_job: CronJob,
    spec: CronJobSpec,
    jobs: Sequence[Job],
    taken: Container[str],
    outcome: WorkflowResult[CronJobStatus],
    due: float,
    now: float,
) -> None:
    """Add the run that is due to `outcome`, or else what prevents it."""
    run, create = f"The run of {to_timestamp(due)}", _new_run(cron_job, spec, due)
    active = [job for job in jobs if job.status.phase not in FINAL]
    if spec.starting_deadline is not None and now - due >= spec.starting_deadline:
        outcome.message = (
            f"{run} is skipped: it is past its deadline of {spec.starting_deadline} s."
        )
        outcome.warnings.append(("MissSchedule", outcome.message))
    elif any(job.key == create.key for job in jobs):
        outcome.message = f"{run} is skipped: it has had a run in that minute."
    elif create.key in taken:
        outcome.message = f"{run} is prevented: Job {create.key} exists and is not its own."
        outcome.warnings.append(("FailedCreate", outcome.message))
    elif active and spec.concurrency == FORBID:
        outcome.message = (
            f"{run} waits for {count(len(active), 'active Job')}, "
            "since its concurrencyPolicy is Forbid."
        )
    elif spec.concurrency == REPLACE and (staying := _not_deleting(active)):
        outcome.writes += map(deletion, staying)
    else:
        outcome.writes.append(create)


def _new_run(cron_job: CronJob, spec: CronJobSpec, due: float) -> Create:
    local = datetime.fromtimestamp(due, spec.zone).isoformat(timespec="seconds")
    notes = spec.annotations | {SCHEDULED_KEY: local.replace("+00:00", "Z")}
    name = f"{cron_job.metadata.name}-{int(due // 60)}"
    metadata = {"labels": spec.labels, "annotations": notes}
    return new_job(Kind.CRON_JOB, cron_job, name, spec.job, metadata)


def _status(
    shown: CronJobStatus, known: CronJobStatus, jobs: Sequence[Job], now: float
) -> CronJobStatus:
    unfinished = {job.metadata.uid: job for job in jobs if job.status.phase not in FINAL}
    # References that are there stay as they are, and in their order.
    active = [each for each in shown.active if unfinished.pop(str(each.get("uid")), None)]
    active += map(_reference, sorted(unfinished.values(), key=_age))
    scheduled = (job.metadata.annotations.get(SCHEDULED_KEY, "") for job in jobs)
    completed = (job for job in jobs if job.status.phase is JobPhase.COMPLETED)
    return CronJobStatus(
        tuple(active),
        _latest(
            shown.last_schedule_time,
            known.last_schedule_time,
            *(text for text in scheduled if from_timestamp(text) <= now),
        ),
        _latest(
            shown.last_successful_time,
            known.last_successful_time,
            *(job.status.state.last_transition_time for job in completed),
        ),
    )


def _latest(*timestamps: str) -> str:
    moment = max(map(from_timestamp, timestamps))
    return to_timestamp(moment) if moment > 0 else ""


def _reference(job: Job) -> Json:
    meta = job.metadata
    return {
        "apiVersion": Kind.JOB.api_version,
        "kind": Kind.JOB.title,
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
    }


def _beyond_history(spec: CronJobSpec, jobs: Sequence[Job]) -> Iterator[Job]:
    newest_first = sorted(_not_deleting(jobs), key=_age, reverse=True)
    for phases, kept in (
        ((JobPhase.COMPLETED,), spec.successes_kept),
        ((JobPhase.FAILED, JobPhase.TERMINATED), spec.failures_kept),
    ):
        yield from [job for job in newest_first if job.status.phase in phases][kept:]


def _has_missed_too_many(spec: CronJobSpec, since: float, now: float) -> bool:
    moment = since if spec.starting_deadline is None else max(since, now - spec.starting_deadline)
    for _ in range(_MOST_MISSED + 1):
        if (moment := spec.schedule.following(since, moment)) > now:
            return False
    return True


def _not_deleting(jobs: Sequence[Job]) -> list[Job]:
    return [job for job in jobs if not job.metadata.deletion_timestamp]


def _age(job: Job) -> tuple[float, str]:
    return job.created, job.key
