"""A person's own API tokens."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from vcweb.accounts.credentials import issue_token, stored_token
from vcweb.accounts.models import ApiToken


class TokenSerializer(serializers.ModelSerializer[ApiToken]):
    class Meta:
        model = ApiToken
        fields = ["id", "name", "created"]


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(help_text="Shown only this once.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token"]


class TokenViewSet(
    mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet[ApiToken]
):
    queryset = ApiToken.objects.none()
    serializer_class = TokenSerializer
    lookup_value_regex = "[0-9]{1,18}"

    def get_queryset(self) -> QuerySet[ApiToken]:
        return ApiToken.objects.filter(user_id=self.request.user.pk or 0).order_by("-id")

    @extend_schema(responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        (given := TokenSerializer(data=request.data)).is_valid(raise_exception=True)
        user: Any = request.user
        token = issue_token(user, given.validated_data.get("name", ""))
        return Response({**TokenSerializer(stored_token(token)).data, "token": token}, status=201)
