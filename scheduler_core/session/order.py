"""Whose turn it is: the best queue's best group, with both orders brought up to date each turn."""

import heapq
from collections.abc import Callable
from itertools import count, pairwise

from scheduler_core.objects.amounts import Amounts
from scheduler_core.session.session import Rank, Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import EquivalenceClass, QueueInfo


class GroupQueue:
    """The groups of one queue that pass `wanted`, in group order."""

    def __init__(
        self,
        session: Session,
        queue: QueueInfo,
        wanted: Callable[[Group], bool],
        rank: Callable[[Group], Rank] | None = None,
        classes: list[EquivalenceClass] | None = None,
    ) -> None:
        self._session = session
        self._wanted = wanted
        self._rank = rank or session.rank_group
        self._serial = count()
        classes = classes or [each for each in queue.classes.values() if wanted(each.head)]
        self._heap = list(map(self._entry, classes))
        heapq.heapify(self._heap)

    def first(self) -> Group | None:
        while self._heap:
            group, equivalence_class = self._heap[0][-2:]
            if not equivalence_class.members:
                heapq.heappop(self._heap)
            elif equivalence_class.head is not group:
                heapq.heapreplace(self._heap, self._entry(equivalence_class))
            else:
                return group  # type: ignore[no-any-return]
        return None

    def pass_over(self) -> None:
        """Drop the first group, and with it every group that is like it."""
        heapq.heappop(self._heap)

    def rejoin(self, group: Group) -> None:
        """Give a group that has just changed another turn, if it still wants one."""
        equivalence_class = self._session.class_of(group)
        if equivalence_class and self._wanted(group):
            heapq.heappush(self._heap, self._entry(equivalence_class))

    def _entry(self, equivalence_class: EquivalenceClass) -> Rank:
        head = equivalence_class.head
        return *self._rank(head), next(self._serial), head, equivalence_class


def take_turns(
    session: Session,
    wanted: Callable[[Group], bool],
    turn: Callable[[Group], bool],
    usage: Callable[[QueueInfo], Amounts] = lambda queue: queue.totals.allocated,
) -> bool:
    """Call `turn` until it has refused every group. A refusal blocks no group behind it.

    In a tree, siblings are compared level by level. A branch has the priority of its best queue
    that still wants a turn, if that is above its own. False if no group wanted one.
    """
    group_queues = {}
    for queue in session.leaves:
        if queue.classes and (classes := [c for c in queue.classes.values() if wanted(c.head)]):
            group_queues[queue] = GroupQueue(session, queue, wanted, classes=classes)
    if not group_queues:
        return False
    root = session.limits.root
    heaps: dict[QueueInfo, list[Rank]] = {  # each rank ends in a priority and an account
        each: [] for queue in group_queues for each in queue.lineage
    }

    def enter(queue: QueueInfo, parent: QueueInfo) -> None:
        below = heaps[queue]
        if below or (queue in group_queues and group_queues[queue].first()):
            priority = max(queue.spec.priority, below[0][-2] if below else 0)
            rank = (
                session.rank_queue(queue, priority, usage(queue)) if len(group_queues) > 1 else ()
            )
            heapq.heappush(heaps[parent], (*rank, priority, queue))

    for queue in sorted(heaps, key=lambda each: -len(each.lineage))[:-1]:
        enter(queue, queue.lineage[1])
    while heaps[root]:
        leaf = root
        while heaps[leaf]:
            leaf = heaps[leaf][0][-1]
        groups = group_queues[leaf]
        while (group := groups.first()) and not turn(group):
            groups.pass_over()
        if group:
            groups.rejoin(group)
        for queue, parent in pairwise(leaf.lineage):
            heapq.heappop(heaps[parent])
            enter(queue, parent)
    return True
