"""How a group's sub-groups stand."""

from collections import Counter
from collections.abc import Iterable, Sequence

from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.topology import SubGroup, SubGroupPolicy

_READY = (Standing.HOLDING, Standing.SUCCEEDED)
_UNPLACED = (Standing.WAITING, Standing.PIPELINED, Standing.GATED, Standing.REFUSED)


class SubGroupCounts:
    """The pods of each sub-group, counted at one moment."""

    def __init__(
        self, policies: Sequence[SubGroupPolicy], pods: Iterable[Pod], *, failed_count: bool
    ) -> None:
        """With `failed_count`, a failed pod is not waited for, since a Job does not replace it."""
        self._policies = policies
        self.ready = Counter[SubGroup]()  # the pods that count towards its size
        self.holding = Counter[SubGroup]()
        self._present = Counter[SubGroup]()  # those, and the pods that have yet to be placed
        for pod in pods:
            if sub_group := pod.sub_group:
                standing = pod.standing
                is_ready = standing in _READY or (failed_count and standing is Standing.FAILED)
                self.ready[sub_group] += is_ready
                self.holding[sub_group] += standing is Standing.HOLDING
                self._present[sub_group] += is_ready or standing in _UNPLACED
        self.lacking = self._lacking(self.ready)  # whole sub-groups, for each policy's minimum

    def short(self, sub_group: SubGroup) -> int:
        """How many pods it lacks of its size."""
        return max(self._policies[sub_group.policy].size - self.ready[sub_group], 0)

    @property
    def lacks_pods(self) -> bool:
        """Whether a policy would stay below its minimum even with every pod placed."""
        return any(self._lacking(self._present))

    def can_spare(self, pods: Iterable[Pod]) -> bool:
        """Whether every minimum is kept, and no sub-group is split, without these holding pods."""
        lost = Counter(pod.sub_group for pod in pods if pod.sub_group)
        left = self.ready - lost
        for sub_group, number in lost.items():
            is_whole = left[sub_group] >= self._policies[sub_group.policy].size
            if not is_whole and number < self.holding[sub_group]:
                return False
        return not any(self._lacking(left))

    def _lacking(self, pods: Counter[SubGroup]) -> tuple[int, ...]:
        lacking = [policy.least for policy in self._policies]
        for sub_group, number in pods.items():
            if number >= self._policies[sub_group.policy].size and lacking[sub_group.policy]:
                lacking[sub_group.policy] -= 1
        return tuple(lacking)
