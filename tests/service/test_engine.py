"""Real threads and a real Celery worker, on a simulated cluster."""

import threading
from queue import SimpleQueue
from types import SimpleNamespace

from celery.signals import task_prerun

from scheduler_core.configuration import read_policy
from scheduler_core.errors import UnavailableError
from scheduler_core.objects.changes import Resumed
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.writes import Bind
from scheduler_core.simulation.cluster import SimulatedCluster
from tests.support.builders import flatten, gang, node
from tests.support.processes import eventually
from vcweb.cluster.simulated import SharedSimulation
from vcweb.engine import scheduler_run
from vcweb.engine.engine import Engine
from vcweb.engine.lease import Lease
from vcweb.engine.outbox import Outbox
from vcweb.engine.scheduler_run import SchedulerRun
from vcweb.engine.scheduling import scheduling

POLICY = read_policy()


def cluster_with_a_gang():
    simulated = SimulatedCluster()
    simulated.restore(flatten([node("n1"), gang("g", 3, cpu=1)]))
    return SharedSimulation(simulated)


def all_bound(cluster):
    return all("nodeName" in pod["spec"] for pod in cluster.items(Kind.POD))


def test_sessions_run_as_celery_tasks_and_the_lease_is_released_afterwards():
    cluster, reports, tasks = cluster_with_a_gang(), SimpleQueue(), SimpleQueue()

    @task_prerun.connect
    def note(task, **_):
        tasks.put(task.name)

    with scheduling(cluster, lambda: POLICY, "kube-system", reports.put):
        assert tasks.get(timeout=30) == "vcweb.session"
        assert reports.get(timeout=30).groups["default/g"].placed == 3
    assert all_bound(cluster)
    assert "holderIdentity" not in cluster.items(Kind.LEASE)[0]["spec"]


def test_the_leader_runs_the_session_itself_when_the_broker_is_down():
    def send():
        raise ConnectionError("the broker is down")

    cluster = cluster_with_a_gang()
    engine = Engine(
        cluster, lambda: POLICY, Lease(cluster, "ns", "me"), send, lambda _: None, period=0.01
    )
    engine.start()
    try:
        assert eventually(lambda: all_bound(cluster))
    finally:
        engine.stop()


def test_a_watch_that_resumes_during_shutdown_does_not_freeze_the_binds(monkeypatch):
    (simulated := SimulatedCluster()).restore(flatten([node("n1"), gang("g", 60, cpu=1)]))
    cluster, began, may_go = SharedSimulation(simulated), threading.Event(), threading.Event()
    bind, close = cluster.bind, Outbox.close
    cluster.bind = lambda *about: (began.set(), may_go.wait(), bind(*about))
    scheduler_run = SchedulerRun(cluster, read_policy, lambda: None, lambda: True, observing=False)
    eventually(lambda: scheduler_run.run_session() and began.wait(1))

    def close_after_a_resumption(outbox, patience):
        scheduler_run._receive(Resumed(Kind.NODE))
        may_go.set()
        close(outbox, patience)

    monkeypatch.setattr(Outbox, "close", close_after_a_resumption)
    scheduler_run.end(20)
    assert sum("nodeName" in pod["spec"] for pod in cluster.items(Kind.POD)) == 60


def test_a_namespace_that_is_always_throttled_does_not_get_every_sender():
    asked = []

    def bind(key, *_):
        asked.append(key)
        if key.startswith("slow/"):
            raise UnavailableError("busy", 600)

    store = SimpleNamespace(bind=bind, create=lambda *_: {}, get=lambda *_: {})
    outbox = Outbox(store, lambda _: None, lambda: True, lambda: True, lambda _: True)
    for number in range(160):
        outbox.put(Bind(f"slow/p{number}", "uid", "n1"))
    eventually(lambda: len(asked) >= 16)
    outbox.put(Bind("ok/p", "uid", "n1"))
    eventually(lambda: "ok/p" in asked)
    outbox.close(0)
    assert len(asked) == 17


def test_without_the_lease_a_session_does_nothing():
    cluster, reports = cluster_with_a_gang(), []
    Lease(cluster, "ns", "another").hold()
    lease = Lease(cluster, "ns", "me")
    engine = Engine(cluster, lambda: POLICY, lease, lambda: None, reports.append, period=0.01)
    engine.start()
    eventually(lambda: lease.holder == "another")
    engine.run_session()
    engine.stop()
    assert (reports, all_bound(cluster)) == ([], False)


def test_an_unforeseen_error_does_not_end_the_leases_thread(monkeypatch):
    cluster = cluster_with_a_gang()

    def garbled(*_):
        monkeypatch.undo()
        raise ValueError("a proxy's page instead of JSON")

    monkeypatch.setattr(cluster, "get", garbled)
    with scheduling(cluster, lambda: POLICY, "kube-system", lambda _: None):
        assert eventually(lambda: all_bound(cluster))


def test_a_ledger_that_has_drifted_is_rebuilt_logged_and_counted(monkeypatch, caplog):
    monkeypatch.setattr(scheduler_run, "AUDIT_EVERY_S", 0)
    cluster, reports = cluster_with_a_gang(), []
    with scheduling(cluster, lambda: POLICY, "kube-system", reports.append) as engine:
        eventually(lambda: reports and all_bound(cluster))
        with engine._session_lock:
            engine._scheduler_run._scheduler.state.queues.root.totals.allocated["cpu"] += 1000
        eventually(lambda: reports[-1].ledger_repairs == 1)
    assert reports[-1].totals.allocated == {"cpu": 3}
    assert "The ledger is wrong for queue root" in caplog.text


def test_a_standby_keeps_its_state_current_and_piles_up_no_news():
    cluster = cluster_with_a_gang()
    standby = scheduler_run.SchedulerRun(
        cluster, lambda: POLICY, lambda: None, None, observing=False
    )
    cluster.create(Kind.NODE, node("n2"))
    assert standby.run_session() is None
    state = standby._scheduler.state
    standby.end(0)
    assert (len(state.pods), len(state.nodes.records), all_bound(cluster)) == (3, 2, False)
    assert state.unreported | state.touched | state.nodes.unreported == set()


def test_a_worker_whose_session_never_ends_lets_its_lease_lapse():
    cluster = cluster_with_a_gang()
    lease = Lease(cluster, "ns", "me")
    engine = Engine(cluster, lambda: POLICY, lease, lambda: None, lambda _: None)
    engine._ticked_at -= 600
    engine._hold(lease)
    assert (engine.is_stuck, cluster.items(Kind.LEASE)) == (True, [])
