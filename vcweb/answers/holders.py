"""Who holds a resource. What a person may not see is added up under its queue."""

import time
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
from django.db.models import F, FloatField, Q, QuerySet, Sum
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Coalesce
from msgspec.structs import replace

from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.queue import ROOT
from vcweb.mirror.models import ClusterStatus, PodGroup, Queue
from vcweb.queues.access import Access, lineage


class Holder(msgspec.Struct):
    """One group, or else with a null `group` the sum of several."""

    queue: str | None
    owner: str | None
    group: str | None
    allocated: float
    inqueue: float
    exposed: bool = False


class Holdings(msgspec.Struct):
    """Each list adds up to `allocated`."""

    resource: str
    allocated: float
    borrowed: float
    can_be_reclaimed: bool
    by_owner: list[Holder]
    by_group: list[Holder]


class Reservation(msgspec.Struct):
    group: str | None
    queue: str
    owner: str | None
    created: str
    inqueue: dict[str, float]
    flag: str


def amount(field: str, resource: str) -> Coalesce:
    return Coalesce(Cast(KeyTextTransform(resource, field), FloatField()), 0.0)


def subtree(names: Collection[str]) -> list[str]:
    parents = dict(Queue.objects.values_list("name", "parent"))
    return [queue for queue in parents if any(each in names for each in lineage(queue, parents))]


def holdings(
    access: Access, queue: Queue, status: ClusterStatus, resource: str, most: int
) -> Holdings:
    figures = queue.figures
    allocated = figures.allocated.get(resource, 0)
    judged = status.divides and figures.is_judged_by(resource)
    borrowed = max(allocated - figures.deserved.get(resource, 0), 0) if judged else 0
    queues = None if queue.name == ROOT else subtree([queue.name])
    groups = _holding(queues, resource).filter(held__gt=0)
    sums = _sums(groups)
    by_owner = _merged(
        Holder(each.queue, each.owner if _sees(access, each) else None, None, each.allocated, 0)
        for each in sums
    )
    at_risk = bool(borrowed) and queue.reclaimable
    return Holdings(
        resource,
        allocated,
        borrowed,
        at_risk and "reclaimable" not in status.unread_queue_fields,
        _largest(by_owner, most, by_owner),
        _by_group(access, groups, sums, most, at_risk=at_risk),
    )


def holders_in(
    access: Access, queues: Collection[str] | None, resource: str, most: int, *, but: str
) -> list[Holder]:
    """The groups that hold or reserve the resource in these queues, or anywhere."""
    groups = _holding(queues, resource).filter(Q(held__gt=0) | Q(reserved__gt=0)).exclude(key=but)
    return _by_group(access, groups, _sums(groups), most, at_risk=False)


def reservations() -> QuerySet[PodGroup]:
    admitted = PodGroup.objects.filter(Q(phase=Phase.INQUEUE) | ~Q(inqueue={}))
    return admitted.order_by("created", "key")


def reservation(access: Access, group: PodGroup) -> Reservation:
    flags = {
        "Can never fit": group.cause_code == "NeverFits",
        "Holds room": group.held_room,
        "No pods": not group.pods,
    }
    seen = access.sees(group.queue)
    return Reservation(
        group.key if seen else None,
        group.queue,
        group.owner if seen else None,
        group.created.isoformat().replace("+00:00", "Z"),
        group.inqueue,
        next((flag for flag, holds in flags.items() if holds), ""),
    )


def _holding(queues: Collection[str] | None, resource: str) -> QuerySet[Any]:
    groups = PodGroup.objects.all() if queues is None else PodGroup.objects.filter(queue__in=queues)
    held, reserved = amount("allocated", resource), amount("inqueue", resource)
    return groups.exclude(phase=Phase.PENDING, placed=0, allocated={}).annotate(
        held=held, reserved=reserved
    )


def _sums(groups: QuerySet[Any]) -> list[Holder]:
    """By queue and owner. The database adds and sorts, since root has every group under it."""
    rows = groups.order_by().values_list("queue", "owner").annotate(Sum("held"), Sum("reserved"))
    return [Holder(queue, owner, None, held, reserved) for queue, owner, held, reserved in rows]


def _sees(access: Access, holder: Holder) -> bool:
    return access.sees(holder.queue or "")


def _by_group(
    access: Access, groups: QuerySet[Any], sums: list[Holder], most: int, *, at_risk: bool
) -> list[Holder]:
    now, columns = time.time(), ("queue", "owner", "key", "held", "reserved", "exposed_from")
    largest = access.only_seen(groups).order_by(-(F("held") + F("reserved")), "key")[:most]
    named = [
        Holder(queue, owner, key, held, reserved, at_risk and safe is not None and safe <= now)
        for queue, owner, key, held, reserved, safe in largest.values_list(*columns)
    ]
    hidden = _merged(replace(each, owner=None) for each in sums if not _sees(access, each))
    return _largest(named + hidden, most, sums)


def _merged(holders: Iterable[Holder]) -> list[Holder]:
    merged: dict[object, Holder] = {}
    for each in holders:
        if (same := merged.setdefault((each.queue, each.owner, each.group), each)) is not each:
            same.allocated += each.allocated
            same.inqueue += each.inqueue
    return list(merged.values())


def _largest(holders: list[Holder], most: int, whole: list[Holder]) -> list[Holder]:
    """And one row without a queue for the rest of `whole`."""
    holders.sort(key=lambda h: (-h.allocated - h.inqueue, h.group or "", h.owner or "", h.queue))
    shown = holders[:most]
    allocated = round(sum(h.allocated for h in whole) - sum(h.allocated for h in shown), 3)
    inqueue = round(sum(h.inqueue for h in whole) - sum(h.inqueue for h in shown), 3)
    return [*shown, Holder(None, None, None, allocated, inqueue)] if allocated or inqueue else shown
