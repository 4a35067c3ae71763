"""Writes reports into the mirror, on a thread of its own: scheduling never waits for it."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Protocol, TypeVar

from django.core.cache import cache
from django.db import connection, transaction
from django.db.models import Q
from msgspec import to_builtins
from msgspec.structs import replace

from scheduler_core.errors import ClusterError
from scheduler_core.objects import queue as records
from scheduler_core.objects.kinds import Kind, read_any_queue
from scheduler_core.objects.wire import key_of
from scheduler_core.objects.writes import Store
from scheduler_core.reporting.report import Alert, GroupReport, QueueReport, Report
from vcweb.mirror import rows
from vcweb.mirror.changes import Author, forget_queue, lock_queues, log_configuration, store_queue
from vcweb.mirror.history_writer import HistoryWriter
from vcweb.mirror.models import ClusterStatus, Eviction, Job, Node, PodGroup, Queue, Workflow
from vcweb.mirror.report_buffer import ReportBuffer
from vcweb.mirror.storing import Row, plain, upsert
from vcweb.mirror.workloads import workloads_of

log = logging.getLogger(__name__)

T = TypeVar("T")

_BATCH = 500  # rows in one transaction, so that a person's edit never waits long for the lock
_RETRY_S = 2
_FAULT_KEY = "recording-fault"


class Source(Protocol):
    @property
    def leads(self) -> bool: ...

    def resync(self) -> None: ...


def recording_fault() -> bool:
    """The leader has failed to write to the database within the last few seconds."""
    return bool(cache.get(_FAULT_KEY))


class Recorder:
    def __init__(
        self, store: Store, mode: str, identity: str = "", reports: ReportBuffer | None = None
    ) -> None:
        self.reports = reports or ReportBuffer()
        self.source: Source | None = None
        self._store = store
        self._mode = mode
        self._identity = identity
        self._last_written: tuple[str, datetime] | None = None
        self._recorded_queues: Mapping[str, QueueReport] = {}
        self._history_writer = HistoryWriter()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self.reports.close()
        if self._thread.is_alive():
            self._thread.join(5)

    def record(self, report: Report) -> None:
        if report.evictions:
            _record_evictions(report)
        if self.source and not self.source.leads:
            return  # the new leader's reports are later than this
        stored = ClusterStatus.objects.values_list("leader", "as_of").first()
        # Someone else has written since, or the database has been restored or emptied.
        disturbed = stored != self._last_written
        if disturbed:
            self._recorded_queues, self._history_writer = {}, HistoryWriter()
        if disturbed and self.source and not report.first:
            self.source.resync()
        self._history_writer.record(report)
        if fault := self._history_writer.clock_fault:
            report = replace(report, alerts=report.alerts | {Alert.CLOCK_WRONG: fault})
        _sync(PodGroup, report.groups, self._group_row, whole=report.first)
        _sync(Job, report.jobs, rows.job_row, whole=report.first)
        _sync(Workflow, report.workflows, rows.workflow_row, whole=report.first)
        _sync(Node, report.nodes, rows.node_row, whole=report.first)
        with suppress(ClusterError):  # the next report tries again
            self._reconcile_queues(report.queues)
        status = rows.cluster_row(report, self._mode, self._identity)
        with transaction.atomic():
            lock_queues()
            self._record_figures(report.queues)
            log_configuration(status.configuration)
            upsert(ClusterStatus, [status])
        self._last_written = status.leader, status.as_of

    def try_to_record(self, report: Report) -> bool:
        """If it fails, the report waits to be merged with the next."""
        try:
            self.record(report)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            log.warning("Could not update the mirror, and will try again: %s", reason)
            self._recorded_queues, self._history_writer = {}, HistoryWriter()
            self.reports.put_back(report)
            return False
        return True

    def _group_row(self, group: GroupReport) -> PodGroup:
        return rows.group_row(group, self._history_writer.admitted_at(group.key))

    def _run(self) -> None:
        failing = False
        while self.reports.wait() and (report := self.reports.take()):
            if not self.try_to_record(report):
                failing = True
                connection.close()
                cache.set(_FAULT_KEY, True, 5 * _RETRY_S)
                self._stopping.wait(_RETRY_S)
            elif failing:
                failing = False
                cache.delete(_FAULT_KEY)
        connection.close()

    def _reconcile_queues(self, reported: Mapping[str, QueueReport]) -> None:
        """Where a row and the report differ, either may be the newer, so the cluster decides."""
        before = _stored_versions()
        if before == {name: _version(each.spec) for name, each in reported.items()}:
            return
        documents = {key_of(document): document for document in self._store.items(Kind.QUEUE)}
        actual = {name: read_any_queue(document) for name, document in documents.items()}
        self._recorded_queues = {}
        with transaction.atomic():
            lock_queues()
            now = _stored_versions()
            for name in before.keys() | actual.keys():
                if now.get(name) != before.get(name):
                    continue  # someone edited it while we listed, and stored a newer reply
                if name not in actual:
                    forget_queue(name, Author())
                elif now.get(name) != _version(actual[name]):
                    store_queue(actual[name], Author.of(documents[name]))

    def _record_figures(self, reported: Mapping[str, QueueReport]) -> None:
        for name, queue in reported.items():
            if queue != self._recorded_queues.get(name):
                figures = to_builtins(queue.figures)
                Queue.objects.filter(name=name).update(
                    reported=plain(figures),
                    reported_version=queue.spec.revision,
                    problem=plain(queue.problem),
                    managed_by=plain(queue.spec.managed_by),
                )
        self._recorded_queues = reported


def _record_evictions(report: Report) -> None:
    keys = [key for each in report.evictions.values() for key in (each.group, each.for_group)]
    reported = {key: group.workload for key in keys if (group := report.groups.get(key))}
    to_row = partial(rows.eviction_row, workloads=workloads_of(keys) | reported)
    _sync(Eviction, report.evictions, to_row, whole=False)


def _version(queue: records.Queue) -> tuple[str, str]:
    return queue.revision, queue.state or records.QueueState.OPEN


def _stored_versions() -> dict[str, tuple[str, str]]:
    """A row that an earlier release wrote lacks some settings, and so has no version."""
    queues = Queue.objects.annotate(is_whole=Q(extras__isnull=False))
    stored = queues.values_list("name", "version", "state", "is_whole")
    return {name: (version * is_whole, state) for name, version, state, is_whole in stored}


def _sync(
    model: type[Row],
    changed: Mapping[str, T | None],
    to_row: Callable[[T], Row],
    *,
    whole: bool,
) -> None:
    table = model._default_manager
    present = [each for each in changed.values() if each]
    keys = table.values_list("pk", flat=True) if whole else changed
    gone = [key for key in keys if not changed.get(key)]
    for start in range(0, len(present), _BATCH):
        upsert(model, [to_row(each) for each in present[start : start + _BATCH]])
    for start in range(0, len(gone), _BATCH):
        table.filter(pk__in=gone[start : start + _BATCH]).delete()
