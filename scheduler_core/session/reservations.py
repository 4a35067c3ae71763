"""Node reservations: room that is kept for a gathering gang, so that small jobs cannot starve it.

In each queue, the first gang that waits *gathers*. Its reservation *binds* a group if that group
must leave the room alone. The settings, the dashboard and the docs call the room *held*.

Reservations are worked out afresh from the state. A draining node stays the closest to fitting, so
they stay put from one session to the next without being stored.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts, exceeds, summed
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.soonest_free import ReservedNodes, SoonestFree
from scheduler_core.session.order import GroupQueue
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Bound
from scheduler_core.state.queues import QueueInfo


class NodeReservation(NamedTuple):
    """The room that is kept for one gang, and whom it is kept from."""

    group: Group
    room: Reserved
    start: float | None  # an estimate, from stated run times
    binds_borrowers: bool  # the gang is within its queue's deserved
    binds_own_queue: bool  # it has waited for `gather-after`, or is restarting
    binds_all_queues: bool  # it has waited for `gather-against-all-after`


class NodeReservations:
    """Each queue's reservation. Most placements are bound by none, so each is made when needed."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._waiting: dict[QueueInfo, GroupQueue] = {}
        self._has_overdue: dict[QueueInfo, bool] = {}
        self._by_queue: dict[QueueInfo, NodeReservation] = {}
        self._stale = {queue for queue in session.leaves if queue.classes}
        # The last answer of `against`, which the next group is likely to share.
        self._merged: tuple[list[NodeReservation], Reserved] = [], {}

    @classmethod
    def of(cls, session: Session) -> "NodeReservations":
        """The session's own, which are shared until it next admits or places a group."""
        if session.cache.reservations is None:
            session.cache.reservations = cls(session)
        return session.cache.reservations

    def all(self) -> list[NodeReservation]:
        """Every reservation, the oldest gang's first."""
        self._refresh()
        return sorted(self._by_queue.values(), key=lambda each: each.group.age_order)

    def against(self, group: Group, *, borrowing: bool) -> Reserved:
        """The room that this group must leave alone."""
        reservations = self.binding(group, borrowing=borrowing)
        if len(reservations) < 2:
            return reservations[0].room if reservations else {}
        if self._merged[0] != reservations:
            self._merged = reservations, room_of(reservations)
        return self._merged[1]

    def binding(self, group: Group, *, borrowing: bool) -> list[NodeReservation]:
        """The reservations that bind this group."""
        # Only old gangs can bind a group that does not borrow. Younger ones choose their nodes
        # later, so they need not be worked out.
        created_by = math.inf if borrowing else self._youngest_that_could_bind(group)
        if created_by == -math.inf:
            return []
        self._refresh(created_by)
        others = (each for each in self._by_queue.values() if each.group is not group)
        return [
            each
            for each in others
            if (borrowing and each.binds_borrowers) or self._binds_by_age(each, group)
        ]

    def note_placement(self, group: Group) -> None:
        """Have its queue's reservation worked out again."""
        self._stale.add(self._session.queue_of(group))

    @cached_property
    def _soonest_free(self) -> SoonestFree:
        return SoonestFree(self._session.nodes, self._session.now)

    def _youngest_that_could_bind(self, group: Group) -> float:
        """The latest creation time of a gang that could bind this group by its age alone."""
        session, queue = self._session, self._session.queue_of(group)
        latest = session.now - session.policy.gather_against_all_after
        if queue not in self._has_overdue:
            heads = [each.head for each in queue.classes.values()]
            self._has_overdue[queue] = any(map(session.reserves_against_own_queue, heads))
        own = self.gatherer(queue) if self._has_overdue[queue] else None
        if own and own is not group and session.reserves_against_own_queue(own):
            return max(latest, own.created)
        return latest

    def _binds_by_age(self, reservation: NodeReservation, group: Group) -> bool:
        session, gang = self._session, reservation.group
        if not reservation.binds_own_queue or group.priority > gang.priority:
            return False
        if group.age_order < gang.age_order:
            return False
        queue, gangs_queue = session.queue_of(group), session.queue_of(gang)
        if queue is gangs_queue:
            return True
        if not reservation.binds_all_queues or queue.spec.priority > gangs_queue.spec.priority:
            return False
        return not self._is_within_guarantee(group)

    def _is_within_guarantee(self, group: Group) -> bool:
        session, queue = self._session, self._session.queue_of(group)
        needed, guarantee = session.feasibility(group).needed, session.limits.guarantee[queue]
        names = [name for name in guarantee if name in needed]
        return bool(names) and all(queue.taken(r) + needed[r] <= guarantee[r] for r in names)

    def _binds_borrowers(self, group: Group) -> bool:
        session, queue = self._session, self._session.queue_of(group)
        if not group.admitted:  # it keeps no nodes if free ones would not get it admitted
            refusal = session.limits.refuse_reservation(queue, group.unmet)
            if session.refuse_quota(group) or (refusal and refusal.bound is Bound.CAPABILITY):
                return False
        room = session.room_within_deserved(queue, group)
        return not exceeds(session.feasibility(group).needed, room)

    def _binds_all_queues(self, group: Group) -> bool:
        session = self._session
        if session.now < group.created + session.policy.gather_against_all_after:
            return False
        # If its own capability keeps it out, free nodes would not start it.
        room = session.limits.below_capability(session.queue_of(group))
        return not exceeds(session.feasibility(group).needed, room)

    def gatherer(self, queue: QueueInfo) -> Group | None:
        """The queue's first waiting gang that can gather."""
        if not self._session.policy.gathers:
            return None
        if queue not in self._waiting:
            self._waiting[queue] = GroupQueue(self._session, queue, _waits_for_room)
        groups = self._waiting[queue]
        while (group := groups.first()) and not can_gather(self._session, group):
            groups.pass_over()
        return group

    def _refresh(self, created_by: float = math.inf) -> None:
        """Bring up to date the reservations that exist, and those of gangs created by then."""
        gatherers: dict[QueueInfo, Group | None] = {}
        for queue in list(self._stale):
            exists = queue in self._by_queue
            if exists or created_by == math.inf or _has_any(queue, created_by):
                group = self.gatherer(queue)
                if exists or not group or group.created <= created_by:
                    gatherers[queue] = group
                    self._stale.remove(queue)
        for queue, group in gatherers.items():
            if (old := self._by_queue.get(queue)) and old.group is not group:
                self._drop(queue)
        for group in sorted(filter(None, gatherers.values()), key=lambda g: g.age_order):
            self._reserve_for(group)

    def _reserve_for(self, group: Group) -> None:
        queue = self._session.queue_of(group)
        borrowers = self._binds_borrowers(group)
        own_queue = self._session.reserves_against_own_queue(group)
        if not borrowers and not own_queue:
            self._drop(queue)
            return
        old = self._by_queue.get(queue)
        room, start = (old.room, old.start) if old else self._reserve_nodes(group)
        all_queues = self._binds_all_queues(group)
        self._by_queue[queue] = NodeReservation(
            group, room, start, borrowers, own_queue, all_queues
        )

    def _reserve_nodes(self, group: Group) -> ReservedNodes:
        session = self._session
        request, counts = session.expected_request(group), session.pods_to_start(group)
        nodes = self._soonest_free.reserve(request, counts or {})
        if nodes.start:
            for row in nodes.room:
                if ending := session.nodes.release_times.ending(row, session.now):
                    session.wake_at(ending[0].ends_at)  # it may overrun
        return nodes

    def _drop(self, queue: QueueInfo) -> None:
        if reservation := self._by_queue.pop(queue, None):
            self._soonest_free.release(reservation.room)


def can_gather(session: Session, group: Group) -> bool:
    """Whether the group's pods or templates would fit empty nodes and its queue's ceiling."""
    feasibility = session.feasibility(group)
    if not feasibility.within_ceiling or feasibility.counts is None:
        return False
    return session.could_start(group) and (group.admitted or session.queue_of(group).is_open)


def room_of(reservations: Iterable[NodeReservation]) -> Reserved:
    """The room of all these reservations together."""
    merged: dict[int, Amounts] = {}
    for reservation in reservations:
        for row, amounts in reservation.room.items():
            merged[row] = summed(merged[row], amounts) if row in merged else amounts
    return merged


def _has_any(queue: QueueInfo, created_by: float) -> bool:
    return any([each.head.created <= created_by for each in queue.classes.values()])


def _waits_for_room(group: Group) -> bool:
    has_room = group.between_stages or group.pipelined
    waits = bool(group.waiting or group.templates) and group.below_minimum
    return waits and not has_room and not group.abandoned
