"""The pages about the cluster and its queues."""

from collections.abc import Iterable

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.units import in_reading_order
from vcweb.answers import fragmentation, holders, past
from vcweb.answers.questions import RANGES, window
from vcweb.answers.resources import resources_of
from vcweb.dashboard import charts, meters, tree
from vcweb.dashboard.charts import Bullet
from vcweb.dashboard.history_chart import step_chart
from vcweb.dashboard.page import (
    QUEUES_A_PAGE,
    ROWS_A_PAGE,
    ROWS_IN_A_CARD,
    card,
    evictions,
    page,
    paged,
    resource_of,
)
from vcweb.dashboard.standing import Standing, family_of, problems, standings
from vcweb.mirror.filters import NodeFilter
from vcweb.mirror.models import ClusterStatus, Node, PodGroup, Queue
from vcweb.queues.access import access_of

_ROWS_AT_A_GLANCE = 5


def overview(request: HttpRequest) -> HttpResponse:
    if not (status := ClusterStatus.objects.first()):
        return page(request, "starting.html", None)
    access, resource = access_of(request), resource_of(request, status)
    queues, search = standings(resource), request.GET.get("search", "").strip().lower()
    many, rows = len(queues) > QUEUES_A_PAGE, [q for q in queues if search in q.queue.name]
    folded = tree.Folded(rows, 0)
    if many and not search:
        folded = tree.fold(
            queues, request.GET.getlist("open"), access.own, idle="idle" in request.GET
        )
    shown = paged(request, folded.rows, QUEUES_A_PAGE)
    bullets = _bullets(shown, resource, status)
    waiting = PodGroup.objects.filter(cause_code__gt="").order_by("created", "key")
    mine = waiting.filter(queue__in=access.mine) if access.own else access.only_seen(waiting)
    return page(
        request,
        "overview.html",
        status,
        resource=resource,
        meters=meters.usage_meters(status),
        admission=[m for m in meters.admission_meters(status) if m.resource == resource],
        problems=problems(status, queues, access),
        moves=_moves(status) if status.mode == "observe" and access.sees_all else None,
        shown_findings=":" if "findings" in request.GET else f":{ROWS_IN_A_CARD}",
        queues=shown,
        searchable=bool(search) or many,
        idle=folded.idle,
        extremes=tree.extremes(queues, resource) if many and status.divides else [],
        rows=list(zip(shown, bullets, strict=True)),
        chart=charts.shared_axis(bullets),
        waiting=mine[:_ROWS_AT_A_GLANCE],
        evictions=evictions(request, Q(), _ROWS_AT_A_GLANCE),
        counts={
            "running": sum(q.queue.figures.pod_groups.get(Phase.RUNNING, 0) for q in queues),
            "waiting": mine.count(),
        },
    )


def _moves(status: ClusterStatus) -> list[dict[str, object]]:
    """An observer's findings, for each direction."""
    moves: list[dict[str, object]] = []
    for move, title in (("to-vcweb", "Moving to vcweb"), ("back", "Moving back to Volcano")):
        findings = [each for each in status.findings if each["move"] == move]
        blockers = sum(each["blocks"] for each in findings)
        if findings or move == "to-vcweb":
            moves.append({"title": title, "findings": findings, "blockers": blockers})
    return moves


def queue(request: HttpRequest, name: str) -> HttpResponse:
    row, status = get_object_or_404(Queue, name=name), ClusterStatus.objects.first()
    if not status:
        return page(request, "starting.html", None)
    access, resource, figures = access_of(request), resource_of(request, status), row.figures
    names = in_reading_order({*resources_of(status), *figures.capability, *figures.pending})
    bullets = [Bullet.of(name, figures, each, divides=status.divides) for each in names]
    groups = access.only_seen(PodGroup.objects.filter(queue=name))
    ancestors, below = family_of(row, queues := standings(resource))
    lineage = [*Queue.objects.filter(name=ROOT), *ancestors, row]
    span = request.GET["range"] if request.GET.get("range") in RANGES else "1h"
    history = past.history(name, resource, *window(span, status.as_of))
    return page(
        request,
        "queue.html",
        status,
        queue=row,
        may_write=access.may_write(row),
        may_divide=access.divides(name),
        sees_jobs=access.sees(name),
        standing=next((each for each in queues if each.queue == row), None),
        ancestors=ancestors,
        below=paged(request, below, QUEUES_A_PAGE),
        evictions=evictions(request, Q(queue=name) | Q(for_queue=name)),
        resource=resource,
        bullets=[(each, _capped_by(each.resource, lineage)) for each in bullets],
        chart=charts.own_axes(bullets),
        steps=[(each, figures.steps[each]) for each in names if each in figures.steps],
        holdings=holders.holdings(access, row, status, resource, ROWS_IN_A_CARD),
        waiting=card(groups.filter(cause_code__gt="").order_by("rank", "created", "key")),
        ranges=list(RANGES),
        range=span,
        steps_back=history.points[: -ROWS_A_PAGE - 1 : -1] if "table" in request.GET else None,
        history=step_chart(history),
    )


def capacity(request: HttpRequest) -> HttpResponse:
    if not (status := ClusterStatus.objects.first()):
        return page(request, "starting.html", None)
    access, resource = access_of(request), resource_of(request, status)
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
    admitted = paged(request, holders.reservations(), QUEUES_A_PAGE)
    device = next((name for name in (resource, *resources_of(status)) if "/" in name), None)
    free = fragmentation.buckets(device) if device else []
    return page(
        request,
        "capacity.html",
        status,
        resource=resource,
        meters=meters.admission_meters(status),
        idle=meters.idle_meter(status, resource),
        rows=list(zip(shown, bullets, strict=True)),
        chart=charts.shared_axis(bullets, fit_limits=True),
        reservations=admitted,
        reserved=[(group, holders.reservation(access, group)) for group in admitted],
        device=device,
        buckets=free,
        histogram=charts.free_by_pool(device, free) if device and free else None,
    )


def nodes(request: HttpRequest) -> HttpResponse:
    status = ClusterStatus.objects.first()
    found = NodeFilter(request.GET, Node.objects.all())
    pools = Node.objects.exclude(pool="").order_by("pool").values_list("pool", flat=True)
    return page(
        request,
        "nodes.html",
        status,
        nodes=paged(request, found.qs, ROWS_A_PAGE),
        errors=found.errors,
        names=[*(resources_of(status)[:4] if status else ()), "pods"],
        pools=pools.distinct(),
        states=Node.State.choices,
    )


def _capped_by(resource: str, lineage: list[Queue]) -> str:
    """The ancestor whose capability the queue has, if that is not its own."""
    limit = lineage[-1].figures.capability.get(resource)
    same = (each.name for each in lineage if each.figures.capability.get(resource) == limit)
    source = next(same)
    return "" if limit is None or source == lineage[-1].name else source


def _bullets(queues: Iterable[Standing], resource: str, status: ClusterStatus) -> list[Bullet]:
    return [
        Bullet.of(q.queue.name, q.queue.figures, resource, divides=status.divides) for q in queues
    ]


def _committed(row: Queue, resource: str) -> float:
    return row.figures.allocated.get(resource, 0) + row.figures.inqueue.get(resource, 0)
