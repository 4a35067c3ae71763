"""Stand-ins for the pods that a Job has yet to create.

A Job with `dependsOn` starts only if its whole minimum fits. The stand-ins for its later stages
then keep their nodes, as reservations, until the real pods take them over.
"""

from collections.abc import Sequence
from functools import lru_cache

from scheduler_core.framework.policy import Minimum
from scheduler_core.objects.pod import Pod
from scheduler_core.placement.placer import Ask
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import Batch


def is_stand_in(pod: Pod) -> bool:
    return not pod.key.partition("/")[0]


def whole_minimum(group: Group) -> Ask:
    """What is left of the Job's minimum: each role's own pods if they all exist, else stand-ins."""
    real = Ask(group.waiting, Minimum(0))
    batches: dict[Batch, Sequence[Pod]] = {}
    parts = group.parts_to_come
    for part in parts:
        role = part.batch.role
        if real.waiting_as(role) >= part.pods:
            batches |= {batch: pods for batch, pods in group.waiting.items() if batch.role == role}
        else:
            batches[part.batch] = _stand_ins(part.batch, part.pods)
    roles = tuple(sorted((part.batch.role, part.pods) for part in parts))
    return Ask(batches, Minimum(sum(part.pods for part in parts), roles, roles_bind=True))


def roles_without_pods(group: Group) -> list[str]:
    real = Ask(group.waiting, Minimum(0))
    return [p.batch.role for p in group.parts_to_come if real.waiting_as(p.batch.role) < p.pods]


def can_begin(group: Group) -> bool:
    """The pods of its first stage exist."""
    first = {part.batch.role for part in group.parts_to_come if not part.later}
    return bool(first) and first.isdisjoint(roles_without_pods(group))


@lru_cache(maxsize=64)
def _stand_ins(batch: Batch, number: int) -> Sequence[Pod]:
    role, shape, priority = batch
    return [
        Pod(f"/{role}-{i}", uid="", shape=shape, role=role, index=i, priority=priority)
        for i in range(number)
    ]
