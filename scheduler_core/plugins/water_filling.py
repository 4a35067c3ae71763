"""Divides a pool by weight, with a least and a most for each claimant."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple


class Bounds(NamedTuple):
    """One queue's weight, and the least and the most that it may get of a resource."""

    weight: int
    least: int
    most: int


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
