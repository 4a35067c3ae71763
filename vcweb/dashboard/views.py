"""The pages that show. Each reads the mirror, and keeps its resource and filters in the URL."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import Count, FloatField, Q, QuerySet
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from scheduler_core.objects.job import JobPhase
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.units import in_reading_order
from scheduler_core.reporting.report import OBSTACLES, Code
from vcweb.dashboard import charts, meters
from vcweb.dashboard.charts import Bullet
from vcweb.dashboard.standing import (
    Standing,
    family_of,
    most_contended,
    problems,
    resources_of,
    standings,
)
from vcweb.mirror.filters import JobFilter, NodeFilter, PodGroupFilter
from vcweb.mirror.models import ClusterStatus, Eviction, Job, Node, PodGroup, Queue
from vcweb.queues.service import may_write

STALE_AFTER = timedelta(seconds=15)
QUEUES_A_PAGE = 25
ROWS_A_PAGE = 50
ROWS_IN_A_CARD = 12
_NEVER_A_GROUPS = {Code.NO_POD_GROUP, *OBSTACLES} - {Code.INVALID}


def overview(request: HttpRequest) -> HttpResponse:
    if not (status := ClusterStatus.objects.first()):
        return page(request, "starting.html", None)
    resource = _resource(request, status)
    queues = standings(resource)
    search = request.GET.get("search", "").strip().lower()
    shown = _paged(request, [each for each in queues if search in each.queue.name], QUEUES_A_PAGE)
    bullets = _bullets(shown, resource, status)
    waiting = PodGroup.objects.exclude(cause_code="").order_by("created", "key")
    return page(
        request,
        "overview.html",
        status,
        resource=resource,
        meters=meters.usage_meters(status),
        admission=[m for m in meters.admission_meters(status) if m.resource == resource],
        problems=problems(status, queues),
        queues=shown,
        searchable=bool(search) or len(queues) > QUEUES_A_PAGE,
        rows=list(zip(shown, bullets, strict=True)),
        chart=charts.shared_axis(bullets),
        waiting=waiting[:5],
        counts=PodGroup.objects.aggregate(
            running=Count("key", filter=Q(phase=Phase.RUNNING)),
            waiting=Count("key", filter=~Q(cause_code="")),
        ),
    )


def queue(request: HttpRequest, name: str) -> HttpResponse:
    row, status = get_object_or_404(Queue, name=name), ClusterStatus.objects.first()
    if not status:
        return page(request, "starting.html", None)
    resource, figures = _resource(request, status), row.figures
    names = in_reading_order({*resources_of(status), *figures.capability, *figures.pending})
    bullets = [Bullet.of(name, figures, each, divides=status.divides) for each in names]
    groups = PodGroup.objects.filter(queue=name)
    held = Cast(KeyTextTransform(resource, "allocated"), FloatField())
    holders = groups.exclude(allocated={}).order_by(held.desc(nulls_last=True), "key")
    waiting = groups.exclude(cause_code="").order_by("-priority", "created", "key")
    ancestors, below = family_of(row, tree := standings(resource))
    return page(
        request,
        "queue.html",
        status,
        queue=row,
        standing=next((each for each in tree if each.queue == row), None),
        ancestors=ancestors,
        below=_paged(request, below, QUEUES_A_PAGE),
        evictions=_evictions(Q(queue=name) | Q(for_queue=name)),
        resource=resource,
        bullets=bullets,
        chart=charts.own_axes(bullets),
        steps=[(each, figures.steps[each]) for each in names if each in figures.steps],
        holders=Paginator(holders, ROWS_IN_A_CARD).page(1),
        waiting=Paginator(waiting, ROWS_IN_A_CARD).page(1),
    )


def capacity(request: HttpRequest) -> HttpResponse:
    if not (status := ClusterStatus.objects.first()):
        return page(request, "starting.html", None)
    resource = _resource(request, status)
    busy = sorted(standings(resource), key=lambda each: -_committed(each.queue, resource))
    shown = [each for each in busy[:QUEUES_A_PAGE] if _committed(each.queue, resource)]
    bullets = [
        Bullet(
            b.name,
            resource,
            b.allocated,
            b.inqueue,
            ceiling=each.queue.figures.ceiling.get(resource),
        )
        for each, b in zip(shown, _bullets(shown, resource, status), strict=True)
    ]
    admitted = PodGroup.objects.filter(Q(phase=Phase.INQUEUE) | ~Q(inqueue={}))
    device = next((name for name in (resource, *resources_of(status)) if "/" in name), None)
    nodes = Node.objects.filter(state=Node.State.READY).only("pool", "allocatable", "used")
    free = [(n.pool, n.free[device]) for n in nodes if device in n.allocatable] if device else []
    return page(
        request,
        "capacity.html",
        status,
        resource=resource,
        meters=meters.admission_meters(status),
        rows=list(zip(shown, bullets, strict=True)),
        chart=charts.shared_axis(bullets, fit_limits=True),
        reservations=_paged(request, admitted.order_by("created", "key"), QUEUES_A_PAGE),
        device=device,
        histogram=charts.free_by_pool(device, free) if device and free else None,
    )


def jobs(request: HttpRequest) -> HttpResponse:
    found = JobFilter(request.GET, Job.objects.select_related("pod_group"))
    return page(
        request,
        "jobs.html",
        ClusterStatus.objects.first(),
        jobs=_paged(request, found.qs, ROWS_A_PAGE),
        errors=found.errors,
        queue_names=Queue.objects.values_list("name", flat=True),
        phases=list(JobPhase),
    )


def job(request: HttpRequest, namespace: str, name: str) -> HttpResponse:
    row = get_object_or_404(Job.objects.select_related("pod_group"), key=f"{namespace}/{name}")
    has_queue = Queue.objects.filter(name=row.queue).exists()
    evictions = _evictions_of(row.pod_group_id or "")
    status = ClusterStatus.objects.first()
    return page(request, "job.html", status, job=row, has_queue=has_queue, evictions=evictions)


def pod_groups(request: HttpRequest) -> HttpResponse:
    status = ClusterStatus.objects.first()
    found = PodGroupFilter(request.GET, PodGroup.objects.all())
    return page(
        request,
        "pod_groups.html",
        status,
        resource=_resource(request, status),
        groups=_paged(request, found.qs, ROWS_A_PAGE),
        errors=found.errors,
        queue_names=Queue.objects.values_list("name", flat=True),
        phases=list(Phase),
        codes=[code for code in Code if code not in _NEVER_A_GROUPS],
    )


def pod_group(request: HttpRequest, namespace: str, name: str) -> HttpResponse:
    group = get_object_or_404(PodGroup, key=f"{namespace}/{name}")
    return page(
        request,
        "pod_group.html",
        ClusterStatus.objects.first(),
        group=group,
        names=in_reading_order({*group.min_resources, *group.allocated, *group.pending}),
        has_queue=Queue.objects.filter(name=group.queue).exists(),
        evictions=_evictions_of(group.key),
    )


def nodes(request: HttpRequest) -> HttpResponse:
    status = ClusterStatus.objects.first()
    found = NodeFilter(request.GET, Node.objects.all())
    return page(
        request,
        "nodes.html",
        status,
        nodes=_paged(request, found.qs, ROWS_A_PAGE),
        errors=found.errors,
        names=[*(resources_of(status)[:4] if status else ()), "pods"],
        pools=Node.objects.exclude(pool="")
        .order_by("pool")
        .values_list("pool", flat=True)
        .distinct(),
        states=Node.State.choices,
    )


def page(
    request: HttpRequest, template: str, status: ClusterStatus | None, **context: object
) -> HttpResponse:
    """Render with what every page shows: how old its figures are."""
    context |= {
        "status": status,
        "stale": status and timezone.now() - status.as_of > STALE_AFTER,
        "resources": resources_of(status) if status else [],
        "may_write": may_write(request.user),
    }
    return render(request, f"dashboard/{template}", context)


def _resource(request: HttpRequest, status: ClusterStatus | None) -> str:
    if not status:
        return "cpu"
    chosen = request.GET.get("resource", "")
    return chosen if chosen in resources_of(status) else most_contended(status)


def _paged(request: HttpRequest, rows: QuerySet[Any] | list[Any], size: int) -> Page[Any]:
    return Paginator(rows, size).get_page(request.GET.get("page"))


def _evictions(which: Q) -> Page[Eviction]:
    return Paginator(Eviction.objects.filter(which), ROWS_IN_A_CARD).page(1)


def _evictions_of(group: str) -> Page[Eviction] | None:
    return _evictions(Q(group=group) | Q(for_group=group)) if group else None


def _bullets(queues: Iterable[Standing], resource: str, status: ClusterStatus) -> list[Bullet]:
    return [
        Bullet.of(q.queue.name, q.queue.figures, resource, divides=status.divides) for q in queues
    ]


def _committed(row: Queue, resource: str) -> float:
    return row.figures.allocated.get(resource, 0) + row.figures.inqueue.get(resource, 0)
