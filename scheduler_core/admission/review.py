"""Every rule that a manifest must meet, by its kind. Objects that it names are taken to exist."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

from scheduler_core.admission.job_spec import JOB_COMMANDS
from scheduler_core.admission.jobs import TOPOLOGY, check_topology, review_job
from scheduler_core.admission.names import METADATA, check_metadata, is_object_name
from scheduler_core.admission.queue_quotas import quota_problems
from scheduler_core.admission.queues import RESOURCE_FIELDS, check_alone, resource_list
from scheduler_core.admission.schema import COUNT, Findings, Map, conform
from scheduler_core.admission.templates import POD_SPEC, TEMPLATE, check_template
from scheduler_core.admission.workflows import review_cron_job, review_job_flow, review_job_template
from scheduler_core.errors import InputError
from scheduler_core.objects.kinds import WATCHED, Kind, kind_of, read
from scheduler_core.objects.quantity import parse_exact
from scheduler_core.objects.queue import DEQUEUE_STRATEGIES
from scheduler_core.objects.times import DURATION
from scheduler_core.objects.wire import Json, dig, text_at
from scheduler_core.objects.workload import COOLDOWN_KEY, MIN_MEMBER_KEY, SLA_KEYS

WORKLOADS = (Kind.DEPLOYMENT, Kind.REPLICA_SET, Kind.STATEFUL_SET, Kind.DAEMON_SET, Kind.BATCH_JOB)

_QUEUE_SPEC = {
    "weight": range(65536),
    "priority": COUNT,
    **dict.fromkeys(("parent", "type"), str),
    **dict.fromkeys(("capability", "deserved"), Map(object)),
    "guarantee": {"resource": Map(object)},
    "reclaimable": bool,
    "dequeueStrategy": DEQUEUE_STRATEGIES,
    "affinity": dict,
    "extendClusters": list,
}
_LABEL_SELECTOR = {
    "matchLabels": Map(str),
    "matchExpressions": [
        {"key": str, "operator": ("In", "NotIn", "Exists", "DoesNotExist"), "values": [str]}
    ],
}
_POD_GROUP_SPEC = {
    "minMember": COUNT,
    "minTaskMember": Map(COUNT),
    "minResources": Map(object),
    **dict.fromkeys(("queue", "priorityClassName"), str),
    "networkTopology": TOPOLOGY,
    "subGroupPolicy": [
        {
            "name": str,
            **dict.fromkeys(("subGroupSize", "minSubGroups"), COUNT),
            "labelSelector": _LABEL_SELECTOR,
            "matchLabelKeys": [str],
            "networkTopology": TOPOLOGY,
        }
    ],
}
_MEMBER_SELECTOR = {
    "exactMatch": {"name": str},
    "regexMatch": {"pattern": str},
    "labelMatch": _LABEL_SELECTOR,
}
_HYPER_NODE_SPEC = {
    "tier": COUNT,
    "tierName": str,
    "members": [{"type": ("Node", "HyperNode"), "selector": _MEMBER_SELECTOR}],
}
_COMMANDS = {
    "Job": JOB_COMMANDS,
    "Queue": ("OpenQueue", "CloseQueue", "SyncQueue"),
}


def review(document: Json) -> Findings | None:
    """None for a kind that vcweb knows nothing about."""
    findings, kind = Findings(), kind_of(document)
    if kind is None and (meant := _meant(document)):
        fix = f"write kind {meant.title} with apiVersion {meant.api_version}"
        findings.error("kind", f"Volcano has no such kind in this apiVersion; {fix}")
        return findings
    if kind is None or (kind not in _REVIEWS and kind not in WATCHED):
        return None
    metadata = conform(document.get("metadata") or {}, METADATA, "metadata", findings) or {}
    name = check_metadata(metadata, findings)
    findings.warnings += _bad_durations(metadata)
    spec = conform(document.get("spec") or {}, dict, "spec", findings) or {}
    if kind in _REVIEWS:
        for stray in (
            document.keys() - _TOP_LEVEL - (_COMMAND_FIELDS if kind is Kind.COMMAND else set())
        ):
            findings.warn(str(stray), "unknown field, which is ignored; check its indentation")
        _REVIEWS[kind](name, document | {"metadata": metadata, "spec": spec}, findings)
    elif not findings.errors and (problem := read(kind, document | {"metadata": metadata}).problem):
        findings.errors.append(problem)
    return findings


def unknown_fields(kind: Kind, document: Json, known: list[object]) -> list[str]:
    """The warnings alone, which costs much less than `review`.

    `known` keeps the last spec of this kind that had none, since a gang's pods come in a row.
    """
    findings = Findings()
    if kind in _SPECS and (spec := document.get("spec") or {}) not in known:
        conform(spec, _SPECS[kind], "spec", findings)
        known[:] = [] if findings.warnings else [spec]
    return findings.warnings + _bad_durations(document.get("metadata"))


def _bad_durations(metadata: object) -> list[str]:
    return [
        f"metadata.{part}.{key}: {text[:60]!r} is ignored; write a duration such as 45s or 1h30m"
        for part in ("labels", "annotations")
        if isinstance(given := dig(metadata, part), dict)
        for key in (COOLDOWN_KEY, *SLA_KEYS)
        if key in given and (text := text_at(given, key)) and not DURATION.fullmatch(text.strip())
    ]


def _meant(document: Json) -> Kind | None:
    """One of Volcano's kinds, misspelt or under the wrong apiVersion."""
    if "volcano.sh/" not in document["apiVersion"]:
        return None
    ours = {kind.title.lower(): kind for kind in Kind if "volcano.sh/" in kind.api_version}
    close = get_close_matches(normalize("NFKC", document["kind"]).lower(), ours, n=1, cutoff=0.8)
    return ours[close[0]] if close else None


def _job(name: str, job: Json, findings: Findings) -> None:
    review_job(name, job["spec"], findings)


def _cron_job(name: str, cron_job: Json, findings: Findings) -> None:
    review_cron_job(name, cron_job["spec"], findings)


def _job_flow(name: str, flow: Json, findings: Findings) -> None:
    review_job_flow(flow["metadata"].get("namespace") or "default", name, flow["spec"], findings)


def _job_template(name: str, template: Json, findings: Findings) -> None:
    review_job_template(name, template["spec"], findings)


def _pod(name: str, pod: Json, findings: Findings) -> None:
    spec = conform(pod["spec"], POD_SPEC, "spec", findings)
    check_template({"spec": spec}, "", findings, check_mounts=True)


def _workload(name: str, workload: Json, findings: Findings) -> None:
    spec = workload["spec"]
    template = conform(spec.get("template") or {}, TEMPLATE, "spec.template", findings) or {}
    check_template(
        template, "spec.template", findings, check_mounts="volumeClaimTemplates" not in spec
    )
    _check_ownership(workload["kind"], spec, template, findings)
    field = "parallelism" if workload["kind"] == Kind.BATCH_JOB.title else "replicas"
    pods = conform(1 if spec.get(field) is None else spec[field], COUNT, f"spec.{field}", findings)
    minimum = dig(workload, "metadata", "annotations", MIN_MEMBER_KEY)
    path = f"metadata.annotations.{MIN_MEMBER_KEY}"
    if minimum is not None and not (minimum.strip().isdecimal() and len(minimum) < 10):
        findings.error(path, f'{minimum[:60]!r} is not a whole number; write one such as "2"')
    elif minimum and pods and int(minimum) > pods and workload["kind"] != Kind.DAEMON_SET.title:
        findings.warn(path, f"it is more than spec.{field}, so no pod will start; lower it")
    if dig(template, "metadata", "annotations", MIN_MEMBER_KEY):
        findings.warn(
            f"spec.template.{path}", "it is not read on a pod; move it to the top metadata"
        )


def _check_ownership(kind: str, spec: Json, template: Json, findings: Findings) -> None:
    restarts = dig(template, "spec", "restartPolicy") or "Always"
    if (restarts == "Always") == (kind == Kind.BATCH_JOB.title):
        fix = "Never or OnFailure" if restarts == "Always" else "Always"
        findings.error(
            "spec.template.spec.restartPolicy", f"a {kind} cannot take {restarts}; use {fix}"
        )
    wanted, labels = dig(spec, "selector", "matchLabels"), dig(template, "metadata", "labels") or {}
    if isinstance(wanted, dict) and any(labels.get(key) != value for key, value in wanted.items()):
        findings.error("spec.selector", "it does not match the template's labels; make them agree")


def _pod_group(name: str, group: Json, findings: Findings) -> None:
    spec = conform(group["spec"], _POD_GROUP_SPEC, "spec", findings)
    check_topology(spec.get("networkTopology", {}), "spec.networkTopology", findings)
    for position, policy in enumerate(spec.get("subGroupPolicy", ())):
        path = f"spec.subGroupPolicy[{position}].networkTopology"
        check_topology(policy.get("networkTopology", {}), path, findings)
    if spec.get("queue") and not is_object_name(spec["queue"]):
        findings.error(
            "spec.queue", "not a valid name; use lower-case letters, digits, '-' and '.'"
        )
    for resource, quantity in spec.get("minResources", {}).items():
        try:
            parse_exact(quantity)
        except InputError as error:
            findings.error(f"spec.minResources.{resource}", str(error))


def _hyper_node(name: str, hyper_node: Json, findings: Findings) -> None:
    spec = conform(hyper_node["spec"], _HYPER_NODE_SPEC, "spec", findings)
    if "tier" not in spec:
        findings.error("spec.tier", "missing; give 1 for the closest domains, such as racks")
    if not findings.errors and (
        problem := read(Kind.HYPER_NODE, hyper_node | {"spec": spec}).problem
    ):
        findings.errors.append(problem)
    for position, member in enumerate(spec.get("members", ())):
        if member.get("type") == "HyperNode" and "exactMatch" not in member.get("selector", {}):
            findings.warn(
                f"spec.members[{position}]", "it is ignored; name a HyperNode with exactMatch"
            )


def _queue(name: str, queue: Json, findings: Findings) -> None:
    spec = conform(queue["spec"], _QUEUE_SPEC, "spec", findings)
    edit = {field: resource_list(spec, field) for field in RESOURCE_FIELDS}
    problems, doubts = check_alone(name, edit | {"parent": spec.get("parent")})
    for found, report in ((problems, findings.error), (doubts, findings.warn)):
        for path, message in found:
            report(f"spec.{path}".replace("spec.guarantee.", "spec.guarantee.resource."), message)
    notes = queue["metadata"].get("annotations", {})
    for key, message in quota_problems(notes):
        findings.error(f"metadata.annotations.{key}", message)
    levels, weights = (
        notes.get(f"volcano.sh/hierarchy{end}", "").split("/") for end in ("", "-weights")
    )
    positive = (w.replace(".", "", 1).isdecimal() and float(w) > 0 for w in weights)
    if any(levels + weights) and (len(levels) != len(weights) or not all(positive)):
        path = "metadata.annotations.volcano.sh/hierarchy-weights"
        findings.error(path, "it needs one positive number for each level, as in 1/2/8")


def _command(name: str, command: Json, findings: Findings) -> None:
    target = conform(
        dig(command, "target", "kind") or "", tuple(_COMMANDS), "target.kind", findings
    )
    if not dig(command, "target", "name"):
        findings.error("target.name", "missing; name the Job or the Queue")
    if target:
        conform(command.get("action") or "", _COMMANDS[target], "action", findings)


_SPECS = {
    Kind.POD: POD_SPEC,
    Kind.POD_GROUP: _POD_GROUP_SPEC,
    Kind.QUEUE: _QUEUE_SPEC,
    Kind.HYPER_NODE: _HYPER_NODE_SPEC,
}
_TOP_LEVEL = {"apiVersion", "kind", "metadata", "spec", "status"}
_COMMAND_FIELDS = {"action", "target", "reason", "message"}
_REVIEWS: dict[Kind, Callable[[str, Json, Findings], Any]] = {
    Kind.JOB: _job,
    Kind.CRON_JOB: _cron_job,
    Kind.JOB_FLOW: _job_flow,
    Kind.JOB_TEMPLATE: _job_template,
    Kind.POD: _pod,
    Kind.POD_GROUP: _pod_group,
    Kind.QUEUE: _queue,
    Kind.HYPER_NODE: _hyper_node,
    Kind.COMMAND: _command,
    **dict.fromkeys(WORKLOADS, _workload),
}
