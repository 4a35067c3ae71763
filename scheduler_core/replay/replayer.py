"""Plays the cluster's part, with records in place of JSON, and jumps from event to event.

A bind lands at once. An evicted job goes at once, and starts over.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from scheduler_core.framework.policy import Policy
from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.objects.changes import Gone, Listed, Put
from scheduler_core.objects.hyper_node import HyperNode
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import SCHEDULER_NAME, Pod
from scheduler_core.objects.pod_group import PodGroup, PriorityClass
from scheduler_core.objects.quantity import to_number
from scheduler_core.objects.quotas import OWNER_LABEL
from scheduler_core.objects.topology import SOFT, NetworkTopology
from scheduler_core.objects.writes import Write
from scheduler_core.replay.closeness import ClosenessCounter
from scheduler_core.replay.results import JobResult, Result, summaries, summary
from scheduler_core.replay.sampler import Sampler
from scheduler_core.replay.scenario import Job, Parts, Scenario
from scheduler_core.reporting.causes import Explainer
from scheduler_core.scheduler import Scheduler
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.gpu_models import OTHER

_STEPS_A_REPORT = 200
_MOST_ROUNDS = 1000
_LAST_CHANCE_S = 86400.0
_LONGEST_PERIOD_S = 92 * 86400.0  # of a budget


def replay(
    scenario: Scenario, policy: Policy, progress: Callable[[float], None] = lambda _: None
) -> Result:
    """`scenario` must have a job. `progress` is told the part that is done."""
    return _Replayer(scenario, policy).play(progress)


class _Replayer:
    def __init__(self, scenario: Scenario, policy: Policy) -> None:
        self._scenario = scenario
        self._binds: list[Write] = []
        self._state = ClusterState()
        self._scheduler = Scheduler(policy, self._binds.append, self._state)
        self._now = self._last_end = scenario.jobs[0].submit
        self._results: list[JobResult] = []
        self._totals: dict[Parts, Amounts] = {}
        self._running: dict[int, float] = {}  # since when
        self._evicted_at: dict[int, float] = {}  # of those that have yet to start again
        self._ends: list[tuple[float, int, float]] = []
        self._finished = self._evictions = 0
        self._models = _models_by_node(scenario)
        classes = [PriorityClass(str(p), value=p) for p in {job.priority for job in scenario.jobs}]
        self._state.apply(Listed(Kind.PRIORITY_CLASS, classes), self._now)
        self._state.apply(Listed(Kind.NODE, scenario.nodes), self._now)
        self._state.apply(Listed(Kind.QUEUE, scenario.queues), self._now)
        for each in scenario.network:
            kind = Kind.HYPER_NODE if isinstance(each, HyperNode) else Kind.CONFIG_MAP
            self._state.apply(Put(kind, each), self._now)
        self._closeness = ClosenessCounter(self._state.nodes, policy) if scenario.network else None

    def play(self, progress: Callable[[float], None]) -> Result:
        jobs, results, ends = self._scenario.jobs, self._results, self._ends
        sampler, steps = Sampler(self._scenario), 0
        while (now := self._next_moment()) < math.inf:
            while sampler.next < now:
                sampler.sample(self._scheduler)
            self._now = now
            while ends and ends[0][0] <= now:
                self._finish(*heapq.heappop(ends)[1:])
            while len(results) < len(jobs) and jobs[len(results)].submit <= now:
                self._submit(len(results))
            self._come_to_rest()
            if (steps := steps + 1) % _STEPS_A_REPORT == 0:
                self._state.forget_unreported(math.inf)
                progress((len(results) + self._finished) / len(jobs) / 2)
        sampler.sample(self._scheduler)
        progress(1.0)
        return self._result(sampler)

    def _next_moment(self) -> float:
        jobs, submitted = self._scenario.jobs, len(self._results)
        arrival = jobs[submitted].submit if submitted < len(jobs) else math.inf
        event = min(arrival, self._ends[0][0] if self._ends else math.inf)
        timer = self._scheduler.next_deadline
        if timer >= event or not self._one_could_start():
            return event
        # Those that wait in an empty cluster get the time to become overdue, and no more.
        patience = self._scheduler.policy.gather_after + _LAST_CHANCE_S
        if any(queue.stopped_resources for queue in self._state.queues.budgeted):
            patience += _LONGEST_PERIOD_S
        hopeless = event == math.inf and timer > max(jobs[-1].submit, self._last_end) + patience
        return math.inf if hopeless else timer

    def _one_could_start(self) -> bool:
        session = self._scheduler.look(self._now)
        waiting = (each.head for queue in session.leaves for each in queue.classes.values())
        return any(session.is_within_ceiling(group) for group in waiting)

    def _come_to_rest(self) -> None:
        for _ in range(_MOST_ROUNDS):
            if not self._scheduler.decide(self._now):
                return
            self._start_the_bound()
            self._restart_the_evicted()
        raise RuntimeError(f"the cluster did not come to rest in {_MOST_ROUNDS} sessions")

    def _submit(self, number: int) -> None:
        job, name = self._scenario.jobs[number], self._key(number)
        total, pods = self._total(job), sum(pods for _, pods in job.parts)
        resource = self._scenario.resource
        self._results.append(JobResult(job.queue, to_number(resource, total.get(resource, 0))))
        group = PodGroup(
            key=name,
            uid=name,
            queue=job.queue,
            created=job.submit,
            min_member=pods,
            min_resources=total,
            priority_class=str(job.priority),
            labels={OWNER_LABEL: job.owner} if job.owner else {},
            topology=self._topology(job),
        )
        self._state.apply(Put(Kind.POD_GROUP, group), self._now)
        self._create_pods(number)

    def _topology(self, job: Job) -> NetworkTopology | None:
        if self._scenario.topology == "hard" and self._closeness:
            return NetworkTopology(self._closeness.ideal_tier(job.parts))
        return SOFT if self._scenario.topology else job.topology

    def _create_pods(self, number: int) -> None:
        job, group = self._scenario.jobs[number], self._key(number)
        for index, shape in enumerate(shape for shape, pods in job.parts for _ in range(pods)):
            key = f"{group}-{index}"
            pod = Pod(
                key,
                key,
                shape,
                created=self._now,
                group=group,
                index=index,
                scheduler=SCHEDULER_NAME,
                deadline=job.estimate,
                run_time=job.estimate,
            )
            self._state.apply(Put(Kind.POD, pod), self._now)

    def _start_the_bound(self) -> None:
        state, now = self._state, self._now
        for bind in self._binds:
            if (pod := state.pods[bind.key]).doomed:
                continue
            state.apply(Put(Kind.POD, replace(pod, assumed=False, phase="Running")), now)
            group, number = state.groups[pod.group], _number(pod.group)
            if number not in self._running and not group.below_minimum:
                job, result = self._scenario.jobs[number], self._results[number]
                if self._closeness and result.wait is None and len(group.pods) > 1:
                    nodes = [each.node for each in group.pods.values() if each.node]
                    self._closeness.count(job.parts, nodes, result.size * job.duration / 3600)
                result.wait = now - job.submit if result.wait is None else result.wait
                result.not_running += now - self._evicted_at.pop(number, job.submit)
                if self._models and result.size:
                    models = {self._models.get(each.node) for each in group.pods.values()} - {None}
                    result.model = str(models.pop()) if len(models) == 1 else "mixed"
                self._running[number] = now
                heapq.heappush(self._ends, (now + job.duration, number, now))
        self._binds.clear()

    def _restart_the_evicted(self) -> None:
        self._state.eviction_plans.clear()
        self._state.rolling_back.clear()
        for number in sorted({_number(pod.group) for pod in self._state.leaving.values()}):
            if (since := self._running.pop(number, None)) is not None:
                result, self._evicted_at[number] = self._results[number], self._now
                result.lost_hours += (self._now - since) * result.size / 3600
            self._evictions += 1
            self._delete_pods(number)
            self._create_pods(number)

    def _finish(self, number: int, since: float) -> None:
        if self._running.get(number) == since:  # or it has been evicted meanwhile
            del self._running[number]
            self._finished, self._last_end = self._finished + 1, self._now
            result = self._results[number]
            result.hours = result.size * self._scenario.jobs[number].duration / 3600
            self._delete_pods(number)
            self._state.apply(Gone(Kind.POD_GROUP, self._key(number)), self._now)

    def _delete_pods(self, number: int) -> None:
        for key in list(self._state.groups[self._key(number)].pods):
            self._state.apply(Gone(Kind.POD, key), self._now)

    def _total(self, job: Job) -> Amounts:
        if job.parts not in self._totals:
            total: Tally = {}
            for shape, pods in job.parts:
                add(total, shape.requests, pods)
            self._totals[job.parts] = total
        return self._totals[job.parts]

    def _result(self, sampler: Sampler) -> Result:
        session, results, resource = (
            self._scheduler.look(self._now),
            self._results,
            self._scenario.resource,
        )
        explainer, never = Explainer(session, NodeReservations(session)), Counter[str]()
        for queue in self._state.queues.by_name.values():
            for equivalence_class in queue.classes.values():
                cause = explainer.cause(equivalence_class.head)
                never[cause.summary if cause else "No action starts it."] += len(
                    equivalence_class.members
                )
        overall, capacity = (
            summary(results),
            to_number(resource, session.limits.total.get(resource, 0)),
        )
        offered = capacity * (self._last_end - self._scenario.jobs[0].submit) / 3600
        by_size = summaries((result.size, result) for result in results)
        return Result(
            resource,
            capacity,
            overall,
            dict(sorted(summaries((result.queue, result) for result in results).items())),
            {f"{size:g}": by_size[size] for size in sorted(by_size)},
            (overall.hours + overall.lost_hours) / offered if offered else 0.0,
            self._evictions,
            overall.lost_hours,
            dict(never.most_common()),
            sampler.moments,
            sampler.curves,
            dict(sorted(summaries((each.model, each) for each in results if each.model).items())),
            self._closeness.result() if self._closeness else None,
        )

    def _key(self, number: int) -> str:
        """Padded, so that a namespace's jobs of one instant go in their order."""
        return f"{self._scenario.jobs[number].namespace}/{number:08}"


def _models_by_node(scenario: Scenario) -> dict[str, str]:
    """Empty unless a node has the label."""
    nodes = (node for node in scenario.nodes if scenario.resource in node.allocatable)
    models = {node.key: node.labels.get(scenario.model_label) or OTHER for node in nodes}
    return {} if set(models.values()) == {OTHER} else models


def _number(key: str) -> int:
    return int(key.partition("/")[2])
