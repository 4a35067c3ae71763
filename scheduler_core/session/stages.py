"""Stand-ins for the pods that a Job has yet to create.

A Job with `dependsOn` starts only if its whole minimum fits. The stand-ins for its later stages
then keep their nodes, as reservations, until the real pods take them over.
"""

from collections.abc import Sequence
from functools import lru_cache

from scheduler_core.framework.request import Minimum
from scheduler_core.objects.pod import Pod
from scheduler_core.placement.placer import GangRequest
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import PodSet


def is_placeholder(pod: Pod) -> bool:
    return not pod.key.partition("/")[0]


def whole_minimum(group: Group) -> GangRequest:
    """What is left of the Job's minimum: each role's own pods if they all exist, else stand-ins."""
    real = GangRequest(group.waiting, Minimum(0))
    pod_sets: dict[PodSet, Sequence[Pod]] = {}
    tasks = group.tasks_to_come
    for task in tasks:
        role = task.pod_set.role
        if real.waiting_as(role) >= task.pods:
            pod_sets |= {
                pod_set: pods for pod_set, pods in group.waiting.items() if pod_set.role == role
            }
        else:
            pod_sets[task.pod_set] = _placeholders(task.pod_set, task.pods)
    roles = tuple(sorted((task.pod_set.role, task.pods) for task in tasks))
    return GangRequest(pod_sets, Minimum(sum(task.pods for task in tasks), roles, roles_bind=True))


def roles_without_pods(group: Group) -> list[str]:
    real = GangRequest(group.waiting, Minimum(0))
    return [p.pod_set.role for p in group.tasks_to_come if real.waiting_as(p.pod_set.role) < p.pods]


def can_begin(group: Group) -> bool:
    """The pods of its first stage exist."""
    first = {task.pod_set.role for task in group.tasks_to_come if not task.later}
    return bool(first) and first.isdisjoint(roles_without_pods(group))


@lru_cache(maxsize=64)
def _placeholders(pod_set: PodSet, number: int) -> Sequence[Pod]:
    role, shape, priority = pod_set
    return [
        Pod(f"/{role}-{i}", uid="", shape=shape, role=role, index=i, priority=priority)
        for i in range(number)
    ]
