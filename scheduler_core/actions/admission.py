"""The tests that a group passes before it may reserve its `minResources`."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from scheduler_core.framework.request import requests_of
from scheduler_core.objects.amounts import Amounts, Tally, add, beyond, summed
from scheduler_core.placement.results import Plan
from scheduler_core.placement.scoring import Reserved
from scheduler_core.preemption.candidates import Candidates
from scheduler_core.preemption.planner import Planner
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Shortage
from scheduler_core.state.queues import EquivalenceClass, QueueInfo


class Admission:
    """Nothing may be placed while it is in use."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._planners = [Planner.of(session, rule) for rule in session.policy.eviction_rules]
        self._excused: tuple[NodeReservations, Tally] | None = None
        self._evictable: dict[Candidates, Evictable] = {}

    def refuse(self, group: Group) -> Shortage | None:
        if shortage := self._session.refuse_quota(group):
            return shortage
        if shortage := self._refuse(group, _NOTHING):
            for planner in self._planners:
                if self._could_evict_enough(planner, group):
                    return None
        return shortage

    def refuse_until(self, group: Group, gangs: Iterable[Group]) -> Shortage | None:
        """For a group that will be gone before these gangs need what they have reserved."""
        won, entries = Evictable({}, {}), self._session.state.queues.entries
        for queue, figures, *_ in map(entries.__getitem__, gangs):
            won.win(queue, figures.inqueue, {})
        return self._session.refuse_quota(group) or self._refuse(group, won)

    def has_room_for_all(self, classes: Iterable[EquivalenceClass]) -> bool:
        """Every one of their groups would pass, in whatever order they came."""
        session, owed = self._session, defaultdict[QueueInfo, Tally](dict)
        for equivalence_class in classes:
            add(
                owed[session.queue_of(equivalence_class.head)],
                equivalence_class.head.unmet,
                len(equivalence_class.members),
            )
        if session.policy.quota_tests or any(queue.spec.fifo for queue in owed):
            return False
        with_subtree = defaultdict[QueueInfo, Tally](dict)
        for queue, amounts in owed.items():
            for each in queue.lineage:
                add(with_subtree[each], amounts)
        limits = session.limits
        if any(limits.refuse_reservation(*each) for each in with_subtree.items()):
            return False
        return not self._by_plugins(limits.root, with_subtree[limits.root], {})

    def has_candidates(self, group: Group) -> bool:
        """It has a claim on other groups, be they protected or not."""
        needed = requests_of(self._session.pods_to_start(group) or {})
        candidate_lists = (
            planner.candidates(group, needed) for planner in self._planners if needed
        )
        return any(candidates and candidates.candidate for candidates in candidate_lists)

    def _refuse(self, group: Group, won: "Evictable") -> Shortage | None:
        session, queue, owed = self._session, self._session.queue_of(group), group.unmet
        if shortage := session.limits.refuse_reservation(queue, owed, won.inelastic):
            return shortage
        if not (shortage := self._by_plugins(queue, owed, won.all)):
            return None
        if session.now >= session.policy.skips_the_budget_from(group):
            return None
        if excused := self._waiting_only_for(group):
            return shortage if self._by_plugins(queue, owed, summed(excused, won.all)) else None
        return shortage

    def _by_plugins(self, queue: QueueInfo, owed: Amounts, excused: Amounts) -> Shortage | None:
        for test in self._session.policy.admission_tests:
            if shortage := test.refuse(queue, owed, excused, self._session.limits):
                return shortage
        return None

    def _waiting_only_for(self, gang: Group) -> Tally:
        """The reservations of borrowers that nothing but this gang's hold keeps from starting.

        If they counted against the gang, each would wait for the other while the room stood idle.
        """
        session = self._session
        if not session.limits.root.totals.inqueue or not session.may_fit(gang):
            return {}
        if (classes := session.cache.admitted_that_may_fit) is None:
            classes = session.cache.admitted_that_may_fit = [
                each
                for queue in session.leaves
                for each in queue.classes.values()
                if each.head.admitted and session.may_fit(each.head)
            ]
        if not classes:
            return {}
        reservations = NodeReservations.of(session)
        if not reservations.has_gathered(gang):
            return {}
        if not self._excused or self._excused[0] is not reservations:
            excused: Tally = {}
            for each in classes:
                if _only_reservations_stop(session, reservations, each.head):
                    inqueue = session.state.queues.entries[each.head].figures.inqueue
                    add(excused, inqueue, len(each.members))
            self._excused = reservations, excused
        return self._excused[1]

    def _could_evict_enough(self, planner: Planner, group: Group) -> bool:
        """It passes with its prey counted as free, and its pods or templates would then fit."""
        if not (candidates := planner.candidates(group, group.unmet, with_inqueue=True)):
            return False
        if candidates not in self._evictable:
            self._evictable[candidates] = _evictable(candidates)
        won, session = self._evictable[candidates], self._session
        if not won.all or self._refuse(group, won):
            return False
        if not (request := session.expected_request(group)).has_the_pods or planner.plan(
            group, request
        ):
            return True
        headroom = session.limits.headroom(session.queue_of(group))
        return isinstance(session.nodes.place_gang(request, headroom, {}), Plan)


class Evictable(NamedTuple):
    all: Tally
    inelastic: dict[QueueInfo, Tally]  # the part that a queue's own test would still count

    def win(self, queue: QueueInfo, amounts: Amounts, elastic: Amounts) -> None:
        add(self.all, amounts)
        for each in queue.lineage:
            add(self.inelastic.setdefault(each, {}), beyond(amounts, elastic))


_NOTHING = Evictable({}, {})


def _evictable(candidates: Candidates) -> Evictable:
    won = Evictable({}, {})
    for candidate in candidates.candidate:
        won.win(
            candidate.queue,
            candidate.most,
            beyond(candidate.group.allocated, candidate.group.spec.min_resources),
        )
    # Or a lesser gang would be safer waiting, with its reservation, than running.
    entries = candidates.pool.session.state.queues.entries
    for group in candidates.policy.outranked():
        queue, figures, *_ = entries[group]
        won.win(queue, beyond(figures.inqueue, figures.staged), {})
    return won


def _only_reservations_stop(session: Session, reservations: NodeReservations, group: Group) -> bool:
    queue, request = session.queue_of(group), session.request(group)
    headroom = session.limits.headroom(queue)

    def fits(allowance: Amounts, reserved: Reserved) -> bool:
        return isinstance(session.nodes.place_gang(request, allowance, reserved), Plan)

    return (
        request.has_the_pods
        and session.is_valid(group)
        and not group.pipelined
        and fits(headroom, {})
        and not fits(session.room_within_deserved(queue, group), {})
        and not fits(headroom, reservations.against(group, borrowing=True))
    )
