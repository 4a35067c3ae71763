"""What the queues ask for, where that is not simply allocated plus inqueue plus pending."""

from dataclasses import dataclass, field

from scheduler_core.objects.amounts import Tally
from scheduler_core.objects.quantity import is_gpu_model
from scheduler_core.state.queues import QueueInfo


@dataclass
class Demand:
    """Corrections to the queues' totals, as of one moment. A queue's include its descendants'."""

    # What is pending for groups that an owner capability or a budget stops. It is no demand.
    stopped: dict[QueueInfo, Tally] = field(default_factory=dict)
    # By GPU model. A waiting pod names none, so it is counted towards one that could serve it.
    allocated: dict[QueueInfo, Tally] = field(default_factory=dict)
    inqueue: dict[QueueInfo, Tally] = field(default_factory=dict)
    pending: dict[QueueInfo, Tally] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)  # the least contended first
    preferred: dict[QueueInfo, list[str]] = field(default_factory=dict)  # where that differs

    def of(self, queue: QueueInfo, resource: str) -> int:
        """The queue's demand of a resource."""
        if self.models and is_gpu_model(resource):
            parts = self.allocated, self.inqueue, self.pending
            return sum(part[queue].get(resource, 0) for part in parts if queue in part)
        allocated, inqueue, pending, _, _, _ = queue.totals
        total = allocated.get(resource, 0) + inqueue.get(resource, 0) + pending.get(resource, 0)
        return total - self.stopped[queue].get(resource, 0) if queue in self.stopped else total
