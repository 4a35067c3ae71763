"""Higher priority goes first, among groups and among the pods of one group, and may preempt."""

from scheduler_core.objects.amounts import Amounts
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import Batch


class Priority:
    def rank_group(self, group: Group, total: Amounts) -> float:
        return -group.priority

    def rank_batch(self, batch: Batch) -> float:
        return -batch.priority

    def attack(self, group: Group, held: Amounts, total: Amounts) -> float:
        return group.priority

    def defence(self, group: Group, held: Amounts, total: Amounts) -> float:
        return group.priority
