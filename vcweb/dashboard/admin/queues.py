"""Queues in the Django admin. Its own views would save the row, and inside a transaction."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from vcweb.answers.editing import handle_form
from vcweb.dashboard.editing import carry_out, reason_form
from vcweb.mirror.models import Queue

_LIST = "admin:mirror_queue_changelist"


@admin.register(Queue)
class QueueAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["name", "state", "weight", "parent", "limits"]
    list_filter = ["state"]
    search_fields = ["name"]
    actions = None

    @admin.display(description="Capability")
    def limits(self, queue: Queue) -> str:
        return (
            ", ".join(f"{name} {value}" for name, value in queue.capability.items()) or "unlimited"
        )

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: dict[str, Any] | None = None,
    ) -> HttpResponse:
        queue = get_object_or_404(Queue, name=unquote(object_id)) if object_id else None
        outcome = handle_form(request, queue)
        if isinstance(outcome, Queue):
            return redirect(_LIST)
        title = f"Change queue {queue}" if queue else "Add queue"
        return self._page(request, "admin/queue_form.html", title=title, queue=queue, form=outcome)

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        queue = get_object_or_404(Queue, name=unquote(object_id))
        if not (form := reason_form(request)).is_valid():
            title = f"Delete queue {queue}?"
            return self._page(request, "admin/queue_delete.html", title=title, form=form)
        carry_out(request, queue.name, "delete", form.cleaned_data["reason"])
        return redirect(_LIST)

    def _page(self, request: HttpRequest, template: str, **context: object) -> HttpResponse:
        return render(request, template, self.admin_site.each_context(request) | context)
