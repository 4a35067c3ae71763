"""Tells the cluster how each group stands: its status, its pods' conditions, and events.

Only what differs from what the cluster shows, or has already been sent, is written.
"""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from scheduler_core.framework.request import PodSetCounts
from scheduler_core.objects.events import LONGEST_MESSAGE, deferred_queue_edit, event, pod_event
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.pod_group import GroupCondition, GroupStatus, Phase, PodGroup
from scheduler_core.objects.queue import DEFAULT
from scheduler_core.objects.times import to_seconds, to_timestamp
from scheduler_core.objects.wire import Json
from scheduler_core.objects.workload import AUTOMATIC_PREFIX
from scheduler_core.objects.writes import SetStatus, Write, WritePriority
from scheduler_core.reporting.report import Cause, Code
from scheduler_core.state.groups import Group

# Volcano's own strings, which operators match on.
_UNSCHEDULABLE, _NOT_ENOUGH = "Unschedulable", "NotEnoughResources"
_SCHEDULED, _READY = "Scheduled", "tasks in gang are ready to be scheduled"

Said = tuple[str, str]  # the reason and message of a pod's condition
Limited = tuple[
    PodSetCounts, Said
]  # the pods that more nodes would start, and what the others are told


class _Told(NamedTuple):
    """A condition that was sent to a version of a pod, and that the pod does not show yet."""

    version: str
    said: Said
    nominated: str


class StatusWriter:
    def __init__(self) -> None:
        # What was sent, and the version of the object that it was sent against.
        self._sent: WeakKeyDictionary[Group, tuple[PodGroup, GroupStatus]] = WeakKeyDictionary()
        self._announced: WeakKeyDictionary[Group, GroupCondition] = WeakKeyDictionary()
        self._deferred: WeakKeyDictionary[Group, str] = WeakKeyDictionary()
        self._told: WeakKeyDictionary[Group, dict[str, _Told]] = WeakKeyDictionary()

    def admission(self, group: Group) -> Iterator[Write]:
        """An operator makes no pods until it sees Inqueue, so this cannot wait for a report."""
        if group.exists and not group.has_pods and group.spec.phase is not Phase.INQUEUE:
            status, uid = {"phase": Phase.INQUEUE.value}, {"uid": group.spec.uid}
            yield SetStatus(Kind.POD_GROUP, group.key, status, uid, WritePriority.BLOCKING)

    def sync(
        self, group: Group, cause: Cause | None, limited: Limited | None, now: float
    ) -> Iterator[Write]:
        if group.binding:
            return  # Running would be untrue until the binds land, and each brings us back here
        if group.restarting:
            return  # its pods are about to go, and it may too
        if group.exists:
            yield from self._group_status(group, cause, now)
            yield from self._queue_edit(group, now)
        if cause and (group.exists or AUTOMATIC_PREFIX not in group.key):
            yield from self._pod_conditions(group, cause, limited, now)

    def _group_status(self, group: Group, cause: Cause | None, now: float) -> Iterator[Write]:
        seen = group.spec.status
        status = GroupStatus(
            phase=group.phase.value,
            running=group.running,
            succeeded=group.counts[Standing.SUCCEEDED],
            failed=group.counts[Standing.FAILED],
            conditions=_conditions(seen.conditions, news := _news(group, cause)),
        )
        against, sent = self._sent.get(group, (None, seen))
        if status == (sent if against is group.spec else seen):
            return
        self._sent[group] = group.spec, status
        yield SetStatus(Kind.POD_GROUP, group.key, _to_json(status, now), {"uid": group.spec.uid})
        if news and news in status.conditions and self._announced.get(group) != news:
            self._announced[group] = news
            message, bad = news.message or "pod group is ready", news.type != _SCHEDULED
            yield event(
                Kind.POD_GROUP, group.key, group.spec.uid, news.type, message, now, warning=bad
            )

    def _queue_edit(self, group: Group, now: float) -> Iterator[Write]:
        named, charged = group.named_queue, group.spec.queue
        # One that names the default queue may have been sent to its namespace's.
        if named not in (charged, DEFAULT) and self._deferred.get(group) != named:
            self._deferred[group] = named
            about = Kind.POD_GROUP, group.key, group.spec.uid
            yield event(*about, *deferred_queue_edit(charged, named), now, warning=True)

    def _pod_conditions(
        self, group: Group, cause: Cause, limited: Limited | None, now: float
    ) -> Iterator[Write]:
        before = self._told.get(group, {})
        told = self._told[group] = {}
        for pod, said in _conditions_of_pods(group, cause, limited):
            if pod.unscheduled != said or pod.nominated != pod.pipelined:
                told[pod.key] = _Told(pod.version, said, pod.pipelined)
                last = before.get(pod.key)
                if last != told[pod.key]:
                    yield _pod_status(pod, said, now)
                if said not in (pod.unscheduled, last and last.said):
                    yield pod_event(
                        pod.key, pod.uid, "FailedScheduling", said[1], now, warning=True
                    )


def _conditions_of_pods(
    group: Group, cause: Cause, limited: Limited | None
) -> Iterator[tuple[Pod, Said]]:
    # Autoscalers buy nodes for the reason Unschedulable, and for no other.
    reason = _UNSCHEDULABLE if cause.more_nodes_would_help else cause.code.value
    said = (reason, cause.condition[:LONGEST_MESSAGE])
    counts, beyond = limited or ({}, said)
    for pod_set, pods in group.waiting.items():
        within = counts.get(pod_set, 0)
        for position, pod in enumerate(pods):
            yield pod, said if position < within else beyond
    if group.pipelined:
        yield from ((p, said) for p in group.pods.values() if p.standing is Standing.PIPELINED)


def _pod_status(pod: Pod, said: Said, now: float) -> Write:
    condition = {"type": "PodScheduled", "status": "False", "reason": said[0], "message": said[1]}
    status: Json = {"conditions": [condition | {"lastTransitionTime": to_timestamp(now)}]}
    # Conditional: landing after a bind, it would overwrite PodScheduled=True.
    version = {"resourceVersion": pod.version}
    if pod.nominated == pod.pipelined:
        return SetStatus(Kind.POD, pod.key, status, version)
    # This is how a nomination outlives a restart, so evictions wait for it.
    status = status | {"nominatedNodeName": pod.pipelined or None}
    return SetStatus(Kind.POD, pod.key, status, version, WritePriority.BLOCKING)


def _news(group: Group, cause: Cause | None) -> GroupCondition | None:
    """The one of our two conditions that is true now."""
    if not group.below_minimum:
        return GroupCondition(_SCHEDULED, "True", _READY)
    # A Job's controller is about to create the pods, so that is no news.
    if cause and not (group.templates and cause.code in (Code.NOT_ENOUGH_PODS, Code.DEPENDS_ON)):
        return GroupCondition(
            _UNSCHEDULABLE, "True", _NOT_ENOUGH, cause.condition[:LONGEST_MESSAGE]
        )
    return None


def _conditions(
    seen: tuple[GroupCondition, ...], news: GroupCondition | None
) -> tuple[GroupCondition, ...]:
    """A condition that changes loses its time, which is filled in as it is written."""
    if news is None:
        return seen
    others = [
        GroupCondition(each.type, "False", each.reason)
        if each.type in (_SCHEDULED, _UNSCHEDULABLE) and each.status != "False"
        else each
        for each in seen
        if each.type != news.type
    ]
    same = (c for c in seen if (c.type, c.status, c.message) == (news.type, "True", news.message))
    return (*others, next(same, news))


def _to_json(status: GroupStatus, now: float) -> Json:
    return {
        "phase": status.phase,
        "running": status.running or None,
        "succeeded": status.succeeded or None,
        "failed": status.failed or None,
        "conditions": [
            {
                "type": each.type,
                "status": each.status,
                "reason": each.reason,
                "message": each.message,
                "lastTransitionTime": to_timestamp(to_seconds(each.last_transition_time) or now),
            }
            for each in status.conditions
        ],
    }
