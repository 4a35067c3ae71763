"""A queue's history, and who used what."""

import csv
from datetime import UTC, date, datetime, time, timedelta

import msgspec
from django.db.models import Avg, Count, F, Sum
from django.http import HttpResponse

from scheduler_core.objects.quantity import GPU, GPU_MODEL, is_bytes
from vcweb.answers.holders import amount
from vcweb.mirror.changes import changes_of
from vcweb.mirror.history import Outage, Run, Sample, Tally, Usage
from vcweb.mirror.models import Eviction
from vcweb.mirror.tree import within
from vcweb.queues.access import Access

_MOST_MARKS = 500


class Point(msgspec.Struct):
    """It holds until the next. In an outage all three figures are null."""

    at: datetime
    allocated: float | None
    deserved: float | None
    demand: float | None


class History(msgspec.Struct):
    resource: str
    since: datetime
    until: datetime
    points: list[Point]
    edits: list[datetime]
    evictions: list[datetime]


class Use(msgspec.Struct):
    """In hours of cores, GiB or devices. `owner` is null where the queue's owners are hidden."""

    queue: str
    owner: str | None
    resource: str
    hours: float
    within_deserved: float
    borrowed: float
    by_model: dict[str, float] = {}  # of GPUs. Hours from before models were counted are in none


class Experience(msgspec.Struct):
    queue: str
    started: int
    mean_wait_s: float | None
    lost_to_eviction: float


def history(queue: str, resource: str, since: datetime, until: datetime) -> History:
    start, samples = since.timestamp(), Sample.objects.filter(queue=queue)
    first = samples.filter(at__lte=start).order_by("-at")[:1]
    steps: list[tuple[float, list[float | None] | None]] = [
        (max(each.at, start), each.figures.get(resource, [0, 0, 0]))
        for each in (*first, *samples.filter(at__gt=start).order_by("at"))
    ]
    for outage in Outage.objects.filter(end__gt=start).order_by("start"):
        # The sample after an outage is dated to its slot, which begins a moment before it ends.
        known = [figures for at, figures in steps if at <= outage.end and figures]
        steps = [each for each in steps if not outage.start < each[0] <= outage.end]
        steps += [(max(outage.start, start), None), *((outage.end, each) for each in known[-1:])]
        steps.sort(key=lambda step: step[0])
    edits = changes_of(queue).filter(at__gte=since)
    evictions = Eviction.objects.filter(queue=queue, at__gte=since)
    return History(
        resource,
        since,
        until,
        [Point(datetime.fromtimestamp(at, UTC), *(figures or [None] * 3)) for at, figures in steps],
        *(
            list(each.values_list("at", flat=True).distinct()[:_MOST_MARKS])
            for each in (edits, evictions)
        ),
    )


def usage(access: Access, resource: str, first: date, last: date, queue: str = "") -> list[Use]:
    """The largest first."""
    in_scope = Usage.objects.filter(within(queue), day__range=(first, last))
    rows = in_scope.filter(resource=resource)
    sums: dict[tuple[str, str | None], tuple[float, float]] = {}
    for name, owner, deserved, borrowed in rows.values_list("queue", "owner").annotate(
        Sum("within"), Sum("borrowed")
    ):
        key = name, owner if access.sees(name) else None
        before = sums.get(key, (0.0, 0.0))
        sums[key] = before[0] + deserved, before[1] + borrowed

    def in_hours(amount: float) -> float:
        return round(amount / _unit(resource), 3)

    uses = {
        key: Use(*key, resource, in_hours(sum(parts)), in_hours(parts[0]), in_hours(parts[1]))
        for key, parts in sums.items()
    }
    if resource == GPU:
        by_model = in_scope.filter(resource__startswith=GPU_MODEL).order_by("resource")
        summed = by_model.values_list("queue", "owner", "resource").annotate(
            hours=Sum(F("within") + F("borrowed"))
        )
        for name, owner, model, hours in summed:
            if use := uses.get((name, owner if access.sees(name) else None)):
                use.by_model[model] = round(use.by_model.get(model, 0) + hours, 3)
    return sorted(uses.values(), key=lambda use: (-use.hours, use.queue, use.owner or ""))


def hours_by_model(uses: list[Use]) -> dict[str, float]:
    """The hours of each GPU model in all these uses."""
    models = sorted({model for use in uses for model in use.by_model})
    return {model: sum(use.by_model.get(model, 0) for use in uses) for model in models}


def experiences(resource: str, first: date, last: date, queue: str = "") -> list[Experience]:
    start, end = (datetime.combine(day, time(), UTC) for day in (first, last + timedelta(days=1)))
    inside = within(queue)
    runs = Run.objects.filter(inside, started__gte=start.timestamp(), started__lt=end.timestamp())
    waits = runs.values_list("queue").annotate(Count("uid"), wait=Avg(F("started") - F("created")))
    found = {queue: Experience(queue, jobs, max(wait, 0), 0.0) for queue, jobs, wait in waits}
    evictions = Eviction.objects.filter(inside, at__gte=start, at__lt=end).order_by()
    for queue, lost in evictions.values_list("queue").annotate(
        lost=Sum(amount("lost_hours", resource))
    ):
        entry = found.setdefault(queue, Experience(queue, 0, None, 0.0))
        entry.lost_to_eviction = round(lost / _unit(resource), 3)
    return sorted(found.values(), key=lambda each: (-each.started, each.queue))


def counted_until() -> datetime | None:
    tally = Tally.objects.first()
    return datetime.fromtimestamp(tally.until, UTC) if tally else None


def as_csv(uses: list[Use], first: date, last: date) -> HttpResponse:
    """A spreadsheet takes a cell that starts with one of a few signs for a formula."""
    disposition = f'attachment; filename="usage-{first}-to-{last}.csv"'
    file = HttpResponse(
        content_type="text/csv; charset=utf-8", headers={"Content-Disposition": disposition}
    )
    writer = csv.writer(file)
    fields, models = [f for f in Use.__struct_fields__ if f != "by_model"], hours_by_model(uses)
    writer.writerow([*fields, "since", "until", *models])
    for use in uses:
        by_model = (use.by_model.get(model, 0) for model in models)
        cells = *(getattr(use, field) for field in fields), first, last, *by_model
        writer.writerow(f"'{c}" if str(c).startswith(tuple("=+-@\t\r")) else c for c in cells)
    return file


def _unit(resource: str) -> int:
    return 2**30 if is_bytes(resource) else 1
