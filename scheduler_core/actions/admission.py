"""The tests that a group passes before it may reserve its `minResources`."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts, Tally, add, beyond, summed
from scheduler_core.placement.placer import Plan, requests_of
from scheduler_core.placement.scoring import Held
from scheduler_core.preemption.candidates import Shortlist
from scheduler_core.preemption.planner import Planner
from scheduler_core.session.reservations import Holds
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Shortage
from scheduler_core.state.queues import Account, Cohort


class Admission:
    """Nothing may be placed while it is in use."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._planners = [Planner.of(session, rule) for rule in session.policy.rules]
        self._excused: tuple[Holds, Tally] | None = None
        self._winnings: dict[Shortlist, Winnings] = {}

    def refuse(self, group: Group) -> Shortage | None:
        if shortage := self._session.refuse_quota(group):
            return shortage
        if shortage := self._refuse(group, _NOTHING):
            for planner in self._planners:
                if self._could_win(planner, group):
                    return None
        return shortage

    def refuse_until(self, group: Group, gangs: Iterable[Group]) -> Shortage | None:
        """For a group that will be gone before these gangs need what they have reserved."""
        won, bookings = Winnings({}, {}), self._session.state.queues.bookings
        for account, figures, *_ in map(bookings.__getitem__, gangs):
            won.win(account, figures.inqueue, {})
        return self._session.refuse_quota(group) or self._refuse(group, won)

    def has_room_for_all(self, cohorts: Iterable[Cohort]) -> bool:
        """Every one of their groups would pass, in whatever order they came."""
        session, owed = self._session, defaultdict[Account, Tally](dict)
        for cohort in cohorts:
            add(owed[session.account(cohort.head)], cohort.head.unmet, len(cohort.entries))
        if session.policy.quota_tests or any(account.spec.fifo for account in owed):
            return False
        with_subtree = defaultdict[Account, Tally](dict)
        for account, amounts in owed.items():
            for each in account.lineage:
                add(with_subtree[each], amounts)
        limits = session.limits
        if any(limits.refuse_reservation(*each) for each in with_subtree.items()):
            return False
        return not self._by_plugins(limits.root, with_subtree[limits.root], {})

    def has_prey(self, group: Group) -> bool:
        """It has a claim on other groups, be they protected or not."""
        needed = requests_of(self._session.pods_to_gather(group) or {})
        shortlists = (planner.shortlist(group, needed) for planner in self._planners if needed)
        return any(shortlist and shortlist.prey for shortlist in shortlists)

    def _refuse(self, group: Group, won: "Winnings") -> Shortage | None:
        session, account, owed = self._session, self._session.account(group), group.unmet
        if shortage := session.limits.refuse_reservation(account, owed, won.inelastic):
            return shortage
        if not (shortage := self._by_plugins(account, owed, won.all)):
            return None
        if session.now >= session.policy.skips_the_budget_from(group):
            return None
        if excused := self._waiting_only_for(group):
            return shortage if self._by_plugins(account, owed, summed(excused, won.all)) else None
        return shortage

    def _by_plugins(self, account: Account, owed: Amounts, excused: Amounts) -> Shortage | None:
        for test in self._session.policy.admission_tests:
            if shortage := test.refuse(account, owed, excused, self._session.limits):
                return shortage
        return None

    def _waiting_only_for(self, gang: Group) -> Tally:
        """The reservations of borrowers that nothing but this gang's hold keeps from starting.

        If they counted against the gang, each would wait for the other while the room stood idle.
        """
        session = self._session
        if not session.limits.root.totals.inqueue or not session.may_fit(gang):
            return {}
        if (key := ("may fit", session.admissions)) not in session.worked_out:
            session.worked_out[key] = [
                cohort
                for account in session.leaves
                for cohort in account.cohorts.values()
                if cohort.head.admitted and session.may_fit(cohort.head)
            ]
        if not session.worked_out[key] or not (holds := Holds.of(session)).has_gathered(gang):
            return {}
        if not self._excused or self._excused[0] is not holds:
            self._excused, bookings = (holds, {}), session.state.queues.bookings
            for each in session.worked_out[key]:
                if _only_holds_stop(session, holds, each.head):
                    add(self._excused[1], bookings[each.head].figures.inqueue, len(each.entries))
        return self._excused[1]

    def _could_win(self, planner: Planner, group: Group) -> bool:
        """It passes with its prey counted as free, and its pods or templates would then fit."""
        if not (shortlist := planner.shortlist(group, group.unmet, with_inqueue=True)):
            return False
        if shortlist not in self._winnings:
            self._winnings[shortlist] = _winnings(shortlist)
        won, session = self._winnings[shortlist], self._session
        if not won.all or self._refuse(group, won):
            return False
        if not (ask := session.prospect(group)).has_the_pods or planner.plan(group, ask):
            return True
        headroom = session.limits.headroom(session.account(group))
        return isinstance(session.floor.pack(ask, headroom, {}), Plan)


class Winnings(NamedTuple):
    all: Tally
    inelastic: dict[Account, Tally]  # the part that a queue's own test would still count

    def win(self, account: Account, amounts: Amounts, elastic: Amounts) -> None:
        add(self.all, amounts)
        for each in account.lineage:
            add(self.inelastic.setdefault(each, {}), beyond(amounts, elastic))


_NOTHING = Winnings({}, {})


def _winnings(shortlist: Shortlist) -> Winnings:
    won = Winnings({}, {})
    for prey in shortlist.prey:
        won.win(prey.account, prey.most, beyond(prey.group.held, prey.group.spec.min_resources))
    # Or a lesser gang would be safer waiting, with its reservation, than running.
    bookings = shortlist.pool.session.state.queues.bookings
    for group in shortlist.claim.outranked():
        account, figures, *_ = bookings[group]
        won.win(account, beyond(figures.inqueue, figures.staged), {})
    return won


def _only_holds_stop(session: Session, holds: Holds, group: Group) -> bool:
    account, ask = session.account(group), session.ask(group)
    headroom = session.limits.headroom(account)

    def fits(allowance: Amounts, held: Held) -> bool:
        return isinstance(session.floor.pack(ask, allowance, held), Plan)

    return (
        ask.has_the_pods
        and session.is_sound(group)
        and not group.promised
        and fits(headroom, {})
        and not fits(session.room_within_deserved(account, group), {})
        and not fits(headroom, holds.against(group, borrowing=True))
    )
