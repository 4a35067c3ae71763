"""The tree of queues, as the mirror has it."""

from collections.abc import Collection, Iterator, Mapping

from django.db.models import Q

from scheduler_core.objects.queue import ROOT
from vcweb.mirror.models import Queue


def lineage(name: str, parents: Mapping[str, str]) -> Iterator[str]:
    """The queue, then its ancestors as far as they can be followed, and root."""
    seen = {ROOT}
    while name not in seen:
        seen.add(name)
        yield name
        name = parents.get(name) or ROOT
    yield ROOT


def subtree(names: Collection[str]) -> list[str]:
    parents = dict(Queue.objects.values_list("name", "parent"))
    return [queue for queue in parents if any(each in names for each in lineage(queue, parents))]


def within(queue: str, field: str = "queue") -> Q:
    """The rows of a queue and those below it. A queue that has been deleted is below root."""
    return Q() if queue in ("", ROOT) else Q(**{f"{field}__in": [queue, *subtree([queue])]})
