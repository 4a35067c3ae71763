"""Gives groups a deadline: the earliest goes first, and one that is overdue pushes ahead."""

import math
from dataclasses import dataclass
from typing import Self

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import Deadline, GroupOrder
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.amounts import Amounts
from scheduler_core.state.groups import Group


def _waiting_time(group: Group) -> float:
    return group.spec.waiting_time


@dataclass(frozen=True)
class Sla(Plugin):
    """Orders groups by deadline. `waiting_time` applies to those that state none."""

    name = "sla"
    hooks = (GroupOrder, Deadline)
    reads = (_waiting_time,)

    waiting_time: float

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read the default waiting time. Without one, only groups that state theirs are due."""
        # The second name is the one that Volcano's manual gives.
        names = ("sla-waiting-time", "sla.JobWaitingTime")
        return cls(next(filter(None, [arguments.duration(name, 0.0) for name in names]), math.inf))

    def deadline(self, group: Group) -> float:
        """Its creation plus its waiting time."""
        return group.created + (_waiting_time(group) or self.waiting_time)

    def rank_group(self, group: Group, total: Amounts) -> float:
        """The earliest deadline first."""
        return self.deadline(group)
