"""What a pod says about where it may run. Every value here is hashable, so shapes can share it."""

from enum import StrEnum

import msgspec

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


class Requirement(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value passes. None stands for a missing label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None:
                try:
                    (bound,) = self.values
                    difference = int(value) - int(bound)
                except ValueError:
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


class NodeTerm(Wire, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class PreferredNodeTerm(Wire, frozen=True):
    weight: int = 0
    preference: NodeTerm = NodeTerm()


class Unsupported(StrEnum):
    """Hard rules that vcweb does not evaluate. A pod that has one waits."""

    POD_AFFINITY = "required pod affinity or anti-affinity"
    TOPOLOGY_SPREAD = "a DoNotSchedule topology spread constraint"
    HOST_PORTS = "a host port"
    VOLUME_CLAIMS = "a persistent volume claim"
    DEVICE_CLAIMS = "a device claim (DRA)"
    FRACTIONAL_GPU = "a fractional GPU"
    NUMA_POLICY = "a NUMA topology policy"


class Rules(msgspec.Struct, frozen=True, cache_hash=True):
    tolerations: tuple[Toleration, ...] = ()
    selector: tuple[tuple[str, str], ...] = ()
    # None sets no requirement; an empty tuple matches no node.
    required: tuple[NodeTerm, ...] | None = None
    preferred: tuple[PreferredNodeTerm, ...] = ()
    unsupported: tuple[Unsupported, ...] = ()
    problem: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)
