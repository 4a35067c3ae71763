"""Divides the cluster by weight, between each queue's guarantee and what it can use."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts
from scheduler_core.session.limits import Limits
from scheduler_core.session.policy import Deserved, share_of
from scheduler_core.state.queues import Account


class Claim(NamedTuple):
    weight: int
    least: int
    most: int


class Proportion:
    reads, levels = "weight", 0

    def divide(self, limits: Limits) -> dict[Account, Deserved]:
        deserved: dict[Account, dict[str, int | Fraction]] = {a: {} for a in limits.tree}
        parents = [account for account in limits.tree if account.children]
        for name, pool in limits.guarantee[limits.root].items():
            claims = _claims(limits, name)
            deserved[limits.root][name] = pool
            for parent in parents:
                shares = fill([claims[c] for c in parent.children], deserved[parent].get(name, 0))
                for child, share in zip(parent.children, shares, strict=True):
                    if share:
                        deserved[child][name] = share
        return dict(deserved)

    def judged(self, deserved: Deserved, asked: Iterable[str]) -> Iterable[str]:
        return asked

    def rank_queue(self, priority: int, usage: Amounts, deserved: Deserved) -> tuple[float, ...]:
        return -priority, share_of(usage, deserved)


def _claims(limits: Limits, resource: str) -> dict[Account, Claim]:
    claims: dict[Account, Claim] = {}
    for account in reversed(limits.tree):
        if account.children:
            demand = sum(claims[child].most for child in account.children)
        else:
            demand = sum(part.get(resource, 0) for part in account.totals[:3])
        least = limits.guarantee[account].get(resource, 0)
        wanted = max(demand, least)
        most = min(wanted, limits.capability[account].get(resource, wanted))
        claims[account] = Claim(account.spec.weight, least, most)
    return claims


def fill(claims: Sequence[Claim], pool: int | Fraction) -> list[int | Fraction]:
    """Each gets `level × weight` within its bounds, at the highest level that the pool covers."""
    if sum(claim.most for claim in claims) <= pool:
        return [claim.most for claim in claims]
    # The sum is piecewise linear in the level, and bends where a claim starts or stops growing.
    # Levels are scaled to whole numbers, so that the walk is exact.
    scale = math.lcm(*(claim.weight for claim in claims))
    bends = sorted(
        bend
        for weight, least, most in claims
        if least < most
        for bend in (
            (least * scale // weight, weight, -least),
            (most * scale // weight, -weight, most),
        )
    )
    fixed, slope = sum(claim.least for claim in claims), 0
    for scaled_level, more_slope, more_fixed in bends:
        if fixed * scale + slope * scaled_level >= pool * scale:
            break
        fixed, slope = fixed + more_fixed, slope + more_slope
    level = Fraction(pool - fixed, slope) if slope else 0
    return [min(max(level * weight, least), most) for weight, least, most in claims]
