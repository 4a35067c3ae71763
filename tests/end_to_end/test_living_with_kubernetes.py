"""Beside kube-scheduler, storage drivers, autoscalers and kubectl, on a real kube-apiserver."""

import json
from collections import Counter

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.node_groups import LIMITS_KEY, NODE_GROUP_KEY
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.storage import SELECTED_NODE_KEY
from scheduler_core.objects.wire import REQUIRED, dig
from tests.support.builders import conf, gang, node, nodes, pod, queue, taint, with_metadata
from tests.support.processes import eventually
from tests.support.storage import (
    attach_limit,
    attached,
    bound,
    capacities,
    claim,
    storage_class,
    using,
    volume,
)


def node_of(plane, name):
    return dig(plane.store.get(Kind.POD, f"default/{name}"), "spec", "nodeName")


def outcome(plane, name):
    """The pod's node, or why it has none."""
    return eventually(lambda: node_of(plane, name) or dig(plane.pod_conditions(), name, "message"))


def test_the_room_that_kube_scheduler_cleared_is_left_to_its_pod(plane, serve):
    plane.add(node("n1", gpu=8), pod("theirs", gpu=8, spec={"schedulerName": "default-scheduler"}))
    plane.store.patch(
        Kind.POD, "default/theirs", {"status": {"nominatedNodeName": "n1"}}, status=True
    )
    plane.add(gang("g", gpu=4))
    with serve():
        assert "lack the room" in outcome(plane, "g-w-0")
        plane.remove(Kind.POD, "default/theirs")
        eventually(lambda: plane.bound() == ["g-w-0"])


def test_a_released_volume_stalls_no_claim_and_storage_capacity_picks_the_node(plane, serve):
    released = volume("old", on="n1")
    released["spec"]["claimRef"] = {"namespace": "default", "name": "c", "uid": "earlier"}
    plane.add(nodes(3), storage_class(), capacities(n1="1Mi", n3="1Ti"), released, claim("c"))
    plane.add(gang("g", spec=using("c")))
    with serve():
        notes = eventually(
            lambda: dig(plane.store.get(Kind.CLAIM, "default/c"), "metadata", "annotations"), 20
        )
    assert notes[SELECTED_NODE_KEY] == "n3"


def test_ephemeral_claims_old_zone_labels_and_attach_limits_are_heeded(plane, serve):
    zone = "failure-domain.beta.kubernetes.io/zone"
    plane.add(node("n1", labels={zone: "x"}), node("n2", labels={zone: "y"}))
    plane.add(volume("zonal", labels={zone: "y"}), bound(claim("z", volumeName="zonal")))
    plane.add(attach_limit("n1", 0), attach_limit("n2", 1), attached("a"), attached("b"))
    earlier = [Kind.POD.owner("scratch-w-0", "earlier")]
    plane.add(
        volume("v"),
        with_metadata(bound(claim("scratch-w-0-tmp", volumeName="v")), ownerReferences=earlier),
    )
    ephemeral = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}
    plane.add(gang("scratch", spec={"volumes": [ephemeral]}), gang("zonal", spec=using("z")))
    plane.add(gang("two", spec=using("a", "b")))
    with serve():
        found = [outcome(plane, f"{name}-w-0") for name in ("zonal", "scratch", "two")]
    assert found[0] == "n2"
    assert "was made for another pod" in found[1]
    assert "at the limit for attached volumes" in found[2]


def test_only_the_pods_that_more_nodes_would_start_read_unschedulable(plane, serve, tmp_path):
    (tmp_path / "conf").write_bytes(conf(nodegroup={}))
    affinity = {"nodeGroupAffinity": {REQUIRED: ["a"]}}
    limits = {LIMITS_KEY: json.dumps({"a": {GPU: 3}})}
    plane.add(
        node("n1", labels={NODE_GROUP_KEY: "a"}), queue("limited", notes=limits, affinity=affinity)
    )
    plane.add(queue("capped", capability={"gpu": 2}, affinity=affinity))
    plane.add([gang(f"c{i}", queue="capped", gpu=1) for i in range(20)])
    plane.add(gang("l", 20, minimum=1, queue="limited", gpu=1))
    with serve(flags=["--scheduler-conf", tmp_path / "conf"]):
        eventually(lambda: len(plane.pod_conditions()) == 40)
    asking = (name for name, c in plane.pod_conditions().items() if c["reason"] == "Unschedulable")
    assert Counter(name[0] for name in asking) == {"c": 2, "l": 3}


def test_kubectl_users_find_the_reason_among_a_pods_events(plane, serve):
    vgpu = pod("init", **{"volcano.sh/vgpu-number": 1})["spec"]["containers"][0] | {"name": "init"}
    plane.add(node("n1", taints=[taint("gpu", value="only")], **{"volcano.sh/vgpu-number": 9}))
    plane.add(gang("g", cpu=1), gang("shared", spec={"initContainers": [vgpu]}))

    def told(reason, name):
        return [e["message"] for e in plane.events(reason) if e["involvedObject"]["name"] == name]

    with serve():
        (said,) = eventually(lambda: told("FailedScheduling", "g-w-0"), 20)
        assert "with the taint gpu=only" in said
        plane.store.patch(Kind.NODE, "n1", {"spec": {"taints": None}})
        assert eventually(lambda: told("Scheduled", "g-w-0")) == [
            "Successfully assigned default/g-w-0 to n1"
        ]
        assert "a vGPU slice in an init container" in outcome(plane, "shared-w-0")
        assert told("FailedScheduling", "g-w-0") == [said]
