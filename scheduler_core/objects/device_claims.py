"""What pods ask of DRA: ResourceClaims, and the templates that they are made from."""

from typing import Annotated, Any, NamedTuple

import msgspec

from scheduler_core.objects.constraints import Unsupported
from scheduler_core.objects.device_requests import (
    ALL,
    MOST_DEVICES,
    Alternative,
    ClaimRequests,
    DeviceToleration,
    MatchAttribute,
)
from scheduler_core.objects.device_slices import DeviceId, Selector
from scheduler_core.objects.labels import NodeSelector, NodeSelectorTerms
from scheduler_core.objects.wire import LONGEST_NAME, Json, Metadata, Source, Wire, decode, key_of

FINALIZER = "resource.kubernetes.io/delete-protection"
MOST_CONSUMERS = 256

Results = tuple[tuple[str, DeviceId], ...]  # each device with the request that it is for
_Name = Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)]  # since causes quote it


class ClaimSpec(msgspec.Struct, frozen=True):
    """What a claim asks for. Its alternatives do not have their classes' selectors yet."""

    asks: ClaimRequests = ClaimRequests()
    config: tuple[Json, ...] = ()
    unsupported: tuple[Unsupported, ...] = ()


class Allocation(NamedTuple):
    """The devices that a claim holds, and the nodes from which they can be used."""

    results: Results
    reach: NodeSelectorTerms


class Consumer(Wire, frozen=True, omit_defaults=True):
    """An entry of `reservedFor`."""

    resource: str = ""
    name: str = ""
    uid: str = ""
    api_group: str = ""

    @property
    def is_a_pod(self) -> bool:
        return self.resource == "pods" and not self.api_group


class ResourceClaim(msgspec.Struct, frozen=True):
    """A request for devices, with its allocation once it has one."""

    key: str
    uid: str = ""
    version: str = ""
    spec: ClaimSpec = ClaimSpec()
    finalizers: tuple[str, ...] = ()
    deleting: bool = False
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    problem: str = ""

    def is_reserved_for(self, pod_uid: str) -> bool:
        """Whether that pod may use it."""
        return any(each.uid == pod_uid for each in self.reserved_for)


class ClaimTemplate(msgspec.Struct, frozen=True):
    """The spec of the claim that Kubernetes makes for each pod that names it."""

    key: str
    spec: ClaimSpec = ClaimSpec()
    problem: str = ""


class _Exact(Wire, frozen=True):
    name: str = ""
    device_class_name: _Name = ""
    selectors: tuple[Selector, ...] = ()
    tolerations: tuple[DeviceToleration, ...] = ()
    allocation_mode: str = ""
    count: int = 1
    admin_access: bool = False
    capacity: Any = None


class _Request(Wire, frozen=True):
    name: str = ""
    exactly: _Exact = _Exact()
    first_available: tuple[_Exact, ...] = ()


class _Constraint(Wire, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: _Name = ""


class _Config(Wire, frozen=True, omit_defaults=True):
    requests: list[str] = []
    opaque: Any = None


class _Devices(Wire, frozen=True):
    requests: tuple[_Request, ...] = ()
    constraints: tuple[_Constraint, ...] = ()
    config: tuple[_Config, ...] = ()


class _Spec(Wire, frozen=True):
    devices: _Devices = _Devices()


class _Result(Wire, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False


class _Allocated(Wire, frozen=True):
    results: tuple[_Result, ...] = ()


class _Allocation(Wire, frozen=True):
    devices: _Allocated = _Allocated()
    node_selector: NodeSelector | None = None


class _Status(Wire, frozen=True):
    allocation: _Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class _Metadata(Metadata, frozen=True):
    finalizers: tuple[str, ...] = ()


class _WithoutSpec(Wire, frozen=True):
    metadata: _Metadata
    status: _Status = _Status()


class _Claim(_WithoutSpec, frozen=True):
    spec: _Spec = _Spec()


class _TemplateSpec(Wire, frozen=True):
    spec: _Spec = _Spec()


class _Template(Wire, frozen=True):
    metadata: Metadata
    spec: _TemplateSpec = _TemplateSpec()


def read_resource_claim(source: Source) -> ResourceClaim:
    document = decode(source, _Claim)
    return _claim(document, _spec(document.spec.devices))


def unreadable_claim(document: Json, problem: str) -> ResourceClaim:
    """It keeps its devices if its status can be read."""
    try:
        claim = _claim(decode(document, _WithoutSpec), ClaimSpec())
    except msgspec.ValidationError:
        claim = ResourceClaim(key_of(document))
    return msgspec.structs.replace(claim, problem=problem)


def read_claim_template(source: Source) -> ClaimTemplate:
    document = decode(source, _Template)
    return ClaimTemplate(document.metadata.key, _spec(document.spec.spec.devices))


def _claim(document: _WithoutSpec, spec: ClaimSpec) -> ResourceClaim:
    meta, allocation = document.metadata, None
    if allocated := document.status.allocation:
        held = (each for each in allocated.devices.results if not each.admin_access)
        results = tuple((e.request, DeviceId(e.driver, e.pool, e.device)) for e in held)
        selector = allocated.node_selector
        allocation = Allocation(results, selector.node_selector_terms if selector else None)
    return ResourceClaim(
        meta.key,
        meta.uid,
        meta.resource_version,
        spec,
        meta.finalizers,
        meta.deletion_timestamp is not None,
        allocation,
        document.status.reserved_for,
    )


def _spec(devices: _Devices) -> ClaimSpec:
    requests, unsupported = [], set()
    for request in devices.requests:
        named = {f"{request.name}/{each.name}": each for each in request.first_available}
        named = named or {request.name: request.exactly}
        requests.append(tuple(_alternative(name, each) for name, each in named.items()))
        if any(each.admin_access for each in named.values()):
            unsupported.add(Unsupported.ADMIN_ACCESS)
        if any(each.capacity for each in named.values()):
            unsupported.add(Unsupported.DEVICE_CAPACITY)
    if not all(each.match_attribute for each in devices.constraints):
        unsupported.add(Unsupported.DISTINCT_ATTRIBUTE)
    constraints = (MatchAttribute(e.match_attribute, e.requests) for e in devices.constraints)
    return ClaimSpec(
        ClaimRequests(tuple(requests), tuple(constraints)),
        tuple(msgspec.to_builtins(each) for each in devices.config),
        tuple(sorted(unsupported)),
    )


def _alternative(name: str, asked: _Exact) -> Alternative:
    return Alternative(
        name,
        asked.device_class_name,
        tuple(each.cel.expression for each in asked.selectors),
        asked.tolerations,
        ALL if asked.allocation_mode == "All" else min(max(asked.count, 1), MOST_DEVICES + 1),
    )
