"""One spell of standing by and then leading. It starts from a fresh list; nothing outlives it."""

import time
from collections import deque
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from scheduler_core.doctor import examine
from scheduler_core.objects.changes import Change, Gone, Listed, Put
from scheduler_core.objects.kinds import WATCHED, Kind
from scheduler_core.objects.pod import Pod
from scheduler_core.reporting.report import Finding, Report
from scheduler_core.scheduler import Scheduler
from scheduler_core.session.policy import Policy
from scheduler_core.state.audit import mismatches
from scheduler_core.state.cluster import ClusterState
from vcweb.cluster import Cluster
from vcweb.engine.outbox import Outbox
from vcweb.engine.snapshots import Snapshot
from vcweb.engine.timing import SessionTimes

AUDIT_EVERY_S = 600.0
_SNAPSHOT_GOOD_S = 2.0
_REPORT_EVERY_S = 0.5
_REPORT_AT_LEAST_EVERY_S = 5.0  # or one slow report would leave the pages stale for a minute
_IDLE_REPORT_EVERY_S = 3.0  # it says only that the figures still hold
_REPORT_SHARE = 0.2  # of the scheduling thread's time, at most
_EXAMINING_SHARE = 0.005  # of an observer's time


class Inbox:
    """One watch's changes, from its first lists on."""

    def __init__(self, cluster: Cluster, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._changes: deque[Change] = deque()
        self._unlisted = set(WATCHED)
        # Counts what may make a bind wrong between its decision and its sending.
        self.upsets = 0
        self._watch = cluster.watch(self.receive)
        self.stop = self._watch.stop

    @property
    def current(self) -> bool:
        return not self._unlisted and self._watch.current

    def take(self) -> Iterator[Change]:
        return (self._changes.popleft() for _ in range(len(self._changes)))

    def receive(self, change: Change) -> None:
        self._changes.append(change)
        if isinstance(change, Listed):
            self._unlisted.discard(change.kind)
        if _is_upsetting(change):
            self.upsets += 1
        if not (isinstance(change, Put) and _is_only_bound(change.record)):
            self._wake()


class Term:
    """Not thread-safe, but for `leading` and `sees_the_cluster`."""

    def __init__(
        self,
        cluster: Cluster,
        policy: Callable[[], Policy],
        wake: Callable[[], None],
        leading: Callable[[], bool] | None,
        *,
        observing: bool,
    ) -> None:
        """Without `leading` it stands by: it keeps its state current, and does nothing else."""
        self.leading = leading
        self._cluster = cluster
        self._policy = policy
        self._wake = wake
        self._inbox = Inbox(cluster, self._wake_if_leading)
        self._upsets_seen = 0
        # An observer has no outbox, so nothing could carry a write out.
        self._outbox = (
            None if observing else Outbox(cluster, self._receive, self._leads, self._is_current)
        )
        emit = self._outbox.put if self._outbox else lambda _: None
        self._scheduler = Scheduler(policy(), emit, ClusterState(observing=True))
        self._times = SessionTimes()
        self._next_report = self._next_idle_report = 0.0
        self._findings: list[Finding] = []
        self._next_examination = 0.0
        self._next_audit = time.monotonic() + AUDIT_EVERY_S
        self._snapshot: tuple[object, Snapshot] | None = None

    @property
    def sees_the_cluster(self) -> bool:
        return self._inbox.current

    @property
    def can_decide(self) -> bool:
        return self._leads() and self._inbox.current

    def lead(self, leading: Callable[[], bool]) -> None:
        """Lists again, since our watch may not have shown the last leader's last binds."""
        self._inbox.stop()
        self._scheduler.follow(self._inbox.take(), time.time())
        self._inbox, self._upsets_seen = Inbox(self._cluster, self._wake), 0
        self.leading = leading

    def run_session(self) -> Report | None:
        """Decide, and report if a report is due."""
        now, scheduler = time.time(), self._scheduler
        if not self.leading:
            scheduler.follow(self._inbox.take(), now)
            return None
        can_decide = self.can_decide  # asked first, so that the lists it rests on are in the inbox
        self._catch_up(now)
        if not can_decide:
            return None
        if not scheduler.session:
            if self._outbox:
                scheduler.take_over()
            scheduler.restate()
        if (policy := self._policy()) is not scheduler.policy:
            scheduler.configure(policy)
        last, began = scheduler.session, time.monotonic()
        if scheduler.run(now):
            self._wake()  # one decision can open the way to another
        if scheduler.session is not last:
            self._times.add(time.monotonic() - began)
            self._next_idle_report = 0.0
        due = time.monotonic() >= max(self._next_report, self._next_idle_report)
        return self._report(now) if due else None

    def restate(self) -> None:
        self._scheduler.restate()

    def audit(self) -> list[str]:
        """Now and then, what is wrong in the ledger."""
        if time.monotonic() < self._next_audit:
            return []
        self._next_audit = time.monotonic() + AUDIT_EVERY_S
        self._scheduler.state.settle(time.time())
        return mismatches(self._scheduler.state)

    def snapshot(self) -> Snapshot | None:
        """Call straight after a session. One is used again for a moment, unless a queue changed."""
        if not self.can_decide or not self._scheduler.session:
            return None
        accounts = self._scheduler.state.queues.accounts.values()
        basis = self._policy(), [(each.spec.revision, each.spec.state) for each in accounts]
        now = time.time()
        if (
            not self._snapshot
            or self._snapshot[0] != basis
            or now > self._snapshot[1].at + _SNAPSHOT_GOOD_S
        ):
            self._snapshot = basis, Snapshot(self._scheduler.snapshot(), now)
        return self._snapshot[1]

    def end(self, patience: float) -> None:
        if self._outbox:
            self._outbox.close(patience)
        self._inbox.stop()

    def _catch_up(self, now: float) -> None:
        upsets = self._inbox.upsets
        if changes := list(self._inbox.take()):
            self._scheduler.apply(changes, now)
            self._next_idle_report = 0.0
        if self._outbox and upsets != self._upsets_seen:
            self._scheduler.apply(self._outbox.withdraw_binds(), now)
        self._upsets_seen = upsets

    def _report(self, now: float) -> Report:
        began = time.monotonic()
        report = self._scheduler.publish(now)
        pause = min((time.monotonic() - began) / _REPORT_SHARE, _REPORT_AT_LEAST_EVERY_S)
        self._next_report = began + max(_REPORT_EVERY_S, pause)
        self._next_idle_report = began + _IDLE_REPORT_EVERY_S
        if not self._outbox and began >= self._next_examination:
            self._findings = examine(self._scheduler)
            pause = (time.monotonic() - began) / _EXAMINING_SHARE
            self._next_examination = began + max(_IDLE_REPORT_EVERY_S, pause)
        return replace(report, session_times=self._times.to_json(), findings=self._findings)

    def _leads(self) -> bool:
        return bool(self.leading and self.leading())

    def _is_current(self) -> bool:
        return self._inbox.current and self._upsets_seen == self._inbox.upsets

    def _receive(self, change: Change) -> None:
        self._inbox.receive(change)

    def _wake_if_leading(self) -> None:
        if self.leading:
            self._wake()


def _is_upsetting(change: Change) -> bool:
    """We have been out of touch with the nodes or what is on them, or a node has gone."""
    if isinstance(change, Listed):
        return change.kind in (Kind.NODE, Kind.POD)
    return isinstance(change, Gone) and change.kind is Kind.NODE


def _is_only_bound(record: object) -> bool:
    """Most events are our own binds coming back, which let nothing start."""
    return (
        isinstance(record, Pod) and record.takes_room and not record.ready and not record.deleting
    )
