"""Holds the Lease, and asks for a session each period and at once after a change."""

import logging
import threading
import time
from collections.abc import Callable

from scheduler_core.errors import ClusterError, UnavailableError
from scheduler_core.reporting.report import Report
from scheduler_core.session.policy import Policy
from vcweb.cluster import Cluster
from vcweb.engine.lease import RETRY_S, Lease
from vcweb.engine.snapshots import Snapshot
from vcweb.engine.term import Term

log = logging.getLogger(__name__)

PERIOD_S = 1.0
_SHUTDOWN_PATIENCE_S = 25.0  # Kubernetes kills after 30


class Engine:
    def __init__(
        self,
        cluster: Cluster,
        policy: Callable[[], Policy],
        lease: Lease | None,
        request_session: Callable[[], object],
        on_report: Callable[[Report], None],
        period: float = PERIOD_S,
    ) -> None:
        """Without a Lease it observes."""
        self._cluster = cluster
        self._policy = policy
        self._lease = lease
        self._request_session = request_session
        self._on_report = on_report
        self._period = period
        self._term: Term | None = None
        self._session_lock = threading.RLock()
        self._session_began = threading.Event()
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._drained = threading.Event()
        self._leading = threading.Thread(target=self._lead, name="lease", daemon=True)
        self._ticking = threading.Thread(target=self._tick, name="tick", daemon=True)

    def start(self) -> None:
        self._leading.start()
        self._ticking.start()

    def stop(self) -> None:
        """Stop deciding, finish the binds in flight under the Lease, then release it."""
        self._stopping.set()
        self._wake.set()
        self._end_term(_SHUTDOWN_PATIENCE_S)
        self._drained.set()
        self._leading.join(RETRY_S)
        self._end_term(0)  # one may have begun just as we stopped
        if self._lease:
            self._lease.release()

    def run_session(self) -> None:
        """The body of the Celery task. Safe to repeat, and to call without the Lease."""
        with self._session_lock:
            self._session_began.set()
            term = self._term
            if not term or self._stopping.is_set():
                return
            try:
                report = term.run_session()
            except Exception:
                log.exception("A session failed; starting again from a fresh list")
                self._term = None
                term.end(_SHUTDOWN_PATIENCE_S)
                return
        if report:
            self._on_report(report)

    def snapshot(self) -> Snapshot:
        with self._session_lock:
            self.run_session()
            if not (snapshot := self._term and self._term.snapshot()):
                raise UnavailableError(
                    "this process is not leading, or has lost sight of the cluster"
                )
        return snapshot

    def _tick(self) -> None:
        while not self._stopping.is_set():
            self._wake.wait(self._period)
            self._wake.clear()
            if self._term and not self._stopping.is_set():
                began = time.monotonic()
                self._have_one_session_run()
                # Leave the senders and the pages half of the interpreter.
                self._stopping.wait(min(time.monotonic() - began, self._period) / 2)

    def _have_one_session_run(self) -> None:
        self._session_began.clear()
        try:
            self._request_session()
        except Exception as error:  # whatever the broker does, scheduling goes on
            log.warning("Could not send the session task: %s", error)
        if not self._session_began.wait(2 * self._period):
            self.run_session()
        with self._session_lock:  # wait for it to end, so that two are never outstanding
            pass

    def _lead(self) -> None:
        while not self._drained.is_set():
            if self._lease:
                self._hold(self._lease)
            elif not self._term and not self._stopping.is_set():
                self._begin_term(lambda: True)
            self._drained.wait(RETRY_S)

    def _hold(self, lease: Lease) -> None:
        try:
            lease.hold()
        except Exception as error:  # if this thread ended, nothing would be scheduled again
            unforeseen = not isinstance(error, ClusterError)
            log.warning("Could not take or renew the Lease: %s", error, exc_info=unforeseen)
        if (term := self._term) and not term.leading():
            log.warning("Lost the Lease; no longer scheduling")
            self._end_term(0)
        if (tenure := lease.tenure) is None:
            if lease.holder:
                log.warning("Standing by: %s holds the Lease", lease.holder)
        elif not self._term and not self._stopping.is_set():
            self._begin_term(lambda: lease.tenure == tenure)

    def _begin_term(self, leading: Callable[[], bool]) -> None:
        log.info("Took the Lease; scheduling" if self._lease else "Observing")
        self._term = Term(
            self._cluster, self._policy, leading, self._wake.set, observing=not self._lease
        )
        self._wake.set()

    def _end_term(self, patience: float) -> None:
        with self._session_lock:
            term, self._term = self._term, None
        if term:
            term.end(patience)
