"""What storage drivers publish: how many volumes a node can attach, and what can be provisioned."""

import msgspec

from scheduler_core.objects.amounts import read_amount
from scheduler_core.objects.labels import LabelSelector, Requirements
from scheduler_core.objects.wire import Metadata, Source, Wire, decode


class _Header(Wire, frozen=True):
    metadata: Metadata


class _DriverSpec(Wire, frozen=True):
    storage_capacity: bool = False


class _DriverDocument(_Header, frozen=True):
    spec: _DriverSpec = _DriverSpec()


class CsiDriver(msgspec.Struct, frozen=True):
    """A storage driver, and whether it publishes `StorageCapacity`."""

    key: str
    publishes_capacity: bool = False
    problem: str = ""


def read_csi_driver(source: Source) -> CsiDriver:
    driver = decode(source, _DriverDocument)
    return CsiDriver(driver.metadata.name, driver.spec.storage_capacity)


class _Allocatable(Wire, frozen=True):
    count: int | None = None


class _NodeDriver(Wire, frozen=True):
    name: str = ""
    allocatable: _Allocatable = _Allocatable()


class _NodeSpec(Wire, frozen=True):
    drivers: tuple[_NodeDriver, ...] | None = None


class _NodeDocument(_Header, frozen=True):
    spec: _NodeSpec = _NodeSpec()


class CsiNode(msgspec.Struct, frozen=True):
    """How many volumes each driver can attach to the node of the same name."""

    key: str
    attach_limits: dict[str, int] = {}
    problem: str = ""


def read_csi_node(source: Source) -> CsiNode:
    node = decode(source, _NodeDocument)
    counts = {each.name: each.allocatable.count for each in node.spec.drivers or ()}
    limits = {name: min(max(n, 0), 2**31) for name, n in counts.items() if n is not None}
    return CsiNode(node.metadata.name, limits)


class _CapacityDocument(_Header, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: object = 0
    maximum_volume_size: object = None


class StorageCapacity(msgspec.Struct, frozen=True):
    """The largest volume of a class that can be provisioned for some nodes."""

    key: str
    storage_class: str = ""
    nodes: Requirements | None = None  # None selects no node
    largest: int = 0
    problem: str = ""


def read_storage_capacity(source: Source) -> StorageCapacity:
    found = decode(source, _CapacityDocument)
    largest = found.capacity if found.maximum_volume_size is None else found.maximum_volume_size
    return StorageCapacity(
        found.metadata.key,
        found.storage_class_name,
        found.node_topology.requirements if found.node_topology else None,
        read_amount("storage", largest, "capacity"),
    )
