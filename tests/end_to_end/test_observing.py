"""`vcweb serve` beside another scheduler, on a real kube-apiserver."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.support.builders import gang, job, node, pod, queue, task
from tests.support.processes import eventually, server, vcweb

WATCHED = (Kind.POD, Kind.POD_GROUP, Kind.QUEUE, Kind.NODE, Kind.JOB, Kind.EVENT)
SAID = {"type": "Unschedulable", "status": "True", "message": "2/2 tasks in gang unschedulable"}


class VolcanosMetrics(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        series = (
            f'volcano_queue_deserved_scalar_resources{{queue_name="ml",resource="{GPU}"}} 3000\n'
        )
        self.wfile.write(series.encode())


@pytest.fixture
def metrics():
    with HTTPServer(("127.0.0.1", 0), VolcanosMetrics) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/metrics"
        listener.shutdown()


def observing(plane, tmp_path):
    flags = "--kubeconfig", plane.kubeconfig("observer"), "--data-dir", tmp_path / "data"
    return server(tmp_path, "serve", *flags)


def test_an_observer_says_what_volcano_will_not_lend_and_records_what_it_evicts(plane, tmp_path):
    runs, waits = gang("runs", queue="a", on="n1", gpu=4), gang("waits", queue="a", gpu=2)
    wide = gang("wide", 2, queue="b", gpu=3, spec={"nodeSelector": {"zone": "b"}})
    for group in (runs[0], waits[0]):
        group["status"] = {"phase": "Inqueue"}
    plane.add(node("n1", gpu=8), queue("a"), queue("b"), runs, waits, wide)
    with observing(plane, tmp_path) as running:
        token = vcweb("token", "admin", "--data-dir", tmp_path / "data").stdout.strip()

        def get(path):
            return running.request("GET", f"/api/v1/{path}", token).json()

        cause = get("pod-groups/default/waits/")["cause"]
        assert get("cluster/")["idle"][GPU]["volcano"] == 2
        assert (cause["code"], "vcweb would" in cause["message"]) == ("VolcanoDoesNotLend", True)
        fit = get("fit/?queue=a&pods=1&gpus=1")
        assert (fit["answer"], fit["why"]["code"]) == ("later", "VolcanoDoesNotLend")
        assert (
            running.request("POST", "/api/v1/pod-groups/default/waits/hold/", token).status == 409
        )

        said = {"type": "Ready", "status": "False", "reason": "Evict"}
        said |= {"message": "Pod is evicted, because of reclaim"}
        plane.store.patch(
            Kind.POD, "default/runs-w-0", {"status": {"conditions": [said]}}, status=True
        )
        plane.kubectl("delete", "pod", "runs-w-0", "--wait=false")
        (eviction,) = eventually(lambda: get("evictions/")["results"])
        assert (eviction["workload"], eviction["rule"]) == ("PodGroup/runs", "reclaim")


def objects(plane):
    """But for the API server's events about its own Service."""
    found = (each for kind in WATCHED for each in plane.store.items(kind))
    return [each for each in found if not each["metadata"]["name"].startswith("kubernetes.")]


@pytest.mark.parametrize("user", ["observer", "admin"])
def test_observing_changes_nothing_whatever_its_role_allows(plane, tmp_path, metrics, user):
    big, *its_pods = gang("big", 2, queue="ml", gpu=4)
    volcano = pod(
        "volcano-scheduler-1", labels={"app": "volcano-scheduler"}, spec={"schedulerName": "x"}
    )
    plane.add(node("n1", gpu=8), queue("ml"), gang("runs", on="n1", queue="ml", gpu=4), volcano)
    plane.add(big | {"status": {"phase": "Inqueue", "conditions": [SAID]}}, its_pods)
    plane.add(gang("fits", queue="ml", cpu=1), job("j", task("w", cpu=1)), pod("plain", cpu=1))
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    plane.store.patch(Kind.POD, "default/volcano-scheduler-1", ready, status=True)
    before, data = objects(plane), tmp_path / "data"

    flags = "--kubeconfig", plane.kubeconfig(user), "--data-dir", data, "--volcano-metrics", metrics
    with server(tmp_path, "serve", *flags) as running:
        token = vcweb("token", "admin", "--data-dir", data).stdout.strip()

        def call(path, method="GET", **options):
            return running.request(method, f"/api/v1/{path}/", token, **options).json()

        cluster = call("cluster")
        assert (cluster["mode"], cluster["warnings"][0][:31]) == (
            "observe",
            "Using the default configuration",
        )
        assert eventually(lambda: call("queues/ml")["status"]["volcano_deserved"]) == {GPU: 3}
        status = call("queues/ml")["status"]
        assert (status["allocated"], status["inqueue"]) == ({GPU: 4}, {GPU: 8})
        fits = call("pod-groups/default/fits")
        assert (fits["phase"], fits["placed"], fits["cause"]["code"]) == (
            "Pending",
            0,
            "NotStarted",
        )
        text = call("pod-groups/default/big/explanation")["text"]
        assert ("vcweb's estimate" in text, SAID["message"] in text) == (True, True)
        assert vcweb("explain", "default/big", "--data-dir", data).stdout == f"{text}\n"
        asked = vcweb("explain", "default/big", "--server", running.url, VCWEB_TOKEN=token)
        assert asked.stdout == f"{text}\n"
        assert call("queues/ml/preview", "POST", json={"capability": {GPU: 4}})["would_stall"] == [
            "default/big"
        ]
        assert (
            "vcweb_session_duration_seconds_count"
            in running.request("GET", "/metrics", token).data.decode()
        )

    assert objects(plane) == before
    assert [
        each for each in plane.store.items(Kind.LEASE) if "vcweb" in each["metadata"]["name"]
    ] == []
