"""Lapses the reservation of an admitted group whose pods do not come."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.times import to_seconds
from scheduler_core.state.groups import Group, Lapse
from scheduler_core.state.timers import Timers

MISSING_PODS_GRACE_S = 600.0


class _Wait(NamedTuple):
    """One group's wait for its pods."""

    until: float
    most_pods: int  # a count above this is progress; pods that only replace each other are none


class MissingPods:
    """The admitted groups that have fewer pods than their minimum, each with its deadline."""

    def __init__(self) -> None:
        self.timers = Timers[Group]()
        self._waits: dict[Group, _Wait] = {}

    def follow(self, group: Group, now: float, *, is_new: bool) -> None:
        """Start, put off or end its wait. `is_new` if this process did not see it admitted."""
        lacks_pods = group.phase is Phase.INQUEUE and group.lacks_pods
        if not lacks_pods or group.lapse is Lapse.MISSING_PODS:
            self.forget(group)
            return
        wait, pods = self._waits.get(group), 0 if group.restarting else group.present_pods
        if wait is None or pods > wait.most_pods:
            since = last_progress(group, now) if is_new else now
            wait = self._waits[group] = _Wait(since + MISSING_PODS_GRACE_S, pods)
            self.timers.set(group, wait.until)
        if now >= wait.until:
            group.lapse = Lapse.MISSING_PODS
            self.forget(group)

    def progress(self) -> Iterator[tuple[Group, float]]:
        """Each group, with when it was admitted or last gained a pod."""
        return ((group, wait.until - MISSING_PODS_GRACE_S) for group, wait in self._waits.items())

    def forget(self, group: Group) -> None:
        """End the group's wait, if it has one."""
        if self._waits.pop(group, None):
            self.timers.cancel(group)


def last_progress(group: Group, now: float) -> float:
    """When the group was admitted or last gained a pod, going by the objects' own times."""
    stamps = (to_seconds(each.last_transition_time) for each in group.spec.status.conditions)
    arrivals = (pod.created for pod in group.pods.values())
    return min(max([group.spec.created, *stamps, *arrivals]), now)
