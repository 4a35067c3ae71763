"""The pages that change a queue."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from scheduler_core.errors import ClusterError
from vcweb.answers.editing import handle_form, outcome_of, require_writer
from vcweb.dashboard.page import page
from vcweb.mirror.models import ClusterStatus, Queue
from vcweb.queues import service
from vcweb.queues.access import access_of
from vcweb.queues.forms import ReasonForm

# For each verb: the write, its participle, and what it means.
_CHANGES = {
    "open": (service.open_queue, "opened", "It admits jobs again."),
    "close": (service.close_queue, "closed", "It admits nothing new. What it admitted runs on."),
    "delete": (service.delete_queue, "deleted", "An operator can revert that under Changes."),
}


def edit_queue(request: HttpRequest, name: str | None = None) -> HttpResponse:
    queue = get_object_or_404(Queue, name=name) if name else None
    outcome = handle_form(request, queue)
    if isinstance(outcome, Queue):
        return redirect(outcome)
    return page(
        request, "edit_queue.html", ClusterStatus.objects.first(), queue=queue, form=outcome
    )


def change_queue(request: HttpRequest, name: str, verb: str) -> HttpResponse:
    """Asks for a reason, and then opens, closes or deletes the queue."""
    form = reason_form(request)
    if form.is_valid():
        carry_out(request, name, verb, form.cleaned_data["reason"])
        return redirect(Queue.objects.filter(name=name).first() or "overview")
    queue = get_object_or_404(Queue, name=name)
    require_writer(access_of(request), queue)
    return page(
        request,
        "confirm.html",
        ClusterStatus.objects.first(),
        question=f"{verb.capitalize()} queue {name}?",
        meaning=_CHANGES[verb][2],
        button=verb.capitalize(),
        is_dangerous=verb == "delete",
        form=form,
        back=queue.get_absolute_url(),
    )


def reason_form(request: HttpRequest) -> ReasonForm:
    """The queue form's Delete button only asks, and hands on the reason that was typed there."""
    confirms = request.method == "POST" and "_ask" not in request.POST
    initial = {"reason": request.POST.get("reason", "")}
    return ReasonForm(request.POST if confirms else None, initial=initial, label_suffix="")


def carry_out(request: HttpRequest, name: str, verb: str, reason: str) -> None:
    """Open, close or delete a queue, and tell the person how that went."""
    change, done, meaning = _CHANGES[verb]
    try:
        change(request.user, name, reason)
    except ClusterError as error:
        messages.error(request, f"{outcome_of(error, done)}: {error}.")
    else:
        messages.success(request, f"Queue {name} was {done}. {meaning}")
