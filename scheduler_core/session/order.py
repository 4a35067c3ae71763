"""Whose turn it is: the best queue's best group, with both orders brought up to date each turn."""

import heapq
from collections.abc import Callable
from itertools import count, pairwise

from scheduler_core.objects.amounts import Amounts
from scheduler_core.session.session import Rank, Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account, Cohort


class Line:
    """The groups of one queue that pass `wanted`, in group order."""

    def __init__(
        self,
        session: Session,
        account: Account,
        wanted: Callable[[Group], bool],
        rank: Callable[[Group], Rank] | None = None,
        cohorts: list[Cohort] | None = None,
    ) -> None:
        self._session = session
        self._wanted = wanted
        self._rank = rank or session.rank_group
        self._serial = count()
        cohorts = cohorts or [each for each in account.cohorts.values() if wanted(each.head)]
        self._heap = list(map(self._entry, cohorts))
        heapq.heapify(self._heap)

    def first(self) -> Group | None:
        while self._heap:
            group, cohort = self._heap[0][-2:]
            if not cohort.entries:
                heapq.heappop(self._heap)
            elif cohort.head is not group:
                heapq.heapreplace(self._heap, self._entry(cohort))
            else:
                return group  # type: ignore[no-any-return]
        return None

    def pass_over(self) -> None:
        """Drop the first group, and with it every group that is like it."""
        heapq.heappop(self._heap)

    def rejoin(self, group: Group) -> None:
        """Give a group that has just changed another turn, if it still wants one."""
        cohort = self._session.state.queues.bookings[group].cohort
        if cohort and self._wanted(group):
            heapq.heappush(self._heap, self._entry(cohort))

    def _entry(self, cohort: Cohort) -> Rank:
        head = cohort.head
        return *self._rank(head), next(self._serial), head, cohort


def take_turns(
    session: Session,
    wanted: Callable[[Group], bool],
    turn: Callable[[Group], bool],
    usage: Callable[[Account], Amounts] = lambda account: account.totals.allocated,
) -> bool:
    """Call `turn` until it has refused every group. A refusal blocks no group behind it.

    In a tree, siblings are compared level by level. A branch has the priority of its best queue
    that still wants a turn, if that is above its own. False if no group wanted one.
    """
    lines = {}
    for account in session.leaves:
        if account.cohorts and (cohorts := [c for c in account.cohorts.values() if wanted(c.head)]):
            lines[account] = Line(session, account, wanted, cohorts=cohorts)
    if not lines:
        return False
    root = session.limits.root
    heaps: dict[Account, list[Rank]] = {  # each rank ends in a priority and an account
        each: [] for account in lines for each in account.lineage
    }

    def enter(account: Account, parent: Account) -> None:
        below = heaps[account]
        if below or (account in lines and lines[account].first()):
            priority = max(account.spec.priority, below[0][-2] if below else 0)
            rank = session.rank_queue(account, priority, usage(account)) if len(lines) > 1 else ()
            heapq.heappush(heaps[parent], (*rank, priority, account))

    for account in sorted(heaps, key=lambda each: -len(each.lineage))[:-1]:
        enter(account, account.lineage[1])
    while heaps[root]:
        leaf = root
        while heaps[leaf]:
            leaf = heaps[leaf][0][-1]
        line = lines[leaf]
        while (group := line.first()) and not turn(group):
            line.pass_over()
        if group:
            line.rejoin(group)
        for account, parent in pairwise(leaf.lineage):
            heapq.heappop(heaps[parent])
            enter(account, parent)
    return True
