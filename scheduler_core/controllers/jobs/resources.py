"""Sends the objects that a Job's plugins need. They are not watched, so this remembers instead."""

import math
from functools import cache

from msgspec.structs import replace

from scheduler_core.controllers.jobs.own_pods import Pods
from scheduler_core.controllers.jobs.plugins import plugins_of
from scheduler_core.controllers.jobs.view import JobView
from scheduler_core.objects.job import ACTIVE, JobPhase
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.writes import Emit, Ensure

_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 600.0
_LONGEST_PAUSE_ON_A_NODE_S = 5.0  # a kubelet may be waiting for the Secret


class JobResources:
    """One Job's Service, ConfigMap, NetworkPolicy and Secret."""

    def __init__(self) -> None:
        self._sent_for: object = None
        self._secrets: list[Ensure] = []
        self._conflict_at: float | None = None  # when its Secret last turned out to exist
        self._pause = 0.0

    def note_refusal(self) -> None:
        self._sent_for = None

    def note_conflict(self, now: float) -> None:
        self._conflict_at = now
        self._pause = min(2 * self._pause or _FIRST_PAUSE_S, _LONGEST_PAUSE_S)

    def send(self, blueprint: JobView, pods: Pods, emit: Emit, now: float) -> float:
        """Send them after each change of spec or of leader. Returns when to call this again."""
        job = blueprint.job
        needed = job.status.phase in (*ACTIVE, JobPhase.RESTARTING)
        wanted_for = job.metadata.generation if needed else "nothing"
        if wanted_for != self._sent_for and (needed or self._sent_for is not None):
            writes = [
                replace(
                    each,
                    on_behalf_of=job.key,
                    absent=not needed,
                    late_fields=cache(each.late_fields),
                )
                for plugin in plugins_of(blueprint)
                for each in plugin.objects()
            ]
            self._secrets = [each for each in writes if needed and each.kind is Kind.SECRET]
            for each in writes:
                emit(each)
        self._sent_for = wanted_for
        return self._send_secrets_again(pods, emit, now)

    def _send_secrets_again(self, pods: Pods, emit: Emit, now: float) -> float:
        """A Secret that exists may be an earlier Job's. Only pods that run show that it stayed."""
        if self._conflict_at is None or not self._secrets:
            return math.inf
        present = pods.present()
        starting = [pod for pod in present if pod.phase == "Pending"]
        if present and not starting:
            return math.inf
        pause = self._pause
        if any(pod.node for pod in starting):
            pause = min(pause, _LONGEST_PAUSE_ON_A_NODE_S)
        if now < self._conflict_at + pause:
            return self._conflict_at + pause
        self._conflict_at = None
        for each in self._secrets:
            emit(each)
        return math.inf
