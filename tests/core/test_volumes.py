import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.storage import SELECTED_NODE_KEY
from scheduler_core.objects.wire import dig
from scheduler_core.simulation import cluster as simulated
from tests.support.builders import conf, gang, job, node, nodes, pod, pod_group, task
from tests.support.jobs import JobWorld
from tests.support.storage import claim, local_disks, storage_class, using, volume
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
