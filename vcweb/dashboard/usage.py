"""The page about who used what, and its CSV."""

from django.http import HttpRequest, HttpResponse

from vcweb.answers import past
from vcweb.answers.questions import UsageForm
from vcweb.dashboard.page import QUEUES_A_PAGE, ROWS_A_PAGE, page, paged, resource_of
from vcweb.mirror.models import ClusterStatus
from vcweb.queues.access import access_of


def usage(request: HttpRequest) -> HttpResponse:
    status, form = ClusterStatus.objects.first(), UsageForm(request.GET)
    is_valid, asked = form.is_valid(), form.cleaned_data  # without the filters that are wrong
    resource, queue = asked.get("resource") or resource_of(request, status), asked.get("queue", "")
    days = asked["since"], asked["until"]
    uses = past.usage(access_of(request), resource, *days, queue)
    if is_valid and request.GET.get("format") == "csv":
        return past.as_csv(uses, *days)
    total, by_model = sum(use.hours for use in uses), past.hours_by_model(uses)
    return page(
        request,
        "usage.html",
        status,
        resource=resource,
        asked=asked,
        errors=form.errors,
        uses=paged(request, uses, ROWS_A_PAGE),
        most=max((use.hours for use in uses), default=0),
        total=total,
        by_model=by_model,
        without_a_model=round(total - sum(by_model.values()), 1),
        waits=past.experiences(resource, *days, queue)[:QUEUES_A_PAGE],
        counted_until=past.counted_until(),
    )
