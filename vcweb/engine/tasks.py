"""The Celery app, its session task, and a worker for it on a thread of this process."""

import os
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

from celery import Celery

from scheduler_core.reporting.report import Report
from scheduler_core.session.policy import Policy
from vcweb.cluster import Cluster
from vcweb.engine.engine import PERIOD_S, Engine
from vcweb.engine.lease import Lease
from vcweb.engine.snapshots import snapshots_from

# Without the Django fix-up, which would touch the database around every task.
app = Celery("vcweb", fixups=[])
app.conf.update(
    broker_url="memory://localhost/",
    broker_transport="vcweb.engine.broker:Transport",
    task_default_queue="sessions",
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=0,
)

_engines: list[Engine] = []


@app.task(name="vcweb.session", expires=2 * PERIOD_S)
def run_session() -> None:
    """The message says only "run a session". The state is in the worker that holds the Lease."""
    for engine in _engines:
        engine.run_session()


@cache
def _start_worker() -> None:
    worker = app.WorkController(
        pool_cls="solo", without_gossip=True, without_heartbeat=True, without_mingle=True
    )
    threading.Thread(target=worker.start, name="celery", daemon=True).start()


@contextmanager
def scheduling(
    cluster: Cluster,
    policy: Callable[[], Policy],
    lease_namespace: str | None,
    on_report: Callable[[Report], None],
) -> Iterator[None]:
    """Schedule `cluster` from this process, whenever it holds the Lease; with none, observe it."""
    identity = f"{socket.gethostname()}_{os.getpid()}_{uuid.uuid4().hex[:8]}"
    lease = None if lease_namespace is None else Lease(cluster, lease_namespace, identity)
    engine = Engine(
        cluster, policy, lease, partial(run_session.apply_async, retry=False), on_report
    )
    _engines.append(engine)
    engine.start()
    _start_worker()
    try:
        with snapshots_from(engine.snapshot):
            yield
    finally:
        engine.stop()
        _engines.remove(engine)
