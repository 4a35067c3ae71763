"""What a group's report says of its pods."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from scheduler_core.framework.hooks import EvictionGuard
from scheduler_core.objects.amounts import Numbers, Tally, add, in_whole_gpus, to_numbers
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.shape import Shape
from scheduler_core.preemption.victims import safe_until
from scheduler_core.state.indexes import add_at

_MOST_NAMES = 2000


class GroupPods:
    """A `PodSummary` for reports. A pod that has finished still counts as placed."""

    def __init__(self, protections: Sequence[EvictionGuard]) -> None:
        self.placed_at: dict[float, int] = {}
        self.safe_until: dict[float, int] = {}  # of the holding pods
        self._protections = protections
        self._shapes: dict[Shape, int] = {}
        self._run_times: dict[float, int] = {}
        self._held: dict[str, Tally] = {}  # by node
        self._shown: dict[str, Numbers] = {}  # the same, but for the nodes in `_stale`
        self._stale: set[str] = set()
        self._names: list[str] = []
        self._arrivals: dict[str, int] = {}  # since `_names`, by key. A departure is -1

    def count(self, pod: Pod, times: int) -> None:
        """Count a pod in, or with -1 take it out again."""
        add_at(self._arrivals, pod.key, times)
        if not pod.node:
            return
        add_at(self.placed_at, pod.placed_at, times)
        add_at(self._shapes, pod.shape, times)
        add_at(self._run_times, pod.run_time, times)
        if pod.takes_room:
            add(self._held.setdefault(pod.node, {}), pod.shape.requests, times)
            self._stale.add(pod.node)
        if pod.standing is Standing.HOLDING:
            add_at(self.safe_until, safe_until(pod, self._protections), times)

    def names(self, keys: Iterable[str]) -> list[str]:
        """The first few in order. `keys` are those of all its pods, and are read only if needed."""
        arrivals, self._arrivals = self._arrivals, {}
        is_cut_short = len(self._names) == _MOST_NAMES
        if any(not is_cut_short or _name(key) <= self._names[-1] for key in arrivals):
            self._names = sorted(map(_name, keys))[:_MOST_NAMES]
        return self._names

    def parts(self) -> list[tuple[Numbers, int]]:
        """The placed pods, counted by their requests."""
        parts = [(in_whole_gpus(shape.requests), pods) for shape, pods in self._shapes.items()]
        return sorted(parts, key=lambda part: (sorted(part[0].items()), part[1]))

    def run_time(self) -> float:
        """The longest of the placed pods, or 0 unless they all state one."""
        return 0 if 0 in self._run_times else max(self._run_times, default=0)

    def by_node(self) -> dict[str, Numbers]:
        """What they hold on each node."""
        for node in sorted(self._stale):
            if held := self._held[node]:
                self._shown[node] = _numbers(tuple(held.items()))
            else:
                del self._held[node]
                self._shown.pop(node, None)
        self._stale.clear()
        return dict(self._shown)


def _name(key: str) -> str:
    return key.partition("/")[2]


@lru_cache(maxsize=1024)
def _numbers(amounts: tuple[tuple[str, int], ...]) -> Numbers:
    """Shared, since most nodes hold the same."""
    return to_numbers(dict(amounts))
