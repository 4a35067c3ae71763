"""Gives groups a deadline: the earliest goes first, and one that is overdue pushes ahead."""

import math
from dataclasses import dataclass
from typing import Self

from scheduler_core.framework.arguments import Arguments
from scheduler_core.objects.amounts import Amounts
from scheduler_core.state.groups import Group


@dataclass(frozen=True)
class Sla:
    waiting_time: float

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        # The second name is the one that Volcano's manual gives.
        names = ("sla-waiting-time", "sla.JobWaitingTime")
        return cls(next(filter(None, [arguments.duration(name, 0.0) for name in names]), math.inf))

    def deadline(self, group: Group) -> float:
        return group.created + (group.spec.waiting_time or self.waiting_time)

    def rank_group(self, group: Group, total: Amounts) -> float:
        return self.deadline(group)
