"""Which of a Job's pods make up its minimum, and the PodGroup that says so."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from scheduler_core.admission.job_spec import JobSpec, Task
from scheduler_core.admission.templates import with_limits_as_requests
from scheduler_core.controllers.jobs.own_pods import Pods
from scheduler_core.controllers.jobs.view import JobView
from scheduler_core.objects.amounts import Tally, add, to_quota_usage
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import ROLE_KEY, SCHEDULER_NAME, Pod, read_pod
from scheduler_core.objects.pod_group import PodGroup, read_pod_group
from scheduler_core.objects.topology import PARTITION_KEY
from scheduler_core.objects.wire import Json
from scheduler_core.objects.workload import HOLD_KEY, held_by
from scheduler_core.state.pod_templates import JobPodTemplates, PodSet, TaskTemplate

OTHER_SCHEDULERS_KEY = "vcweb/other-schedulers"
_NOT_COPIED = ("kubectl.kubernetes.io/last-applied-configuration", HOLD_KEY)


class Minimums(NamedTuple):
    binding: Mapping[str, int]  # the task minimums that must each be met
    allotted: Mapping[str, int]  # the Job's whole minimum, shared out among its tasks
    samples: Mapping[str, Pod]  # what each task's pods will look like
    later: frozenset[str]  # the tasks that start out locked


def work_out(blueprint: JobView, priority_of: Callable[[str], int]) -> Minimums:
    """A task minimum below its replicas was chosen, and binds.

    One that equals its replicas is what defaulting gives, and binds only if the Job's minimum
    covers every task's. So `minAvailable: 3` over six plain replicas stays elastic.
    """
    spec = blueprint.spec
    tasks = list(spec.tasks.values())
    all_bind = spec.min_available >= sum(task.min_available for task in tasks)
    binding = {
        task.name: task.min_available
        for task in tasks
        if all_bind or task.min_available < task.replicas or task.partitions.get("minPartitions")
    }
    allotted = {task.name: binding.get(task.name, 0) for task in tasks}
    first_stage = [task.name for task in Pods(spec).unlocked(spec) if task.replicas]
    later = frozenset(task.name for task in tasks if task.replicas).difference(first_stage)
    if later and first_stage and not any(allotted[name] for name in first_stage):
        allotted[first_stage[0]] = 1  # later stages cannot start without it
    samples = {task.name: _sample(blueprint, task, priority_of) for task in tasks}
    for task in sorted(tasks, key=lambda t: (t.name in later, -samples[t.name].priority)):
        short = max(spec.min_available - sum(allotted.values()), 0)
        size = task.partitions.get("partitionSize", 1)  # a partition starts whole
        allotted[task.name] = min(
            math.ceil((allotted[task.name] + short) / size) * size, task.replicas
        )
    return Minimums(binding, allotted, samples, later)


def _sample(blueprint: JobView, task: Task, priority_of: Callable[[str], int]) -> Pod:
    spec = with_limits_as_requests(task.template["spec"])
    spec["priority"] = priority_of(spec.get("priorityClassName", ""))
    spec["volumes"] = []  # its claims may come only with its pods
    own = task.template.get("metadata", {})
    labels = own.get("labels", {}) | blueprint.labels_of(task)
    metadata = own | {"namespace": blueprint.job.metadata.namespace, "labels": labels}
    return read_pod({"metadata": metadata, "spec": spec})


def outline_of(blueprint: JobView, minimums: Minimums, pods: Pods) -> JobPodTemplates:
    """Without the pods that another scheduler will place, that failed, or that will never come."""
    lost = pods.shut_out(blueprint.spec) if minimums.later else ()
    parts = tuple(
        TaskTemplate(PodSet(name, pod.shape, pod.priority), number, name in minimums.later)
        for name, pod in minimums.samples.items()
        if (number := minimums.allotted[name] - pods.in_phase(name, "Failed")) > 0
        and pod.scheduler == SCHEDULER_NAME
        and name not in lost
    )
    job = blueprint.job
    replicas = {task.name: task.replicas for task in pods.unlocked(blueprint.spec)}
    restarted = job.status.retry_count > 0
    run_time, holder = blueprint.spec.run_time, held_by(job.metadata.annotations)
    in_all = tuple((task.name, task.replicas) for task in blueprint.spec.tasks.values())
    return JobPodTemplates(
        parts, job.created, minimums.samples, replicas, run_time, restarted, holder, in_all
    )


def group_spec(spec: JobSpec, minimums: Minimums, unlocked: Sequence[Task]) -> Json:
    """The gang is the tasks that are unlocked so far, and the reservation is the whole minimum."""
    reserved: Tally = {}
    for name, pods in minimums.allotted.items():
        add(reserved, minimums.samples[name].shape.requests, pods)
    fields = {
        "queue": spec.queue,
        "minMember": sum(minimums.allotted[task.name] for task in unlocked),
        "minTaskMember": {t.name: n for t in unlocked if (n := minimums.binding.get(t.name))},
        "minResources": to_quota_usage(reserved),
        "priorityClassName": spec.priority_class,
        "networkTopology": spec.network_topology,
        "subGroupPolicy": [
            _sub_groups(t, t in unlocked) for t in spec.tasks.values() if t.partitions
        ],
    }
    return {name: value for name, value in fields.items() if value}


def next_group(blueprint: JobView, minimums: Minimums, key: str) -> PodGroup:
    """The PodGroup that the Job will have once it has started over."""
    spec = group_spec(blueprint.spec, minimums, Pods(blueprint.spec).unlocked(blueprint.spec))
    return read_pod_group(new_group(blueprint, key.partition("/")[2], spec))


def _sub_groups(task: Task, is_unlocked: bool) -> Json:
    topology = task.partitions.get("networkTopology")
    return {
        "name": task.name,
        "subGroupSize": task.partitions["partitionSize"],
        "minSubGroups": task.partitions.get("minPartitions", 0) if is_unlocked else 0,
        "labelSelector": {"matchLabels": {ROLE_KEY: task.name}},
        "matchLabelKeys": [PARTITION_KEY],
        **({"networkTopology": topology} if topology else {}),
    }


def new_group(blueprint: JobView, name: str, spec: Json) -> Json:
    meta, tasks = blueprint.job.metadata, blueprint.spec.tasks.values()
    notes = {key: value for key, value in meta.annotations.items() if key not in _NOT_COPIED}
    if others := [
        f"{t.name}={t.scheduler_name}" for t in tasks if t.scheduler_name != SCHEDULER_NAME
    ]:
        notes[OTHER_SCHEDULERS_KEY] = ",".join(others)
    metadata = {"labels": meta.labels, "annotations": notes}
    return blueprint.owned(Kind.POD_GROUP, name, metadata=metadata, spec=spec)
