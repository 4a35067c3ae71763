"""What a session takes over from the last, as long as no node, queue or configuration changes."""

from typing import Self

from scheduler_core.framework.hooks import Deserved
from scheduler_core.framework.policy import Policy
from scheduler_core.placement.node_view import NodeView
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.limits import Limits, shared_total
from scheduler_core.state.queues import QueueInfo


class SchedulerCache:
    def __init__(self, state: ClusterState, policy: Policy, view: NodeView | None = None) -> None:
        self.policy = policy
        self.nodes = view or NodeView(state.nodes, policy)
        self.limits = Limits(state)
        self.assured: dict[QueueInfo, Deserved] = {}  # a session fills it in
        self.leaves = [queue for queue in state.queues.tree if queue.is_leaf]

    def renewed(self, state: ClusterState, policy: Policy) -> Self:
        if policy is not self.policy or self.nodes.columns is not state.nodes.view()[0]:
            return type(self)(state, policy)
        limits = self.limits
        if limits.tree is state.queues.tree and limits.total == shared_total(limits):
            return self
        return type(self)(state, policy, self.nodes)
