"""The waiting classes with their causes, and all that a report adds up over them."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler_core.objects.workload import AUTOMATIC_PREFIX
from scheduler_core.reporting.idle import WaitingDemand
from scheduler_core.reporting.report import Cause
from scheduler_core.reporting.scale_up import ScaleUp
from scheduler_core.session.session import Session
from scheduler_core.state.indexes import count_into
from scheduler_core.state.queues import EquivalenceClass, QueueInfo

Causes = Mapping[EquivalenceClass, Cause | None]


class Waiting(NamedTuple):
    """One queue's waiting groups."""

    by_cause: dict[str, dict[str, int]]  # by code, and then by resource
    since: float | None  # in its subtree


class Backlog:
    """The sums. They hold while a `Standstill` does, and each cause keeps its `gist`."""

    def __init__(self, session: Session, causes: Causes) -> None:
        self.scale_up = ScaleUp(session, causes)
        self.demand = WaitingDemand(session, causes)
        self.by_queue = waiting_by_queue(session, causes)
        heads = [each.head for each in causes]
        self.with_room_kept = [group for group in heads if group.placeholders or group.pipelined]
        self.without_pod_group = [
            group
            for group in heads
            if not group.exists
            and group.waiting
            and not group.restarting
            and AUTOMATIC_PREFIX not in group.key
        ]


def gist(cause: Cause | None) -> object:
    """All that a `Backlog` reads of a cause."""
    if not cause:
        return None
    flags = cause.more_nodes_would_help, cause.lacks_room_too, cause.sums is None
    return cause.code, cause.resource, cause.bound, flags


def waiting_by_queue(session: Session, causes: Causes) -> dict[QueueInfo, Waiting]:
    """Each queue's waiting groups, counted by their causes."""
    queues = session.state.queues.by_name.values()
    return {queue: Waiting(_by_cause(queue, causes), _waiting_since(queue)) for queue in queues}


def _by_cause(queue: QueueInfo, causes: Causes) -> dict[str, dict[str, int]]:
    waiting: dict[str, dict[str, int]] = {}
    for equivalence_class in queue.classes.values():
        if cause := causes.get(equivalence_class):
            count_into(
                waiting, cause.code.value, cause.resource or "", len(equivalence_class.members)
            )
    return waiting


def _waiting_since(queue: QueueInfo) -> float | None:
    """Groups that a person holds, or that have started before, are left out."""
    heads = (each.head for each in queue.classes.values())
    waiting = (g for g in heads if g.exists and g.below_minimum and not (g.begun or g.held_by))
    moments = [*(group.created for group in waiting), *map(_waiting_since, queue.children)]
    return min(filter(None, moments), default=None)
