"""An API server that misbehaves, and objects that go or are absurd."""

import random
import time
from collections import Counter
from itertools import count

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import dig, key_of
from tests.support.builders import gang, job, node, nodes, pod, pod_group, queue, task
from tests.support.control_plane import succeeds
from tests.support.processes import eventually
from tests.support.proxy import Fault

slow = pytest.mark.slow


def by_node(plane):
    pods = plane.store.items(Kind.POD)
    return Counter(filter(None, (dig(each, "spec", "nodeName") for each in pods)))


@slow
def test_scheduling_goes_on_after_the_api_server_restarts(install, plane):
    install.pair("--schedule", direct=True)
    plane.add(node("n1"))
    plane.stop()
    plane.start()
    plane.add(gang("g", 2, cpu=1))
    eventually(lambda: len(plane.bound()) == 2)


def test_throttled_it_waits_as_long_as_it_is_asked_to(install, plane):
    leader, _ = install.pair("--schedule")
    sent = count()
    leader.proxy.rule = lambda request: 429 if request.binds and next(sent) < 3 else None
    plane.add(node("n1"), gang("g", cpu=1))
    eventually(plane.bound)
    times = [request.at for request in leader.proxy.requests if request.binds]
    assert (len(times), times[-1] - times[0] >= 3) == (4, True)


@pytest.mark.parametrize("fault", [Fault.EXPIRE, pytest.param(Fault.LOSE_REQUEST, marks=slow)])
def test_out_of_touch_it_binds_nothing_and_then_decides_afresh(install, plane, fault):
    leader, _ = install.pair("--schedule")
    proxy = leader.proxy
    proxy.rule = lambda request: 429 if request.binds else None
    plane.add(node("n1", gpu=2), gang("g", 2, gpu=1))
    eventually(lambda: any(request.binds for request in proxy.requests))

    def blind(request):
        return fault if request.watches("pods") else 503 if request.lists("pods") else None

    proxy.rule, proxy.requests = lambda request: 429 if request.binds else blind(request), []
    proxy.cut_watches()

    def tries():
        return sum(request.lists("pods") or request.watches("pods") for request in proxy.requests)

    eventually(tries)
    proxy.rule, proxy.requests = blind, []
    plane.add(pod("intruder", on="n1", gpu=1, spec={"schedulerName": "other"}))
    eventually(lambda: tries() >= 3)
    assert b"cluster: a watch is out of contact" in leader.request("GET", "/readyz").data
    proxy.rule = lambda _: None
    eventually(lambda: plane.status(Kind.POD, "default/g-w-0").get("conditions"))
    plane.add(node("n2", gpu=2))
    eventually(lambda: sum(by_node(plane).values()) == 3)
    assert by_node(plane)["n1"] <= 2


@slow
def test_a_request_that_times_out_is_sent_again(install, plane):
    leader, _ = install.pair("--schedule")
    sent = count()

    def hang_once(request):
        if request.binds and not next(sent):
            time.sleep(60)
            return Fault.LOSE_REQUEST
        return None

    leader.proxy.rule = hang_once
    plane.add(node("n1"), gang("g", 2, cpu=1))
    eventually(lambda: len(plane.bound()) == 2, 50)


@pytest.mark.parametrize(
    "fault", [Fault.LOSE_REPLY, *(pytest.param(f, marks=slow) for f in (Fault.LOSE_REQUEST, 500))]
)
def test_while_a_binds_outcome_is_unknown_its_room_stays_taken(install, plane, fault):
    leader, _ = install.pair("--schedule")
    leader.proxy.rule = lambda request: fault if "/pods/g-w-0" in request.path else None
    plane.add(node("n1", gpu=2), gang("g", 2, gpu=1))
    eventually(plane.bound)
    plane.add(gang("rival", gpu=1, reserves=None))
    eventually(lambda: plane.status(Kind.POD, "default/rival-w-0").get("conditions"))
    leader.proxy.rule = lambda _: None
    eventually(lambda: plane.status(Kind.POD_GROUP, "default/g").get("phase") == "Running")
    assert plane.bound() == ["g-w-0", "g-w-1"]


@slow
def test_a_gang_with_a_bind_that_is_always_refused_ends_not_at_all(install, plane):
    leader, _ = install.pair("--schedule")
    leader.proxy.rule = lambda request: 403 if "g-w-0/binding" in request.path else None
    plane.add(node("n1"), gang("g", 3, cpu=1))
    eventually(lambda: len(plane.bound()) == 2)
    eventually(lambda: plane.tend_pods() or not plane.bound(), 90)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in (1, 2))])
def test_objects_that_go_and_come_in_mid_session_leak_nothing(install, plane, api, seed):
    leader, _ = install.pair("--schedule")
    dice, makers = random.Random(seed), {Kind.NODE: lambda name: node(name, gpu=4)}
    makers |= {Kind.QUEUE: queue, Kind.POD_GROUP: lambda name: pod_group(name, 2, queue="q")}
    plane.add(nodes(6, gpu=4), queue("q"))
    for number in range(40):
        plane.add(gang(f"g{number}", 2, queue="q", gpu=1))
        kind = dice.choice([*makers, Kind.POD])
        documents = [
            each for each in plane.store.items(kind) if key_of(each) not in ("root", "default")
        ]
        meta = (gone := dice.choice(documents))["metadata"]
        succeeds(
            lambda kind=kind, gone=gone, uid=meta["uid"]: plane.store.delete(
                kind, key_of(gone), uid
            )
        )
        if kind in makers:
            plane.add(makers[kind](meta["name"]))
    assert plane.bound()
    plane.clear(Kind.POD_GROUP, Kind.POD)
    plane.add(gang("all", 24, queue="q", gpu=1))
    eventually(lambda: len(plane.bound()) == 24)
    eventually(lambda: dig(api("GET", "queues/q/").json(), "status", "allocated") == {GPU: 24})
    eventually(lambda: not install.sql("SELECT 1 FROM mirror_podgroup WHERE name != 'all'"))
    eventually(
        lambda: install.sql('SELECT count(*) FROM mirror_stint WHERE "end" IS NULL') == [(24,)]
    )
    assert "ERROR" not in leader.output


def test_each_absurd_object_gets_a_cause_and_stops_nothing(install, plane, api):
    install.pair("--schedule")
    plane.add(
        *(node("n1"), queue("q", parent="r"), queue("r", parent="q"), queue("nul", parent="a\0b")),
        *(pod_group("huge", reserves={"cpu": "1e999999"}), pod_group("many", 2**31 - 1)),
        *(pod_group("circular", queue="q"), pod_group("long", queue="\0" + "x" * 250)),
        *(job("million", task("w", 10**6, cpu=1)), gang("good", cpu=1)),
    )
    eventually(lambda: plane.bound() == ["good-w-0"] and api.web.answers("/readyz"))

    def causes():
        rows = (
            row for kind in ("pod-groups/", "jobs/") for row in api("GET", kind).json()["results"]
        )
        return {row["name"]: dig(row, "cause", "code") or row.get("message") for row in rows}

    expected = {"huge": "Invalid", "many": "NotEnoughPods", "circular": "QueueInvalid"}
    eventually(lambda: causes().items() >= (expected | {"long": "QueueInvalid"}).items())
    eventually(lambda: "100,000" in api("GET", "jobs/default/million/").data.decode())
    assert len(plane.store.items(Kind.POD)) == 1
