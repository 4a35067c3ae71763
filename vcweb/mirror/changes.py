"""Stores a queue's row, and logs how it differs from the last, whoever made the change."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from scheduler_core.admission.queues import RESOURCE_FIELDS
from scheduler_core.errors import ConflictError, NotFoundError, RefusedError
from scheduler_core.objects import queue as records
from scheduler_core.objects.wire import Json, dig, text_at
from vcweb.mirror.history import Change
from vcweb.mirror.models import ClusterStatus, Queue
from vcweb.mirror.rows import queue_fields

_REPLY_LAG = timedelta(seconds=5)
SETTINGS = ("weight", "priority", "parent", "dequeue_strategy", "reclaimable", *RESOURCE_FIELDS)


class Author(NamedTuple):
    actor: str = ""
    reason: str = ""
    source: str = "the cluster"

    @classmethod
    def of(cls, document: Json) -> "Author":
        """Kubernetes records the program that last wrote the spec, and not who ran it."""
        entries = dig(document, "metadata", "managedFields") or ()
        writers = [each for each in entries if dig(each, "fieldsV1", "f:spec")]
        latest = max(writers, key=lambda each: text_at(each, "time"), default=None)
        return cls(source=text_at(latest, "manager")) if latest else cls()


def settings_of(row: Queue) -> Json:
    return {name: getattr(row, name) for name in SETTINGS} | {"open": row.state == "Open"}


def settings_in(queue: records.Queue) -> Json:
    return settings_of(Queue(name=queue.key, **queue_fields(queue)))


def lock_queues() -> None:
    """Until the transaction ends, so that two processes never both log one change."""
    list(ClusterStatus.objects.select_for_update().values_list("pk"))


@contextmanager
def announced(name: str, after: records.Queue | None, author: Author) -> Iterator[None]:
    """Log an edit before it is sent, so that none is made without its record.

    The entry gives way to the real one. It stays, unconfirmed, if the outcome is never learnt.
    """
    old = Queue.objects.filter(name=name).first()
    entry = Change.objects.create(
        at=timezone.now(),
        queue=name,
        before=old and settings_of(old),
        after=after and settings_in(after),
        confirmed=False,
        **author._asdict(),
    )
    try:
        yield
    except (ConflictError, NotFoundError, RefusedError):
        entry.delete()
        raise
    entry.delete()


@transaction.atomic
def store_queue(queue: records.Queue, author: Author) -> Queue:
    lock_queues()
    old = Queue.objects.filter(name=queue.key).first()
    if old and _is_newer(old.version, queue):
        return old
    row = Queue.objects.update_or_create(name=queue.key, defaults=queue_fields(queue))[0]
    # What was there before vcweb first looked, or before a migration, is no change.
    if author.actor or (old.version if old else _is_news(queue.key)):
        _log(queue.key, settings_of(old) if old else None, settings_of(row), author)
    return row


@transaction.atomic
def forget_queue(name: str, author: Author) -> None:
    lock_queues()
    old = Queue.objects.filter(name=name).first()
    _log(name, settings_of(old) if old else None, None, author)
    Queue.objects.filter(name=name).delete()


def _is_newer(version: str, queue: records.Queue) -> bool:
    uid, _, generation = version.rpartition(".")
    return uid == queue.uid and generation.isdecimal() and int(generation) > queue.generation


def _is_news(name: str) -> bool:
    return name not in records.BUILT_IN_SPECS and ClusterStatus.objects.exists()


def _log(name: str, before: Json | None, after: Json | None, author: Author) -> None:
    if before != after:
        at, asked = timezone.now(), Change.objects.filter(queue=name, confirmed=False)
        if entry := next((e for e in asked if (e.before, e.after) == (before, after)), None):
            author = author if author.actor else Author(entry.actor, entry.reason, entry.source)
            entry.delete()
        Change.objects.create(at=at, queue=name, before=before, after=after, **author._asdict())
    elif author.actor and (last := Change.objects.filter(queue=name, confirmed=True).first()):
        # The watch can bring a person's edit a moment before their own reply does.
        just_now = timezone.now() - last.at < _REPLY_LAG
        if just_now and not last.actor and last.after == after:
            Change.objects.filter(pk=last.pk).update(**author._asdict())
