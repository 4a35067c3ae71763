"""What became of people's work, on a real kube-apiserver with its own controllers."""

import time

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.workload import QUEUE_KEY
from tests.support.builders import gang, job, node, pod, queue, task, workload
from tests.support.eviction import RECLAIM
from tests.support.processes import eventually, vcweb


def reader(running, folder):
    token = vcweb("token", "admin", "--data-dir", folder / "data").stdout.strip()
    return lambda path: running.request("GET", f"/api/v1/{path}", token).json()


def test_evicted_work_of_every_kind_is_named_and_can_be_explained(plane, serve, tmp_path):
    (file := tmp_path / "conf").write_bytes(RECLAIM)
    batch = workload(Kind.BATCH_JOB, "batch", 1, queue="a", gpu=1)
    batch["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    loans = (
        job("train", task("w", gpu=1), queue="a"),
        pod("plain", annotations={QUEUE_KEY: "a"}, gpu=1),
    )
    plane.add(node("n1", gpu=3), queue("a"), queue("b", weight=99), batch, *loans)
    with plane.controllers("job"), serve(flags=["--scheduler-conf", file]) as running:
        get = reader(running, tmp_path)
        eventually(lambda: plane.tend_pods() or len(plane.bound()) == 3)
        eventually(lambda: get("pod-groups/?phase=Running")["count"] == 3)
        plane.store.patch(Kind.QUEUE, "b", {"spec": {"guarantee": {"resource": {GPU: "3"}}}})
        plane.add(gang("owner", 3, queue="b", gpu=1))
        eventually(lambda: plane.tend_pods() or get("evictions/")["count"] == 3)
        evictions = get("evictions/")["results"]
        assert sorted(each["workload"] for each in evictions) == [
            "Job/batch",
            "Job/train",
            "Pod/plain",
        ]
        assert {each["for_workload"] for each in evictions} == {"PodGroup/owner"}

        (key,) = (each["group"] for each in evictions if each["workload"] == "Pod/plain")
        eventually(lambda: plane.tend_pods() or "plain" not in plane.bound())
        plane.kubectl("delete", "podgroup", key.partition("/")[2], "--ignore-not-found")
        eventually(lambda: get("search/?q=plain")["gone"] == [key])
        said = vcweb("explain", "default/plain", "--data-dir", tmp_path / "data").stdout
        assert "Evicted whole, by reclaim, for PodGroup default/owner in queue b." in said


@pytest.mark.slow
def test_usage_counts_a_pod_that_runs_through_a_restart_once_and_whole(plane, serve, tmp_path):
    plane.add(node("n1", gpu=3600))  # so that an hour of GPUs is a second
    with serve():
        submitted = time.time()
        plane.add(gang("g", gpu=3600))
        eventually(plane.bound)
        began = time.time()
    with serve() as running:
        get = reader(running, tmp_path)
        plane.store.patch(
            Kind.POD, "default/g-w-0", {"status": {"phase": "Succeeded"}}, status=True
        )
        ran = time.time() - began

        def hours():
            return sum(each["hours"] for each in get("usage/")["results"])

        eventually(lambda: hours() > ran - 2, 120)
        assert hours() < ran + (began - submitted) + 2.5
