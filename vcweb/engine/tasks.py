"""The session task. Each process has a queue of its own, so that no standby is handed one."""

import os
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from scheduler_core.framework.policy import Policy
from scheduler_core.reporting.report import Report
from vcweb.cluster import Cluster
from vcweb.engine.broker import celery_app, start_worker
from vcweb.engine.engine import PERIOD_S, Engine
from vcweb.engine.lease import OBSERVERS_LEASE, SCHEDULERS_LEASE, Lease
from vcweb.engine.snapshots import snapshots_from

IDENTITY = f"{socket.gethostname()}_{os.getpid()}_{uuid.uuid4().hex[:8]}"


def queue_of(identity: str) -> str:
    return f"sessions.{identity}"


app = celery_app(queue_of(IDENTITY), prompt=True)

_engines: list[Engine] = []


@app.task(name="vcweb.session", expires=2 * PERIOD_S)
def run_session() -> None:
    """The message says only "run a session". The state is in the worker that holds the Lease."""
    for engine in _engines:
        engine.run_session()


@cache
def _start_worker() -> None:
    start_worker(app)


@contextmanager
def scheduling(
    cluster: Cluster,
    policy: Callable[[], Policy],
    lease_namespace: str | None,
    on_report: Callable[[Report], None],
    *,
    observing: bool = False,
) -> Iterator[Engine]:
    """Schedule or observe `cluster` from this process, whenever it holds the Lease, if any."""
    name = OBSERVERS_LEASE if observing else SCHEDULERS_LEASE
    lease = Lease(cluster, lease_namespace, IDENTITY, name=name) if lease_namespace else None
    engine = Engine(cluster, policy, lease, run_session.delay, on_report, observing=observing)
    _engines.append(engine)
    engine.start()
    _start_worker()
    try:
        with snapshots_from(engine.snapshot):
            yield engine
    finally:
        engine.stop()
        _engines.remove(engine)
