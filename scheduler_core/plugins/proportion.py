"""Divides the cluster by weight, between each queue's guarantee and what it can use."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Self

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import Deserved, FairShare, QueueOrder, Ratios, share_of
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.quantity import GPU, is_gpu_model
from scheduler_core.objects.queue import QueueState
from scheduler_core.plugins.model_shares import divide_models
from scheduler_core.plugins.water_filling import Bounds, fill
from scheduler_core.state.demand import Demand
from scheduler_core.state.limits import Limits
from scheduler_core.state.queues import QueueInfo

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
    gpu_model_label: str

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read `usage-half-life` and `gpu-model-label`."""
        return cls(arguments.half_life(), arguments.label_key("gpu-model-label"))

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
        self, limits: Limits, recent_usage: Ratios, demand: Demand | None
    ) -> dict[QueueInfo, Deserved]:
        """Each resource on its own, from the root down: see `fill`.

        Where GPUs count by model, each model is such a resource, and GPUs in total are their sum.
        """
        deserved: dict[QueueInfo, dict[str, int | Fraction]] = {a: {} for a in limits.tree}
        claimants = [
            a for a in limits.tree if not demand or a.groups or a.children or limits.guarantee[a]
        ]
        pools = deserved[limits.root] = {**limits.guarantee[limits.root]}
        models = sorted(filter(is_gpu_model, pools))
        for name in pools:
            if models and (name == GPU or name in models):
                continue
            by_parent = _bounds(limits, claimants, name, recent_usage, demand)
            for parent, bounds in reversed(by_parent.items()):
                shares = fill(list(bounds.values()), deserved[parent].get(name, 0))
                for child, share in zip(bounds, shares, strict=True):
                    if share:
                        deserved[child][name] = share
        if models:
            by_model = {
                model: _bounds(limits, claimants, model, recent_usage, demand)
                for model in (demand.models if demand else models)
            }
            weight = partial(_weight, recent_usage)
            divide_models(limits, by_model, demand.allocated if demand else {}, weight, deserved)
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


def _weight(recent_usage: Ratios, queue: QueueInfo, resource: str) -> int:
    if not recent_usage:
        return queue.spec.weight
    kept = weight_kept(recent_usage[queue].get(resource, 0))
    return queue.spec.weight * round(_WHOLE_WEIGHT * kept)


def _bounds(
    limits: Limits,
    claimants: list[QueueInfo],
    resource: str,
    recent_usage: Ratios,
    demand: Demand | None,
) -> dict[QueueInfo, dict[QueueInfo, Bounds]]:
    """Each queue's bounds, by parent, children first. One that could get nothing is left out."""
    bounds: dict[QueueInfo, dict[QueueInfo, Bounds]] = {}
    ordered = {}
    for queue in reversed(claimants):
        if queue.children:
            below = ordered[queue] = bounds.get(queue, {})
            asked = sum(each.most for each in below.values())
        elif demand:
            asked = demand.of(queue, resource)
        else:
            asked = 0 if queue.spec.state is QueueState.CLOSED else limits.total[resource]
        least = limits.guarantee[queue].get(resource, 0)
        wanted = least if asked < least or resource in queue.borrowed_resources else asked
        if wanted and queue is not limits.root:
            weight = _weight(recent_usage, queue, resource) if recent_usage else queue.spec.weight
            most = min(wanted, limits.capability[queue].get(resource, wanted))
            bounds.setdefault(queue.lineage[1], {})[queue] = Bounds(weight, least, most)
    return ordered
