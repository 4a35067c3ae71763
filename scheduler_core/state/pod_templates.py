"""A Job's minimum as its templates give it, so that it can be judged before its pods exist."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.topology import SubGroup


class PodSet(NamedTuple):
    """Waiting pods of one group that are interchangeable."""

    role: str
    shape: Shape
    priority: int
    sub_group: SubGroup | None = None


def pod_set_of(pod: Pod) -> PodSet:
    """The pod set that the pod is in while it waits."""
    shape = pod.shape
    return PodSet(pod.role, shape.as_asked if shape.devices else shape, pod.priority, pod.sub_group)


class TaskTemplate(NamedTuple):
    """One task's part of a Job's minimum."""

    pod_set: PodSet
    pods: int
    later: bool  # it depends on another task

    @property
    def role(self) -> str:
        """The task's name, which its pods carry as their role."""
        return self.pod_set.role


class JobPodTemplates(NamedTuple):
    """What scheduling knows of a Job before its pods exist."""

    tasks: tuple[TaskTemplate, ...]
    submitted: float  # the Job's own age, which each of its PodGroups takes
    samples: Mapping[str, Pod]  # by role
    replicas: Mapping[str, int]  # of the tasks that are unlocked
    run_time: float = 0.0
    restarted: bool = False
    held_by: str = ""
    all_replicas: tuple[tuple[str, int], ...] = ()  # by role, later stages included

    @property
    def use_devices(self) -> bool:
        """Whether any task asks for slices or has claims."""
        return any(pod.devices for pod in self.samples.values())
