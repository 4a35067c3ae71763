"""Divides the cluster by weight, between each queue's guarantee and what it can use."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import Deserved, FairShare, QueueOrder, Ratios, share_of
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.queue import QueueState
from scheduler_core.state.limits import Limits
from scheduler_core.state.queues import QueueInfo


class Bounds(NamedTuple):
    """One queue's weight, and the least and the most that it may get of a resource."""

    weight: int
    least: int
    most: int


# Weights are whole numbers, so they are scaled up before recent use cuts them.
_WHOLE_WEIGHT = 1024


@dataclass(frozen=True)
class Proportion(Plugin):
    """Divides the cluster by the queues' weights."""

    name = "proportion"
    hooks = (FairShare, QueueOrder)
    share_field = "weight"
    bounds_by_size = True
    levels = 0

    half_life: float

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read `usage-half-life`."""
        return cls(arguments.half_life())

    def entitlements(self, limits: Limits) -> Ratios:
        """Each queue's part of its parent's by weight, and at least its guarantee.

        Only the queue itself and the siblings that have work count. With weights of 1, 3 and an
        idle 4, the first is entitled to a quarter.
        """
        due: dict[QueueInfo, Mapping[str, float]] = {limits.root: limits.guarantee[limits.root]}
        for parent in limits.tree:
            busy = {child: child.spec.weight for child in parent.children if any(child.totals[:3])}
            weights = sum(busy.values())
            for child in parent.children:
                weight, least = child.spec.weight, limits.guarantee[child]
                part = weight / (weights if child in busy else weights + weight)
                due[child] = {r: max(a * part, least.get(r, 0)) for r, a in due[parent].items()}
        return due

    def divide(
        self, limits: Limits, recent_usage: Ratios, *, all_ask: bool = False
    ) -> dict[QueueInfo, Deserved]:
        """Each resource on its own, from the root down: see `fill`."""
        deserved: dict[QueueInfo, dict[str, int | Fraction]] = {a: {} for a in limits.tree}
        claimants = [
            a for a in limits.tree if all_ask or a.groups or a.children or limits.guarantee[a]
        ]
        for name, pool in limits.guarantee[limits.root].items():
            deserved[limits.root][name] = pool
            by_parent = _bounds(limits, claimants, name, recent_usage, pool if all_ask else None)
            for parent, bounds in reversed(by_parent.items()):
                shares = fill(list(bounds.values()), deserved[parent].get(name, 0))
                for child, share in zip(bounds, shares, strict=True):
                    if share:
                        deserved[child][name] = share
        return dict(deserved)

    def judged(self, deserved: Deserved, asked: Iterable[str]) -> Iterable[str]:
        """Every resource that is asked for."""
        return asked

    def rank_queue(
        self, priority: int, usage: Amounts, deserved: Deserved, recent_usage: float
    ) -> tuple[float, ...]:
        """Higher priority first, then lower share plus recent usage."""
        return -priority, share_of(usage, deserved) + recent_usage


def weight_kept(recent_usage: float) -> float:
    """The part of its weight that a queue keeps: 0.5 to the power of its recent usage.

    This is Slurm's factor. A queue that has used twice its entitlement keeps a quarter.
    """
    return float(max(0.5**recent_usage, 1 / _WHOLE_WEIGHT))


def _bounds(
    limits: Limits,
    claimants: list[QueueInfo],
    resource: str,
    recent_usage: Ratios,
    each_asks: int | None,
) -> dict[QueueInfo, dict[QueueInfo, Bounds]]:
    """Each queue's bounds, by parent, children first. One that could get nothing is left out."""
    bounds: dict[QueueInfo, dict[QueueInfo, Bounds]] = {}
    ordered = {}
    for queue in reversed(claimants):
        if queue.children:
            below = ordered[queue] = bounds.get(queue, {})
            demand = sum(each.most for each in below.values())
        elif each_asks is not None:
            demand = 0 if queue.spec.state is QueueState.CLOSED else each_asks
        else:
            allocated, inqueue, pending, _, _, _ = queue.totals
            demand = (
                allocated.get(resource, 0) + inqueue.get(resource, 0) + pending.get(resource, 0)
            )
        least = limits.guarantee[queue].get(resource, 0)
        if (wanted := demand if demand > least else least) and queue is not limits.root:
            weight = queue.spec.weight
            if recent_usage:
                weight *= round(_WHOLE_WEIGHT * weight_kept(recent_usage[queue].get(resource, 0)))
            most = min(wanted, limits.capability[queue].get(resource, wanted))
            bounds.setdefault(queue.lineage[1], {})[queue] = Bounds(weight, least, most)
    return ordered


def fill(bounds: Sequence[Bounds], pool: int | Fraction) -> list[int | Fraction]:
    """Give each `level × weight` within its bounds, at the highest level that `pool` covers."""
    if sum(each.most for each in bounds) <= pool:
        return [each.most for each in bounds]
    # The sum is piecewise linear in the level, and bends where a claim starts or stops growing.
    # Levels are scaled to whole numbers, so that the walk is exact.
    scale = math.lcm(*(each.weight for each in bounds))
    bends = sorted(
        bend
        for weight, least, most in bounds
        if least < most
        for bend in (
            (least * scale // weight, weight, -least),
            (most * scale // weight, -weight, most),
        )
    )
    fixed, slope = sum(each.least for each in bounds), 0
    for scaled_level, more_slope, more_fixed in bends:
        if fixed * scale + slope * scaled_level >= pool * scale:
            break
        fixed, slope = fixed + more_fixed, slope + more_slope
    left, per = (pool - fixed).as_integer_ratio() if slope else (0, 1)
    per *= slope or 1  # the level is left / per; comparing whole numbers is ten times as fast
    shares: list[int | Fraction] = []
    for weight, least, most in bounds:
        if left * weight >= most * per or least >= most:
            shares.append(most)
        else:
            shares.append(Fraction(left * weight, per) if left * weight > least * per else least)
    return shares
