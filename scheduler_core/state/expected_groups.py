"""The PodGroups that are being created for new Jobs.

Writes go out side by side, so a younger Job's PodGroup can show first. It must not be admitted in
the older one's place.
"""

from scheduler_core.state.groups import Group
from scheduler_core.state.timers import Timers

PATIENCE_S = 2.0  # so that a slow or refused write holds no one else up for long

AgeOrder = tuple[float, str]


class ExpectedGroups:
    """Each with its queue and its age, until it shows or its time is up."""

    def __init__(self) -> None:
        self.timers = Timers[str]()
        self._expected: dict[str, tuple[str, AgeOrder]] = {}
        self._oldest: dict[str, AgeOrder] | None = None  # by queue

    def expect(self, key: str, queue: str, created: float, now: float) -> None:
        """Note that a Job's PodGroup has been asked for."""
        self._expected[key], self._oldest = (queue, (created, key)), None
        self.timers.set(key, now + PATIENCE_S)

    def forget(self, key: str) -> bool:
        """Stop expecting a group. False if it was not expected."""
        if self._expected.pop(key, None) is None:
            return False
        self._oldest = None
        self.timers.cancel(key)
        return True

    def has_one_before(self, group: Group) -> bool:
        """Whether the group is a Job's, and that of an older Job of its queue is on its way."""
        if not self._expected or not group.templates:
            return False
        if self._oldest is None:
            self._oldest = dict(sorted(self._expected.values(), reverse=True))
        return self._oldest.get(group.spec.queue, group.age_order) < group.age_order
