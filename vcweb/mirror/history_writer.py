"""Turns reports into history: timelines, the queues' samples, and the pods' stints."""

import json
import logging
from functools import lru_cache

from django.db import transaction

from scheduler_core.objects.amounts import to_numbers, without_pods
from scheduler_core.objects.units import duration
from scheduler_core.reporting import report as reports
from scheduler_core.reporting.report import Alert, QueueFigures, Report
from vcweb.mirror import rows
from vcweb.mirror.clock_jumps import LONGEST_OUTAGE_S, STEP_BACK_S, behind_warning, undo_jump
from vcweb.mirror.history import Moment, Outage, Run, Sample, Stint, Tally
from vcweb.mirror.models import ClusterStatus
from vcweb.mirror.shares import is_shared_out
from vcweb.mirror.storing import storable, upsert, upsert_values
from vcweb.mirror.timelines import advance, new_run, news_of

log = logging.getLogger(__name__)

SLOT_S = 10  # a queue has one sample in so long at most
OUTAGE_S = 60
NO_QUEUE = "(no queue)"


class HistoryWriter:
    """If `record` fails, use a new one."""

    def __init__(self) -> None:
        self.clock_fault = ""  # as of the last report
        self._runs: dict[str, Run] | None = None  # those that have not gone, by group
        self._samples: dict[str, object] = {}
        self._sampled_day = -1

    def record(self, report: Report) -> None:
        """Call before the report's `ClusterStatus` is stored. Safe to repeat."""
        last_seen = self._last_seen(report)
        if report.as_of - last_seen > OUTAGE_S:
            Outage.objects.update_or_create(start=last_seen, defaults={"end": report.as_of})
        if (gap := report.as_of - last_seen) > LONGEST_OUTAGE_S:
            log.warning("The clock is %s past the last report; that is not counted", duration(gap))
        if report.first:
            # Scheduling starts before the database is ready, and a session before its report.
            Tally.objects.get_or_create(pk=1, defaults={"until": _slot(report.since) - SLOT_S})
            # The report opens again those that still run. The rest went while we were away.
            Stint.objects.filter(end=None).update(end=last_seen)
        whole, ends = list[tuple[object, ...]](), list[tuple[object, ...]]()
        for uid, each in report.stints.items():
            # A pod that has outlived its PodGroup keeps the queue that it was recorded with.
            (ends if each.only_adds_its_end or not each.queue else whole).append(_stint(uid, each))
        upsert_values(Stint, whole)
        upsert_values(Stint, ends, only=["end"])
        if not self.clock_fault:
            self._sample(report)
        self._follow(report)

    def admitted_at(self, key: str) -> float | None:
        """Of a group in the last report, if it is admitted."""
        return run.admitted if self._runs and (run := self._runs.get(key)) else None

    def _last_seen(self, report: Report) -> float:
        """The latest moment that history knows of, once a jump of the clock has been undone."""
        before = ClusterStatus.objects.values_list("as_of", flat=True).first()
        counted = Tally.objects.values_list("until", flat=True).first() or 0
        now, fault = report.as_of, ""
        latest = max(before.timestamp() if before else now, counted)
        if latest > now + STEP_BACK_S:
            if Alert.CLOCK_WRONG not in report.alerts and undo_jump(now, latest):
                self._runs, self._samples, latest = None, {}, now
            elif counted > now + STEP_BACK_S:
                fault = behind_warning(now, counted)
        if fault and not self.clock_fault:
            log.warning("%s", fault)
        self.clock_fault = fault
        return latest

    def _sample(self, report: Report) -> None:
        # Each day starts afresh, so that pruning never takes a queue's only sample.
        if (day := int(report.as_of // 86400)) != self._sampled_day:
            self._samples, self._sampled_day = {}, day
        at, changed = _slot(report.as_of), []
        for name, queue in report.queues.items():
            if (figures := _figures(queue.figures, report.divides)) != self._samples.get(name):
                changed.append(Sample(f"{name}@{at}", name, at, figures))
                self._samples[name] = figures
        upsert(Sample, changed)

    def _follow(self, report: Report) -> None:
        if self._runs is None:
            self._runs = {run.group: run for run in Run.objects.filter(gone=None)}
        groups = (dict.fromkeys(self._runs) | report.groups) if report.first else report.groups
        runs: dict[str, Run] = {}
        moments: list[Moment] = []
        for key, group in groups.items():
            run = self._runs.get(key)
            if run and (not group or group.uid != run.uid):
                run.gone, runs[run.uid] = report.as_of, self._runs.pop(key)
                moments.append(
                    Moment(None, key, run.queue, report.as_of, "Its pod group was deleted.")
                )
            if group:
                run = self._runs[key] = self._runs.get(key) or new_run(group)
                news = news_of(run, group, report.as_of)
                if advance(run, group, report.as_of) or news:
                    runs[run.uid] = run
                    moments += (Moment(None, key, group.queue, at, text) for at, text in news)
        if runs:
            with transaction.atomic():
                upsert(Run, list(runs.values()))
                Moment.objects.bulk_create(map(storable, moments))


def _figures(figures: QueueFigures, divides: bool) -> dict[str, list[float | None]]:
    parts = figures.allocated, figures.inqueue, figures.pending
    return {
        name: [
            figures.allocated.get(name, 0),
            figures.due(name) if divides and is_shared_out(figures, name) else None,
            sum(part.get(name, 0) for part in parts),
        ]
        for name in {name for part in (*parts, figures.deserved) for name in part}
    }


def _stint(uid: str, stint: reports.Stint) -> tuple[object, ...]:
    """The values of a `Stint`. There is one for every pod, so no model is built."""
    owner = rows.owner_of(stint.namespace, *stint.labels)
    requests = _text(tuple(stint.requests.items()))
    return uid, stint.queue or NO_QUEUE, owner, requests, stint.start, stint.end


@lru_cache(maxsize=1024)
def _text(requests: tuple[tuple[str, int], ...]) -> str:
    return json.dumps(to_numbers(without_pods(dict(requests))))


def _slot(moment: float) -> int:
    return int(moment // SLOT_S * SLOT_S)
