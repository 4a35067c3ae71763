"""Decisions that take time to carry out: room that is promised, and evictions that are due."""

import math
from dataclasses import dataclass, field

from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import Rule

PATIENCE_S = 60.0  # for an eviction to land, and for a pod to be gone after its grace period


@dataclass(eq=False)
class Binding:
    """The first step in giving a claim its volume."""

    claim: str
    node: str
    volume: str  # empty if one is to be provisioned
    seen: bool = False  # the cluster has shown it


@dataclass(eq=False)
class Promise:
    """Room that is kept for pods, which are bound together once nothing stands in their way."""

    group: str
    steps: list[tuple[Pod, str]]  # each pod as it was then, and its node, in the order of placing
    bindings: list[Binding] = field(default_factory=list)
    until: float = math.inf

    @property
    def for_volumes(self) -> bool:
        """One that waits for victims has no deadline of its own: it lasts while it can be kept."""
        return self.until < math.inf


@dataclass(eq=False)
class Verdict:
    """What one group is to lose."""

    group: str
    uid: str
    queue: str
    whole: bool
    pending: list[Pod]
    done: list[Pod] = field(default_factory=list)


@dataclass(eq=False)
class Sentence:
    """The evictions that make room for one group."""

    rule: Rule
    for_group: str
    for_queue: str
    verdicts: list[Verdict]
    decided: float
    until: float  # moves on with each pod that goes
    # Nothing is evicted until the cluster shows this promise, so that a restart cannot lose it.
    awaits: Promise | None
