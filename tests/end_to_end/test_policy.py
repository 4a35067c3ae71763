"""Volumes, evictions and reloading, on a real kube-apiserver with its own controllers."""

import json

import pytest

from scheduler_core.errors import RefusedError
from scheduler_core.objects.budget import SPENT_KEY
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.storage import SELECTED_NODE_KEY
from scheduler_core.objects.wire import dig
from tests.support.builders import conf, disruption_budget, gang, job, node, nodes, queue, task
from tests.support.processes import eventually, vcweb
from tests.support.quotas import budget
from tests.support.storage import claim, local_disks, storage_class, using, volume

RECLAIM = "enqueue, allocate, reclaim"


def reason(plane, name):
    conditions = plane.status(Kind.POD, f"default/{name}").get("conditions", [])
    return {each["type"]: each.get("reason") for each in conditions}


def terminating(plane):
    metas = (pod["metadata"] for pod in plane.store.items(Kind.POD))
    return [meta["name"] for meta in metas if "deletionTimestamp" in meta]


def a_loan(plane):
    loan = gang("loan", 2, minimum=1, queue="a", on="n1", gpu=1)
    plane.add(node("n1", gpu=2), queue("a"), queue("b"), loan, gang("owner", queue="b", gpu=1))
    plane.tend_pods()


def test_a_pod_is_bound_only_after_its_claim_has_been_provisioned(plane, serve):
    plane.add(nodes(2), storage_class(), claim("data"), gang("g", spec=using("data"), cpu=1))
    with plane.controllers("persistentvolume-binder"), serve():
        eventually(lambda: reason(plane, "g-w-0").get("PodScheduled") == "AwaitingVolumes")
        meta = plane.store.get(Kind.CLAIM, "default/data")["metadata"]
        assert (meta["annotations"][SELECTED_NODE_KEY], plane.bound()) == ("n1", [])
        made = volume("made", on="n1")  # as a provisioner would
        made["spec"]["claimRef"] = {part: meta[part] for part in ("namespace", "name", "uid")}
        plane.add(made)
        eventually(plane.bound)
        assert plane.store.get(Kind.CLAIM, "default/data")["spec"]["volumeName"] == "made"


def test_a_local_disk_is_claimed_and_its_pod_follows_it(plane, serve):
    disk = local_disks(), volume("disk", on="n2"), claim("data")
    plane.add(nodes(2), *disk, gang("g", spec=using("data"), cpu=1))
    with plane.controllers("persistentvolume-binder"), serve():
        eventually(plane.bound)
        assert plane.store.get(Kind.POD, "default/g-w-0")["spec"]["nodeName"] == "n2"
        assert plane.store.get(Kind.CLAIM, "default/data")["spec"]["volumeName"] == "disk"


def test_a_disruption_budget_stops_an_eviction_until_it_is_relaxed(plane, serve, tmp_path):
    (file := tmp_path / "conf").write_bytes(conf(RECLAIM, pdb={}))
    a_loan(plane)
    plane.add(disruption_budget("loan", minAvailable=2))
    with plane.controllers("disruption"), serve(flags=["--scheduler-conf", file]):
        eventually(
            lambda: plane.status(Kind.DISRUPTION_BUDGET, "default/loan").get("currentHealthy")
        )
        eventually(lambda: reason(plane, "owner-w-0").get("PodScheduled") == "Unschedulable")
        assert terminating(plane) == []
        uid = plane.store.get(Kind.POD, "default/loan-w-0")["metadata"]["uid"]
        with pytest.raises(RefusedError, match="disruption budget"):
            plane.store.evict("default/loan-w-0", uid)

        plane.store.patch(Kind.DISRUPTION_BUDGET, "default/loan", {"spec": {"minAvailable": 1}})
        assert eventually(lambda: terminating(plane)) == ["loan-w-1"]
        assert reason(plane, "loan-w-1")["DisruptionTarget"] == "EvictionByEvictionAPI"
        plane.tend_pods()
        eventually(lambda: plane.bound() == ["loan-w-0", "owner-w-0"])


def test_a_changed_config_map_takes_effect_and_the_freed_room_outlives_a_restart(
    plane, serve, tmp_path
):
    def data(text):
        return {"data": {"volcano-scheduler.conf": text.decode()}}

    def get(path):
        token = vcweb("token", "admin", "--data-dir", tmp_path / "data").stdout.strip()
        return server.request("GET", f"/api/v1/{path}", token).json()

    a_loan(plane)
    plane.add(Kind.CONFIG_MAP.document("default/conf", **data(conf())))
    flags = ["--scheduler-configmap", "default/conf"]
    with serve(flags=flags) as server:
        plane.store.patch(Kind.CONFIG_MAP, "default/conf", data(conf("allocate, reclame")))
        assert "did you mean reclaim" in eventually(lambda: get("cluster/")["warnings"])[0]
        assert terminating(plane) == []
        plane.store.patch(Kind.CONFIG_MAP, "default/conf", data(conf(RECLAIM)))
        assert eventually(lambda: get("evictions/")["results"])[0]["for_group"] == "default/owner"
        assert reason(plane, "loan-w-1")["DisruptionTarget"] == "PreemptionByScheduler"

    plane.tend_pods()
    plane.add(queue("c", priority=9), gang("rival", queue="c", reserves=None, gpu=1))
    plane.store.patch(Kind.CONFIG_MAP, "default/conf", data(conf()))
    with serve(flags=flags):
        assert eventually(lambda: plane.bound()[1:]) == ["owner-w-0"]
        assert dig(plane.status(Kind.POD, "default/rival-w-0"), "nominatedNodeName") is None


def test_a_job_for_a_pool_at_zero_asks_for_nodes_and_starts_when_they_come(plane, serve, tmp_path):
    (file := tmp_path / "conf").write_bytes(conf(arguments={"enqueue": {"cluster-can-grow": True}}))
    plane.add(node("cpu"), job("train", task("w", 2, gpu=8)))
    with serve(flags=["--scheduler-conf", file]):
        eventually(lambda: len(plane.pod_conditions()) == 2)
        assert {each["reason"] for each in plane.pod_conditions().values()} == {"Unschedulable"}
        plane.add(nodes(2, gpu=8))
        eventually(lambda: len(plane.bound()) == 2)


def test_a_spent_budget_still_stops_its_queue_after_a_restart(plane, serve):
    spender = queue("a", notes=budget(then="stop", gpu=0.001))
    plane.add(node("n1", gpu=8), spender, gang("first", queue="a", gpu=4))

    def noted():
        notes = plane.store.get(Kind.QUEUE, "a")["metadata"]["annotations"]
        return json.loads(notes.get(SPENT_KEY, "{}"))

    with serve():
        eventually(lambda: noted().get("rate"))
    plane.add(gang("late", queue="a", gpu=1))
    with serve(data="another"):
        eventually(lambda: reason(plane, "late-w-0").get("PodScheduled") == "BudgetSpent")
