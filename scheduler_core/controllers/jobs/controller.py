"""Keeps track of every Job, and syncs those whose surroundings have changed."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from functools import cache, partial

import msgspec
from msgspec.structs import replace

from scheduler_core.admission.job_spec import JOB_COMMANDS, Action, JobSpec
from scheduler_core.admission.jobs import review_job
from scheduler_core.admission.schema import Findings
from scheduler_core.controllers.dispatch import RETRY_S, Dispatcher
from scheduler_core.controllers.jobs import lifecycle
from scheduler_core.controllers.jobs.claims import naming_patch
from scheduler_core.controllers.jobs.last_valid import last_valid_spec, to_note
from scheduler_core.controllers.jobs.minimums import next_group, outline_of, work_out
from scheduler_core.controllers.jobs.own_pods import Pods
from scheduler_core.controllers.jobs.pacing import Pacing
from scheduler_core.controllers.jobs.sync import JobContext, SyncResult, sync_job
from scheduler_core.controllers.jobs.tracked import Tracked
from scheduler_core.controllers.jobs.view import JobView
from scheduler_core.objects.events import LONGEST_MESSAGE, deferred_queue_edit, event
from scheduler_core.objects.job import ACTIVE, FINAL, Command, Job, JobPhase, JobStatus
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.queue import DEFAULT
from scheduler_core.objects.wire import difference
from scheduler_core.objects.workload import held_by
from scheduler_core.objects.writes import Create, SetStatus, WritePriority
from scheduler_core.reporting.report import OBSTACLES, Cause, Code, JobReport
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_summaries import PodSummaries

_NAME_AGAIN_S = 60.0


class JobController:
    def __init__(
        self,
        state: ClusterState,
        dispatcher: Dispatcher,
        commands_for: Callable[[Job], list[Command]],
        may_delete: Callable[[Job], bool],
    ) -> None:
        self.tracked: dict[str, Tracked] = {}
        self._state = state
        self._dispatcher = dispatcher
        self._commands_for = commands_for
        self._may_delete = may_delete
        self._by_group: dict[str, str] = {}
        self._own_pods = PodSummaries[Pods]()
        self._dirty: set[str] = set()
        self._unreported: set[str] = set()
        self.blocked: set[str] = set()  # Jobs whose pods could not be created
        self._wake: dict[str, float] = {}
        self.next_deadline = math.inf

    def replace(self, key: str, job: Job | None) -> None:
        old = self.tracked.get(key)
        if old and (job is None or job.metadata.uid != old.job.metadata.uid):
            self._give_up_place(old)
            self._state.set_job_templates(old.job.metadata.uid, old.group_keys, None)
            for group_key in self.tracked.pop(key).group_keys:
                self._by_group.pop(group_key, None)
            old = None
        self.touch([key])
        if job:
            tracked = self.tracked[key] = old or Tracked(job, job.status)
            before, tracked.job = tracked.job, job
            self._by_group |= dict.fromkeys(tracked.group_keys, key)
            if not old or _reviewed(before) != _reviewed(job):
                tracked.pacing = Pacing()
                self._review(tracked)

    def follow_priorities(self) -> None:
        """Review the Jobs whose pods would now have another priority."""
        priority_of = cache(self._state.priority_of)
        for key, tracked in self.tracked.items():
            if not tracked.minimums or tracked.job.status.phase in FINAL:
                continue
            samples = tracked.minimums.samples
            if any(
                priority_of(task.template["spec"].get("priorityClassName", ""))
                != samples[name].priority
                for name, task in (tracked.spec.tasks.items() if tracked.spec else ())
            ):
                self._review(tracked)
                self.touch([key])

    def touch(self, keys: Iterable[str]) -> None:
        self._dirty.update(keys)

    def touch_groups(self, keys: Iterable[str]) -> None:
        self._dirty.update(self._by_group[key] for key in keys if key in self._by_group)

    def refused(self, key: str, message: str, task: str, now: float) -> None:
        if not (tracked := self.tracked.get(key)):
            return
        self.touch([key])
        if task:
            tracked.pacing.note_refusal(task, message[:LONGEST_MESSAGE], now)
            return
        if now >= tracked.refused_until:  # the first refusal speaks for the whole batch
            tracked.refusal = message[:LONGEST_MESSAGE]
            tracked.companions.note_refusal()
        tracked.refused_until = now + RETRY_S

    def quota_changed(self, namespace: str) -> None:
        for key in self.blocked & self.tracked.keys():
            if key.startswith(f"{namespace}/"):
                self.tracked[key].pacing.hurry()
                self.touch([key])

    def secret_exists(self, key: str, now: float) -> None:
        if tracked := self.tracked.get(key):
            tracked.companions.note_conflict(now)
            self.touch([key])

    def run(self, now: float) -> None:
        if now >= self.next_deadline:
            self.touch([key for key, moment in self._wake.items() if moment <= now])
            self.next_deadline = min((m for m in self._wake.values() if m > now), default=math.inf)
        dirty, self._dirty = self._dirty, set()
        self._unreported |= dirty
        self.blocked -= dirty
        tracked = (self.tracked[key] for key in dirty if key in self.tracked)
        for key in dirty:
            self._wake.pop(key, None)
        for each in sorted(tracked, key=lambda each: (each.job.created, each.job.key)):
            if self._state.observing:
                each.status = each.job.status
                if each.spec:
                    self._outline(each, self._pods(each, each.spec))
            elif each.job.metadata.deletion_timestamp:
                self._give_up_place(each)
            elif (wake_at := self._sync(each, now)) > now:
                self._wake[each.job.key] = wake_at
                self.next_deadline = min(self.next_deadline, wake_at)

    def publish(self, causes: dict[str, Cause | None], now: float) -> dict[str, JobReport | None]:
        """Write the statuses that could wait. `causes` are those of the groups that changed."""
        for group_key, cause in causes.items():
            tracked = self.tracked.get(self._by_group.get(group_key, ""))
            if tracked and group_key == self._group(tracked)[0] and not self._state.observing:
                self._note_cause(tracked, cause, now)
        reports: dict[str, JobReport | None] = dict.fromkeys(sorted(self._unreported))
        self._unreported.clear()
        for key in reports.keys() & self.tracked.keys():
            tracked = self.tracked[key]
            self._write_status(tracked, WritePriority.STATUS, now)
            reports[key] = tracked.report(self._group(tracked)[1])
        return reports

    def _note_cause(self, tracked: Tracked, cause: Cause | None, now: float) -> None:
        if cause and cause.code is Code.NOT_ENOUGH_PODS:
            cause = None  # they are being made, or else the Job has a reason of its own
        tracked.waits_for = cause.condition[:LONGEST_MESSAGE] if cause else ""
        before = tracked.status
        tracked.note(before)
        if tracked.status != before:
            self._unreported.add(tracked.job.key)
            self.touch([tracked.job.key])  # whose sync sees to it that a lost write is repeated
        if cause and cause.code is not Code.DEPENDS_ON and before.phase is JobPhase.PENDING:
            self._tell(tracked, "PodGroupPending", cause.brief, now)

    def _review(self, tracked: Tracked) -> None:
        job = tracked.job
        tracked.findings = Findings([job.problem] if job.problem else [])
        spec = review_job(job.metadata.name, job.spec, tracked.findings)
        if spec and job.status.phase not in FINAL:
            tracked.spec_note = to_note(job.spec)
        if not spec and not tracked.spec and (earlier := last_valid_spec(job.status)):
            spec = review_job(job.metadata.name, earlier, Findings())
        if spec:
            tracked.spec = spec
            tracked.minimums = work_out(JobView(job, spec), self._state.priority_of)
            self._outline(tracked, Pods(spec))
        if tracked.spec:  # as if a webhook had refused the edit
            ignored = (f"The last edit is ignored: {error}" for error in tracked.findings.errors)
            tracked.findings.warnings[:0] = ignored

    def _outline(self, tracked: Tracked, pods: Pods) -> None:
        if tracked.spec and tracked.minimums:
            templates = outline_of(JobView(tracked.job, tracked.spec), tracked.minimums, pods)
            self._state.set_job_templates(tracked.job.metadata.uid, tracked.group_keys, templates)

    def _sync(self, tracked: Tracked, now: float) -> float:
        """Returns when it next needs a sync, if nothing else happens."""
        job = tracked.job
        if job.status.phase in ACTIVE:
            for warning in tracked.findings.warnings[:10]:
                self._tell(tracked, "Misconfigured", warning, now)
        for command in self._commands_for(job):
            if tracked.spec is None or command.action not in JOB_COMMANDS:
                why = f"use one of {', '.join(JOB_COMMANDS)}" if tracked.spec else "mend the Job"
                self._tell(tracked, "CommandIgnored", f"{command.action} did nothing; {why}.", now)
        try:
            outcome = self._outcome(tracked, now)
        except Exception as error:  # whatever is in one Job, the others go on
            outcome = SyncResult(self._invalid(job, f"It cannot be handled: {error!r}", now))
            self._give_up_place(tracked)
        tracked.note(outcome.status)
        if outcome.status.state.reason == Code.FAILED_CREATE:
            self.blocked.add(job.key)
        if outcome.decides:
            self._write_status(tracked, WritePriority.BLOCKING, now)
        self._announce(tracked, now)
        for write in outcome.writes:
            if write.kind is not Kind.JOB or self._may_delete(job):
                self._dispatcher.send(write, now, on_behalf_of=job.key)
            if isinstance(write, Create) and write.kind is Kind.POD_GROUP and tracked.is_new:
                tracked.is_new = False
                self._state.expected_groups.expect(write.key, tracked.queue, job.created, now)
        unfinished = outcome.writes or tracked.status != job.status or tracked.refusal
        retry = (
            now + RETRY_S if unfinished or self._dispatcher.works_for(job.key, now) else math.inf
        )
        retry = min(retry, tracked.pacing.next_try(now))
        return min(outcome.wake_at, retry) if outcome.wake_at > now else retry

    def _outcome(self, tracked: Tracked, now: float) -> SyncResult:
        job, spec = tracked.job, tracked.spec
        if spec is None or tracked.minimums is None:
            return SyncResult(self._invalid(job, "; ".join(tracked.findings.errors), now))
        if now >= tracked.refused_until + RETRY_S:  # the last try was not refused
            tracked.refusal = ""
        if job.status.phase not in FINAL:
            spec = self._in_force(tracked, spec, now)
        blueprint, context = JobView(job, spec), self._surroundings(tracked, spec, now)
        outcome = sync_job(blueprint, tracked.minimums, context, now)
        keeps_place = self._keep_place(
            tracked, JobView(replace(job, status=outcome.status), spec), context
        )
        if job.status.phase not in ACTIVE:
            tracked.had = {}
        elif not outcome.decides:  # until a decision shows, what led to it must be remembered
            tracked.had = {name: len(pods) for name, pods in context.pods.current.items()}
            # A failed pod keeps its room while a policy may act.
            if outcome.wake_at == math.inf and not keeps_place:
                self._outline(tracked, context.pods)
        if not outcome.decides:
            moments = [outcome.wake_at, self._name_claims(tracked, blueprint, now)]
            if now >= tracked.refused_until:
                emit = self._dispatcher.emit
                moments.append(tracked.companions.send(blueprint, context.pods, emit, now))
            outcome.wake_at = min(moments)
        return outcome

    def _group(self, tracked: Tracked) -> tuple[str, Group | None]:
        usual, plain = tracked.group_keys
        group = self._state.groups.get(plain)
        if group and group.spec.owner == tracked.job.metadata.uid:
            return plain, group
        return usual, self._state.groups.get(usual)

    def _pods(self, tracked: Tracked, spec: JobSpec) -> Pods:
        groups = list(filter(None, map(self._state.groups.get, tracked.group_keys)))
        uid, version = tracked.job.metadata.uid, tracked.job.status.version
        if len(groups) == 1:
            empty = partial(Pods, spec, uid, version)
            return self._own_pods.of(groups[0], empty, (spec.tasks, uid, version))
        pods = Pods(spec, uid, version)
        for group in groups:
            for pod in group.pods.values():
                pods.count(pod, 1)
        return pods

    def _surroundings(self, tracked: Tracked, spec: JobSpec, now: float) -> JobContext:
        key, group = self._group(tracked)
        counts = tracked.job.status.task_status_count
        recorded = {name: sum(each.phase.values()) for name, each in counts.items()}
        pods = self._pods(tracked, spec)
        allowances = tracked.pacing.allowances(spec, pods, now)
        return JobContext(
            pods=pods,
            group_key=key,
            group=group.spec if group and group.exists else None,
            commands=self._commands_for(tracked.job),
            claims=self._state.related.storage.claims,
            taken=self._state.pods,
            had=tracked.had or recorded,
            refusal=tracked.refusal or tracked.pacing.refusal,
            allowances=allowances,
            is_held=bool(group and group.held_by),
            is_awaited=lambda kind, key: self._dispatcher.awaits(kind, key, now),
        )

    def _invalid(self, job: Job, message: str, now: float) -> JobStatus:
        """Its pods are left as they are, so that a mistake loses nothing."""
        status = job.status
        if job.problem or status.phase in FINAL:
            return status
        if not status.state.phase:
            status = lifecycle.entering(job, status, JobPhase.PENDING, now)
        state = replace(status.state, reason=Code.INVALID, message=message[:LONGEST_MESSAGE])
        return replace(status, state=state)

    def _keep_place(self, tracked: Tracked, blueprint: JobView, context: JobContext) -> bool:
        """From the decision to restart until its new PodGroup exists, the Job stays in line."""
        spec, status, key = blueprint.spec, blueprint.job.status, context.group_key
        awaits_its_group = (
            status.phase is JobPhase.PENDING
            and status.retry_count > 0
            and context.group is None
            and status.state.reason not in OBSTACLES
        )
        restarts = awaits_its_group or lifecycle.starts_over(spec, status, context.pods)
        if not restarts or not tracked.minimums:
            self._give_up_place(tracked)
            return False
        templates = outline_of(blueprint, tracked.minimums, Pods(spec))
        self._state.set_job_templates(tracked.job.metadata.uid, tracked.group_keys, templates)
        self._state.keep_place(key, next_group(blueprint, tracked.minimums, key))
        return True

    def _give_up_place(self, tracked: Tracked) -> None:
        for key in tracked.group_keys:
            self._state.keep_place(key, None)

    def _in_force(self, tracked: Tracked, spec: JobSpec, now: float) -> JobSpec:
        """The spec, with the queue that its placed pods were admitted in while it has any.

        In place of the default queue, it has its namespace's.
        """
        group = self._group(tracked)[1]
        if spec.queue == DEFAULT:
            queue = self._state.default_queue(tracked.job.metadata.namespace)
            spec = dataclasses.replace(spec, queue=queue)
        if group and group.has_room and group.spec.queue not in ("", spec.queue):
            self._tell(tracked, *deferred_queue_edit(group.spec.queue, spec.queue), now)
            spec = dataclasses.replace(spec, queue=group.spec.queue)
        if tracked.queue not in ("", spec.queue):
            message = f"It has moved from queue {tracked.queue} to queue {spec.queue}."
            self._tell(tracked, "QueueChanged", message, now, warning=False)
        tracked.queue = spec.queue
        return spec

    def _name_claims(self, tracked: Tracked, blueprint: JobView, now: float) -> float:
        """Past the dispatcher: without the permission, it must not hold up the Job's status."""
        job, claims = tracked.job, self._state.related.storage.claims
        if not blueprint.spec.volumes or tracked.findings.errors or job.status.phase in FINAL:
            return math.inf
        if not (patch := naming_patch(blueprint, claims)):
            return math.inf
        if tracked.named_version != job.metadata.resource_version or now >= tracked.name_again_at:
            tracked.named_version = job.metadata.resource_version
            tracked.name_again_at = now + _NAME_AGAIN_S
            self._dispatcher.emit(patch)
        return tracked.name_again_at

    def _write_status(self, tracked: Tracked, urgency: WritePriority, now: float) -> None:
        job = tracked.job
        if patch := difference(*(msgspec.to_builtins(s) for s in (job.status, tracked.status))):
            version = {"resourceVersion": job.metadata.resource_version}
            self._dispatcher.send(SetStatus(Kind.JOB, job.key, patch, version, urgency), now)

    def _announce(self, tracked: Tracked, now: float) -> None:
        state, before = tracked.status.state, tracked.job.status.state
        if state.reason and (state.reason, state.message) != (before.reason, before.message):
            if state.reason in list(Action):
                reason = "CommandIssued" if "Command" in state.message else "ExecuteAction"
                tries = tracked.status.retry_count
                message = f"{state.reason} (retries so far: {tries}). {state.message}"
                self._tell(tracked, reason, message, now, warning=False)
            else:
                self._tell(tracked, state.reason, state.message, now)

    def _tell(
        self, tracked: Tracked, reason: str, message: str, now: float, *, warning: bool = True
    ) -> None:
        if (reason, message) not in tracked.told:
            tracked.told.add((reason, message))
            job = tracked.job
            self._dispatcher.emit(
                event(Kind.JOB, job.key, job.metadata.uid, reason, message, now, warning=warning)
            )


def _reviewed(job: Job) -> object:
    """What a review depends on."""
    return job.spec, job.status.version, job.problem, held_by(job.metadata.annotations)
