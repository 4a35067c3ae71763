"""A Job with everything around it, as one sync sees it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

from scheduler_core.admission.job_spec import JobSpec, Task
from scheduler_core.objects.job import Job
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import ROLE_KEY, Pod
from scheduler_core.objects.wire import Json

JOB_NAME_KEY = "volcano.sh/job-name"
JOB_NAMESPACE_KEY = "volcano.sh/job-namespace"
QUEUE_NAME_KEY = "volcano.sh/queue-name"


@dataclass(frozen=True)
class JobView:
    """What a Job's pods and other objects are made from."""

    job: Job
    spec: JobSpec

    @property
    def name(self) -> str:
        return self.job.metadata.name

    @property
    def labels(self) -> dict[str, str]:
        return {JOB_NAME_KEY: self.name, JOB_NAMESPACE_KEY: self.job.metadata.namespace}

    def labels_of(self, task: Task) -> dict[str, str]:
        return self.labels | {ROLE_KEY: task.name, QUEUE_NAME_KEY: self.spec.queue}

    def key(self, name: str) -> str:
        return f"{self.job.metadata.namespace}/{name}"

    def pod_name(self, task: Task, index: int) -> str:
        return f"{self.name}-{task.name}-{index}"

    def owned(self, kind: Kind, name: str, **fields: object) -> Json:
        document = kind.document(self.key(name), **fields)
        document["metadata"]["ownerReferences"] = [Kind.JOB.owner(self.name, self.job.metadata.uid)]
        return document


class Pods:
    """A Job's own pods."""

    def __init__(self, spec: JobSpec, version: int, pods: Iterable[Pod]) -> None:
        self.version = version
        self.all = sorted(pods, key=lambda pod: (pod.role, pod.index))
        # Those that the Job wants: of this run, within the replicas, and not being deleted.
        self.current: Mapping[str, dict[int, Pod]] = {name: {} for name in spec.tasks}
        self.unwanted: list[Pod] = []
        for pod in self.present():
            task = spec.tasks.get(pod.role)
            # Volcano keeps an earlier run's finished pods when it resumes a Job, and counts them.
            counts = pod.origin.job_version >= version or pod.phase != "Pending"
            if task and pod.index < task.replicas and counts:
                self.current[pod.role][pod.index] = pod
            else:
                self.unwanted.append(pod)

    def present(self) -> Iterator[Pod]:
        return (pod for pod in self.all if not pod.deleting)

    def is_of_this_run(self, pod: Pod) -> bool:
        return pod.origin.job_version >= self.version

    def count(self, task: str, *phases: str) -> int:
        return sum(pod.phase in phases for pod in self.current[task].values())

    def is_up(self, task: Task) -> bool:
        pods = self.current[task.name].values()
        up = sum(pod.phase == "Succeeded" or (pod.phase == "Running" and pod.ready) for pod in pods)
        return up >= task.min_available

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
                t.name in lost or t.replicas - self.count(t.name, "Failed") < t.min_available
                for t in before
            ]
            if name not in unlocked and (all(down) if task.needs_only_one else any(down)):
                lost.append(name)
        return lost
