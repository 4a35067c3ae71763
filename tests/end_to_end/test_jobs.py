"""Jobs and Kubernetes' own workloads, on a real kube-apiserver."""

import json
import signal

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import dig, key_of
from tests.support.builders import command, job, node, on, task, workload
from tests.support.processes import REPOSITORY, eventually, process, require, vcweb

EXAMPLES = REPOSITORY / "examples"


def phase(plane, name="j"):
    """Plays the kubelets first."""
    plane.tend_pods()
    return dig(plane.status(Kind.JOB, f"default/{name}"), "state", "phase")


def uids(plane):
    return {pod["metadata"]["uid"] for pod in plane.store.items(Kind.POD)}


def test_a_failed_pod_restarts_its_job_which_is_suspended_resumed_and_deleted_after_its_time(
    plane, serve
):
    spec = {"policies": on("PodFailed", "RestartJob"), "ttlSecondsAfterFinished": 1, "maxRetry": 5}
    plane.add(node("n1"), job("j", task("w", 2, cpu=1), **spec))
    with serve():
        eventually(lambda: phase(plane) == "Running")
        first = uids(plane)
        plane.store.patch(Kind.POD, "default/j-w-0", {"status": {"phase": "Failed"}}, status=True)
        eventually(lambda: phase(plane) == "Running" and len(uids(plane) - first) == 2)

        plane.add(command("AbortJob", "j"))
        eventually(lambda: phase(plane) == "Aborted")
        assert uids(plane) == set()
        plane.add(command("ResumeJob", "j"))
        eventually(lambda: phase(plane) == "Running")
        assert plane.status(Kind.JOB, "default/j")["retryCount"] == 2

        for name in plane.bound():
            plane.store.patch(
                Kind.POD, f"default/{name}", {"status": {"phase": "Succeeded"}}, status=True
            )
        eventually(lambda: not plane.store.items(Kind.JOB))


def test_the_api_server_accepts_what_every_plugin_makes_and_the_job_shows_a_refusal(plane, serve):
    every = {name: [] for name in ("env", "mpi", "tensorflow", "ray")} | {
        "pytorch": ["--wait-master-enabled"]
    }
    volumes = [
        {
            "mountPath": "/data",
            "volumeClaim": {
                "accessModes": ["ReadWriteMany"],
                "resources": {"requests": {"storage": "1Gi"}},
            },
        }
    ]
    plane.add(
        node("n1"),
        job("j", task("master"), task("worker", 2), task("head"), plugins=every, volumes=volumes),
        job("refused", task("w", spec={"priorityClassName": "missing"})),
    )
    with serve():
        made = (Kind.POD, Kind.SECRET, Kind.NETWORK_POLICY, Kind.CLAIM)
        eventually(lambda: [len(plane.store.items(kind)) for kind in made] == [4, 1, 1, 1])
        message = eventually(
            lambda: dig(plane.status(Kind.JOB, "default/refused"), "state", "message")
        )
        assert "no PriorityClass with name missing" in message
        assert dig(plane.status(Kind.JOB, "default/j"), "state", "reason") is None


def test_a_worker_killed_while_it_creates_pods_leaves_each_made_exactly_once(plane, serve):
    plane.add(node("n1", pods=500))
    with serve() as first:
        plane.add(job("j", task("w", 400), policies=on("PodEvicted", "AbortJob")))
        eventually(
            lambda: json.loads(plane.connection.call("GET", "/api/v1/pods?limit=1"))["items"]
        )
        first.child.send_signal(signal.SIGKILL)
        first.child.wait()
    made = uids(plane)
    assert 0 < len(made) < 400
    plane.clear(Kind.LEASE)  # instead of waiting for it to expire
    with serve():
        eventually(lambda: len(plane.bound()) == 400)
        assert made < uids(plane)
        assert phase(plane) in ("Pending", "Running")


def test_with_a_controller_manager_workloads_are_gangs_and_a_deleted_job_is_collected(
    plane, serve, tmp_path
):
    require("kube-controller-manager", hint="`make tools` installs it from conda-forge")
    manager = [
        "kube-controller-manager",
        f"--kubeconfig={plane.kubeconfig('admin')}",
        "--secure-port=0",
    ]
    manager += ["--leader-elect=false", "--controllers=deployment,replicaset,job,garbagecollector"]
    gangs = [
        workload(kind, name, 3, minimum=3, cpu=1)
        for kind, name in ((Kind.DEPLOYMENT, "web"), (Kind.BATCH_JOB, "etl"))
    ]
    plane.add(node("n1", cpu=2), gangs)

    def causes():
        conditions = (
            dig(g, "status", "conditions") or [{}] for g in plane.store.items(Kind.POD_GROUP)
        )
        return [each[-1].get("message", "")[:23] for each in conditions]

    with process(manager, tmp_path / "manager.log"), serve():
        eventually(lambda: len(uids(plane)) == 6 and causes() == ["Change the job: Needs 3"] * 2)
        assert plane.bound() == []
        plane.add(node("n2", cpu=2))
        eventually(lambda: len(plane.bound()) == 3)
        assert len({name[:3] for name in plane.bound()}) == 1
        plane.add(node("n3", cpu=2), job("j", task("w", 2), plugins={"svc": []}))
        eventually(lambda: phase(plane) == "Running" and len(plane.bound()) == 8)

        def left():
            plane.tend_pods()
            kinds = (Kind.POD, Kind.POD_GROUP, Kind.SERVICE)
            return {
                kind
                for kind in kinds
                for each in plane.store.items(kind)
                if key_of(each).startswith("default/j")
            }

        assert len(left()) == 3
        plane.store.delete(
            Kind.JOB, "default/j", plane.store.get(Kind.JOB, "default/j")["metadata"]["uid"]
        )
        eventually(lambda: not left())


@pytest.mark.parametrize(
    ("name", "pods"), [("mpi", 3), ("pytorch", 4), ("pipeline", 4), ("workflows", 2)]
)
def test_each_example_job_runs_whole(name, pods):
    done = vcweb(
        "simulate", "-f", EXAMPLES / "nodes.yaml", "-f", EXAMPLES / f"{name}.yaml", "-o", "json"
    )
    result = json.loads(done.stdout)
    assert [job["phase"] for job in result["jobs"].values()] == ["Running"]
    assert (len(list(filter(None, result["pods"].values()))), done.stderr) == (pods, "")


def test_validate_passes_the_examples_and_lists_every_mistake_of_every_file(tmp_path):
    assert (done := vcweb("validate", EXAMPLES)).returncode == 0
    assert done.stderr == ""
    (tmp_path / "a.json").write_text(json.dumps(job("j", task("W"), minAvailable=2, typo=1)))
    done = vcweb("validate", tmp_path / "a.json", tmp_path / "missing.yaml")
    assert (done.returncode, done.stderr.count("\n"), done.stderr.count("warning")) == (1, 4, 1)
