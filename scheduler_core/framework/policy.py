"""What plugins may answer, and how several answers combine. Plugins read; they never write."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.constraints import Constraints, TermKind
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.objects.shape import Shape
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.columns import Columns, Mask, Room, Scores
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Limits, Shortage
from scheduler_core.state.pod_templates import PodSet
from scheduler_core.state.queues import QueueInfo
from scheduler_core.state.related import RelatedObjects

Deserved = Mapping[str, int | Fraction]
Ratios = Mapping[QueueInfo, Mapping[str, float]]  # by resource
# How full a node would be, from 0 to 1: a column of all nodes, or one node's number. Scorers use
# only arithmetic that means the same for both, so one node can be rescored without array overhead.
Fill = Any

GATHER_AFTER_S = 12 * 3600.0  # docs/replay.md has the evidence


class Minimum(NamedTuple):
    """What must be placed together, beyond what is placed already."""

    pods: int
    roles: tuple[tuple[str, int], ...] = ()
    roles_bind: bool = False


ONE_POD = Minimum(1)


def share_of(usage: Amounts, deserved: Deserved) -> float:
    """How much of its deserved a queue uses, in the resource where that is most."""
    share = 0.0
    for name, due in deserved.items():
        if due and (ratio := usage.get(name, 0) * due.denominator / due.numerator) > share:
            share = ratio
    return share


@runtime_checkable
class GroupOrder(Protocol):
    def rank_group(self, group: Group, total: Amounts) -> float:
        """Lower goes first. The first plugin to tell two apart decides; then age, then name."""


@runtime_checkable
class PodOrder(Protocol):
    def rank_pod_set(self, pod_set: PodSet) -> float:
        """Lower goes first. The first plugin to tell two apart decides; then the pod's index."""


@runtime_checkable
class QueueOrder(Protocol):
    def rank_queue(
        self, priority: int, usage: Amounts, deserved: Deserved, recent_usage: float
    ) -> tuple[float, ...]:
        """Lower goes first. The first plugin to tell two apart decides; then age, then name."""


@runtime_checkable
class Readiness(Protocol):
    def minimum(self, group: Group) -> Minimum:
        """What the group's next placement must cover. The first plugin decides."""


@runtime_checkable
class FairShare(Protocol):
    """The first plugin decides."""

    @property
    def reads(self) -> str:
        """The field of a Queue that sets its share, if one does."""

    @property
    def levels(self) -> int:
        """How many of a queue's ancestors have a say in reclaim."""

    @property
    def half_life(self) -> float:
        """Of its memory of what queues have held. With 0 it has none."""

    def entitlements(self, limits: Limits) -> Ratios:
        """The amounts that each queue's recent use is measured against."""

    def divide(
        self, limits: Limits, recent_usage: Ratios, *, all_ask: bool = False
    ) -> dict[QueueInfo, Deserved]:
        """What every queue of the tree deserves. `recent_usage` is recent use over entitlement.

        With `all_ask`, every queue is taken to ask for everything.
        """

    def judged(self, deserved: Deserved, asked: Iterable[str]) -> Iterable[str]:
        """The resources, of those asked for, in which a queue is held to its deserved."""


@runtime_checkable
class AdmissionTest(Protocol):
    def refuse(
        self, queue: QueueInfo, owed: Amounts, excused: Amounts, limits: Limits
    ) -> Shortage | None:
        """Why `owed` cannot be reserved, leaving `excused` out of inqueue. Any refusal stands."""


@runtime_checkable
class QuotaTest(Protocol):
    def refuse_quota(self, group: Group, state: ClusterState) -> Shortage | None:
        """Why the cluster would not create its pods. No wait is long enough to overrule this."""


@runtime_checkable
class Deadline(Protocol):
    def deadline(self, group: Group) -> float:
        """When the group has waited too long. The earliest answer stands."""


@runtime_checkable
class NodeFilter(Protocol):
    def reject(self, constraints: Constraints, nodes: Columns) -> Iterator[tuple[str, Mask]]:
        """The nodes that are ruled out, by reason. Any one rejection stands."""


@runtime_checkable
class InterPodFilter(Protocol):
    def filter(self, shape: Shape, nodes: Columns, room: Room) -> Iterator[tuple[str, Mask]]:
        """`reject`, for what runs on the nodes. Asked only of a shape that has tags."""


@runtime_checkable
class Enforcer(Protocol):
    def enforces(self, kind: TermKind) -> bool:
        """Whether its filters check such terms. Any one is enough."""


@runtime_checkable
class InterPodScorer(Protocol):
    def score_nodes(
        self, shape: Shape, nodes: Columns, room: Room, feasible: Mask
    ) -> Scores | float:
        """Points for what runs on the nodes. Asked only of a shape that has tags."""


@runtime_checkable
class NodePreference(Protocol):
    def prefer(self, constraints: Constraints, nodes: Columns, eligible: Mask) -> Scores:
        """Points that do not depend on what runs on a node. All points are added."""


@runtime_checkable
class FillScorer(Protocol):
    def score(self, shape: Shape, fill: Mapping[str, Fill]) -> Fill:
        """Points for how full the pod would leave a node. All points are added."""


@runtime_checkable
class EvictionGuard(Protocol):
    def safe_until(self, pod: Pod) -> float:
        """When the pod may first be evicted. Any one protection stands, whatever its tier."""


@runtime_checkable
class DisruptionBudgetLookup(Protocol):
    def budgets_over(self, pod: Pod, around: RelatedObjects) -> Iterable[str]:
        """The keys of the disruption budgets that its eviction would draw on."""


@runtime_checkable
class PreemptOrder(Protocol):
    """A group may preempt another if its attack is above the other's defence."""

    def preemptor_rank(self, group: Group, allocated: Amounts, total: Amounts) -> float:
        """`allocated` is what it would hold afterwards."""

    def victim_rank(self, group: Group, allocated: Amounts, total: Amounts) -> float:
        """The same."""


@runtime_checkable
class Starving(Protocol):
    def is_starving(self, group: Group) -> bool:
        """Whether the group may preempt for its next pods. All must agree."""


@dataclass(frozen=True)
class Policy:
    """The configured actions, and the plugins behind each hook in the order of their tiers."""

    actions: tuple[str, ...]
    gather_after: float = GATHER_AFTER_S
    gathers: bool = True
    gather_against_all_after: float = math.inf
    group_orders: list[GroupOrder] = field(default_factory=list)
    pod_orders: list[PodOrder] = field(default_factory=list)
    queue_orders: list[QueueOrder] = field(default_factory=list)
    readiness: list[Readiness] = field(default_factory=list)
    fair_shares: list[FairShare] = field(default_factory=list)
    admission_tests: list[AdmissionTest] = field(default_factory=list)
    node_filters: list[NodeFilter] = field(default_factory=list)
    node_preferences: list[NodePreference] = field(default_factory=list)
    fill_scorers: list[FillScorer] = field(default_factory=list)
    quota_tests: list[QuotaTest] = field(default_factory=list)
    admission_deadlines: list[Deadline] = field(default_factory=list)
    gathering_deadlines: list[Deadline] = field(default_factory=list)
    inter_pod_filters: list[InterPodFilter] = field(default_factory=list)
    enforcers: list[Enforcer] = field(default_factory=list)
    inter_pod_scorers: list[InterPodScorer] = field(default_factory=list)
    preempt_protections: list[EvictionGuard] = field(default_factory=list)
    reclaim_protections: list[EvictionGuard] = field(default_factory=list)
    preempt_budgets: list[DisruptionBudgetLookup] = field(default_factory=list)
    reclaim_budgets: list[DisruptionBudgetLookup] = field(default_factory=list)
    preempt_orders: list[PreemptOrder] = field(default_factory=list)
    starving: list[Starving] = field(default_factory=list)
    breaks_gangs: frozenset[EvictionRule] = frozenset(EvictionRule)
    warnings: tuple[str, ...] = ()
    source: str = ""  # as YAML
    refusal: str = ""  # why a newer configuration is not in force

    def minimum(self, group: Group) -> Minimum:
        return self.readiness[0].minimum(group) if self.readiness else ONE_POD

    def enforces(self, kind: TermKind) -> bool:
        return any(each.enforces(kind) for each in self.enforcers)

    @cached_property
    def eviction_rules(self) -> list[EvictionRule]:
        """By which it evicts."""
        return [rule for rule in EvictionRule if rule in self.actions]

    @cached_property
    def half_life(self) -> float:
        return self.fair_shares[0].half_life if self.fair_shares else 0.0

    @property
    def binds_volumes(self) -> bool:
        return self.enforces(TermKind.SHARED_VOLUME)

    def guards(
        self, rule: EvictionRule
    ) -> tuple[list[EvictionGuard], list[DisruptionBudgetLookup]]:
        if rule is EvictionRule.PREEMPT:
            return self.preempt_protections, self.preempt_budgets
        return self.reclaim_protections, self.reclaim_budgets

    @property
    def unread_queue_fields(self) -> list[str]:
        """Those that people can edit, and that would change nothing."""
        shares_by = self.fair_shares[0].reads if self.fair_shares else ""
        reclaims = EvictionRule.RECLAIM in self.actions and self.fair_shares
        read = {shares_by: True, "priority": self.queue_orders or reclaims, "reclaimable": reclaims}
        return [f for f in ("weight", "deserved", "priority", "reclaimable") if not read.get(f)]

    def gathers_from(self, group: Group) -> float:
        """When its hold starts to bind its own queue."""
        moment = group.created + self.gather_after
        for each in self.gathering_deadlines:
            moment = min(moment, each.deadline(group))
        return moment if self.gathers else math.inf

    def skips_the_budget_from(self, group: Group) -> float:
        deadlines = self.admission_deadlines
        return min(each.deadline(group) for each in deadlines) if deadlines else math.inf

    def turning_points(self, group: Group) -> tuple[float, ...]:
        """When its wait alone changes what it may do."""
        created = group.created
        moments = created + self.gather_after, created + self.gather_against_all_after
        if self.gathering_deadlines or self.admission_deadlines:
            return *moments, self.gathers_from(group), self.skips_the_budget_from(group)
        return moments
