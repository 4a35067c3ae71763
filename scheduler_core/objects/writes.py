"""What the scheduler wants done to the cluster. The simulator and Kubernetes take the same."""

from collections.abc import Callable, Hashable
from enum import IntEnum
from typing import Protocol

import msgspec

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json, key_of


class Store(Protocol):
    """An API server. Every method may raise a `ClusterError`."""

    def get(self, kind: Kind, key: str) -> Json: ...

    def items(self, kind: Kind) -> list[Json]: ...

    def create(self, kind: Kind, document: Json) -> Json: ...

    def patch(self, kind: Kind, key: str, patch: Json, *, status: bool = False) -> Json:
        """Merge `patch` in. A `uid` or `resourceVersion` in its metadata is a precondition."""

    def delete(self, kind: Kind, key: str, uid: str) -> None: ...

    def bind(self, key: str, uid: str, node: str) -> None: ...


class Urgency(IntEnum):
    BLOCKING = 0  # pods wait for it
    STATUS = 1
    EVENT = 2


class Bind(msgspec.Struct, frozen=True, gc=False):
    key: str
    uid: str
    node: str

    @property
    def urgency(self) -> Urgency:
        return Urgency.BLOCKING

    @property
    def target(self) -> Hashable:
        """A later write to the same target makes this one pointless."""
        return (Kind.POD, self.key)

    def apply(self, store: Store) -> None:
        store.bind(self.key, self.uid, self.node)


class SetStatus(msgspec.Struct, frozen=True):
    kind: Kind
    key: str
    status: Json
    preconditions: Json
    urgency: Urgency = Urgency.STATUS

    @property
    def target(self) -> Hashable:
        return (self.kind, self.key)

    def apply(self, store: Store) -> None:
        patch = {"metadata": self.preconditions, "status": self.status}
        store.patch(self.kind, self.key, patch, status=True)


class Create(msgspec.Struct, frozen=True):
    kind: Kind
    document: Json
    urgency: Urgency = Urgency.BLOCKING

    @property
    def target(self) -> Hashable:
        return (self.kind, key_of(self.document))

    def apply(self, store: Store) -> None:
        store.create(self.kind, self.document)


Write = Bind | SetStatus | Create
Emit = Callable[[Write], None]
