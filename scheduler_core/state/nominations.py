"""Decisions that take time to carry out: nominations, and the evictions that they wait for."""

import math
from dataclasses import dataclass, field

from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import Evicted, EvictionRule

PATIENCE_S = 60.0  # for an eviction to land, and for a pod to be gone after its grace period


@dataclass(eq=False)
class Binding:
    """The first step in giving a claim its volume."""

    claim: str
    node: str
    volume: str  # empty if one is to be provisioned
    seen: bool = False  # the cluster has shown it


@dataclass(eq=False)
class Nomination:
    """Room that is kept for pods, which are bound together once nothing stands in their way."""

    group: str
    assignments: list[
        tuple[Pod, str]
    ]  # each pod as it was then, and its node, in the order of placing
    bindings: list[Binding] = field(default_factory=list)
    until: float = math.inf
    for_devices: bool = False  # it has its room, and waits for its ResourceClaims to be written

    @property
    def for_volumes(self) -> bool:
        """Whether it waits for volumes. One that waits for victims has no deadline of its own."""
        return self.until < math.inf and not self.for_devices


@dataclass(eq=False)
class GroupEviction:
    """What one group is to lose."""

    group: str
    uid: str
    queue: str
    whole: bool
    before: Evicted  # its note, to go back to if nothing comes of this
    pending: list[Pod]
    done: list[Pod] = field(default_factory=list)

    @property
    def must_finish(self) -> bool:
        """Whether it has broken a gang or a sub-group, whose other half is then of no use."""
        if self.whole:
            return bool(self.done)
        broken = {pod.sub_group for pod in self.done if pod.sub_group}
        return any(pod.sub_group in broken for pod in self.pending)


@dataclass(eq=False)
class EvictionPlan:
    """The evictions that make room for one group."""

    rule: EvictionRule
    for_group: str
    for_queue: str
    evictions: list[GroupEviction]
    decided: float
    until: float  # moves on with each pod that goes
    nomination: Nomination | None  # None if it only finishes what an earlier leader began
    # Nothing is evicted until the cluster shows the nomination, so that a restart cannot lose it.
    on_record: bool = False
    called_off: bool = False  # what is in flight is still recorded
