"""Routes changes to the controllers, and runs those that have something to do."""

import math
from collections.abc import Iterable

from scheduler_core.controllers import commands
from scheduler_core.controllers.device_claims import ClaimController
from scheduler_core.controllers.dispatch import RETRY_S, Dispatcher
from scheduler_core.controllers.evictions import EvictionController
from scheduler_core.controllers.hyper_nodes import HyperNodeController
from scheduler_core.controllers.jobs.controller import JobController
from scheduler_core.controllers.pod_groups import note_queue, retire, sync_automatic_group
from scheduler_core.controllers.queues import sync_queues
from scheduler_core.controllers.rollbacks import RollbackController
from scheduler_core.controllers.slice_binds import SliceBinder
from scheduler_core.controllers.volumes import start_bindings
from scheduler_core.controllers.workflows.controller import WorkflowController
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.changes import Change, CreateRefused, Gone, Listed, Put, SecretExists
from scheduler_core.objects.events import event
from scheduler_core.objects.job import Command, Job
from scheduler_core.objects.kinds import WORKFLOWS, Kind, Record
from scheduler_core.objects.workflows import Workflow
from scheduler_core.objects.workload import AUTOMATIC_PREFIX, Workload
from scheduler_core.objects.writes import Emit
from scheduler_core.reporting.report import Cause, JobReport
from scheduler_core.state.cluster import ClusterState


class Controllers:
    def __init__(self, state: ClusterState, emit: Emit) -> None:
        self._state = state
        self._dispatcher = Dispatcher(emit)
        self._commands: dict[str, Command] = {}
        self.workflows = WorkflowController(state, self._dispatcher)
        self.jobs = JobController(
            state, self._dispatcher, self._commands_for, self.workflows.has_recorded
        )
        self._touched: set[str] = set()  # groups that only the Job controller has looked at
        self.evictions = EvictionController(state, self._dispatcher)
        self._rollbacks = RollbackController(state, self._dispatcher)
        self._claims = ClaimController(state, self._dispatcher)
        self._slices = SliceBinder(state, self._dispatcher)
        self._hyper_nodes = HyperNodeController(state, self._dispatcher)
        self._owners: list[Workload] = []  # changed since the last run
        self._unfinished: set[str] = set()  # automatic groups that may need another try
        self._retry_at = math.inf
        self._queue_problems: dict[str, str] = {}

    @property
    def next_deadline(self) -> float:
        return min(self.jobs.next_deadline, self.workflows.next_deadline, self._retry_at)

    def observe(self, change: Change, now: float) -> None:
        """Call after the state has applied the change."""
        match change:
            case Put(kind, record):
                self._observe(kind, record.key, record)
            case Gone(kind, key):
                self._observe(kind, key, None)
            case Listed(kind, records):
                kept: dict[Kind, Iterable[str]] = {
                    Kind.JOB: self.jobs.tracked,
                    Kind.COMMAND: self._commands,
                    **{each: self.workflows.keys(each) for each in WORKFLOWS},
                }
                for key in set(kept.get(kind, ())) - {record.key for record in records}:
                    self._observe(kind, key, None)
                for record in records:
                    self._observe(kind, record.key, record)
            case CreateRefused(owner, message, task):
                self.jobs.refused(owner, message, task, now)
                self.workflows.refused(owner, message)
            case SecretExists(job):
                self.jobs.secret_exists(job, now)

    def run_jobs(self, now: float) -> None:
        """The part of `run` that is about Jobs and their workflows."""
        touched, self._state.touched = self._state.touched, set()
        self._touched |= touched
        self.workflows.run(now)
        self.jobs.touch_groups(touched)
        self.jobs.run(now)

    def run(self, policy: Policy, now: float, *, after_a_session: bool = True) -> None:
        self.run_jobs(now)
        touched, self._touched = self._touched, set()
        if now >= self._retry_at:
            touched, self._unfinished, self._retry_at = touched | self._unfinished, set(), math.inf
        self.evictions.run(policy, touched, now)
        self._rollbacks.run(now)
        # A gang has one session in which to start with the claims that an earlier leader wrote.
        if (after_a_session and self._claims.run(now)) or self._state.rolling_back:
            self._retry_at = min(self._retry_at, now + RETRY_S)
        self._retry_at = min(self._retry_at, self._slices.run(policy, now))
        for write in start_bindings(self._state):
            self._dispatcher.send(write, now)
        self._sync_automatic_groups(touched, now)
        for group in filter(None, map(self._state.groups.get, touched)):
            for write in note_queue(group, self._state.default_queue(group.namespace)):
                self._dispatcher.send(write, now)
        for command in self._commands.values():
            tracked = self.jobs.tracked.get(commands.job_key(command))
            if not (tracked and tracked.spec and commands.is_for(command, tracked.job)):
                self._retry_at = min(self._retry_at, now + RETRY_S)
                for write in commands.obey_or_drop(command, self._state.queues.by_name, now):
                    self._dispatcher.send(write, now)

    def resync(self) -> None:
        self.jobs.touch(self.jobs.tracked)
        self.workflows.resync()

    def publish(
        self, policy: Policy, causes: dict[str, Cause | None], now: float
    ) -> dict[str, JobReport | None]:
        for write in sync_queues(self._state.queues, policy.half_life, now):
            self._dispatcher.send(write, now)
        self._hyper_nodes.run(now)
        broken = [a for a in self._state.queues.by_name.values() if a.exists and a.problem]
        for queue in broken:
            if self._queue_problems.get(queue.name) != queue.problem:
                about = (Kind.QUEUE, queue.name, queue.spec.uid)
                self._dispatcher.emit(event(*about, "Invalid", queue.problem, now, warning=True))
        self._queue_problems = {queue.name: queue.problem for queue in broken}
        return self.jobs.publish(causes, now)

    def _observe(self, kind: Kind, key: str, record: Record | None) -> None:
        if kind is not Kind.CONFIG_MAP:  # a real cluster shows none of those that are written
            self._dispatcher.seen(kind, key)
        if kind is Kind.JOB:
            job = record if isinstance(record, Job) else None
            self.jobs.replace(key, job)
            self.workflows.replace_job(key, job)
        elif kind in WORKFLOWS:
            self.workflows.replace(kind, key, record if isinstance(record, Workflow) else None)
            self.jobs.touch(self.workflows.jobs_of(kind, key))  # one may wait to be deleted
        elif kind is Kind.COMMAND:
            old = self._commands.pop(key, None)
            if isinstance(record, Command):
                self._commands[key] = record
            self.jobs.touch(
                filter(None, (commands.job_key(c) for c in (old, self._commands.get(key)) if c))
            )
        elif kind is Kind.POD and record is None:
            self.jobs.touch(self.jobs.blocked)  # it may have had a name that one of them needs
        elif kind is Kind.RESOURCE_QUOTA:
            self.jobs.quota_changed(key.partition("/")[0])
        elif kind is Kind.PRIORITY_CLASS:
            self.jobs.follow_priorities()
        elif kind is Kind.CLAIM:
            self.jobs.touch(
                k for k, each in self.jobs.tracked.items() if each.spec and each.spec.volumes
            )
        elif isinstance(record, Workload):
            self._owners.append(record)

    def _commands_for(self, job: Job) -> list[Command]:
        own = (command for command in self._commands.values() if commands.is_for(command, job))
        return sorted(own, key=lambda command: (command.created, command.key))

    def _sync_automatic_groups(self, touched: set[str], now: float) -> None:
        groups, owners, self._owners = self._state.groups, self._owners, []
        for owner in owners:
            key = owner.automatic_group
            touched.add(key)
            for write in retire(owner, groups.get(key)):
                self._dispatcher.send(write, now)
        for key in sorted(
            key for key in touched if f"/{AUTOMATIC_PREFIX}" in key and key in groups
        ):
            writes = list(sync_automatic_group(groups[key], self._state.workloads.by_kind, now))
            if writes or not groups[key].exists:
                self._unfinished.add(key)
                self._retry_at = min(self._retry_at, now + RETRY_S)
            for write in writes:
                self._dispatcher.send(write, now)
