"""Each queue deserves what its `spec.deserved` says, whether or not it has work."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import Deserved, FairShare, QueueOrder, Ratios, share_of
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.amounts import Amounts, summed, without_pods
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

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read `ancestorReclaimLevel` and `usage-half-life`."""
        return cls(max(arguments.integer("ancestorReclaimLevel", 0), 0), arguments.half_life())

    def entitlements(self, limits: Limits) -> Ratios:
        """What each queue deserves. One that deserves nothing is measured against the cluster."""
        return {
            queue: {name: float(amount) for name, amount in due.items() if amount} or limits.total
            for queue, due in self.divide(limits, {}).items()
        }

    def divide(
        self, limits: Limits, recent_usage: Ratios, *, all_ask: bool = False
    ) -> dict[QueueInfo, Deserved]:
        """Each `spec.deserved`, raised to the guarantee and cut to the capability."""
        deserved: dict[QueueInfo, Amounts] = {}
        for queue in reversed(limits.tree):
            guarantee = limits.guarantee[queue] if queue is not limits.root else {}
            # A parent that does not name a resource deserves what its children do.
            below = summed(*(deserved[child] for child in queue.children))
            wanted = below | without_pods(queue.spec.deserved)
            capability = limits.capability[queue]
            raised = {r: max(wanted.get(r, 0), guarantee.get(r, 0)) for r in {*wanted, *guarantee}}
            deserved[queue] = {r: min(a, capability.get(r, a)) for r, a in raised.items()}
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
