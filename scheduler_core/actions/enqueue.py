"""Admits groups, reserving their `minResources`. Operators create pods only after this."""

from scheduler_core.actions.admission import Admission
from scheduler_core.objects.amounts import Amounts, summed
from scheduler_core.objects.pod_group import Phase
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.gathering import can_gather
from scheduler_core.session.order import GroupQueue, take_turns
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import QueueInfo


def enqueue(session: Session) -> None:
    """Admit every group that passes the admission tests, in the order of queues and groups."""
    classes = [each for queue in session.leaves if queue.classes for each in queue.classes.values()]
    if all([each.head.admitted for each in classes]):
        return
    admission, fifo = Admission(session), Fifo.for_admission(session)
    overdue: dict[QueueInfo, Group | None] = {}

    def passes(group: Group) -> bool:
        if session.has_waited_long(group):
            if (queue := session.queue_of(group)) not in overdue:
                overdue[queue] = _first_gang(session, queue)
            if overdue[queue] is group:
                return not session.refuse_quota(group)
        return not admission.refuse(group)

    def turn(group: Group) -> bool:
        if fifo.ahead_of(group) or not passes(group):
            return False
        session.admit(group)
        return True

    # Admissions only use the budget up, so one that fails now need not be given a turn.
    passing = [each for each in classes if is_candidate(session, each.head) and passes(each.head)]
    # Turns decide who is left out. Where no one would be, they only order the writes.
    if passing and admission.has_room_for_all(passing):
        for each in passing:
            if each.head.is_plain:
                session.admit_class(each)
    if heads := {each.head for each in passing if each.members}:
        take_turns(session, lambda g: g in heads and is_candidate(session, g), turn, _committed)
    session.close_admissions()


def is_candidate(session: Session, group: Group) -> bool:
    """Whether the group waits for admission, and may be tested for it."""
    if group.admitted or not session.is_valid(group):
        return False
    if group.phase is Phase.PENDING:
        if session.state.expected_groups.has_one_before(group):
            return False
        return session.queue_of(group).is_open and not session.stopped_by(group)
    # A lapsed group was admitted once, so it may drain from a queue that has closed since.
    starts_pod_by_pod = bool(group.waiting) and not session.policy.readiness
    return (not group.abandoned or starts_pod_by_pod) and session.could_start(group)


def _committed(queue: QueueInfo) -> Amounts:
    """A queue's usage with its reservations, or the first queue would use the whole budget."""
    return summed(queue.totals.allocated, queue.totals.inqueue)


def _first_gang(session: Session, queue: QueueInfo) -> Group | None:
    """The queue's one gang that skips the admission tests once it has waited long."""
    groups = GroupQueue(session, queue, lambda group: group.below_minimum and not group.abandoned)
    while group := groups.first():
        awaits_pods = not group.has_pods and not group.templates and session.could_start(group)
        fits = awaits_pods and not session.limits.refuse_size(queue, group.unmet)
        if fits or can_gather(session, group):
            return group
        groups.pass_over()
    return None
