"""Many queues on one page: a person's own first, parents collapsed, and the idle folded away."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from vcweb.dashboard.standing import Standing

_EXTREMES = 10


class Folded(NamedTuple):
    rows: list[Standing]
    idle: int  # how many are left out for that


class Gap(NamedTuple):
    """Allocated less deserved."""

    queue: str
    amount: float
    percent: float  # of the largest, either way


def fold(
    tree: list[Standing], opened: Collection[str], own: Collection[str], *, idle: bool
) -> Folded:
    pinned = [replace(each, depth=0, has_children=False) for each in tree if each.queue.name in own]
    rows, left_out, deepest = [], 0, 0
    for each in tree:
        if each.depth > deepest:
            continue
        deepest = each.depth
        if each.word.text == "Idle" and not idle:
            left_out += 1
        elif each.has_children or each.queue.name not in own:
            rows.append(replace(each, is_open=each.queue.name in opened))
            deepest += rows[-1].is_open
    return Folded(pinned + rows, left_out)


def extremes(tree: list[Standing], resource: str) -> list[Gap]:
    """The most starved and the largest borrowers. Only leaves, so that nothing counts twice."""
    gaps = []
    for each in tree:
        figures = each.queue.figures
        if each.has_children or (due := figures.due(resource)) is None:
            continue
        gap = figures.allocated.get(resource, 0) - due
        wants = figures.inqueue.get(resource) or figures.pending.get(resource)
        if gap > 0 or (gap and wants):
            gaps.append((gap, each.queue.name))
    gaps.sort()
    shown = [g for g in gaps if g[0] < 0][:_EXTREMES] + [g for g in gaps if g[0] > 0][-_EXTREMES:]
    largest = max((abs(gap) for gap, _ in shown), default=1)
    return [Gap(name, gap, round(100 * abs(gap) / largest, 1)) for gap, name in shown]
