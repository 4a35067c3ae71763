"""Summaries of a group's pods that follow the pods that change, so that one pod costs little."""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar
from weakref import WeakKeyDictionary

from scheduler_core.objects.pod import Pod
from scheduler_core.state.groups import Group, PodLog

_FEWEST_PODS = 200  # a smaller group is summed up afresh, which saves the memory


class PodSummary(Protocol):
    """Whatever is added up over a group's pods."""

    def count(self, pod: Pod, times: int) -> None:
        """Count a pod in, or with -1 take it out again."""


S = TypeVar("S", bound=PodSummary)


class _Kept(NamedTuple, Generic[S]):
    summary: S
    basis: object
    log: PodLog


class PodSummaries(Generic[S]):
    """One kind of summary, kept for each large group for as long as the group exists."""

    def __init__(self) -> None:
        self._kept: WeakKeyDictionary[Group, _Kept[S]] = WeakKeyDictionary()

    def of(self, group: Group, empty: Callable[[], S], basis: object) -> S:
        """The summary of the group's pods as they are now. It is good until the next call.

        `basis` is all that the summary depends on besides the pods. A new one starts it afresh.
        """
        kept = self._kept.get(group) if group.pod_logs else None
        if kept and kept.basis == basis:
            for key, old in kept.log.items():
                if old:
                    kept.summary.count(old, -1)
                if new := group.pods.get(key):
                    kept.summary.count(new, 1)
            kept.log.clear()
            return kept.summary
        summary = empty()
        for pod in group.pods.values():
            summary.count(pod, 1)
        if kept:
            kept.log.clear()
            self._kept[group] = _Kept(summary, basis, kept.log)
        elif len(group.pods) >= _FEWEST_PODS:
            self._kept[group] = kept = _Kept(summary, basis, {})
            group.pod_logs += (kept.log,)
        return summary
