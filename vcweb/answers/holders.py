"""Who holds a resource. What a person may not see is added up under its queue."""

import time
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec
from django.db.models import F, FloatField, Q, QuerySet, Sum
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Coalesce
from msgspec.structs import replace

from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.queue import ROOT
from vcweb.mirror.models import ClusterStatus, PodGroup, Queue
from vcweb.mirror.shares import is_shared_out
from vcweb.mirror.tree import subtree, within
from vcweb.queues.access import Access


class Holder(msgspec.Struct):
    """One group, or else with a null `group` the sum of several."""

    queue: str | None
    owner: str | None
    group: str | None
    allocated: float
    inqueue: float
    exposed: bool = False  # reclaim could take from it now
    at_risk: bool = False  # reclaim could if every queue asked
    workload: str | None = None
    other_schedulers: bool = False


class Holdings(msgspec.Struct):
    """Each list adds up to `allocated`."""

    resource: str
    allocated: float
    borrowed: float
    can_be_reclaimed: bool
    by_owner: list[Holder]
    by_group: list[Holder]
    assured: float | None  # what it would deserve if every queue asked for everything
    could_lose: float  # what it, or the queues below it, hold above that
    jobs_at_risk: int
    reclaimable: bool  # for a parent, as the queues below it that borrow are


class Reservation(msgspec.Struct):
    group: str | None
    queue: str
    owner: str | None
    created: str
    inqueue: dict[str, float]
    flag: str
    admitted: datetime | None
    lapsed: bool
    workload: str | None


def amount(field: str, resource: str) -> Coalesce:
    return Coalesce(Cast(KeyTextTransform(resource, field), FloatField()), 0.0)


def holdings(
    access: Access,
    queue: Queue,
    status: ClusterStatus,
    resource: str,
    most: int,
    every_queue: Iterable[Queue] | None = None,
) -> Holdings:
    """`every_queue` is for a caller that has read them already."""
    figures = queue.figures
    allocated = figures.allocated.get(resource, 0)
    has_a_share = status.divides and queue.name != ROOT and is_shared_out(figures, resource)
    assured = figures.assured(resource) if has_a_share else None
    borrowed = figures.borrowed(resource) if has_a_share else 0
    queues = _in_subtree(queue.name, every_queue)
    groups = _holding(within(queue.name), resource).filter(held__gt=0)
    sums = _sums(groups)
    by_owner = _merged(
        Holder(each.queue, each.owner if _sees(access, each) else None, None, each.allocated, 0)
        for each in sums
    )
    # With the pods whose PodGroups have gone.
    whole = [Holder(None, None, None, allocated, sum(each.inqueue for each in sums))]
    by_group = _by_group(access, groups, sums, most, whole)
    # Reclaim goes by the queue that a job is in, whatever its ancestors say.
    leaves = _leaves(queues)
    borrowers = [each.name for each in leaves if each.reclaimable and _borrows(each, resource)]
    threats = _above_assured(queues) if status.divides else {}
    at_risk = access.only_seen(_at_risk(threats))
    listed = at_risk.filter(key__in=[each.group for each in by_group])
    named = set(listed.values_list("key", flat=True))
    unprotected = listed.filter(queue__in=borrowers, exposed_from__lte=time.time())
    exposed = set(unprotected.values_list("key", flat=True)) if borrowed else set()
    for each in by_group:
        each.at_risk = each.group in named
        each.exposed = each.group in exposed
    reclaims = "reclaimable" not in status.unread_queue_fields
    return Holdings(
        resource,
        allocated,
        borrowed,
        bool(borrowed and borrowers) and reclaims,
        _largest(by_owner, most, [replace(whole[0], inqueue=0)]),
        by_group,
        assured=assured,
        could_lose=sum(_excess(each, resource) for each in queues if each.name in threats),
        jobs_at_risk=_at_risk(threats).count(),
        reclaimable=bool(borrowers) if borrowed else any(each.reclaimable for each in leaves),
    )


def groups_at_risk(queue: str, every_queue: Iterable[Queue] | None = None) -> QuerySet[PodGroup]:
    """The groups in or below a queue that reclaim could take from if every queue asked."""
    divides = ClusterStatus.objects.filter(divides=True).exists()
    return _at_risk(_above_assured(_in_subtree(queue, every_queue) if divides else []))


def holders_in(
    access: Access,
    queues: Collection[str] | None,
    resource: str,
    most: int,
    *,
    but: str,
    owner: str | None = None,
) -> list[Holder]:
    """Who holds or reserves the resource in these queues, or anywhere. `but`'s own wait aside."""
    groups = _holding(Q() if queues is None else Q(queue__in=queues), resource)
    groups = groups if owner is None else groups.filter(owner=owner)
    groups = groups.filter(Q(held__gt=0) | (Q(reserved__gt=0) & ~Q(key=but)))
    sums = _sums(groups)
    if queues is not None or not (status := ClusterStatus.objects.first()):
        return _by_group(access, groups, sums, most, sums)
    allocated, reserved = status.totals.allocated.get(resource, 0), sum(h.inqueue for h in sums)
    holders = _by_group(access, groups, sums, most, [Holder(None, None, None, allocated, reserved)])
    if others := status.totals.other_schedulers.get(resource):
        holders.append(Holder(None, None, None, others, 0, other_schedulers=True))
    return holders


def reservations() -> QuerySet[PodGroup]:
    """The oldest first, and those that have lapsed last."""
    admitted = PodGroup.objects.filter(Q(phase=Phase.INQUEUE) | ~Q(inqueue={}))
    return admitted.order_by("lapsed", "admitted", "created", "key")


def reservation(access: Access, group: PodGroup) -> Reservation:
    flags = {
        "On hold": group.held_by,
        "Can never fit": group.cause_code == "NeverFits",
        "Awaits nodes": group.cause_code == "AwaitingNodes",
        "Lapsed": group.lapsed,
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
        group.admitted,
        group.lapsed,
        group.workload if seen else None,
    )


def _in_subtree(name: str, every_queue: Iterable[Queue] | None) -> list[Queue]:
    names = set(subtree([name]))
    queues = Queue.objects.filter(name__in=names) if every_queue is None else every_queue
    return [queue for queue in queues if queue.name in names]


def _leaves(queues: list[Queue]) -> list[Queue]:
    parents = {queue.parent for queue in queues} | {ROOT}
    return [queue for queue in queues if queue.name not in parents]


def _borrows(queue: Queue, resource: str) -> bool:
    return queue.figures.borrowed(resource) > 0


def _above_assured(queues: list[Queue]) -> dict[str, list[str]]:
    """For each reclaimable leaf, the resources of which it holds more than it is assured."""
    leaves = (queue for queue in _leaves(queues) if queue.reclaimable)
    found = {
        q.name: [r for r in q.figures.allocated if not q.figures.models_behind(r) and _excess(q, r)]
        for q in leaves
    }
    return {name: resources for name, resources in found.items() if resources}


def _excess(queue: Queue, resource: str) -> float:
    figures = queue.figures
    if models := figures.models_behind(resource):
        return sum(_excess(queue, model) for model in models)
    assured = figures.assured(resource) if resource in figures.steps else None
    return 0 if assured is None else max(round(figures.allocated.get(resource, 0) - assured, 3), 0)


def _at_risk(threats: Mapping[str, list[str]]) -> QuerySet[PodGroup]:
    """Those that nothing protects for good, and that hold what their queue has too much of."""
    queues_by_resource: dict[str, list[str]] = {}
    for queue, resources in threats.items():
        for resource in resources:
            queues_by_resource.setdefault(resource, []).append(queue)
    which = Q(pk__in=[])
    for resource, queues in queues_by_resource.items():
        which |= Q(queue__in=queues, allocated__has_key=resource)
    groups = PodGroup.objects.filter(which, exposed_from__isnull=False)
    return groups.order_by("priority", "-created", "key")


def _holding(which: Q, resource: str) -> QuerySet[Any]:
    held, reserved = amount("allocated", resource), amount("inqueue", resource)
    groups = PodGroup.objects.filter(which).exclude(phase=Phase.PENDING, placed=0, allocated={})
    return groups.annotate(held=held, reserved=reserved)


def _sums(groups: QuerySet[Any]) -> list[Holder]:
    """By queue and owner. The database adds and sorts, since root has every group under it."""
    rows = groups.order_by().values_list("queue", "owner").annotate(Sum("held"), Sum("reserved"))
    return [Holder(queue, owner, None, held, reserved) for queue, owner, held, reserved in rows]


def _sees(access: Access, holder: Holder) -> bool:
    return access.sees(holder.queue or "")


def _by_group(
    access: Access, groups: QuerySet[Any], sums: list[Holder], most: int, whole: list[Holder]
) -> list[Holder]:
    columns = "queue", "owner", "key", "held", "reserved", "workload"
    largest = access.only_seen(groups).order_by(-(F("held") + F("reserved")), "key")[:most]
    named = [
        Holder(queue, owner, key, held, reserved, workload=workload)
        for queue, owner, key, held, reserved, workload in largest.values_list(*columns)
    ]
    hidden = _merged(replace(each, owner=None) for each in sums if not _sees(access, each))
    return _largest(named + hidden, most, whole)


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
    rest = Holder(None, None, None, max(allocated, 0), max(inqueue, 0))
    return [*shown, rest] if rest.allocated or rest.inqueue else shown
