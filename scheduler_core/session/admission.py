"""The tests that a group passes before it may reserve its `minResources`."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts, Tally, add, beyond, summed
from scheduler_core.objects.pod_group import Rule
from scheduler_core.session.eviction.planner import Planner
from scheduler_core.session.eviction.shortlist import Shortlist
from scheduler_core.session.fit import Held
from scheduler_core.session.gathering import Holds
from scheduler_core.session.limits import Shortage
from scheduler_core.session.packing import Plan, requests_of
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account, Cohort


class Admission:
    """Nothing may be placed while it is in use."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._planners = [
            Planner.of(session, rule) for rule in Rule if rule in session.policy.actions
        ]
        self._winnings: dict[Shortlist, Winnings] = {}

    def refuse(self, group: Group) -> Shortage | None:
        if shortage := self._session.refuse_quota(group):
            return shortage
        if shortage := self._refuse(group, Winnings({}, {})):
            for planner in self._planners:
                if self._could_win(planner, group):
                    return None
        return shortage

    def has_prey(self, group: Group) -> bool:
        """It has a claim on other groups, be they protected or not."""
        needed = requests_of(self._session.pods_to_gather(group) or {})
        shortlists = (planner.shortlist(group, needed) for planner in self._planners if needed)
        return any(shortlist and shortlist.prey for shortlist in shortlists)

    def _refuse(self, group: Group, won: "Winnings") -> Shortage | None:
        session, account, owed = self._session, self._session.account(group), group.unmet

        def by_plugins(excused: Amounts) -> Shortage | None:
            tests, limits = session.policy.admission_tests, session.limits
            refusals = (t.refuse(account, owed, summed(excused, won.all), limits) for t in tests)
            return next(filter(None, refusals), None)

        if shortage := session.limits.refuse_reservation(account, owed, won.inelastic):
            return shortage
        if session.now >= session.policy.skips_the_budget_from(group):
            return None
        if (shortage := by_plugins({})) and (excused := _waiting_only_for(session, group)):
            return shortage if by_plugins(excused) else None
        return shortage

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


def _winnings(shortlist: Shortlist) -> Winnings:
    won = Winnings({}, {})

    def win(account: Account, amounts: Amounts, elastic: Amounts) -> None:
        add(won.all, amounts)
        for each in account.lineage:
            add(won.inelastic.setdefault(each, {}), beyond(amounts, elastic))

    for prey in shortlist.prey:
        win(prey.account, prey.most, beyond(prey.group.held, prey.group.spec.min_resources))
    # Or a lesser gang would be safer waiting, with its reservation, than running.
    bookings = shortlist.pool.session.state.queues.bookings
    for group in shortlist.claim.outranked():
        account, figures, *_ = bookings[group]
        win(account, beyond(figures.inqueue, figures.staged), {})
    return won


def _waiting_only_for(session: Session, gang: Group) -> Tally:
    """The reservations of borrowers that nothing but this gang's hold keeps from starting.

    If they counted against the gang, each would wait for the other while the room stood idle.
    """
    excused: Tally = {}
    holds = Holds(session)
    if session.limits.root.totals.inqueue and holds.has_gathered(gang):
        for cohort in _held_back(session, holds):
            add(
                excused,
                session.state.queues.bookings[cohort.head].figures.inqueue,
                len(cohort.entries),
            )
    return excused


def _held_back(session: Session, holds: Holds) -> Iterator[Cohort]:
    for account in session.leaves:
        for cohort in account.cohorts.values():
            group = cohort.head
            if (
                group.admitted
                and not group.promised
                and session.is_sound(group)
                and (ask := session.ask(group)).has_the_pods
            ):
                headroom = session.limits.headroom(account)
                tries: tuple[tuple[Amounts, Held], ...] = (
                    (headroom, {}),
                    (session.room_within_deserved(account, group), {}),
                    (headroom, holds.against(group, borrowing=True)),
                )
                if [isinstance(session.floor.pack(ask, *each), Plan) for each in tries] == [
                    True,
                    False,
                    False,
                ]:
                    yield cohort
