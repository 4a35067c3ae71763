"""Volcano's Queue."""

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum
from hashlib import blake2s
from typing import Annotated

import msgspec

from scheduler_core.objects.amounts import Amounts, read_amounts
from scheduler_core.objects.budget import SPENT_KEY, Spending, read_spending
from scheduler_core.objects.nesting import check_nesting
from scheduler_core.objects.node_groups import LIMITS_KEY, GroupAffinity, GroupLimit, read_limits
from scheduler_core.objects.quantity import CPU, MEMORY
from scheduler_core.objects.quotas import NO_QUOTAS, Quotas, read_quotas
from scheduler_core.objects.recent_use import RECENT_USE_KEY, RecentUse, read_recent_use
from scheduler_core.objects.times import to_seconds
from scheduler_core.objects.wire import (
    Json,
    Metadata,
    Quantities,
    Source,
    Wire,
    decode,
    dig,
    key_of,
    text_at,
)

ROOT = "root"
DEFAULT = "default"
BUILT_IN_SPECS: dict[str, Json] = {
    ROOT: {"weight": 1, "reclaimable": False},
    DEFAULT: {"weight": 1, "reclaimable": True},
}
CLOSED_BY_PARENT_KEY = "volcano.sh/closed-by-parent"
KEPT_BY_PROGRAMS = (
    CLOSED_BY_PARENT_KEY,
    RECENT_USE_KEY,
    SPENT_KEY,
    "kubectl.kubernetes.io/last-applied-configuration",
)
TRAVERSE, FIFO = DEQUEUE_STRATEGIES = ("traverse", "fifo")
LARGEST_WEIGHT = 65535
# Volcano reads a capability of 0 in these as no limit at all, so we must too.
ZERO_MEANS_UNLIMITED = (CPU, MEMORY)
PATH_KEY, WEIGHTS_KEY = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"
_WEIGHT = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})?")
_LONGEST_PATH = 16
_GITOPS = {"argoproj.io/": "Argo CD", "fluxcd.io/": "Flux", "meta.helm.sh/": "Helm"}

Hierarchy = tuple[tuple[str, float], ...]  # names and weights, from below root down to the queue


class QueueState(StrEnum):
    NEW = ""
    OPEN = "Open"
    CLOSING = "Closing"
    CLOSED = "Closed"
    UNKNOWN = "Unknown"


class _Guarantee(Wire, frozen=True):
    resource: Quantities = {}


class _Spec(Wire, frozen=True):
    weight: Annotated[int, msgspec.Meta(ge=0, le=LARGEST_WEIGHT)] = 1
    priority: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    parent: str = ""
    reclaimable: bool = True
    capability: Quantities = {}
    deserved: Quantities = {}
    guarantee: _Guarantee = msgspec.field(default_factory=_Guarantee)
    dequeue_strategy: str = TRAVERSE
    affinity: GroupAffinity = GroupAffinity()


class _Document(Wire, frozen=True):
    metadata: Metadata
    spec: Json = {}
    status: Json = {}


class _Checked(Wire, frozen=True):
    spec: _Spec


class Queue(msgspec.Struct, frozen=True):
    key: str
    uid: str = ""
    version: str = ""
    generation: int = 0
    created: float = float("inf")
    weight: int = 1
    priority: int = 0
    parent: str = ""
    reclaimable: bool = True
    capability: Amounts = {}  # a missing resource is unlimited
    guarantee: Amounts = {}
    deserved: Amounts = {}  # a zero names the resource, and so has it judged
    fifo: bool = False
    affinity: GroupAffinity | None = None
    node_group_limits: tuple[GroupLimit, ...] | None = ()
    hierarchy: Hierarchy | None = ()  # None if its annotations cannot be read
    state: QueueState = QueueState.NEW
    closed_by_parent: bool = False
    quotas: Quotas = NO_QUOTAS
    recent_use: RecentUse | None = None
    spending: Spending | None = None
    managed_by: str = ""  # a tool that may undo an edit
    problem: str = ""
    warnings: tuple[str, ...] = ()
    # As written, so that people see their own spelling and can repair an unreadable queue.
    spec: Json = {}
    status: Json = {}
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}  # those that people write

    @property
    def is_open(self) -> bool:
        return self.state in (QueueState.NEW, QueueState.OPEN)

    @property
    def limited_resources(self) -> set[str]:
        """Every resource that one of its settings names."""
        budget = self.quotas.budget.hours if self.quotas.budget else {}
        own = self.capability, self.guarantee, self.deserved
        return set().union(*own, self.quotas.owner_capability, budget)

    @property
    def revision(self) -> str:
        """Changes with the spec, the labels and the annotations, and not with the status."""
        if not (self.labels or self.annotations):
            return f"{self.uid}.{self.generation}"
        text = msgspec.json.encode([self.labels, self.annotations], order="sorted")
        return f"{self.uid}.{self.generation}-{blake2s(text, digest_size=6).hexdigest()}"


def read_queue(source: Source) -> Queue:
    queue = decode(source, _Document)
    check_nesting(spec=queue.spec, status=queue.status)
    meta, spec = queue.metadata, decode({"spec": queue.spec}, _Checked).spec
    capability = read_amounts(spec.capability, "spec.capability", zeros=True)
    void = [name for name in ZERO_MEANS_UNLIMITED if capability.get(name) == 0]
    ignored = sorted(spec.capability.keys() - capability.keys())
    limits = read_limits(meta.name, meta.annotations.get(LIMITS_KEY, ""))
    hierarchy = _hierarchy(meta.annotations)
    return Queue(
        key=meta.name,
        uid=meta.uid,
        version=meta.resource_version,
        generation=meta.generation,
        created=to_seconds(meta.creation_timestamp),
        weight=spec.weight or 1,
        priority=spec.priority,
        parent=spec.parent,
        reclaimable=spec.reclaimable,
        capability={name: amount for name, amount in capability.items() if name not in void},
        guarantee=read_amounts(spec.guarantee.resource, "spec.guarantee.resource"),
        deserved=read_amounts(spec.deserved, "spec.deserved", zeros=True),
        fifo=spec.dequeue_strategy == FIFO,
        affinity=None if spec.affinity == GroupAffinity() else spec.affinity,
        node_group_limits=limits,
        hierarchy=hierarchy,
        state=_state(text_at(queue.status, "state")),
        managed_by=_managed_by(meta),
        recent_use=read_recent_use(meta.annotations.get(RECENT_USE_KEY, "")),
        quotas=read_quotas(meta.annotations),
        spending=read_spending(meta.annotations.get(SPENT_KEY, "")),
        closed_by_parent=meta.annotations.get(CLOSED_BY_PARENT_KEY) == "true",
        warnings=(
            *(f"its {name} capability of 0 means unlimited, as in Volcano" for name in void),
            *(f"its capability {name!r} names no resource and limits nothing" for name in ignored),
            *_annotation_warnings(limits, hierarchy),
        ),
        spec=queue.spec,
        status=queue.status,
        labels=meta.labels,
        annotations=_written_by_people(meta.annotations),
    )


def _written_by_people(notes: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in notes.items() if key not in KEPT_BY_PROGRAMS}


def _texts(value: object) -> dict[str, str]:
    entries = value.items() if isinstance(value, dict) else ()
    return {key: text for key, text in entries if isinstance(text, str)}


def _managed_by(meta: Metadata) -> str:
    keys = " ".join([*meta.labels, *meta.annotations])
    found = (tool for domain, tool in _GITOPS.items() if domain in keys)
    return next(found, "Helm" * (meta.labels.get("app.kubernetes.io/managed-by") == "Helm"))


def _hierarchy(notes: Mapping[str, str]) -> Hierarchy | None:
    names, weights = (
        [part.strip() for part in notes.get(key, "").split("/") if part.strip()]
        for key in (PATH_KEY, WEIGHTS_KEY)
    )
    numbers = [float(weight) for weight in weights if _WEIGHT.fullmatch(weight) and float(weight)]
    if not len(names) == len(weights) == len(numbers) <= _LONGEST_PATH:
        return None
    return tuple(zip(names, numbers, strict=True))[names[:1] == [ROOT] :]


def _annotation_warnings(limits: object, hierarchy: object) -> Iterator[str]:
    if limits is None:
        yield (
            f"{LIMITS_KEY} cannot be read, and under the plugin nodegroup that means no node; "
            'write JSON such as {"a100": {"cpu": "8"}}'
        )
    if hierarchy is None:
        yield (
            f"its hierarchy annotations are ignored; give each name in {PATH_KEY} a positive "
            f"number in {WEIGHTS_KEY}, as with root/eng/ml and 1/2/3"
        )


def unreadable_queue(document: Json, problem: str) -> Queue:
    spec, status = document.get("spec"), document.get("status")
    generation = dig(document, "metadata", "generation")
    return Queue(
        key=key_of(document),
        uid=text_at(document, "metadata", "uid"),
        version=text_at(document, "metadata", "resourceVersion"),
        generation=generation if isinstance(generation, int) else 0,
        parent=text_at(spec, "parent"),
        state=_state(text_at(status, "state")),
        problem=problem,
        spec=spec if isinstance(spec, dict) else {},
        status=status if isinstance(status, dict) else {},
        labels=_texts(dig(document, "metadata", "labels")),
        annotations=_written_by_people(_texts(dig(document, "metadata", "annotations"))),
    )


def _state(text: str) -> QueueState:
    return QueueState(text) if text in list(QueueState) else QueueState.UNKNOWN
