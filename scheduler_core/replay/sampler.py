"""Each queue's allocated and deserved at even steps, which widen as the replay goes on."""

from collections import Counter

from scheduler_core.objects.quantity import to_number
from scheduler_core.objects.queue import ROOT
from scheduler_core.replay.results import Curves
from scheduler_core.replay.scenario import Scenario
from scheduler_core.scheduler import Scheduler

MOST_CURVES = 60
_MOST_SAMPLES = 800


class Sampler:
    def __init__(self, scenario: Scenario) -> None:
        busiest = Counter(job.queue for job in scenario.jobs).most_common(MOST_CURVES)
        self.curves = {name: Curves() for name in (ROOT, *sorted(dict(busiest)))}
        self.moments: list[float] = []
        self.next = scenario.jobs[0].submit
        self._resource = scenario.resource
        self._step = max((scenario.jobs[-1].submit - self.next) / _MOST_SAMPLES, 1.0)

    def sample(self, scheduler: Scheduler) -> None:
        deserved, name = scheduler.look(self.next).deserved, self._resource
        for queue_name, curves in self.curves.items():
            queue = scheduler.state.queues.by_name[queue_name]
            curves.allocated.append(to_number(name, queue.totals.allocated.get(name, 0)))
            curves.deserved.append(round(to_number(name, deserved.get(queue, {}).get(name, 0)), 2))
        self.moments.append(self.next)
        if len(self.moments) > _MOST_SAMPLES:
            self._step *= 2
            lines = (
                line for each in self.curves.values() for line in (each.allocated, each.deserved)
            )
            for line in (self.moments, *lines):
                del line[1::2]
        self.next = self.moments[-1] + self._step
