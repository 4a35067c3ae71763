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
from scheduler_core.session.packing import Plan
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
        if shortage := self.refuse_quota(group):
            return shortage
        if shortage := self._refuse(group, Winnings({}, {})):
            for planner in self._planners:
                if self._could_win(planner, group):
                    return None
        return shortage

    def refuse_quota(self, group: Group) -> Shortage | None:
        state, tests = self._session.state, self._session.policy.quota_tests
        return next(filter(None, (test.refuse_quota(group, state) for test in tests)), None)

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
        if self._refuse(group, self._winnings[shortlist]):
            return False
        ask = self._session.prospect(group)
        return not ask.has_the_pods or planner.plan(group, ask) is not None


class Winnings(NamedTuple):
    all: Tally
    inelastic: dict[Account, Tally]  # the part that a queue's own test would still count


def _winnings(shortlist: Shortlist) -> Winnings:
    won = Winnings({}, {})
    for prey in shortlist.prey:
        most, group = prey.most, prey.group
        add(won.all, most)
        inelastic = beyond(most, beyond(group.held, group.spec.min_resources))
        for account in prey.account.lineage:
            add(won.inelastic.setdefault(account, {}), inelastic)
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
