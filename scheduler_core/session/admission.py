"""The tests that a group passes before it may reserve its `minResources`."""

from functools import cached_property

from scheduler_core.objects.amounts import Amounts, beyond, summed, without_pods
from scheduler_core.session.gathering import Holds
from scheduler_core.session.limits import Shortage
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


class Admission:
    def __init__(self, session: Session) -> None:
        self._session = session

    def refuse(self, group: Group) -> Shortage | None:
        session = self._session
        account, owed = session.account(group), group.unmet
        if shortage := session.limits.refuse_reservation(account, owed):
            return shortage
        held = self._held_against(group)
        tests = session.policy.admission_tests
        return next(
            filter(None, (t.refuse(account, owed, held, session.limits) for t in tests)), None
        )

    def _held_against(self, group: Group) -> Amounts:
        """Free room that a borrower could not use, because a Pending gang is gathering it.

        If it counted as free, borrowers would be admitted into it as it came free, and their
        reservations would keep the gang out of the budget while the room stood idle.
        """
        account, limits = self._session.account(group), self._session.limits
        committed = summed(account.totals.allocated, account.totals.inqueue)
        deserved = self._session.deserved.get(account, {})
        owed = without_pods(group.unmet)
        if all(committed.get(name, 0) + owed[name] <= deserved.get(name, 0) for name in owed):
            return {}
        waiting = (each for each in self._gatherers if each is not group and not each.admitted)
        gathered = summed(*(each.unmet for each in waiting))
        free = beyond(limits.allocatable, limits.used)
        return {name: min(amount, free.get(name, 0)) for name, amount in gathered.items()}

    @cached_property
    def _gatherers(self) -> list[Group]:
        return [group for group in Holds(self._session).within_deserved() if not group.admitted]
