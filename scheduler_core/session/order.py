"""Whose turn it is: the best queue's best group, with both orders brought up to date each turn."""

import heapq
from collections.abc import Callable
from itertools import count, pairwise
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts
from scheduler_core.session.session import Rank, Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import EquivalenceClass, QueueInfo


class _GroupEntry(NamedTuple):
    """An equivalence class on a heap, under the rank of the group that was its first."""

    rank: Rank
    serial: int  # a class can be on the heap twice, and groups cannot be compared
    group: Group
    equivalence_class: EquivalenceClass


class _QueueEntry(NamedTuple):
    """A queue on its parent's heap. Ranks end in the queue's name, so none are equal."""

    rank: Rank
    priority: int
    queue: QueueInfo


class GroupQueue:
    """The waiting groups of one queue that pass `wanted`, in group order."""

    def __init__(
        self,
        session: Session,
        queue: QueueInfo,
        wanted: Callable[[Group], bool],
        rank: Callable[[Group], Rank] | None = None,
        classes: list[EquivalenceClass] | None = None,
    ) -> None:
        """`classes` are the wanted ones, from a caller that has picked them out already."""
        self._session = session
        self._wanted = wanted
        self._rank = rank or session.rank_group
        self._serial = count()
        classes = classes or [each for each in queue.classes.values() if wanted(each.head)]
        self._heap = list(map(self._entry, classes))
        heapq.heapify(self._heap)

    def first(self) -> Group | None:
        """The best group that is left. A group that has changed has left its class, and is gone."""
        while self._heap:
            _, _, group, equivalence_class = self._heap[0]
            if not equivalence_class.members:
                heapq.heappop(self._heap)
            elif equivalence_class.head is not group:
                heapq.heapreplace(self._heap, self._entry(equivalence_class))
            else:
                return group
        return None

    def pass_over(self) -> None:
        """Drop the first group, and with it the rest of its equivalence class."""
        heapq.heappop(self._heap)

    def rejoin(self, group: Group) -> None:
        """Give a group that has just changed another turn, if it still wants one."""
        equivalence_class = self._session.class_of(group)
        if equivalence_class and self._wanted(group):
            heapq.heappush(self._heap, self._entry(equivalence_class))

    def _entry(self, equivalence_class: EquivalenceClass) -> _GroupEntry:
        head = equivalence_class.head
        return _GroupEntry(self._rank(head), next(self._serial), head, equivalence_class)


def take_turns(
    session: Session,
    wanted: Callable[[Group], bool],
    turn: Callable[[Group], bool],
    usage: Callable[[QueueInfo], Amounts] = lambda queue: queue.totals.allocated,
) -> bool:
    """Give the groups that pass `wanted` a `turn` each, in order. False if there are none.

    A turn that returns true has changed its group, and the queues are ranked again by `usage`. One
    that returns false refuses the group's whole class, and blocks no other.

    In a tree, siblings are compared level by level. A branch has the priority of its best queue
    that still wants a turn, if that is above its own.
    """
    waiting: dict[QueueInfo, GroupQueue] = {}
    for queue in session.leaves:
        if queue.classes:
            classes = [each for each in queue.classes.values() if wanted(each.head)]
            if classes:
                waiting[queue] = GroupQueue(session, queue, wanted, classes=classes)
    if not waiting:
        return False
    # For each queue, a heap of its children that still want a turn.
    heaps: dict[QueueInfo, list[_QueueEntry]] = {q: [] for leaf in waiting for q in leaf.lineage}

    def enter(queue: QueueInfo, parent: QueueInfo) -> None:
        children = heaps[queue]
        if children or (queue in waiting and waiting[queue].first()):
            priority = max(queue.spec.priority, children[0].priority if children else 0)
            rank = session.rank_queue(queue, priority, usage(queue)) if len(waiting) > 1 else ()
            heapq.heappush(heaps[parent], _QueueEntry(rank, priority, queue))

    *below_root, root = sorted(heaps, key=lambda each: -len(each.lineage))
    for queue in below_root:
        enter(queue, queue.lineage[1])
    while heaps[root]:
        leaf = root
        while heaps[leaf]:
            leaf = heaps[leaf][0].queue
        groups = waiting[leaf]
        while (group := groups.first()) and not turn(group):
            groups.pass_over()
        if group:
            groups.rejoin(group)
        for queue, parent in pairwise(leaf.lineage):
            heapq.heappop(heaps[parent])
            enter(queue, parent)
    return True


def take_turns_to_place(
    session: Session,
    wanted: Callable[[Group], bool],
    may_fit: Callable[..., bool],
    turn_for: Callable[[bool], Callable[[Group], bool]],
) -> None:
    """`take_turns` twice: first within each queue's deserved, and then borrowing.

    `turn_for(borrowing)` makes a pass's turn. In a busy cluster most passes would place nothing,
    so one is skipped, with no ranking done, unless `may_fit(group, borrowing=...)` for some group.
    """
    waiting = [each.head for queue in session.leaves for each in queue.classes.values()]
    heads = list(filter(wanted, waiting))
    passes = [False, True]
    is_alone = len(waiting) == 1 and len(waiting[0].waiting) == 1
    if is_alone and not (session.policy.eviction_rules or session.model_choices):
        passes = [True]  # with no rival the two come to the same, and deserved is not needed
    for borrowing in passes:
        # Asking may make node reservations, so the order must not be that in which groups came.
        heads.sort(key=lambda head: head.age_order)
        if any(may_fit(head, borrowing=borrowing) for head in heads):
            take_turns(session, wanted, turn_for(borrowing))
            if not borrowing:
                classes = (each for queue in session.leaves for each in queue.classes.values())
                heads = [each.head for each in classes if wanted(each.head)]
