"""Chooses the pods of a request that has sub-groups, so that each starts whole or not at all."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from scheduler_core.objects.topology import SubGroup
from scheduler_core.state.groups import pod_order
from scheduler_core.state.pod_templates import PodSet, pod_set_of

if TYPE_CHECKING:
    from scheduler_core.framework.request import GangRequest


class _Start(NamedTuple):
    """The pods that would make one sub-group whole."""

    sub_group: SubGroup
    counts: Counter[PodSet]
    kind: Hashable  # equal for sub-groups that fit the same nodes
    has_begun: bool


class SubGroupChoice:
    """Pods that meet the minimum. Required sub-groups go first, then the largest, then by index.

    A *kind* is a set of like sub-groups, or a pod set whose pods may be placed one by one. When a
    choice does not fit, `without` gives another that has fewer of the kind that failed.
    """

    def __init__(self, request: "GangRequest", most: Mapping[Hashable, int] | None = None) -> None:
        self.counts = Counter[PodSet]()
        self._request = request
        self._most = most or {}
        self._taken = Counter[Hashable]()
        self._kind_of: dict[PodSet, Hashable] = {}  # as which its last pod was chosen
        self._starts = _starts_of(request)
        self._not_whole = {name for name, unit in request.sub_groups if unit.short}
        self.is_complete = self._choose()

    def without(self, failed: PodSet | None, placed: int) -> "SubGroupChoice":
        """The next choice, after a pod of `failed` found no node when `placed` of them had one.

        With None, it is the kind that was chosen last that must give way.
        """
        kind = self._kind_of[failed] if failed else next(reversed(self._taken))
        most = self._taken[kind] - 1
        if failed and kind == failed:
            most = min(most, placed)
        return SubGroupChoice(self._request, {**self._most, kind: most})

    def _choose(self) -> bool:
        minimum, counts = self._request.minimum, self.counts
        for policy, lacking in enumerate(minimum.sub_groups):
            for _ in range(lacking):
                if not self._start(lambda start: start.sub_group.policy == policy):  # noqa: B023
                    return False
        for role, least in minimum.roles if minimum.roles_bind else ():
            while (short := least - sum(n for e, n in counts.items() if e.role == role)) > 0:
                if not self._add(short, lambda pod_set: pod_set.role == role):  # noqa: B023
                    return False
        while (short := minimum.pods - counts.total()) > 0:
            if not self._add(short, lambda _: True):
                return False
        return True

    def _add(self, pods: int, helps: Callable[[PodSet], bool]) -> bool:
        """Mend a sub-group that has lost pods, or else take single pods, or else start one."""
        return (
            self._start(lambda start: start.has_begun and any(map(helps, start.counts)))
            or self._take_single_pods(pods, helps)
            or self._start(lambda start: any(map(helps, start.counts)))
        )

    def _start(self, wanted: Callable[[_Start], bool]) -> bool:
        for position, start in enumerate(self._starts):
            if wanted(start) and self._left(start.kind) > 0:
                del self._starts[position]
                self._not_whole.remove(start.sub_group)
                self.counts.update(start.counts)
                self._taken[start.kind] += 1
                self._kind_of |= dict.fromkeys(start.counts, start.kind)
                return True
        return False

    def _take_single_pods(self, pods: int, helps: Callable[[PodSet], bool]) -> bool:
        for pod_set, waiting in self._request.pod_sets.items():
            if pod_set.sub_group in self._not_whole or not helps(pod_set):
                continue
            if number := min(pods, len(waiting) - self.counts[pod_set], self._left(pod_set)):
                self.counts[pod_set] += number
                self._taken[pod_set] += number
                self._kind_of[pod_set] = pod_set
                return True
        return False

    def _left(self, kind: Hashable) -> int:
        return self._most.get(kind, 2**31) - self._taken[kind]


def _starts_of(request: "GangRequest") -> list[_Start]:
    """The sub-groups that are not whole and have the pods to be, in the order of choosing."""
    pod_sets: dict[SubGroup | None, list[PodSet]] = {}
    for pod_set in request.pod_sets:
        pod_sets.setdefault(pod_set.sub_group, []).append(pod_set)
    starts = []
    for name, unit in request.sub_groups:
        own = pod_sets.get(name, [])
        if not unit.short or sum(len(request.pod_sets[each]) for each in own) < unit.short:
            continue
        counts = Counter({own[0]: unit.short})
        if len(own) > 1:
            pods = sorted((pod for each in own for pod in request.pod_sets[each]), key=pod_order)
            counts = Counter(map(pod_set_of, pods[: unit.short]))
        kind = name.policy, unit, frozenset((e.role, e.shape, n) for e, n in counts.items())
        starts.append(_Start(name, counts, kind, unit.has_begun))
    return sorted(starts, key=lambda start: (not start.has_begun, -start.counts.total()))
