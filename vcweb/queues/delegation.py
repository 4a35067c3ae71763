"""A manager divides a queue among its children, and can never make it larger."""

from collections.abc import Mapping

from django.core.exceptions import PermissionDenied

from scheduler_core.admission.queue_extras import extras_of
from scheduler_core.objects import queue as records
from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.quotas import SETTINGS
from scheduler_core.objects.wire import Json
from vcweb.accounts.models import Role
from vcweb.mirror.history import Run, Usage
from vcweb.queues.access import Access

Queues = Mapping[str, records.Queue]


def check_reach(access: Access, queue: records.Queue, queues: Queues) -> None:
    parents = {name: each.parent for name, each in queues.items()}
    if not access.is_operator and (queue.key == ROOT or not access.divides(queue.parent, parents)):
        raise out_of_reach(access, queue.key, queue.parent)


def out_of_reach(access: Access, name: str, parent: str) -> PermissionDenied:
    yours = f" You may change queues whose parent is {' or '.join(sorted(access.managed))}."
    return PermissionDenied(
        f"Only an operator, or a manager of its parent {parent or ROOT}, may change {name}."
        + yours * bool(access.managed)
    )


def check_powers(access: Access, new: records.Queue, queues: Queues) -> None:
    """These would reach beyond the manager's own subtree."""
    check_reach(access, new, queues)
    if access.is_operator:
        return
    old = queues.get(new.key, records.Queue(new.key))
    if (old.priority, old.reclaimable) != (new.priority, new.reclaimable):
        raise PermissionDenied("Only an operator may change priority or reclaimable.")
    if _extras(old) != _extras(new):
        raise PermissionDenied(
            "Only an operator may change a queue's affinity, labels, annotations or other fields."
        )
    before = _uncovered(queues)
    for (name, field, resource), amount in _uncovered({**queues, new.key: new}).items():
        if amount > before.get((name, field, resource), 0):
            raise PermissionDenied(
                f"A manager may give a {field} of {resource} only below a queue that has one."
            )
    used = (model.objects.filter(queue=new.key).exists() for model in (Run, Usage, Role))
    if new.key not in queues and any(used):
        raise PermissionDenied(f"The name {new.key} has been in use; choose another.")


def _extras(queue: records.Queue) -> Json:
    """Without its quotas, which can only narrow what its ancestors' allow."""
    notes = {key: text for key, text in queue.annotations.items() if key not in SETTINGS}
    return extras_of(queue) | {"annotations": notes}


def _uncovered(queues: Queues) -> dict[tuple[str, str, str], int]:
    """A parent that does not name a resource is given whatever its children add up to."""
    return {
        (name, field, resource): amount
        for name, queue in queues.items()
        if queue.parent in queues and queue.parent != ROOT
        for field in ("guarantee", "deserved")
        for resource, amount in getattr(queue, field).items()
        if resource not in getattr(queues[queue.parent], field)
    }
