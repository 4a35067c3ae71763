"""In a fifo queue, no group passes an older one of no lower priority that could ever start."""

from collections.abc import Callable
from operator import attrgetter

from scheduler_core.session.order import Line
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account


class Fifo:
    """Good for one pass over the queues."""

    def __init__(self, session: Session, waits: Callable[[Group], bool]) -> None:
        self._session = session
        self._waits = waits
        self._lines: dict[Account, dict[int, Line]] = {}

    @classmethod
    def for_admission(cls, session: Session) -> "Fifo":
        return cls(session, lambda group: not group.admitted)

    @classmethod
    def for_placing(cls, session: Session) -> "Fifo":
        return cls(session, lambda group: group.below_minimum and not group.between_stages)

    def ahead_of(self, group: Group) -> Group | None:
        """The oldest group that this one must wait for."""
        account = self._session.account(group)
        if not account.spec.fifo:
            return None
        if account not in self._lines:
            priorities = {cohort.head.priority for cohort in account.cohorts.values()}
            self._lines[account] = {each: self._line(account, each) for each in priorities}
        lines = (line for each, line in self._lines[account].items() if each >= group.priority)
        first = min(filter(None, map(self._first, lines)), key=_age, default=None)
        return first if first and first.age_order < group.age_order else None

    def _line(self, account: Account, priority: int) -> Line:
        def wanted(group: Group) -> bool:
            return group.priority == priority and self._waits(group)

        return Line(self._session, account, wanted, _age)

    def _first(self, line: Line) -> Group | None:
        while (group := line.first()) and not self._could_ever_start(group):
            line.pass_over()
        return group

    def _could_ever_start(self, group: Group) -> bool:
        session, account = self._session, self._session.account(group)
        if group.abandoned or not (group.admitted or account.is_open):
            return False
        return session.outlook(group).within_ceiling and session.could_start(group)


_age = attrgetter("age_order")
