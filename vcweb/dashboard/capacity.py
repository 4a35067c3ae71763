"""The page about admission, and about room that stands idle."""

from django.http import HttpRequest, HttpResponse

from scheduler_core.objects.quantity import in_total
from scheduler_core.reporting.idle import PARTS_OF_CARDS
from vcweb.answers import configuration, fragmentation, holders
from vcweb.answers.resources import resources_of
from vcweb.dashboard import charts, meters
from vcweb.dashboard.charts import Bullet
from vcweb.dashboard.page import QUEUES_A_PAGE, page, paged, resource_of
from vcweb.dashboard.standing import standings
from vcweb.mirror.models import ClusterStatus, Queue
from vcweb.queues.access import access_of


def capacity(request: HttpRequest) -> HttpResponse:
    if not (status := ClusterStatus.objects.first()):
        return page(request, "starting.html", None)
    access, resource = access_of(request), resource_of(request, status)
    busy = sorted(standings(resource), key=lambda each: -_committed(each.queue, resource))
    shown = [each for each in busy[:QUEUES_A_PAGE] if _committed(each.queue, resource)]
    bullets = [_against_ceiling(each.queue, resource) for each in shown]
    admitted = paged(request, holders.reservations(), QUEUES_A_PAGE)
    device = next((name for name in (resource, *resources_of(status)) if "/" in name), None)
    free = fragmentation.buckets(device) if device else []
    return page(
        request,
        "capacity.html",
        status,
        resource=resource,
        policy=configuration.running_policy(status),
        advice=configuration.advice(status),
        may_replay=access.is_operator,
        meters=meters.admission_meters(status),
        idle=meters.idle_meter(status, resource),
        rows=list(zip(shown, bullets, strict=True)),
        chart=charts.shared_axis(bullets, fit_limits=True),
        reservations=admitted,
        reserved_resource=in_total(resource),  # a reservation names no GPU model
        reserved=[(group, holders.reservation(access, group)) for group in admitted],
        device=device,
        buckets=free,
        in_parts=status.idle.get(device, {}).get(PARTS_OF_CARDS, 0),
        histogram=charts.free_by_pool(device, free) if device and free else None,
    )


def _against_ceiling(queue: Queue, resource: str) -> Bullet:
    figures = queue.figures
    allocated, inqueue = (part.get(resource, 0) for part in (figures.allocated, figures.inqueue))
    return Bullet(queue.name, resource, allocated, inqueue, ceiling=figures.ceiling.get(resource))


def _committed(queue: Queue, resource: str) -> float:
    return queue.figures.allocated.get(resource, 0) + queue.figures.inqueue.get(resource, 0)
