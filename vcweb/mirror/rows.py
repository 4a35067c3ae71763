"""Records and reports as rows."""

import math
import struct
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from msgspec import to_builtins

from scheduler_core.admission.queue_extras import extras_of
from scheduler_core.admission.queue_quotas import quotas_of
from scheduler_core.admission.queues import RESOURCE_FIELDS, resource_list
from scheduler_core.objects import queue as records
from scheduler_core.objects.queue import FIFO, TRAVERSE, QueueState
from scheduler_core.reporting.report import (
    EvictionReport,
    GroupReport,
    JobReport,
    NodeReport,
    Report,
    WorkflowReport,
)
from vcweb.mirror.models import ClusterStatus, Eviction, Job, Node, PodGroup, Queue, Workflow
from vcweb.mirror.storing import fitted

_POOL_LABELS = (
    "volcano.sh/nodegroup-name",
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "nvidia.com/gpu.product",
    "node.kubernetes.io/instance-type",
)


def queue_fields(queue: records.Queue) -> dict[str, Any]:
    """The columns that come from the Queue object, as opposed to a session."""
    quantities = {
        field: {name: str(value) for name, value in resource_list(queue.spec, field).items()}
        for field in RESOURCE_FIELDS
    }
    fields = {
        "version": queue.revision,
        "created": _moment(queue.created),
        "weight": queue.weight,
        "priority": queue.priority,
        "parent": queue.parent,
        "reclaimable": queue.reclaimable,
        "dequeue_strategy": FIFO if queue.fifo else TRAVERSE,
        "managed_by": queue.managed_by,
        "state": (queue.state or QueueState.OPEN).value,
        "extras": extras_of(queue) | quotas_of(queue),
        **quantities,
    }
    return {name: fitted(Queue._meta.get_field(name), value) for name, value in fields.items()}


def owner_of(namespace: str, *labels: Mapping[str, str]) -> str:
    """Kubernetes records no submitter."""
    return next(filter(None, (each.get(settings.OWNER_LABEL) for each in labels)), namespace)


def _to_act_on(work: GroupReport | JobReport) -> dict[str, str]:
    return {
        "uid": work.uid,
        "labelled_owner": owner_of("", work.labels),
        "held_by": work.held_by,
        "priority_class": work.priority_class,
    }


def _sortable(rank: Sequence[float]) -> str:
    """Text that sorts as the numbers do."""
    bits = (struct.unpack(">q", struct.pack(">d", number + 0.0))[0] for number in rank)
    return "".join(f"{each + 2**63 if each >= 0 else ~each:016x}" for each in bits)


def group_row(group: GroupReport, admitted: float | None) -> PodGroup:
    namespace, _, name = group.key.partition("/")
    cause = group.cause
    return PodGroup(
        key=group.key,
        namespace=namespace,
        name=name,
        queue=group.queue,
        phase=group.phase.value,
        priority=group.priority,
        created=_moment(group.created),
        min_member=group.min_member,
        min_resources=group.min_resources,
        pods=group.pods,
        placed=group.placed,
        roles=to_builtins(group.roles),
        allocated=group.allocated,
        inqueue=group.inqueue,
        pending=group.pending,
        held_room=group.held_room,
        cause_code=cause.code.value if cause else "",
        cause=cause.to_json() | {"queues_of": cause.queues_of} if cause else None,
        condition=group.condition,
        owner=owner_of(namespace, group.labels),
        pod_names=" ".join(group.pod_names),
        estimate=to_builtins(group.estimate),
        rank=_sortable(group.rank),
        exposed_from=group.exposed_from if group.exposed_from < math.inf else None,
        workload=group.workload,
        workload_api=group.workload_api,
        nodes=group.nodes,
        admitted=None if admitted is None else _moment(admitted),
        lapsed=group.lapsed,
        topology=to_builtins(group.topology),
        **_to_act_on(group),
    )


def job_row(job: JobReport) -> Job:
    namespace, _, name = job.key.partition("/")
    return Job(
        key=job.key,
        namespace=namespace,
        name=name,
        queue=job.queue,
        phase=job.phase.value,
        reason=str(job.reason),
        message=job.message,
        created=_moment(job.created),
        retries=job.retries,
        tasks=to_builtins(job.tasks),
        warnings=job.warnings,
        workflow=job.workflow,
        pod_group_id=job.pod_group or None,
        **_to_act_on(job),
    )


def workflow_row(workflow: WorkflowReport) -> Workflow:
    kind, namespace, name = workflow.key.split("/")
    return Workflow(
        key=workflow.key,
        kind=kind,
        namespace=namespace,
        name=name,
        queue=workflow.queue,
        state=workflow.state,
        message=workflow.message,
        created=_moment(workflow.created),
        schedule=workflow.schedule,
        last_run=_moment(workflow.last_run) if workflow.last_run else None,
        next_run=_moment(workflow.next_run) if workflow.next_run else None,
        steps=to_builtins(workflow.steps),
        warnings=workflow.warnings,
    )


def eviction_row(eviction: EvictionReport, workloads: Mapping[str, str]) -> Eviction:
    """`workloads` is by group."""
    return Eviction(
        **to_builtins(eviction) | {"at": _moment(eviction.at)},
        workload=workloads.get(eviction.group, ""),
        for_workload=workloads.get(eviction.for_group, ""),
    )


def node_row(node: NodeReport) -> Node:
    state = Node.State.CORDONED if node.cordoned else Node.State.READY
    cards = [each for each in node.devices if each.kind == "card"]
    return Node(
        name=node.name,
        state=state if node.ready else Node.State.NOT_READY,
        pool=next((node.labels[key] for key in _POOL_LABELS if key in node.labels), ""),
        labels=node.labels,
        taints=node.taints,
        allocatable=node.allocatable,
        used=node.used,
        other_schedulers=node.other_schedulers,
        domains={each.name: [each.tier, each.kind] for each in node.domains},
        problem=node.problem,
        free_cards=sum(card.free == 1 for card in cards) if cards else None,
        devices=to_builtins(node.devices),
    )


def cluster_row(report: Report, mode: str, leader: str) -> ClusterStatus:
    return ClusterStatus(
        pk=1,
        mode=mode,
        leader=leader,
        ledger_repairs=report.ledger_repairs,
        as_of=_moment(report.as_of),
        from_this_run=True,
        divides=report.divides,
        reported_totals=to_builtins(report.totals),
        reported_overcommit=to_builtins(report.overcommit),
        warnings=report.warnings,
        private_warnings=report.private_warnings,
        idle=report.idle,
        session_times=report.session_times,
        configuration=report.configuration,
        actions=list(report.actions),
        unread_queue_fields=report.unread_queue_fields,
        alerts=to_builtins(report.alerts),
        missing_permissions=report.missing_permissions,
        findings=to_builtins(report.findings),
        set_aside=report.set_aside,
        slow_namespaces=report.slow_namespaces,
    )


def _moment(seconds: float) -> datetime:
    # A queue that could not be read has no age.
    return datetime.fromtimestamp(seconds if seconds < float("inf") else 0, UTC)
