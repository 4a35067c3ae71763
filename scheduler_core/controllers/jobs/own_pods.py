"""A Job's own pods, counted as a sync needs them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from scheduler_core.admission.job_spec import JobSpec, Task
from scheduler_core.objects.amounts import Tally
from scheduler_core.objects.pod import Pod
from scheduler_core.state.indexes import add_at


@dataclass(slots=True)
class TaskPods:
    """The pods that a Job wants of one task: of this run, within the replicas, and not deleted."""

    by_index: dict[int, Pod] = field(default_factory=dict)
    phases: Tally = field(default_factory=dict)
    failed_or_pending: set[int] = field(default_factory=set)
    up: int = 0  # ready, or succeeded
    restarts: int = 0  # of the containers of the pods that have not finished
    # By index and key, all pods of an index that several claim. The last by name counts.
    _rivals: dict[int, dict[str, Pod]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.by_index)

    def absent(self, replicas: int) -> list[int]:
        """The indexes that have no pod."""
        if len(self) == replicas:
            return []
        return [index for index in range(replicas) if index not in self.by_index]

    def count(self, pod: Pod, times: int) -> None:
        """Count a pod in, or with -1 take it out again."""
        holder = self.by_index.get(pod.index)
        if holder is None or (times < 0 and pod.index not in self._rivals):
            self._count(pod, times)
            return
        rivals = self._rivals.pop(pod.index, {holder.key: holder})
        if times > 0:
            rivals[pod.key] = pod
        else:
            del rivals[pod.key]
        if len(rivals) > 1:
            self._rivals[pod.index] = rivals
        self._count(holder, -1)
        self._count(rivals[max(rivals)], 1)

    def _count(self, pod: Pod, times: int) -> None:
        if times < 0:
            del self.by_index[pod.index]
            self.failed_or_pending.discard(pod.index)
        else:
            self.by_index[pod.index] = pod
            if pod.phase in ("Failed", "Pending"):
                self.failed_or_pending.add(pod.index)
        add_at(self.phases, pod.phase, times)
        if pod.phase == "Succeeded" or (pod.phase == "Running" and pod.ready):
            self.up += times
        if pod.phase in ("Pending", "Running"):
            self.restarts += pod.restarts * times


class Pods:
    """The pods that one Job owns. It is a `PodSummary`."""

    def __init__(self, spec: JobSpec, uid: str = "", version: int = 0) -> None:
        """It starts with no pods. `uid` and `version` are the Job's."""
        self.version = version
        self.all: dict[str, Pod] = {}
        self.current = {name: TaskPods() for name in spec.tasks}
        self.terminating = 0
        self._unwanted: dict[str, Pod] = {}
        self._tasks = spec.tasks
        self._uid = uid

    def count(self, pod: Pod, times: int) -> None:
        """Count a pod in, or with -1 take it out again. Another owner's is ignored."""
        if pod.origin.owner.uid != self._uid:
            return
        _index(self.all, pod, times)
        task = self._tasks.get(pod.role)
        # Volcano keeps an earlier run's finished pods when it resumes a Job, and counts them.
        counts = self.is_of_this_run(pod) or pod.phase != "Pending"
        if pod.deleting:
            self.terminating += times
        elif task and pod.index < task.replicas and counts:
            self.current[pod.role].count(pod, times)
        else:
            _index(self._unwanted, pod, times)

    def present(self) -> list[Pod]:
        """Those that are not being deleted, in order."""
        return _in_order(pod for pod in self.all.values() if not pod.deleting)

    def unwanted(self) -> list[Pod]:
        """Those that are present and not current, in order."""
        return _in_order(self._unwanted.values())

    def phases_by_task(self, *, only_current: bool) -> dict[str, Counter[str]]:
        """How many pods are in each phase."""
        by_task = {name: Counter(pods.phases) for name, pods in self.current.items()}
        if not only_current:
            for pod in self._unwanted.values():
                by_task.setdefault(pod.role, Counter())[pod.phase] += 1
        return by_task

    def is_of_this_run(self, pod: Pod) -> bool:
        return pod.origin.job_version >= self.version

    def in_phase(self, task: str, phase: str) -> int:
        return self.current[task].phases.get(phase, 0)

    def is_up(self, task: Task) -> bool:
        return self.current[task.name].up >= task.min_available

    def unlocked(self, spec: JobSpec) -> list[Task]:
        """A task that has pods stays unlocked, whatever has become of those that it waited for."""

        def is_unlocked(task: Task) -> bool:
            if not task.depends_on or self.current[task.name]:
                return True
            up = (self.is_up(spec.tasks[name]) for name in task.depends_on)
            return any(up) if task.needs_only_one else all(up)

        return [task for task in spec.tasks.values() if is_unlocked(task)]

    def shut_out(self, spec: JobSpec) -> list[str]:
        """The locked tasks that can never unlock, because too many pods before them have failed."""
        unlocked, lost = {task.name for task in self.unlocked(spec)}, list[str]()
        for name in TopologicalSorter(
            {t.name: t.depends_on for t in spec.tasks.values()}
        ).static_order():
            task = spec.tasks[name]
            before = (spec.tasks[each] for each in task.depends_on)
            down = [
                t.name in lost or t.replicas - self.in_phase(t.name, "Failed") < t.min_available
                for t in before
            ]
            if name not in unlocked and (all(down) if task.needs_only_one else any(down)):
                lost.append(name)
        return lost


def _index(pods: dict[str, Pod], pod: Pod, times: int) -> None:
    if times > 0:
        pods[pod.key] = pod
    else:
        del pods[pod.key]


def _in_order(pods: Iterable[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: (pod.role, pod.index, pod.key))
