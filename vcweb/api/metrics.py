"""`/metrics`: Volcano's queue series, in its names and units, and our own. None names a job."""

import math
from collections.abc import Iterator, Mapping

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector
from rest_framework.request import Request

from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import CPU, MEMORY, PODS, is_device_key
from scheduler_core.reporting.report import Alert, QueueFigures
from vcweb.answers.resources import resources_in_total, resources_of
from vcweb.api.answers import AnyFormat, current_status
from vcweb.engine.failures import failures_counted
from vcweb.mirror.models import ClusterStatus, Queue

_SERIES = {
    "allocated": "What the queue's placed pods request",
    "request": "Its demand: allocated, inqueue and pending",
    "deserved": "Its fair share",
    "inqueue": "What its admitted groups have reserved",
    "capacity": "Its capability, or +Inf",
    "real_capacity": "Its ceiling",
}
_ALERTS = {
    Alert.VOLCANO_RUNNING: "1 if Volcano's scheduler or controllers run while vcweb schedules",
    Alert.CONFIGURATION_REFUSED: "1 if the latest configuration was refused",
    Alert.CLOCK_WRONG: "1 if the scheduler's clock has jumped, or disagrees with the cluster's",
}


@extend_schema(exclude=True)
class Metrics(AnyFormat):
    def get(self, request: Request) -> HttpResponse:
        # Sessions that have failed from the start have left no report, and must still show.
        status = ClusterStatus.objects.first() if failures_counted() else current_status()
        text = generate_latest(_Mirror(status))
        return HttpResponse(text, "text/plain; version=0.0.4; charset=utf-8")


class _Mirror(Collector):
    def __init__(self, status: ClusterStatus | None) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily(
            "vcweb_session_failures", "Sessions that raised", failures_counted()
        )
        if not self._status:
            return
        queues = list(Queue.objects.all())
        yield from _volcanos(queues, {CPU, MEMORY, *resources_of(self._status)} - {PODS})
        yield from _ours(queues, self._status)
        yield from _of_waits_and_budgets(queues, self._status)


def _volcanos(queues: list[Queue], resources: set[str]) -> Iterator[Metric]:
    """Everything but memory is in thousandths, GPUs too."""
    amounts = {queue.name: _amounts(queue.figures, resources) for queue in queues}
    for series, meaning in _SERIES.items():
        prefix = f"volcano_queue_{series}"
        cpu = Gauge(f"{prefix}_milli_cpu", meaning, labels=["queue_name"])
        memory = Gauge(f"{prefix}_memory_bytes", meaning, labels=["queue_name"])
        scalars = Gauge(f"{prefix}_scalar_resources", meaning, labels=["queue_name", "resource"])
        for name, parts in amounts.items():
            cpu.add_metric([name], parts[series].get(CPU, 0) * 1000)
            memory.add_metric([name], parts[series].get(MEMORY, 0))
            of_devices = filter(is_device_key, parts[series])
            for resource in sorted({*resources, *of_devices} - {CPU, MEMORY}):
                scalars.add_metric([name, resource], parts[series].get(resource, 0) * 1000)
        yield from (cpu, memory, scalars)
    plain: dict[str, tuple[str, list[float]]] = {
        "weight": ("Its weight", [queue.weight for queue in queues]),
        "share": ("Allocated over deserved, at its most", [q.figures.share for q in queues]),
        "overused": ("1 if it has all that it deserves", [_is_overused(q.figures) for q in queues]),
        **{
            f"pod_group_{phase.lower()}_count": (
                f"Its groups that are {phase}",
                [queue.figures.pod_groups.get(phase, 0) for queue in queues],
            )
            for phase in Phase
        },
    }
    for series, (meaning, values) in plain.items():
        gauge = Gauge(f"volcano_queue_{series}", meaning, labels=["queue_name"])
        for queue, value in zip(queues, values, strict=True):
            gauge.add_metric([queue.name], value)
        yield gauge


def _amounts(figures: QueueFigures, resources: set[str]) -> dict[str, Mapping[str, float]]:
    parts = figures.allocated, figures.inqueue, figures.pending
    wanted = {name for part in parts for name in part}
    return {
        "allocated": figures.allocated,
        "request": {name: sum(part.get(name, 0) for part in parts) for name in wanted},
        "deserved": figures.deserved,
        "inqueue": figures.inqueue,
        "capacity": dict.fromkeys(resources, math.inf) | figures.capability,
        "real_capacity": figures.ceiling,
    }


def _is_overused(figures: QueueFigures) -> float:
    met = (figures.allocated.get(name, 0) >= due for name, due in figures.deserved.items())
    return float(bool(figures.deserved) and all(met))


def _ours(queues: list[Queue], status: ClusterStatus) -> Iterator[Metric]:
    """In cores, bytes and devices."""
    overcommit = status.overcommit
    if overcommit.factor:
        yield Gauge("vcweb_overcommit_factor", "The budget over allocatable", overcommit.factor)
    for part in ("budget", "used", "inqueue"):
        gauge = Gauge(f"vcweb_overcommit_{part}", f"Admission: {part}", labels=["resource"])
        for name in resources_in_total(status) if overcommit.factor or part != "budget" else ():
            gauge.add_metric([name], getattr(overcommit, part).get(name, 0))
        yield gauge
    idle = Gauge("vcweb_idle", "What no pod requests", labels=["resource", "reason"])
    for name, reasons in status.idle.items():
        for reason, amount in reasons.items():
            idle.add_metric([name, reason], amount)
    waiting = Gauge("vcweb_waiting_groups", "Groups that wait", labels=["queue_name", "cause"])
    for queue in queues:
        for code, by_resource in queue.figures.waiting.items():
            waiting.add_metric([queue.name, code], sum(by_resource.values()))
    yield from (idle, waiting)
    yield Gauge("vcweb_report_timestamp_seconds", "When these were true", status.as_of.timestamp())
    for alert, meaning in _ALERTS.items():
        yield Gauge(f"vcweb_{alert}", meaning, float(alert in status.alerts))
    meaning = "Permissions that the scheduler lacks, and does without"
    yield Gauge("vcweb_missing_permissions", meaning, len(status.missing_permissions))
    yield Gauge("vcweb_set_aside_objects", "Objects that a session failed on", status.set_aside)
    meaning = "The longest write of the last minute, where that is slow"
    slow = Gauge("vcweb_slow_write_seconds", meaning, labels=["namespace"])
    for namespace, seconds in status.slow_namespaces.items():
        slow.add_metric([namespace], seconds)
    yield slow
    meaning = "Times that the leader found its ledger wrong, and rebuilt it"
    yield CounterMetricFamily("vcweb_ledger_repairs", meaning, status.ledger_repairs)
    if times := status.session_times:
        meaning = "Sessions that had something to look at, with their controllers"
        yield HistogramMetricFamily(
            "vcweb_session_duration_seconds", meaning, times["buckets"], times["sum"]
        )


def _of_waits_and_budgets(queues: list[Queue], status: ClusterStatus) -> Iterator[Metric]:
    meaning = "The age of the oldest group in or below it that has yet to start, or 0"
    waits = Gauge("vcweb_queue_longest_wait_seconds", meaning, labels=["queue_name"])
    labels, now = ["queue_name", "resource"], status.as_of.timestamp()
    hours = Gauge("vcweb_queue_budget_hours", "Its budget for a period", labels=labels)
    spent = Gauge("vcweb_queue_budget_spent_hours", "What it has spent of that", labels=labels)
    meaning = "When it will have spent it all at the present rate, if that is before its renewal"
    ends = Gauge("vcweb_queue_budget_runs_out_timestamp_seconds", meaning, labels=labels)
    for queue in queues:
        figures = queue.figures
        waits.add_metric([queue.name], max(now - (figures.waiting_since or now), 0))
        for name, each in figures.budget.resources.items() if figures.budget else ():
            hours.add_metric([queue.name, name], each.hours)
            spent.add_metric([queue.name, name], each.spent)
            if each.runs_out:
                ends.add_metric([queue.name, name], each.runs_out)
    yield from (waits, hours, spent, ends)
