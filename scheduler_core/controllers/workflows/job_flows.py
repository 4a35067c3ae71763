"""One sync of one JobFlow. Its status remembers finished steps, so none is ever run again."""

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from scheduler_core.admission.jobs import review_job
from scheduler_core.admission.schema import Findings
from scheduler_core.admission.workflows import JobFlowSpec
from scheduler_core.controllers.workflows.outcome import (
    WorkflowResult,
    deletion,
    new_job,
    queue_of,
    step_of,
)
from scheduler_core.objects.job import Job, JobPhase
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json
from scheduler_core.objects.workflows import (
    BY_FLOW_KEY,
    BY_TEMPLATE_KEY,
    FlowState,
    JobFlowStatus,
    PhaseSpan,
    StepCondition,
    StepStatus,
    Workflow,
)
from scheduler_core.objects.workload import duration_of
from scheduler_core.reporting.report import StepReport

JobFlow = Workflow[JobFlowStatus]

PENDING, RUNNING, SUCCEED, FAILED = "Pending", "Running", "Succeed", "Failed"
_FAILURES = (JobPhase.FAILED, JobPhase.TERMINATED)
_SPANS_KEPT = 100  # of one Job's history, so that a Job that keeps restarting cannot fill it
_LONGEST_RUN_S = 100 * 365 * 86400


def sync_job_flow(
    flow: JobFlow,
    spec: JobFlowSpec,
    known: JobFlowStatus,
    jobs: Sequence[Job],
    taken: Container[str],
    templates: Mapping[str, Json],
    now: float,
) -> WorkflowResult[JobFlowStatus]:
    """As `sync_cron_job`. `templates` has the specs of its steps' JobTemplates that exist."""
    by_name = {job.metadata.name: job for job in jobs}
    names = {step: f"{flow.metadata.name}-{step}" for step in spec.steps}
    has_succeeded = flow.status.state.phase == SUCCEED
    status = (
        flow.status if has_succeeded else _status(flow, known, list(names.values()), by_name, now)
    )
    outcome = WorkflowResult(status, status.state.phase)
    if has_succeeded and spec.deletes_jobs:
        outcome.writes += [deletion(job) for job in jobs if not job.metadata.deletion_timestamp]
    recorded = {entry.name: entry.state for entry in status.job_status_list}
    for step, targets in spec.steps.items():
        if job := by_name.get(names[step]):
            outcome.steps.append(step_of(job, step, targets))
            continue
        waits_for = [each for each in targets if recorded.get(names[each]) != JobPhase.COMPLETED]
        phase, note = "Waiting", ""
        if recorded.get(names[step]) in (JobPhase.COMPLETED, *_FAILURES):
            phase, note = recorded[names[step]], "Its Job has been deleted."
        elif outcome.state in (SUCCEED, FAILED):
            phase, note = "Skipped", "The JobFlow has ended, and makes no more Jobs."
        elif waits_for:
            note = f"Its Job waits for {', '.join(waits_for)} to complete."
        else:
            note = _start(flow, step, templates.get(step), taken, outcome)
        queue = queue_of(templates[step]) if step in templates else ""
        outcome.steps.append(StepReport(step, queue, phase, "", list(targets), note))
    done = sum(each.phase == JobPhase.COMPLETED for each in outcome.steps)
    progress = f"{done} of {count(len(spec.steps), 'step')} completed."
    outcome.message = " ".join([progress, *(message for _, message in outcome.warnings[:1])])
    return outcome


def _start(
    flow: JobFlow,
    step: str,
    template: Json | None,
    taken: Container[str],
    outcome: WorkflowResult[JobFlowStatus],
) -> str:
    """Add a step's Job to `outcome`, or else what prevents it. Returns a note on the step."""
    meta, findings = flow.metadata, Findings()
    if template is None:
        reason, note = "TemplateMissing", f"JobTemplate {step} does not exist; create it."
    elif not review_job(f"{meta.name}-{step}", template, findings):
        reason, note = "Invalid", f"JobTemplate {step} gives an invalid Job: {findings.errors[0]}."
    elif (key := f"{flow.key}-{step}") in taken:
        reason, note = "FailedCreate", f"Job {key} exists and is not this JobFlow's; delete it."
    else:
        marks = {
            BY_TEMPLATE_KEY: f"{meta.namespace}.{step}",
            BY_FLOW_KEY: f"{meta.namespace}.{meta.name}",
        }
        metadata = {"labels": marks, "annotations": marks}
        outcome.writes.append(
            new_job(Kind.JOB_FLOW, flow, f"{meta.name}-{step}", template, metadata)
        )
        return "Its Job is yet to be made."
    outcome.warnings.append((reason, note))
    return note


def _status(
    flow: JobFlow, known: JobFlowStatus, wanted: Sequence[str], jobs: Mapping[str, Job], now: float
) -> JobFlowStatus:
    entries = {e.name: e for e in (*flow.status.job_status_list, *known.job_status_list)}
    conditions = flow.status.conditions | known.conditions
    for name, job in sorted(jobs.items()):
        entries[name] = _entry(job, entries.get(name, StepStatus()), now)
        conditions[name] = StepCondition(
            job.status.state.phase or "",
            entries[name].start_timestamp,
            job.status.running_duration,
            job.status.task_status_count,
        )
    # A Job that has gone stays in its list only if it had finished.
    ended = (JobPhase.COMPLETED, *_FAILURES)
    states = {name: e.state for name, e in entries.items() if name in jobs or e.state in ended}

    def listed(*phases: str) -> tuple[str, ...]:
        return tuple(sorted(name for name, state in states.items() if state in phases))

    before = {flow.status.state.phase, known.state.phase}
    if FAILED in before or listed(*_FAILURES):
        phase = FAILED
    elif wanted and all(states.get(name) == JobPhase.COMPLETED for name in wanted):
        phase = SUCCEED
    elif RUNNING in before or listed(JobPhase.RUNNING, JobPhase.COMPLETED):
        phase = RUNNING
    else:
        phase = PENDING
    return JobFlowStatus(
        state=FlowState(phase),
        pending_jobs=listed(JobPhase.PENDING),
        running_jobs=listed(JobPhase.RUNNING),
        completed_jobs=listed(JobPhase.COMPLETED),
        failed_jobs=listed(JobPhase.FAILED),
        terminated_jobs=listed(JobPhase.TERMINATED),
        un_know_jobs=listed("", JobPhase.RESTARTING, JobPhase.ABORTING, JobPhase.ABORTED),
        conditions=conditions,
        job_status_list=tuple(entries.values()),
    )


def _entry(job: Job, before: StepStatus, now: float) -> StepStatus:
    state, spans = job.status.state.phase or "", list(before.running_histories)
    if state and (not spans or spans[-1].state != state):
        if spans:
            spans[-1] = replace(spans[-1], end_timestamp=to_timestamp(now))
        spans.append(PhaseSpan(state, to_timestamp(now)))
    ran = min(duration_of(job.status.running_duration), _LONGEST_RUN_S)
    return StepStatus(
        name=job.metadata.name,
        state=state,
        start_timestamp=to_timestamp(job.created),
        end_timestamp=to_timestamp(job.created + ran) if job.status.running_duration else "",
        restart_count=job.status.retry_count,
        running_histories=tuple(spans[-_SPANS_KEPT:]),
    )
