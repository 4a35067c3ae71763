"""In a fifo queue, no group passes an older one of no lower priority that could ever start."""

from collections.abc import Callable
from operator import attrgetter

from scheduler_core.session.order import GroupQueue
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import QueueInfo


class Fifo:
    """Says which older group a group must wait for. It is good for one pass over the queues."""

    def __init__(self, session: Session, waits: Callable[[Group], bool]) -> None:
        self._session = session
        self._waits = waits
        self._by_priority: dict[QueueInfo, dict[int, GroupQueue]] = {}

    @classmethod
    def for_admission(cls, session: Session) -> "Fifo":
        """The order among groups that wait to be admitted."""
        return cls(session, lambda group: not group.admitted)

    @classmethod
    def for_placing(cls, session: Session) -> "Fifo":
        """The order among groups that wait to start."""
        return cls(session, lambda group: group.below_minimum and not group.between_stages)

    def ahead_of(self, group: Group) -> Group | None:
        """The oldest group that this one must wait for."""
        queue = self._session.queue_of(group)
        if not queue.spec.fifo:
            return None
        if queue not in self._by_priority:
            priorities = {each.head.priority for each in queue.classes.values()}
            self._by_priority[queue] = {p: self._group_queue(queue, p) for p in priorities}
        no_lower = (groups for p, groups in self._by_priority[queue].items() if p >= group.priority)
        first = min(filter(None, map(self._first, no_lower)), key=_age, default=None)
        return first if first and first.age_order < group.age_order else None

    def _group_queue(self, queue: QueueInfo, priority: int) -> GroupQueue:
        def wanted(group: Group) -> bool:
            return group.priority == priority and self._waits(group)

        return GroupQueue(self._session, queue, wanted, _age)

    def _first(self, groups: GroupQueue) -> Group | None:
        while (group := groups.first()) and not self._could_ever_start(group):
            groups.pass_over()
        return group

    def _could_ever_start(self, group: Group) -> bool:
        session, queue = self._session, self._session.queue_of(group)
        if group.abandoned or not (group.admitted or queue.is_open):
            return False
        return session.is_within_ceiling(group) and session.could_start(group)


_age = attrgetter("age_order")
