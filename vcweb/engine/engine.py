"""Holds the Lease, and asks for a session each period and at once after a change."""

import logging
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from scheduler_core.errors import ClusterError, UnavailableError
from scheduler_core.framework.policy import Policy
from scheduler_core.reporting.report import Report
from vcweb.cluster import Cluster
from vcweb.engine.clock import Clock
from vcweb.engine.failures import Failures
from vcweb.engine.lease import LOOK_S, Lease
from vcweb.engine.scheduler_run import SchedulerRun
from vcweb.engine.snapshots import Snapshot

log = logging.getLogger(__name__)

PERIOD_S = 1.0
_SHUTDOWN_PATIENCE_S = 25.0  # Kubernetes kills after 30
_LAST_RENEWAL_PATIENCE_S = 2.0
_WITHOUT_BROKER_S = 10.0
_STUCK_AFTER_S = 120.0
_LOOK_FOR_BINDS_S = 0.05


class Engine:
    def __init__(
        self,
        cluster: Cluster,
        policy: Callable[[], Policy],
        lease: Lease | None,
        request_session: Callable[[], object] | None,
        on_report: Callable[[Report], None],
        period: float = PERIOD_S,
        *,
        observing: bool = False,
    ) -> None:
        """Only an observer may do without a Lease. With no `request_session`, it runs its own."""
        self._cluster = cluster
        self._policy = policy
        self._lease = lease
        self.request_session = request_session
        self._on_report = on_report
        self._period = period
        self._observing = observing or not lease
        self._scheduler_run: SchedulerRun | None = None
        self._is_leader: Callable[[], bool] | None = None  # for the next session to hand to the run
        self._repairs = 0
        self._clock = Clock()
        self._failures = Failures()
        self._trust_broker_at = 0.0
        self._ticked_at = time.monotonic()
        self._session_lock = threading.RLock()
        self._session_began = threading.Event()
        self._restate = threading.Event()
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._drained = threading.Event()
        self._leading = threading.Thread(target=self._lead, name="lease", daemon=True)
        self._ticking = threading.Thread(target=self._tick, name="tick", daemon=True)

    @property
    def leads(self) -> bool:
        return not self._lease or self._lease.epoch is not None

    @property
    def sees_the_cluster(self) -> bool:
        return bool((run := self._scheduler_run) and run.sees_the_cluster)

    @property
    def is_stuck(self) -> bool:
        return time.monotonic() - self._ticked_at > _STUCK_AFTER_S

    @property
    def fault(self) -> str:
        """What a restart of this process might cure."""
        if self.is_stuck:
            return "one has not ended for minutes"
        return "they fail, and no object is to blame" if self._failures.is_failing else ""

    def start(self) -> None:
        self._leading.start()
        self._ticking.start()

    def stop(self) -> None:
        """Stop deciding, finish the binds in flight under the Lease, then release it."""
        self._stopping.set()
        self._wake.set()
        self._end_run(_SHUTDOWN_PATIENCE_S)
        self._drained.set()
        self._leading.join(_LAST_RENEWAL_PATIENCE_S)
        self._end_run(0)  # one may have begun just as we stopped
        if self._lease:
            self._lease.release()

    def wait_for_first_binds(self, seconds: float) -> None:
        """Until most of the first session's binds are out, or this process stands by or stops."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self._stopping.is_set():
            run = self._scheduler_run
            if run and (not run.leading or run.has_caught_up):
                return
            self._stopping.wait(_LOOK_FOR_BINDS_S)

    def resync(self) -> None:
        """Have a report soon that lists everything."""
        self._restate.set()

    def run_session(self) -> None:
        """The body of the Celery task. Safe to repeat, and to call without the Lease."""
        with self._session_lock:
            self._session_began.set()
            run = self._scheduler_run
            if not run or self._stopping.is_set():
                return
            try:
                sound = self._run_session(run)
            except Exception as error:
                self._failures.note_failure(error)
                sound = False
            if not sound:
                run.end(_SHUTDOWN_PATIENCE_S)  # first, so that the next list shows these binds
                self._scheduler_run = None

    def snapshot(self) -> Snapshot:
        with self._session_lock:
            self.run_session()
            if not (wait_for_it := self._scheduler_run and self._scheduler_run.begin_snapshot()):
                raise UnavailableError(
                    "the scheduler is not leading, or has lost sight of the cluster"
                )
        return wait_for_it()

    def _run_session(self, run: SchedulerRun) -> bool:
        if not run.leading and (is_leader := self._is_leader):
            run.lead(is_leader)
        if self._restate.is_set():
            self._restate.clear()
            run.resync()
        if report := run.run_session():
            self._on_report(replace(report, ledger_repairs=self._repairs))
            self._failures.note_success()
        elif not run.leading and run.sees_the_cluster:
            self._failures.note_standing_by()
        if wrong := run.audit():
            self._repairs += 1
            log.error("The ledger is wrong for %s; rebuilding it", ", ".join(wrong[:5]))
        return not wrong

    def _tick(self) -> None:
        while not self._stopping.is_set():
            self._wake.wait(self._period)
            self._wake.clear()
            began = self._ticked_at = time.monotonic()
            if not (run := self._scheduler_run) or self._stopping.is_set():
                continue
            if run.leading and began >= self._trust_broker_at and (request := self.request_session):
                self._have_one_session_run(request)
            else:
                self.run_session()
            # Leave the senders and the pages half of the interpreter.
            self._stopping.wait(min(time.monotonic() - began, self._period) / 2)

    def _have_one_session_run(self, request: Callable[[], object]) -> None:
        self._session_began.clear()
        try:
            request()
            taken = self._session_began.wait(2 * self._period)
        except Exception as error:  # whatever the broker does, scheduling goes on
            log.warning("Could not send the session task, so running it here: %s", error)
            taken = False
        if not taken:
            self._trust_broker_at = time.monotonic() + _WITHOUT_BROKER_S
            self.run_session()
        with self._session_lock:  # wait for it to end, so that two are never outstanding
            pass

    def _lead(self) -> None:
        while not self._drained.is_set():
            if self._lease:
                self._hold(self._lease)
            else:
                self._is_leader = lambda: True
            if not (self._scheduler_run or self._stopping.is_set() or self._failures.is_paused):
                self._scheduler_run = SchedulerRun(
                    self._cluster,
                    self._policy,
                    self._wake.set,
                    self._is_leader,
                    observing=self._observing,
                    clock=self._clock,
                    set_aside=self._failures.set_aside,
                )
                self._wake.set()
            self._drained.wait(self._lease.renew_s if self._lease and self._is_leader else LOOK_S)

    def _hold(self, lease: Lease) -> None:
        holder = lease.holder
        try:
            if self._failures.yields_the_lease and not self._scheduler_run:
                lease.release()
            # One that is stuck lets the Lease lapse, so that a standby gets it.
            elif not self.is_stuck and (self._is_leader or not self._stopping.is_set()):
                lease.hold()
        except Exception as error:  # if this thread ended, nothing would be scheduled again
            unforeseen = not isinstance(error, ClusterError)
            log.warning("Could not take or renew the Lease: %s", error, exc_info=unforeseen)
        if self._is_leader and not self._is_leader():
            log.warning("Lost the Lease; no longer leading")
            self._is_leader = None
            self._end_run(0)
        if (epoch := lease.epoch) is None:
            if lease.holder and lease.holder != holder:
                log.info("Standing by: %s holds the Lease", lease.holder)
        elif not self._is_leader:
            log.info("Took the Lease; %s", "observing" if self._observing else "scheduling")
            self._is_leader = lambda: lease.epoch == epoch
            self._wake.set()

    def _end_run(self, patience: float) -> None:
        with self._session_lock:
            run, self._scheduler_run = self._scheduler_run, None
        if run:
            run.end(patience)
