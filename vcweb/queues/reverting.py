"""Undoes one logged change through the write path. Later changes to other keys stay."""

from scheduler_core.admission.queue_quotas import QUOTA_FIELDS
from scheduler_core.errors import ConflictError, NotFoundError
from scheduler_core.objects.wire import Json, difference
from vcweb.mirror.changes import changes_of, settings_of
from vcweb.mirror.history import Change
from vcweb.mirror.models import Queue
from vcweb.queues import service
from vcweb.queues.access import Actor
from vcweb.queues.differences import differences


def revert(actor: Actor, change: Change) -> None:
    name, reason = change.queue, f"Reverts change {change.pk}"
    if change.kind != Change.Kind.QUEUE:
        raise ConflictError("only an edit of a queue can be reverted")
    if not change.confirmed:
        raise ConflictError("that change was never seen to happen")
    if change.after is None:
        service.create_queue(actor, name, _edit({}, change.before), reason)
        if not change.before["open"]:
            service.close_queue(actor, name, reason)
        return
    if not (row := Queue.objects.filter(name=name).first()):
        raise NotFoundError(f"there is no queue {name}")
    if changes_of(name).filter(pk__gt=change.pk, after__isnull=True, confirmed=True).exists():
        raise ConflictError(f"queue {name} has been deleted since, and this is another")
    known = {*change.after, *QUOTA_FIELDS}  # an entry of an earlier release has fewer fields
    logged = {field: value for field, value in settings_of(row).items() if field in known}
    since = {key for key, _, _ in differences(change.after, logged)}
    if change.before is None:
        if since:
            raise ConflictError(f"{min(since)} has changed since; delete the queue instead")
        service.delete_queue(actor, name, reason)
        return
    if again := sorted(since & {key for key, _, _ in differences(change.before, change.after)}):
        raise ConflictError(f"{again[0]} has changed again since; edit the queue instead")
    if edit := _edit(change.after, change.before):
        service.update_queue(actor, name, edit, version=row.version, reason=reason)
    if change.before["open"] != change.after["open"]:
        (service.open_queue if change.before["open"] else service.close_queue)(actor, name, reason)


def _edit(now: Json, wanted: Json) -> Json:
    edit = {k: v for k, v in difference(now, wanted).items() if k != "open" and v != {}}
    return edit | ({"parent": None} if edit.get("parent") == "" else {})
