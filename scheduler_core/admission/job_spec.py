"""A Job's spec once it has been defaulted and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from scheduler_core.objects.wire import Json


class Action(StrEnum):
    ABORT_JOB = "AbortJob"
    COMPLETE_JOB = "CompleteJob"
    RESTART_JOB = "RestartJob"
    RESTART_PARTITION = "RestartPartition"
    RESTART_POD = "RestartPod"
    RESTART_TASK = "RestartTask"
    RESUME_JOB = "ResumeJob"
    TERMINATE_JOB = "TerminateJob"


JOB_COMMANDS = ("AbortJob", "ResumeJob", "RestartJob", "TerminateJob", "CompleteJob")


class Event(StrEnum):
    ANY = "*"
    JOB_UPDATED = "JobUpdated"  # accepted, and never raised
    POD_EVICTED = "PodEvicted"
    POD_FAILED = "PodFailed"
    POD_PENDING = "PodPending"
    TASK_COMPLETED = "TaskCompleted"
    TASK_FAILED = "TaskFailed"
    UNKNOWN = "Unknown"


@dataclass(frozen=True)
class LifecyclePolicy:
    action: Action
    events: frozenset[str]
    exit_code: int | None
    timeout: float


@dataclass(frozen=True)
class Task:
    name: str
    replicas: int
    min_available: int
    max_retry: int
    template: Json
    policies: tuple[LifecyclePolicy, ...]
    depends_on: tuple[str, ...]
    needs_only_one: bool  # of the tasks that it depends on
    topology_policy: str
    partitions: Json

    @property
    def scheduler_name(self) -> str:
        return str(self.template["spec"]["schedulerName"])


@dataclass(frozen=True)
class JobSpec:
    queue: str
    min_available: int
    min_success: int | None
    max_retry: int
    priority_class: str
    time_to_live: int | None
    run_time: float  # 0 if it states none
    plugins: Mapping[str, Mapping[str, Any]]  # each with all of its flags
    policies: tuple[LifecyclePolicy, ...]
    volumes: tuple[Json, ...]
    network_topology: Json | None
    tasks: Mapping[str, Task]

    @property
    def replicas(self) -> int:
        return sum(task.replicas for task in self.tasks.values())
