"""The pages about the past, and a person's tokens."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from scheduler_core.errors import ClusterError
from vcweb.accounts.credentials import issue_token
from vcweb.accounts.forms import TokenForm
from vcweb.accounts.models import ApiToken
from vcweb.answers import past
from vcweb.answers.questions import UsageForm
from vcweb.dashboard.page import QUEUES_A_PAGE, ROWS_A_PAGE, page, paged, resource_of
from vcweb.mirror.filters import ChangeFilter
from vcweb.mirror.history import Change
from vcweb.mirror.models import ClusterStatus
from vcweb.queues import reverting
from vcweb.queues.access import access_of
from vcweb.queues.service import InvalidEditError


def usage(request: HttpRequest) -> HttpResponse:
    status, form = ClusterStatus.objects.first(), UsageForm(request.GET)
    resource, uses, waits = resource_of(request, status), [], []
    if form.is_valid():
        days, queue = (
            (form.cleaned_data["since"], form.cleaned_data["until"]),
            form.cleaned_data["queue"],
        )
        uses = past.usage(access_of(request), resource, *days, queue)
        waits = past.experiences(resource, *days, queue)
    return page(
        request,
        "usage.html",
        status,
        resource=resource,
        asked=form.cleaned_data,
        errors=form.errors,
        uses=paged(request, uses, ROWS_A_PAGE),
        most=max((use.hours for use in uses), default=0),
        total=sum(use.hours for use in uses),
        waits=waits[:QUEUES_A_PAGE],
        counted_until=past.counted_until(),
    )


def changes(request: HttpRequest) -> HttpResponse:
    found, access = ChangeFilter(request.GET, Change.objects.all()), access_of(request)
    shown = paged(request, found.qs, ROWS_A_PAGE)
    rows = [
        (
            each,
            list(reverting.differences(each.before, each.after)),
            access.divides((each.after or each.before)["parent"]),
        )
        for each in shown
    ]
    status = ClusterStatus.objects.first()
    return page(request, "changes.html", status, changes=shown, rows=rows, errors=found.errors)


@require_POST
def revert(request: HttpRequest, number: int) -> HttpResponse:
    change = get_object_or_404(Change, pk=number)
    try:
        reverting.revert(request.user, change)
    except (ClusterError, InvalidEditError) as error:
        messages.error(request, f"Not reverted: {error}.")
    else:
        messages.success(request, f"The change to queue {change.queue} was reverted.")
    return redirect("changes")


@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    user: Any = request.user
    form, secret = TokenForm(request.POST if request.method == "POST" else None), None
    if form.is_valid():
        secret, form = issue_token(user, form.cleaned_data["name"]), TokenForm()
    own = ApiToken.objects.filter(user=user).order_by("-id")
    return page(
        request, "tokens.html", ClusterStatus.objects.first(), form=form, secret=secret, tokens=own
    )


@require_POST
def revoke(request: HttpRequest, number: int) -> HttpResponse:
    get_object_or_404(ApiToken, pk=number, user=request.user).delete()
    messages.success(request, "The token was revoked.")
    return redirect("tokens")
