"""Backfill by time: a job that will have ended before a gathering gang starts may use its room."""

import math

from scheduler_core.actions.admission import Admission
from scheduler_core.placement.placer import Plan, exceeds
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.order import take_turns
from scheduler_core.session.reservations import Holds, room_of
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def fill_gaps(session: Session, holds: Holds) -> None:
    """Groups that are alike may state different run times, so this looks through each cohort."""
    fifo = Fifo.for_placing(session)

    def wanted(group: Group) -> bool:
        enters = group.admitted or (session.account(group).is_open and session.could_start(group))
        waits = group.promised or group.has_stage_to_come or group.restarting or group.backs_off
        return (
            enters
            and not (waits or group.abandoned)
            and session.may_fit(group)
            and session.is_sound(group)
        )

    def turn(head: Group) -> bool:
        if fifo.ahead_of(head):
            return False
        cohort = session.state.queues.bookings[head].cohort
        starts = [hold.start for hold in holds.all() if hold.start]
        latest = max(starts, default=-math.inf)
        for group in [head] if session.account(head).spec.fifo else cohort or ():
            if (end := session.now + group.time_needed) <= latest:
                if _slip_in(session, holds, group, end):
                    holds.note_placement(group)
                    return True
                # Only one that is gone before yet another gang starts could do better.
                latest = max((start for start in starts if start < end), default=-math.inf)
        return False

    take_turns(session, wanted, turn)


def _slip_in(session: Session, holds: Holds, group: Group, end: float) -> bool:
    account, ask = session.account(group), session.prospect(group)
    later = [h for h in holds.all() if h.start and h.start >= end and h.group is not group]
    if not later or not ask.has_the_pods:
        return False
    borrowing = exceeds(session.outlook(group).needed, session.room_within_deserved(account, group))
    held = room_of(h for h in holds.binding(group, borrowing=borrowing) if h not in later)
    if not isinstance(
        plan := session.floor.pack(ask, session.limits.headroom(account), held), Plan
    ):
        return False
    if not group.admitted:
        if Admission(session).refuse_until(group, [hold.group for hold in later]):
            return False
        session.admit(group)  # its next turn places it, once it has its pods
        return True
    if has_its_pods := session.ask(group).has_the_pods:
        session.place(group, plan)
    return has_its_pods
