"""A pod's spec and status as they are on the wire, and the placement rules in them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

import msgspec

from scheduler_core.objects import cards
from scheduler_core.objects.amounts import MOST_RESOURCE_NAMES, read_amount
from scheduler_core.objects.constraints import (
    Constraints,
    HostPort,
    PreferredNodeTerm,
    ScoringStrategy,
    Toleration,
    Unsupported,
)
from scheduler_core.objects.labels import NodeSelector
from scheduler_core.objects.pod_terms import PodAffinity, Spread, read_terms
from scheduler_core.objects.quantity import VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER, VGPU_PERCENT
from scheduler_core.objects.wire import PREFERRED, REQUIRED, Condition, Metadata, Quantities, Wire

_VGPU = (VGPU_NUMBER, VGPU_MEMORY, VGPU_PERCENT, VGPU_CORES)
_GPU_SHARING = ("volcano.sh/gpu-memory", "volcano.sh/gpu-number")
_ANY = "0.0.0.0"
NUMA_POLICY_KEY = "volcano.sh/numa-topology-policy"
_SCORING_TYPE_KEY = "volcano.sh/resource-strategy-scoring-type"
_SCORING_WEIGHTS_KEY = "volcano.sh/resource-strategy-weight"
_Weights = Annotated[dict[str, int], msgspec.Meta(max_length=MOST_RESOURCE_NAMES)]
_LARGEST_WEIGHT = 1_000_000


class Resources(Wire, frozen=True):
    requests: Quantities = {}


class Port(Wire, frozen=True):
    container_port: int = 0
    host_port: int = 0
    protocol: str = ""
    host_ip: str = msgspec.field(default="", name="hostIP")


class Container(Wire, frozen=True):
    name: str = ""
    resources: Resources = msgspec.field(default_factory=Resources)
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for init containers only."""
        return self.restart_policy == "Always"


class NodeAffinity(Wire, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name=REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = msgspec.field(default=(), name=PREFERRED)


class Affinity(Wire, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


_NO_AFFINITY = Affinity()


class ClaimSource(Wire, frozen=True):
    claim_name: str = ""


class Volume(Wire, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Any = None


class ClaimReference(Wire, frozen=True):
    """An entry of `resourceClaims` or of `resourceClaimStatuses`."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Wire, frozen=True):
    scheduler_name: str = ""
    node_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    active_deadline_seconds: int = 0
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities | None = None
    host_network: bool = False
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[ClaimReference, ...] = ()
    scheduling_gates: tuple[Any, ...] = ()


class Termination(Wire, frozen=True):
    exit_code: int = 0
    finished_at: datetime | None = None


class ContainerState(Wire, frozen=True):
    terminated: Termination = Termination()


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = ContainerState()
    resources: Resources | None = None
    allocated_resources: Quantities = {}


class PodStatus(Wire, frozen=True):
    phase: str = "Pending"
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[ClaimReference, ...] = ()
    resources: Resources | None = None
    allocated_resources: Quantities = {}


class PodDocument(Wire, frozen=True):
    metadata: Metadata
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


def shape_key(pod: PodDocument) -> object:
    """All that its requests and rules are read from."""
    spec, status, meta = pod.spec, pod.status, pod.metadata
    statuses = status.container_statuses + status.init_container_statuses
    has_terms = spec.affinity != _NO_AFFINITY or spec.topology_spread_constraints
    has_slices = any([VGPU_NUMBER in each.resources.requests for each in spec.containers])
    parts = (
        msgspec.structs.replace(spec, node_name="", volumes=(), resource_claims=()),
        list(map(meta.annotations.get, cards.REQUEST_KEYS)) if has_slices else None,
        [(each.name, each.resources, each.allocated_resources) for each in statuses],
        (status.resources, status.allocated_resources),
        [each.reason for each in status.conditions if each.type == "PodResizePending"],
        meta.annotations.get(NUMA_POLICY_KEY),
        meta.annotations.get(_SCORING_TYPE_KEY),
        meta.annotations.get(_SCORING_WEIGHTS_KEY),
        (meta.namespace, meta.labels) if has_terms else None,
    )
    try:
        return msgspec.json.encode(parts)
    except (TypeError, ValueError):  # YAML has values that JSON lacks
        return object()


def read_constraints(pod: PodDocument) -> Constraints:
    spec, meta = pod.spec, pod.metadata
    nodes, near, apart = msgspec.structs.astuple(spec.affinity)
    running = [*spec.containers, *(init for init in spec.init_containers if init.is_sidecar)]
    slices = list(map(_slices_of, spec.containers))
    asks_for_slices = any(each.number for each in slices)
    return Constraints(
        tolerations=spec.tolerations,
        selector=tuple(sorted(spec.node_selector.items())),
        required=nodes.required.node_selector_terms if nodes.required else None,
        preferred=nodes.preferred,
        terms=tuple(read_terms(meta, near, apart, spec.topology_spread_constraints)),
        ports=tuple(
            HostPort(number, port.protocol or "TCP", "" if port.host_ip == _ANY else port.host_ip)
            for container in running
            for port in container.ports
            if (number := port.host_port or spec.host_network * port.container_port)
        ),
        scoring=_scoring(meta.annotations),
        priority=spec.priority,
        may_evict=spec.preemption_policy != "Never",
        unsupported=tuple(_unsupported(pod)),
        slices=cards.slice_request(slices, meta.annotations) if asks_for_slices else None,
    )


def read_claims(pod: PodDocument) -> tuple[str, ...]:
    sources = filter(None, (volume.persistent_volume_claim for volume in pod.spec.volumes))
    named = [f"{pod.metadata.namespace}/{source.claim_name}" for source in sources]
    return tuple(dict.fromkeys([*named, *read_ephemeral_claims(pod)]))


def read_ephemeral_claims(pod: PodDocument) -> tuple[str, ...]:
    """Those of its claims that are made for it, and go with it."""
    ephemeral = (volume for volume in pod.spec.volumes if volume.ephemeral is not None)
    return tuple(f"{pod.metadata.key}-{volume.name}" for volume in ephemeral)


def _scoring(annotations: Mapping[str, str]) -> ScoringStrategy | None:
    """Weights that cannot be read count as none. They are a preference, and stop no pod."""
    kind, text = annotations.get(_SCORING_TYPE_KEY), annotations.get(_SCORING_WEIGHTS_KEY)
    if not kind and not text:
        return None
    try:
        weights = msgspec.json.decode(text or "{}", type=_Weights)
    except (msgspec.DecodeError, UnicodeError):
        weights = {}
    bounded = {name: min(max(weight, 1), _LARGEST_WEIGHT) for name, weight in weights.items()}
    is_most = (kind or "").strip().lower() == "mostallocated"
    return ScoringStrategy(is_most, tuple(sorted(bounded.items())))


def _vgpu_amounts(container: Container) -> list[int]:
    requests = container.resources.requests
    return [
        min(read_amount(name, requests[name], "spec.containers"), cards.LARGEST_FIGURE)
        if name in requests
        else 0
        for name in _VGPU
    ]


def _slices_of(container: Container) -> cards.ContainerSlices:
    """A percentage overrides the memory. With neither, a slice has all of its card's."""
    number, memory, percent, cores = _vgpu_amounts(container)
    if not number:
        return cards.ContainerSlices()
    if percent or not memory:
        return cards.ContainerSlices(number, 0, min(percent or 100, 10_000), cores)
    return cards.ContainerSlices(number, memory, 0, cores)


def _unsupported(pod: PodDocument) -> list[Unsupported]:
    spec, found = pod.spec, []
    asked = [_vgpu_amounts(each) for each in spec.containers]
    if any(any(_vgpu_amounts(each)) for each in spec.init_containers):
        found.append(Unsupported.VGPU_AT_START)
    if any(any(others) and not number for number, *others in asked):
        found.append(Unsupported.VGPU_UNNUMBERED)
    if any(map(any, asked)) and pod.metadata.annotations.get(cards.MODE_KEY, "").strip() == "mig":
        found.append(Unsupported.VGPU_MIG)
    containers = spec.containers + spec.init_containers
    if any(name in each.resources.requests for each in containers for name in _GPU_SHARING):
        found.append(Unsupported.GPU_SHARING)
    if pod.metadata.annotations.get(NUMA_POLICY_KEY, "none") not in ("", "none", "best-effort"):
        found.append(Unsupported.NUMA_POLICY)
    return found
