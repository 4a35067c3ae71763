"""How fast a Job asks for pods once the cluster has refused one, as a quota or a webhook does."""

import math
from dataclasses import dataclass

from scheduler_core.admission.job_spec import JobSpec
from scheduler_core.controllers.dispatch import RETRY_S
from scheduler_core.controllers.jobs.own_pods import Pods

PODS_AT_A_TIME = 500  # so that a huge Job neither fills memory nor delays the others
_LONGEST_PAUSE_S = 300.0


@dataclass
class _Refusal:
    message: str
    at: float
    pause: float
    pods: int | None = None  # that the task had at the end of the pause
    has_grown: bool = False  # since then


class Pacing:
    """After a refusal a task pauses, each time for twice as long, and then tries with one pod.

    Each pod that is accepted allows one more at a time, as in Kubernetes' slow start.
    """

    def __init__(self) -> None:
        self._refusals: dict[str, _Refusal] = {}  # by task

    @property
    def refusal(self) -> str:
        """What the cluster said, unless it has accepted a pod of that task since."""
        return next((each.message for each in self._refusals.values() if not each.has_grown), "")

    def note_refusal(self, task: str, message: str, now: float) -> None:
        last = self._refusals.get(task)
        if last and now < last.at + last.pause:
            return  # the first refusal speaks for the whole batch
        pause = 2 * last.pause if last and not last.has_grown else RETRY_S
        self._refusals[task] = _Refusal(message, now, min(pause, _LONGEST_PAUSE_S))

    def hurry(self) -> None:
        """Cut the pauses short, since a quota has changed."""
        for each in self._refusals.values():
            each.pause = RETRY_S

    def allowances(self, spec: JobSpec, pods: Pods, now: float) -> dict[str, int]:
        """How many pods may be on their way, for each task that has been refused."""
        allowed = {}
        for name, refusal in list(self._refusals.items()):
            if name not in spec.tasks or len(pods.current[name]) >= spec.tasks[name].replicas:
                del self._refusals[name]
            elif now < refusal.at + refusal.pause:
                allowed[name] = 0
            else:
                present = len(pods.current[name])
                refusal.pods = present if refusal.pods is None else min(refusal.pods, present)
                refusal.has_grown |= present > refusal.pods
                allowed[name] = 1 + present - refusal.pods
        return allowed

    def next_try(self, now: float) -> float:
        ends = (each.at + each.pause for each in self._refusals.values())
        return min((end for end in ends if end > now), default=math.inf)
