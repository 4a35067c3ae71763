"""Whose turn it is: the best queue's best group, with both orders brought up to date each turn."""

import heapq
from collections.abc import Callable
from itertools import count

from scheduler_core.objects.amounts import Amounts
from scheduler_core.session.session import Rank, Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account, Cohort


class Line:
    """The groups of one queue that pass `wanted`, in group order."""

    def __init__(self, session: Session, account: Account, wanted: Callable[[Group], bool]) -> None:
        self._session = session
        self._wanted = wanted
        self._serial = count()
        self._heap = [self._entry(c) for c in account.cohorts.values() if wanted(c.head)]
        heapq.heapify(self._heap)

    def first(self) -> Group | None:
        while self._heap:
            _, _, group, cohort = self._heap[0]
            if not cohort.entries:
                heapq.heappop(self._heap)
            elif cohort.head is not group:
                heapq.heapreplace(self._heap, self._entry(cohort))
            else:
                return group
        return None

    def pass_over(self) -> None:
        """Drop the first group, and with it every group that is like it."""
        heapq.heappop(self._heap)

    def rejoin(self, group: Group) -> None:
        """Give a group that has just changed another turn, if it still wants one."""
        cohort = self._session.state.queues.bookings[group].cohort
        if cohort and self._wanted(group):
            heapq.heappush(self._heap, self._entry(cohort))

    def _entry(self, cohort: Cohort) -> tuple[Rank, int, Group, Cohort]:
        head = cohort.head
        return self._session.rank_group(head), next(self._serial), head, cohort


def take_turns(
    session: Session,
    wanted: Callable[[Group], bool],
    turn: Callable[[Group], bool],
    usage: Callable[[Account], Amounts] = lambda account: account.totals.allocated,
) -> None:
    """Call `turn` until it has refused every group. A refusal blocks no group behind it."""
    lines = {account: Line(session, account, wanted) for account in session.leaves}
    queues = [(session.rank_queue(a, usage(a)), a) for a, line in lines.items() if line.first()]
    heapq.heapify(queues)
    while queues:
        account = queues[0][1]
        line = lines[account]
        if (group := line.first()) is None:
            heapq.heappop(queues)
        elif turn(group):
            line.rejoin(group)
            heapq.heapreplace(queues, (session.rank_queue(account, usage(account)), account))
        else:
            line.pass_over()
