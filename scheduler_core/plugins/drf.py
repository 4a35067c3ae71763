"""Dominant resource fairness among a queue's groups: the one that holds least goes first."""

from scheduler_core.objects.amounts import Amounts
from scheduler_core.state.groups import Group


class Drf:
    def rank_group(self, group: Group, total: Amounts) -> float:
        return max((a / total[name] for name, a in group.held.items() if name in total), default=0)
