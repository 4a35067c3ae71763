"""Carries eviction plans out, and records what came of them."""

from collections.abc import Iterable

import msgspec

from scheduler_core.controllers.dispatch import Dispatcher
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.amounts import Numbers, Tally, add, to_numbers, without_pods
from scheduler_core.objects.events import event
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import EVICTED_KEY, EvictionRule
from scheduler_core.objects.units import count
from scheduler_core.objects.writes import Evict, Patch
from scheduler_core.reporting.report import EvictionReport
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import PATIENCE_S, EvictionPlan, GroupEviction


class EvictionController:
    def __init__(self, state: ClusterState, dispatcher: Dispatcher) -> None:
        self._state = state
        self._dispatcher = dispatcher
        self._unreported: dict[str, EvictionReport] = {}

    def run(self, policy: Policy, touched: Iterable[str], now: float) -> None:
        state = self._state
        losers = (
            v.group for each in state.eviction_plans if not each.on_record for v in each.evictions
        )
        for group in filter(None, map(state.groups.get, (*touched, *losers))):
            if _lacks_its_note(group):
                text = msgspec.json.encode(group.evicted).decode()
                note = {EVICTED_KEY: text if group.evicted.times else None}
                patch = {"metadata": {"uid": group.spec.uid, "annotations": note}}
                self._dispatcher.send(Patch(Kind.POD_GROUP, group.key, patch), now)
        for plan in list(state.eviction_plans):
            if not plan.on_record and self._is_on_record(plan):
                plan.on_record, plan.until = True, now + PATIENCE_S
                for eviction in plan.evictions:  # those that went by themselves are not our doing
                    eviction.pending = [
                        pod for pod in eviction.pending if self._state.still_runs(pod)
                    ]
            if plan.on_record:
                for eviction in plan.evictions:
                    self._carry_out(plan, eviction, bool(policy.guards(plan.rule)[1]), now)
                plan.evictions = [each for each in plan.evictions if each.pending]
                if not plan.evictions:
                    state.eviction_plans.remove(plan)

    def take_reports(self) -> dict[str, EvictionReport]:
        reports, self._unreported = self._unreported, {}
        return reports

    def _is_on_record(self, plan: EvictionPlan) -> bool:
        """The cluster shows all that a new leader would need to go on from here."""
        pods, groups = self._state.pods, self._state.groups
        assignments = plan.nomination.assignments if plan.nomination else ()
        pipelined = ((pods.get(pod.key), node) for pod, node in assignments)
        losers = filter(None, (groups.get(eviction.group) for eviction in plan.evictions))
        nominated = all(pod.nominated == node for pod, node in pipelined if pod)
        return nominated and not any(map(_lacks_its_note, losers))

    def _carry_out(
        self, plan: EvictionPlan, eviction: GroupEviction, budgets: bool, now: float
    ) -> None:
        why, was_begun = _why(plan), bool(eviction.done)
        if gone := [pod for pod in eviction.pending if not self._state.still_runs(pod)]:
            eviction.pending = [pod for pod in eviction.pending if self._state.still_runs(pod)]
            eviction.done += filter(self._was_deleted, gone)
            plan.until = now + PATIENCE_S
        if gone and eviction.done:
            report = _report(plan, eviction)
            self._unreported[report.key] = report
            if not was_begun:
                pods = count(len(eviction.done) + len(eviction.pending), "pod")
                what = (
                    f"The whole gang of {pods}" if eviction.whole else f"{pods} above its minimum"
                )
                about = Kind.POD_GROUP, eviction.group, eviction.uid, "Evict"
                self._dispatcher.emit(event(*about, f"{what}: evicted {why}.", now, warning=True))
        if eviction.must_finish or not plan.called_off:
            for pod in eviction.pending:
                self._dispatcher.send(Evict(pod.key, pod.uid, f"Evicted {why}.", budgets), now)

    def _was_deleted(self, victim: Pod) -> bool:
        pod = self._state.pods.get(victim.key)
        return not pod or pod.uid != victim.uid or pod.deleting


def _lacks_its_note(group: Group) -> bool:
    return group.exists and group.evicted != group.spec.evicted


def _why(plan: EvictionPlan) -> str:
    """It names the other queue and never its job, which is that team's business."""
    queue = f"queue {plan.for_queue}" if plan.for_queue else "another queue"
    if plan.rule is EvictionRule.RECLAIM:
        return f"by reclaim, to give {queue} back its deserved share"
    return f"by preempt, for a job that goes ahead of it in {queue}"


def lost_hours(victims: Iterable[Pod], at: float) -> Numbers:
    """What they had run for, times their requests."""
    seconds: Tally = {}
    for pod in victims:
        add(seconds, without_pods(pod.shape.requests), max(int(at - pod.placed_at), 0))
    return {name: amount / 3600 for name, amount in to_numbers(seconds).items()}


def _report(plan: EvictionPlan, eviction: GroupEviction) -> EvictionReport:
    return EvictionReport(
        key=eviction.done[0].uid,
        at=plan.decided,
        rule=plan.rule,
        group=eviction.group,
        queue=eviction.queue,
        whole=eviction.whole,
        pods={pod.key: pod.node for pod in eviction.done},
        for_group=plan.for_group,
        for_queue=plan.for_queue,
        lost_hours=lost_hours(eviction.done, plan.decided),
    )
