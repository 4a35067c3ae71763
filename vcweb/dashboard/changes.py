"""The change log's page."""

import difflib
from collections.abc import Iterator

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from scheduler_core.errors import ClusterError
from vcweb.answers.editing import outcome_of
from vcweb.dashboard.page import ROWS_A_PAGE, page, paged
from vcweb.mirror.filters import ChangeFilter
from vcweb.mirror.history import Change
from vcweb.mirror.models import ClusterStatus
from vcweb.mirror.workloads import full_name
from vcweb.queues import reverting
from vcweb.queues.access import Access, access_of
from vcweb.queues.differences import in_words
from vcweb.queues.service import InvalidEditError


def changes(request: HttpRequest) -> HttpResponse:
    access = access_of(request)
    found = ChangeFilter(request.GET, access.changes())
    shown = paged(request, found.qs, ROWS_A_PAGE)
    people = access.changes().exclude(actor="").order_by("actor").values_list("actor", flat=True)
    return page(
        request,
        "changes.html",
        ClusterStatus.objects.first(),
        changes=shown,
        rows=[_row(access, each) for each in shown],
        people=people.distinct(),
        kinds=Change.Kind.choices,
        errors=found.errors,
    )


@require_POST
def revert(request: HttpRequest, number: int) -> HttpResponse:
    change = get_object_or_404(access_of(request).changes(), pk=number)
    try:
        reverting.revert(request.user, change)
    except PermissionDenied as error:
        if not _may_revert(access_of(request), change):
            raise
        messages.error(request, f"Not reverted: {error}")
    except (ClusterError, InvalidEditError) as error:
        messages.error(request, f"{outcome_of(error, 'reverted')}: {error}.")
    else:
        messages.success(request, f"Change {number}, to queue {change.queue}, was reverted.")
    return redirect("changes")


def changed_lines(before: str, after: str) -> Iterator[str]:
    """A unified diff of two configurations, without its headings."""
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=1, lineterm="")
    return (line for line in list(lines)[2:] if not line.startswith("@@"))


def _row(access: Access, change: Change) -> dict[str, object]:
    if change.kind == Change.Kind.CONFIGURATION:
        lines = changed_lines(change.before["configuration"], change.after["configuration"])
        return {"change": change, "subject": "Scheduler configuration", "diff": "\n".join(lines)}
    row = {"change": change, "differences": in_words(change.before, change.after)}
    if change.kind == Change.Kind.JOB:
        namespace, _, workload = change.job.partition("/")
        return row | {"subject": full_name(f"{namespace}/", workload)}
    return row | {"subject": change.queue, "may_revert": _may_revert(access, change)}


def _may_revert(access: Access, change: Change) -> bool:
    """For showing the button. The write path has the last word."""
    return change.confirmed and access.divides((change.after or change.before)["parent"])
