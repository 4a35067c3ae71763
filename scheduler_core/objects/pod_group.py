"""Volcano's PodGroup, and the PriorityClass that one may name."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from sys import intern
from typing import Annotated

import msgspec

from scheduler_core.objects.amounts import Amounts, read_amounts, read_quota, without_models
from scheduler_core.objects.quantity import VGPU_PERCENT
from scheduler_core.objects.queue import DEFAULT
from scheduler_core.objects.times import to_seconds
from scheduler_core.objects.topology import (
    MOST_POLICIES,
    NetworkTopology,
    PolicyField,
    SubGroupPolicy,
    TopologyField,
    annotated_topology,
)
from scheduler_core.objects.units import in_reading_order
from scheduler_core.objects.wire import (
    LONGEST_NAME,
    Json,
    Metadata,
    Owner,
    Quantities,
    Source,
    Wire,
    decode,
    key_of,
    text_at,
)
from scheduler_core.objects.workload import SLA_KEYS, duration_of, held_by, is_preemptable

EVICTED_KEY = "vcweb/evicted-whole"
MOST_ROLES = 1000

_Name = Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)]
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Phase(StrEnum):
    PENDING = "Pending"
    INQUEUE = "Inqueue"
    RUNNING = "Running"
    UNKNOWN = "Unknown"
    COMPLETED = "Completed"


_PHASES = {phase.value: phase for phase in Phase}


class GroupCondition(Wire, frozen=True, omit_defaults=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class GroupStatus(Wire, frozen=True):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    conditions: tuple[GroupCondition, ...] = ()


class EvictionRule(StrEnum):
    """By which a pod may be evicted."""

    PREEMPT = "preempt"
    RECLAIM = "reclaim"


class Evicted(msgspec.Struct, frozen=True):
    """Noted on a group before it is evicted whole, so that a restart can finish and remember it."""

    times: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    at: float = 0.0
    rule: EvictionRule = EvictionRule.PREEMPT
    for_uid: str = ""  # not its name, which is another team's business


NEVER_EVICTED = Evicted()


class _Spec(Wire, frozen=True):
    min_member: _Count = 0
    min_task_member: Annotated[dict[_Name, _Count], msgspec.Meta(max_length=MOST_ROLES)] = {}
    min_resources: Quantities = {}
    queue: str = ""
    priority_class_name: _Name = ""
    network_topology: TopologyField | None = None
    sub_group_policy: Annotated[
        tuple[PolicyField, ...], msgspec.Meta(max_length=MOST_POLICIES)
    ] = ()


class _Header(Wire, frozen=True):
    metadata: Metadata
    status: GroupStatus = GroupStatus()


class _Document(_Header, frozen=True):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class PodGroup(msgspec.Struct, frozen=True, gc=False):
    key: str
    uid: str
    queue: str
    created: float = 0.0
    min_member: int = 0
    min_roles: Mapping[str, int] = {}
    min_resources: Amounts = {}
    quota_usage: Amounts = {}  # `minResources` as a ResourceQuota reads it
    priority_class: str = ""
    labels: Mapping[str, str] = {}
    preemptable: bool = True
    waiting_time: float = 0.0
    evicted: Evicted = NEVER_EVICTED
    controller: Owner = Owner()
    held_by: str = ""
    status: GroupStatus = GroupStatus()
    topology: NetworkTopology | None = None
    sub_group_policies: tuple[SubGroupPolicy, ...] = ()
    problem: str = ""
    is_set_aside: bool = False  # the problem is that a session failed on it

    @property
    def owner(self) -> str:
        """Its controller's UID."""
        return self.controller.uid

    @property
    def shows_a_start(self) -> bool:
        """Its status says that it has been whole. `Scheduled` stays, as False, once it is not."""
        scheduled = any(each.type == "Scheduled" for each in self.status.conditions)
        return scheduled or self.phase not in (Phase.PENDING, Phase.INQUEUE)

    @property
    def phase(self) -> Phase:
        return _PHASES.get(self.status.phase, Phase.PENDING)


def read_pod_group(source: Source) -> PodGroup:
    group = decode(source, _Document)
    spec, notes = group.spec, group.metadata.annotations
    least = without_models(read_amounts(spec.min_resources, "spec.minResources"))
    least.pop(VGPU_PERCENT, None)
    # LeaderWorkerSet copies its annotations to its PodGroups, and does not set the field.
    topology = spec.network_topology.read() if spec.network_topology else annotated_topology(notes)
    return PodGroup(
        key=group.metadata.key,
        uid=group.metadata.uid,
        queue=intern(spec.queue[: LONGEST_NAME + 1] or DEFAULT),  # still too long to be a queue's
        created=to_seconds(group.metadata.creation_timestamp),
        min_member=spec.min_member,
        min_roles={role: pods for role, pods in spec.min_task_member.items() if pods},
        # In this order, so that a cause names the GPUs when they and the cores are both short.
        min_resources={name: least[name] for name in in_reading_order(least)},
        quota_usage=read_quota(spec.min_resources, "spec.minResources"),
        priority_class=spec.priority_class_name,
        labels=group.metadata.labels,
        preemptable=is_preemptable(group.metadata),
        waiting_time=duration_of(notes.get(SLA_KEYS[0]) or notes.get(SLA_KEYS[1])),
        evicted=_evicted(notes.get(EVICTED_KEY)),
        controller=group.metadata.owner,
        held_by=held_by(notes),
        status=group.status,
        topology=topology,
        sub_group_policies=tuple([each.read() for each in spec.sub_group_policy]),
    )


def _evicted(text: str | None) -> Evicted:
    try:
        return decode(text.encode(), Evicted) if text else NEVER_EVICTED
    except msgspec.DecodeError:
        return NEVER_EVICTED


def unreadable_pod_group(document: Json, problem: str) -> PodGroup:
    try:
        header = decode(document, _Header)
    except msgspec.ValidationError:
        header = _Header(Metadata())
    return PodGroup(
        key=key_of(document),
        uid=text_at(document, "metadata", "uid"),
        queue=text_at(document, "spec", "queue")[: LONGEST_NAME + 1] or DEFAULT,
        created=to_seconds(header.metadata.creation_timestamp),
        min_member=1,
        preemptable=False,
        controller=header.metadata.owner,
        status=header.status,
        problem=problem,
    )


class _ClassDocument(Wire, frozen=True):
    metadata: Metadata
    value: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] = 0
    global_default: bool = False
    preemption_policy: str = ""


class PriorityClass(msgspec.Struct, frozen=True):
    key: str
    value: int = 0
    global_default: bool = False
    may_evict: bool = True
    problem: str = ""


def read_priority_class(source: Source) -> PriorityClass:
    document = decode(source, _ClassDocument)
    may_evict = document.preemption_policy != "Never"
    return PriorityClass(document.metadata.name, document.value, document.global_default, may_evict)
