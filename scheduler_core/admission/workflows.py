"""The defaults and rules of CronJobs, JobFlows and JobTemplates."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, tzinfo
from graphlib import CycleError, TopologicalSorter
from zoneinfo import ZoneInfo

from scheduler_core.admission.jobs import review_job
from scheduler_core.admission.names import LONGEST_LABEL, METADATA, check_labels, is_object_name
from scheduler_core.admission.schedules import Schedule, read_schedule
from scheduler_core.admission.schema import COUNT, Findings, choose, conform
from scheduler_core.errors import InputError
from scheduler_core.objects.wire import Json, dig

LONGEST_CRON_JOB_NAME = 52
MOST_STEPS = 1000
ALLOW, FORBID, REPLACE = "Allow", "Forbid", "Replace"
_MINUTES_SUFFIX = "-00000000"  # as long as that of a run's name

_CRON_JOB = {
    **dict.fromkeys(("schedule", "timeZone"), str),
    **dict.fromkeys(("successfulJobsHistoryLimit", "failedJobsHistoryLimit"), COUNT),
    "startingDeadlineSeconds": range(2**63),
    "concurrencyPolicy": ("", ALLOW, FORBID, REPLACE),
    "suspend": bool,
    "jobTemplate": {"metadata": METADATA, "spec": dict},
}
_JOB_FLOW = {
    "flows": [{"name": str, "dependsOn": {"targets": [str], "probe": dict}, "patch": dict}],
    "jobRetainPolicy": ("", "retain", "delete"),
}


@dataclass(frozen=True)
class CronJobSpec:
    """A CronJob's spec once it has been defaulted and checked."""

    schedule: Schedule
    zone: tzinfo
    starting_deadline: int | None
    concurrency: str
    suspended: bool
    successes_kept: int
    failures_kept: int
    labels: dict[str, str]
    annotations: dict[str, str]
    job: Json


@dataclass(frozen=True)
class JobFlowSpec:
    """A JobFlow's spec once it has been checked. Each step is named after its JobTemplate."""

    steps: dict[str, tuple[str, ...]]  # each with the steps that it waits for
    deletes_jobs: bool


def review_cron_job(name: str, given: Json, findings: Findings) -> CronJobSpec | None:
    """The defaulted spec, or None if `findings` has errors."""
    spec = conform(given, _CRON_JOB, "spec", findings)
    if len(name) > LONGEST_CRON_JOB_NAME:
        message = f"it is over {LONGEST_CRON_JOB_NAME} characters; shorten it"
        findings.error("metadata.name", message)
    zone, schedule = _zone(spec.get("timeZone"), findings), None
    try:
        schedule = read_schedule(spec.get("schedule", ""), zone)
    except InputError as error:
        findings.error("spec.schedule", str(error))
    template = spec.get("jobTemplate", {})
    labels = dig(template, "metadata", "labels") or {}
    check_labels(labels, "spec.jobTemplate.metadata.labels", findings)
    of_job = Findings()
    review_job(name + _MINUTES_SUFFIX, template.get("spec", {}), of_job)
    findings.errors += [f"spec.jobTemplate.{each}" for each in of_job.errors]
    findings.warnings += [f"spec.jobTemplate.{each}" for each in of_job.warnings]
    if findings.errors or not schedule:
        return None
    return CronJobSpec(
        schedule=schedule,
        zone=zone,
        starting_deadline=spec.get("startingDeadlineSeconds"),
        concurrency=spec.get("concurrencyPolicy") or ALLOW,
        suspended=spec.get("suspend", False),
        successes_kept=spec.get("successfulJobsHistoryLimit", 3),
        failures_kept=spec.get("failedJobsHistoryLimit", 1),
        labels=labels,
        annotations=dig(template, "metadata", "annotations") or {},
        job=template["spec"],
    )


def _zone(name: str | None, findings: Findings) -> tzinfo:
    try:
        return UTC if name is None else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        message = f"{str(name)[:60]!r} is no time zone; use one such as Europe/Paris or UTC"
        findings.error("spec.timeZone", message)
        return UTC


def review_job_flow(
    namespace: str, name: str, given: Json, findings: Findings
) -> JobFlowSpec | None:
    """The spec, or None if `findings` has errors. Its JobTemplates are taken to exist."""
    if isinstance(listed := given.get("flows"), list) and len(listed) > MOST_STEPS:
        findings.error("spec.flows", f"a JobFlow may have {MOST_STEPS:,} steps at most; split it")
        return None
    spec = conform(given, _JOB_FLOW, "spec", findings)
    flows = spec.get("flows", [])
    if not flows:
        findings.warn("spec.flows", "there is no step, so it will make no Job; add one")
    steps = {each.get("name", ""): tuple(dig(each, "dependsOn", "targets") or ()) for each in flows}
    times_named = Counter(each.get("name") for each in flows)
    _check_label_length(namespace, name, "metadata.name", findings)
    for position, flow in enumerate(flows):
        at, step = f"spec.flows[{position}]", flow.get("name", "")
        if not is_object_name(step):
            findings.error(f"{at}.name", f"{step[:70]!r} names no JobTemplate; give one's name")
        elif times_named[step] > 1:
            findings.error(f"{at}.name", f"two steps are named {step}; use two JobTemplates")
        _check_label_length(namespace, step, f"{at}.name", findings)
        if len(f"{name}-{step}-t-0") > LONGEST_LABEL:  # with the shortest name that a task can have
            message = "its pods' names would be over 63 characters; shorten it or the JobFlow's"
            findings.error(f"{at}.name", message)
        for target in dig(flow, "dependsOn", "targets") or ():
            if target not in steps:
                message = f"there is no step {target[:70]!r}; {choose(target, tuple(steps))}"
                findings.error(f"{at}.dependsOn.targets", message)
        if dig(flow, "dependsOn", "probe"):
            findings.warn(f"{at}.dependsOn.probe", "it is ignored, as in Volcano; remove it")
        if flow.get("patch"):
            findings.warn(f"{at}.patch", "it is ignored, as in Volcano; edit the JobTemplate")
    try:
        TopologicalSorter(steps).prepare()
    except CycleError as error:
        findings.error(
            "spec.flows[].dependsOn", f"{' → '.join(error.args[1])} is a cycle; break it"
        )
    return None if findings.errors else JobFlowSpec(steps, spec.get("jobRetainPolicy") == "delete")


def _check_label_length(namespace: str, name: str, path: str, findings: Findings) -> None:
    if len(label := f"{namespace}.{name}") > LONGEST_LABEL:
        message = f"its Jobs are labelled {label[:90]}, which is over 63 characters; shorten it"
        findings.error(path, message)


def review_job_template(name: str, given: Json, findings: Findings) -> None:
    review_job(f"x-{name}", given, findings)  # its Jobs' names begin with their JobFlow's
