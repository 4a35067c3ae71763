"""What a pod says about where it may run. Every value here is hashable, so shapes can share it."""

from enum import Enum, StrEnum, auto

import msgspec

from scheduler_core.objects.cards import SliceRequest
from scheduler_core.objects.labels import NodeSelectorTerms, NodeTerm, PodSelector
from scheduler_core.objects.node_groups import NodeGroups
from scheduler_core.objects.wire import Wire


class Taint(Wire, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}" if self.value else self.key


class Toleration(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator == "Exists":
            return True
        return self.operator in ("", "Equal") and self.value == taint.value


class PreferredNodeTerm(Wire, frozen=True):
    weight: int = 0
    preference: NodeTerm = NodeTerm()


class TermKind(Enum):
    AFFINITY = auto()
    ANTI_AFFINITY = auto()
    SPREAD = auto()
    SHARED_VOLUME = auto()  # not made yet, and will be one node's
    SOLE_VOLUME = auto()  # ReadWriteOncePod
    SHARED_DEVICES = auto()  # a claim that is not allocated yet, and will be one node's

    __hash__ = object.__hash__


_ATTRACTING = (TermKind.AFFINITY, TermKind.SHARED_VOLUME, TermKind.SHARED_DEVICES)
# Topologies that need no label. Neither is a valid label key.
EACH_NODE, WHOLE_CLUSTER = "(node)", "(cluster)"


class Term(msgspec.Struct, frozen=True, cache_hash=True):
    """A rule about the pods that share a topology domain with this one."""

    kind: TermKind
    keys: tuple[str, ...]
    # It is about the pods that all of these select. With none, it selects no pod by label.
    selectors: tuple[PodSelector, ...] = ()
    weight: int = 0  # 0 for a hard rule
    claim: str = ""
    max_skew: int = 1
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False

    @property
    def attracts(self) -> bool:
        return not self.weight and self.kind in _ATTRACTING


class HostPort(msgspec.Struct, frozen=True):
    number: int
    protocol: str
    address: str  # empty for all of the node's


class Supply(msgspec.Struct, frozen=True, cache_hash=True):
    """Where a claim that has no volume yet could get one."""

    storage_class: str
    allowed: NodeSelectorTerms  # by the class's topologies
    provisioned: NodeSelectorTerms  # those of them where the provisioner has the capacity too
    offers: tuple[NodeSelectorTerms, ...]  # one for each free volume that would do


class Attachment(msgspec.Struct, frozen=True):
    """A volume that counts against its driver's limit on a node."""

    driver: str
    shared_claim: str = ""  # if several pods use it; on one node they need only one attachment


class Volumes(msgspec.Struct, frozen=True):
    """What a pod's claims make of it."""

    reaches: frozenset[NodeSelectorTerms] = frozenset()
    zones: frozenset[NodeSelectorTerms] = frozenset()  # from the volumes' labels
    supplies: tuple[Supply, ...] = ()
    terms: tuple[Term, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    unbound: bool = False
    obstacle: str = ""


NO_VOLUMES = Volumes()


class Unsupported(StrEnum):
    """Hard rules that vcweb does not evaluate. A pod that has one waits."""

    NUMA_POLICY = "a NUMA topology policy"
    VGPU_OFF = "a vGPU slice while deviceshare.VGPUEnable is off"
    VGPU_AT_START = "a vGPU slice in an init container"
    VGPU_MIG = "a vGPU slice in the mode mig"
    VGPU_UNNUMBERED = "vGPU memory or cores without volcano.sh/vgpu-number"
    GPU_SHARING = "the deprecated volcano.sh/gpu-memory or gpu-number"
    ADMIN_ACCESS = "a device request with adminAccess"
    DEVICE_CAPACITY = "a device request with capacity"
    DISTINCT_ATTRIBUTE = "a distinctAttribute constraint"

    @property
    def way_round(self) -> str:
        """What to do instead."""
        return _WAYS_ROUND.get(self, "remove it to be placed")


_WAYS_ROUND = {
    Unsupported.VGPU_OFF: "turn that argument of the plugin deviceshare on",
    Unsupported.VGPU_AT_START: "ask for it in an ordinary container",
    Unsupported.VGPU_MIG: "ask for the MIG device with a ResourceClaim",
    Unsupported.VGPU_UNNUMBERED: "add that limit",
    Unsupported.GPU_SHARING: "ask for volcano.sh/vgpu-number and vgpu-memory",
    Unsupported.ADMIN_ACCESS: "leave that pod to the default scheduler",
    Unsupported.DEVICE_CAPACITY: "ask for whole devices, with a selector on their capacity",
    Unsupported.DISTINCT_ATTRIBUTE: "tell the devices apart with selectors",
}


class DeviceRules(msgspec.Struct, frozen=True):
    """What a pod's claims, and the configuration, make of it."""

    reaches: frozenset[NodeSelectorTerms] = frozenset()  # of its allocated claims
    terms: tuple[Term, ...] = ()
    obstacle: str = ""
    unsupported: tuple[Unsupported, ...] = ()


NO_DEVICE_RULES = DeviceRules()


class ScoringStrategy(msgspec.Struct, frozen=True):
    """How a pod's annotations ask `resource-strategy-fit` to score nodes for it."""

    most_allocated: bool
    weights: tuple[tuple[str, int], ...]  # by resource


class Constraints(msgspec.Struct, frozen=True, cache_hash=True):
    tolerations: tuple[Toleration, ...] = ()
    selector: tuple[tuple[str, str], ...] = ()
    required: NodeSelectorTerms = None
    preferred: tuple[PreferredNodeTerm, ...] = ()
    terms: tuple[Term, ...] = ()
    ports: tuple[HostPort, ...] = ()
    scoring: ScoringStrategy | None = None
    may_evict: bool = True
    priority: int = 0  # the pod's own, by which other schedulers judge it
    unsupported: tuple[Unsupported, ...] = ()
    problem: str = ""
    slices: SliceRequest | None = None
    # The state fills in the rest, from other objects. A pod's labels count only through `marks`,
    # so pods that differ in labels that no term selects still share a shape.
    marks: frozenset[Term] = frozenset()  # the terms, anyone's, that are about this pod
    volumes: Volumes = NO_VOLUMES
    node_groups: NodeGroups | None = None
    devices: DeviceRules = NO_DEVICE_RULES

    @property
    def all_unsupported(self) -> tuple[Unsupported, ...]:
        return self.unsupported + self.devices.unsupported

    @property
    def all_terms(self) -> tuple[Term, ...]:
        return self.terms + self.volumes.terms + self.devices.terms

    def is_barred_by(self, taint: Taint) -> bool:
        return taint.effect in ("NoSchedule", "NoExecute") and not self.tolerates(taint)

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)
