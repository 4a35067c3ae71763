"""What one sync of a workflow gives, and the Jobs that it makes."""

import math
from dataclasses import dataclass, field
from typing import Any, Generic

from scheduler_core.admission.jobs import review_job
from scheduler_core.admission.schema import Findings
from scheduler_core.admission.volcano_defaults import with_volcano_defaults
from scheduler_core.objects.job import Job
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.queue import DEFAULT
from scheduler_core.objects.wire import Json, merge_patch, text_at
from scheduler_core.objects.workflows import Status, Workflow
from scheduler_core.objects.writes import Create, Delete, Write
from scheduler_core.reporting.report import StepReport


@dataclass
class WorkflowResult(Generic[Status]):
    """A workflow's status as it should be, the writes that are due, and what to tell people."""

    status: Status
    state: str
    message: str = ""
    steps: list[StepReport] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    warnings: list[tuple[str, str]] = field(default_factory=list)  # each a reason and a message
    next_run: float = math.inf


def new_job(kind: Kind, owner: Workflow[Any], name: str, spec: Json, metadata: Json) -> Create:
    """The Job has Volcano's defaults written out, so that Volcano can take it over."""
    if reviewed := review_job(name, spec, Findings()):
        spec = with_volcano_defaults(spec, reviewed)
    meta = owner.metadata
    metadata = metadata | {"ownerReferences": [kind.owner(meta.name, meta.uid)]}
    return Create(
        Kind.JOB, Kind.JOB.document(f"{meta.namespace}/{name}", metadata=metadata, spec=spec)
    )


def with_label_of(workflow: Workflow[Any], key: str, job: Create) -> Create:
    """The Job with this label of its workflow, unless it has its own."""
    value = workflow.metadata.labels.get(key)
    if not value or text_at(job.document, "metadata", "labels", key):
        return job
    return Create(Kind.JOB, merge_patch(job.document, {"metadata": {"labels": {key: value}}}))


def deletion(job: Job) -> Delete:
    return Delete(Kind.JOB, job.key, job.metadata.uid)


def queue_of(job_spec: object) -> str:
    return text_at(job_spec, "queue")[:253] or DEFAULT


def step_of(job: Job, name: str = "", after: tuple[str, ...] = ()) -> StepReport:
    name = name or job.metadata.name
    return StepReport(name, queue_of(job.spec), job.status.phase.value, job.key, list(after))
