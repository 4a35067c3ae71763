"""Holding, releasing, reprioritising and cancelling jobs."""

from typing import Any

from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from vcweb.api.serializers import ErrorSerializer, ReasonSerializer
from vcweb.mirror.models import Job, PodGroup
from vcweb.queues import job_actions
from vcweb.queues.access import access_of


class ActionSerializer(ReasonSerializer):
    priority_class = serializers.CharField(
        default="", allow_blank=True, max_length=253, help_text="For `priority/`."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if unknown := self.initial_data.keys() - self.fields.keys():
            advice = "there is no such field; use reason, priority_class"
            raise serializers.ValidationError(dict.fromkeys(unknown, advice))
        return attrs


class GroupAction(APIView):
    model: type[Job] | type[PodGroup] = PodGroup
    verb = job_actions.Action.HOLD

    @extend_schema(
        request=ActionSerializer,
        responses={204: None, 409: OpenApiResponse(ErrorSerializer, "Not in its present state.")},
    )
    def post(self, request: Request, namespace: str, name: str) -> Response:
        """Acts on the job in the cluster. The effect shows with the next session."""
        access = access_of(request)
        seen: Any = access.only_seen(self.model.objects.all())
        work = get_object_or_404(seen, key=f"{namespace}/{name}")
        given = ActionSerializer(data=request.query_params.dict() | dict(request.data))
        given.is_valid(raise_exception=True)
        job_actions.act(access, work, self.verb, **given.validated_data)
        return Response(status=204)


class JobAction(GroupAction):
    model = Job
