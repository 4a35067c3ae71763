"""What the scheduler wants done to the cluster. The simulator and Kubernetes take the same."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from enum import IntEnum
from typing import Protocol

import msgspec

from scheduler_core.errors import (
    ClusterError,
    ConflictError,
    NotFoundError,
    RefusedError,
    UnavailableError,
)
from scheduler_core.objects.cards import LOCK_KEY
from scheduler_core.objects.changes import Change, ClaimRefused, CreateRefused, SecretExists
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import ADMITTED_IN_KEY, ROLE_KEY
from scheduler_core.objects.times import from_timestamp
from scheduler_core.objects.wire import Json, Metadata, decode, difference, key_of, text_at

_LOCK_GOOD_S = 300.0


class Store(Protocol):
    """An API server. Every method may raise a `ClusterError`."""

    def get(self, kind: Kind, key: str) -> Json: ...

    def items(self, kind: Kind) -> list[Json]: ...

    def create(self, kind: Kind, document: Json) -> Json: ...

    def patch(self, kind: Kind, key: str, patch: Json, *, status: bool = False) -> Json:
        """Merge `patch` in. A `uid` or `resourceVersion` in its metadata is a precondition."""

    def delete(self, kind: Kind, key: str, uid: str) -> None: ...

    def bind(self, key: str, uid: str, node: str, annotations: Json | None = None) -> None:
        """Put a pod on a node. The annotations are added to the pod in the same write."""

    def evict(self, key: str, uid: str) -> None:
        """Delete a pod, if its disruption budgets allow that."""


class WritePriority(IntEnum):
    BLOCKING = 0  # pods wait for it
    STATUS = 1
    EVENT = 2
    POD_EVENT = 3  # there may be one for every pod, so these wait for all else


class Bind(msgspec.Struct, frozen=True, gc=False):
    key: str
    uid: str
    node: str
    queue: str = ""
    notes: tuple[tuple[str, str], ...] = ()  # more annotations, for the vGPU device plugin
    lock: str = ""  # the time to put in the node's vGPU lock first

    @property
    def kind(self) -> Kind:
        return Kind.POD

    @property
    def urgency(self) -> WritePriority:
        return WritePriority.BLOCKING

    @property
    def target(self) -> Hashable:
        """A later write to the same target makes this one pointless."""
        return (Kind.POD, self.key)

    def apply(self, store: Store) -> None:
        annotations = {ADMITTED_IN_KEY: self.queue, **dict(self.notes)}
        with _locked(store, self.node, self.lock) if self.lock else nullcontext():
            store.bind(self.key, self.uid, self.node, annotations)


@contextmanager
def _locked(store: Store, node: str, moment: str) -> Iterator[None]:
    """Take a node's vGPU lock. The device plugin removes it, unless the bind is refused."""
    meta = decode(store.get(Kind.NODE, node)["metadata"], Metadata)
    held = meta.annotations.get(LOCK_KEY, "")
    if held != moment and from_timestamp(moment) < from_timestamp(held) + _LOCK_GOOD_S:
        raise UnavailableError(f"node {node} has been locked for vGPU since {held}")
    lock = {"resourceVersion": meta.resource_version, "annotations": {LOCK_KEY: moment}}
    try:
        store.patch(Kind.NODE, node, {"metadata": lock})
    except ConflictError as error:
        raise UnavailableError(f"node {node} changed as it was being locked") from error
    try:
        yield
    except (RefusedError, ConflictError, NotFoundError):
        store.patch(Kind.NODE, node, {"metadata": {"annotations": {LOCK_KEY: None}}})
        raise


class WriteClaim(msgspec.Struct, frozen=True):
    """Changes a ResourceClaim's finalizers or its status, if it is still at this version."""

    key: str
    version: str
    finalizers: tuple[str, ...] = ()
    status: Json | None = None
    kind: Kind = Kind.RESOURCE_CLAIM
    urgency: WritePriority = WritePriority.BLOCKING

    @property
    def target(self) -> Hashable:
        return (self.kind, self.key)

    def apply(self, store: Store) -> None:
        metadata: Json = {"resourceVersion": self.version}
        if self.status is None:
            metadata["finalizers"] = list(self.finalizers)
            store.patch(self.kind, self.key, {"metadata": metadata})
        else:
            SetStatus(self.kind, self.key, self.status, metadata).apply(store)


class SetStatus(msgspec.Struct, frozen=True):
    kind: Kind
    key: str
    status: Json
    preconditions: Json
    urgency: WritePriority = WritePriority.STATUS

    @property
    def target(self) -> Hashable:
        return (self.kind, self.key)

    def apply(self, store: Store) -> None:
        patch = {"metadata": self.preconditions, "status": self.status}
        store.patch(self.kind, self.key, patch, status=True)


class Patch(msgspec.Struct, frozen=True):
    kind: Kind
    key: str
    patch: Json
    urgency: WritePriority = WritePriority.BLOCKING

    @property
    def target(self) -> Hashable:
        return (self.kind, self.key, Patch)

    def apply(self, store: Store) -> None:
        store.patch(self.kind, self.key, self.patch)


class Delete(msgspec.Struct, frozen=True):
    kind: Kind
    key: str
    uid: str
    urgency: WritePriority = WritePriority.BLOCKING

    @property
    def target(self) -> Hashable:
        return (self.kind, self.key, Delete)

    def apply(self, store: Store) -> None:
        store.delete(self.kind, self.key, self.uid)


class Evict(msgspec.Struct, frozen=True):
    key: str
    uid: str
    message: str
    obeys_budgets: bool
    kind: Kind = Kind.POD
    urgency: WritePriority = WritePriority.BLOCKING

    @property
    def target(self) -> Hashable:
        return (self.kind, self.key, Delete)

    def apply(self, store: Store) -> None:
        if self.obeys_budgets:
            store.evict(self.key, self.uid)
            return
        # As kube-scheduler does. Failure policies excuse a pod that has this condition.
        condition = {"type": "DisruptionTarget", "status": "True", "message": self.message}
        status = {"conditions": [condition | {"reason": "PreemptionByScheduler"}]}
        SetStatus(self.kind, self.key, status, {"uid": self.uid}).apply(store)
        store.delete(self.kind, self.key, self.uid)


class Create(msgspec.Struct, frozen=True):
    kind: Kind
    document: Json
    urgency: WritePriority = WritePriority.BLOCKING
    on_behalf_of: str = ""  # the owner that is told of a refusal

    @property
    def key(self) -> str:
        return key_of(self.document)

    @property
    def target(self) -> Hashable:
        return (self.kind, self.key, Create)

    def apply(self, store: Store) -> None:
        store.create(self.kind, self.document)


class PodEvent(msgspec.Struct, frozen=True, gc=False):
    """An event about a pod. Many are dropped, so each is written out only as it is sent."""

    key: str
    document: Callable[[], Json]
    kind: Kind = Kind.EVENT
    urgency: WritePriority = WritePriority.POD_EVENT

    @property
    def target(self) -> Hashable:
        return (self.kind, self.key)

    def apply(self, store: Store) -> None:
        with suppress(ClusterError):  # the pod's condition says the same
            store.create(self.kind, self.document())


class Ensure(msgspec.Struct, frozen=True):
    """Makes an object that is not watched present or absent. It never touches another owner's.

    Secrets are never read. One that exists raises a `ConflictError`, since it may be anyone's,
    and one that is to be absent goes when its owner is collected.
    """

    kind: Kind
    document: Json
    late_fields: Callable[[], Json] = dict
    on_behalf_of: str = ""
    absent: bool = False
    urgency: WritePriority = WritePriority.BLOCKING

    @property
    def key(self) -> str:
        return key_of(self.document)

    @property
    def target(self) -> Hashable:
        return (self.kind, self.key)

    def apply(self, store: Store) -> None:
        if self.kind is Kind.SECRET:
            if not self.absent:
                store.create(self.kind, self.document | self.late_fields())
            return
        if not self.absent:
            with suppress(ConflictError):
                store.create(self.kind, self.document | self.late_fields())
                return
        found = store.get(self.kind, self.key)
        meta = decode(found["metadata"], Metadata)
        if meta.owner.uid != decode(self.document["metadata"], Metadata).owner.uid:
            if not self.absent:
                raise RefusedError(
                    f"{self.kind.title} {self.key} exists and is not this Job's; delete it."
                )
        elif self.absent:
            store.delete(self.kind, self.key, meta.uid)
        elif data := difference(found.get("data", {}), self.document.get("data", {})):
            store.patch(self.kind, self.key, {"metadata": {"uid": meta.uid}, "data": data})


Write = Bind | WriteClaim | SetStatus | Patch | Delete | Evict | Create | Ensure | PodEvent
Emit = Callable[[Write], None]


def refusal_of(write: Write, error: ClusterError) -> Change | None:
    """What the scheduler should hear of a failure to make an object, or to write a claim."""
    if isinstance(write, WriteClaim) and isinstance(error, RefusedError):
        return ClaimRefused(write.key, write.version, str(error))
    if not isinstance(write, Create | Ensure) or not write.on_behalf_of:
        return None
    if isinstance(write, Ensure) and write.absent:
        return None
    if isinstance(error, ConflictError):  # of any other kind, we can see whose it is
        return SecretExists(write.on_behalf_of) if write.kind is Kind.SECRET else None
    return CreateRefused(write.on_behalf_of, str(error), task_of(write))


def task_of(write: Write) -> str:
    """The task of the Job's pod that a write creates, or nothing."""
    if isinstance(write, Create) and write.kind is Kind.POD:
        return text_at(write.document, "metadata", "annotations", ROLE_KEY)
    return ""
