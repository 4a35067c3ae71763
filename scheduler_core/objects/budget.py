"""A queue's budget of hours, and what it has spent of it."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Self

import msgspec

from scheduler_core.objects.amounts import MOST_RESOURCE_NAMES, Amounts, without_pods
from scheduler_core.objects.quantity import is_bytes, to_number
from scheduler_core.objects.wire import decode

SPENT_KEY = "vcweb/budget-spent"
_GIB = 2**30

_Moment = Annotated[float, msgspec.Meta(ge=0, le=2e11)]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
_Amounts = Annotated[dict[str, _Amount], msgspec.Meta(max_length=MOST_RESOURCE_NAMES)]


class Period(StrEnum):
    """How often a budget is renewed, in UTC. A week begins on Monday."""

    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"

    def around(self, moment: float) -> tuple[float, float]:
        """The start and the end of the period that this moment is in."""
        now = datetime.fromtimestamp(moment, UTC)
        if self is Period.WEEK:
            start = datetime(now.year, now.month, now.day, tzinfo=UTC) - timedelta(now.weekday())
            return start.timestamp(), (start + timedelta(7)).timestamp()
        length = 1 if self is Period.MONTH else 3
        first = (now.year * 12 + now.month - 1) // length * length
        start, end = (datetime(n // 12, n % 12 + 1, 1, tzinfo=UTC) for n in (first, first + length))
        return start.timestamp(), end.timestamp()


class OnceSpent(StrEnum):
    """What happens to a queue that has spent its budget."""

    BORROW = "borrow"
    STOP = "stop"


class QueueBudget(msgspec.Struct, frozen=True):
    """The hours of cores, GiB or devices that a queue and those below it have in each period."""

    hours: Mapping[str, float]
    period: Period = Period.MONTH
    then: OnceSpent = OnceSpent.BORROW


class Spending(msgspec.Struct, frozen=True):
    """The hours that a queue has used from `since` to `at`.

    Every resource is counted, so that one which is added to the budget does not start from 0.
    """

    since: _Moment
    at: _Moment
    renews: _Moment
    hours: _Amounts = {}
    rate: _Amounts = {}  # what it has had allocated since `at`, which is the hours used in an hour

    @classmethod
    def begun(cls, now: float, period: Period) -> Self:
        """That of a budget which has just been set."""
        return cls(now, now, period.around(now)[1])

    def as_of(self, now: float, period: Period) -> Self:
        """Brought up to date. A change of period keeps the hours, and moves their renewal."""
        start, end = period.around(now)
        since, at, hours = min(self.since, now), min(self.at, now), dict(self.hours)
        if now >= self.renews:
            since, at, hours = start, max(at, start), {}
        for name, amount in self.rate.items():
            hours[name] = hours.get(name, 0.0) + amount * (now - at) / 3600
        return type(self)(since, now, end, hours, self.rate)

    def left(self, budget: QueueBudget, resource: str) -> float:
        """The hours that are left. They are rounded, or a sum of floats might never reach 0."""
        return max(round(budget.hours[resource] - self.hours.get(resource, 0.0), 5), 0.0)

    def runs_out(self, budget: QueueBudget, resource: str) -> float:
        """When nothing will be left at the present rate. Infinite if it is renewed first."""
        if not (rate := self.rate.get(resource)):
            return math.inf
        moment = self.at + max(self.left(budget, resource) / rate * 3600, 1.0)
        return moment if moment < self.renews else math.inf


def rate_of(allocated: Amounts) -> dict[str, float]:
    """The amounts in cores, GiB and devices."""
    return {
        name: to_number(name, amount) / (_GIB if is_bytes(name) else 1)
        for name, amount in without_pods(allocated).items()
    }


def read_spending(text: str) -> Spending | None:
    """One that cannot be read is none, and is written over."""
    try:
        return decode(text.encode(), Spending) if text else None
    except msgspec.DecodeError:
        return None
