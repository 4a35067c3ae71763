"""What a session takes over from the last, as long as no node, queue or configuration changes."""

from typing import Self

from scheduler_core.framework.policy import Deserved, Policy
from scheduler_core.placement.node_view import Floor
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.limits import Limits, shared_total
from scheduler_core.state.queues import Account


class Groundwork:
    def __init__(self, state: ClusterState, policy: Policy, floor: Floor | None = None) -> None:
        self.policy = policy
        self.floor = floor or Floor(state.nodes, policy)
        self.limits = Limits(state)
        self.assured: dict[Account, Deserved] = {}  # a session fills it in
        self.leaves = [account for account in state.queues.tree if account.is_leaf]

    def renewed(self, state: ClusterState, policy: Policy) -> Self:
        if policy is not self.policy or self.floor.columns is not state.nodes.view()[0]:
            return type(self)(state, policy)
        limits = self.limits
        if limits.tree is state.queues.tree and limits.total == shared_total(limits):
            return self
        return type(self)(state, policy, self.floor)
