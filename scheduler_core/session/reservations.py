"""Node reservations: room that is kept for a gathering gang, so that small jobs cannot starve it.

In each queue, the first gang that waits *gathers*. So does its first gang of several nodes, once
that has waited for `gather-multi-node-after`. A reservation *binds* a group if that group must
leave the room alone. The settings, the dashboard and the docs call the room *held*.

Reservations are worked out afresh from the state. A draining node stays the best choice, so they
stay put from one session to the next without being stored.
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

# Beyond the oldest, gangs of several nodes together reserve at most one node in so many.
_NODES_FOR_EACH_RESERVED = 20
_FIRST_CHOICE_LASTS_S = 600.0


class NodeReservation(NamedTuple):
    """The room that is kept for one gang, and whom it is kept from."""

    group: Group
    room: Reserved
    start: float | None  # an estimate, from stated run times
    binds_borrowers: bool  # the gang is within its queue's deserved
    binds_own_queue: bool  # it has waited for `gather-after`, or is restarting
    binds_all_queues: bool  # it has waited for `gather-against-all-after`
    is_multi_node: bool  # it binds them all since `gather-multi-node-after`


class NodeReservations:
    """The gathering gangs' reservations. Each is made only once a placement depends on it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._waiting: dict[QueueInfo, GroupQueue] = {}
        self._has_overdue: dict[QueueInfo, bool] = {}
        self._by_group: dict[Group, NodeReservation] = {}
        self._gatherers: dict[QueueInfo, list[Group]] = {}  # as of the last refresh
        self._multi_node: dict[QueueInfo, Group | None] = {}
        self._over_the_limit: set[Group] = set()  # gangs of several nodes that came too late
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
        return sorted(self._by_group.values(), key=lambda each: each.group.age_order)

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
        others = (each for each in self._by_group.values() if each.group is not group)
        return [
            each
            for each in others
            if (borrowing and each.binds_borrowers) or self._binds_by_age(each, group)
        ]

    def note_placement(self, group: Group) -> None:
        """Have its queue's reservations worked out again."""
        queue = self._session.queue_of(group)
        self._stale.add(queue)
        if self._multi_node.get(queue) is group:
            del self._multi_node[queue]
            self._stale.update(map(self._session.queue_of, self._over_the_limit))
            self._over_the_limit.clear()

    @cached_property
    def _soonest_free(self) -> SoonestFree:
        return SoonestFree(self._session.nodes, self._session.now)

    def _youngest_that_could_bind(self, group: Group) -> float:
        """The latest creation time of a gang that could bind this group by its age alone."""
        session, queue = self._session, self._session.queue_of(group)
        latest = session.now - session.policy.gather_against_all_after
        if session.policy.gather_multi_node_after < math.inf:
            for each in session.leaves:
                gang = self._multi_node_gang(each) if each.classes else None
                if gang and gang.created > latest:
                    latest = gang.created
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

    def _would_start_on_free_nodes(self, group: Group) -> bool:
        """Whether no capability or quota keeps it out. If one does, it may not bind every queue."""
        session = self._session
        room = session.limits.below_capability(session.queue_of(group))
        if exceeds(session.feasibility(group).needed, room):
            return False
        return group.admitted or not session.refuse_quota(group)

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

    def _multi_node_gang(self, queue: QueueInfo) -> Group | None:
        """The queue's first gang of several nodes that has waited for long enough."""
        if queue not in self._multi_node:
            session = self._session
            created_by = session.now - session.policy.gather_multi_node_after
            gangs = [
                head
                for each in queue.classes.values()
                if (head := each.head).created <= created_by and self._spans_nodes(head)
            ]
            self._multi_node[queue] = min(gangs, key=session.rank_group, default=None)
        return self._multi_node[queue]

    def _spans_nodes(self, group: Group) -> bool:
        session = self._session
        if session.feasibility(group).fewest_nodes < 2 or not session.policy.gathers:
            return False
        may_gather = _waits_for_room(group) and can_gather(session, group)
        return may_gather and self._would_start_on_free_nodes(group)

    def _refresh(self, created_by: float = math.inf) -> None:
        """Bring up to date the reservations that exist, and those of gangs created by then."""
        due: list[Group] = []
        for queue in list(self._stale):
            before = self._gatherers.get(queue, [])
            if not before and created_by < math.inf and not _has_any(queue, created_by):
                continue
            gangs = [self.gatherer(queue)]
            if self._session.policy.gather_multi_node_after < math.inf:
                gangs.append(self._multi_node_gang(queue))
            now = [gang for gang in dict.fromkeys(gangs) if gang]
            if not before and now and all(gang.created > created_by for gang in now):
                continue
            self._stale.remove(queue)
            self._gatherers[queue] = now
            due += now
            for gang in before:
                if gang not in now:
                    self._drop(gang)
        for gang in sorted(due, key=lambda gang: gang.age_order):
            if not self._reserve_as_multi_node(gang):
                self._reserve(gang)

    def _reserve_as_multi_node(self, group: Group) -> bool:
        """Reserve nodes against every queue, if it is such a gang and the limit leaves room."""
        session = self._session
        if self._multi_node.get(session.queue_of(group)) is not group:
            return False
        old = self._by_group.get(group)
        if old and old.is_multi_node:
            self._by_group[group] = old._replace(binds_borrowers=self._binds_borrowers(group))
            return True
        allowed = self._nodes_left_for_multi_node()
        if group in self._over_the_limit or session.feasibility(group).fewest_nodes > allowed:
            self._over_the_limit.add(group)
            return False
        self._drop(group)
        room, start = self._reserve_nodes(group, self._chosen_at(group))
        if len(room) > allowed:
            self._soonest_free.release(room)
            self._over_the_limit.add(group)
            return False
        borrowers = self._binds_borrowers(group)
        self._by_group[group] = NodeReservation(group, room, start, borrowers, True, True, True)
        return True

    def _nodes_left_for_multi_node(self) -> float:
        others = [each for each in self._by_group.values() if each.is_multi_node]
        if not others:
            return math.inf
        oldest = min(others, key=lambda each: each.group.age_order)
        taken = sum(len(each.room) for each in others if each is not oldest)
        return int(self._session.nodes.columns.usable.sum()) // _NODES_FOR_EACH_RESERVED - taken

    def _chosen_at(self, group: Group) -> float:
        """When the gang last had a free choice of nodes.

        It has one as it begins to gather, after ten minutes, and then each time that this wait has
        doubled. So it can leave a pod that turns out to run on, and yet in the end it stays for
        long enough for any nodes to drain.
        """
        now = self._session.now
        since = group.gathering_since = group.gathering_since or now
        elapsed, lasts = 0.0, _FIRST_CHOICE_LASTS_S
        while since + lasts <= now:
            elapsed, lasts = lasts, 2 * lasts
        self._session.wake_at(since + lasts)
        return since + elapsed

    def _reserve(self, group: Group) -> None:
        session = self._session
        is_first = self.gatherer(session.queue_of(group)) is group
        borrowers = is_first and self._binds_borrowers(group)
        own_queue = is_first and session.reserves_against_own_queue(group)
        if not borrowers and not own_queue:
            self._drop(group)
            return
        old = self._by_group.get(group)
        room, start = (old.room, old.start) if old else self._reserve_nodes(group)
        is_ancient = session.now >= group.created + session.policy.gather_against_all_after
        all_queues = is_ancient and self._would_start_on_free_nodes(group)
        self._by_group[group] = NodeReservation(
            group, room, start, borrowers, own_queue, all_queues, is_multi_node=False
        )

    def _reserve_nodes(self, group: Group, chosen_at: float | None = None) -> ReservedNodes:
        session = self._session
        request, counts = session.expected_request(group), session.pods_to_start(group)
        nodes = self._soonest_free.reserve(request, counts or {}, chosen_at)
        if nodes.start:
            for row in nodes.room:
                if ending := session.nodes.release_times.ending(row, session.now):
                    session.wake_at(ending[0].ends_at)  # it may overrun
        return nodes

    def _drop(self, group: Group) -> None:
        if reservation := self._by_group.pop(group, None):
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
