"""The pages that change a queue."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from scheduler_core.errors import ClusterError
from vcweb.answers.editing import handle_form
from vcweb.dashboard.page import page
from vcweb.mirror.models import ClusterStatus, Queue
from vcweb.queues import service

_CHANGES = {
    "open": (service.open_queue, "Queue {} is open."),
    "close": (service.close_queue, "Queue {} admits nothing new. What it has admitted runs on."),
    "delete": (service.delete_queue, "Queue {} was deleted."),
}


def edit_queue(request: HttpRequest, name: str | None = None) -> HttpResponse:
    queue = get_object_or_404(Queue, name=name) if name else None
    outcome = handle_form(request, queue)
    if isinstance(outcome, Queue):
        return redirect(outcome)
    return page(
        request, "edit_queue.html", ClusterStatus.objects.first(), queue=queue, form=outcome
    )


@require_POST
def change_queue(request: HttpRequest, name: str, verb: str) -> HttpResponse:
    change, done = _CHANGES[verb]
    try:
        change(request.user, name)
    except ClusterError as error:
        messages.error(request, f"Could not {verb} queue {name}: {error}.")
    else:
        messages.success(request, done.format(name))
    return redirect(Queue.objects.filter(name=name).first() or "overview")
