"""Replays of the cluster's history, for operators."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from msgspec import to_builtins
from rest_framework import mixins, serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from scheduler_core.objects.wire import Json
from scheduler_core.replay.results import Result
from vcweb.api.schema import described
from vcweb.api.serializers import QueueSerializer
from vcweb.mirror.history import Replay
from vcweb.queues.access import access_of
from vcweb.replays import asking


class AskSerializer(serializers.Serializer[Any]):
    days = serializers.IntegerField(default=7, min_value=1, max_value=asking.MOST_DAYS)
    queues = serializers.DictField(
        child=serializers.DictField(), default=dict, help_text="A PATCH body for each, by name."
    )
    configuration = serializers.CharField(
        default="", allow_blank=True, trim_whitespace=False, help_text="By default, today's."
    )

    def validate_queues(self, edits: Json) -> Json:
        checked = {name: QueueSerializer(data=edit, partial=True) for name, edit in edits.items()}
        if errors := [
            f"{n}: {f}: {each.errors[f]}"
            for n, each in checked.items()
            if not each.is_valid()
            for f in each.errors
        ]:
            raise serializers.ValidationError(errors)
        return {
            name: {
                k: v
                for k, v in each.validated_data.items()
                if k not in ("name", "version", "reason")
            }
            for name, each in checked.items()
        }

    def validate(self, attrs: Json) -> Json:
        if unknown := self.initial_data.keys() - self.fields.keys():
            advice = "there is no such field; use days, queues, configuration"
            raise serializers.ValidationError(dict.fromkeys(unknown, advice))
        return attrs


class ReplaySerializer(serializers.ModelSerializer[Replay]):
    state = serializers.CharField(help_text="running, done or failed.")
    error = serializers.CharField(source="fault", allow_blank=True)
    queues = serializers.DictField(source="edits")

    class Meta:
        model = Replay
        fields = [
            "id",
            "created",
            "actor",
            "days",
            "queues",
            "configuration",
            "state",
            "progress",
            "error",
        ]


class ReplayResultSerializer(ReplaySerializer):
    notes = serializers.ListField(child=serializers.CharField())
    recorded = serializers.DictField(help_text="The waits that the jobs really had, by queue.")
    before = serializers.SerializerMethodField()
    after = serializers.SerializerMethodField()

    class Meta(ReplaySerializer.Meta):
        fields = [*ReplaySerializer.Meta.fields, "notes", "recorded", "before", "after"]

    @extend_schema_field(described(Result | None))
    def get_before(self, replay: Replay) -> object:
        return to_builtins(next(iter(replay.results.values()), None))

    @extend_schema_field(described(Result | None))
    def get_after(self, replay: Replay) -> object:
        return to_builtins(next(reversed(replay.results.values()), None))


class ReplayViewSet(
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.DestroyModelMixin,
    viewsets.GenericViewSet[Replay],
):
    queryset = Replay.objects.none()
    lookup_value_regex = "[0-9]{1,18}"

    def get_queryset(self) -> QuerySet[Replay]:
        return asking.replays_for(access_of(self.request)).defer("outcome", "queues")

    def get_serializer_class(self) -> type[ReplaySerializer]:
        return ReplayResultSerializer if self.action == "retrieve" else ReplaySerializer

    @extend_schema(request=AskSerializer, responses={202: ReplaySerializer, 409: dict})
    def create(self, request: Request) -> Response:
        """Starts one. It plays the jobs on record as things are, and with the edits."""
        asking.replays_for(access := access_of(request))
        (given := AskSerializer(data=request.data)).is_valid(raise_exception=True)
        data = given.validated_data
        asked = asking.ask(access, data["days"], data["queues"], data["configuration"])
        return Response(ReplaySerializer(asked).data, status=202)
