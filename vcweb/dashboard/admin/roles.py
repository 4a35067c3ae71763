"""Roles in the Django admin, checked against the queues that exist."""

from difflib import get_close_matches
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest

from vcweb.accounts.models import Role
from vcweb.mirror.models import Queue
from vcweb.queues.access import roles_without_a_queue


class RoleForm(forms.ModelForm):  # type: ignore[type-arg]
    def clean_queue(self) -> str:
        name: str = self.cleaned_data["queue"]
        queues = list(Queue.objects.values_list("name", flat=True))
        if name and name not in queues:
            self.instance.queue = name  # or the model would complain that it has none
            close = "".join(f" Did you mean {each}?" for each in get_close_matches(name, queues, 1))
            raise forms.ValidationError(f"There is no queue {name}.{close}")
        return name


class QueueExists(admin.SimpleListFilter):
    title, parameter_name = "whether its queue exists", "exists"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("no", "It does not")]

    def queryset(self, request: HttpRequest, roles: QuerySet[Role]) -> QuerySet[Role]:
        return roles.filter(pk__in=roles_without_a_queue()) if self.value() else roles


@admin.register(Role)
class RoleAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    form = RoleForm
    list_display = ["user", "kind", "queue", "queue_exists", "from_provider"]
    list_filter = ["kind", QueueExists]
    search_fields = ["user__username", "queue"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        queue = Queue.objects.filter(name=OuterRef("queue"))
        return Role.objects.annotate(has_queue=Exists(queue))

    @admin.display(boolean=True)
    def queue_exists(self, role: Any) -> bool | None:
        return role.has_queue if role.queue else None
