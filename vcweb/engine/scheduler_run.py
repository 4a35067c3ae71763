"""One spell of standing by and then leading. It starts from a fresh list; nothing outlives it."""

import time
from collections.abc import Callable

from msgspec.structs import replace
from prometheus_client import Histogram

from scheduler_core.doctor import examine
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.changes import Change
from scheduler_core.objects.wire import Json
from scheduler_core.reporting.report import Alert, Finding, Report
from scheduler_core.scheduler import Scheduler
from scheduler_core.set_aside import SetAside
from scheduler_core.state.audit import mismatches
from scheduler_core.state.cluster import ClusterState
from vcweb.cluster import Cluster
from vcweb.config.environment import owner_label
from vcweb.engine.clock import Clock
from vcweb.engine.forking import Forked
from vcweb.engine.inbox import Inbox
from vcweb.engine.outbox import Outbox
from vcweb.engine.slow_namespaces import warning_about
from vcweb.engine.snapshots import Snapshot

AUDIT_EVERY_S = 600.0
_SNAPSHOT_GOOD_S = 2.0
_REPORT_EVERY_S = 0.5
_REPORT_AT_LEAST_EVERY_S = 5.0  # or one slow report would leave the pages stale for a minute
_IDLE_REPORT_EVERY_S = 3.0  # it says only that the figures still hold
_REPORT_SHARE = 0.2  # of the scheduling thread's time, at most
_MOST_WARNINGS = 50
_EXAMINING_SHARE = 0.005  # of an observer's time
_SESSION_BUCKETS_S = (0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0)


class SchedulerRun:
    """Not thread-safe, but for `leading`, `sees_the_cluster` and `has_caught_up`."""

    def __init__(
        self,
        cluster: Cluster,
        policy: Callable[[], Policy],
        wake: Callable[[], None],
        leading: Callable[[], bool] | None,
        *,
        observing: bool,
        clock: Clock | None = None,
        set_aside: SetAside | None = None,
    ) -> None:
        """Without `leading` it stands by: it keeps its state current, and does nothing else."""
        self.leading = leading
        self._cluster = cluster
        self._policy = policy
        self._wake = wake
        self._inbox = Inbox(cluster, self._wake_if_leading)
        self._clock = clock or Clock()
        self._set_aside = set_aside or SetAside()
        self._interruptions_seen = 0
        self._is_ending = self._has_decided = False
        # An observer has no outbox, so nothing could carry a write out.
        self._outbox = None
        if not observing:
            conditions = self._leads, self._is_current, self._has_node
            self._outbox = Outbox(cluster, self._receive, *conditions)
        emit = self._outbox.put if self._outbox else lambda _: None
        state = ClusterState(observing=True, owner_label=owner_label())
        self._scheduler = Scheduler(policy(), emit, state)
        self._times = Histogram("sessions", "", buckets=_SESSION_BUCKETS_S, registry=None)
        self._reported_at = self._next_report = self._next_idle_report = 0.0
        self._findings: list[Finding] = []
        self._next_examination = 0.0
        self._next_audit = time.monotonic() + AUDIT_EVERY_S
        self._snapshot: tuple[object, float, Forked] | None = None

    @property
    def sees_the_cluster(self) -> bool:
        return self._inbox.current

    @property
    def has_caught_up(self) -> bool:
        """Whether a session has ended, and few of the writes that pods wait for are left."""
        return self._has_decided and not (self._outbox and self._outbox.is_behind)

    @property
    def can_decide(self) -> bool:
        return self._leads() and self._inbox.current

    def lead(self, leading: Callable[[], bool]) -> None:
        """Lists again, since our watch may not have shown the last leader's last binds."""
        self._inbox.watch.stop()
        self._stand_by()
        self._inbox, self._interruptions_seen = Inbox(self._cluster, self._wake), 0
        self.leading = leading

    def run_session(self) -> Report | None:
        """Decide, and report if a report is due."""
        if not self.leading:
            self._stand_by()
            return None
        can_decide = self.can_decide  # asked first, so that the lists it rests on are in the inbox
        now, scheduler = self._now(), self._scheduler
        self._catch_up(now)
        if not can_decide:
            return None
        if not scheduler.session:
            if self._outbox:
                scheduler.take_over()
            scheduler.resync()
        if (policy := self._policy()) is not scheduler.policy:
            scheduler.configure(policy)
        last, began = scheduler.session, time.monotonic()
        if scheduler.run(now):
            self._wake()  # one decision can open the way to another
        if scheduler.session is not last:
            self._times.observe(time.monotonic() - began)
            self._next_idle_report = 0.0
        if not self._has_decided:
            self._has_decided, self._reported_at = True, began
        return self._report(now) if self._is_report_due() else None

    def resync(self) -> None:
        self._scheduler.resync()

    def audit(self) -> list[str]:
        """Now and then, what is wrong in the ledger."""
        if time.monotonic() < self._next_audit:
            return []
        self._next_audit = time.monotonic() + AUDIT_EVERY_S
        self._scheduler.state.reconcile(self._now())
        return mismatches(self._scheduler.state)

    def begin_snapshot(self) -> Callable[[], Snapshot] | None:
        """Call straight after a session. What it returns waits for the snapshot, on any thread.

        One is used again for a moment, unless a queue has changed.
        """
        if not self.can_decide or not self._scheduler.session:
            return None
        accounts = self._scheduler.state.queues.by_name.values()
        basis = self._policy(), [(each.spec.revision, each.spec.state) for each in accounts]
        now, last = self._now(), self._snapshot
        if not last or last[0] != basis or abs(now - last[1]) > _SNAPSHOT_GOOD_S:
            last = self._snapshot = basis, now, Forked(self._scheduler.snapshot)
        _, at, copy = last
        return lambda: Snapshot(copy.result(), at)

    def end(self, patience: float) -> None:
        self._is_ending = True
        if self._outbox:
            self._outbox.close(patience)
        self._inbox.watch.stop()

    def _now(self) -> float:
        """Until the cluster has answered, there is no clock to check ours against."""
        cluster_time = self._inbox.watch.cluster_time
        is_too_early = cluster_time is None and not self._inbox.current
        return time.time() if is_too_early else self._clock.now(cluster_time)

    def _changes(self) -> list[Change]:
        return list(self._set_aside.screen(self._inbox.take(), time.monotonic()))

    def _stand_by(self) -> None:
        self._scheduler.follow(self._changes(), self._now())

    def _catch_up(self, now: float) -> None:
        interruptions = self._inbox.interruptions
        if changes := self._changes():
            self._scheduler.apply(changes, now)
            self._next_idle_report = 0.0
        if self._outbox and interruptions != self._interruptions_seen:
            self._scheduler.apply(self._outbox.withdraw_binds(), now)
        self._interruptions_seen = interruptions

    def _is_report_due(self) -> bool:
        """A report takes the interpreter from the senders, so it gives way to many binds."""
        now = time.monotonic()
        if now < max(self._next_report, self._next_idle_report):
            return False
        return self.has_caught_up or now >= self._reported_at + _REPORT_AT_LEAST_EVERY_S

    def _report(self, now: float) -> Report:
        began = self._reported_at = time.monotonic()
        report = self._scheduler.publish(now)
        pause = min((time.monotonic() - began) / _REPORT_SHARE, _REPORT_AT_LEAST_EVERY_S)
        self._next_report = began + max(_REPORT_EVERY_S, pause)
        self._next_idle_report = began + _IDLE_REPORT_EVERY_S
        if not self._outbox and began >= self._next_examination:
            self._findings = examine(self._scheduler)
            pause = (time.monotonic() - began) / _EXAMINING_SHARE
            self._next_examination = began + max(_IDLE_REPORT_EVERY_S, pause)
        set_aside = self._set_aside.warnings()
        slow = self._outbox.slow_namespaces() if self._outbox else {}
        warnings = [*set_aside, *(warning_about(*each) for each in slow.items())]
        return replace(
            report,
            session_times=_to_json(self._times),
            findings=self._findings,
            set_aside=len(set_aside),
            slow_namespaces=slow,
            private_warnings=[*warnings[:_MOST_WARNINGS], *report.private_warnings],
            alerts=report.alerts | ({Alert.CLOCK_WRONG: f} if (f := self._clock.fault) else {}),
        )

    def _leads(self) -> bool:
        return bool(self.leading and self.leading())

    def _is_current(self) -> bool:
        """After an interruption, binds wait to be decided afresh, unless no session will come."""
        is_decided = self._is_ending or self._interruptions_seen == self._inbox.interruptions
        return self._inbox.current and is_decided

    def _has_node(self, name: str) -> bool:
        return name in self._inbox.nodes

    def _receive(self, change: Change) -> None:
        self._inbox.receive(change)

    def _wake_if_leading(self) -> None:
        if self.leading:
            self._wake()


def _to_json(histogram: Histogram) -> Json:
    """For the database, since `/metrics` is served by other processes."""
    (metric,) = histogram.collect()
    buckets = [[each.labels["le"], each.value] for each in metric.samples if "le" in each.labels]
    total = next(each.value for each in metric.samples if each.name.endswith("_sum"))
    return {"buckets": buckets, "sum": total}
