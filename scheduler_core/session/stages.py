"""Placeholders for the pods that a Job has yet to create.

A Job with `dependsOn` starts only if its whole minimum fits. The placeholders for its later stages
then keep their nodes until the real pods take them over.
"""

from collections.abc import Sequence
from functools import lru_cache

from scheduler_core.framework.policy import Policy
from scheduler_core.framework.request import GangRequest, Minimum, count_role
from scheduler_core.objects.pod import Pod
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import PodSet


def is_placeholder(pod: Pod) -> bool:
    """Whether the pod only stands for one that is yet to be created. It has no namespace."""
    return not pod.namespace


def whole_minimum(group: Group, policy: Policy) -> GangRequest:
    """The request for what is left of a Job's minimum, later stages included.

    A role has its own pods if they all exist, and otherwise placeholders.
    """
    pod_sets: dict[PodSet, Sequence[Pod]] = {}
    tasks = group.tasks_to_come
    for task in tasks:
        if count_role(group.waiting, task.role) >= task.pods:
            for pod_set, pods in group.waiting.items():
                if pod_set.role == task.role:
                    pod_sets[pod_set] = pods
        else:
            pod_sets[task.pod_set] = _placeholders(task.pod_set, task.pods)
    roles = tuple(sorted((task.role, task.pods) for task in tasks))
    minimum = Minimum(sum(task.pods for task in tasks), roles, roles_bind=True)
    return policy.request(group, pod_sets, minimum)


def roles_without_pods(group: Group) -> list[str]:
    """The roles of a Job's minimum whose pods do not all exist yet."""
    tasks = group.tasks_to_come
    return [task.role for task in tasks if count_role(group.waiting, task.role) < task.pods]


def can_begin(group: Group) -> bool:
    """Whether the pods of a Job's first stage exist."""
    first = {task.role for task in group.tasks_to_come if not task.later}
    return bool(first) and first.isdisjoint(roles_without_pods(group))


@lru_cache(maxsize=64)
def _placeholders(pod_set: PodSet, number: int) -> Sequence[Pod]:
    role, shape, priority = pod_set
    return [
        Pod(f"/{role}-{i}", uid="", shape=shape, role=role, index=i, priority=priority)
        for i in range(number)
    ]
