"""Which lifecycle policy fires. Timers are kept in the Job's status, so they survive a restart."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scheduler_core.admission.job_spec import Action, Event, JobSpec, LifecyclePolicy
from scheduler_core.controllers.jobs.own_pods import Pods
from scheduler_core.objects.times import from_timestamp, to_timestamp

TIMER_PREFIX = "timer/"
_NEEDS_A_POD = (Action.RESTART_POD, Action.RESTART_PARTITION)


class Trigger(NamedTuple):
    event: Event
    task: str = ""
    pod: int | None = None  # its index
    exit_code: int = 0
    since: float | None = None  # where the object itself says

    @property
    def timer(self) -> str:
        return f"{TIMER_PREFIX}{self.event}/{self.task}/{'' if self.pod is None else self.pod}"

    def __str__(self) -> str:
        pod = f"pod {self.pod} of " if self.pod is not None else ""
        code = f" with exit code {self.exit_code}" if self.exit_code else ""
        return f"{self.event}{f' in {pod}task {self.task}' if self.task else ''}{code}"


class PolicyDecision(NamedTuple):
    fired: tuple[Action, Trigger] | None
    timers: dict[str, str]  # those still running
    wake_at: float


def judge(
    spec: JobSpec,
    pods: Pods,
    had: Mapping[str, int],
    timers: Mapping[str, str],
    now: float,
    *,
    gang_is_broken: bool,
    pending_from: float,
) -> PolicyDecision:
    """`had` is how many pods each task was last seen with.

    No pod counts as Pending before `pending_from`.
    """
    fired, running, wake_at = None, {}, math.inf
    if not spec.policies and not any(task.policies for task in spec.tasks.values()):
        return PolicyDecision(None, {}, math.inf)
    triggers = [*_triggers(spec, pods, had), *_still_evicted(spec, pods, timers)]
    for trigger in triggers + [Trigger(Event.UNKNOWN)] * gang_is_broken:
        if (policy := _policy_for(spec, trigger)) is None:
            continue
        began = timers.get(trigger.timer) or to_timestamp(math.ceil(now))
        since = max(trigger.since, pending_from) if trigger.since else from_timestamp(began)
        due = since + policy.timeout if policy.timeout else now
        if due <= now and not fired:
            fired = policy.action, trigger
            continue
        wake_at = min(wake_at, due)
        if trigger.since is None:  # an eviction leaves no other trace, so it is kept until acted on
            running[trigger.timer] = began
    return PolicyDecision(fired, running, wake_at)


def _triggers(spec: JobSpec, pods: Pods, had: Mapping[str, int]) -> Iterator[Trigger]:
    for name, task in spec.tasks.items():
        own = pods.current[name]
        lost = min(had.get(name, 0), task.replicas) - len(own)
        missing = own.absent(task.replicas) if lost > 0 else []
        yield from (Trigger(Event.POD_EVICTED, name, index) for index in missing[:lost])
        for index in sorted(own.failed_or_pending):
            pod = own.by_index[index]
            if pod.phase == "Failed" and pods.is_of_this_run(pod):
                yield Trigger(Event.POD_FAILED, name, index, pod.exit_code)
            elif pod.phase == "Pending":
                yield Trigger(Event.POD_PENDING, name, index, since=pod.created)
        if task.replicas and pods.in_phase(name, "Succeeded") == task.replicas:
            yield Trigger(Event.TASK_COMPLETED, name)
        if 0 < task.max_retry <= own.restarts:
            yield Trigger(Event.TASK_FAILED, name)


def _still_evicted(spec: JobSpec, pods: Pods, timers: Mapping[str, str]) -> Iterator[Trigger]:
    """An eviction's timer runs until a pod of that name does."""
    for timer in timers:
        event, _, rest = timer.removeprefix(TIMER_PREFIX).partition("/")
        name, _, index = rest.partition("/")
        task = spec.tasks.get(name)
        if event == Event.POD_EVICTED and task and index.isdecimal() and int(index) < task.replicas:
            pod = pods.current[name].by_index.get(int(index))
            if pod is None or pod.phase == "Pending":
                yield Trigger(Event.POD_EVICTED, name, int(index))


def _policy_for(spec: JobSpec, trigger: Trigger) -> LifecyclePolicy | None:
    """The first of the task's that matches, or else the first of the Job's."""
    own = spec.tasks[trigger.task].policies if trigger.task else ()
    for policy in (*own, *spec.policies):
        if trigger.event is Event.POD_PENDING and not policy.timeout:
            continue
        if policy.events & {trigger.event, Event.ANY} or policy.exit_code == trigger.exit_code:
            aimless = policy.action in _NEEDS_A_POD and trigger.pod is None
            aimless |= policy.action is Action.RESTART_TASK and not trigger.task
            return None if aimless or policy.action is Action.RESUME_JOB else policy
    return None
