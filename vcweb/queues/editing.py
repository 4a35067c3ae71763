"""Handles a submitted queue form, for the dashboard and the admin alike."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from scheduler_core.errors import ClusterError
from vcweb.mirror.models import Queue
from vcweb.queues import service
from vcweb.queues.forms import QueueForm


def handle_form(request: HttpRequest, queue: Queue | None) -> Queue | QueueForm:
    """The saved queue, or the form to show, with all that the person typed still in it."""
    if not service.may_write(request.user):
        raise PermissionDenied("Only superusers may change queues.")
    posted = request.POST.copy() if request.method == "POST" else None
    form = QueueForm(posted, queue, request.GET.get("parent", ""))
    if not form.is_valid():
        return form
    try:
        if queue:
            version = form.cleaned_data["version"]
            saved = service.update_queue(request.user, queue.name, form.edit(), version=version)
        else:
            saved = service.create_queue(request.user, form.cleaned_data["name"], form.edit())
    except service.InvalidEditError as error:
        form.show(error.problems)
    except service.StaleEditError as error:
        form.data["version"] = error.current.version  # type: ignore[index]
        form.add_error(
            None,
            f"Someone else changed this queue while you were editing: {_describe(error.current)}. "
            "Save again to apply your changes on top of theirs.",
        )
    except ClusterError as error:
        form.add_error(None, f"Not saved: {error}.")
    else:
        messages.success(request, f"Queue {saved.name} was saved to the cluster.")
        return saved
    return form


def _describe(queue: Queue) -> str:
    def listed(quantities: dict[str, str]) -> str:
        return ", ".join(f"{name} {value}" for name, value in quantities.items())

    return (
        f"it now has weight {queue.weight}, priority {queue.priority}, "
        f"capability {listed(queue.capability) or 'unlimited'} "
        f"and guarantee {listed(queue.guarantee) or 'none'}"
    )
