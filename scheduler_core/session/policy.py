"""What plugins may answer, and how several answers combine. Plugins read; they never write."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, Protocol, runtime_checkable

from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.rules import Rules, Unsupported
from scheduler_core.objects.shape import Shape
from scheduler_core.session.limits import Limits, Shortage
from scheduler_core.state.columns import Columns, Mask, Scores
from scheduler_core.state.groups import Group
from scheduler_core.state.outline import Batch
from scheduler_core.state.queues import Account

Deserved = Mapping[str, int | Fraction]
# How full a node would be, from 0 to 1: a column of all nodes, or one node's number. Scorers use
# only arithmetic that means the same for both, so one node can be rescored without array overhead.
Fill = Any

GATHER_AFTER_S = 48 * 3600.0


class Minimum(NamedTuple):
    """What must be placed together, beyond what is placed already."""

    pods: int
    roles: tuple[tuple[str, int], ...] = ()
    roles_bind: bool = False


ONE_POD = Minimum(1)


@runtime_checkable
class GroupOrder(Protocol):
    def rank_group(self, group: Group, total: Amounts) -> float:
        """Lower goes first. The first plugin to tell two apart decides; then age, then name."""


@runtime_checkable
class PodOrder(Protocol):
    def rank_batch(self, batch: Batch) -> float:
        """Lower goes first. The first plugin to tell two apart decides; then the pod's index."""


@runtime_checkable
class QueueOrder(Protocol):
    def rank_queue(self, account: Account, usage: Amounts, deserved: Deserved) -> tuple[float, ...]:
        """Lower goes first. The first plugin to tell two apart decides; then age, then name."""


@runtime_checkable
class Readiness(Protocol):
    def minimum(self, group: Group) -> Minimum:
        """What the group's next placement must cover. The first plugin decides."""


@runtime_checkable
class FairShare(Protocol):
    def divide(self, limits: Limits) -> dict[Account, Deserved]:
        """What every queue of the tree deserves. The first plugin decides."""


@runtime_checkable
class AdmissionTest(Protocol):
    def refuse(
        self, account: Account, owed: Amounts, excused: Amounts, limits: Limits
    ) -> Shortage | None:
        """Why `owed` cannot be reserved, leaving `excused` out of inqueue. Any refusal stands."""


@runtime_checkable
class NodeFilter(Protocol):
    def reject(self, rules: Rules, nodes: Columns) -> Iterator[tuple[str, Mask]]:
        """The nodes that are ruled out, by reason. Any one rejection stands."""

    def cannot_judge(self, rules: Rules) -> list[Unsupported]:
        """The hard rules that it ought to check and cannot. Any one keeps the pod waiting."""


@runtime_checkable
class NodePreference(Protocol):
    def prefer(self, rules: Rules, nodes: Columns, eligible: Mask) -> Scores:
        """Points that do not depend on what runs on a node. All points are added."""


@runtime_checkable
class FillScorer(Protocol):
    def score(self, shape: Shape, fill: Mapping[str, Fill]) -> Fill:
        """Points for how full the pod would leave a node. All points are added."""


@runtime_checkable
class Protection(Protocol):
    def protects(self, pod: Pod) -> bool:
        """Whether the pod may never be evicted. Any one protection stands, whatever its tier."""


@dataclass(frozen=True)
class Policy:
    """The configured actions, and the plugins behind each hook in the order of their tiers."""

    actions: tuple[str, ...]
    gather_after: float = GATHER_AFTER_S
    group_orders: list[GroupOrder] = field(default_factory=list)
    pod_orders: list[PodOrder] = field(default_factory=list)
    queue_orders: list[QueueOrder] = field(default_factory=list)
    readiness: list[Readiness] = field(default_factory=list)
    fair_shares: list[FairShare] = field(default_factory=list)
    admission_tests: list[AdmissionTest] = field(default_factory=list)
    node_filters: list[NodeFilter] = field(default_factory=list)
    node_preferences: list[NodePreference] = field(default_factory=list)
    fill_scorers: list[FillScorer] = field(default_factory=list)
    protections: list[Protection] = field(default_factory=list)
    warnings: tuple[str, ...] = ()

    def minimum(self, group: Group) -> Minimum:
        return self.readiness[0].minimum(group) if self.readiness else ONE_POD

    def cannot_judge(self, rules: Rules) -> list[Unsupported]:
        return [rule for each in self.node_filters for rule in each.cannot_judge(rules)]
