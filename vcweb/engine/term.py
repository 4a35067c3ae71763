"""One unbroken spell as leader. It starts from a fresh list, and nothing outlives it."""

import time
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from scheduler_core.objects.changes import Change, Listed, Put
from scheduler_core.objects.kinds import WATCHED
from scheduler_core.objects.pod import Pod
from scheduler_core.reporting.report import Report
from scheduler_core.scheduler import Scheduler
from scheduler_core.session.policy import Policy
from scheduler_core.state.cluster import ClusterState
from vcweb.cluster import Cluster
from vcweb.engine.outbox import Outbox
from vcweb.engine.snapshots import Snapshot
from vcweb.engine.timing import SessionTimes

_SNAPSHOT_GOOD_S = 2.0
_REPORT_EVERY_S = 0.5
_REPORT_AT_LEAST_EVERY_S = 5.0  # or one slow report would leave the pages stale for a minute
_REPORT_SHARE = 0.2  # of the scheduling thread's time, at most


class Term:
    def __init__(
        self,
        cluster: Cluster,
        policy: Callable[[], Policy],
        leading: Callable[[], bool],
        wake: Callable[[], None],
        *,
        observing: bool,
    ) -> None:
        self.leading = leading
        self._policy = policy
        self._wake = wake
        self._inbox: deque[Change] = deque()
        self._unlisted = set(WATCHED)
        self._next_report = 0.0
        self._watch = cluster.watch(self._receive)
        # An observer has no outbox, so nothing could carry a write out.
        self._outbox = (
            None if observing else Outbox(cluster, self._receive, lambda: self.can_decide)
        )
        if self._outbox:
            self._scheduler = Scheduler(policy(), self._outbox.put)
        else:
            self._scheduler = Scheduler(policy(), lambda _: None, ClusterState(observing=True))
        self._times = SessionTimes()
        self._snapshot: tuple[object, Snapshot] | None = None

    @property
    def can_decide(self) -> bool:
        return not self._unlisted and self._watch.current and self.leading()

    def run_session(self) -> Report | None:
        """Decide, and report if a report is due."""
        now, scheduler = time.time(), self._scheduler
        can_decide = self.can_decide  # asked first, so that the lists it rests on are in the inbox
        scheduler.apply((self._inbox.popleft() for _ in range(len(self._inbox))), now)
        if not can_decide:
            return None
        if (policy := self._policy()) is not scheduler.policy:
            scheduler.configure(policy)
        last, began = scheduler.session, time.monotonic()
        if scheduler.run(now):
            self._wake()  # one decision can open the way to another
        if scheduler.session is not last:
            self._times.add(time.monotonic() - began)
        if (began := time.monotonic()) < self._next_report:
            return None
        report = scheduler.publish(now)
        pause = min((time.monotonic() - began) / _REPORT_SHARE, _REPORT_AT_LEAST_EVERY_S)
        self._next_report = began + max(_REPORT_EVERY_S, pause)
        return replace(report, session_times=self._times.to_json())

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
        self._watch.stop()

    def _receive(self, change: Change) -> None:
        self._inbox.append(change)
        if isinstance(change, Listed):
            self._unlisted.discard(change.kind)
        if not (isinstance(change, Put) and _is_only_bound(change.record)):
            self._wake()


def _is_only_bound(record: object) -> bool:
    """Most events are our own binds coming back, which let nothing start."""
    return (
        isinstance(record, Pod) and record.takes_room and not record.ready and not record.deleting
    )
