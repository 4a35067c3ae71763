"""A node, reduced to what scheduling needs. A heartbeat leaves the record equal."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import Amounts, read_amounts
from scheduler_core.objects.cards import REGISTER_KEY, Card, read_cards
from scheduler_core.objects.constraints import Taint
from scheduler_core.objects.device_slices import Device
from scheduler_core.objects.device_use import CHARGED_GPUS_OFFERED, Items, charged_part
from scheduler_core.objects.quantity import GPU, LARGEST_ON_A_NODE
from scheduler_core.objects.shape import own_on_model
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


class OfferedDevice(NamedTuple):
    """A DRA device that a node reaches."""

    device: Device
    part: str
    counters: Items  # the parts that it draws on besides
    is_usable: bool  # its pool is complete, and vcweb can allocate such a device

    @property
    def takes(self) -> Items:
        """The parts that a claim on it holds."""
        return (self.part, 1), *self.counters


class NodeDevices(msgspec.Struct, frozen=True):
    """The cards and DRA devices that pods can be given on a node."""

    advertised: Amounts  # the node's allocatable as the kubelet gives it
    parts: Amounts
    cards: tuple[Card, ...] = ()
    offered: tuple[OfferedDevice, ...] = ()
    cards_closed: str = ""  # why its cards take no more slices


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
    cards: tuple[Card, ...] = ()
    cards_problem: str = ""
    # The state fills this in, and then counts each physical card once among the GPUs.
    devices: NodeDevices | None = None

    @property
    def offers(self) -> Amounts:
        """What pods can take of it: the counterpart of `Shape.takes`."""
        if not self.devices:
            return self.allocatable
        advertised = own_on_model(self.devices.advertised, self.gpu_model)
        charged = {
            charged_part(name): CHARGED_GPUS_OFFERED for name in (GPU, self.gpu_model or GPU)
        }
        return {**dict.fromkeys(self.allocatable, 0), **advertised, **self.devices.parts, **charged}

    @property
    def usable(self) -> bool:
        return self.ready and not self.cordoned


def read_node(source: Source) -> Node:
    node = decode(source, _Document)
    status = node.status
    allocatable = read_amounts(status.allocatable or status.capacity, "status.allocatable")
    cards, cards_problem = tuple[Card, ...](), ""
    try:
        cards = read_cards(node.metadata.annotations.get(REGISTER_KEY, ""))
    except InputError as error:
        cards_problem = str(error)
    return Node(
        key=node.metadata.name,
        allocatable={name: min(amount, LARGEST_ON_A_NODE) for name, amount in allocatable.items()},
        labels=node.metadata.labels,
        taints=node.spec.taints,
        ready=all(c.status == "True" for c in status.conditions if c.type == "Ready"),
        cordoned=node.spec.unschedulable,
        cards=cards,
        cards_problem=cards_problem,
    )
