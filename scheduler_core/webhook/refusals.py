"""Why the webhook refuses a write, and what it only warns of."""

from collections.abc import Iterator

from scheduler_core.admission.review import review
from scheduler_core.admission.schema import Findings
from scheduler_core.errors import ClusterError
from scheduler_core.objects.kinds import WORKFLOWS, Kind
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.queue import DEFAULT
from scheduler_core.objects.quotas import SETTINGS
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json, dig, text_at
from scheduler_core.reporting.quotas import not_allowed
from scheduler_core.state.queues import QueueLedger
from scheduler_core.webhook.request import ClusterView, Request

_REVIEWED = (Kind.JOB, Kind.POD_GROUP, Kind.QUEUE, Kind.HYPER_NODE, *WORKFLOWS)
_JOB_SPECS = {
    **dict.fromkeys((Kind.JOB, Kind.POD_GROUP, Kind.JOB_TEMPLATE), ("spec",)),
    Kind.CRON_JOB: ("spec", "jobTemplate", "spec"),
}


def findings_on(request: Request, cluster: ClusterView) -> Findings:
    """What is wrong with the write. What the cluster cannot be asked about is let through."""
    findings = Findings()
    try:
        if request.kind is Kind.QUEUE and request.object is None:
            _check_deletion(text_at(request.old_object, "metadata", "name"), cluster, findings)
        elif request.kind in _REVIEWED and request.object and _changes_a_setting(request):
            _check_document(request.object, request.old_object, findings)
            _check_queue(request, cluster, findings)
            if request.kind is Kind.JOB and request.old_object:
                findings.warnings += _refused_by_volcano(request.old_object, request.object)
    except ClusterError as error:
        findings.warnings.append(f"vcweb could not check this against the cluster: {error}")
    return findings


def _changes_a_setting(request: Request) -> bool:
    """A write of a status, a finalizer or a label passes, whatever else is wrong."""
    old, new = (
        dig(each, "metadata", "annotations") for each in (request.old_object, request.object)
    )
    return request.changes_the_spec or any(dig(old, key) != dig(new, key) for key in SETTINGS)


def _check_document(new: Json, old: Json | None, findings: Findings) -> None:
    """A mistake that was there before is only a warning, so that it can be mended bit by bit."""
    found = review(new) or Findings()
    known = (review(old) or Findings()).errors if old and found.errors else []
    findings.errors += [each for each in found.errors if each not in known]
    findings.warnings += [*found.warnings, *(each for each in found.errors if each in known)]


def _check_queue(request: Request, cluster: ClusterView, findings: Findings) -> None:
    if not request.kind or not (path := _JOB_SPECS.get(request.kind)):
        return
    old, new = (text_at(each, *path, "queue") for each in (request.old_object, request.object))
    field = ".".join([*path, "queue"])
    if (request.old_object and old == new) or any(e.startswith(field) for e in findings.errors):
        return
    name = cluster.default_queue(request.namespace) if new in ("", DEFAULT) else new
    # The queue may have been made or opened a moment ago, by the same `kubectl apply`.
    if _queue_fault(cluster.queues(), name, request.namespace) and (
        fault := _queue_fault(cluster.ask_for_queues(), name, request.namespace)
    ):
        # A workflow's Jobs come later, and by then the queue may be there.
        (findings.warn if request.kind in WORKFLOWS else findings.error)(field, fault)


def _queue_fault(ledger: QueueLedger, name: str, namespace: str) -> str:
    if not (queue := ledger.by_name.get(name)):
        return f"Queue {name[:70]} does not exist; create it, or name another queue."
    if cause := not_allowed(ledger, queue, namespace):
        return cause.summary
    if not queue.is_leaf:
        return f"Queue {name} has queues below it; use one that has none."
    shut = next((each for each in queue.lineage if not each.spec.is_open), None)
    return f"Queue {shut.name} is not open; open it or use another." if shut else ""


def _check_deletion(name: str, cluster: ClusterView, findings: Findings) -> None:
    queues = cluster.ask_for_queues().by_name.values()
    inside = {each.name for each in queues if any(a.name == name for a in each.lineage)}
    groups = (each for each in cluster.ask_for_groups() if each.phase is not Phase.COMPLETED)
    if number := sum(each.queue in inside for each in groups):
        findings.errors.append(
            f"Queue {name} still has {count(number, 'pod group')} in it or below it; close it, "
            "and delete it when empty"
        )
    elif below := sorted(inside - {name}):
        findings.warnings.append(f"Nothing will start in {below[0]}, which is below {name}")


def _refused_by_volcano(old: Json, new: Json) -> Iterator[str]:
    before, after = (_fixed_parts(each.get("spec")) for each in (old, new))
    for field in sorted(before.keys() | after.keys()):
        if before.get(field) != after.get(field):
            yield (
                f"spec.{field}: Volcano would refuse this edit; it lets only minAvailable, "
                "priorityClassName, and a task's replicas and minAvailable change"
            )


def _fixed_parts(spec: object) -> Json:
    """A Job's spec, without the fields that Volcano lets change."""
    fixed = _without(spec, "minAvailable", "priorityClassName")
    for field, free in (("tasks", ("replicas", "minAvailable")), ("volumes", ("volumeClaimName",))):
        if isinstance(listed := fixed.get(field), list):
            fixed[field] = [_without(each, *free) for each in listed]
    return fixed


def _without(value: object, *fields: str) -> Json:
    return {k: v for k, v in value.items() if k not in fields} if isinstance(value, dict) else {}
