"""One malformed object gets a cause of its own, and stops no other."""

import pytest

from scheduler_core.objects.cards import REGISTER_KEY, SLICES_KEY
from scheduler_core.objects.kinds import Kind, read
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import dig
from tests.support import devices as d
from tests.support.bending import as_json, deep
from tests.support.builders import gang, members, node, nodes, pod, pod_group, queue, with_metadata
from tests.support.world import World

MANY_RESOURCES = {f"example.com/r{i}": 1 for i in range(20_000)}
OTHERS = {"schedulerName": "other"}


def in_queue(name):
    return gang("bad", queue=name, cpu=1)


@pytest.mark.parametrize(
    ("objects", "code", "said"),
    [
        (pod_group("bad", reserves={"cpu": "1e1.5"}), "Invalid", "spec.minResources.cpu: '1e1.5'"),
        (pod_group("bad", reserves={"cpu": "1e999999"}), "Invalid", "out of range"),
        (pod_group("bad", minimum="two"), "Invalid", "spec.minMember: expected `int`"),
        ([pod_group("bad"), members("bad", 1, memory="-1")], "Invalid", "negative"),
        ([pod_group("bad"), members("bad", 1, spec={"tolerations": 3})], "Invalid", "tolerations"),
        (gang("bad", 2, memory="7Ei", reserves=None), "NeverFits", "short of memory"),
        (pod_group("bad", 2**31 - 1), "NotEnoughPods", "0 of 2147483647"),
        (
            pod_group("bad", reserves=MANY_RESOURCES),
            "Invalid",
            "20,000 resources; name 256 at most",
        ),
        (in_queue("missing"), "QueueInvalid", "Queue missing does not exist"),
        (in_queue("root"), "QueueInvalid", "has queues below it"),
        ([queue("q", capability={"cpu": "1K"}), in_queue("q")], "QueueInvalid", "capability.cpu"),
        ([queue("q", parent="gone"), in_queue("q")], "QueueInvalid", "parent gone"),
        (
            [queue("q", parent="r"), queue("r", parent="q"), in_queue("q")],
            "QueueInvalid",
            "ancestor",
        ),
        (
            [queue("q"), queue("r", parent="q"), in_queue("q")],
            "QueueInvalid",
            "has queues below it",
        ),
    ],
)
def test_it_waits_with_a_cause_while_others_run(objects, code, said):
    world = World(node("n1"), objects, gang("good", cpu=1))
    assert world.running == {"good": 1}
    assert world.cause("bad").code == code
    assert said in world.cause("bad").message


def test_an_unreadable_node_is_left_out_with_a_warning():
    world = World(node("a", cpu="lots"), node("b"), gang("g", cpu=1))
    assert world.nodes_of("g") == {"b": 1}
    assert world.report.warnings[0].startswith("Node a cannot be read")


def test_repairing_a_queue_lets_its_groups_start():
    world = World(node("n1"), queue("q", capability={"cpu": "1K"}), in_queue("q"))
    assert world.patch(Kind.QUEUE, "q", spec={"capability": {"cpu": "1k"}}).running == {"bad": 1}


def test_a_pod_may_come_before_its_group_and_its_node():
    world = World(
        pod("early", "g", cpu=1), pod("resident", on="n1", cpu=63, spec={"schedulerName": "other"})
    )
    assert "PodGroup g does not exist" in world.report.private_warnings[0]
    world.add(pod_group("g"), gang("late", cpu=1, age=-1), node("n1"))
    assert (world.running, world.report.warnings) == ({"g": 1}, [])


def test_depth_in_a_field_that_is_not_read_changes_nothing():
    plain = pod("p", on="n1", gpu=2, annotations={"note": '{"[": "\\"]}'})
    nested = with_metadata(plain, managedFields=[{"fieldsV1": deep(2000)}])
    assert read(Kind.POD, as_json(nested)) == read(Kind.POD, plain)


@pytest.mark.parametrize("kind", [Kind.JOB, Kind.QUEUE, Kind.CRON_JOB, Kind.JOB_TEMPLATE])
@pytest.mark.parametrize("levels", [150, 2000])
def test_depth_in_a_spec_makes_it_invalid(kind, levels):
    record = read(kind, as_json(kind.document("default/x", spec={"extra": deep(levels)})))
    assert record.problem == "spec: values are nested over 100 deep; flatten them"


def test_a_nested_note_of_recent_use_is_no_note():
    nested = '{"x":' * 2000 + "1" + "}" * 2000
    assert read(Kind.QUEUE, queue("q", notes={"vcweb/recent-use": nested})).problem == ""


def test_a_pod_that_cannot_be_read_still_takes_its_room():
    status = {"conditions": [{"type": "Odd", "lastTransitionTime": "0000-01-01T00:00:00Z"}]}
    world = World(node("n1", gpu=8), pod("odd", on="n1", gpu=6, spec=OTHERS))
    world.patch(Kind.POD, "default/odd", status=status)
    assert world.state.pods["default/odd"].problem
    assert world.add(gang("large", gpu=4), gang("small", gpu=2)).running == {"small": 1}


@pytest.mark.parametrize(
    ("given", "written"), [("9999-12-31T23:59:59-10:00", "9000"), ("0001-01-01T00:00:00Z", "2027")]
)
def test_a_time_at_the_calendars_end_is_written_back_as_a_valid_one(given, written):
    status = {"conditions": [{"type": "Other", "status": "True", "lastTransitionTime": given}]}
    world = World(node("n1"), pod_group("g") | {"status": status}, members("g", 1, cpu=1))
    assert world.running == {"g": 1}
    assert world.status("g")["conditions"][0]["lastTransitionTime"][:5] == f"{written}-"


@pytest.mark.parametrize("on", [None, "n1"])
def test_pods_whose_pod_group_is_deleted_stay_charged_to_their_queue(on):
    world = World(
        nodes(2, gpu=8), queue("q", capability={"gpu": 8}), gang("g", queue="q", on=on, gpu=8)
    )
    world.delete(Kind.POD_GROUP, "default/g").add(gang("next", queue="q", gpu=8))
    assert world.running == world.restart().running == {"g": 1}
    assert world.queue("q").allocated == {GPU: 8}
    assert world.finish("g").running == {"next": 1}


@pytest.mark.parametrize("spec", [OTHERS, {}])
@pytest.mark.parametrize(("pods", "gpus"), [(1, "1000000"), (1, "1e30"), (50, "8")])
def test_pods_that_name_a_node_use_no_more_of_the_budget_than_it_has(spec, pods, gpus):
    absurd = [pod(f"p{i}", on="n1", gpu=gpus, spec=spec) for i in range(pods)]
    world = World(absurd, nodes(2, gpu=8), queue("q")).add(gang("good", queue="q", gpu=8))
    assert (world.running.get("good"), world.report.overcommit.used[GPU]) == (1, 16)
    assert world.queue("default").allocated.get(GPU, 0) == (0 if spec else 8 * pods)


def test_a_pod_on_a_node_that_has_lost_its_devices_stays_charged_in_full():
    world = World(nodes(2, gpu=8), gang("g", on="n1", gpu=8))
    world.patch(Kind.NODE, "n1", status={"allocatable": {GPU: "0"}})
    assert world.restart().queue("default").allocated == {GPU: 8}


def test_an_owners_uid_that_is_no_name_gives_a_group_whose_name_is_one():
    owner = {"kind": "Thing", "name": "t", "uid": "../../a/b", "controller": True}
    world = World(node("n1"), with_metadata(pod("p", cpu=1), ownerReferences=[owner]))
    (name,) = (dig(each, "metadata", "name") for each in world.cluster.items(Kind.POD_GROUP))
    assert (name.removeprefix("podgroup-").isalnum(), world.running) == (True, {name: 1})


def test_resources_that_no_node_has_do_not_pile_up_in_a_queues_figures():
    made_up = [pod_group(f"g{i}", reserves={f"example.com/r{i}": 1}) for i in range(100)]
    assert len(World(node("n1"), made_up).queue("default").pending) == 16


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        ("ResourceSlice", "allNodes"),
        ("DeviceClass", "selectors"),
        ("ResourceClaimTemplate", "spec"),
        ("ResourceClaim", "devices"),
    ],
)
def test_an_unreadable_part_of_dra_holds_up_only_the_pods_that_need_it(kind, field):
    odd = [
        d.resource_slice("n1", driver="odd"),
        d.device_class("odd", "device.driver == 'odd'"),
        d.template("odd", gpu=d.asking(of="odd")),
        d.claim("shared", gpu=d.asking(of="odd")),
    ]
    odd = [
        each | {"spec": each["spec"] | {field: 7}} if each["kind"] == kind else each for each in odd
    ]
    gangs = d.claim_gang("good"), d.claim_gang("bad", 1, "odd", shared=["shared"])
    world = World(d.device_node("n1"), d.device_class(), d.template(), odd, *gangs)
    assert world.running == {"good": 1}
    assert "got `int`" in " ".join([world.cause("bad").message, *world.report.warnings])


@pytest.mark.parametrize("key", [REGISTER_KEY, SLICES_KEY])
def test_a_garbled_vgpu_annotation_costs_only_the_cards_of_its_own_node(key):
    world = World(d.card_node("odd"), d.card_node("n1"), conf=d.sharing())
    world.add(pod("p", on="odd", spec=OTHERS, **d.slices(100)))
    garbled = (Kind.NODE, "odd") if key == REGISTER_KEY else (Kind.POD, "default/p")
    world.patch(*garbled, metadata={"annotations": {key: "one,two"}})
    world.add(gang("shares", 2, minimum=1, **d.slices()), gang("plain", 2, cpu=40))
    assert (world.nodes_of("shares"), world.running["plain"]) == ({"n1": 1}, 2)


def test_a_pod_with_two_claims_of_one_name_is_invalid():
    twice = d.claim_gang("twice", 1, "one", shared=["one"])
    devices = d.device_node("n1", 4), d.device_class(), d.template(), d.claim("one")
    world = World(*devices, twice, d.claim_gang("good"))
    assert (world.running, world.cause("twice").code) == ({"good": 1}, "Invalid")
