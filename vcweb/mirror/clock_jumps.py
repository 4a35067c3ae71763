"""Keeps history whole when a report is dated before what has been recorded already."""

import logging
from datetime import UTC, datetime

from django.db import transaction
from django.db.models import F, QuerySet

from scheduler_core.objects.units import duration
from vcweb.mirror.history import DAY_S, Moment, Outage, Run, Sample, Stint, Tally, Usage

log = logging.getLogger(__name__)

STEP_BACK_S = 300  # leaders' clocks may differ by less
LONGEST_OUTAGE_S = 30 * DAY_S  # a longer gap between two reports is taken for a jump
_TIME_TO_SET_RIGHT_S = 3600
# With more history than this after a gap, the gap was an outage and the present clock is wrong.
_LONGEST_STAY_S = 7 * DAY_S
_TIMES = (
    *((Stint, field) for field in ("start", "end")),
    *((Run, field) for field in ("created", "started", "ended", "gone", "admitted", "noted")),
    (Moment, "at"),
)


def undo_jump(now: float, latest: float) -> bool:
    """If the clock jumped ahead to `latest` and has been set right, drop what it made up."""
    gaps = Outage.objects.filter(start__lte=now + STEP_BACK_S, end__gt=now + STEP_BACK_S)
    gap = gaps.order_by("start").first()
    if not gap or not _was_a_jump(gap, now, latest):
        return False
    with transaction.atomic():
        for tally in Tally.objects.select_for_update().filter(until__gt=now):
            # Usage is kept by the day, so today is counted again, from the pods that still run.
            tally.until = int(now // DAY_S * DAY_S)
            tally.save()
            Usage.objects.filter(day__gte=datetime.fromtimestamp(now, UTC).date()).delete()
        Outage.objects.filter(start__gt=now).delete()
        Outage.objects.filter(end__gt=now).update(end=now)
        Sample.objects.filter(at__gt=now).delete()
        for model, field in _TIMES:
            model._default_manager.filter(**{f"{field}__gt": now}).update(**{field: now})
    log.warning("The clock had jumped %s ahead; its history is dropped", duration(latest - now))
    return True


def jumps() -> QuerySet[Outage]:
    return Outage.objects.filter(end__gt=F("start") + LONGEST_OUTAGE_S)


def _was_a_jump(gap: Outage, now: float, latest: float) -> bool:
    """Or else it was an outage, and the clock is wrong now."""
    length, stay = gap.end - gap.start, latest - gap.end
    if stay > min(_LONGEST_STAY_S, length):
        return False
    # Without the gap, it would be just about now. A clock that went back would not land there.
    return length > LONGEST_OUTAGE_S or abs(gap.start + stay - now) <= _TIME_TO_SET_RIGHT_S


def behind_warning(now: float, latest: float) -> str:
    return (
        f"The scheduler's clock is {duration(latest - now)} behind the usage that has been "
        "counted. Counting and pruning wait for it; set the clock right."
    )
