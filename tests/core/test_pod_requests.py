import json

import pytest

from scheduler_core.objects.kinds import Kind, read


def container(cpu, name="c", **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **fields}


def sidecar(cpu):
    return container(cpu, "side", restartPolicy="Always")


def granted(cpu, allocated=None):
    return {
        "containerStatuses": [container(cpu) | {"allocatedResources": {"cpu": allocated or cpu}}]
    }


INFEASIBLE = {
    "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
}


def read_pod(spec, status=None, name="p"):
    document = Kind.POD.document(f"default/{name}", spec=spec, status=status or {})
    return read(Kind.POD, json.dumps(document).encode())


@pytest.mark.parametrize(
    ("spec", "status", "millicores"),
    [
        pytest.param({"containers": [container(2), container(1)]}, None, 3000, id="containers add"),
        pytest.param({"initContainers": [container(6)]}, None, 6000, id="a larger init container"),
        pytest.param({"initContainers": [container("500m")] * 3}, None, 1000, id="smaller ones"),
        pytest.param({"initContainers": [sidecar(2)]}, None, 3000, id="a sidecar keeps running"),
        pytest.param(
            {"initContainers": [sidecar(0.5), container(2)], "overhead": {"cpu": "250m"}},
            None,
            2750,
            id="an init container runs beside earlier sidecars, and overhead is on top",
        ),
        pytest.param(
            {"initContainers": [container(2), sidecar(0.5)]}, None, 2000, id="but not later ones"
        ),
        pytest.param({"resources": {"requests": {"cpu": 4}}}, None, 4000, id="pod-level requests"),
        pytest.param({}, granted(3), 3000, id="shrinking keeps the old size"),
        pytest.param({}, granted("500m"), 1000, id="growing takes the new size"),
        pytest.param({}, granted(1, allocated=2), 2000, id="what the kubelet allocated counts"),
        pytest.param({}, granted("500m") | INFEASIBLE, 500, id="an infeasible resize does not"),
    ],
)
def test_a_pod_requests_what_the_kubelet_would_count(spec, status, millicores):
    pod = read_pod({"containers": [container(1)]} | spec, status)
    assert pod.shape.requests == {"cpu": millicores, "pods": 1}


def test_pod_level_requests_replace_only_what_they_name():
    inner = {"name": "c", "resources": {"requests": {"cpu": 1, "memory": 5, "a.io/b": 2}}}
    pod = read_pod({"containers": [inner], "resources": {"requests": {"cpu": 3, "a.io/b": 9}}})
    assert pod.shape.requests == {"cpu": 3000, "memory": 5, "a.io/b": 2, "pods": 1}


def test_pods_that_are_alike_share_one_shape():
    first, second = (read_pod({"containers": [container(cpu)]}) for cpu in ("1", "1000m"))
    picky = read_pod({"containers": [container(1)], "nodeSelector": {"zone": "a"}})
    assert first.shape is second.shape is not picky.shape


def test_an_unreadable_pod_keeps_its_node_and_names_the_field():
    pod = read_pod({"nodeName": "n1", "containers": [container(1), container("8 GB")]})
    assert pod.node == "n1"
    assert pod.problem.startswith("spec.containers[1].resources.requests.cpu: '8 GB' is not")
