"""Stores a queue's row, and logs how it differs from the last, whoever made the change."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet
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
        """Kubernetes records the program that last wrote a setting, and not who ran it."""
        entries = dig(document, "metadata", "managedFields") or ()
        writers = [each for each in entries if _sets_something(dig(each, "fieldsV1"))]
        latest = max(writers, key=lambda each: text_at(each, "time"), default=None)
        return cls(source=text_at(latest, "manager")) if latest else cls()


def _sets_something(fields: object) -> bool:
    notes = dig(fields, "f:metadata", "f:annotations") or ()
    by_people = any(key != "." and key[2:] not in records.KEPT_BY_PROGRAMS for key in notes)
    return bool(dig(fields, "f:spec") or dig(fields, "f:metadata", "f:labels") or by_people)


def settings_of(row: Queue) -> Json:
    settings = {name: getattr(row, name) for name in SETTINGS} | {"open": row.state == "Open"}
    return settings | (row.extras or {})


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
    before, settings = old and settings_of(old), after and settings_in(after)
    with unconfirmed(author, queue=name, before=before, after=settings) as entry:
        yield
    entry.delete()


@contextmanager
def unconfirmed(author: Author, **fields: object) -> Iterator[Change]:
    """An entry for a write that is about to be sent. It goes if the cluster refuses that."""
    entry = Change.objects.create(at=timezone.now(), confirmed=False, **author._asdict(), **fields)
    try:
        yield entry
    except (ConflictError, NotFoundError, RefusedError):
        entry.delete()
        raise


@transaction.atomic
def store_queue(queue: records.Queue, author: Author) -> Queue:
    lock_queues()
    old = Queue.objects.filter(name=queue.key).first()
    if old and _is_newer(old.version, queue):
        return old
    row = Queue.objects.update_or_create(name=queue.key, defaults=queue_fields(queue))[0]
    # What was there before vcweb first looked, or before a migration, is no change.
    if old and old.extras is None:
        old.extras = row.extras
    if author.actor or (old.version if old else _is_news(queue.key)):
        _log(queue.key, settings_of(old) if old else None, settings_of(row), author)
    return row


@transaction.atomic
def forget_queue(name: str, author: Author) -> None:
    lock_queues()
    old = Queue.objects.filter(name=name).first()
    _log(name, settings_of(old) if old else None, None, author)
    Queue.objects.filter(name=name).delete()


def log_configuration(source: str) -> None:
    """Call before the status that has it is stored."""
    before = ClusterStatus.objects.values_list("configuration", flat=True).first()
    if before and source and before != source:
        Change.objects.create(
            kind=Change.Kind.CONFIGURATION,
            at=timezone.now(),
            source="the scheduler's configuration",
            before={"configuration": before},
            after={"configuration": source},
        )


def changes_of(queue: str) -> QuerySet[Change]:
    """The edits of the queue itself."""
    return Change.objects.filter(kind=Change.Kind.QUEUE, queue=queue)


def _is_newer(version: str, queue: records.Queue) -> bool:
    uid, _, rest = version.rpartition(".")
    generation = rest.partition("-")[0]
    return uid == queue.uid and generation.isdecimal() and int(generation) > queue.generation


def _is_news(name: str) -> bool:
    return name not in records.BUILT_IN_SPECS and ClusterStatus.objects.exists()


def _log(name: str, before: Json | None, after: Json | None, author: Author) -> None:
    if before != after:
        at, asked = timezone.now(), changes_of(name).filter(confirmed=False)
        if entry := next((e for e in asked if (e.before, e.after) == (before, after)), None):
            author = author if author.actor else Author(entry.actor, entry.reason, entry.source)
            entry.delete()
        Change.objects.create(at=at, queue=name, before=before, after=after, **author._asdict())
    elif author.actor and (last := changes_of(name).filter(confirmed=True).first()):
        # The watch can bring a person's edit a moment before their own reply does.
        just_now = timezone.now() - last.at < _REPLY_LAG
        if just_now and not last.actor and last.after == after:
            Change.objects.filter(pk=last.pk).update(**author._asdict())
