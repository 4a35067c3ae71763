"""Handles a submitted queue form, for the dashboard and the admin alike."""

import yaml
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from scheduler_core.errors import ClusterError
from scheduler_core.objects import queue as records
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.units import in_reading_order
from scheduler_core.objects.wire import Json
from vcweb.answers.previews import Effect, preview
from vcweb.mirror.changes import settings_in, settings_of
from vcweb.mirror.models import ClusterStatus, Queue
from vcweb.queues import service
from vcweb.queues.access import access_of
from vcweb.queues.delegation import out_of_reach
from vcweb.queues.forms import QueueForm
from vcweb.queues.reverting import differences

_MOST_SHOWN = 30
_TITLES = {
    "would_start": "Would start",
    "would_grow": "Would get more pods",
    "would_admit": "Would be admitted",
    "would_stall": "Would stall",
    "reclaimable": "Would become reclaimable",
    "would_evict": "Would lose pods",
}


def handle_form(request: HttpRequest, queue: Queue | None) -> Queue | QueueForm:
    """The saved queue, or the form to show, with all that the person typed still in it."""
    access = access_of(request)
    if not access.writes_any:
        raise PermissionDenied(service.NOT_A_WRITER)
    if queue and not access.may_write(queue):
        raise out_of_reach(access, queue.name, queue.parent)
    posted = request.POST.copy() if request.method == "POST" else None
    form = QueueForm(posted, queue, request.GET.get("parent", ""))
    if not form.is_valid():
        return form
    data, edit = form.cleaned_data, form.edit()
    try:
        if "_preview" in request.POST:
            proposed = service.propose(
                queue.name if queue else data["name"], edit, creating=not queue, saved_by=access
            )
            form.preview = _shown(preview(access, proposed), proposed, queue)
            return form
        if queue:
            saved = service.update_queue(
                request.user, queue.name, edit, version=data["version"], reason=data["reason"]
            )
        else:
            saved = service.create_queue(request.user, data["name"], edit, data["reason"])
    except PermissionDenied as error:
        form.add_error(None, str(error))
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
        outcome = "There is no preview" if "_preview" in request.POST else "Not saved"
        form.add_error(None, f"{outcome}: {error}.")
    else:
        messages.success(request, f"Queue {saved.name} was saved to the cluster.")
        return saved
    return form


def _shown(effect: Effect, proposed: records.Queue, old: Queue | None) -> Json:
    after = settings_in(proposed)
    shifts = [
        (name, resource, *pair)
        for name, each in effect.queues.items()
        for resource in in_reading_order({*each.before.deserved, *each.after.deserved})
        for pair in [(each.before.deserved.get(resource, 0), each.after.deserved.get(resource, 0))]
        if name != records.ROOT and pair[0] != pair[1]
    ]
    shifts.sort(key=lambda shift: shift[0] != proposed.key)
    return {
        "differences": list(differences(settings_of(old) if old else None, after)),
        "shifts": shifts[:_MOST_SHOWN],
        "idle_threat": bool(effect.reclaimable or effect.hidden["reclaimable"])
        and any("reclaimable" in each.unread_queue_fields for each in ClusterStatus.objects.all()),
        "more_shifts": len(shifts[_MOST_SHOWN:]),
        "lists": [
            (title, keys[:_MOST_SHOWN], len(keys[_MOST_SHOWN:]) + effect.hidden[name])
            for name, title in _TITLES.items()
            if (keys := getattr(effect, name)) or effect.hidden[name]
        ],
        "yaml": yaml.safe_dump(Kind.QUEUE.document(proposed.key, spec=proposed.spec)),
    }


def _describe(queue: Queue) -> str:
    def listed(quantities: dict[str, str]) -> str:
        return ", ".join(f"{name} {value}" for name, value in quantities.items())

    return (
        f"it now has weight {queue.weight}, priority {queue.priority}, "
        f"capability {listed(queue.capability) or 'unlimited'} "
        f"and guarantee {listed(queue.guarantee) or 'none'}"
    )
