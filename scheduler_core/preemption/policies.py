"""Whom a group may evict: lesser groups of its own queue, or other queues that borrow."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from scheduler_core.framework.hooks import PreemptOrder, share_of
from scheduler_core.objects.amounts import Amounts, beyond, summed, without_pods
from scheduler_core.objects.pod import Standing
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.preemption.victims import CandidateGroup, VictimSet
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import QueueInfo


class VictimPolicy(Hashable, Protocol):
    """Equal claims have the same prey, and so share one shortlist."""

    def groups(self) -> Iterator[Group]:
        """Those that it might take from."""

    def outranked(self) -> Iterable[Group]:
        """Those whose reservations do not count against it."""

    def rank_queue(self, queue: QueueInfo) -> tuple[float, float]:
        """Among equals in priority, the lower goes first."""

    def judges(self, candidate: CandidateGroup) -> Hashable:
        """What `allows` looks at of a prey. Victims that are alike in that fare alike."""

    def allows(
        self, victim_set: VictimSet, changed: Iterable[CandidateGroup], contested: Collection[str]
    ) -> bool:
        """Whether the plan is within the claim, given that it was before `changed` lost more."""


def victim_policy(
    session: Session,
    group: Group,
    needed: Amounts,
    rule: EvictionRule,
    *,
    with_inqueue: bool = False,
) -> VictimPolicy | None:
    """What entitles the group to `needed`, if anything does."""
    policy, queue = session.policy, session.queue_of(group)
    named = session.state.priority_classes.get(group.spec.priority_class)
    if rule not in policy.actions or (named and not named.may_evict):
        return None
    if rule is EvictionRule.PREEMPT:
        if not policy.preempt_orders or not all(a.is_starving(group) for a in policy.starving):
            return None
        order = policy.preempt_orders[0]
        strength = order.preemptor_rank(
            group, summed(group.allocated, needed), session.limits.total
        )
        return _Preemption(session, queue, order, strength)
    if not policy.fair_shares:
        return None
    for level, each in enumerate(queue.lineage[:-1][: policy.fair_shares[0].levels + 1]):
        reserved = beyond(each.totals.inqueue, each.totals.staged) if with_inqueue else {}
        deserved = session.deserved_for(each, needed)
        if deserved and all(
            each.staying(r) + reserved.get(r, 0) + needed[r] <= deserved[r] for r in deserved
        ):
            reclaim = _Reclaim(session, tuple(queue.lineage[1:]), None, _asked(needed))
            # Where it is safe, leave the claimant out, so that queues share a shortlist.
            return replace(reclaim, inside=each) if level or reclaim.may_borrow(each) else reclaim
    return None


def _asked(needed: Amounts) -> frozenset[str]:
    return frozenset(without_pods(needed))


def _holding(queue: QueueInfo) -> Iterator[Group]:
    return (group for group in queue.groups if group.counts[Standing.HOLDING])


@dataclass(frozen=True)
class _Preemption:
    session: Session
    queue: QueueInfo
    order: PreemptOrder
    strength: float

    def groups(self) -> Iterator[Group]:
        return (group for group in _holding(self.queue) if self._beats(group, {}))

    def outranked(self) -> Iterable[Group]:
        classes = (each for each in self.queue.classes.values() if each.head.admitted)
        return [group for each in classes if self._beats(each.head, {}) for group in each]

    def rank_queue(self, queue: QueueInfo) -> tuple[float, float]:
        return 0, 0

    def judges(self, candidate: CandidateGroup) -> Hashable:
        return candidate

    def allows(
        self, victim_set: VictimSet, changed: Iterable[CandidateGroup], contested: Collection[str]
    ) -> bool:
        return all(
            self._beats(candidate.group, victim_set.lost[candidate]) for candidate in changed
        )

    def _beats(self, group: Group, lost: Amounts) -> bool:
        left = beyond(group.allocated, summed(lost, group.leaving))
        return self.strength > self.order.victim_rank(group, left, self.session.limits.total)


@dataclass(frozen=True)
class _Reclaim:
    session: Session
    above: tuple[QueueInfo, ...]  # the claimant's ancestors
    inside: QueueInfo | None  # the queue whose deserved it claims, from which it takes nothing
    asked: frozenset[str]

    def groups(self) -> Iterator[Group]:
        for queue in self.session.limits.tree[1:]:
            if queue.spec.reclaimable and self.inside not in queue.lineage:
                tested = self._tested(queue)
                if tested and all(map(self.may_borrow, tested)):
                    yield from _holding(queue)

    def outranked(self) -> Iterable[Group]:
        return ()

    def rank_queue(self, queue: QueueInfo) -> tuple[float, float]:
        """The claimant's nearest relatives first, then the largest borrower."""
        share = share_of(queue.totals.allocated, self.session.deserved.get(queue, {}))
        return -sum(each in self.above for each in queue.lineage), -share

    def judges(self, candidate: CandidateGroup) -> Hashable:
        return candidate.queue

    def allows(
        self, victim_set: VictimSet, changed: Iterable[CandidateGroup], contested: Collection[str]
    ) -> bool:
        contested = self.asked.intersection(contested)
        return all(
            all(self._was_borrowing(each, victim_set, contested) for each in self._tested(queue))
            and all(
                self._keeps_guarantee(each, victim_set.lost[each], contested)
                for each in queue.lineage
                if each not in self.above
            )
            for queue in {candidate.queue for candidate in changed}
        )

    def _tested(self, queue: QueueInfo) -> list[QueueInfo]:
        nearest = queue.lineage[: self.session.policy.fair_shares[0].levels + 1]
        return [each for each in nearest if each not in self.above]

    def may_borrow(self, queue: QueueInfo) -> bool:
        deserved = self.session.deserved_for(queue, self.asked)
        return any(queue.staying(name) > deserved.get(name, 0) for name in self.asked)

    def _was_borrowing(
        self, queue: QueueInfo, victim_set: VictimSet, contested: frozenset[str]
    ) -> bool:
        """The queue is above its deserved as each victim is taken, if the largest goes last."""
        lost, largest = victim_set.lost[queue], dict[frozenset[str], dict[str, int]]()
        for size in map(dict, victim_set.sizes[queue]):
            deserved, wanted = self.session.deserved_for(queue, size), contested.intersection(size)
            if not wanted:
                return False
            # Where deserved says nothing of what is contested, the rest of it shows a borrower.
            judged = wanted if wanted <= deserved.keys() else frozenset(deserved)
            most = largest.setdefault(judged, {})
            most.update({name: max(size[name], most.get(name, 0)) for name in judged})
        deserved = self.session.deserved_for(queue, lost)
        return all(
            any(
                queue.staying(name) - lost[name] + last > deserved[name]
                for name, last in most.items()
            )
            for most in largest.values()
            if most
        )

    def _keeps_guarantee(self, queue: QueueInfo, lost: Amounts, contested: frozenset[str]) -> bool:
        """An unused guarantee of something that is not contested shields no loan."""
        return all(
            queue.staying(name) - lost[name] >= least
            for name, least in self.session.limits.guarantee[queue].items()
            if name in lost and (name in contested or queue.staying(name) >= least)
        )
