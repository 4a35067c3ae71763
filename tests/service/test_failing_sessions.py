"""A session that raises: the object at fault is set aside, or else the engine backs off."""

import re
from contextlib import contextmanager

import pytest

from scheduler_core.configuration import read_policy
from scheduler_core.objects.changes import Gone, Put
from scheduler_core.objects.kinds import WATCHED, Kind, kind_of, read
from scheduler_core.objects.wire import dig
from scheduler_core.reporting.reporter import Reporter
from scheduler_core.session.session import Session
from scheduler_core.set_aside import FIRST_PAUSE_S, SetAside
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.simulation import Simulation
from scheduler_core.state.cluster import ClusterState
from tests.support.bending import SPECIMENS
from tests.support.builders import NOW, flatten, gang, node, pod
from tests.support.processes import eventually
from vcweb.cluster.simulated import SharedSimulation
from vcweb.engine import failures
from vcweb.engine.engine import Engine
from vcweb.engine.lease import Lease
from vcweb.http.health import checking

POLICY = read_policy()


@contextmanager
def leading():
    """An engine on a cluster with two gangs, and the reports that it makes."""
    simulated, reports = SimulatedCluster(), []
    simulated.restore(flatten([node("n1"), gang("bad", cpu=2), gang("good", cpu=1)]))
    cluster = SharedSimulation(simulated)
    lease = Lease(cluster, "ns", "me")
    engine = Engine(
        cluster, lambda: POLICY, lease, lambda: engine.run_session(), reports.append, 0.01
    )
    engine.start()
    try:
        yield engine, cluster, reports
    finally:
        engine.stop()


def failing_on(monkeypatch, owner, method, key):
    sound = getattr(owner, method)

    def call(self, *arguments):
        subject = arguments[-1]
        if subject.key == key and not getattr(subject, "spec", subject).problem:
            raise ZeroDivisionError
        return sound(self, *arguments)

    monkeypatch.setattr(owner, method, call)


def is_bound(cluster, name):
    return bool(dig(cluster.get(Kind.POD, f"default/{name}-w-0"), "spec", "nodeName"))


@pytest.mark.parametrize(
    ("owner", "method", "key", "code"),
    [
        (Session, "feasibility", "default/bad", "SetAside"),
        (Session, "request", "default/bad", "SetAside"),
        (ClusterState, "_put_pod", "default/bad-w-0", "Invalid"),
    ],
)
def test_what_a_session_fails_on_gets_a_cause_and_the_rest_go_on(
    monkeypatch, caplog, owner, method, key, code
):
    failing_on(monkeypatch, owner, method, key)
    with leading() as (engine, cluster, reports):
        eventually(lambda: reports and is_bound(cluster, "good"))
        assert (engine.fault, is_bound(cluster, "bad")) == ("", False)
    report = reports[0]
    assert (report.groups["default/bad"].cause.code, report.set_aside) == (code, 1)
    assert "failed on it (ZeroDivisionError)" in report.groups["default/bad"].cause.message
    assert key in report.private_warnings[0]
    assert f"{key}, which is set aside" in caplog.text


def test_with_none_to_blame_it_backs_off_fails_its_probe_and_yields_the_lease(
    monkeypatch, caplog, client, admin_client
):
    monkeypatch.setattr(failures, "FIRST_PAUSE_S", 0.5)
    monkeypatch.setattr(Reporter, "report", lambda *_: 1 / 0)
    with (
        leading() as (engine, _, reports),
        checking({"sessions": lambda: engine.fault}, vital=True),
    ):
        eventually(lambda: "listing again in 2 s" in caplog.text and not engine.leads)
        assert client.get("/healthz").status_code == 503
        counted = re.search(
            r"\nvcweb_session_failures_total (\d+)", admin_client.get("/metrics").text
        )
        assert int(counted[1]) >= 3
        monkeypatch.undo()
        eventually(lambda: reports and client.get("/healthz").status_code == 200)


def blamed(set_aside, record, now):
    def handle(record):
        raise KeyError

    try:
        handle(record)
    except KeyError as error:
        return set_aside.blame(error, now)


def test_an_object_is_tried_again_after_a_pause_that_doubles_and_is_forgotten_once_deleted():
    set_aside, put = SetAside(), Put(Kind.NODE, read(Kind.NODE, node("n1")))
    for began, pause in ((0, FIRST_PAUSE_S), (1000, 2 * FIRST_PAUSE_S)):
        assert blamed(set_aside, put.record, began) == "Node n1"
        assert next(set_aside.screen([put], began)).record.problem
        assert blamed(set_aside, put.record, began) is None
        assert list(set_aside.screen([], began + pause - 1)) == []
        assert list(set_aside.screen([], began + pause)) == [put]
    blamed(set_aside, put.record, 9000)
    assert list(set_aside.screen([put, Gone(Kind.NODE, "n1"), put], 9000))[-1] == put


def failures_until_all_are_aside(documents):
    set_aside, blames = SetAside(), []
    puts = [Put(Kind.POD, read(Kind.POD, each)) for each in documents if each["kind"] == "Pod"]
    while bad := [
        p for p in set_aside.screen(puts, 0) if "bad" in p.record.key and not p.record.problem
    ]:
        blames.append(blamed(set_aside, bad[0].record, 0))
    return blames, [put.record.key for put in set_aside.screen(puts, 0) if not put.record.problem]


def test_a_gang_of_200_bad_pods_costs_two_failures_and_spares_its_neighbour():
    blames, spared = failures_until_all_are_aside(flatten([gang("bad", 200), gang("good")]))
    assert (blames[1:], spared) == (["every Pod in default/bad"], ["default/good-w-0"])


def test_bad_objects_all_over_a_namespace_cost_five_failures_and_spare_the_others():
    bad = [gang(f"bad{number}") for number in range(50)]
    good = pod("good")
    good["metadata"]["namespace"] = "other"
    blames, spared = failures_until_all_are_aside(flatten([bad, good]))
    assert (blames[4:], spared) == (["every Pod in default"], ["other/good"])


def test_standing_by_between_failures_does_not_shorten_the_next_pause(caplog):
    history = failures.Failures()
    for _ in range(5):
        history.note_failure(ZeroDivisionError())
        history.note_standing_by()
    assert re.findall(r"again in (\d+)", caplog.text) == ["2", "4", "8", "16", "32"]


def test_every_kind_has_a_stand_in_that_a_session_can_run_beside():
    (cluster := SimulatedCluster(NOW)).restore(SPECIMENS)
    scheduler, set_aside = Simulation(cluster, POLICY).scheduler, SetAside()
    puts = [Put(kind_of(each), read(kind_of(each), each)) for each in SPECIMENS]
    for put in puts:
        blamed(set_aside, put.record, 0)
    placeholders = list(set_aside.screen(puts, 0))
    assert {each.kind for each in placeholders if each.record.problem} == set(WATCHED)
    scheduler.apply(placeholders, NOW)
    scheduler.run(NOW)
    assert scheduler.publish(NOW).groups["odd/odd"].cause.code == "SetAside"
