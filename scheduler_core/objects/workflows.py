"""Workflows: Volcano's CronJob and JobFlow, which make Jobs, and the JobTemplates of a JobFlow.

Their specs stay JSON until `admission` has checked them.
"""

from typing import Any, Generic, TypeVar

import msgspec

from scheduler_core.objects.job import Job, TaskCounts
from scheduler_core.objects.nesting import check_nesting
from scheduler_core.objects.times import to_seconds
from scheduler_core.objects.wire import Json, Metadata, Source, Wire, decode, key_of, text_at

CRON_JOB, JOB_FLOW, JOB_TEMPLATE = "CronJob", "JobFlow", "JobTemplate"
SCHEDULED_KEY = "volcano.sh/cronjob-scheduled-timestamp"
BY_TEMPLATE_KEY = "volcano.sh/createdByJobTemplate"
BY_FLOW_KEY = "volcano.sh/createdByJobFlow"


class CronJobStatus(Wire, frozen=True, omit_defaults=True):
    """`active` holds references to its unfinished Jobs."""

    active: tuple[Json, ...] = ()
    last_schedule_time: str = ""
    last_successful_time: str = ""


class PhaseSpan(Wire, frozen=True, omit_defaults=True):
    """The time that a step's Job spent in one phase."""

    state: str = ""
    start_timestamp: str = ""
    end_timestamp: str = ""


class StepStatus(PhaseSpan, frozen=True, omit_defaults=True):
    """A JobFlow's record of one of its Jobs, which outlives the Job."""

    name: str = ""
    restart_count: int = 0
    running_histories: tuple[PhaseSpan, ...] = ()


class StepCondition(Wire, frozen=True, omit_defaults=True):
    """The counts of one of a JobFlow's Jobs."""

    phase: str = ""
    create_time: str = ""
    running_duration: str = ""
    task_status_count: dict[str, TaskCounts] = {}


class FlowState(Wire, frozen=True, omit_defaults=True):
    """Pending, Running, Succeed or Failed."""

    phase: str = ""


class JobFlowStatus(Wire, frozen=True, omit_defaults=True):
    """Each list holds the names of Jobs."""

    state: FlowState = FlowState()
    pending_jobs: tuple[str, ...] = ()
    running_jobs: tuple[str, ...] = ()
    completed_jobs: tuple[str, ...] = ()
    failed_jobs: tuple[str, ...] = ()
    terminated_jobs: tuple[str, ...] = ()
    un_know_jobs: tuple[str, ...] = ()
    conditions: dict[str, StepCondition] = {}
    job_status_list: tuple[StepStatus, ...] = ()


class JobTemplateStatus(Wire, frozen=True, omit_defaults=True):
    """The names of the Jobs that were made from it."""

    job_depends_on_list: tuple[str, ...] = ()


Status = TypeVar("Status", CronJobStatus, JobFlowStatus, JobTemplateStatus)


class _Document(Wire, Generic[Status], frozen=True):
    metadata: Metadata
    spec: Json = {}
    status: Status | None = None


class Workflow(msgspec.Struct, Generic[Status], frozen=True):
    """A CronJob, a JobFlow or a JobTemplate, each with its own kind of status."""

    key: str
    metadata: Metadata
    spec: Json
    status: Status
    problem: str = ""

    @property
    def created(self) -> float:
        return to_seconds(self.metadata.creation_timestamp)


def read_workflow(status: type[Status], source: Source) -> Workflow[Status]:
    found: Any = decode(source, _Document[status])  # type: ignore[valid-type]
    check_nesting(spec=found.spec, status=getattr(found.status, "active", ()))
    return Workflow(found.metadata.key, found.metadata, found.spec, found.status or status())


def unreadable_workflow(status: type[Status], document: Json, problem: str) -> Workflow[Status]:
    fields = ("name", "namespace", "uid", "resourceVersion")
    metadata = decode({name: text_at(document, "metadata", name) for name in fields}, Metadata)
    return Workflow(key_of(document), metadata, {}, status(), problem)


def workflow_key_of(job: Job) -> str:
    """`KIND/NAMESPACE/NAME` of the CronJob or JobFlow that made it, or nothing."""
    owner = job.metadata.owner
    if owner.kind in (CRON_JOB, JOB_FLOW) and "volcano.sh/" in owner.api_version:
        return f"{owner.kind}/{job.metadata.namespace}/{owner.name}"
    return ""
