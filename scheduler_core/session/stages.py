"""Placeholders for the pods that a Job has yet to create.

A Job with `dependsOn` starts only if its whole minimum fits. The placeholders for its later stages
then keep their nodes until the real pods take them over.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count

from scheduler_core.framework.policy import Policy
from scheduler_core.framework.request import GangRequest, Minimum, count_role
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.topology import PARTITION_KEY, sub_group_of
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import PodSet, TaskTemplate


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
        elif group.sub_group_policies:
            pod_sets |= _placeholders_by_partition(group, task)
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


def _placeholders_by_partition(group: Group, task: TaskTemplate) -> dict[PodSet, Sequence[Pod]]:
    """Placeholders for a task's first partitions that lack pods."""
    assert group.templates
    labels, left = group.templates.samples[task.role].labels, task.pods
    pod_sets: dict[PodSet, Sequence[Pod]] = {}
    for index in count():
        name = sub_group_of(group.sub_group_policies, {**labels, PARTITION_KEY: str(index)})
        pod_set = task.pod_set._replace(sub_group=name)
        if not name or PARTITION_KEY not in group.sub_group_policies[name.policy].keys:
            return {pod_set: _placeholders(pod_set, task.pods)}
        if short := group.sub_groups.short(name):
            pod_sets[pod_set], left = _placeholders(pod_set, short), left - short
        if left <= 0:
            break
    return pod_sets


@lru_cache(maxsize=1024)
def _placeholders(pod_set: PodSet, number: int) -> Sequence[Pod]:
    role, shape, priority, sub_group = pod_set
    stem = "-".join([role, *sub_group.values]) if sub_group else role
    return [
        Pod(f"/{stem}-{i}", "", shape, role=role, index=i, priority=priority, sub_group=sub_group)
        for i in range(number)
    ]
