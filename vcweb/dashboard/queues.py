"""A queue's page."""

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from scheduler_core.admission.queue_extras import EXTRA_FIELDS
from scheduler_core.admission.queue_quotas import QUOTA_FIELDS
from scheduler_core.objects.quantity import is_device_key
from scheduler_core.objects.queue import DEFAULT, ROOT
from scheduler_core.objects.units import in_reading_order
from vcweb.answers import holders, past
from vcweb.answers.leftovers import leftovers, why_it_stays
from vcweb.answers.questions import RANGES, window
from vcweb.answers.resources import resources_of
from vcweb.dashboard import charts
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
from vcweb.dashboard.shares import reason_for_share
from vcweb.dashboard.standing import family_of, standings
from vcweb.mirror.models import ClusterStatus, PodGroup, Queue
from vcweb.mirror.tree import within
from vcweb.queues import job_actions
from vcweb.queues.access import Access, access_of
from vcweb.queues.differences import in_words
from vcweb.queues.service import how_to_divide

_MOST_ROWS = 1000  # of a table that has been asked to show all


def queue(request: HttpRequest, name: str) -> HttpResponse:
    row, status = get_object_or_404(Queue, name=name), ClusterStatus.objects.first()
    if not status:
        return page(request, "starting.html", None)
    access, resource, figures = access_of(request), resource_of(request, status), row.figures
    wanted = (each for each in figures.pending if not is_device_key(each))
    names = in_reading_order({*resources_of(status), *figures.capability, *wanted})
    bullets = [Bullet.of(name, figures, each, divides=status.divides) for each in names]
    groups = access.only_seen(PodGroup.objects.filter(within(name)))
    ancestors, below = family_of(row, queues := standings(resource))
    lineage = [*Queue.objects.filter(name=ROOT), *ancestors, row]
    every_queue = [each.queue for each in queues]
    siblings = [each for each in every_queue if (each.parent or ROOT) == (row.parent or ROOT)]
    order = ("created", "key") if below else ("rank", "created", "key")
    span = request.GET["range"] if request.GET.get("range") in RANGES else "1h"
    history = past.history(name, resource, *window(span, status.as_of))
    most = _MOST_ROWS if "all" in request.GET else ROWS_IN_A_CARD
    is_divisible = name != DEFAULT and not figures.pod_groups
    return page(
        request,
        "queue.html",
        status,
        queue=row,
        extras=in_words(None, {k: v for k, v in (row.extras or {}).items() if k in EXTRA_FIELDS}),
        quotas=[
            q
            for q in dict.fromkeys(reversed(lineage))
            if q.extras and q.extras.keys() & QUOTA_FIELDS
        ],
        may_write=access.may_write(row),
        may_divide=access.divides(name) and is_divisible,
        how_to_divide=how_to_divide(name) if name in access.managed and not is_divisible else "",
        sees_jobs=access.sees(name),
        standing=next((each for each in queues if each.queue == row), None),
        ancestors=ancestors,
        below=paged(request, below, QUEUES_A_PAGE),
        evictions=evictions(request, within(name) | within(name, "for_queue")),
        resource=resource,
        bullets=[(each, _capped_by(each.resource, lineage)) for each in bullets],
        chart=charts.own_axes(bullets),
        steps=[
            (each, figures.steps[each], reason_for_share(row, siblings, each))
            for each in names
            if each in figures.steps
        ],
        holdings=holders.holdings(access, row, status, resource, most, every_queue),
        at_risk=card(access.only_seen(holders.groups_at_risk(name, every_queue)), most),
        waiting=card(groups.filter(cause_code__gt="").order_by(*order)),
        closing=None if row.state == "Open" else _closing(access, name, most),
        ranges=list(RANGES),
        range=span,
        steps_back=history.points[: -ROWS_A_PAGE - 1 : -1] if "table" in request.GET else None,
        history=step_chart(history),
    )


def _closing(access: Access, name: str, most: int) -> dict[str, object]:
    """What remains in a queue that is not open, and which of that will never leave by itself."""
    remaining = PodGroup.objects.filter(within(name)).order_by("phase")
    stuck = card(access.only_seen(leftovers(name)), most)
    return {
        "remaining": dict(remaining.values_list("phase").annotate(Count("key"))),
        "leftovers": stuck,
        "rows": [(g, why_it_stays(g), bool(job_actions.offered(access, g))) for g in stuck],
    }


def _capped_by(resource: str, lineage: list[Queue]) -> str:
    """The ancestor whose capability the queue has, if that is not its own."""
    limit = lineage[-1].figures.capability.get(resource)
    same = (each.name for each in lineage if each.figures.capability.get(resource) == limit)
    source = next(same)
    return "" if limit is None or source == lineage[-1].name else source
