"""Every change to a queue: permission, validation, the log, then the write to the cluster.

The cluster is read afresh for each, and a refused change has changed nothing.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec
from django.core.exceptions import PermissionDenied

from scheduler_core.admission.queues import Problem, check_edit, document_of, explicit, to_patch
from scheduler_core.errors import ConflictError, NotFoundError
from scheduler_core.objects import queue as records
from scheduler_core.objects.kinds import Kind, read_any_queue
from scheduler_core.objects.queue import BUILT_IN_SPECS, DEFAULT, ROOT, QueueState
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json, key_of, merge_patch, text_at
from vcweb.cluster import current_cluster
from vcweb.mirror.changes import Author, announced, forget_queue, store_queue
from vcweb.mirror.models import Queue
from vcweb.queues.access import Access, Actor
from vcweb.queues.delegation import Queues, check_powers, check_reach

NOT_A_WRITER = "Only operators and managers may change queues."
_ATTEMPTS = 5


class InvalidEditError(Exception):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("; ".join(f"{field}: {message}" for field, message in problems))
        self.problems = problems


class StaleEditError(ConflictError):
    def __init__(self, current: Queue) -> None:
        super().__init__(f"queue {current.name} has changed since you read it; read it again")
        self.current = current


def create_queue(actor: Actor, name: str, edit: Json, reason: str = "") -> Queue:
    access, queues = _begin(actor)
    if name in queues:
        raise ConflictError(f"queue {name} exists already; choose another name")
    new = _proposed(name, edit, queues)
    check_powers(access, new, queues)
    with announced(name, new, author := _author(actor, reason)):
        reply = current_cluster().create(Kind.QUEUE, document_of(new))
        return store_queue(read_any_queue(reply), author)


def update_queue(
    actor: Actor,
    name: str,
    edit: Json,
    *,
    version: str | None = None,
    replace: bool = False,
    reason: str = "",
) -> Queue:
    """Merge `edit` in, where None removes a key. With `replace`, what it omits is removed too."""

    def patch_for(access: Access, queue: records.Queue, queues: Queues) -> Json:
        if version and version != queue.revision:
            raise StaleEditError(Queue.objects.get(name=name))
        whole = explicit(queue, edit, replace=replace)
        check_powers(access, _proposed(name, whole, queues), queues)
        return to_patch(whole)

    return _patch(actor, name, reason, patch_for)


def propose(
    name: str,
    edit: Json,
    *,
    creating: bool = False,
    version: str | None = None,
    saved_by: Access | None = None,
) -> records.Queue:
    """The queue as the edit would leave it. It writes nothing, so a role is optional."""
    queues = _read(current_cluster().items(Kind.QUEUE))
    if creating and name in queues:
        raise ConflictError(f"queue {name} exists already; choose another name")
    if not creating and _existing(name, queues).revision != version and version:
        raise ConflictError(f"queue {name} has changed since you read it; read it again")
    new = _proposed(name, edit, queues)
    if saved_by:
        check_powers(saved_by, new, queues)
    return new


def open_queue(actor: Actor, name: str, reason: str = "") -> Queue:
    def patch_for(access: Access, queue: records.Queue, queues: Queues) -> Json:
        if (parent := queues.get(queue.parent)) and not parent.is_open:
            raise ConflictError(f"its parent {parent.key} is not open; open that first")
        return {"status": {"state": QueueState.OPEN.value}}

    return _patch(actor, name, reason, patch_for)


def close_queue(actor: Actor, name: str, reason: str = "") -> Queue:
    """It admits nothing new. What is admitted runs on, and it is Closed once that has gone."""

    def patch_for(access: Access, queue: records.Queue, queues: Queues) -> Json:
        if name == ROOT:
            raise ConflictError("root cannot be closed; close the queues below it instead")
        draining = _children(name, queues) or _groups_in(name)
        return {"status": {"state": (QueueState.CLOSING if draining else QueueState.CLOSED).value}}

    return _patch(actor, name, reason, patch_for)


def delete_queue(actor: Actor, name: str, reason: str = "") -> None:
    access, queues = _begin(actor, name)
    check_reach(access, queue := _existing(name, queues), queues)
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
    with announced(name, None, author := _author(actor, reason)):
        current_cluster().delete(Kind.QUEUE, name, queue.uid)
        forget_queue(name, author)


def _patch(
    actor: Actor, name: str, reason: str, patch_for: Callable[[Access, records.Queue, Queues], Json]
) -> Queue:
    """The patch lands only on the version that was checked. Status writes move that, so retry."""
    for _ in range(_ATTEMPTS):
        access, queues = _begin(actor, name)
        check_reach(access, queue := _existing(name, queues), queues)
        patch = patch_for(access, queue, queues)
        patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": queue.version}
        now = document_of(queue) | {"status": {"state": queue.state or "Open"}}
        after, author = read_any_queue(merge_patch(now, patch)), _author(actor, reason)
        with suppress(ConflictError), announced(name, after, author):
            reply = current_cluster().patch(Kind.QUEUE, name, patch, status="status" in patch)
            return store_queue(read_any_queue(reply), author)
    raise ConflictError(f"queue {name} keeps changing; try again")


def _begin(actor: Actor, name: str = "") -> tuple[Access, Queues]:
    if not (access := Access(actor)).writes_any:
        raise PermissionDenied(NOT_A_WRITER)
    documents = current_cluster().items(Kind.QUEUE)
    for document in (each for each in documents if key_of(each) == name):
        # So that an edit which the recorder has yet to see is not put down to this person.
        store_queue(read_any_queue(document), Author.of(document))
    return access, _read(documents)


def _read(documents: list[Json]) -> Queues:
    return {queue.key: queue for queue in map(read_any_queue, documents)}


def _author(actor: Actor, reason: str) -> Author:
    return Author(actor.get_username(), reason, "vcweb")


def _proposed(name: str, edit: Json, queues: Queues) -> records.Queue:
    old = queues.get(name) or records.Queue(name, spec=BUILT_IN_SPECS[DEFAULT])
    _check(name, edit, queues)
    new = read_any_queue(
        merge_patch(document_of(old), to_patch(explicit(old, edit, replace=False)))
    )
    kept = ("uid", "created", "state", "closed_by_parent")
    return msgspec.structs.replace(
        new, generation=old.generation + 1, **{f: getattr(old, f) for f in kept}
    )


def _existing(name: str, queues: Queues) -> records.Queue:
    if name not in queues:
        raise NotFoundError(f"there is no queue {name}")
    return queues[name]


def _check(name: str, edit: Json, queues: Queues) -> None:
    problems = check_edit(name, edit, queues)
    parent = edit.get("parent")
    moved = parent in queues and (name not in queues or queues[name].parent != parent)
    if not problems and moved and parent != ROOT and (parent == DEFAULT or _groups_in(str(parent))):
        problems = [("parent", how_to_divide(str(parent)))]
    if problems:
        raise InvalidEditError(problems)


def how_to_divide(name: str) -> str:
    """For a queue that takes pod groups."""
    if name == DEFAULT:
        return "default takes the jobs that name no queue, which a parent cannot; choose another"
    return (
        f"{name} has jobs, and a queue with children runs none of its own. Either close it, let "
        "its jobs end, open it and then divide it; or ask an operator to make a new queue, move "
        f"{name} below that, and make you its manager"
    )


def _children(name: str, queues: Queues) -> list[str]:
    return [queue.key for queue in queues.values() if queue.parent == name]


def _groups_in(name: str) -> int:
    groups = current_cluster().items(Kind.POD_GROUP)
    return sum((text_at(group, "spec", "queue") or DEFAULT) == name for group in groups)
