"""Whom a group may evict: lesser groups of its own queue, or other queues that borrow."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from scheduler_core.framework.policy import Precedence, share_of
from scheduler_core.objects.amounts import Amounts, beyond, summed, without_pods
from scheduler_core.objects.pod import Standing
from scheduler_core.objects.pod_group import Rule
from scheduler_core.preemption.victims import Prey, Toll
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account


class Claim(Hashable, Protocol):
    """Equal claims have the same prey, and so share one shortlist."""

    def groups(self) -> Iterator[Group]:
        """Those that it might take from."""

    def outranked(self) -> Iterable[Group]:
        """Those whose reservations do not count against it."""

    def grade(self, account: Account) -> tuple[float, float]:
        """Among equals in priority, the lower goes first."""

    def judges(self, prey: Prey) -> Hashable:
        """What `allows` looks at of a prey. Victims that are alike in that fare alike."""

    def allows(self, toll: Toll, changed: Iterable[Prey], contested: Collection[str]) -> bool:
        """Whether the plan is within the claim, given that it was before `changed` lost more."""


def claim_of(
    session: Session, group: Group, needed: Amounts, rule: Rule, *, with_inqueue: bool = False
) -> Claim | None:
    """What entitles the group to `needed`, if anything does."""
    policy, account = session.policy, session.account(group)
    named = session.state.priority_classes.get(group.spec.priority_class)
    if rule not in policy.actions or (named and not named.may_evict):
        return None
    if rule is Rule.PREEMPT:
        if not policy.precedences or not all(a.is_starving(group) for a in policy.appetites):
            return None
        order = policy.precedences[0]
        strength = order.attack(group, summed(group.held, needed), session.limits.total)
        return _Preemption(session, account, order, strength)
    if not policy.fair_shares:
        return None
    for level, each in enumerate(account.lineage[:-1][: policy.fair_shares[0].levels + 1]):
        reserved = beyond(each.totals.inqueue, each.totals.staged) if with_inqueue else {}
        due = session.due(each, needed)
        if due and all(each.staying(r) + reserved.get(r, 0) + needed[r] <= due[r] for r in due):
            claim = _Reclaim(session, tuple(account.lineage[1:]), None, _asked(needed))
            # Where it is safe, leave the claimant out, so that queues share a shortlist.
            return replace(claim, inside=each) if level or claim.may_borrow(each) else claim
    return None


def _asked(needed: Amounts) -> frozenset[str]:
    return frozenset(without_pods(needed))


def _holding(account: Account) -> Iterator[Group]:
    return (group for group in account.groups if group.counts[Standing.HOLDING])


@dataclass(frozen=True)
class _Preemption:
    session: Session
    account: Account
    order: Precedence
    strength: float

    def groups(self) -> Iterator[Group]:
        return (group for group in _holding(self.account) if self._beats(group, {}))

    def outranked(self) -> Iterable[Group]:
        cohorts = (each for each in self.account.cohorts.values() if each.head.admitted)
        return [group for each in cohorts if self._beats(each.head, {}) for group in each]

    def grade(self, account: Account) -> tuple[float, float]:
        return 0, 0

    def judges(self, prey: Prey) -> Hashable:
        return prey

    def allows(self, toll: Toll, changed: Iterable[Prey], contested: Collection[str]) -> bool:
        return all(self._beats(prey.group, toll.lost[prey]) for prey in changed)

    def _beats(self, group: Group, lost: Amounts) -> bool:
        left = beyond(group.held, summed(lost, group.leaving))
        return self.strength > self.order.defence(group, left, self.session.limits.total)


@dataclass(frozen=True)
class _Reclaim:
    session: Session
    above: tuple[Account, ...]  # the claimant's ancestors
    inside: Account | None  # the queue whose deserved it claims, from which it takes nothing
    asked: frozenset[str]

    def groups(self) -> Iterator[Group]:
        for account in self.session.limits.tree[1:]:
            if account.spec.reclaimable and self.inside not in account.lineage:
                tested = self._tested(account)
                if tested and all(map(self.may_borrow, tested)):
                    yield from _holding(account)

    def outranked(self) -> Iterable[Group]:
        return ()

    def grade(self, account: Account) -> tuple[float, float]:
        """The claimant's nearest relatives first, then the largest borrower."""
        share = share_of(account.totals.allocated, self.session.deserved.get(account, {}))
        return -sum(each in self.above for each in account.lineage), -share

    def judges(self, prey: Prey) -> Hashable:
        return prey.account

    def allows(self, toll: Toll, changed: Iterable[Prey], contested: Collection[str]) -> bool:
        contested = self.asked.intersection(contested)
        return all(
            all(self._was_borrowing(each, toll, contested) for each in self._tested(account))
            and all(
                self._keeps_guarantee(each, toll.lost[each], contested)
                for each in account.lineage
                if each not in self.above
            )
            for account in {prey.account for prey in changed}
        )

    def _tested(self, account: Account) -> list[Account]:
        nearest = account.lineage[: self.session.policy.fair_shares[0].levels + 1]
        return [each for each in nearest if each not in self.above]

    def may_borrow(self, account: Account) -> bool:
        due = self.session.due(account, self.asked)
        return any(account.staying(name) > due.get(name, 0) for name in self.asked)

    def _was_borrowing(self, account: Account, toll: Toll, contested: frozenset[str]) -> bool:
        """The queue is above its deserved as each victim is taken, if the largest goes last."""
        lost, largest = toll.lost[account], dict[frozenset[str], dict[str, int]]()
        for size in map(dict, toll.sizes[account]):
            due, wanted = self.session.due(account, size), contested.intersection(size)
            if not wanted:
                return False
            # Where deserved says nothing of what is contested, the rest of it shows a borrower.
            judged = wanted if wanted <= due.keys() else frozenset(due)
            most = largest.setdefault(judged, {})
            most.update({name: max(size[name], most.get(name, 0)) for name in judged})
        due = self.session.due(account, lost)
        return all(
            any(
                account.staying(name) - lost[name] + last > due[name] for name, last in most.items()
            )
            for most in largest.values()
            if most
        )

    def _keeps_guarantee(self, account: Account, lost: Amounts, contested: frozenset[str]) -> bool:
        """An unused guarantee of something that is not contested shields no loan."""
        return all(
            account.staying(name) - lost[name] >= least
            for name, least in self.session.limits.guarantee[account].items()
            if name in lost and (name in contested or account.staying(name) >= least)
        )
