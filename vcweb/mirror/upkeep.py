"""Rolls stints up into usage, and prunes history, so that the database stays bounded."""

import json
from datetime import UTC, datetime

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, Sum
from django.db.models.functions import Coalesce, Greatest, Least

from scheduler_core.reporting.report import Alert
from vcweb.mirror.clock_jumps import jumps
from vcweb.mirror.history import DAY_S, Change, Moment, Outage, Run, Sample, Stint, Tally, Usage
from vcweb.mirror.history_writer import SLOT_S
from vcweb.mirror.models import ClusterStatus, Eviction

TIMELINES_KEPT_S = 30 * DAY_S
HISTORY_KEPT_S = 90 * DAY_S
ACCOUNTS_KEPT_S = 400 * DAY_S  # usage and changes
_LONGEST_DOUBTFUL_S = 900
# Past the first age, only the last sample in each span of the second is kept.
_THINNING = ((3600, 300), (2 * DAY_S, 3600))


def roll_up() -> None:
    """One transaction moves time into `Usage` and the mark past it, so a crash changes nothing."""
    if not (status := ClusterStatus.objects.filter(from_this_run=True).first()):
        return  # until this run has reported, stints may be open that ended while we were away
    until = int(status.as_of.timestamp()) // SLOT_S * SLOT_S - SLOT_S  # whose sample is final
    with transaction.atomic():
        for tally in Tally.objects.select_for_update().filter(until__lt=until):
            if until - tally.until > _LONGEST_DOUBTFUL_S and Alert.CLOCK_WRONG in status.alerts:
                return  # only clocks that agree can vouch for so long a gap
            while tally.until < until:
                end = min(until, (tally.until // DAY_S + 1) * DAY_S)
                jump = jumps().filter(end__gte=tally.until + 1).order_by("start").first()
                if jump and jump.start < tally.until + 1:
                    end = min(until, int(jump.end))
                    _borrowed_parts(tally, end)  # only to keep up with the samples
                else:
                    _count(tally, end := min(end, int(jump.start)) if jump else end)
                tally.until = end
            tally.save()
            Stint.objects.filter(end__lte=until).delete()


def _count(tally: Tally, end: int) -> None:
    start, borrowed = tally.until, _borrowed_parts(tally, end)
    stints = Stint.objects.filter(Q(end=None) | Q(end__gt=start), start__lt=end)
    inside = Least(Coalesce("end", float(end)), float(end)) - Greatest("start", float(start))
    hours: dict[tuple[str, str, str], float] = {}
    for queue, owner, requests, seconds in stints.values_list(
        "queue", "owner", "requests"
    ).annotate(seconds=Sum(Greatest(inside, 0.0))):
        for resource, amount in json.loads(requests).items():
            key = queue, owner, resource
            hours[key] = hours.get(key, 0) + amount * seconds / 3600
    day, changed = _moment(start).date(), []
    stored = Usage.objects.filter(day=day, resource__in={resource for *_, resource in hours})
    known = {(row.queue, row.owner, row.resource): row for row in stored}
    for (queue, owner, resource), used in hours.items():
        old, part = known.get((queue, owner, resource)), borrowed.get((queue, resource), 0.0)
        sums = (old.within, old.borrowed) if old else (0.0, 0.0)
        changed.append(
            Usage(
                None,
                day,
                queue,
                owner,
                resource,
                sums[0] + used * (1 - part),
                sums[1] + used * part,
            )
        )
    Usage.objects.bulk_create(
        changed,
        update_conflicts=True,
        unique_fields=["resource", "day", "queue", "owner"],
        update_fields=["within", "borrowed"],
    )


def _borrowed_parts(tally: Tally, end: int) -> dict[tuple[str, str], float]:
    """Of what each queue held of each resource meanwhile. Moves the tally's figures on to `end`."""
    held: dict[tuple[str, str], list[float]] = {}
    since: dict[str, int] = {}

    def count_until(queue: str, moment: int) -> None:
        seconds, since[queue] = moment - since.get(queue, tally.until), moment
        for resource, (allocated, deserved, _) in tally.figures.get(queue, {}).items():
            sums = held.setdefault((queue, resource), [0.0, 0.0])
            sums[0] += seconds * allocated
            sums[1] += 0 if deserved is None else seconds * max(allocated - deserved, 0)

    for sample in Sample.objects.filter(at__gte=tally.until, at__lt=end).order_by("at"):
        count_until(sample.queue, sample.at)
        tally.figures[sample.queue] = sample.figures
    for queue in tally.figures:
        count_until(queue, end)
    tally.figures = {queue: figures for queue, figures in tally.figures.items() if figures}
    return {key: above / whole for key, (whole, above) in held.items() if whole}


def prune() -> None:
    if not (tally := Tally.objects.first()):
        return
    if ClusterStatus.objects.filter(alerts__has_key=Alert.CLOCK_WRONG).exists():
        return
    now = tally.until  # and not the clock, so that nothing goes before it is counted
    timelines, history, accounts = (
        _ago(now, age) for age in (TIMELINES_KEPT_S, HISTORY_KEPT_S, ACCOUNTS_KEPT_S)
    )
    Moment.objects.filter(at__lt=timelines).delete()
    Run.objects.filter(gone__lt=timelines).delete()
    Sample.objects.filter(at__lt=history).delete()
    Outage.objects.filter(end__lt=history).exclude(
        pk__in=jumps().filter(end__gte=accounts)
    ).delete()
    Eviction.objects.filter(at__lt=_moment(history)).delete()
    Change.objects.filter(at__lt=_moment(accounts)).delete()
    Usage.objects.filter(day__lt=_moment(accounts).date()).delete()
    for age, span in _THINNING:
        old = Sample.objects.filter(at__lt=_ago(now, age) // span * span)
        later = Sample.objects.filter(
            queue=OuterRef("queue"),
            at__gt=OuterRef("at"),
            at__lt=(OuterRef("at") / span + 1) * span,
        )
        old.filter(Exists(later)).delete()


def _ago(now: float, age: float) -> float:
    """The moment that is so old, leaving out the time that the clock has jumped over."""
    moment = now - age
    for jump in jumps().filter(start__lt=now).order_by("-end"):
        if jump.end > moment:
            moment -= min(jump.end, now) - jump.start
    return moment


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
