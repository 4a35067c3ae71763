"""The parts of Kubernetes JSON that every kind shares. msgspec skips whatever is not named."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec

from scheduler_core.objects.nesting import cut_text

Json = dict[str, Any]
Source = Json | msgspec.Raw | bytes
Quantities = dict[str, Any]

T = TypeVar("T")

LONGEST_NAME = 253
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Wire(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """Base of the structures that mirror the JSON."""


class Owner(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False

    def to_json(self) -> Json:
        """As a controller writes it on what it makes."""
        reference: Json = msgspec.to_builtins(self)
        return reference | {"controller": True, "blockOwnerDeletion": True}


_NO_OWNER = Owner()


class Metadata(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()

    @property
    def owner(self) -> Owner:
        for each in self.owner_references:
            if each.controller:
                return each
        return _NO_OWNER

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


def decode(source: Source, into: type[T]) -> T:
    """All JSON from the cluster is decoded here, so that no object's depth can fail a list."""
    if isinstance(source, dict):
        return msgspec.convert(source, into)
    try:
        return msgspec.json.decode(source, type=into)
    except RecursionError:
        return msgspec.json.decode(cut_text(bytes(source)), type=into)


def dig(document: object, *path: str) -> Any:
    """The value at `path` in JSON of unknown shape, or None."""
    for step in path:
        document = document.get(step) if isinstance(document, dict) else None
    return document


def text_at(document: object, *path: str) -> str:
    for step in path:
        document = document.get(step) if isinstance(document, dict) else None
    return document if isinstance(document, str) else ""


def key_of(document: Json) -> str:
    """`namespace/name`, or the bare name of a cluster-scoped object."""
    namespace, name = (
        text_at(document, "metadata", "namespace"),
        text_at(document, "metadata", "name"),
    )
    return f"{namespace}/{name}" if namespace else name


def merge_patch(target: object, patch: object) -> Any:
    """RFC 7386. Neither argument is changed."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge_patch(merged.get(name), value)
    return merged


def difference(old: Json, new: Json) -> Json:
    """The merge patch that turns `old` into `new`."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        if value != (before := old.get(name)):
            nested = isinstance(before, dict) and isinstance(value, dict)
            patch[name] = difference(old[name], value) if nested else value
    return patch
