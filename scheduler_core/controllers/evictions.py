"""Carries sentences out, and records what came of them."""

from collections.abc import Iterable

import msgspec

from scheduler_core.controllers.dispatch import Dispatcher
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.amounts import Numbers, Tally, add, to_numbers, without_pods
from scheduler_core.objects.events import event
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import EVICTED_KEY, Rule
from scheduler_core.objects.units import count
from scheduler_core.objects.writes import Evict, Patch
from scheduler_core.reporting.report import EvictionReport
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import PATIENCE_S, Sentence, Verdict


class EvictionController:
    def __init__(self, state: ClusterState, dispatcher: Dispatcher) -> None:
        self._state = state
        self._dispatcher = dispatcher
        self._unreported: dict[str, EvictionReport] = {}

    def run(self, policy: Policy, touched: Iterable[str], now: float) -> None:
        state = self._state
        losers = (v.group for each in state.sentences if not each.on_record for v in each.verdicts)
        for group in filter(None, map(state.groups.get, (*touched, *losers))):
            if _lacks_its_note(group):
                text = msgspec.json.encode(group.evicted).decode()
                note = {EVICTED_KEY: text if group.evicted.times else None}
                patch = {"metadata": {"uid": group.spec.uid, "annotations": note}}
                self._dispatcher.send(Patch(Kind.POD_GROUP, group.key, patch), now)
        for sentence in list(state.sentences):
            if not sentence.on_record and self._is_on_record(sentence):
                sentence.on_record, sentence.until = True, now + PATIENCE_S
                for verdict in sentence.verdicts:  # those that went by themselves are not our doing
                    verdict.pending = [
                        pod for pod in verdict.pending if self._state.still_runs(pod)
                    ]
            if sentence.on_record:
                for verdict in sentence.verdicts:
                    self._carry_out(sentence, verdict, bool(policy.guards(sentence.rule)[1]), now)
                sentence.verdicts = [each for each in sentence.verdicts if each.pending]
                if not sentence.verdicts:
                    state.sentences.remove(sentence)

    def take_reports(self) -> dict[str, EvictionReport]:
        reports, self._unreported = self._unreported, {}
        return reports

    def _is_on_record(self, sentence: Sentence) -> bool:
        """The cluster shows all that a new leader would need to go on from here."""
        pods, groups = self._state.pods, self._state.groups
        steps = sentence.promise.steps if sentence.promise else ()
        promised = ((pods.get(pod.key), node) for pod, node in steps)
        losers = filter(None, (groups.get(verdict.group) for verdict in sentence.verdicts))
        nominated = all(pod.nominated == node for pod, node in promised if pod)
        return nominated and not any(map(_lacks_its_note, losers))

    def _carry_out(self, sentence: Sentence, verdict: Verdict, budgets: bool, now: float) -> None:
        why, was_begun = _why(sentence), bool(verdict.done)
        if gone := [pod for pod in verdict.pending if not self._state.still_runs(pod)]:
            verdict.pending = [pod for pod in verdict.pending if self._state.still_runs(pod)]
            verdict.done += filter(self._was_deleted, gone)
            sentence.until = now + PATIENCE_S
        if gone and verdict.done:
            report = _report(sentence, verdict)
            self._unreported[report.key] = report
            if not was_begun:
                pods = count(len(verdict.done) + len(verdict.pending), "pod")
                what = f"The whole gang of {pods}" if verdict.whole else f"{pods} above its minimum"
                about = Kind.POD_GROUP, verdict.group, verdict.uid, "Evict"
                self._dispatcher.emit(event(*about, f"{what}: evicted {why}.", now, warning=True))
        for pod in verdict.pending if verdict.must_finish or not sentence.called_off else ():
            self._dispatcher.send(Evict(pod.key, pod.uid, f"Evicted {why}.", budgets), now)

    def _was_deleted(self, victim: Pod) -> bool:
        pod = self._state.pods.get(victim.key)
        return not pod or pod.uid != victim.uid or pod.deleting


def _lacks_its_note(group: Group) -> bool:
    return group.exists and group.evicted != group.spec.evicted


def _why(sentence: Sentence) -> str:
    """It names the other queue and never its job, which is that team's business."""
    queue = f"queue {sentence.for_queue}" if sentence.for_queue else "another queue"
    if sentence.rule is Rule.RECLAIM:
        return f"by reclaim, to give {queue} back its deserved share"
    return f"by preempt, for a job that goes ahead of it in {queue}"


def lost_hours(victims: Iterable[Pod], at: float) -> Numbers:
    """What they had run for, times their requests."""
    seconds: Tally = {}
    for pod in victims:
        add(seconds, without_pods(pod.shape.requests), max(int(at - pod.placed_at), 0))
    return {name: amount / 3600 for name, amount in to_numbers(seconds).items()}


def _report(sentence: Sentence, verdict: Verdict) -> EvictionReport:
    return EvictionReport(
        key=verdict.done[0].uid,
        at=sentence.decided,
        rule=sentence.rule,
        group=verdict.group,
        queue=verdict.queue,
        whole=verdict.whole,
        pods={pod.key: pod.node for pod in verdict.done},
        for_group=sentence.for_group,
        for_queue=sentence.for_queue,
        lost_hours=lost_hours(verdict.done, sentence.decided),
    )
