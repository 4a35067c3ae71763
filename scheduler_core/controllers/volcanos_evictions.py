"""An observer's record of what Volcano evicts, from the condition that it sets on its victims."""

from scheduler_core.controllers.evictions import lost_hours
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.reporting.report import EvictionReport
from scheduler_core.state.cluster import ClusterState

_ONE_EVICTION_S = 10.0  # Volcano evicts pod by pod


class VolcanosEvictions:
    """Volcano does not say for whom it evicts, so no report does."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._recent: dict[str, tuple[float, str, list[Pod]]] = {}  # by group: when, queue, pods
        self._unreported: set[str] = set()

    def run(self, now: float) -> None:
        """Call at once, since a plain pod's group goes with it."""
        pods, self._state.evicted_by_volcano = self._state.evicted_by_volcano, []
        for pod in pods:
            group = self._state.groups.get(pod.group)
            queue = group.named_queue or group.spec.queue if group else ""
            self._recent.setdefault(pod.group, (now, queue, []))[2].append(pod)
            self._unreported.add(pod.group)

    def take_reports(self, now: float) -> dict[str, EvictionReport]:
        reports = [self._report(key) for key in sorted(self._unreported)]
        self._unreported.clear()
        self._recent = {k: v for k, v in self._recent.items() if now < v[0] + _ONE_EVICTION_S}
        return {report.key: report for report in reports}

    def _report(self, key: str) -> EvictionReport:
        at, queue, pods = self._recent[key]
        left = group.pods.values() if (group := self._state.groups.get(key)) else ()
        whole = not any(pod.standing is Standing.HOLDING and not pod.evicted_by for pod in left)
        nodes = {pod.key: pod.node for pod in pods}
        rule = EvictionRule(pods[0].evicted_by)
        return EvictionReport(
            pods[0].uid, at, rule, key, queue, whole, nodes, "", "", lost_hours(pods, at)
        )
