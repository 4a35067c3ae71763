import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.storage import SELECTED_NODE_KEY
from scheduler_core.objects.wire import dig
from scheduler_core.simulation import cluster as simulated
from tests.support.builders import conf, gang, job, node, nodes, pod, pod_group, task, with_metadata
from tests.support.jobs import JobWorld
from tests.support.storage import (
    attach_limit,
    attached,
    capacities,
    claim,
    local_disks,
    storage_class,
    using,
    volume,
)
from tests.support.world import World


def switched_off(name):
    return conf(predicates={"arguments": {f"predicate.{name}Enable": False}})


def selected(world, name):
    notes = world.cluster.get(Kind.CLAIM, f"default/{name}")["metadata"].get("annotations", {})
    return notes.get(SELECTED_NODE_KEY)


def each_with_a_claim(*sizes):
    pods = [pod(f"g-{i}", "g", spec=using(f"c{i}"), cpu=1) for i in range(len(sizes))]
    return [pod_group("g", len(sizes)), pods, [claim(f"c{i}", s) for i, s in enumerate(sizes)]]


@pytest.fixture
def provision(monkeypatch):
    """Nothing is provisioned until this is called."""
    tend = simulated.tend_storage
    monkeypatch.setattr(simulated, "tend_storage", lambda *_: None)

    def now(world):
        monkeypatch.undo()
        for each in world.cluster.items(Kind.CLAIM):
            tend(world.cluster, Kind.CLAIM, each)
        return world.settle()

    return now


@pytest.mark.parametrize(
    ("disk", "switch"),
    [
        (volume("v", on="n2"), "VolumeBinding"),
        (volume("v", labels={"topology.kubernetes.io/zone": "y__z"}), "VolumeZone"),
    ],
)
def test_a_pod_goes_where_its_bound_volume_is_unless_that_is_switched_off(disk, switch):
    cluster = [
        node(n, labels={"topology.kubernetes.io/zone": z}) for n, z in [("n1", "x"), ("n2", "y")]
    ]
    objects = cluster, disk, claim("c", volumeName="v"), gang("g", spec=using("c"))
    assert World(*objects).nodes_of("g") == {"n2": 1}
    assert World(*objects, conf=switched_off(switch)).nodes_of("g") == {"n1": 1}


@pytest.mark.parametrize(
    ("objects", "spec", "said"),
    [
        ([], using("c"), "claim c, which does not exist"),
        ([], {"volumes": [{"name": "tmp", "ephemeral": {}}]}, "claim g-w-0-tmp, which does not"),
        ([claim("c", storageClassName="at-once")], using("c"), "claim c, which is not bound"),
        (
            [claim("c", volumeName="v") | {"status": {"phase": "Lost"}}],
            using("c"),
            "lost its volume",
        ),
        ([claim("c", size="1 GB")], using("c"), "cannot be read: spec.resources.requests.storage"),
    ],
)
def test_a_claim_that_cannot_be_used_is_named_and_reserves_nothing(objects, spec, said):
    world = World(node("n1"), objects, gang("g", spec=spec, cpu=1))
    assert (world.running, world.cause("g").code) == ({}, "AwaitingVolumes")
    assert said in world.cause("g").message
    assert world.report.overcommit.inqueue == {}


def test_a_pod_starts_when_its_missing_claim_comes():
    world = World(node("n1"), storage_class(), gang("g", spec=using("c"), cpu=1))
    assert world.add(claim("c")).running == {"g": 1}


def test_a_gang_keeps_its_room_and_is_bound_only_after_its_claims(provision):
    cluster = node("a", labels={"zone": "x"}, cpu=2), node("b", labels={"zone": "y"}, cpu=2)
    world = World(*cluster, storage_class(zones=["y"]), each_with_a_claim("1Gi", "1Gi"))
    assert (world.running, world.cause("g").code) == ({}, "AwaitingVolumes")
    assert [selected(world, "c0"), selected(world, "c1")] == ["b", "b"]
    assert world.add(gang("other", 4, minimum=1, cpu=1)).restart().nodes_of("other") == {"a": 2}
    assert provision(world).nodes_of("g") == {"b": 2}


def test_a_gang_that_does_not_fit_has_no_volume_made(provision):
    world = World(node("n1", cpu=1), storage_class(), each_with_a_claim("1Gi", "1Gi"))
    assert [selected(world, "c0"), selected(world, "c1")] == [None, None]


def test_a_provisioner_that_gives_the_node_back_is_offered_another(provision):
    world = World(nodes(2), storage_class(), each_with_a_claim("1Gi"))
    world.patch(Kind.NODE, "n1", spec={"unschedulable": True})
    world.patch(Kind.CLAIM, "default/c0", metadata={"annotations": {SELECTED_NODE_KEY: None}})
    assert selected(world, "c0") == "n2"


def test_after_ten_minutes_without_its_volume_a_gang_has_to_win_its_room_again(provision):
    world = World(node("n1", cpu=1), storage_class(), each_with_a_claim("1Gi"))
    assert world.add(gang("older", age=9, reserves=None, cpu=1)).wait(599).running == {}
    assert world.wait(2).running == {"older": 1}


def test_each_pod_gets_the_smallest_local_disk_that_will_do_and_none_is_given_twice():
    disks = [volume("big", "n2", "9Gi"), volume("fair", "n2", "2Gi"), volume("far", "n3", "2Gi")]
    tiny = volume("tiny", "n1", "1Mi")
    cluster = nodes(3), local_disks(), tiny, disks
    world = World(*cluster, each_with_a_claim("2Gi", "2Gi", "2Gi"))
    assert world.nodes_of("g") == {"n2": 2, "n3": 1}
    world = World(*cluster, each_with_a_claim("2Gi"))
    assert dig(world.cluster.get(Kind.CLAIM, "default/c0"), "spec", "volumeName") == "fair"
    world = World(*cluster, each_with_a_claim(*["2Gi"] * 4))
    assert (world.running, world.cause("g").code) == ({}, "NeverFits")


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("ReadWriteOnce", {"b": 2}), ("ReadWriteMany", {"a": 1, "b": 1}), ("ReadWriteOncePod", {})],
)
def test_pods_that_share_a_new_claim_go_where_its_access_mode_lets_them(mode, expected):
    cluster = (
        node("a", cpu=1, memory="1Gi"),
        node("b", cpu=2),
        storage_class(),
        claim("c", mode=mode),
    )
    packs = conf(without=["nodeorder"])
    world = World(*cluster, gang("g", 2, spec=using("c"), cpu=1), conf=packs)
    assert world.nodes_of("g") == expected


def test_a_job_with_volumes_runs():
    volumes = [{"mountPath": "/data", "volumeClaim": claim("", mode="ReadWriteMany")["spec"]}]
    world = JobWorld(
        nodes(2, cpu=1), storage_class(), job("j", task("w", 2, cpu=1), volumes=volumes)
    )
    assert world.tasks() == {"w": 2}


def test_a_volume_that_an_earlier_claim_released_does_not_stall_one_of_the_same_name():
    released = volume("old", on="n1") | {"status": {"phase": "Released"}}
    released["spec"]["claimRef"] = {"namespace": "default", "name": "c", "uid": "earlier"}
    world = World(nodes(2), local_disks(), released, volume("new", on="n2"), claim("c"))
    assert world.add(gang("g", spec=using("c"))).nodes_of("g") == {"n2": 1}


def test_a_pod_waits_until_its_ephemeral_claim_is_its_own():
    def made_for(uid):
        return with_metadata(claim("g-w-0-tmp"), ownerReferences=[Kind.POD.owner("g-w-0", uid)])

    scratch = gang("g", spec={"volumes": [{"name": "tmp", "ephemeral": {}}]})
    world = World(node("n1"), storage_class(), made_for("earlier"), scratch)
    assert (world.running, world.cause("g").verdict) == ({}, "wait")
    uid = world.pods("g")[0]["metadata"]["uid"]
    assert world.delete(Kind.CLAIM, "default/g-w-0-tmp").add(made_for(uid)).running == {"g": 1}


@pytest.mark.parametrize(
    "on_nodes", ["topology.kubernetes.io", "failure-domain.beta.kubernetes.io"]
)
def test_a_volumes_old_zone_label_binds_whichever_label_the_nodes_have(on_nodes):
    cluster = [node(n, labels={f"{on_nodes}/zone": z}) for n, z in [("n1", "x"), ("n2", "y")]]
    disk = volume("v", labels={"failure-domain.beta.kubernetes.io/zone": "y"})
    world = World(cluster, disk, claim("c", volumeName="v"), gang("g", spec=using("c")))
    assert world.nodes_of("g") == {"n2": 1}


def test_a_node_takes_no_more_volumes_than_its_driver_can_attach():
    theirs = pod("theirs", on="n1", spec=using("a") | {"schedulerName": "other"})
    objects = node("n1"), attach_limit("n1", 2), [attached(name) for name in "abc"], theirs
    gangs = gang("first", spec=using("b"), age=9), gang("second", spec=using("c"))
    world = World(*objects, *gangs)
    assert world.running == {"first": 1}
    assert (
        "1 at the limit for attached volumes of disks.example.com" in world.cause("second").detail
    )
    assert world.add(gang("sharing", 3, spec=using("a", "b"))).running["sharing"] == 3
    assert "second" in world.delete(Kind.CSI_NODE, "n1").running
    assert len(World(*objects, *gangs, conf=switched_off("NodeVolumeLimits")).running) == 2


def test_volumes_that_are_yet_to_be_made_count_against_the_limit_which_may_come_late():
    world = World(nodes(2), storage_class()).add(attach_limit("n1", 1), attach_limit("n2", 2))
    assert world.add(each_with_a_claim(*["1Gi"] * 3)).nodes_of("g") == {"n1": 1, "n2": 2}


def test_a_volume_is_made_only_where_its_driver_has_the_capacity():
    cluster = nodes(3), storage_class(), capacities(n1="5Gi", n2="50Gi")
    assert World(*cluster, each_with_a_claim("10Gi")).nodes_of("g") == {"n2": 1}
    world = World(*cluster, each_with_a_claim("1Ti"))
    assert world.cause("g").rejections == {"without the storage capacity for its claim": 3}
    assert world.patch(Kind.STORAGE_CAPACITY, "default/n1", capacity="2Ti").nodes_of("g") == {
        "n1": 1
    }
