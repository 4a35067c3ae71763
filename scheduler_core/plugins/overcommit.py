"""Limits how much is admitted ahead of time, to a multiple of the cluster."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Self

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import AdmissionTest
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.amounts import Amounts
from scheduler_core.state.limits import Bound, Limits, Shortage
from scheduler_core.state.queues import QueueInfo

DEFAULT_FACTOR = "1.2"
_DECIMAL = re.compile(r"\+?([0-9]{1,12}\.?[0-9]{0,20}|\.[0-9]{1,20})([eE][+-]?[0-9])?")


@dataclass(frozen=True)
class Overcommit(Plugin):
    """Admits groups while used plus inqueue stays within `factor` times the cluster."""

    name = "overcommit"
    hooks = (AdmissionTest,)
    bounds_by_size = True

    factor: Fraction

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read `overcommit-factor`. A bad one gives a warning and the default, as in Volcano."""
        given = arguments.raw("overcommit-factor", DEFAULT_FACTOR)
        # Through text, so that 1.2 is exactly six fifths.
        if _DECIMAL.fullmatch(text := str(given).strip()) and Fraction(text) >= 1:
            return cls(Fraction(text))
        arguments.warnings.append(
            f"overcommit-factor is {given!r}, which is not a number of 1 or more; "
            f"using {DEFAULT_FACTOR}."
        )
        return cls(Fraction(DEFAULT_FACTOR))

    def refuse(
        self, queue: QueueInfo, owed: Amounts, excused: Amounts, limits: Limits
    ) -> Shortage | None:
        """The first resource over the budget. One within the queue's guarantee is not tested."""
        allocated, reserved = queue.totals.allocated, queue.totals.inqueue
        numerator, denominator = self.factor.as_integer_ratio()
        for name, amount in owed.items():
            own = allocated.get(name, 0) + reserved.get(name, 0) + amount
            if own <= limits.guarantee[queue].get(name, 0) or not limits.is_sized(name):
                continue
            used, inqueue = limits.used.get(name, 0), limits.root.totals.inqueue.get(name, 0)
            allocatable, left_out = limits.allocatable.get(name, 0), excused.get(name, 0)
            if (used + inqueue - left_out + amount) * denominator > allocatable * numerator:
                budget = _times(numerator, denominator, allocatable)
                return Shortage(Bound.OVERCOMMIT, queue, name, amount, budget, used, inqueue)
        return None


@lru_cache(maxsize=64)
def _times(numerator: int, denominator: int, amount: int) -> Fraction:
    """The budget. It is cached, since making a fraction costs more than the test itself."""
    return Fraction(numerator * amount, denominator)
