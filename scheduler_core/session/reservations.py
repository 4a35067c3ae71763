"""Holds: room kept for the first waiting gang of each queue, so that small jobs cannot starve it.

Holds are worked out afresh from the state. A draining node stays the closest to fitting, so they
stay put from one session to the next without being stored.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts, exceeds, summed
from scheduler_core.placement.results import Plan
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.soonest_free import ReservedNodes, SoonestFree
from scheduler_core.session.order import GroupQueue
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Bound
from scheduler_core.state.queues import QueueInfo


class NodeReservation(NamedTuple):
    group: Group
    room: Reserved
    start: float | None  # an estimate, from stated run times
    binds_borrowers: bool  # it is within its queue's deserved
    binds_own_queue: bool  # it has waited long, or is restarting
    binds_all_queues: bool  # longer still


class NodeReservations:
    """Computed only when asked for, since most placements are bound by none."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._group_queues: dict[QueueInfo, GroupQueue] = {}
        self._overdue: dict[QueueInfo, bool] = {}
        self._reservations: dict[QueueInfo, NodeReservation] = {}
        self._stale = {queue for queue in session.leaves if queue.classes}
        self._merged: tuple[list[NodeReservation], Reserved] | None = (
            None  # the last, which the next may share
        )

    @classmethod
    def of(cls, session: Session) -> "NodeReservations":
        """Shared until the session next admits or places a group."""
        if session.cache.reservations is None:
            session.cache.reservations = cls(session)
        return session.cache.reservations

    @cached_property
    def _soonest_free(self) -> SoonestFree:
        return SoonestFree(self._session.nodes, self._session.now)

    def all(self) -> list[NodeReservation]:
        self._refresh()
        return sorted(
            self._reservations.values(), key=lambda reservation: reservation.group.age_order
        )

    def has_gathered(self, group: Group) -> bool:
        """Its hold binds borrowers, and all of its room is free."""
        session = self._session
        if (
            not _waits_for_room(group)
            or not can_gather(session, group)
            or not self._binds_borrowers(group)
        ):
            return False
        fits = isinstance(session.nodes.place_gang(session.expected_request(group), {}, {}), Plan)
        return fits and self._gatherer(session.queue_of(group)) is group

    def against(self, group: Group, *, borrowing: bool) -> Reserved:
        """The room that this group must leave alone."""
        reservations = self.binding(group, borrowing=borrowing)
        if len(reservations) < 2:
            return reservations[0].room if reservations else {}
        if not self._merged or self._merged[0] != reservations:
            self._merged = reservations, room_of(reservations)
        return self._merged[1]

    def binding(self, group: Group, *, borrowing: bool) -> list[NodeReservation]:
        session, queue = self._session, self._session.queue_of(group)
        if borrowing:
            self._refresh()
        else:  # only old holds can bind it, and younger ones do not change which nodes those get
            oldest = session.now - session.policy.gather_against_all_after
            if self._has_one_overdue(queue) and (own := self._gatherer(queue)):
                overdue = own is not group and session.reserves_against_own_queue(own)
                oldest = max(oldest, own.created) if overdue else oldest
            if oldest == -math.inf:
                return []
            self._refresh(oldest)
        return [
            reservation
            for reservation in self._reservations.values()
            if reservation.group is not group
            and (
                (borrowing and reservation.binds_borrowers)
                or self._binds_by_age(reservation, group)
            )
        ]

    def _binds_by_age(self, reservation: NodeReservation, group: Group) -> bool:
        session, gatherer = self._session, reservation.group
        if not reservation.binds_own_queue or group.priority > gatherer.priority:
            return False
        if group.age_order < gatherer.age_order:
            return False
        if (queue := session.queue_of(group)) is (theirs := session.queue_of(gatherer)):
            return True
        if not reservation.binds_all_queues or queue.spec.priority > theirs.spec.priority:
            return False
        needed, guarantee = session.feasibility(group).needed, session.limits.guarantee[queue]
        assured = [
            queue.taken(r) + needed[r] <= most for r, most in guarantee.items() if r in needed
        ]
        return not (assured and all(assured))

    def _has_one_overdue(self, queue: QueueInfo) -> bool:
        if queue not in self._overdue:
            oldest = [equivalence_class.head for equivalence_class in queue.classes.values()]
            self._overdue[queue] = any(map(self._session.reserves_against_own_queue, oldest))
        return self._overdue[queue]

    def note_placement(self, group: Group) -> None:
        self._stale.add(self._session.queue_of(group))

    def _gatherer(self, queue: QueueInfo) -> Group | None:
        if not self._session.policy.gathers:
            return None
        if queue not in self._group_queues:
            self._group_queues[queue] = GroupQueue(self._session, queue, _waits_for_room)
        groups = self._group_queues[queue]
        while (group := groups.first()) and not can_gather(self._session, group):
            groups.pass_over()
        return group

    def _refresh(self, created_by: float = math.inf) -> None:
        gatherers = {}
        for queue in [
            a
            for a in self._stale
            if created_by == math.inf or a in self._reservations or _has_any(a, created_by)
        ]:
            group = self._gatherer(queue)
            if not group or group.created <= created_by or queue in self._reservations:
                gatherers[queue] = group
                self._stale.remove(queue)
        for queue, group in gatherers.items():
            if (old := self._reservations.get(queue)) and old.group is not group:
                self._drop(queue)
        for group in sorted(filter(None, gatherers.values()), key=lambda g: g.age_order):
            self._reserve_for(group)

    def _reserve_for(self, group: Group) -> None:
        session, queue = self._session, self._session.queue_of(group)
        within, overdue = self._binds_borrowers(group), session.reserves_against_own_queue(group)
        old = self._reservations.get(queue)
        if not within and not overdue:
            self._drop(queue)
        else:
            room, start = (old.room, old.start) if old else self._reserve_nodes(group)
            ancient = session.now >= group.created + session.policy.gather_against_all_after
            # If its own capability keeps it out, free nodes would not start it.
            room_in_queue = session.limits.below_capability(queue) if ancient else {}
            binds_all = ancient and not exceeds(session.feasibility(group).needed, room_in_queue)
            self._reservations[queue] = NodeReservation(
                group, room, start, within, overdue, binds_all
            )

    def _reserve_nodes(self, group: Group) -> ReservedNodes:
        session = self._session
        reserve = self._soonest_free.reserve(
            session.expected_request(group), session.pods_to_start(group) or {}
        )
        for row in reserve.room if reserve.start else ():
            for pod in session.nodes.release_times.ending(row, session.now)[:1]:
                session.wake_at(pod.ends_at)  # it may overrun
        return reserve

    def _binds_borrowers(self, group: Group) -> bool:
        session, queue = self._session, self._session.queue_of(group)
        refusal = None if group.admitted else session.limits.refuse_reservation(queue, group.unmet)
        over_quota = not group.admitted and session.refuse_quota(group)
        if over_quota or (refusal and refusal.bound is Bound.CAPABILITY):
            return False  # free nodes would not get it admitted
        room = session.room_within_deserved(queue, group)
        return not exceeds(session.feasibility(group).needed, room)

    def _drop(self, queue: QueueInfo) -> None:
        if reservation := self._reservations.pop(queue, None):
            self._soonest_free.release(reservation.room)


def can_gather(session: Session, group: Group) -> bool:
    """Its pods or templates would fit empty nodes and its queue's ceiling."""
    feasibility = session.feasibility(group)
    fits = (
        feasibility.within_ceiling and feasibility.counts is not None and session.could_start(group)
    )
    return fits and (group.admitted or session.queue_of(group).is_open)


def _has_any(queue: QueueInfo, created_by: float) -> bool:
    return any([each.members[0].age_order[0] <= created_by for each in queue.classes.values()])


def _waits_for_room(group: Group) -> bool:
    has_room = group.between_stages or group.pipelined
    waits = bool(group.waiting or group.templates) and group.below_minimum
    return waits and not has_room and not group.abandoned


def room_of(reservations: Iterable[NodeReservation]) -> Reserved:
    merged: dict[int, Amounts] = {}
    for reservation in reservations:
        for row, amounts in reservation.room.items():
            merged[row] = summed(merged[row], amounts) if row in merged else amounts
    return merged
