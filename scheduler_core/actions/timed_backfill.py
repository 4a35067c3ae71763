"""Backfill by time: a job that will have ended before a gathering gang starts may use its room."""

import math

from scheduler_core.actions.admission import Admission
from scheduler_core.placement.results import Plan
from scheduler_core.session.commit import commit
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.order import take_turns
from scheduler_core.session.patience import waits_for_a_closer_domain
from scheduler_core.session.reservations import NodeReservations, room_of
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def timed_backfill(session: Session, reservations: NodeReservations) -> None:
    """Admit and place the groups whose stated run times end before reserved room is needed."""
    fifo = Fifo.for_placing(session)

    def wanted(group: Group) -> bool:
        enters = group.admitted or (session.queue_of(group).is_open and session.could_start(group))
        waits = group.pipelined or group.has_stage_to_come or group.restarting or group.backs_off
        return (
            enters
            and not (waits or group.abandoned)
            and session.may_fit(group)
            and session.is_valid(group)
        )

    def turn(head: Group) -> bool:
        if fifo.ahead_of(head):
            return False
        starts = [each.start for each in reservations.all() if each.start]
        latest = max(starts, default=-math.inf)
        # Groups of one class may state different run times, so each has to be looked at.
        is_fifo = session.queue_of(head).spec.fifo
        groups = [head] if is_fifo else session.class_of(head) or ()
        for group in groups:
            if (end := session.now + group.time_needed) <= latest:
                if _slip_in(session, reservations, group, end):
                    reservations.note_placement(group)
                    return True
                # Only one that is gone before yet another gang starts could do better.
                latest = max((start for start in starts if start < end), default=-math.inf)
        return False

    take_turns(session, wanted, turn)


def _slip_in(session: Session, reservations: NodeReservations, group: Group, end: float) -> bool:
    """Move the group on, if it fits the room of the gangs that start after its `end`."""
    queue, request = session.queue_of(group), session.expected_request(group)
    later = [
        each
        for each in reservations.all()
        if each.start and each.start >= end and each.group is not group
    ]
    if not later or not request.has_the_pods:
        return False
    within_deserved = session.room_within_deserved(queue, group)
    borrowing = not session.fits_within(group, within_deserved)
    binding = reservations.binding(group, borrowing=borrowing)
    reserved = room_of(each for each in binding if each not in later)
    plan = session.nodes.place_gang(request, session.headroom(group), reserved)
    if not isinstance(plan, Plan):
        return False
    if waits_for_a_closer_domain(session, group, request, plan):
        return False
    if not group.admitted:
        if Admission(session).refuse_until(group, [reservation.group for reservation in later]):
            return False
        session.admit(group)  # its next turn places it, once it has its pods
        return True
    if has_its_pods := session.request(group).has_the_pods:
        commit(session, group, plan)
    return has_its_pods
