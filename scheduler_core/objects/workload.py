"""The workload that owns a pod, and the annotations that it may hand down."""

import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2s

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.times import as_run_time, parse_duration
from scheduler_core.objects.wire import LONGEST_NAME, Metadata, Owner, Source, Wire, decode

AUTOMATIC_PREFIX = "podgroup-"
MIN_MEMBER_KEY = "scheduling.volcano.sh/group-min-member"
QUEUE_KEY = "scheduling.volcano.sh/queue-name"
COOLDOWN_KEY = "volcano.sh/cooldown-time"
SLA_KEYS = ("volcano.sh/sla-waiting-time", "sla-waiting-time")
HOLD_KEY = "vcweb/hold"
_PREEMPTABLE_KEY = "volcano.sh/preemptable"
_FIT_FOR_A_NAME = re.compile(r"[a-z0-9-]{0,200}(?<!-)")


@lru_cache(maxsize=1024)
def automatic_name(owner_uid: str) -> str:
    """The name of a workload's automatic PodGroup. An owner's UID may be any text."""
    if not _FIT_FOR_A_NAME.fullmatch(owner_uid):
        owner_uid = blake2s(owner_uid.encode(), digest_size=16).hexdigest()
    return AUTOMATIC_PREFIX + owner_uid


class _Spec(Wire, frozen=True):
    replicas: int | None = None
    parallelism: int | None = None
    pod_management_policy: str = ""
    active_deadline_seconds: int = 0


class _Document(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()


class Workload(msgspec.Struct, frozen=True):
    key: str
    uid: str = ""
    annotations: Mapping[str, str] = {}  # Volcano's only, and a hold
    replicas: int | None = None
    run_time: float = 0.0  # a Kubernetes Job's deadline
    deleting: bool = False
    owner: Owner = Owner()  # for a ReplicaSet, its Deployment
    parallelism: int | None = None  # a Kubernetes Job's
    is_ordered: bool = False  # a StatefulSet that makes a pod only once the one before is ready
    problem: str = ""

    @property
    def most_pods(self) -> int | None:
        """How many pods it will make before any of them has started. None if it does not say."""
        return (
            1 if self.is_ordered else self.parallelism if self.replicas is None else self.replicas
        )

    @property
    def automatic_group(self) -> str:
        return f"{self.key.partition('/')[0]}/{automatic_name(self.uid)}"


def read_neighbour(source: Source, *, is_stateful_set: bool = False) -> Workload:
    document = decode(source, _Document)
    meta = document.metadata
    notes = {k: v for k, v in meta.annotations.items() if "volcano.sh/" in k or k == HOLD_KEY}
    run_time = as_run_time(document.spec.active_deadline_seconds)
    deleting = meta.deletion_timestamp is not None
    spec = document.spec
    is_ordered = is_stateful_set and spec.pod_management_policy != "Parallel"
    about = spec.replicas, run_time, deleting, meta.owner, spec.parallelism, is_ordered
    return Workload(meta.key, meta.uid, notes, *about)


def held_by(annotations: Mapping[str, str]) -> str:
    """Who has put a job on hold, as the annotation says. Empty if no one has."""
    value = annotations.get(HOLD_KEY, "").strip()[:LONGEST_NAME]
    return "" if value.lower() == "false" else value


def is_preemptable(meta: Metadata) -> bool:
    """A value that is neither true nor false protects, as in Volcano."""
    given = meta.annotations.get(_PREEMPTABLE_KEY, meta.labels.get(_PREEMPTABLE_KEY))
    return given is None or given.strip().lower() in ("true", "t", "1")


def duration_of(text: str | None) -> float:
    """0 for one that is missing or is no duration, as in Volcano. `validate` points those out."""
    try:
        return parse_duration(text.strip()) if text else 0.0
    except InputError:
        return 0.0
