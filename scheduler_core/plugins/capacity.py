"""Each queue deserves what its `spec.deserved` says, whether or not it has work."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import Deserved, FairShare, QueueOrder, Ratios, share_of
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.amounts import (
    Amounts,
    only_models,
    summed,
    without_models,
    without_pods,
)
from scheduler_core.objects.quantity import GPU, is_gpu_model
from scheduler_core.state.demand import Demand
from scheduler_core.state.limits import Limits
from scheduler_core.state.queues import QueueInfo


@dataclass(frozen=True)
class Capacity(Plugin):
    """Divides the cluster as the queues' `spec.deserved` says."""

    name = "capacity"
    hooks = (FairShare, QueueOrder)
    share_field = "deserved"
    bounds_by_size = True

    levels: int
    half_life: float
    gpu_model_label: str

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read `ancestorReclaimLevel`, `usage-half-life` and `gpu-model-label`."""
        levels = max(arguments.integer("ancestorReclaimLevel", 0), 0)
        return cls(levels, arguments.half_life(), arguments.label_key("gpu-model-label"))

    def entitlements(self, limits: Limits) -> Ratios:
        """What each queue deserves. One that deserves nothing is measured against the cluster."""
        return {
            queue: {name: float(amount) for name, amount in due.items() if amount} or limits.total
            for queue, due in self.divide(limits, {}, None).items()
        }

    def divide(
        self, limits: Limits, recent_usage: Ratios, demand: Demand | None
    ) -> dict[QueueInfo, Deserved]:
        """Each `spec.deserved`, raised to the guarantee and cut to the capability."""
        deserved: dict[QueueInfo, Amounts] = {}
        models = list(only_models(limits.allocatable))
        for queue in reversed(limits.tree):
            guarantee = limits.guarantee[queue] if queue is not limits.root else {}
            # A parent that does not name a resource deserves what its children do.
            below = summed(*(deserved[child] for child in queue.children))
            wanted = below | without_pods(queue.spec.deserved)
            spent = {name for each in queue.lineage for name in each.borrowed_resources}
            if GPU in spent:
                spent.update(filter(is_gpu_model, wanted))
            wanted |= dict.fromkeys(spent, 0)
            capability = limits.capability[queue]
            raised = {r: max(wanted.get(r, 0), guarantee.get(r, 0)) for r in {*wanted, *guarantee}}
            deserved[queue] = {r: min(a, capability.get(r, a)) for r, a in raised.items()}
            if models:
                deserved[queue] = _with_gpus_settled(queue, deserved, models, capability)
        return dict(deserved)

    def judged(self, deserved: Deserved, asked: Iterable[str]) -> Iterable[str]:
        """Only the resources that its deserved names."""
        return (name for name in asked if name in deserved)

    def rank_queue(
        self, priority: int, usage: Amounts, deserved: Deserved, recent_usage: float
    ) -> tuple[float, ...]:
        """Higher priority first, then lower share plus recent usage.

        A queue that deserves nothing counts as having had its share, and loses a tie.
        """
        entitled = any(deserved.values())
        return (
            -priority,
            (share_of(usage, deserved) if entitled else 1.0) + recent_usage,
            not entitled,
        )


def _with_gpus_settled(
    queue: QueueInfo, deserved: Mapping[QueueInfo, Amounts], models: list[str], capability: Amounts
) -> Amounts:
    """The queue's deserved, with GPUs either by every model and as their sum, or only in total."""
    own, named = deserved[queue], queue.spec.deserved
    if not (by_model := only_models(own)):
        return own
    in_all = sum(by_model.values())
    in_total_below = any(
        GPU in deserved[c] and not only_models(deserved[c]) for c in queue.children
    )
    if not only_models(named) and (GPU in named or in_total_below):
        in_all = max(in_all, own.get(GPU, 0))
        return without_models(own) | {GPU: min(in_all, capability.get(GPU, in_all))}
    return {**dict.fromkeys(models, 0), **own, GPU: min(in_all, capability.get(GPU, in_all))}
