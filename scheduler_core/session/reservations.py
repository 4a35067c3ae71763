"""Node reservations: room that is kept for a gathering gang, so that small jobs cannot starve it.

In each queue, the first gang that waits *gathers*. So does its first gang of several nodes, once
that has waited long enough (`multi_node.py`). A reservation *binds* a group if that group must
leave the room alone. The settings, the dashboard and the docs call the room *held*.

Reservations are worked out afresh from the state. A draining node stays the best choice, so they
stay put from one session to the next without being stored.
"""

import math
from collections.abc import Iterable

from scheduler_core.objects.amounts import Amounts, exceeds, summed
from scheduler_core.placement.free_bounds import FreeBounds
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.soonest_free import SoonestFree
from scheduler_core.session.gathering import (
    NodeReservation,
    can_gather,
    reserve_nodes,
    waits_for_room,
    would_start_on_free_nodes,
)
from scheduler_core.session.multi_node import multi_node_gangs, reserve_for_multi_node
from scheduler_core.session.order import GroupQueue
from scheduler_core.session.session import Session
from scheduler_core.session.vacancies import reserve_vacancies
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Bound
from scheduler_core.state.queues import QueueInfo


class NodeReservations:
    """The gathering gangs' reservations. Each is made only once a placement depends on it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._waiting: dict[QueueInfo, GroupQueue] = {}
        self._has_overdue: dict[QueueInfo, bool] = {}
        self._start_afresh()

    @classmethod
    def of(cls, session: Session) -> "NodeReservations":
        """The session's own, which are shared until it next admits or places a group."""
        if session.cache.reservations is None:
            session.cache.reservations = cls(session)
        return session.cache.reservations

    def renewed(self, session: Session) -> "NodeReservations":
        """The reservations of a later session, in which the same gangs are known to gather."""
        later = NodeReservations(session)
        later._waiting, later._multi_node_gangs = self._waiting, self._multi_node_gangs
        return later

    def all(self) -> list[NodeReservation]:
        """Every reservation, the oldest gang's first."""
        self._refresh()
        reservations = [*self._of_multi_node().values(), *self._by_queue.values()]
        reservations += self._vacancies.values()
        return sorted(reservations, key=lambda each: each.group.age_order)

    def against(self, group: Group, *, borrowing: bool) -> Reserved:
        """The room that this group must leave alone."""
        return self._outside(group, borrowing).reserved

    def may_fit(self, group: Group, *, borrowing: bool) -> bool:
        """A quick test that is false only if the group surely cannot be placed in this pass."""
        session, feasibility = self._session, self._session.feasibility(group)
        smallest, pods = feasibility.smallest, feasibility.pods
        if not borrowing:
            room = session.room_within_deserved(session.queue_of(group), group)
            for name, left in room.items():
                if smallest.get(name, 0) * pods > max(left, 0):
                    return False
        bounds = self._outside(group, borrowing)
        return not bounds.reserved or bounds.may_have_room(feasibility.smallest_on_a_node, pods)

    def binding(self, group: Group, *, borrowing: bool) -> list[NodeReservation]:
        """The reservations that bind this group."""
        binding = _binding_vacancies(self._vacancies, group) if self._vacancies else []
        for gang, each in self._of_multi_node().items():
            if self._multi_node_binds(gang, group, borrowing=borrowing):
                binding.append(each)
        # Only old gangs can bind a group that does not borrow. Younger ones choose their nodes
        # later, so they need not be worked out.
        created_by = math.inf if borrowing else self._youngest_that_could_bind(group)
        if created_by > -math.inf and not self._gathers_alone(group):
            self._refresh(created_by)
            for each in self._by_queue.values():
                if each.group is group:
                    continue
                by_share = borrowing and each.binds_borrowers
                if by_share or (each.binds_own_queue and self._binds_by_age(each, group)):
                    binding.append(each)
        return binding

    def gatherer(self, queue: QueueInfo) -> Group | None:
        """The queue's first waiting gang that can gather."""
        if not self._session.policy.gathers:
            return None
        if queue not in self._waiting:
            self._waiting[queue] = GroupQueue(self._session, queue, waits_for_room)
        groups = self._waiting[queue]
        while (group := groups.first()) and not can_gather(self._session, group):
            groups.pass_over()
        return group

    def note_placement(self, group: Group) -> None:
        """Have the reservations that this changes worked out again."""
        if group in self._vacancies or (self._multi_node and group in self._multi_node):
            self._start_afresh()  # the next such gang chooses before all the others
        else:
            self._stale.add(self._session.queue_of(group))
            self._current_until = -math.inf

    def _gathers_alone(self, group: Group) -> bool:
        """Whether the only reservation that could yet be made is the group's own."""
        queue = self._session.queue_of(group)
        return not self._by_queue and self._stale == {queue} and self.gatherer(queue) is group

    def _start_afresh(self) -> None:
        self._vacancies = reserve_vacancies(self._session) if self._session.state.vacancies else {}
        self._soonest_free: SoonestFree | None = None
        self._multi_node_gangs: list[Group] | None = None
        self._multi_node: dict[Group, NodeReservation] | None = None
        self._by_queue: dict[QueueInfo, NodeReservation] = {}  # of the other gangs
        # By the gangs that bind a group. Dropped when any gang gives up its nodes.
        self._bounds: dict[tuple[tuple[Group, bool], ...], FreeBounds] = {}
        self._stale = {queue for queue in self._session.leaves if queue.classes}
        self._current_until = -math.inf  # no gang created by then is in a stale queue

    def _outside(self, group: Group, borrowing: bool) -> FreeBounds:
        reservations = self.binding(group, borrowing=borrowing)
        gangs = tuple([(each.group, each.is_for_replacements) for each in reservations])
        if (bounds := self._bounds.get(gangs)) is None:
            bounds = self._bounds[gangs] = self._session.nodes.free_outside(room_of(reservations))
        return bounds

    def _nodes(self) -> SoonestFree:
        if self._soonest_free is None:
            self._soonest_free = SoonestFree(self._session.nodes, self._session.now)
        return self._soonest_free

    def _of_multi_node(self) -> dict[Group, NodeReservation]:
        if self._multi_node is None:
            if self._multi_node_gangs is None:
                self._multi_node_gangs = multi_node_gangs(self._session)
            session, gangs = self._session, self._multi_node_gangs
            self._multi_node = (
                reserve_for_multi_node(session, self._nodes(), gangs) if gangs else {}
            )
        return self._multi_node

    # Whom a reservation binds.

    def _multi_node_binds(self, gang: Group, group: Group, *, borrowing: bool) -> bool:
        if group in self._of_multi_node() and group.age_order <= gang.age_order:
            return False  # among such gangs, the older goes first
        queue = self._session.queue_of(gang)
        if queue.spec.fifo and group in queue.groups and group.age_order < gang.age_order:
            return False  # the gang must wait for it, so each would wait for the other
        return self._must_yield(group, gang) or (borrowing and self._binds_borrowers(gang))

    def _binds_by_age(self, reservation: NodeReservation, group: Group) -> bool:
        gang = reservation.group
        if group.age_order < gang.age_order:
            return False
        in_reach = reservation.binds_all_queues or group.spec.queue == gang.spec.queue
        return in_reach and self._must_yield(group, gang)

    def _must_yield(self, group: Group, gang: Group) -> bool:
        """Whether neither a higher priority nor a guarantee exempts the group."""
        if group.priority > gang.priority:
            return False
        queue, gangs_queue = self._session.queue_of(group), self._session.queue_of(gang)
        if queue is gangs_queue:
            return True
        if queue.spec.priority > gangs_queue.spec.priority:
            return False
        if not (guarantee := self._session.limits.guarantee[queue]):
            return True
        left = {name: amount - queue.taken(name) for name, amount in guarantee.items()}
        charges = self._session.feasibility(group).charges
        return all(left.keys().isdisjoint(each) or exceeds(each, left) for each in charges)

    def _binds_borrowers(self, gang: Group) -> bool:
        session, queue = self._session, self._session.queue_of(gang)
        if not gang.admitted:  # it keeps no nodes if free ones would not get it admitted
            refusal = session.limits.refuse_reservation(queue, gang.unmet)
            if session.refuse_quota(gang) or (refusal and refusal.bound is Bound.CAPABILITY):
                return False
        return session.fits_within(gang, session.room_within_deserved(queue, gang))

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

    # Making them.

    def _refresh(self, created_by: float = math.inf) -> None:
        """Bring up to date the reservations that exist, and those of gangs created by then."""
        if not self._stale or created_by <= self._current_until:
            return
        self._current_until = created_by
        gatherers: dict[QueueInfo, Group | None] = {}
        for queue in list(self._stale):
            exists = queue in self._by_queue
            if exists or created_by == math.inf or _has_any(queue, created_by):
                gang = self.gatherer(queue)
                if exists or not gang or gang.created <= created_by:
                    gatherers[queue] = None if gang in self._of_multi_node() else gang
                    self._stale.remove(queue)
        for queue, gang in gatherers.items():
            if (old := self._by_queue.get(queue)) and old.group is not gang:
                self._drop(queue)
        for gang in sorted(filter(None, gatherers.values()), key=lambda each: each.age_order):
            self._reserve_for(gang)

    def _reserve_for(self, gang: Group) -> None:
        session, queue = self._session, self._session.queue_of(gang)
        borrowers, own_queue = self._binds_borrowers(gang), session.reserves_against_own_queue(gang)
        if not borrowers and not own_queue:
            self._drop(queue)
            return
        old = self._by_queue.get(queue)
        reserved = old or reserve_nodes(session, self._nodes(), gang)
        room, start = reserved.room, reserved.start
        is_ancient = session.now >= gang.created + session.policy.gather_against_all_after
        all_queues = is_ancient and would_start_on_free_nodes(session, gang)
        self._by_queue[queue] = NodeReservation(gang, room, start, borrowers, own_queue, all_queues)

    def _drop(self, queue: QueueInfo) -> None:
        if reservation := self._by_queue.pop(queue, None):
            self._nodes().release(reservation.room)
            self._bounds = {}


def room_of(reservations: Iterable[NodeReservation]) -> Reserved:
    """The room of all these reservations together."""
    merged: dict[int, Amounts] = {}
    for reservation in reservations:
        for row, amounts in reservation.room.items():
            merged[row] = summed(merged[row], amounts) if row in merged else amounts
    return merged


def vacancies_against(session: Session, group: Group) -> Reserved:
    """The room that binds even a group that goes ahead of every gathering gang."""
    return room_of(_binding_vacancies(reserve_vacancies(session), group))


def _binding_vacancies(
    vacancies: dict[Group, NodeReservation], group: Group
) -> list[NodeReservation]:
    return [
        v for gang, v in vacancies.items() if gang is not group and group.priority <= gang.priority
    ]


def _has_any(queue: QueueInfo, created_by: float) -> bool:
    return any([each.members[0].age_order[0] <= created_by for each in queue.classes.values()])
