"""One object, namespace or clock stops no other, on a real API server."""

import threading
import time

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import dig
from tests.support.bending import as_json, deep
from tests.support.builders import (
    gang,
    job,
    node,
    nodes,
    pod,
    pod_group,
    queue,
    task,
    with_metadata,
)
from tests.support.control_plane import control_plane, succeeds
from tests.support.processes import eventually, server
from vcweb.cluster.kubernetes.connection import path_of

slow = pytest.mark.slow


def nested_pod(name):
    fields = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    foreign = pod(name, on="n1", gpu=2, spec={"schedulerName": "other"})
    text = as_json(with_metadata(foreign, managedFields=[fields | {"fieldsV1": deep(2000)}]))
    return text.replace(b'{"a":1}', b"{}").replace(b'{"a":', b'{"f:a":')


def test_nested_objects_and_odd_times_stop_nothing_in_lists_or_watches(install, plane, tmp_path):
    def add_nested_pod(name):
        (file := tmp_path / "pod.json").write_bytes(nested_pod(name))
        plane.kubectl("create", "--raw", path_of(Kind.POD, "default/"), "-f", file)
        assert (
            plane.connection.call("GET", path_of(Kind.POD, f"default/{name}")).count(b"f:a") >= 1999
        )

    note = '{"a":' * 2000 + "1" + "}" * 2000
    plane.add(node("n1", gpu=6), queue("q", notes={"vcweb/recent-use": note}))
    add_nested_pod("listed")
    leader, _ = install.pair("--schedule")
    add_nested_pod("watched")
    for name, moment in (("late", "9999-12-31T23:59:59-10:00"), ("early", "0001-01-01T00:00:01Z")):
        condition = {"type": "Other", "status": "True", "lastTransitionTime": moment}
        plane.add(pod_group(name) | {"status": {"conditions": [condition]}})
    plane.add(pod_group("huge", reserves={"cpu": "1e999999"}))
    plane.add(gang("large", queue="q", gpu=4, reserves=None), gang("good", queue="q", gpu=2))
    eventually(lambda: plane.bound() == ["good-w-0", "listed", "watched"])
    for name in ("late", "early"):
        eventually(
            lambda name=name: (
                len(plane.status(Kind.POD_GROUP, f"default/{name}")["conditions"]) == 2
            )
        )
    assert "PodGroup default/huge cannot be read" in leader.output
    assert "Lost sight" not in leader.output


def test_a_namespace_whose_writes_hang_is_named_and_holds_up_no_other(install, plane, api):
    leader, _ = install.pair("--schedule")
    release = threading.Event()

    def hang(request):
        if request.method == "POST" and request.path.endswith("/namespaces/default/pods"):
            release.wait(60)

    leader.proxy.rule = hang
    elsewhere = [with_metadata(each, namespace="kube-public") for each in gang("g", 4, cpu=1)]
    try:
        plane.add(nodes(2), job("hooked", task("w", 160)))
        eventually(
            lambda: b'slow_write_seconds{namespace="default"}' in api("GET", "/metrics").data
        )
        plane.add(*elsewhere)
        eventually(lambda: len(plane.bound()) == 4, 15)
        assert "Writes in the namespace default take" in leader.output
    finally:
        release.set()
        for kind, document in zip((Kind.POD_GROUP, *[Kind.POD] * 4), elsewhere, strict=True):
            succeeds(
                lambda k=kind, d=document: plane.remove(k, f"kube-public/{d['metadata']['name']}")
            )


def test_once_a_pod_is_refused_the_rest_of_its_task_is_not_sent(install, plane):
    leader, _ = install.pair("--schedule")

    def creates_a_pod(request):
        return request.method == "POST" and request.path.endswith("/pods")

    leader.proxy.rule = lambda request: 403 if creates_a_pod(request) else None
    plane.add(nodes(4), job("j", task("w", 400)))
    eventually(
        lambda: dig(plane.status(Kind.JOB, "default/j"), "state", "reason") == "FailedCreate"
    )
    plane.add(gang("after", cpu=1))
    eventually(plane.bound)
    assert sum(map(creates_a_pod, leader.proxy.requests)) < 400


def test_a_broken_watch_resumes_without_a_list(install, plane, api):
    leader, _ = install.pair("--schedule")
    plane.add(node("n1"), gang("before", cpu=1))
    eventually(plane.bound)
    # The recorder lists the queues once as it starts, which can be after the first bind.
    eventually(lambda: api("GET", "pod-groups/default/before/").status == 200)
    leader.proxy.requests = []
    leader.proxy.cut_watches()
    plane.add(gang("after", cpu=1))
    eventually(lambda: len(plane.bound()) == 2)
    assert [each.path for each in leader.proxy.requests if "limit=2000" in each.path] == []


def test_a_node_that_is_deleted_during_a_shutdown_stops_no_bind_to_another(install, plane):
    leader, standby = install.pair("--schedule")
    standby.stop()
    release = threading.Event()
    leader.proxy.rule = lambda request: release.wait(60) and None if request.binds else None
    plane.add(node("n1"), node("spare", cordoned=True), gang("g", 60, cpu=1))
    eventually(lambda: any(request.binds for request in leader.proxy.requests))
    leader.child.terminate()
    plane.remove(Kind.NODE, "spare")
    time.sleep(1)  # nothing shows that its watch has brought the deletion
    release.set()
    assert (leader.child.wait(20), len(plane.bound())) == (0, 60)


def test_a_cluster_whose_clock_differs_is_an_alert(install, plane, api):
    leader, _ = install.pair("--schedule")
    leader.proxy.clock_ahead_s = 500 * 86400
    eventually(lambda: b"vcweb_clock_wrong 1.0" in api("GET", "/metrics").data)
    assert "behind the cluster's. It uses this machine's" in leader.output
    leader.proxy.clock_ahead_s = 0
    eventually(lambda: b"vcweb_clock_wrong 0.0" in api("GET", "/metrics").data)


@slow
def test_after_etcd_is_restored_it_says_so_and_goes_on_once_the_api_server_restarts(tmp_path):
    with control_plane(tmp_path) as plane:
        plane.install()
        plane.add(node("n1"))
        flags = "--kubeconfig", plane.kubeconfig("scheduler"), "--data-dir", tmp_path / "data"
        with server(tmp_path, "serve", "--schedule", *flags) as running:
            with plane.restored_afterwards():
                plane.add(gang("lost", 100))
                eventually(lambda: len(plane.bound()) == 100)
            eventually(lambda: "versions went back" in running.output)
            eventually(lambda: not running.answers("/readyz"))
            plane.stop()
            plane.start()
            plane.add(gang("g", cpu=1))
            eventually(lambda: plane.bound() == ["g-w-0"], 90)
