"""Restarts, edits and deletions of work that runs or waits, on a real kube-apiserver."""

from contextlib import contextmanager

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import dig, key_of
from tests.support.builders import (
    command,
    gang,
    job,
    node,
    on,
    queue,
    task,
    with_metadata,
    workload,
)
from tests.support.control_plane import succeeds
from tests.support.processes import eventually

POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmission"


def phase(plane, name="j"):
    plane.tend_pods()
    return dig(plane.status(Kind.JOB, f"default/{name}"), "state", "phase")


def message(plane, name):
    return dig(plane.status(Kind.JOB, f"default/{name}"), "state", "message") or ""


def end(plane, name, as_phase="Succeeded"):
    plane.store.patch(Kind.POD, f"default/{name}", {"status": {"phase": as_phase}}, status=True)


def test_a_job_that_restarts_keeps_its_place_in_a_fifo_queue(plane, serve):
    first = job(
        "j", task("w", gpu=8), queue="q", policies=on("PodFailed", "RestartJob"), maxRetry=9
    )
    plane.add(node("n1", gpu=8), queue("q", dequeueStrategy="fifo"), first)
    with serve():
        eventually(lambda: phase(plane) == "Running")
        plane.add(job("young", task("w", gpu=8), queue="q"))
        eventually(lambda: plane.events("PodGroupPending"))
        for tries, restart in enumerate(
            (lambda: end(plane, "j-w-0", "Failed"), lambda: plane.add(command("RestartJob", "j"))),
            1,
        ):
            restart()
            eventually(lambda n=tries: plane.status(Kind.JOB, "default/j").get("retryCount") == n)
            eventually(lambda: "Running" in (phase(plane), phase(plane, "young")))
            assert plane.bound() == ["j-w-0"]
        eventually(lambda: message(plane, "young").startswith("Wait: "))


def test_edits_of_the_queue_move_no_running_pod_and_an_invalid_one_stops_nothing(plane, serve):
    def held(name):
        return dig(plane.status(Kind.QUEUE, name), "allocated", GPU)

    plane.add(node("n1", gpu=8), queue("a"), queue("b", capability={"gpu": 1}))
    plane.add(job("j", task("w", gpu=2), queue="a"), gang("g", queue="a", gpu=4))
    with serve():
        eventually(lambda: phase(plane) == "Running" and held("a") == "6")
        plane.store.patch(Kind.JOB, "default/j", {"spec": {"queue": "b"}})
        plane.store.patch(Kind.POD_GROUP, "default/g", {"spec": {"queue": "b"}})
        eventually(lambda: len(plane.events("QueueChangeDeferred")) == 2, 20)
        plane.store.patch(Kind.JOB, "default/j", {"spec": {"minAvailable": 99}})
    plane.add(gang("marker", queue="a", gpu=1))
    with serve():
        eventually(lambda: held("a") == "7")
        end(plane, "j-w-0")
        eventually(lambda: phase(plane) == "Completed")
        assert held("b") is None


def test_the_pods_of_a_deleted_replica_set_do_not_start(plane, serve):
    plane.add(node("n1", cpu=2), queue("q"))
    with serve():
        with plane.controllers("replicaset"):
            plane.add(workload(Kind.REPLICA_SET, "w", 3, minimum=3, queue="q", cpu=1))
            eventually(lambda: len(plane.pod_conditions()) == 3)
        plane.clear(Kind.REPLICA_SET)
    plane.clear(Kind.POD_GROUP)
    early = with_metadata(
        gang("x")[1],
        name="marker",
        annotations={},
        ownerReferences=[Kind.REPLICA_SET.owner("unseen", "uid")],
    )
    plane.add(early)
    with serve():
        # The marker's owner is waited for as long as any is, and it is the youngest pod.
        eventually(lambda: "marker" in plane.bound())
        assert (plane.bound(), list(map(key_of, plane.store.items(Kind.POD_GROUP)))) == (
            ["marker"],
            ["default/podgroup-uid"],
        )


def test_a_replaced_job_gets_its_secret_once_the_old_one_has_gone(plane, serve):
    old = with_metadata(
        Kind.SECRET.document("default/j-ssh"), ownerReferences=[Kind.JOB.owner("j", "old")]
    )
    newer = task("w", spec={"unknownToBoth": True})  # the API server only warns of it
    plane.add(node("n1"), old, job("j", newer, plugins={"ssh": []}))
    with serve():
        eventually(plane.bound)
        plane.remove(Kind.SECRET, "default/j-ssh")
        (secret,) = eventually(lambda: plane.store.items(Kind.SECRET), 20)
    uid = plane.store.get(Kind.JOB, "default/j")["metadata"]["uid"]
    assert secret["metadata"]["ownerReferences"] == [Kind.JOB.owner("j", uid)]


@contextmanager
def refusing_to_bind(plane, name):
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["pods/binding"],
    }
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": f"request.name != '{name}'", "message": "not this one"}],
    }
    specs = {
        "policies": policy,
        "policybindings": {"policyName": "no", "validationActions": ["Deny"]},
    }
    for plural, spec in specs.items():
        plane.connection.call("POST", POLICIES + plural, {"metadata": {"name": "no"}, "spec": spec})
    plane.add(with_metadata(gang("x")[1], name=name))

    def dry_run():
        binding = {"metadata": {"name": name}, "target": {"name": "n1"}}
        path = f"/api/v1/namespaces/default/pods/{name}/binding"
        plane.connection.call("POST", path, binding, query={"dryRun": "All"})

    try:
        eventually(lambda: not succeeds(dry_run))
        plane.remove(Kind.POD, f"default/{name}")
        yield
    finally:
        for plural in specs:
            plane.connection.call("DELETE", f"{POLICIES}{plural}/no")


def test_a_gang_whose_bind_is_always_refused_lets_the_next_one_in(plane, serve):
    plane.add(node("n1", gpu=8))
    with refusing_to_bind(plane, "stuck-w-0"), serve():
        plane.add(job("stuck", task("w", 2, gpu=4)))
        eventually(plane.bound)
        plane.add(job("young", task("w", gpu=8)))
        eventually(lambda: phase(plane, "young") == "Running", 90)
        eventually(lambda: "leaves its room to others for 1 min" in message(plane, "stuck"))
