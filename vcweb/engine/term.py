"""One unbroken spell as leader. It starts from a fresh list, and nothing outlives it."""

import time
from collections import deque
from collections.abc import Callable

from scheduler_core.objects.changes import Change, Listed, Put
from scheduler_core.objects.kinds import WATCHED
from scheduler_core.objects.pod import Pod
from scheduler_core.reporting.report import Report
from scheduler_core.scheduler import Scheduler
from scheduler_core.session.policy import Policy
from vcweb.cluster import Cluster
from vcweb.engine.outbox import Outbox

_REPORT_EVERY_S = 0.5
_REPORT_SHARE = 0.2  # of the scheduling thread's time, at most


class Term:
    def __init__(
        self,
        cluster: Cluster,
        policy: Callable[[], Policy],
        leading: Callable[[], bool],
        wake: Callable[[], None],
    ) -> None:
        self.leading = leading
        self._policy = policy
        self._wake = wake
        self._inbox: deque[Change] = deque()
        self._unlisted = set(WATCHED)
        self._next_report = 0.0
        self._watch = cluster.watch(self._receive)
        self._outbox = Outbox(cluster, self._receive, lambda: self.can_decide)
        self._scheduler = Scheduler(policy(), self._outbox.put)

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
        if scheduler.run(now):
            self._wake()  # one decision can open the way to another
        if (began := time.monotonic()) < self._next_report:
            return None
        report = scheduler.publish(now)
        self._next_report = began + max(_REPORT_EVERY_S, (time.monotonic() - began) / _REPORT_SHARE)
        return report

    def end(self, patience: float) -> None:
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
