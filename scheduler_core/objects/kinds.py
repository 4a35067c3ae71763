"""The kinds of object that vcweb touches, and the one place where they are read."""

from collections.abc import Callable
from enum import Enum
from typing import Any

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.node import Node, read_node, unreadable_node
from scheduler_core.objects.pod import Pod, read_pod, unreadable_pod
from scheduler_core.objects.pod_group import (
    PodGroup,
    PriorityClass,
    read_pod_group,
    read_priority_class,
    unreadable_pod_group,
    unreadable_priority_class,
)
from scheduler_core.objects.queue import Queue, read_queue, unreadable_queue
from scheduler_core.objects.wire import Json, Source, decode

Record = Pod | Node | PodGroup | Queue | PriorityClass


class Kind(Enum):
    POD = ("Pod", "v1", "pods", True)
    NODE = ("Node", "v1", "nodes", False)
    POD_GROUP = ("PodGroup", "scheduling.volcano.sh/v1beta1", "podgroups", True)
    QUEUE = ("Queue", "scheduling.volcano.sh/v1beta1", "queues", False)
    PRIORITY_CLASS = ("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", False)
    EVENT = ("Event", "v1", "events", True)
    LEASE = ("Lease", "coordination.k8s.io/v1", "leases", True)

    def __init__(self, title: str, api_version: str, plural: str, namespaced: bool) -> None:
        self.title = title
        self.api_version = api_version
        self.plural = plural
        self.namespaced = namespaced

    __hash__ = object.__hash__

    def document(self, key: str, **fields: Any) -> Json:
        """A new object of this kind. A `metadata` field is added to the name and namespace."""
        namespace, _, name = key.rpartition("/")
        metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
        metadata.update(fields.pop("metadata", {}))
        return {"apiVersion": self.api_version, "kind": self.title, "metadata": metadata, **fields}


_READERS: dict[Kind, tuple[Callable[[Source], Record], Callable[[Json, str], Record]]] = {
    Kind.PRIORITY_CLASS: (read_priority_class, unreadable_priority_class),
    Kind.QUEUE: (read_queue, unreadable_queue),
    Kind.NODE: (read_node, unreadable_node),
    Kind.POD_GROUP: (read_pod_group, unreadable_pod_group),
    Kind.POD: (read_pod, unreadable_pod),
}
WATCHED = tuple(_READERS)


def kind_of(document: Json) -> Kind | None:
    named = (document.get("kind"), document.get("apiVersion"))
    return next((kind for kind in Kind if named == (kind.title, kind.api_version)), None)


def read(kind: Kind, source: Source) -> Record:
    """Never fails: a malformed object becomes a record whose `problem` says what is wrong."""
    reader, salvage = _READERS[kind]
    try:
        return reader(source)
    except InputError as error:
        problem = str(error)
    except msgspec.ValidationError as error:
        fault, _, path = str(error).partition(" - at ")
        problem = f"{path.strip('`$.') or 'object'}: {fault[0].lower()}{fault[1:]}"
    return salvage(decode(source, dict), problem)


def read_any_queue(source: Source) -> Queue:
    queue = read(Kind.QUEUE, source)
    assert isinstance(queue, Queue)
    return queue
