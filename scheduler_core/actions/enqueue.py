"""Admits groups, reserving their `minResources`. Operators create pods only after this."""

from scheduler_core.objects.amounts import Amounts, summed
from scheduler_core.objects.pod_group import Phase
from scheduler_core.session.admission import Admission
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.gathering import can_gather
from scheduler_core.session.session import Session
from scheduler_core.session.turns import Line, take_turns
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account


def enqueue(session: Session) -> None:
    overdue = {_overdue(session, account) for account in session.leaves}
    admission, fifo = Admission(session), Fifo.for_admission(session)

    def turn(group: Group) -> bool:
        refuse = session.refuse_quota if group in overdue else admission.refuse
        if fifo.ahead_of(group) or refuse(group):
            return False
        session.admit(group)
        return True

    take_turns(session, lambda group: is_candidate(session, group), turn, _committed)


def is_candidate(session: Session, group: Group) -> bool:
    if group.admitted or not session.is_admissible(group):
        return False
    if group.phase is Phase.PENDING:
        return session.account(group).is_open
    # A lapsed group was admitted once, so it may drain from a queue that has closed since.
    return not group.abandoned and session.could_start(group)


def _committed(account: Account) -> Amounts:
    """Counting reservations makes queues take turns, or the first would use the whole budget."""
    return summed(account.totals.allocated, account.totals.inqueue)


def _overdue(session: Session, account: Account) -> Group | None:
    """The queue's first waiting gang, if it has waited long enough to be let past the budget."""
    if not any(session.has_waited_long(cohort.head) for cohort in account.cohorts.values()):
        return None
    line = Line(session, account, lambda group: group.below_minimum and not group.abandoned)
    while group := line.first():
        awaits_pods = not group.has_pods and not group.outline and session.could_start(group)
        fits = awaits_pods and not session.limits.refuse_size(account, group.unmet)
        if fits or can_gather(session, group):
            return group if session.has_waited_long(group) else None
        line.pass_over()
    return None
