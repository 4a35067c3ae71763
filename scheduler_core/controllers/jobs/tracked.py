"""What the controller remembers of one Job, and the report that it makes of that."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduler_core.admission.job_spec import JobSpec
from scheduler_core.admission.schema import Findings
from scheduler_core.controllers.jobs.minimums import Minimums
from scheduler_core.controllers.jobs.pacing import Pacing
from scheduler_core.controllers.jobs.resources import JobResources
from scheduler_core.objects.job import ACTIVE, FINAL, Job, JobPhase, JobStatus
from scheduler_core.objects.queue import DEFAULT
from scheduler_core.objects.workflows import workflow_key_of
from scheduler_core.objects.workload import held_by
from scheduler_core.reporting.report import Code, JobReport, TaskReport
from scheduler_core.state.groups import Group


@dataclass
class Tracked:
    """What is remembered of a Job. All of it can be lost, at the price of some repeated writes."""

    job: Job
    status: JobStatus  # what it should be
    spec: JobSpec | None = None  # the last valid one
    spec_note: dict[str, str] = field(default_factory=dict)  # that spec, for its status to keep
    queue: str = ""  # the one in force, which trails an edit
    minimums: Minimums | None = None
    is_new: bool = True  # no PodGroup has been asked for yet
    findings: Findings = field(default_factory=Findings)
    had: dict[str, int] = field(default_factory=dict)
    companions: JobResources = field(default_factory=JobResources)
    pacing: Pacing = field(default_factory=Pacing)
    refusal: str = ""  # of anything but a pod
    refused_until: float = 0.0
    named_version: str = ""  # of the Job, when its claims' names were last sent
    name_again_at: float = 0.0
    waits_for: str | None = None  # its group's cause, or None until a report has given that
    told: set[tuple[str, str]] = field(default_factory=set)

    @property
    def group_keys(self) -> tuple[str, str]:
        """Its PodGroup's key, and the plain one that older Volcano gave."""
        return f"{self.job.key}-{self.job.metadata.uid}", self.job.key

    def note(self, status: JobStatus) -> None:
        """Take `status` as what it should be, with its last valid spec and why it waits."""
        if self.spec_note and status.phase not in FINAL:
            notes = status.controlled_resources | self.spec_note
            status = replace(status, controlled_resources=notes)
        if status.phase in ACTIVE and not status.state.reason and self.waits_for is not None:
            message = self.waits_for if status.phase is JobPhase.PENDING else ""
            status = replace(status, state=replace(status.state, message=message))
        self.status = status

    def report(self, group: Group | None) -> JobReport:
        job, status = self.job, self.status
        named = self.spec.queue if self.spec else str(job.spec.get("queue") or DEFAULT)[:253]
        samples = self.minimums.samples.values() if self.minimums else ()
        return JobReport(
            key=job.key,
            queue=self.queue or named,
            phase=status.phase,
            reason=Code.INVALID if job.problem else status.state.reason,
            message=job.problem or status.state.message,
            created=job.created,
            retries=status.retry_count,
            tasks=self._tasks(group),
            pod_group=group.key if group and group.exists else "",
            warnings=self.findings.warnings[:20],
            workflow=workflow_key_of(job),
            uid=job.metadata.uid,
            labels={**next((pod.labels for pod in samples), {}), **job.metadata.labels},
            held_by=held_by(job.metadata.annotations),
            priority_class=self.spec.priority_class if self.spec else "",
        )

    def _tasks(self, group: Group | None) -> list[TaskReport]:
        if not self.spec or not self.minimums:
            return []
        tasks, by_task = [], self.status.task_status_count
        for name, task in self.spec.tasks.items():
            counts = by_task[name].phase if name in by_task else {}
            succeeded = counts.get("Succeeded", 0)
            tasks.append(
                TaskReport(
                    name=name,
                    replicas=task.replicas,
                    minimum=self.minimums.allotted[name],
                    placed=group.ready_by_role.get(name, 0) if group else succeeded,
                    running=counts.get("Running", 0),
                    succeeded=succeeded,
                    failed=counts.get("Failed", 0),
                    depends_on=list(task.depends_on),
                )
            )
        return tasks
