"""What a move between Volcano and vcweb would break or change among a cluster's objects."""

from collections import Counter
from collections.abc import Iterator

from scheduler_core.admission.job_spec import JobSpec
from scheduler_core.admission.jobs import review_job
from scheduler_core.admission.schema import Findings
from scheduler_core.admission.volcano_defaults import missing_defaults
from scheduler_core.admission.workflows import CronJobSpec
from scheduler_core.controllers.jobs.claims import naming_patch
from scheduler_core.controllers.jobs.minimums import next_group, work_out
from scheduler_core.controllers.jobs.tracked import Tracked
from scheduler_core.controllers.jobs.view import JobView
from scheduler_core.controllers.workflows.controller import TrackedWorkflow
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.job import FINAL, Job
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod_group import Phase, PodGroup
from scheduler_core.objects.units import count
from scheduler_core.reporting.network import network_warnings, unusable_limit
from scheduler_core.reporting.report import Finding
from scheduler_core.scheduler import Scheduler
from scheduler_core.state.cluster import ClusterState

_MOST_LISTED = 5


def examine(scheduler: Scheduler) -> list[Finding]:
    """The findings, the gravest first. `scheduler` has been told of every object."""
    state, controllers = scheduler.state, scheduler.controllers
    findings = [*_of_configuration(scheduler.policy), *_of_cluster(state), *_of_groups(state)]
    for job in controllers.jobs.tracked.values():
        findings += _of_job(job, state)
    for workflow in controllers.workflows.tracked.values():
        findings += _of_workflow(workflow, state)
    return sorted(findings, key=lambda finding: finding.order)


def blocker(code: str, subject: str, message: str) -> Finding:
    """What a move to vcweb would break."""
    return Finding("to-vcweb", True, code, subject, message)


def warning(code: str, subject: str, message: str) -> Finding:
    """What a move to vcweb would change."""
    return Finding("to-vcweb", False, code, subject, message)


def _of_configuration(policy: Policy) -> Iterator[Finding]:
    for text in policy.warnings:
        report = blocker if text == policy.refusal else warning
        yield report("Configuration", "The configuration", text)


def _of_cluster(state: ClusterState) -> Iterator[Finding]:
    for name, queue in state.queues.by_name.items():
        if queue.exists and queue.problem:
            yield blocker("Invalid", f"Queue {name}", f"Nothing would start in it. {queue.problem}")
        elif queue.children and any(group.wants_something for group in queue.groups):
            message = "It has queues below it, so its own waiting groups would never start."
            yield blocker("Invalid", f"Queue {name}", message)
        for text in queue.spec.warnings:
            yield warning("Misconfigured", f"Queue {name}", f"{text[0].upper()}{text[1:]}.")
    for node in state.nodes.records.values():
        if node.problem:
            message = f"It cannot be read, and would not be used: {node.problem}."
            yield blocker("Invalid", f"Node {node.key}", message)
    for text in network_warnings(state):
        yield warning("Topology", "The network", text)


def _of_groups(state: ClusterState) -> Iterator[Finding]:
    for key, group in state.groups.items():
        if group.templates or (group.phase is Phase.COMPLETED and not group.has_pods):
            continue  # a Job is judged by its templates
        subject = f"PodGroup {key}"
        if group.spec.problem:
            yield blocker("Invalid", subject, f"It cannot be read: {group.spec.problem}.")
        yield from _of_limits(subject, group.spec, state)
        pods = (pod for pod in group.pods.values() if not pod.finished)
        for rules, number in Counter(pod.shape.constraints for pod in pods).items():
            has = f"It has {count(number, 'pod')}"
            if rules.problem:
                yield blocker("Invalid", subject, f"{has} that cannot be read: {rules.problem}.")
            if rules.all_unsupported:
                yield _unsupported(subject, f"{has} with {' and '.join(rules.all_unsupported)}")


def _of_job(tracked: Tracked, state: ClusterState) -> Iterator[Finding]:
    job, spec, subject = tracked.job, tracked.spec, f"Job {tracked.job.key}"
    if job.status.phase in FINAL:
        return
    yield from _of_review(subject, tracked.findings, "vcweb would not run it as it is written")
    if spec and tracked.findings.errors:
        message = "vcweb ignores its last edit, which is invalid, and Volcano would not; mend it."
        yield Finding("back", True, "Invalid", subject, message)
    if spec is None or tracked.findings.errors:
        return
    yield from _of_templates(subject, job, spec, state)
    if missing := list(missing_defaults(job.spec, spec)):
        message = (
            f"It lacks defaults that Volcano's controller counts on ({_listed(missing, ', ')}); "
            "let it finish, or submit it again once Volcano's webhook is back."
        )
        yield Finding("back", True, "MissingDefaults", subject, message)
    if naming_patch(JobView(job, spec), state.related.storage.claims):
        message = (
            "Its spec does not name the claims that were made for it, so Volcano would mount new, "
            "empty ones; let vcweb patch Jobs, and it writes the names."
        )
        yield Finding("back", True, "UnnamedClaims", subject, message)


def _of_workflow(tracked: TrackedWorkflow, state: ClusterState) -> Iterator[Finding]:
    record = tracked.record
    subject = f"{tracked.kind.title} {record.key}"
    yield from _of_review(subject, tracked.findings, "vcweb would run no Job of it")
    template = None
    if isinstance(tracked.spec, CronJobSpec):
        template = tracked.spec.job
    elif tracked.kind is Kind.JOB_TEMPLATE:
        template = record.spec
    if template and (spec := review_job(record.metadata.name, template, Findings())):
        yield from _of_templates(subject, Job(record.key, record.metadata), spec, state)


def _of_review(subject: str, findings: Findings, effect: str) -> Iterator[Finding]:
    if findings.errors:
        yield blocker("Invalid", subject, f"{effect}: {_listed(findings.errors, '; ')}.")
    elif findings.warnings:
        yield warning("Misconfigured", subject, f"{_listed(findings.warnings, '; ')}.")


def _of_templates(subject: str, job: Job, spec: JobSpec, state: ClusterState) -> Iterator[Finding]:
    blueprint = JobView(job, spec)
    minimums = work_out(blueprint, lambda _: 0)
    yield from _of_limits(subject, next_group(blueprint, minimums, job.key), state)
    for task, pod in minimums.samples.items():
        if rules := state.devices.complete_template(pod).shape.constraints.all_unsupported:
            yield _unsupported(subject, f"Its task {task} has {' and '.join(rules)}")


def _of_limits(subject: str, spec: PodGroup, state: ClusterState) -> Iterator[Finding]:
    """Volcano ignores a hard limit that it cannot apply, and vcweb does not."""
    for topology in {spec.topology, *(each.topology for each in spec.sub_group_policies)}:
        if topology and (why := unusable_limit(state.nodes.view()[0].network, topology)):
            yield blocker(
                "Topology", subject, f"{why} Pods that run go on, and no other would start."
            )


def _unsupported(subject: str, what: str) -> Finding:
    message = f"{what}, which vcweb cannot evaluate. Pods that run go on, and no other would start."
    return blocker("Unsupported", subject, message)


def _listed(items: list[str], separator: str) -> str:
    more = len(items) - _MOST_LISTED
    return separator.join([*items[:_MOST_LISTED], *([f"and {more} more"] if more > 0 else [])])
