"""A pod's spec and status as they are on the wire, and the placement rules in them."""

from typing import Any

import msgspec

from scheduler_core.objects.rules import (
    NodeTerm,
    PreferredNodeTerm,
    Rules,
    Toleration,
    Unsupported,
)
from scheduler_core.objects.wire import Condition, Metadata, Quantities, Wire

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_FRACTIONAL_GPUS = ("volcano.sh/vgpu-", "volcano.sh/gpu-")
NUMA_POLICY_KEY = "volcano.sh/numa-topology-policy"


class Resources(Wire, frozen=True):
    requests: Quantities = {}


class Port(Wire, frozen=True):
    host_port: int = 0


class Container(Wire, frozen=True):
    name: str = ""
    resources: Resources = msgspec.field(default_factory=Resources)
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for init containers only."""
        return self.restart_policy == "Always"


class NodeSelector(Wire, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class NodeAffinity(Wire, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = msgspec.field(default=(), name=_PREFERRED)


class PodAffinity(Wire, frozen=True):
    required: tuple[Any, ...] = msgspec.field(default=(), name=_REQUIRED)


class Affinity(Wire, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Spread(Wire, frozen=True):
    when_unsatisfiable: str = "DoNotSchedule"


class Volume(Wire, frozen=True):
    persistent_volume_claim: Any = None
    ephemeral: Any = None


class PodSpec(Wire, frozen=True):
    scheduler_name: str = ""
    node_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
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
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: Quantities = {}


class PodDocument(Wire, frozen=True):
    metadata: Metadata
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


def read_rules(pod: PodDocument) -> Rules:
    spec = pod.spec
    affinity = spec.affinity.node_affinity
    return Rules(
        tolerations=spec.tolerations,
        selector=tuple(sorted(spec.node_selector.items())),
        required=affinity.required.node_selector_terms if affinity.required else None,
        preferred=affinity.preferred,
        unsupported=tuple(_unsupported(pod)),
    )


def _unsupported(pod: PodDocument) -> list[Unsupported]:
    spec = pod.spec
    running = [*spec.containers, *(init for init in spec.init_containers if init.is_sidecar)]
    found = []
    if spec.affinity.pod_affinity.required or spec.affinity.pod_anti_affinity.required:
        found.append(Unsupported.POD_AFFINITY)
    if any(s.when_unsatisfiable != "ScheduleAnyway" for s in spec.topology_spread_constraints):
        found.append(Unsupported.TOPOLOGY_SPREAD)
    if any(port.host_port or spec.host_network for each in running for port in each.ports):
        found.append(Unsupported.HOST_PORTS)
    if any(v.persistent_volume_claim is not None or v.ephemeral is not None for v in spec.volumes):
        found.append(Unsupported.VOLUME_CLAIMS)
    if spec.resource_claims:
        found.append(Unsupported.DEVICE_CLAIMS)
    if any(name.startswith(_FRACTIONAL_GPUS) for c in running for name in c.resources.requests):
        found.append(Unsupported.FRACTIONAL_GPU)
    if pod.metadata.annotations.get(NUMA_POLICY_KEY, "none") not in ("", "none", "best-effort"):
        found.append(Unsupported.NUMA_POLICY)
    return found
