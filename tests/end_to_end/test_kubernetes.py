"""`vcweb serve --schedule` and its adapter, on a real kube-apiserver."""

import pytest

from scheduler_core.errors import ConflictError, UnavailableError
from scheduler_core.objects.changes import Gone, Listed
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import dig
from scheduler_core.objects.writes import SetStatus
from tests.support.builders import gang, node, nodes, pod, pod_group, queue
from tests.support.control_plane import control_plane
from tests.support.processes import eventually, free_port, vcweb
from vcweb.cluster.kubernetes import lists, watch
from vcweb.cluster.kubernetes.connection import ExpiredError


def test_a_gang_is_bound_and_the_cluster_is_told_why_the_next_one_waits(plane, serve):
    plane.add(
        nodes(2, gpu=4),
        queue("ml"),
        gang("a", 2, queue="ml", gpu=4),
        gang("b", 2, queue="ml", gpu=4),
    )
    with serve():
        eventually(lambda: plane.status(Kind.POD_GROUP, "default/a").get("phase") == "Running")
        assert plane.bound() == ["a-w-0", "a-w-1"]
        (condition,) = eventually(lambda: plane.status(Kind.POD, "default/b-w-0").get("conditions"))
        assert (condition["status"], condition["message"][:19]) == ("False", "Wait: Needs 8 GPUs.")
        eventually(
            lambda: dig(plane.status(Kind.QUEUE, "ml"), "allocated", "nvidia.com/gpu") == "8"
        )
        for name in ("ml", "default", "root"):
            eventually(lambda name=name: plane.status(Kind.QUEUE, name).get("state") == "Open")
        eventually(
            lambda: (
                {e["reason"] for e in plane.store.items(Kind.EVENT)}
                >= {"Scheduled", "Unschedulable"}
            )
        )

        for name in plane.bound():
            plane.store.patch(
                Kind.POD, f"default/{name}", {"status": {"phase": "Succeeded"}}, status=True
            )
        eventually(lambda: len(plane.bound()) == 4)
        eventually(lambda: plane.status(Kind.POD_GROUP, "default/a").get("phase") == "Completed")


def test_the_api_writes_to_the_cluster_and_a_malformed_group_stops_nothing(plane, serve, tmp_path):
    plane.add(node("n1"), pod_group("bad", reserves={"cpu": "1e999"}))
    with serve() as server:
        token = vcweb("token", "admin", "--data-dir", tmp_path / "data").stdout.strip()

        def call(method, path, **options):
            return server.request(method, f"/api/v1/{path}", token, **options)

        created = call("POST", "queues/", json={"name": "ml", "capability": {"cpu": 1}}).json()
        plane.add(gang("g", 3, minimum=1, queue="ml", cpu=1))
        eventually(lambda: plane.status(Kind.QUEUE, "ml").get("running"))
        edit = {"capability": {"cpu": None}, "version": created["version"]}
        assert [call("PATCH", "queues/ml/", json=edit).status for _ in range(2)] == [200, 409]
        eventually(lambda: len(plane.bound()) == 3)
        assert call("DELETE", "queues/ml/").status == 409
        assert call("POST", "queues/ml/close/").json()["status"]["state"] == "Closing"
        assert call("GET", "pod-groups/default/bad/").json()["cause"]["code"] == "Invalid"


def test_a_second_instance_stands_by_until_the_first_is_stopped(plane, serve):
    plane.add(node("n1"))
    with serve() as first, serve("second", until="/healthz") as second:
        eventually(lambda: "Standing by" in second.output)
        assert not second.answers("/readyz")
        assert first.stop() == 0
        plane.add(gang("g", 2, cpu=1))
        eventually(lambda: len(plane.bound()) == 2)


def test_a_bind_names_the_uid_and_a_late_condition_cannot_overwrite_it(plane):
    meta = plane.store.create(Kind.POD, pod("p"))["metadata"]
    with pytest.raises(ConflictError):
        plane.store.bind("default/p", "another-uid", "n1")
    plane.store.bind("default/p", meta["uid"], "n1")
    late = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    with pytest.raises(ConflictError):
        SetStatus(Kind.POD, "default/p", late, {"resourceVersion": meta["resourceVersion"]}).apply(
            plane.store
        )


def test_a_watch_from_a_version_that_is_too_old_is_seen_to_have_expired(plane):
    with pytest.raises(ExpiredError):
        watch.Reflector(plane.connection, Kind.QUEUE, print).follow("1")


def test_a_kind_whose_first_watch_is_put_off_for_a_second_keeps_no_job_waiting(plane, monkeypatch):
    follow, were_current = watch.Reflector.follow, []

    def put_off_once(follower, version, seconds=0):
        were_current.append(follower.current)
        if len(were_current) == 1:
            raise UnavailableError("storage is (re)initializing", 1)
        return follow(follower, version, seconds)

    monkeypatch.setattr(watch.Reflector, "follow", put_off_once)
    following = watch.Reflectors(plane.connection, lambda _: None, [Kind.CSI_NODE])
    eventually(lambda: len(were_current) == 2)
    following.stop()
    assert were_current == [True, True]


def test_lists_come_in_pages_and_an_expired_watch_lists_again(plane, monkeypatch):
    plane.add(queue("a"), queue("b"), queue("c"))
    follow, versions, changes = watch.Reflector.follow, ["1"], []

    def expires_once(follower, version):
        return follow(follower, versions.pop() if versions else version)

    monkeypatch.setattr(lists, "PAGE_SIZE", 2)
    monkeypatch.setattr(watch.Reflector, "follow", expires_once)
    following = watch.Reflectors(plane.connection, changes.append, [Kind.QUEUE])
    try:
        eventually(lambda: len(changes) == 2)
        assert [(type(each), len(each.records)) for each in changes] == [(Listed, 3)] * 2
        plane.store.delete(Kind.QUEUE, "b", changes[0].records[1].uid)
        eventually(lambda: changes[-1] == Gone(Kind.QUEUE, "b"))
    finally:
        following.stop()


def refusal(kubeconfig, folder):
    flags = ["--kubeconfig", kubeconfig, "--data-dir", folder / "data", "--port", free_port()]
    done = vcweb("serve", "--schedule", *flags)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return done.stderr


def test_it_refuses_to_start_beside_volcanos_scheduler(plane, tmp_path):
    volcano = pod("volcano-scheduler-1")
    volcano["metadata"]["labels"] = {"app": "volcano-scheduler"}
    plane.add(volcano)
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    plane.store.patch(Kind.POD, "default/volcano-scheduler-1", ready, status=True)
    assert "scale its Deployment to 0" in refusal(plane.kubeconfig("scheduler"), tmp_path)


def test_missing_permissions_point_to_the_role(plane, tmp_path):
    assert "deploy/scheduler-role.yaml" in refusal(plane.kubeconfig("nobody"), tmp_path)


def test_missing_crds_point_to_ours(tmp_path):
    with control_plane(tmp_path) as bare:
        assert "kubectl apply -f deploy/crds/" in refusal(bare.kubeconfig("admin"), tmp_path)
