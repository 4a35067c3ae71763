"""Commands: which Job each is for, what one does to a queue, and when it is spent."""

from collections.abc import Iterator, Mapping

from scheduler_core.objects.job import Command, Job
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.queue import ROOT, QueueState
from scheduler_core.objects.writes import Delete, SetStatus, Write, WritePriority
from scheduler_core.state.queues import QueueInfo

TARGET_PATIENCE_S = 10.0  # the watch may show a Command before the object that it names


def job_key(command: Command) -> str:
    is_for_a_job = command.target.kind == Kind.JOB.title
    return f"{command.key.partition('/')[0]}/{command.target.name}" if is_for_a_job else ""


def is_for(command: Command, job: Job) -> bool:
    return job_key(command) == job.key and command.target.uid in ("", job.metadata.uid)


def obey_or_drop(command: Command, queues: Mapping[str, QueueInfo], now: float) -> Iterator[Write]:
    """For a Command that no Job will take. It is deleted once the queue shows its effect."""
    queue = queues.get(command.target.name) if command.target.kind == Kind.QUEUE.title else None
    if queue and queue.exists:
        spec, state = queue.spec, None
        if command.action == "CloseQueue" and spec.is_open and queue.name != ROOT:
            state = QueueState.CLOSING
        elif command.action == "OpenQueue" and not spec.is_open and queue.parent_is_open:
            state = QueueState.OPEN
        if state:
            version = {"resourceVersion": spec.version}
            yield SetStatus(
                Kind.QUEUE, queue.name, {"state": state.value}, version, WritePriority.BLOCKING
            )
            return
    elif now < command.created + TARGET_PATIENCE_S:
        return
    yield Delete(Kind.COMMAND, command.key, command.uid)
