"""A pod's spec and status as they are on the wire, and the placement rules in them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

import msgspec

from scheduler_core.objects.amounts import MOST_RESOURCE_NAMES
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
from scheduler_core.objects.wire import PREFERRED, REQUIRED, Condition, Metadata, Quantities, Wire

_FRACTIONAL_GPUS = ("volcano.sh/vgpu-", "volcano.sh/gpu-")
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
    resource_claims: tuple[Any, ...] = ()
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
    parts = (
        msgspec.structs.replace(spec, node_name="", volumes=()),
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


def _unsupported(pod: PodDocument) -> list[Unsupported]:
    spec, found = pod.spec, []
    if spec.resource_claims:
        found.append(Unsupported.DEVICE_CLAIMS)
    containers = spec.containers + spec.init_containers
    if any(name.startswith(_FRACTIONAL_GPUS) for c in containers for name in c.resources.requests):
        found.append(Unsupported.FRACTIONAL_GPU)
    if pod.metadata.annotations.get(NUMA_POLICY_KEY, "none") not in ("", "none", "best-effort"):
        found.append(Unsupported.NUMA_POLICY)
    return found
