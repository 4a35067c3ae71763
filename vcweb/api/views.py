"""Translates HTTP. Reads come from the mirror, and writes go to `queues.service`."""

from contextlib import suppress
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from drf_spectacular.views import SpectacularSwaggerSplitView
from msgspec import to_builtins
from rest_framework import generics, permissions, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import (
    NotAuthenticated,
    NotFound,
    ParseError,
    UnsupportedMediaType,
    ValidationError,
)
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.views import APIView

from scheduler_core.objects.wire import Json
from vcweb.answers import nodes, previews
from vcweb.api import serializers
from vcweb.api.answers import current_status
from vcweb.api.schema import described
from vcweb.api.serializers import (
    ErrorSerializer,
    QueueReplacementSerializer,
    QueueSerializer,
    SavedQueueSerializer,
)
from vcweb.mirror.filters import (
    ChangeFilter,
    EvictionFilter,
    JobFilter,
    NodeFilter,
    PodGroupFilter,
    QueueFilter,
    WorkflowFilter,
)
from vcweb.mirror.history import Change
from vcweb.mirror.models import ClusterStatus, Eviction, Job, Node, PodGroup, Queue, Workflow
from vcweb.queues import reverting, service
from vcweb.queues.access import access_of

_REASON = OpenApiParameter("reason", description="For the change log.")
_REFUSALS = {
    400: OpenApiResponse(OpenApiTypes.OBJECT, "Messages under the name of each bad field."),
    403: OpenApiResponse(
        ErrorSerializer, "The person is no operator, nor a manager of its parent."
    ),
    404: OpenApiResponse(ErrorSerializer, "There is no such queue."),
    409: OpenApiResponse(ErrorSerializer, "A stale version, a taken name, or a queue in use."),
    503: OpenApiResponse(ErrorSerializer, "The cluster does not answer."),
}


class WritersOnly(permissions.IsAuthenticated):
    """Refuses before the body is read. The write path checks for itself as well."""

    message = service.NOT_A_WRITER

    def has_permission(self, request: Request, view: APIView) -> bool:
        reads = request.method in permissions.SAFE_METHODS
        return super().has_permission(request, view) and (reads or access_of(request).writes_any)


class QueueViewSet(viewsets.ReadOnlyModelViewSet[Queue]):
    queryset = Queue.objects.all()
    serializer_class = QueueSerializer
    filterset_class = QueueFilter
    permission_classes = [WritersOnly]
    lookup_field = "name"
    lookup_value_regex = "[^/]+"

    @extend_schema(responses={201: SavedQueueSerializer, **_REFUSALS})
    def create(self, request: Request) -> Response:
        edit = _validated(QueueSerializer(data=request.data))
        edit.pop("version", None)
        name, reason = edit.pop("name"), edit.pop("reason", "")
        queue = service.create_queue(request.user, name, edit, reason)
        return Response(SavedQueueSerializer(queue, context={"edit": edit}).data, status=201)

    @extend_schema(
        request=QueueReplacementSerializer, responses={200: SavedQueueSerializer, **_REFUSALS}
    )
    def update(self, request: Request, name: str) -> Response:
        """Replaces the queue's settings: what is left out is reset.

        These are kept instead: `dequeue_strategy`, `namespaces`, `owner_capability`, `budget`,
        `affinity`, `labels`, `annotations` and `other_spec`.
        """
        return self._update(request, name, replace=True)

    @extend_schema(responses={200: SavedQueueSerializer, **_REFUSALS})
    def partial_update(self, request: Request, name: str) -> Response:
        """Merges, inside the resource maps too. `null` removes a key."""
        return self._update(request, name, replace=False)

    @extend_schema(parameters=[_REASON], responses={204: None, **_REFUSALS})
    def destroy(self, request: Request, name: str) -> Response:
        """Refused while the queue has pod groups or children."""
        service.delete_queue(request.user, name, _reason(request))
        return Response(status=204)

    @extend_schema(
        request=None, parameters=[_REASON], responses={200: QueueSerializer, **_REFUSALS}
    )
    @action(detail=True, methods=["post"])
    def open(self, request: Request, name: str) -> Response:
        """Lets the queue admit groups again."""
        return Response(
            QueueSerializer(service.open_queue(request.user, name, _reason(request))).data
        )

    @extend_schema(
        request=None, parameters=[_REASON], responses={200: QueueSerializer, **_REFUSALS}
    )
    @action(detail=True, methods=["post"])
    def close(self, request: Request, name: str) -> Response:
        """Stops the queue admitting groups. Those that are admitted run to their end."""
        return Response(
            QueueSerializer(service.close_queue(request.user, name, _reason(request))).data
        )

    @extend_schema(
        request=QueueReplacementSerializer, responses={200: described(previews.Effect), **_REFUSALS}
    )
    @action(detail=True, methods=["post"], permission_classes=[permissions.IsAuthenticated])
    def preview(self, request: Request, name: str) -> Response:
        """What a PATCH with this body would do. It changes nothing."""
        edit, version, _ = _edit(request, name)
        proposed = service.propose(name, edit, version=version)
        return Response(to_builtins(previews.preview(access_of(request), proposed)))

    def _update(self, request: Request, name: str, *, replace: bool) -> Response:
        edit, version, reason = _edit(request, name)
        queue = service.update_queue(
            request.user, name, edit, version=version, replace=replace, reason=reason
        )
        return Response(SavedQueueSerializer(queue, context={"edit": edit}).data)


def _edit(request: Request, name: str) -> tuple[Json, str | None, str]:
    edit = _validated(QueueReplacementSerializer(data=request.data))
    if edit.pop("name", name) != name:
        raise ValidationError({"name": ["a queue cannot be renamed; create another"]})
    return edit, edit.pop("version", None), edit.pop("reason", "")


def _reason(request: Request) -> str:
    """From a JSON body, or else the query. Any other body is ignored."""
    body: Any = {}
    with suppress(ParseError, UnsupportedMediaType):
        body = request.data
    reason = body.get("reason") or request.query_params.get("reason", "")
    return str(_validated(serializers.ReasonSerializer(data={"reason": reason}))["reason"])


def _validated(serializer: Serializer[Any]) -> Json:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


class Seen(generics.GenericAPIView[Any]):
    """Jobs, groups and workflows, of the queues in which the person has a role."""

    def get_queryset(self) -> QuerySet[Any]:
        return access_of(self.request).only_seen(super().get_queryset())

    def get_object(self) -> Any:
        key = "/".join(self.kwargs.values())
        return generics.get_object_or_404(self.get_queryset(), key=key)


class PodGroupList(Seen, generics.ListAPIView[PodGroup]):
    queryset = PodGroup.objects.all()
    serializer_class = serializers.PodGroupSerializer
    filterset_class = PodGroupFilter


class PodGroupDetail(Seen, generics.RetrieveAPIView[PodGroup]):
    queryset = PodGroup.objects.all()
    serializer_class = serializers.PodGroupSerializer


class JobList(Seen, generics.ListAPIView[Job]):
    queryset = Job.objects.prefetch_related("pod_group")
    serializer_class = serializers.JobSerializer
    filterset_class = JobFilter


class JobDetail(Seen, generics.RetrieveAPIView[Job]):
    queryset = Job.objects.select_related("pod_group")
    serializer_class = serializers.JobSerializer


class WorkflowList(Seen, generics.ListAPIView[Workflow]):
    """CronJobs, JobFlows and JobTemplates."""

    queryset = Workflow.objects.all()
    serializer_class = serializers.WorkflowSerializer
    filterset_class = WorkflowFilter


class WorkflowDetail(Seen, generics.RetrieveAPIView[Workflow]):
    queryset = Workflow.objects.all()
    serializer_class = serializers.WorkflowSerializer


class EvictionList(generics.ListAPIView[Eviction]):
    """One entry for each group that a plan took pods from, the latest first."""

    serializer_class = serializers.EvictionSerializer
    filterset_class = EvictionFilter

    def get_queryset(self) -> QuerySet[Eviction]:
        return access_of(self.request).evictions()


class ChangeViewSet(viewsets.ReadOnlyModelViewSet[Change]):
    """The change log, the latest first. Changes made outside vcweb have no `actor`."""

    queryset = Change.objects.all()
    serializer_class = serializers.ChangeSerializer
    filterset_class = ChangeFilter
    permission_classes = [WritersOnly]
    lookup_value_regex = "[0-9]{1,18}"

    def get_queryset(self) -> QuerySet[Change]:
        return access_of(self.request).changes()

    @extend_schema(request=None, responses={204: None, **_REFUSALS})
    @action(detail=True, methods=["post"])
    def revert(self, request: Request, pk: str) -> Response:
        """Undoes it, unless what it changed has changed again since."""
        reverting.revert(request.user, self.get_object())
        return Response(status=204)


class NodeViewSet(viewsets.ReadOnlyModelViewSet[Node]):
    queryset = Node.objects.defer("devices")
    filterset_class = NodeFilter
    lookup_field = "name"
    lookup_value_regex = "[^/]+"

    def get_serializer_class(self) -> type[serializers.NodeSerializer]:
        """Only a single node comes with its devices, which are many times its own size."""
        is_one = self.action == "retrieve"
        return serializers.NodeWithDevicesSerializer if is_one else serializers.NodeSerializer

    @extend_schema(responses={200: described(nodes.Occupancy)})
    @action(detail=True)
    def holders(self, request: Request, name: str) -> Response:
        """Whose pods are on it, and for whom room is held there."""
        return Response(to_builtins(nodes.occupancy(access_of(request), self.get_object())))


class ClusterDetail(generics.RetrieveAPIView[ClusterStatus]):
    """Totals and the overcommit budget. 503 until the first session has run."""

    serializer_class = serializers.ClusterSerializer

    def get_object(self) -> ClusterStatus:
        return current_status()


@extend_schema(exclude=True)
class NoSuchRoute(APIView):
    """Also for a missing final slash, whose redirect would make clients drop a write's body."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        raise NotFound("There is no such route. Routes end in a slash, and /api/docs/ lists them.")


class Docs(SpectacularSwaggerSplitView):
    """Split, because the Content Security Policy allows no inline script."""

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, NotAuthenticated):
            return redirect_to_login(self.request.get_full_path())
        return super().handle_exception(exc)
