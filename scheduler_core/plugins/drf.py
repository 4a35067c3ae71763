"""Dominant resource fairness: among a queue's groups, and with `enableHierarchy` among queues."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import ClassVar

import numpy as np

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import (
    Deserved,
    FairShare,
    GroupOrder,
    PreemptOrder,
    QueueOrder,
    Ratios,
    share_of,
)
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.queue import Hierarchy
from scheduler_core.state.columns import Scores
from scheduler_core.state.demand import Demand
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Limits
from scheduler_core.state.queues import QueueInfo

_TOLERANCE = 1e-6


class Drf(Plugin):
    """Favours the group with the smallest dominant share of the cluster."""

    name = "drf"
    hooks: ClassVar[tuple[type, ...]] = (GroupOrder, PreemptOrder)
    reads = ()
    binds_in_every_tier = False

    @classmethod
    def configured(cls, arguments: Arguments) -> "Drf":
        """With `enableHierarchy`, the form that also divides the cluster."""
        return HierarchicalDrf() if arguments.hierarchy else Drf()

    def rank_group(self, group: Group, total: Amounts) -> float:
        """Its dominant share. The pods of a restarting Job are about to go, and do not count."""
        return 0.0 if group.restarting else _dominant_share(group.allocated, total)

    def preemptor_rank(self, group: Group, allocated: Amounts, total: Amounts) -> float:
        """Minus its dominant share: it may end up with as much as its victim, and no more."""
        return _TOLERANCE - _dominant_share(allocated, total)

    def victim_rank(self, group: Group, allocated: Amounts, total: Amounts) -> float:
        """Minus its dominant share."""
        return -_dominant_share(allocated, total)


def _dominant_share(allocated: Amounts, total: Amounts) -> float:
    return (
        max([a / total[name] for name, a in allocated.items() if name in total] or [0])
        if allocated
        else 0
    )


Member = tuple[QueueInfo, Hierarchy, Scores]  # a queue, the rest of its path, and its demand


class HierarchicalDrf(Drf):
    """Divides the cluster down the tree that the queues' hierarchy annotations draw."""

    hooks = (*Drf.hooks, FairShare, QueueOrder)
    share_field = ""
    levels = 0
    half_life = 0.0
    gpu_model_label = ""

    def entitlements(self, limits: Limits) -> Ratios:
        """None, since it keeps no recent usage."""
        return {}

    def divide(
        self, limits: Limits, recent_usage: Ratios, demand: Demand | None
    ) -> dict[QueueInfo, Deserved]:
        """Equal dominant shares by weight, level by level, raised to the guarantees."""
        names = sorted(limits.total)
        total = np.array([limits.total[name] for name in names], dtype=np.float64)
        members: list[Member] = [
            (each, _path(each), _demand(each, limits, names, demand) / total)
            for each in limits.tree
            if each.is_leaf
        ]
        deserved: dict[QueueInfo, dict[str, int | Fraction]] = {each: {} for each in limits.tree}
        for queue, shares in _descend(members, np.ones(len(names))):
            for name, amount in zip(names, (shares * total).tolist(), strict=True):
                # Rounded, so that a share of exactly four GPUs is not a hair short of them.
                due = Fraction(f"{max(amount, limits.guarantee[queue].get(name, 0)):.13g}")
                if due:
                    for each in queue.lineage:
                        deserved[each][name] = deserved[each].get(name, 0) + due
        return dict(deserved)

    def judged(self, deserved: Deserved, asked: Iterable[str]) -> Iterable[str]:
        """Every resource that is asked for."""
        return asked

    def rank_queue(
        self, priority: int, usage: Amounts, deserved: Deserved, recent_usage: float
    ) -> tuple[float, ...]:
        """Higher priority first, then lower share."""
        return -priority, share_of(usage, deserved)


def _path(queue: QueueInfo) -> Hierarchy:
    """Its path in the hierarchy.

    A queue without one stands below its parent, so that more children win no larger share.
    """
    if queue.spec.hierarchy or len(queue.lineage) < 2:
        return queue.spec.hierarchy or ()
    # No name in an annotation holds a slash.
    return *_path(queue.lineage[1]), (f"/{queue.name}", 1.0)


def _demand(queue: QueueInfo, limits: Limits, names: list[str], demand: Demand | None) -> Scores:
    asked = {name: demand.of(queue, name) for name in names} if demand else limits.total
    spent = {name: 0 for each in queue.lineage for name in each.borrowed_resources}
    most = {**limits.capability[queue], **spent}
    cut = [min(asked[name], most.get(name, np.inf)) for name in names]
    return np.array(cut, dtype=np.float64)


def _descend(members: list[Member], pool: Scores) -> Iterator[tuple[QueueInfo, Scores]]:
    """Divide `pool` between these queues, one level at a time.

    A queue whose path has ended stands, with the weight 1, beside the branches that go on.
    """
    branches: dict[str | QueueInfo, list[Member]] = {}
    weights: dict[str | QueueInfo, float] = {}
    for queue, path, demand in members:
        name, weight = path[0] if path else (queue, 1.0)
        branches.setdefault(name, []).append((queue, path[1:], demand))
        weights.setdefault(name, weight)
    if not branches:
        return
    demands = np.array([sum(demand for _, _, demand in each) for each in branches.values()])
    shares = _fill(demands, np.array(list(weights.values())), pool)
    for (branch, below), share in zip(branches.items(), shares, strict=True):
        yield from [(branch, share)] if isinstance(branch, QueueInfo) else _descend(below, share)


def _fill(demands: Scores, weights: Scores, pool: Scores) -> Scores:
    """Grow dominant shares in step with the weights, until met or out of a resource."""
    dominant = demands.max(axis=1, initial=0.0)
    pace = np.divide(weights, dominant, out=np.zeros_like(weights), where=dominant > 0)
    met = np.zeros_like(weights)  # the part of each demand
    while pace.any():
        use, left = pace @ demands, np.maximum(pool - met @ demands, 0)
        run_out = np.divide(left, use, out=np.full_like(use, np.inf), where=use > 0)
        are_met = np.divide(1 - met, pace, out=np.full_like(met, np.inf), where=pace > 0)
        step = min(run_out.min(), are_met.min())
        met += pace * step
        pace[(are_met <= step) | demands[:, run_out <= step].any(axis=1)] = 0
    return demands * met[:, np.newaxis]
