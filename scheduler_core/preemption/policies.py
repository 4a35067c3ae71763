"""Whom a group may evict: lesser groups of its own queue, or other queues that borrow."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from scheduler_core.framework.hooks import Deserved, PreemptOrder, share_of
from scheduler_core.objects.amounts import Amounts, beyond, summed
from scheduler_core.objects.pod import Standing
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.objects.quantity import GPU, is_gpu_model
from scheduler_core.preemption.victims import CandidateGroup, VictimSet
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import QueueInfo


class VictimPolicy(Hashable, Protocol):
    """The right of a gang, the preemptor, to evict. Equal policies share their candidates."""

    def groups(self) -> Iterator[Group]:
        """The running groups that it might take from."""

    def outranked(self) -> Iterable[Group]:
        """The admitted groups whose reservations do not count against it."""

    def rank_queue(self, queue: QueueInfo) -> tuple[float, float]:
        """A victim's queue's rank among those of equal priority, where lower goes first."""

    def judges(self, candidate: CandidateGroup) -> Hashable:
        """What `allows` looks at of a group. Like victims that agree in this fare alike."""

    def allows(
        self, victim_set: VictimSet, changed: Iterable[CandidateGroup], contested: Collection[str]
    ) -> bool:
        """Whether the victims may all be taken. Only the groups in `changed` need be checked.

        `contested` are the resources that the preemptor lacks without them.
        """


def victim_policy(
    session: Session,
    group: Group,
    needed: Amounts,
    rule: EvictionRule,
    *,
    with_inqueue: bool = False,
) -> VictimPolicy | None:
    """The policy that lets the group evict for `needed` under this rule, if there is one.

    With `with_inqueue`, what its queue has admitted already counts against its deserved.
    """
    named = session.state.priority_classes.get(group.spec.priority_class)
    if rule not in session.policy.actions or (named and not named.may_evict):
        return None
    if rule is EvictionRule.PREEMPT:
        return _preemption(session, group, needed)
    return _reclaim(session, session.queue_of(group), needed, with_inqueue=with_inqueue)


def _preemption(session: Session, group: Group, needed: Amounts) -> VictimPolicy | None:
    policy = session.policy
    if not policy.preempt_orders or not all(each.is_starving(group) for each in policy.starving):
        return None
    order = policy.preempt_orders[0]
    rank = order.preemptor_rank(group, summed(group.allocated, needed), session.limits.total)
    return _Preemption(session, session.queue_of(group), order, rank)


def _reclaim(
    session: Session, queue: QueueInfo, needed: Amounts, *, with_inqueue: bool
) -> VictimPolicy | None:
    """A queue may reclaim if it, or an ancestor that counts, would stay within its deserved."""
    if not (shares := session.policy.fair_shares):
        return None
    below_root = queue.lineage[:-1]
    for each in below_root[: shares[0].levels + 1]:
        inqueue = beyond(each.totals.inqueue, each.totals.staged) if with_inqueue else {}
        wanted = summed(inqueue, needed)
        deserved = session.deserved_for(each, needed)
        if deserved and all(each.staying(r) + wanted[r] <= deserved[r] for r in deserved):
            reclaim = _Reclaim(
                session, tuple(queue.lineage[1:]), None, frozenset(session.limits.sized(needed))
            )
            if each is queue and not reclaim.may_borrow(queue):
                return reclaim  # it need not name the queue, so siblings share their candidates
            return replace(reclaim, inside=each)
    return None


def _as_judged(names: frozenset[str], deserved: Deserved) -> frozenset[str]:
    """The names, with GPUs either by model or in total, whichever way `deserved` has them."""
    models = frozenset(filter(is_gpu_model, names))
    if not models and GPU not in names:
        return names
    judged = frozenset(filter(is_gpu_model, deserved))
    return names - models - {GPU} | ((models & judged) or judged or {GPU})


def _holding(queue: QueueInfo) -> Iterator[Group]:
    return (group for group in queue.groups if group.counts[Standing.HOLDING])


@dataclass(frozen=True)
class _Preemption:
    """Takes from the groups of the same queue whose rank is below `rank`."""

    session: Session
    queue: QueueInfo
    order: PreemptOrder
    rank: float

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
        return self.rank > self.order.victim_rank(group, left, self.session.limits.total)


@dataclass(frozen=True)
class _Reclaim:
    """Takes from other queues, while they are above their deserved."""

    session: Session
    above: tuple[QueueInfo, ...]  # the preemptor's queue's ancestors
    inside: QueueInfo | None  # the queue that is owed its deserved, and so loses nothing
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
        """The preemptor's nearest relatives first, then the largest borrower."""
        share = share_of(queue.totals.allocated, self.session.deserved.get(queue, {}))
        return -sum(each in self.above for each in queue.lineage), -share

    def judges(self, candidate: CandidateGroup) -> Hashable:
        return candidate.queue

    def allows(
        self, victim_set: VictimSet, changed: Iterable[CandidateGroup], contested: Collection[str]
    ) -> bool:
        contested = self.asked.intersection(contested)
        for queue in {candidate.queue for candidate in changed}:
            for each in self._tested(queue):
                if not self._was_borrowing(each, victim_set, contested):
                    return False
            for each in queue.lineage:
                if each in self.above:
                    break
                if not self._keeps_guarantee(each, victim_set.lost[each], contested):
                    return False
        return True

    def _tested(self, queue: QueueInfo) -> list[QueueInfo]:
        """The queue and those of its ancestors that must be borrowing for it to lose anything."""
        nearest = queue.lineage[: self.session.policy.fair_shares[0].levels + 1]
        return [each for each in nearest if each not in self.above]

    def may_borrow(self, queue: QueueInfo) -> bool:
        """Whether the queue is above its deserved in anything that the preemptor asks for."""
        deserved = self.session.deserved_for(queue, self.asked)
        asked = _as_judged(self.asked, deserved)
        return any(queue.staying(name) > deserved.get(name, 0) for name in asked)

    def _was_borrowing(
        self, queue: QueueInfo, victim_set: VictimSet, contested: frozenset[str]
    ) -> bool:
        """Whether the queue is above its deserved as each victim is taken, the largest last.

        Say that it has 10 GPUs and deserves 7. It may lose victims of 2 and 4, since it still has 8
        before the last. It may not lose victims of 3 and 4.
        """
        lost = victim_set.lost[queue]
        largest: dict[frozenset[str], dict[str, int]] = {}  # victim, by the resources judged
        for size in map(dict, victim_set.sizes[queue]):
            deserved, wanted = self.session.deserved_for(queue, size), contested.intersection(size)
            if not wanted:
                return False
            wanted = _as_judged(wanted, deserved)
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
        """Whether the queue keeps its guarantee after losing so much.

        A guarantee that it does not fill anyway counts only in a contested resource.
        """
        return all(
            queue.staying(name) - lost[name] >= least
            for name, least in self.session.limits.guarantee[queue].items()
            if name in lost and (name in contested or queue.staying(name) >= least)
        )
