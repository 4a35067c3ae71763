"""`preempt` takes from lesser groups of the same queue, and `reclaim` from queues that borrow."""

from scheduler_core.actions.allocate import asks_for_resources, request_to_allocate
from scheduler_core.objects.amounts import Amounts, summed
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.preemption.false_starts import would_be_evicted
from scheduler_core.preemption.planner import Planner
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.order import take_turns
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import QueueInfo


def evict(rule: EvictionRule, session: Session) -> None:
    """Make room, under this rule, for each group that `allocate` could not place."""
    planner, fifo = Planner.of(session, rule), Fifo.for_placing(session)

    def wanted(group: Group) -> bool:
        return session.may_place(group) and asks_for_resources(group)

    def turn(group: Group) -> bool:
        if fifo.ahead_of(group):
            return False
        proposal = planner.plan(group, request_to_allocate(session, group))
        if not proposal:
            return False
        if would_be_evicted(session, group, proposal.plan, borrowing=rule is EvictionRule.PREEMPT):
            return False
        planner.carry_out(group, proposal)
        return True

    with planner.looking_ahead():
        take_turns(session, wanted, turn, _with_nominations)


def _with_nominations(queue: QueueInfo) -> Amounts:
    return summed(queue.totals.allocated, queue.totals.staged)
