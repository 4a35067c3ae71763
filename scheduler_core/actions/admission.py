"""The tests that a group passes before it may reserve its `minResources`."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts, Tally, add, beyond, only_models
from scheduler_core.objects.quantity import GPU
from scheduler_core.placement.results import Plan
from scheduler_core.preemption.candidates import Candidates
from scheduler_core.preemption.planner import Planner
from scheduler_core.session.quotas import refuse_owner_reservation
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Bound, Shortage
from scheduler_core.state.owners import Account
from scheduler_core.state.queues import EquivalenceClass, QueueInfo


class Excused(NamedTuple):
    """Allocations and reservations that the admission tests leave out for one group."""

    in_all: Tally
    inelastic: dict[QueueInfo, Tally]  # the part that each queue's own test would have counted
    by_owner: dict[Account, Tally]

    def include(self, queue: QueueInfo, amounts: Amounts, elastic: Amounts) -> None:
        """Leave out `amounts` of a queue too. Its test ignores the `elastic` part anyway."""
        add(self.in_all, amounts)
        for each in queue.lineage:
            add(self.inelastic.setdefault(each, {}), beyond(amounts, elastic))

    def include_for_owners(self, queue: QueueInfo, group: Group, inqueue: Amounts) -> None:
        """Leave these reservations out of the tests of the group's owners too."""
        for account in product(queue.owner_limiters, group.owners):
            add(self.by_owner.setdefault(account, {}), inqueue)


_NOTHING = Excused({}, {}, {})


class Admission:
    """Tests groups for admission. Nothing may be placed while it is in use."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._planners = [Planner.of(session, rule) for rule in session.policy.eviction_rules]
        self._evictable: dict[Candidates, Excused] = {}

    def refuse(self, group: Group) -> Shortage | None:
        """The limit that keeps the group from being admitted, if any."""
        if shortage := self._session.refuse_quota(group):
            return shortage
        if shortage := self._refuse(group, _NOTHING):
            for planner in self._planners:
                if any(self._could_evict_enough(planner, group, o) for o in self._owed(group)):
                    return None
        return shortage

    def refuse_beside(self, group: Group, excused: Excused) -> Shortage | None:
        """`refuse`, for a group that fits the nodes now, with some reservations left out."""
        shortage = self._session.refuse_quota(group) or self._refuse(group, excused)
        if shortage and is_for_lack_of_devices(group, shortage):
            return self._refuse(group, excused, group.unmet_of_nodes)
        return shortage

    def refuse_until(self, group: Group, gangs: Iterable[Group]) -> Shortage | None:
        """`refuse`, for a group that will be gone before these gangs need their reservations."""
        excused = Excused({}, {}, {})
        for gang in gangs:
            entry = self._session.state.queues.entries[gang]
            excused.include(entry.queue, entry.figures.inqueue, {})
            excused.include_for_owners(entry.queue, gang, entry.figures.inqueue)
        return self.refuse_beside(group, excused)

    def has_room_for_all(self, classes: Iterable[EquivalenceClass]) -> bool:
        """Whether every one of their groups would pass, in whatever order they came."""
        session, owed = self._session, defaultdict[QueueInfo, Tally](dict)
        for each in classes:
            add(owed[session.queue_of(each.head)], each.head.unmet, len(each.members))
        if session.policy.quota_tests or any(q.spec.fifo or q.owner_limiters for q in owed):
            return False
        with_subtree = defaultdict[QueueInfo, Tally](dict)
        for queue, amounts in owed.items():
            for ancestor in queue.lineage:
                add(with_subtree[ancestor], amounts)
        limits = session.limits
        if any(limits.refuse_reservation(*each) for each in with_subtree.items()):
            return False
        return not self._by_plugins(limits.root, with_subtree[limits.root], {})

    def has_candidates(self, group: Group) -> bool:
        """Whether there are groups that it may evict, were they not protected."""
        for needed in filter(None, self._session.feasibility(group).charges):
            for planner in self._planners:
                candidates = planner.candidates(group, needed)
                if candidates and candidates.groups:
                    return True
        return False

    def _refuse(
        self, group: Group, excused: Excused, part: Amounts | None = None
    ) -> Shortage | None:
        session, queue = self._session, self._session.queue_of(group)
        owed = group.unmet if part is None else part
        if shortage := session.limits.refuse_reservation(queue, owed, excused.inelastic):
            return shortage
        if group.owners and (
            shortage := refuse_owner_reservation(session.state, queue, group, excused.by_owner)
        ):
            return shortage
        shortage = self._by_plugins(queue, owed, excused.in_all)
        if shortage and session.now < session.policy.skips_the_budget_from(group):
            return shortage
        return None

    def _by_plugins(self, queue: QueueInfo, owed: Amounts, excused: Amounts) -> Shortage | None:
        for test in self._session.policy.admission_tests:
            if shortage := test.refuse(queue, owed, excused, self._session.limits):
                return shortage
        return None

    def _owed(self, group: Group) -> list[Amounts]:
        """What it would reserve, on each of the GPU models that it could start on."""
        owed, choices = group.unmet, self._session.model_choices
        if not choices or GPU not in owed:
            return [owed]
        feasibility = self._session.feasibility(group)
        if feasibility.counts is None:
            return [owed | {model: owed[GPU]} for model in choices.usable]
        return [owed | only_models(each) for each in feasibility.charges]

    def _could_evict_enough(self, planner: Planner, group: Group, owed: Amounts) -> bool:
        """Whether it passes with its victims left out, and its pods or templates would then fit."""
        if not (candidates := planner.candidates(group, owed, with_inqueue=True)):
            return False
        if candidates not in self._evictable:
            self._evictable[candidates] = _evictable(candidates)
        evictable, session = self._evictable[candidates], self._session
        if not evictable.in_all or self._refuse(group, evictable):
            return False
        request = session.expected_request(group)
        if not request.has_the_pods or planner.plan(group, request):
            return True
        headroom = session.headroom(group)
        return isinstance(session.nodes.place_gang(request, headroom, {}), Plan)


def is_for_lack_of_devices(group: Group, shortage: Shortage) -> bool:
    """Whether it is the cluster's total of devices that refuses it. A real fit overrules that."""
    by_size = shortage.bound in (Bound.CLUSTER, Bound.OVERCOMMIT)
    return by_size and shortage.resource in group.for_devices


def _evictable(candidates: Candidates) -> Excused:
    """About the most that evicting these candidates would free."""
    evictable = Excused({}, {}, {})
    for candidate in candidates.groups:
        elastic = beyond(candidate.group.allocated, candidate.group.min_resources)
        evictable.include(candidate.queue, candidate.most, elastic)
    # Count lower-priority reservations as preemptable too. Otherwise such a gang would keep a
    # preemptor out while it waits, which it could not do once it runs.
    for group in candidates.policy.outranked():
        entry = candidates.pool.session.state.queues.entries[group]
        evictable.include(entry.queue, beyond(entry.figures.inqueue, entry.figures.staged), {})
    return evictable
