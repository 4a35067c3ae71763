"""Keeps track of every workflow and its Jobs, and syncs those that something has happened to."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from scheduler_core.admission.schema import Findings
from scheduler_core.admission.workflows import (
    CronJobSpec,
    JobFlowSpec,
    review_cron_job,
    review_job_flow,
    review_job_template,
)
from scheduler_core.controllers.dispatch import RETRY_S, Dispatcher
from scheduler_core.controllers.workflows.cron_jobs import sync_cron_job
from scheduler_core.controllers.workflows.job_flows import sync_job_flow
from scheduler_core.controllers.workflows.outcome import (
    WorkflowResult,
    queue_of,
    step_of,
    with_label_of,
)
from scheduler_core.objects.events import LONGEST_MESSAGE, event
from scheduler_core.objects.job import Job
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.times import from_timestamp
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import difference, dig, text_at
from scheduler_core.objects.workflows import (
    BY_TEMPLATE_KEY,
    JOB_TEMPLATE,
    JobTemplateStatus,
    Workflow,
    workflow_key_of,
)
from scheduler_core.objects.writes import Create, SetStatus
from scheduler_core.reporting.report import Code, WorkflowReport
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.indexes import discard

_MOST_STEPS_REPORTED = 1000


@dataclass
class TrackedWorkflow:
    """What is remembered of a workflow, under the key `KIND/NAMESPACE/NAME`."""

    kind: Kind
    record: Workflow[Any]
    outcome: WorkflowResult[Any]  # of its last sync
    spec: CronJobSpec | JobFlowSpec | None = None
    findings: Findings = field(default_factory=Findings)
    making: str = ""  # the key of the Job that was last sent for it
    refusal: str = ""  # why the cluster would not make that
    told: set[tuple[str, str]] = field(default_factory=set)

    @property
    def key(self) -> str:
        return f"{self.kind.title}/{self.record.key}"


class WorkflowController:
    """Runs CronJobs and JobFlows, and keeps their statuses and those of JobTemplates."""

    def __init__(self, state: ClusterState, dispatcher: Dispatcher) -> None:
        self.tracked: dict[str, TrackedWorkflow] = {}
        self.next_deadline = math.inf
        self._state = state
        self._dispatcher = dispatcher
        self._jobs: dict[str, Job] = {}
        self._jobs_of: dict[str, set[str]] = {}  # by workflow
        self._obstructed: set[str] = set()  # another's Job may have a name that these need
        self._dirty: set[str] = set()
        self._unreported: set[str] = set()
        self._wake: dict[str, float] = {}

    def keys(self, kind: Kind) -> list[str]:
        return [each.record.key for each in self.tracked.values() if each.kind is kind]

    def jobs_of(self, kind: Kind, key: str) -> set[str]:
        return self._jobs_of.get(f"{kind.title}/{key}", set())

    def replace(self, kind: Kind, name: str, record: Workflow[Any] | None) -> None:
        """Add, update or remove a workflow, given its `NAMESPACE/NAME`."""
        old = self.tracked.pop(key := f"{kind.title}/{name}", None)
        self._dirty.add(key)
        if record and old and old.record.metadata.uid == record.metadata.uid:
            is_edited = (old.record.spec, old.record.problem) != (record.spec, record.problem)
            self.tracked[key], old.record = old, record
        else:
            is_edited = True
            if record:
                self.tracked[key] = TrackedWorkflow(kind, record, WorkflowResult(record.status, ""))
        if is_edited and record:
            _review(self.tracked[key])
        if is_edited and kind is Kind.JOB_TEMPLATE:
            flows = f"{Kind.JOB_FLOW.title}/{name.partition('/')[0]}/"
            self._dirty.update(each for each in self.tracked if each.startswith(flows))

    def replace_job(self, key: str, job: Job | None) -> None:
        if old := self._jobs.pop(key, None):
            for workflow in _workflows_of(old):
                discard(self._jobs_of, workflow, key)
                self._dirty.add(workflow)
        if job is None:
            self._dirty |= self._obstructed
            return
        self._jobs[key] = job
        for workflow in _workflows_of(job):
            self._jobs_of.setdefault(workflow, set()).add(key)
            self._dirty.add(workflow)

    def refused(self, key: str, message: str) -> None:
        if tracked := self.tracked.get(key):
            tracked.refusal = message[:LONGEST_MESSAGE]
            self._dirty.add(key)

    def has_recorded(self, job: Job) -> bool:
        """Its workflow's status shows how it ended, so deleting it would lose nothing."""
        tracked = self.tracked.get(workflow_key_of(job))
        if tracked and tracked.kind is Kind.JOB_FLOW and tracked.findings.errors:
            return False  # its status stands still until it is mended
        return not tracked or tracked.outcome.status == tracked.record.status

    def resync(self) -> None:
        self._dirty.update(self.tracked)

    def run(self, now: float) -> None:
        if now >= self.next_deadline:
            self._dirty.update(key for key, moment in self._wake.items() if moment <= now)
            self.next_deadline = min((m for m in self._wake.values() if m > now), default=math.inf)
        dirty, self._dirty = self._dirty, set()
        self._unreported |= dirty
        self._obstructed -= dirty
        for key in sorted(dirty):
            self._wake.pop(key, None)
            if (tracked := self.tracked.get(key)) and (wake_at := self._sync(tracked, now)) > now:
                self._wake[key] = wake_at
                self.next_deadline = min(self.next_deadline, wake_at)

    def take_reports(self) -> dict[str, WorkflowReport | None]:
        keys, self._unreported = sorted(self._unreported), set()
        return {k: _report(self.tracked[k]) if k in self.tracked else None for k in keys}

    def _sync(self, tracked: TrackedWorkflow, now: float) -> float:
        """Returns when it next needs a sync, if nothing else happens."""
        record = tracked.record
        try:
            outcome = self._outcome(tracked, now)
        except Exception as error:  # whatever is in one workflow, the others go on
            outcome = _invalid(record, f"It cannot be handled: {error!r}")
        tracked.outcome = outcome
        if outcome.warnings:
            self._obstructed.add(tracked.key)
        if self._state.observing or record.metadata.deletion_timestamp:
            return outcome.next_run
        if tracked.refusal and any(isinstance(write, Create) for write in outcome.writes):
            outcome.message = f"The cluster will not make its Job: {tracked.refusal}"
            outcome.warnings.append((Code.FAILED_CREATE, outcome.message))
        else:
            tracked.refusal = ""
        self._warn(tracked, now)
        self._send(tracked, now)
        unfinished = outcome.writes or outcome.status != record.status
        return min(outcome.next_run, now + RETRY_S if unfinished else math.inf)

    def _outcome(self, tracked: TrackedWorkflow, now: float) -> WorkflowResult[Any]:
        record, spec = tracked.record, tracked.spec
        # What we have seen and not yet written is all that is left of a Job that went at once.
        known = record.status if self._state.observing else tracked.outcome.status
        jobs = [self._jobs[key] for key in sorted(self._jobs_of.get(tracked.key, ()))]
        own = [job for job in jobs if job.metadata.owner.uid == record.metadata.uid]
        if tracked.findings.errors:
            outcome = _invalid(record, "; ".join(tracked.findings.errors))
            outcome.steps = list(map(step_of, jobs))
            return outcome
        if isinstance(spec, CronJobSpec):
            return sync_cron_job(record, spec, known, own, self._jobs, now)
        if isinstance(spec, JobFlowSpec):
            prefix = f"{JOB_TEMPLATE}/{record.metadata.namespace}/"
            found = {step: self.tracked.get(prefix + step) for step in spec.steps}
            templates = {step: each.record.spec for step, each in found.items() if each}
            return sync_job_flow(record, spec, known, own, self._jobs, templates, now)
        status = JobTemplateStatus(tuple(job.metadata.name for job in jobs))
        message = f"{count(len(jobs), 'Job')} made from it."
        return WorkflowResult(status, "Ready", message, list(map(step_of, jobs)))

    def _send(self, tracked: TrackedWorkflow, now: float) -> None:
        record, outcome, dispatcher = tracked.record, tracked.outcome, self._dispatcher
        for write in outcome.writes:
            if isinstance(write, Create) and tracked.kind is Kind.CRON_JOB:
                if dispatcher.awaits(Kind.JOB, tracked.making, now):
                    continue  # its concurrencyPolicy must see the last run first
                tracked.making = write.key
            if isinstance(write, Create):
                write = with_label_of(record, self._state.owner_label, write)
            dispatcher.send(write, now, on_behalf_of=tracked.key)
        shown, wanted = map(msgspec.to_builtins, (record.status, outcome.status))
        if patch := difference(shown, wanted):
            version = {"resourceVersion": record.metadata.resource_version}
            dispatcher.send(SetStatus(tracked.kind, record.key, patch, version), now)

    def _warn(self, tracked: TrackedWorkflow, now: float) -> None:
        """One event for each warning, for as long as it holds."""
        doubts = (("Misconfigured", each) for each in tracked.findings.warnings[:10])
        warnings = {*tracked.outcome.warnings, *doubts}
        about = tracked.kind, tracked.record.key, tracked.record.metadata.uid
        for reason, message in sorted(warnings - tracked.told):
            self._dispatcher.emit(event(*about, reason, message, now, warning=True))
        tracked.told = warnings


def _workflows_of(job: Job) -> Iterator[str]:
    """The keys of the workflow that owns a Job, and of the JobTemplate that it was made from."""
    if owner := workflow_key_of(job):
        yield owner
    namespace, _, name = job.metadata.labels.get(BY_TEMPLATE_KEY, "").partition(".")
    if name and namespace == job.metadata.namespace:
        yield f"{JOB_TEMPLATE}/{namespace}/{name}"


def _review(tracked: TrackedWorkflow) -> None:
    record, meta = tracked.record, tracked.record.metadata
    findings = tracked.findings = Findings([record.problem] if record.problem else [])
    if record.problem:
        tracked.spec = None
    elif tracked.kind is Kind.CRON_JOB:
        tracked.spec = review_cron_job(meta.name, record.spec, findings)
    elif tracked.kind is Kind.JOB_FLOW:
        tracked.spec = review_job_flow(meta.namespace, meta.name, record.spec, findings)
    else:
        review_job_template(meta.name, record.spec, findings)


def _invalid(record: Workflow[Any], problem: str) -> WorkflowResult[Any]:
    """Its Jobs and its status are left as they are, so that a mistake loses nothing."""
    message = problem[:LONGEST_MESSAGE]
    return WorkflowResult(
        record.status, Code.INVALID.value, message, warnings=[(Code.INVALID, message)]
    )


def _report(tracked: TrackedWorkflow) -> WorkflowReport:
    record, outcome = tracked.record, tracked.outcome
    queue, schedule, last_run = queue_of(record.spec), "", 0.0
    if tracked.kind is Kind.CRON_JOB:
        queue = queue_of(dig(record.spec, "jobTemplate", "spec"))
        zone = text_at(record.spec, "timeZone") or "UTC"
        schedule = f"{text_at(record.spec, 'schedule')[:100]} ({zone[:60]})"
        last_run = from_timestamp(outcome.status.last_schedule_time)
    elif tracked.kind is Kind.JOB_FLOW:
        queue = next((step.queue for step in outcome.steps if step.queue), "")
    return WorkflowReport(
        key=tracked.key,
        queue=queue,
        state=outcome.state,
        message=outcome.message,
        created=record.created,
        schedule=schedule,
        last_run=last_run or None,
        next_run=outcome.next_run if outcome.next_run < math.inf else None,
        steps=outcome.steps[:_MOST_STEPS_REPORTED],
        warnings=tracked.findings.warnings[:20],
    )
