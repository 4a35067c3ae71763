"""What is read of the objects around a pod: the workload that owns it, and the claims it names."""

from collections.abc import Mapping

import msgspec

from scheduler_core.objects.wire import Json, Metadata, Source, Wire, decode, key_of

MIN_MEMBER_KEY = "scheduling.volcano.sh/group-min-member"
QUEUE_KEY = "scheduling.volcano.sh/queue-name"


class _Spec(Wire, frozen=True):
    replicas: int | None = None


class _Document(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()


class Neighbour(msgspec.Struct, frozen=True):
    key: str
    uid: str = ""
    annotations: Mapping[str, str] = {}  # Volcano's only
    replicas: int | None = None
    problem: str = ""


def read_neighbour(source: Source) -> Neighbour:
    document = decode(source, _Document)
    meta = document.metadata
    notes = {key: value for key, value in meta.annotations.items() if "volcano.sh/" in key}
    return Neighbour(meta.key, meta.uid, notes, document.spec.replicas)


def unreadable_neighbour(document: Json, problem: str) -> Neighbour:
    return Neighbour(key_of(document), problem=problem)
