"""Real threads and a real Celery worker, on a simulated cluster."""

import threading
from queue import SimpleQueue
from types import SimpleNamespace

import pytest
from celery.signals import task_prerun

from scheduler_core.configuration import read_policy
from scheduler_core.errors import UnavailableError
from scheduler_core.objects.changes import Resumed
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.writes import Bind
from scheduler_core.simulation.cluster import SimulatedCluster
from tests.support.builders import flatten, gang, node, nodes
from tests.support.chaos import virtual_time
from tests.support.processes import eventually
from vcweb.cluster.kubernetes import lists, watch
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


def held_up_binds(pods):
    """A cluster with one large gang, whose binds wait for the event."""
    (simulated := SimulatedCluster()).restore(flatten([nodes(3), gang("g", pods, cpu="100m")]))
    cluster, may_go = SharedSimulation(simulated), threading.Event()
    bind = cluster.bind
    cluster.bind = lambda *about: (may_go.wait(), bind(*about))
    return cluster, may_go


def test_a_report_gives_way_to_many_binds_but_only_for_five_seconds(monkeypatch):
    cluster, may_go = held_up_binds(300)
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(scheduler_run, "time", virtual_time(clock))
    run = SchedulerRun(cluster, read_policy, lambda: None, lambda: True, observing=False)
    try:
        assert run.run_session() is None
        clock.now += 4
        assert run.run_session() is None
        clock.now += 1
        assert run.run_session().groups["default/g"].placed == 300
    finally:
        may_go.set()
        run.end(20)


def test_a_head_start_lasts_until_most_binds_are_out_or_its_time_is_up():
    cluster, may_go = held_up_binds(300)
    with scheduling(cluster, lambda: POLICY, "ns", lambda _: None, head_start_s=0.2) as engine:
        assert not any("nodeName" in pod["spec"] for pod in cluster.items(Kind.POD))
        may_go.set()
        engine.wait_for_first_binds(60)
        assert sum("nodeName" in pod["spec"] for pod in cluster.items(Kind.POD)) > 150


def test_a_standby_takes_no_head_start():
    cluster = cluster_with_a_gang()
    Lease(cluster, "ns", "another").hold()
    with scheduling(cluster, lambda: POLICY, "ns", lambda _: None, head_start_s=3600) as engine:
        assert not engine.leads


def test_a_session_that_a_list_wakes_finds_its_watch_current(monkeypatch):
    answers = SimpleQueue()

    def wake(_):
        session = threading.Thread(target=lambda: answers.put(reflector.current))
        session.start()
        session.join(0.05)  # it would be done by now, if it did not wait for the list
        reflector.stop()

    monkeypatch.setattr(watch, "list_records", lambda *_: ([], "1"))
    reflector = watch.Reflector(None, Kind.POD, wake)
    reflector.run()
    assert answers.get(timeout=30) is True


def test_the_next_page_of_a_list_is_fetched_on_a_thread_that_does_not_hold_up_the_exit():
    def call(*_, query):
        if "continue" not in query:
            return b'{"metadata": {"continue": "more"}}'
        raise UnavailableError(f"a daemon: {threading.current_thread().daemon}")

    with pytest.raises(UnavailableError, match="a daemon: True"):
        list(lists.pages(SimpleNamespace(call=call), "/pods", {}))
