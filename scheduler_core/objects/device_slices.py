"""The devices that DRA drivers publish: ResourceSlices, DeviceClasses and DeviceTaintRules."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.constraints import Taint
from scheduler_core.objects.labels import NodeSelector, NodeSelectorTerms
from scheduler_core.objects.quantity import LARGEST_ON_A_NODE, ONE_GPU, parse_exact
from scheduler_core.objects.selectors import Properties, Value, quantity, semver
from scheduler_core.objects.wire import Json, Metadata, Source, Wire, decode

GPU_DRIVER = "gpu.nvidia.com"
_MIG_PROFILE = re.compile(r"([1-7])g")
_MIG_PARTS = 7


class DeviceId(NamedTuple):
    """The name of a device in the cluster."""

    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


Counters = tuple[tuple[str, str, int], ...]  # each a counter set, a counter and an amount


class Device(msgspec.Struct, frozen=True):
    """One device of a slice."""

    id: DeviceId
    properties: Properties
    node: str = ""  # if it is local to one
    reach: NodeSelectorTerms = None  # if it is not
    taints: tuple[Taint, ...] = ()
    consumes: Counters = ()
    is_supported: bool = True

    @property
    def gpus(self) -> int:
        """What it counts as in a queue's GPUs."""
        if self.id.driver != GPU_DRIVER:
            return 0
        profile = _MIG_PROFILE.match(str(self.properties.attribute("profile")))
        if profile and self.properties.attribute("type") == "mig":
            return ONE_GPU * int(profile[1]) // _MIG_PARTS
        return ONE_GPU

    @property
    def hard_taints(self) -> list[Taint]:
        """The taints that a request must tolerate."""
        return [each for each in self.taints if each.effect in ("NoSchedule", "NoExecute")]

    @property
    def card(self) -> object:
        """What the GPUs that are one physical card have in common. None if that is unknown."""
        if self.consumes:
            return self.id.pool, self.consumes[0][0]
        if self.properties.attribute("type") == "mig":
            return self.properties.attribute("parentUUID")
        return self.properties.attribute("uuid") or self.id


class ResourceSlice(msgspec.Struct, frozen=True):
    """Some of the devices of one pool."""

    key: str
    driver: str = ""
    pool: str = ""
    generation: int = 0
    slices_in_pool: int = 0
    devices: tuple[Device, ...] = ()
    counters: Counters = ()
    problem: str = ""


class DeviceClass(msgspec.Struct, frozen=True):
    """A kind of device that claims can name."""

    key: str
    selectors: tuple[str, ...] = ()
    config: tuple[Json, ...] = ()
    extended_resource: str = ""
    problem: str = ""


class DeviceTaintRule(msgspec.Struct, frozen=True):
    """A taint for the devices whose driver, pool and name match. An empty one matches any."""

    key: str
    devices: DeviceId | None = None  # None selects no device
    taint: Taint = Taint()
    problem: str = ""

    def applies_to(self, device: DeviceId) -> bool:
        """Whether it taints this device."""
        pairs = zip(self.devices or (), device, strict=False)
        return bool(self.devices) and all(wanted in ("", has) for wanted, has in pairs)


class _Cel(Wire, frozen=True):
    expression: str = ""


class Selector(Wire, frozen=True):
    """An entry of `selectors`."""

    cel: _Cel = _Cel()


class _Attribute(Wire, frozen=True):
    number: int | None = msgspec.field(default=None, name="int")
    truth: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None

    @property
    def value(self) -> Value | None:
        if self.version is not None:
            return semver(self.version)
        return next((v for v in (self.number, self.truth, self.string) if v is not None), None)


class _Amount(Wire, frozen=True):
    value: str | int | float = 0


class _CounterSet(Wire, frozen=True):
    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Amount] = {}


class _Reach(Wire, frozen=True):
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class _Device(_Reach, frozen=True):
    name: str = ""
    attributes: dict[str, _Attribute] = {}
    capacity: dict[str, _Amount] = {}
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[_CounterSet, ...] = ()
    allow_multiple_allocations: bool = False
    binding_conditions: tuple[str, ...] = ()


class _Pool(Wire, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(_Reach, frozen=True):
    driver: str = ""
    pool: _Pool = _Pool()
    per_device_node_selection: bool = False
    devices: tuple[_Device, ...] = ()
    shared_counters: tuple[_CounterSet, ...] = ()


class _Slice(Wire, frozen=True):
    metadata: Metadata
    spec: _SliceSpec = _SliceSpec()


class _Config(Wire, frozen=True):
    opaque: Any = None


class _ClassSpec(Wire, frozen=True):
    selectors: tuple[Selector, ...] = ()
    config: tuple[_Config, ...] = ()
    extended_resource_name: str = ""


class _Class(Wire, frozen=True):
    metadata: Metadata
    spec: _ClassSpec = _ClassSpec()


class _RuleSelector(Wire, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""  # only v1alpha3 has had these two
    selectors: tuple[Selector, ...] = ()


class _RuleSpec(Wire, frozen=True):
    device_selector: _RuleSelector | None = None
    taint: Taint = Taint()


class _Rule(Wire, frozen=True):
    metadata: Metadata
    spec: _RuleSpec = _RuleSpec()


def read_resource_slice(source: Source) -> ResourceSlice:
    document = decode(source, _Slice)
    spec, pool = document.spec, document.spec.pool
    return ResourceSlice(
        document.metadata.name,
        spec.driver,
        pool.name,
        pool.generation,
        pool.resource_slice_count,
        tuple(_device(spec, each) for each in spec.devices),
        _counters(spec.shared_counters),
    )


def read_device_class(source: Source) -> DeviceClass:
    document = decode(source, _Class)
    spec = document.spec
    return DeviceClass(
        document.metadata.name,
        tuple(each.cel.expression for each in spec.selectors),
        tuple({"opaque": each.opaque} for each in spec.config),
        spec.extended_resource_name,
    )


def read_taint_rule(source: Source) -> DeviceTaintRule:
    document = decode(source, _Rule)
    selector = document.spec.device_selector
    if selector and (selector.device_class_name or selector.selectors):
        raise InputError(
            "spec.deviceSelector: vcweb does not read deviceClassName or selectors, so this rule "
            "taints nothing; select by driver, pool or device"
        )
    devices = DeviceId(selector.driver, selector.pool, selector.device) if selector else None
    return DeviceTaintRule(document.metadata.name, devices, document.spec.taint)


def _device(spec: _SliceSpec, device: _Device) -> Device:
    where: _Reach = device if spec.per_device_node_selection else spec
    terms = where.node_selector.node_selector_terms if where.node_selector else ()
    attributes = {name: each.value for name, each in device.attributes.items()}
    capacity = {name: quantity(str(each.value)) for name, each in device.capacity.items()}
    return Device(
        DeviceId(spec.driver, spec.pool.name, device.name),
        Properties(spec.driver, _entries(attributes, spec.driver), _entries(capacity, spec.driver)),
        where.node_name,
        None if where.all_nodes or where.node_name else terms,
        device.taints,
        _counters(device.consumes_counters),
        not (device.allow_multiple_allocations or device.binding_conditions),
    )


def _entries(values: Mapping[str, Value | None], driver: str) -> tuple[tuple[str, str, Value], ...]:
    named = ((name.rpartition("/"), value) for name, value in sorted(values.items()))
    return tuple((domain or driver, name, v) for (domain, _, name), v in named if v is not None)


def _counters(sets: tuple[_CounterSet, ...]) -> Counters:
    """In thousandths, so that an amount such as 500m is whole."""
    return tuple(
        (each.name or each.counter_set, name, _thousandths(amount))
        for each in sets
        for name, amount in sorted(each.counters.items())
    )


def _thousandths(amount: _Amount) -> int:
    return min(math.ceil(parse_exact(amount.value) * 1000), LARGEST_ON_A_NODE)
