"""Starts and stops this process's engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scheduler_core.framework.policy import Policy
from scheduler_core.reporting.report import Report
from vcweb.cluster import Cluster
from vcweb.engine.engine import Engine
from vcweb.engine.lease import IDENTITY, OBSERVERS_LEASE, SCHEDULERS_LEASE, Lease
from vcweb.engine.snapshots import snapshots_from


@contextmanager
def scheduling(
    cluster: Cluster,
    policy: Callable[[], Policy],
    lease_namespace: str | None,
    on_report: Callable[[Report], None],
    *,
    observing: bool = False,
    head_start_s: float = 0.0,
) -> Iterator[Engine]:
    """Schedule or observe `cluster` from this process, whenever it holds the Lease, if any.

    For up to `head_start_s`, the first session and its binds have the interpreter to themselves.
    """
    name = OBSERVERS_LEASE if observing else SCHEDULERS_LEASE
    lease = Lease(cluster, lease_namespace, IDENTITY, name=name) if lease_namespace else None
    engine = Engine(cluster, policy, lease, None, on_report, observing=observing)
    engine.start()
    try:
        engine.wait_for_first_binds(head_start_s)
        from vcweb.engine.tasks import sessions_as_tasks  # Celery takes a fifth of a second

        with sessions_as_tasks(engine), snapshots_from(engine.snapshot):
            yield engine
    finally:
        engine.stop()
