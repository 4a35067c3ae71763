"""Handles a submitted queue form, for the dashboard and the admin alike."""

from datetime import timedelta

import yaml
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.utils import timezone

from scheduler_core.admission.queues import document_of
from scheduler_core.errors import ClusterError, ConflictError, UnavailableError
from scheduler_core.objects import queue as records
from scheduler_core.objects.units import in_reading_order
from scheduler_core.objects.wire import Json, merge_patch
from vcweb.answers.previews import Effect, preview
from vcweb.mirror.changes import changes_of, settings_in, settings_of
from vcweb.mirror.models import ClusterStatus, Queue
from vcweb.mirror.workloads import full_name
from vcweb.queues import service
from vcweb.queues.access import Access, access_of
from vcweb.queues.delegation import out_of_reach
from vcweb.queues.differences import differences, in_words
from vcweb.queues.doubts import doubts_about
from vcweb.queues.forms import QueueForm

_MOST_SHOWN = 30
_DOUBLE_CLICK = timedelta(seconds=10)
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
    require_writer(access := access_of(request), queue)
    posted = request.POST.copy() if request.method == "POST" else None
    form = QueueForm(posted, queue, request.GET.get("parent", ""))
    if not form.is_valid():
        return form
    try:
        return _previewed(access, form) if "_preview" in request.POST else _saved(request, form)
    except PermissionDenied as error:
        form.add_error(None, str(error))
    except service.InvalidEditError as error:
        form.show(error.problems)
    except service.StaleEditError as error:
        return _after_conflict(request, form, error.current)
    except ClusterError as error:
        outcome = (
            "There is no preview" if "_preview" in request.POST else outcome_of(error, "saved")
        )
        form.add_error(None, f"{outcome}: {error}.")
    return form


def require_writer(access: Access, queue: Queue | None) -> None:
    """For showing a form. The write path checks again."""
    if not access.writes_any:
        raise PermissionDenied(service.NOT_A_WRITER)
    if queue and not access.may_write(queue):
        raise out_of_reach(access, queue.name, queue.parent)


def outcome_of(error: Exception, done: str) -> str:
    """A write that got no answer may have landed all the same."""
    return f"It may not have been {done}" if isinstance(error, UnavailableError) else f"Not {done}"


def _proposed(access: Access, form: QueueForm) -> records.Queue:
    name = form.queue.name if form.queue else form.cleaned_data["name"]
    return service.propose(name, form.edit(), creating=not form.queue, saved_by=access)


def _previewed(access: Access, form: QueueForm) -> QueueForm:
    proposed = _proposed(access, form)
    form.preview = _shown(preview(access, proposed), proposed, form.queue)
    _show_doubts(form)
    return form


def _show_doubts(form: QueueForm) -> bool:
    """True if the person has not seen these before."""
    form.doubts = doubts_about(form.edit())
    form.data["doubted"] = seen = " ".join(message for _, message in form.doubts)  # type: ignore[index]
    return seen not in ("", form.cleaned_data["doubted"])


def _saved(request: HttpRequest, form: QueueForm) -> Queue | QueueForm:
    data, edit, queue = form.cleaned_data, form.edit(), form.queue
    if queue and not edit:
        messages.info(request, "Nothing was changed.")
        return queue
    if _show_doubts(form):
        _proposed(access_of(request), form)  # so that a refusal comes first
        return form
    if queue:
        about = {"version": data["version"], "reason": data["reason"]}
        saved = service.update_queue(request.user, queue.name, edit, **about)
    else:
        saved = _created(request, data["name"], edit, data["reason"])
    messages.success(request, f"Queue {saved.name} was saved to the cluster.")
    return saved


def _created(request: HttpRequest, name: str, edit: Json, reason: str) -> Queue:
    try:
        return service.create_queue(request.user, name, edit, reason)
    except ConflictError:
        own = changes_of(name).filter(actor=request.user.get_username(), before__isnull=True)
        row = Queue.objects.filter(name=name).first()
        if row and own.filter(at__gt=timezone.now() - _DOUBLE_CLICK).exists() and _has(row, edit):
            return row
        raise


def _has(queue: Queue, edit: Json) -> bool:
    """The edit would change nothing, as when it is the second of a double click."""
    settings = settings_of(queue)
    return not any(differences(settings, merge_patch(settings, edit)))


def _after_conflict(request: HttpRequest, form: QueueForm, current: Queue) -> Queue | QueueForm:
    seen = form.cleaned_data["last_change"] or 0
    since = list(changes_of(current.name).filter(pk__gt=seen, confirmed=True)[:_MOST_SHOWN])
    if _has(current, form.edit()) and all(c.actor == request.user.get_username() for c in since):
        messages.success(request, f"Queue {current.name} was saved to the cluster.")
        return current
    renewed = form.on_top_of(current)
    renewed.conflicts = [(each, in_words(each.before, each.after)) for each in reversed(since)]
    renewed.is_valid()
    renewed.add_error(
        None,
        "Not saved: this queue was changed while you were editing. The form now has those "
        "changes, with yours on top. Check it, and save again.",
    )
    return renewed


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
        "differences": in_words(settings_of(old) if old else None, after),
        "shifts": shifts[:_MOST_SHOWN],
        "idle_threat": bool(effect.reclaimable or effect.hidden["reclaimable"])
        and any("reclaimable" in each.unread_queue_fields for each in ClusterStatus.objects.all()),
        "more_shifts": len(shifts[_MOST_SHOWN:]),
        "lists": [
            (
                title,
                [full_name(key, effect.workloads[key]) for key in keys[:_MOST_SHOWN]],
                len(keys[_MOST_SHOWN:]) + effect.hidden[name],
            )
            for name, title in _TITLES.items()
            if (keys := getattr(effect, name)) or effect.hidden[name]
        ],
        "yaml": yaml.safe_dump(document_of(proposed)),
    }
