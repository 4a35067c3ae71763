"""The API's twins of the dashboard's answers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from django import forms
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from msgspec import to_builtins
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduler_core.errors import UnavailableError
from scheduler_core.objects.quantity import is_device_key
from vcweb.answers import cluster_map, fragmentation, holders, past, previews, search, waiting
from vcweb.answers.questions import RANGES, SizeForm, UsageForm, window
from vcweb.answers.resources import most_contended, resources_of
from vcweb.api.pagination import Pages
from vcweb.api.schema import described, page_of, parameters_of
from vcweb.mirror.filters import NodeFilter
from vcweb.mirror.models import ClusterStatus, Job, Node, PodGroup, Queue
from vcweb.queues.access import access_of

F = TypeVar("F", bound=forms.Form)

_MOST_HOLDERS = 1000
_RESOURCE = OpenApiParameter("resource", description="By default, the most contended.")
_PAGING = [OpenApiParameter("page", int), OpenApiParameter("page_size", int)]


class GroupExplanation(APIView):
    model: type[Job] | type[PodGroup] = PodGroup

    @extend_schema(responses={200: described(waiting.Explanation)})
    def get(self, request: Request, namespace: str, name: str) -> Response:
        """Why it waits. `text` is what `vcweb explain` prints.

        A pod group may also be named by its workload or one of its pods.
        """
        access, key = access_of(request), f"{namespace}/{name}"
        if self.model is PodGroup:
            key = search.group_named(access, namespace, name)
        subject: Any = get_object_or_404(access.only_seen(self.model.objects.all()), key=key)
        return Response(to_builtins(waiting.explain(access, subject)))


class JobExplanation(GroupExplanation):
    model = Job


class Timeline(APIView):
    @extend_schema(responses={200: page_of(waiting.Line)}, parameters=_PAGING)
    def get(self, request: Request, namespace: str, name: str) -> Response:
        """The latest first. It outlives the group."""
        access = access_of(request)
        key = search.group_named(access, namespace, name) or f"{namespace}/{name}"
        if not (lines := waiting.timeline(access, key)):
            raise NotFound
        return _paged(request, lines)


class Holders(APIView):
    @extend_schema(responses={200: described(holders.Holdings)}, parameters=[_RESOURCE])
    def get(self, request: Request, name: str) -> Response:
        """Who holds the queue's allocation, and what it could lose."""
        queue, status = get_object_or_404(Queue, name=name), current_status()
        resource = _resource(request.query_params.get("resource"), status)
        found = holders.holdings(access_of(request), queue, status, resource, _MOST_HOLDERS)
        return Response(to_builtins(found))


class History(APIView):
    @extend_schema(
        responses={200: described(past.History)},
        parameters=[_RESOURCE, OpenApiParameter("range", enum=list(RANGES), default="24h")],
    )
    def get(self, request: Request, name: str) -> Response:
        """Allocated, deserved and demand over time, with the moments of edits and evictions."""
        queue, status = get_object_or_404(Queue, name=name), current_status()
        if (span := request.query_params.get("range", "24h")) not in RANGES:
            raise ValidationError({"range": [f"use one of {', '.join(RANGES)}"]})
        resource = _resource(request.query_params.get("resource"), status)
        return Response(
            to_builtins(past.history(queue.name, resource, *window(span, status.as_of)))
        )


class Fit(APIView):
    @extend_schema(responses={200: described(previews.Fit)}, parameters=parameters_of(SizeForm))
    def get(self, request: Request) -> Response:
        """Whether a gang of this size would start now. Nothing is submitted."""
        return Response(
            to_builtins(previews.fit(access_of(request), _valid(SizeForm, request).size))
        )


class Reservations(APIView):
    @extend_schema(responses={200: page_of(holders.Reservation)}, parameters=_PAGING)
    def get(self, request: Request) -> Response:
        """What admitted groups have reserved: the oldest first, and the lapsed last."""
        access, groups = access_of(request), holders.reservations()
        return _paged(request, groups, lambda group: holders.reservation(access, group))


class Fragmentation(APIView):
    @extend_schema(responses={200: page_of(fragmentation.Bucket)}, parameters=[_RESOURCE, *_PAGING])
    def get(self, request: Request) -> Response:
        """Usable nodes, by their pool and by how much they have free. GPUs count only whole."""
        resource = _resource(request.query_params.get("resource"), current_status())
        return _paged(request, fragmentation.buckets(resource))


class Map(APIView):
    @extend_schema(
        responses={200: described(cluster_map.Map)},
        parameters=[
            _RESOURCE,
            OpenApiParameter("pod_group", description="NAMESPACE/NAME of one to pick out."),
            *(OpenApiParameter(name) for name in ("domain", "pool", "state", "search")),
        ],
    )
    def get(self, request: Request) -> Response:
        """The network's domains as a tree, with what is free, held and running on each node."""
        resource = _resource(request.query_params.get("resource"), current_status())
        if not (found := NodeFilter(request.query_params, Node.objects.all())).is_valid():
            raise ValidationError(found.errors)
        picked = None
        if key := request.query_params.get("pod_group"):
            picked = get_object_or_404(
                access_of(request).only_seen(PodGroup.objects.all()), key=key
            )
        return Response(to_builtins(cluster_map.cluster_map(found.qs, resource, picked)))


class Usage(APIView):
    @extend_schema(
        responses={200: page_of(past.Use)}, parameters=[*parameters_of(UsageForm), *_PAGING]
    )
    def get(self, request: Request) -> Response:
        """Hours allocated, by queue and owner. This is not utilisation."""
        return _paged(request, _usage(request))


class AnyFormat(APIView):
    """Its reply is not JSON, though its refusals are."""

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)


class UsageCsv(AnyFormat):
    @extend_schema(
        responses={(200, "text/csv"): OpenApiTypes.STR}, parameters=parameters_of(UsageForm)
    )
    def get(self, request: Request) -> HttpResponse:
        """All of `usage/`, as a file."""
        data = _valid(UsageForm, request).cleaned_data
        return past.as_csv(_usage(request), data["since"], data["until"])


class Waits(APIView):
    @extend_schema(
        responses={200: page_of(past.Experience)}, parameters=[*parameters_of(UsageForm), *_PAGING]
    )
    def get(self, request: Request) -> Response:
        """By queue: the groups that started, their mean wait, and the hours lost to eviction."""
        data = _valid(UsageForm, request).cleaned_data
        resource = data["resource"] or most_contended(current_status())
        return _paged(
            request, past.experiences(resource, data["since"], data["until"], data["queue"])
        )


class Search(APIView):
    @extend_schema(responses={200: described(search.Found)}, parameters=[OpenApiParameter("q")])
    def get(self, request: Request) -> Response:
        """Queues, jobs and pods by part of their name."""
        return Response(
            to_builtins(search.search(access_of(request), request.query_params.get("q", "")))
        )


def current_status() -> ClusterStatus:
    if status := ClusterStatus.objects.first():
        return status
    raise UnavailableError("no session has run yet")


def _resource(named: str | None, status: ClusterStatus) -> str:
    if named and named not in resources_of(status) and not is_device_key(named):
        raise ValidationError({"resource": [f"use one of {', '.join(resources_of(status))}"]})
    return named or most_contended(status)


def _usage(request: Request) -> list[past.Use]:
    data = _valid(UsageForm, request).cleaned_data
    resource = data["resource"] or most_contended(current_status())
    return past.usage(access_of(request), resource, data["since"], data["until"], data["queue"])


def _valid(kind: type[F], request: Request) -> F:
    if not (form := kind(request.query_params)).is_valid():
        raise ValidationError(
            {field: list(map(str, errors)) for field, errors in form.errors.items()}
        )
    return form


def _paged(
    request: Request, rows: Any, shown: Callable[[Any], object] = lambda row: row
) -> Response:
    pages = Pages()
    page: Sequence[Any] = pages.paginate_queryset(rows, request) or ()
    return pages.get_paginated_response(to_builtins([shown(row) for row in page]))
