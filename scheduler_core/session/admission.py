"""The tests that a group passes before it may reserve its `minResources`."""

from collections.abc import Iterator

from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.session.fit import Held
from scheduler_core.session.gathering import Holds
from scheduler_core.session.limits import Shortage
from scheduler_core.session.packing import Plan
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Cohort


def refuse_admission(session: Session, group: Group) -> Shortage | None:
    account, owed = session.account(group), group.unmet

    def by_plugins(excused: Amounts) -> Shortage | None:
        tests = session.policy.admission_tests
        return next(
            filter(None, (t.refuse(account, owed, excused, session.limits) for t in tests)), None
        )

    if shortage := session.limits.refuse_reservation(account, owed):
        return shortage
    if (shortage := by_plugins({})) and (excused := _waiting_only_for(session, group)):
        return shortage if by_plugins(excused) else None
    return shortage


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
