"""What every page shares. Each reads the mirror, and keeps its resource and filters in the URL."""

from datetime import timedelta
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from vcweb.answers.resources import most_contended, resources_of
from vcweb.mirror.models import ClusterStatus, Eviction
from vcweb.mirror.recorder import recording_fault
from vcweb.queues.access import access_of

STALE_AFTER = timedelta(seconds=15)
QUEUES_A_PAGE = 25
ROWS_A_PAGE = 50
ROWS_IN_A_CARD = 12


def page(
    request: HttpRequest, template: str, status: ClusterStatus | None, **context: object
) -> HttpResponse:
    """Render with how old the figures are."""
    stale = status and timezone.now() - status.as_of > STALE_AFTER
    context |= {
        "status": status,
        "stale": stale,
        "stale_after": STALE_AFTER.seconds,
        "unrecorded": stale and recording_fault(),
        "observing": status and status.mode == "observe",
        "resources": resources_of(status) if status else [],
        "access": access_of(request),
    }
    return render(request, f"dashboard/{template}", context)


def resource_of(request: HttpRequest, status: ClusterStatus | None) -> str:
    if not status:
        return "cpu"
    chosen = request.GET.get("resource", "")
    return chosen if chosen in resources_of(status) else most_contended(status)


def paged(request: HttpRequest, rows: QuerySet[Any] | list[Any], size: int) -> Page[Any]:
    return Paginator(rows, size).get_page(request.GET.get("page"))


def card(rows: QuerySet[Any], size: int = ROWS_IN_A_CARD) -> Page[Any]:
    return Paginator(rows, size).page(1)


def evictions(request: HttpRequest, which: Q, size: int = ROWS_IN_A_CARD) -> Page[Eviction]:
    return card(access_of(request).evictions().filter(which), size)
