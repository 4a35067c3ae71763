"""A node, reduced to what scheduling needs. A heartbeat leaves the record equal."""

from collections.abc import Mapping

import msgspec

from scheduler_core.objects.amounts import Amounts, read_amounts
from scheduler_core.objects.constraints import Taint
from scheduler_core.objects.shape import LARGEST_ON_A_NODE
from scheduler_core.objects.wire import (
    Condition,
    Metadata,
    Quantities,
    Source,
    Wire,
    decode,
)


class _Spec(Wire, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class _Status(Wire, frozen=True):
    capacity: Quantities = {}
    allocatable: Quantities = {}
    conditions: tuple[Condition, ...] = ()


class _Document(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = msgspec.field(default_factory=_Status)


class Node(msgspec.Struct, frozen=True, gc=False):
    key: str
    allocatable: Amounts = {}
    labels: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()
    ready: bool = False
    cordoned: bool = False
    problem: str = ""
    attach_limits: Mapping[str, int] = {}  # by driver; the state fills them in from its CSINode
    gpu_model: str = ""  # a resource. The state fills it in, and adds it to `allocatable`

    @property
    def usable(self) -> bool:
        return self.ready and not self.cordoned


def read_node(source: Source) -> Node:
    node = decode(source, _Document)
    status = node.status
    allocatable = read_amounts(status.allocatable or status.capacity, "status.allocatable")
    return Node(
        key=node.metadata.name,
        allocatable={name: min(amount, LARGEST_ON_A_NODE) for name, amount in allocatable.items()},
        labels=node.metadata.labels,
        taints=node.spec.taints,
        ready=all(c.status == "True" for c in status.conditions if c.type == "Ready"),
        cordoned=node.spec.unschedulable,
    )
