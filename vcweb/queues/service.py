"""Every change to a queue: permission, validation, the write to the cluster, then the mirror.

The cluster is read afresh for each, and a refused change has changed nothing.
"""

import logging
from collections.abc import Callable, Mapping, Sequence

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied

from scheduler_core.admission.queues import Problem, check_edit, replacing, to_spec_patch
from scheduler_core.errors import ConflictError, NotFoundError
from scheduler_core.objects import queue as records
from scheduler_core.objects.kinds import Kind, read_any_queue
from scheduler_core.objects.queue import BUILT_IN_SPECS, DEFAULT, ROOT, QueueState
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json, merge_patch, text_at
from vcweb.cluster import current_cluster
from vcweb.mirror.models import Queue
from vcweb.mirror.rows import store_queue

log = logging.getLogger(__name__)

Actor = AbstractBaseUser | AnonymousUser
Queues = Mapping[str, records.Queue]

_ATTEMPTS = 5


class InvalidEditError(Exception):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("; ".join(f"{field}: {message}" for field, message in problems))
        self.problems = problems


class StaleEditError(ConflictError):
    def __init__(self, current: Queue) -> None:
        super().__init__(f"queue {current.name} has changed since you read it; read it again")
        self.current = current


def may_write(actor: Actor) -> bool:
    return actor.is_active and getattr(actor, "is_superuser", False)


def create_queue(actor: Actor, name: str, edit: Json) -> Queue:
    queues = _begin(actor)
    if name in queues:
        raise ConflictError(f"queue {name} exists already; choose another name")
    _check(name, edit, queues)
    spec = merge_patch(BUILT_IN_SPECS[DEFAULT], to_spec_patch(edit))
    reply = current_cluster().create(Kind.QUEUE, Kind.QUEUE.document(name, spec=spec))
    return _finish(actor, f"created with {edit}", reply)


def update_queue(
    actor: Actor, name: str, edit: Json, *, version: str | None = None, replace: bool = False
) -> Queue:
    """Merge `edit` in, where None removes a key. With `replace`, what it omits is removed too."""

    def patch_for(queue: records.Queue, queues: Queues) -> Json:
        if version and version != queue.revision:
            raise StaleEditError(store_queue(queue))
        whole = replacing(queue.spec, edit) if replace else edit
        _check(name, whole, queues)
        return {"spec": to_spec_patch(whole)}

    return _patch(actor, name, f"edited with {edit}", patch_for)


def open_queue(actor: Actor, name: str) -> Queue:
    def patch_for(queue: records.Queue, queues: Queues) -> Json:
        if (parent := queues.get(queue.parent)) and not parent.is_open:
            raise ConflictError(f"its parent {parent.key} is not open; open that first")
        return {"status": {"state": QueueState.OPEN.value}}

    return _patch(actor, name, "opened", patch_for)


def close_queue(actor: Actor, name: str) -> Queue:
    """It admits nothing new. What is admitted runs on, and it is Closed once that has gone."""

    def patch_for(queue: records.Queue, queues: Queues) -> Json:
        if name == ROOT:
            raise ConflictError("root cannot be closed; close the queues below it instead")
        draining = _children(name, queues) or _groups_in(name)
        return {"status": {"state": (QueueState.CLOSING if draining else QueueState.CLOSED).value}}

    return _patch(actor, name, "closed", patch_for)


def delete_queue(actor: Actor, name: str) -> None:
    queues = _begin(actor)
    queue = _existing(name, queues)
    if name in BUILT_IN_SPECS:
        raise ConflictError(f"{name} is built in, and cannot be deleted")
    if children := _children(name, queues):
        raise ConflictError(
            f"{name} has queues below it ({children[0]}); move or delete them first"
        )
    if groups := _groups_in(name):
        raise ConflictError(
            f"{name} still has {count(groups, 'pod group')}; close it, and delete it when empty"
        )
    current_cluster().delete(Kind.QUEUE, name, queue.uid)
    Queue.objects.filter(name=name).delete()
    log.info("Queue %s deleted by %s", name, actor)


def _patch(
    actor: Actor, name: str, what: str, patch_for: Callable[[records.Queue, Queues], Json]
) -> Queue:
    """The patch lands only on the version that was checked. Status writes move that, so retry."""
    for _ in range(_ATTEMPTS):
        queues = _begin(actor)
        queue = _existing(name, queues)
        patch = patch_for(queue, queues) | {"metadata": {"resourceVersion": queue.version}}
        try:
            reply = current_cluster().patch(Kind.QUEUE, name, patch, status="status" in patch)
        except ConflictError:
            continue
        return _finish(actor, what, reply)
    raise ConflictError(f"queue {name} keeps changing; try again")


def _begin(actor: Actor) -> Queues:
    if not may_write(actor):
        raise PermissionDenied("Only superusers may change queues.")
    queues = map(read_any_queue, current_cluster().items(Kind.QUEUE))
    return {queue.key: queue for queue in queues}


def _finish(actor: Actor, what: str, reply: Json) -> Queue:
    row = store_queue(read_any_queue(reply))
    log.info("Queue %s %s by %s", row.name, what, actor)
    return row


def _existing(name: str, queues: Queues) -> records.Queue:
    if name not in queues:
        raise NotFoundError(f"there is no queue {name}")
    return queues[name]


def _check(name: str, edit: Json, queues: Queues) -> None:
    problems = check_edit(name, edit, queues)
    parent = edit.get("parent")
    moved = parent in queues and (name not in queues or queues[name].parent != parent)
    if not problems and moved and parent != ROOT and (parent == DEFAULT or _groups_in(str(parent))):
        problems = [("parent", f"{parent} takes pod groups, which a parent cannot; choose another")]
    if problems:
        raise InvalidEditError(problems)


def _children(name: str, queues: Queues) -> list[str]:
    return [queue.key for queue in queues.values() if queue.parent == name]


def _groups_in(name: str) -> int:
    groups = current_cluster().items(Kind.POD_GROUP)
    return sum((text_at(group, "spec", "queue") or DEFAULT) == name for group in groups)
