"""Volcano's Job and Command. A Job's spec stays JSON until `admission` has checked it."""

from enum import StrEnum

import msgspec

from scheduler_core.objects.nesting import check_nesting
from scheduler_core.objects.times import to_seconds
from scheduler_core.objects.wire import Json, Metadata, Owner, Source, Wire, decode, key_of, text_at


class JobPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    ABORTING = "Aborting"
    ABORTED = "Aborted"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    TERMINATING = "Terminating"
    TERMINATED = "Terminated"
    FAILED = "Failed"


ACTIVE = (JobPhase.PENDING, JobPhase.RUNNING)
FINAL = (JobPhase.COMPLETED, JobPhase.TERMINATED, JobPhase.FAILED)


class JobState(Wire, frozen=True, omit_defaults=True):
    phase: JobPhase | None = None
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""


class JobCondition(Wire, frozen=True, omit_defaults=True):
    status: str = ""
    last_transition_time: str = ""


class TaskCounts(Wire, frozen=True, omit_defaults=True):
    phase: dict[str, int] = {}


class JobStatus(Wire, frozen=True, omit_defaults=True):
    state: JobState = JobState()
    min_available: int = 0
    pending: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    terminating: int = 0
    unknown: int = 0
    task_status_count: dict[str, TaskCounts] = {}
    version: int = 0
    retry_count: int = 0
    running_duration: str = ""
    controlled_resources: dict[str, str] = {}
    conditions: tuple[JobCondition, ...] = ()

    @property
    def phase(self) -> JobPhase:
        return self.state.phase or JobPhase.PENDING


class _Document(Wire, frozen=True):
    metadata: Metadata
    spec: Json = {}
    status: JobStatus = msgspec.field(default_factory=JobStatus)


class Job(msgspec.Struct, frozen=True):
    key: str
    metadata: Metadata
    spec: Json = {}
    status: JobStatus = msgspec.field(default_factory=JobStatus)
    problem: str = ""

    @property
    def created(self) -> float:
        return to_seconds(self.metadata.creation_timestamp)


def read_job(source: Source) -> Job:
    job = decode(source, _Document)
    check_nesting(spec=job.spec)
    return Job(job.metadata.key, job.metadata, job.spec, job.status)


def unreadable_job(document: Json, problem: str) -> Job:
    fields = ("name", "namespace", "uid", "resourceVersion")
    metadata = decode({name: text_at(document, "metadata", name) for name in fields}, Metadata)
    return Job(key_of(document), metadata, problem=problem)


class _CommandDocument(Wire, frozen=True):
    metadata: Metadata
    action: str = ""
    target: Owner = Owner()
    reason: str = ""
    message: str = ""


class Command(msgspec.Struct, frozen=True):
    key: str
    uid: str
    created: float = 0.0
    action: str = ""
    target: Owner = Owner()
    message: str = ""
    problem: str = ""


def read_command(source: Source) -> Command:
    command = decode(source, _CommandDocument)
    meta, message = command.metadata, command.message or command.reason
    created = to_seconds(meta.creation_timestamp)
    return Command(meta.key, meta.uid, created, command.action, command.target, message)


def unreadable_command(document: Json, problem: str) -> Command:
    return Command(key_of(document), text_at(document, "metadata", "uid"), problem=problem)
