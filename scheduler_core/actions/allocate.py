"""Places admitted groups: first within each queue's deserved, then by lending what is left."""

from functools import partial

from scheduler_core.actions.enqueue import is_candidate
from scheduler_core.actions.timed_backfill import fill_gaps
from scheduler_core.framework.policy import ONE_POD
from scheduler_core.placement.placer import Ask, Plan
from scheduler_core.preemption.false_starts import would_be_evicted
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.order import take_turns
from scheduler_core.session.reservations import Holds
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def allocate(session: Session) -> None:
    if "enqueue" not in session.policy.actions:
        take_turns(session, partial(is_candidate, session), partial(_promote, session))
        session.close_admissions()

    def wanted(group: Group) -> bool:
        may_fit = group.admitted and not session.is_capped(group) and session.may_fit(group)
        return may_fit and session.may_place(group) and asks_for_resources(group)

    if any(
        [each.head.begun or each.head.held for a in session.leaves for each in a.cohorts.values()]
    ):
        take_turns(session, session.must_restake, partial(_restake, session))
        # Half a gang holds nodes and does no work, so completing it comes before fairness.
        take_turns(
            session,
            lambda group: group.half_started and bool(session.policy.readiness) and wanted(group),
            partial(_complete, session),
        )
    holds = Holds.of(session)
    for borrowing in (False, True):
        fifo = Fifo.for_placing(session)
        turn = partial(_allocate, session, holds, fifo, borrowing=borrowing)
        if not take_turns(session, wanted, turn):
            break
    if session.floor.timetable:
        fill_gaps(session, holds)


def ask_to_allocate(session: Session, group: Group) -> Ask:
    """A minimum is placed whole, members without requests included. Other such pods backfill."""
    ask = session.ask(group)
    if ask.minimum != ONE_POD:
        return ask
    return Ask({b: pods for b, pods in ask.batches.items() if not b.shape.best_effort}, ONE_POD)


def place(session: Session, holds: Holds, group: Group, ask: Ask, *, borrowing: bool) -> bool:
    if not ask.has_the_pods:
        return False
    account = session.account(group)
    if borrowing:
        allowance = session.limits.headroom(account)
    else:
        allowance = session.room_within_deserved(account, group)
    outcome = session.floor.pack(ask, allowance, holds.against(group, borrowing=borrowing))
    if not isinstance(outcome, Plan):
        return False
    if session.policy.rules and would_be_evicted(session, group, outcome, borrowing=borrowing):
        return False
    session.place(group, outcome)
    holds.note_placement(group)
    return True


def asks_for_resources(group: Group) -> bool:
    return group.before_stages or any(not batch.shape.best_effort for batch in group.waiting)


def _promote(session: Session, group: Group) -> bool:
    session.admit(group)
    return True


def _restake(session: Session, group: Group) -> bool:
    outcome = session.restake(group, session.limits.headroom(session.account(group)))
    if isinstance(outcome, Plan):
        session.place(group, outcome, restaked=True)
    return isinstance(outcome, Plan)


def _complete(session: Session, group: Group) -> bool:
    ask = session.ask(group)
    if not ask.has_the_pods:
        return False
    outcome = session.floor.pack(ask, session.limits.headroom(session.account(group)), {})
    if isinstance(outcome, Plan):
        session.place(group, outcome)
    return isinstance(outcome, Plan)


def _allocate(session: Session, holds: Holds, fifo: Fifo, group: Group, *, borrowing: bool) -> bool:
    if not session.may_fit(group) or fifo.ahead_of(group):
        return False
    return place(session, holds, group, ask_to_allocate(session, group), borrowing=borrowing)
