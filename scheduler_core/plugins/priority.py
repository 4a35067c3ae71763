"""Higher priority goes first, among groups and among the pods of one group, and may preempt."""

from scheduler_core.framework.hooks import GroupOrder, PodOrder, PreemptOrder
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.amounts import Amounts
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import PodSet


class Priority(Plugin):
    """Orders groups and pods by priority."""

    name = "priority"
    hooks = (GroupOrder, PodOrder, PreemptOrder)
    reads = ()
    binds_in_every_tier = True

    def rank_group(self, group: Group, total: Amounts) -> float:
        """Higher priority first."""
        return -group.priority

    def rank_pod_set(self, pod_set: PodSet) -> float:
        """Higher priority first."""
        return -pod_set.priority

    def preemptor_rank(self, group: Group, allocated: Amounts, total: Amounts) -> float:
        """Its priority."""
        return group.priority

    def victim_rank(self, group: Group, allocated: Amounts, total: Amounts) -> float:
        """Its priority, so that only a strictly higher one preempts it."""
        return group.priority
