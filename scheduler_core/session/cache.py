"""What sessions remember, and what makes them forget it. Only the session's thread uses these.

`SchedulerCache` outlives a session, and `SessionCache` does not. The test
`test_fast_paths.py` holds decisions made with both equal to decisions made without.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

from scheduler_core.framework.hooks import Deserved, Ratios
from scheduler_core.framework.policy import Policy
from scheduler_core.framework.request import PodSetCounts
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.placement.node_view import NodeView
from scheduler_core.session.model_choices import ModelChoices
from scheduler_core.session.model_demand import GpuAsks
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.demand import Demand
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Limits, shared_total
from scheduler_core.state.queues import EquivalenceClass, QueueInfo

if TYPE_CHECKING:
    from scheduler_core.preemption.planner import Planner
    from scheduler_core.session.reservations import NodeReservations

_FEWEST_TO_PRUNE = 256


class Feasibility(NamedTuple):
    """What is true of a waiting group whatever else runs."""

    possible: bool  # it is valid, and would fit empty nodes as far as can be told
    counts: PodSetCounts | None  # the pods that it would start with
    needed: Amounts  # by those
    smallest: Amounts  # of each resource, the least that any of its next pods asks for
    smallest_on_a_node: Amounts  # the same, without what they are charged for devices
    pods: int  # that must be placed together
    needs_more_nodes: bool  # nothing keeps it from being possible but today's nodes
    fewest_nodes: int  # that could hold the pods that it would start with, as far as can be told
    # All that it could be charged for its start: `needed`, or that by each of its GPU models.
    charges: Sequence[Amounts]
    least: Sequence[Amounts]  # of those it needs at least one, whichever of its pods it starts with
    gpu_asks: GpuAsks  # its demand, where GPUs are counted by model


class SchedulerCache:
    """What a session takes over from the last, until a node, a queue or the policy changes."""

    def __init__(self, state: ClusterState, policy: Policy, nodes: NodeView | None = None) -> None:
        self.policy = policy
        self.nodes = nodes or NodeView(state.nodes, policy)
        self.limits = Limits(state, ceiling_bounds_admission=policy.ceiling_bounds_admission)
        has_models = bool(self.nodes.columns.gpu_models)
        self.model_choices = ModelChoices(self.nodes, self.limits) if has_models else None
        self.queues_with_quotas = [queue for queue in state.queues.tree if queue.quotas]
        self.leaves = [queue for queue in state.queues.tree if queue.is_leaf]
        # What each queue would deserve if all asked for everything. Unused with recent usage on.
        self.assured: dict[QueueInfo, Deserved] = {}
        # A group that changes moves to another class, so no entry goes stale.
        self.feasibility: dict[EquivalenceClass, Feasibility] = {}
        self._prune_at = _FEWEST_TO_PRUNE

    def renewed(self, state: ClusterState, policy: Policy) -> Self:
        """This cache if it still holds, or else a new one with the parts that do."""
        if policy is not self.policy or self.nodes.columns is not state.nodes.view()[0]:
            return type(self)(state, policy)
        limits = self.limits
        if limits.tree is not state.queues.tree:
            return type(self)(state, policy, self.nodes)
        if limits.total != shared_total(limits):  # as with each pod of another scheduler
            self.limits = Limits(state, ceiling_bounds_admission=policy.ceiling_bounds_admission)
            self.assured = {}
        if len(self.feasibility) > self._prune_at:
            self.feasibility = {c: known for c, known in self.feasibility.items() if c.members}
            self._prune_at = 2 * len(self.feasibility) + _FEWEST_TO_PRUNE
        return self


@dataclass(slots=True)
class SessionCache:
    """What one session has worked out. Each field is filled when it is first needed."""

    # Dropped when a group lapses or comes back, since its demand changes.
    demand: Demand | None = None
    deserved: dict[QueueInfo, Deserved] | None = None
    whole_deserved: dict[tuple[QueueInfo, frozenset[str]], Amounts] = field(default_factory=dict)
    usage_ratios: Ratios | None = None
    # Dropped when a group is admitted.
    arriving_jobs: list[list[Group]] | None = None
    # Dropped when a group is admitted or placed.
    reservations: "NodeReservations | None" = None
    # Dropped when a group is placed.
    below_capability: dict[QueueInfo, Amounts] = field(default_factory=dict)
    planners: "dict[EvictionRule, Planner]" = field(default_factory=dict)

    def after_admission(self) -> None:
        """Forget what depends on which groups are admitted."""
        self.arriving_jobs = self.reservations = None

    def after_placement(self) -> None:
        """Forget what depends on which pods have room."""
        self.reservations = None
        self.below_capability, self.planners = {}, {}

    def after_change_of_demand(self) -> None:
        """Forget the shares, and all that rests on them."""
        self.demand = self.deserved = self.usage_ratios = None
        self.whole_deserved = {}
        self.after_placement()
