"""Translates HTTP. Reads come from the mirror, and writes go to `queues.service`."""

from typing import Any

from django.contrib.auth.views import redirect_to_login
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiResponse, extend_schema
from drf_spectacular.views import SpectacularSwaggerSplitView
from rest_framework import generics, permissions, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import NotAuthenticated, NotFound, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduler_core.errors import UnavailableError
from scheduler_core.objects.wire import Json
from vcweb.api import serializers
from vcweb.api.serializers import ErrorSerializer, QueueReplacementSerializer, QueueSerializer
from vcweb.mirror.filters import EvictionFilter, JobFilter, NodeFilter, PodGroupFilter, QueueFilter
from vcweb.mirror.models import ClusterStatus, Eviction, Job, Node, PodGroup, Queue
from vcweb.queues import service

_REFUSALS = {
    400: OpenApiResponse(OpenApiTypes.OBJECT, "Messages under the name of each bad field."),
    403: OpenApiResponse(ErrorSerializer, "Only superusers write."),
    404: OpenApiResponse(ErrorSerializer, "There is no such queue."),
    409: OpenApiResponse(ErrorSerializer, "A stale version, a taken name, or a queue in use."),
    503: OpenApiResponse(ErrorSerializer, "The cluster does not answer."),
}


class WritersOnly(permissions.IsAuthenticated):
    """Refuses before the body is read. The write path checks for itself as well."""

    message = "Only superusers may change queues."

    def has_permission(self, request: Request, view: APIView) -> bool:
        reads = request.method in permissions.SAFE_METHODS
        return super().has_permission(request, view) and (reads or service.may_write(request.user))


class QueueViewSet(viewsets.ReadOnlyModelViewSet[Queue]):
    queryset = Queue.objects.all()
    serializer_class = QueueSerializer
    filterset_class = QueueFilter
    permission_classes = [WritersOnly]
    lookup_field = "name"
    lookup_value_regex = "[^/]+"

    @extend_schema(responses={201: QueueSerializer, **_REFUSALS})
    def create(self, request: Request) -> Response:
        edit = _validated(QueueSerializer(data=request.data))
        edit.pop("version", None)
        queue = service.create_queue(request.user, edit.pop("name"), edit)
        return Response(QueueSerializer(queue).data, status=201)

    @extend_schema(
        request=QueueReplacementSerializer, responses={200: QueueSerializer, **_REFUSALS}
    )
    def update(self, request: Request, name: str) -> Response:
        """Replaces the queue's settings: what is left out is reset, but for `dequeue_strategy`."""
        return self._update(request, name, replace=True)

    @extend_schema(responses={200: QueueSerializer, **_REFUSALS})
    def partial_update(self, request: Request, name: str) -> Response:
        """Merges, inside the resource maps too. `null` removes a key."""
        return self._update(request, name, replace=False)

    @extend_schema(responses={204: None, **_REFUSALS})
    def destroy(self, request: Request, name: str) -> Response:
        """Refused while the queue has pod groups or children."""
        service.delete_queue(request.user, name)
        return Response(status=204)

    @extend_schema(request=None, responses={200: QueueSerializer, **_REFUSALS})
    @action(detail=True, methods=["post"])
    def open(self, request: Request, name: str) -> Response:
        """Lets the queue admit groups again."""
        return Response(QueueSerializer(service.open_queue(request.user, name)).data)

    @extend_schema(request=None, responses={200: QueueSerializer, **_REFUSALS})
    @action(detail=True, methods=["post"])
    def close(self, request: Request, name: str) -> Response:
        """Stops the queue admitting groups. Those that are admitted run to their end."""
        return Response(QueueSerializer(service.close_queue(request.user, name)).data)

    def _update(self, request: Request, name: str, *, replace: bool) -> Response:
        edit = _validated(QueueReplacementSerializer(data=request.data))
        if edit.pop("name", name) != name:
            raise ValidationError({"name": ["a queue cannot be renamed; create another"]})
        version = edit.pop("version", None)
        queue = service.update_queue(request.user, name, edit, version=version, replace=replace)
        return Response(QueueSerializer(queue).data)


def _validated(serializer: QueueSerializer) -> Json:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


class PodGroupList(generics.ListAPIView[PodGroup]):
    queryset = PodGroup.objects.all()
    serializer_class = serializers.PodGroupSerializer
    filterset_class = PodGroupFilter


class PodGroupDetail(generics.RetrieveAPIView[PodGroup]):
    serializer_class = serializers.PodGroupSerializer

    def get_object(self) -> PodGroup:
        return generics.get_object_or_404(PodGroup, key="{namespace}/{name}".format(**self.kwargs))


class JobList(generics.ListAPIView[Job]):
    queryset = Job.objects.select_related("pod_group")
    serializer_class = serializers.JobSerializer
    filterset_class = JobFilter


class JobDetail(generics.RetrieveAPIView[Job]):
    serializer_class = serializers.JobSerializer

    def get_object(self) -> Job:
        key = "{namespace}/{name}".format(**self.kwargs)
        return generics.get_object_or_404(Job.objects.select_related("pod_group"), key=key)


class EvictionList(generics.ListAPIView[Eviction]):
    """One entry for each group that a plan took pods from, the latest first."""

    queryset = Eviction.objects.all()
    serializer_class = serializers.EvictionSerializer
    filterset_class = EvictionFilter


class NodeViewSet(viewsets.ReadOnlyModelViewSet[Node]):
    queryset = Node.objects.all()
    serializer_class = serializers.NodeSerializer
    filterset_class = NodeFilter
    lookup_field = "name"
    lookup_value_regex = "[^/]+"


class ClusterDetail(generics.RetrieveAPIView[ClusterStatus]):
    """Totals and the overcommit budget. 503 until the first session has run."""

    serializer_class = serializers.ClusterSerializer

    def get_object(self) -> ClusterStatus:
        if status := ClusterStatus.objects.first():
            return status
        raise UnavailableError("no session has run yet")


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
