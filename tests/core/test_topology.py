"""Where a gang with a network topology goes, and what it is told while it waits."""

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.topology import MODE_KEY, TIER_KEY
from scheduler_core.reporting.report import Code, DomainRoom
from scheduler_core.simulation.workloads import expand
from tests.support.builders import (
    HOUR,
    NOW,
    apart,
    conf,
    gang,
    job,
    members,
    node,
    pod,
    pod_group,
    priority_class,
    queue,
    selecting,
    task,
    workload,
)
from tests.support.gpu_models import by_model
from tests.support.jobs import JobWorld
from tests.support.network import (
    ONE_BLOCK,
    ONE_RACK,
    SOFT,
    block,
    discovery,
    hyper_node,
    rack_nodes,
    rack_of,
    racks,
    racks_of,
    running,
)
from tests.support.world import World

UNBOUNDED = conf(without=["overcommit"])
PREEMPT = conf("allocate, preempt, backfill", without=["overcommit"])
PATIENT = conf(without=["overcommit"], arguments={"allocate": {"topology-patience": "10m"}})
CLASSES = [priority_class(str(value), value) for value in (1, 2, 50, 100)]


def whole_nodes(name, pods, topology=None, **options):
    return gang(name, pods, gpu=8, **options, **({"networkTopology": topology} if topology else {}))


def busy(*on, name="busy", **options):
    return whole_nodes(name, len(on), on=list(on), **options)


# Choosing a domain.


def test_a_hard_gang_waits_for_one_rack_and_is_told_how_close_each_is():
    world = World(
        racks(a=3, b=3, c=2),
        block("x", "a", "b", "c"),
        busy("a-0"),
        busy("b-0", "b-1", "c-0", "c-1", name="long"),
        whole_nodes("g", 3, ONE_RACK),
        conf=UNBOUNDED,
    )
    cause = world.cause("g")
    assert cause.code is Code.NO_DOMAIN
    assert cause.message == (
        "Needs 3 pods of 8 GPUs in one rack, and none has the room. The closest of 3 racks is a, "
        "with room for 2 (3 when empty); b has room for 1 and c for 0. For its next pod, the nodes "
        "there are: 3 short of GPUs. Room is held in a, where 1 node is busy. It could start now "
        "in the block x, across 2 racks."
    )
    assert cause.domains.closest[0] == DomainRoom("a", 2, 3)
    assert (cause.domains.held_in, cause.domains.fits_now_in) == ("a", "x")
    assert racks_of(world.finish("busy"), "g") == {"a": 3}


def test_so_is_one_that_only_blocked_reservations_keep_from_admission():
    blocked = whole_nodes("older", 2, ONE_RACK, age=60)
    world = World(racks(a=2, b=2), busy("a-0", "b-0"), blocked, whole_nodes("g", 2, ONE_RACK))
    assert (world.phases("g"), world.cause("g").code) == (["Pending"], Code.NO_DOMAIN)
    assert world.cause("g").rejections == {"short of GPUs": 2}


def test_a_gang_that_lacks_the_room_anywhere_is_not_told_of_racks():
    world = World(racks(a=2), busy("a-0"), whole_nodes("g", 2, ONE_RACK, phase="Inqueue"))
    assert world.cause("g").code is Code.NODE_FIT


def test_it_takes_the_lowest_tier_and_there_the_tightest_domain():
    world = World(racks(a=4, b=3, c=2), block("x", *"abc"), whole_nodes("g", 3, ONE_BLOCK))
    assert racks_of(world, "g") == {"b": 3}
    report = world.group("g").topology
    assert (report.limit, report.domain.name, report.ideal, report.is_ideal) == (
        ("one block", "b", "rack", True)
    )


def test_of_two_blocks_it_takes_the_one_where_it_needs_fewer_racks():
    world = World(
        racks(a=2, b=2, c=2, d=4, e=4),
        block("x", *"abc"),
        block("y", *"de"),
        whole_nodes("g", 6, ONE_BLOCK),
    )
    assert racks_of(world, "g") == {"d": 4, "e": 2}


def test_of_two_like_racks_it_takes_the_one_in_the_fuller_block():
    world = World(
        racks(a=2, b=3, c=2), block("x", *"ab"), block("y", "c"), whole_nodes("g", 2, ONE_RACK)
    )
    assert racks_of(world, "g") == {"c": 2}


def test_it_fills_the_roomiest_rack_then_the_tightest_for_the_rest_in_order_of_rank():
    world = World(
        racks(a=3, b=2, c=1, d=4),
        block("x", *"abcd"),
        gang("g", 12, gpu=4, networkTopology=ONE_BLOCK),
    )
    assert "".join(map(rack_of, running(world, "g"))) == "d" * 8 + "b" * 4


def test_the_completion_index_is_the_rank():
    index = "batch.kubernetes.io/job-completion-index"
    pods = [pod(f"g-{n}", "g", gpu=8, labels={index: str(2 - i)}) for i, n in enumerate("xyz")]
    world = World(racks(a=2, b=1), pod_group("g", 3, networkTopology=SOFT), pods)
    assert "".join(map(rack_of, running(world, "g"))) == "baa"


def test_a_soft_gang_takes_a_whole_rack_if_there_is_one_and_otherwise_spills():
    world = World(racks(a=2, b=2, c=2), busy("a-1", "b-1"), whole_nodes("first", 2, SOFT))
    world.add(whole_nodes("second", 2, SOFT | {"highestTierAllowed": 1}))
    assert (racks_of(world, "first"), racks_of(world, "second")) == ({"c": 2}, {"a": 1, "b": 1})
    assert not world.group("second").topology.is_ideal


@pytest.mark.parametrize("topology", [SOFT, {"mode": "hard"}, {}])
def test_without_a_limit_a_gang_starts_where_there_are_no_domains(topology):
    world = World(rack_nodes(a=1, b=1), gang("g", 2, gpu=8, networkTopology=topology))
    assert world.running == {"g": 2}


def test_a_launcher_goes_where_its_workers_do():
    world = JobWorld(
        racks(a=1, b=3, c=2),
        block("x", *"abc"),
        job("j", task("a", cpu=1), task("w", 5, gpu=8), networkTopology=ONE_BLOCK),
    )
    assert set(racks_of(world, "j")) == {"b", "c"}


def test_counts_only_rule_domains_out_for_pods_that_keep_apart():
    spec = apart(selecting(group="g"))
    world = World(racks(a=1, b=3), gang("g", 2, gpu=1, spec=spec, networkTopology=ONE_RACK))
    assert racks_of(world, "g") == {"b": 2}


def test_room_is_one_pod_a_node_for_those_and_the_cause_names_the_rule():
    spec = apart(selecting(group="g"))
    world = World(racks(a=2, b=2), gang("g", 3, cpu=1, spec=spec, networkTopology=ONE_RACK))
    assert world.cause("g").detail.startswith(
        "The largest rack, a, could hold 2 pods. For its next pod, the nodes there are: 2 barred by"
    )


def test_a_soft_gang_takes_the_gpu_model_on_which_it_is_closest():
    models = {"a-0": "h100", "b-0": "h100", "c-0": "l4", "c-1": "l4"}
    machines = [node(name, labels={"model": model}, gpu=8) for name, model in models.items()]
    network = [hyper_node(rack, 1, pattern=f"^{rack}-") for rack in "abc"]
    assert racks_of(World(machines, network, whole_nodes("g", 2, SOFT), conf=by_model()), "g") == {
        "c": 2
    }


def test_no_autoscaler_is_awaited_for_a_limit_that_names_no_tier():
    growing = conf(arguments={"enqueue": {"cluster-can-grow": True}})
    world = World(racks(a=2), whole_nodes("g", 1, {"highestTierName": "nope"}), conf=growing)
    assert (world.cause("g").code, world.cause("g").detail, world.group("g").inqueue) == (
        Code.NEVER_FITS,
        "",
        {},
    )


def test_one_is_awaited_where_the_labels_of_new_nodes_would_give_the_tier():
    growing = conf(arguments={"enqueue": {"cluster-can-grow": True}})
    world = World(discovery("rack"), whole_nodes("g", 1, {"highestTierName": "rack"}), conf=growing)
    assert world.cause("g").code is Code.AWAITING_NODES


def test_pods_without_requests_obey_the_limit_too():
    world = World(racks(a=1, b=1), gang("g", 4, networkTopology=ONE_RACK))
    assert racks_of(world, "g") == {"a": 4}


def test_a_job_counts_all_its_replicas_and_grows_only_in_its_rack():
    elastic = job("j", task("w", 5, gpu=8), minAvailable=2, networkTopology=ONE_RACK)
    world = JobWorld(racks(a=2, b=4, c=3), elastic)
    assert racks_of(world, "j") == {"b": 4}
    assert "in the rack b, beside its other pods" in world.job_group().cause.summary
    assert racks_of(world.add(node("b-4", gpu=8)), "j") == {"b": 5}


def test_later_stages_are_held_in_the_same_domain():
    tasks = task("a", gpu=8), task("b", 2, after=["a"], gpu=8)
    world = JobWorld(racks(a=2, b=3), job("j", *tasks, networkTopology=ONE_RACK))
    assert racks_of(world, "j") == {"b": 3}


@pytest.mark.parametrize("notes", [{TIER_KEY: " 1"}, {MODE_KEY: "Hard", TIER_KEY: "1"}])
def test_annotations_give_a_topology_to_an_automatic_group_or_one_without_the_field(notes):
    stateful = workload(Kind.STATEFUL_SET, "s", 2, minimum=2, gpu=8)
    stateful["spec"]["template"]["metadata"]["annotations"] |= notes
    world = World(racks(a=1, b=1, c=1), whole_nodes("g", 2, notes=notes))
    expand(world.cluster, Kind.STATEFUL_SET, world.cluster.create(Kind.STATEFUL_SET, stateful))
    causes = [group.cause.code for group in world.settle().report.groups.values()]
    assert causes == [Code.NEVER_FITS] * 2


@pytest.mark.parametrize(
    ("network", "topology", "said"),
    [
        (rack_nodes(a=4), ONE_RACK, "no HyperNode or node label gives any domain"),
        (racks(a=4), {"highestTierName": "rakc"}, "no tier has that name. The tiers are 1 (rack)."),
        (racks(a=4), {"highestTierAllowed": 0}, "no domain is so low"),
        (racks(a=2, b=1), ONE_RACK, "The largest rack, a, could hold 2 pods."),
        (
            [racks(a=4), hyper_node("x", 2, children=["a"], tier_name="rack")],
            {"highestTierName": "rack"},
            "several tiers have that name",
        ),
        (racks(a=4), ONE_RACK | {"highestTierName": "rack"}, "cannot be read: it gives both"),
    ],
)
def test_a_limit_that_cannot_be_met_reserves_and_holds_nothing(network, topology, said):
    world = World(network, whole_nodes("g", 3, topology))
    assert said in world.cause("g").message
    assert (world.running, world.group("g").inqueue, world.group("g").held_room) == ({}, {}, {})


def test_an_unreadable_tier_in_an_annotation_is_never_taken_for_no_limit():
    world = World(racks(a=2), pod("p", gpu=1, annotations={TIER_KEY: "rack"}))
    (group,) = world.report.groups.values()
    assert (group.placed, group.cause.code) == (0, Code.INVALID)


def test_the_cluster_is_a_domain_above_the_highest_tier():
    world = World(racks(a=1, b=1), whole_nodes("g", 2, {"highestTierAllowed": 2}))
    assert world.running == {"g": 2}


def test_the_plugin_packs_pods_without_a_topology_into_busy_domains():
    def rack_under(configuration):
        world = World(racks(a=2, b=2), busy("b-0", cpu=64), conf=configuration)
        return racks_of(world.add(gang("g", 2, cpu=8)), "g")

    aware = {"network-topology-aware": {"arguments": {"weight": 10}}}
    assert (rack_under(conf(**aware)), rack_under(conf())) == ({"b": 2}, {"a": 2})


# Patience.


def scattered():
    return [racks(a=2, b=2), busy("a-0"), busy("b-0", name="long"), whole_nodes("g", 2, SOFT)]


def test_a_patient_gang_waits_for_its_ideal_tier():
    world = World(scattered(), conf=PATIENT)
    cause = world.cause("g")
    assert (cause.code, cause.domains.until) == (Code.PATIENT, NOW + 600)
    assert racks_of(world.wait(599).finish("busy"), "g") == {"a": 2}


def test_it_spills_once_its_patience_is_up():
    world = World(scattered(), conf=PATIENT).wait(599)
    assert racks_of(world, "g") == {}
    assert racks_of(world.wait(1), "g") == {"a": 1, "b": 1}


def test_patience_counts_from_when_it_could_first_have_started():
    world = World(scattered(), busy("a-1", name="more"), conf=PATIENT).wait(HOUR).finish("more")
    assert world.cause("g").domains.until == NOW + HOUR + 600


def test_no_job_passes_a_patient_gang_in_a_fifo_queue():
    younger = gang("younger", gpu=1, age=-1, phase="Inqueue", reserves=None)
    world = World(scattered(), queue("default", dequeueStrategy="fifo"), younger, conf=PATIENT)
    assert [world.cause(name).code for name in ("g", "younger")] == [Code.PATIENT, Code.FIFO]


def test_a_patient_gang_evicts_nothing():
    actions = "allocate, preempt"
    patient = conf(actions, arguments={"allocate": {"topology-patience": "10m"}})
    *cluster, _ = scattered()
    world = World(
        cluster, CLASSES, whole_nodes("g", 2, SOFT, priorityClassName="100"), conf=patient
    )
    assert (world.evicted, world.cause("g").code) == ({}, Code.PATIENT)


# After the start.


def test_a_new_leader_ties_a_replacement_to_the_rack_of_the_pods_that_run():
    world = World(racks(a=3, b=3), busy("a-2"), whole_nodes("g", 3, ONE_RACK, on=["a-0", "a-1"]))
    assert "in the rack a, beside its other pods" in world.cause("g").summary
    assert racks_of(world.finish("busy"), "g") == {"a": 3}


def test_a_replacement_is_told_of_the_cordon_that_keeps_it_out():
    cordoned = node("a-1", gpu=8, cordoned=True)
    world = World(racks(a=1, b=2), cordoned, whole_nodes("g", 2, ONE_RACK, on=["a-0"]))
    assert "1 cordoned" in world.cause("g").detail


def after_losing_a_pod(**options):
    world = World(
        racks(a=2, b=1),
        CLASSES,
        whole_nodes("g", 2, ONE_RACK, on=["a-0", "a-1"]),
        whole_nodes("filler", 2, minimum=1, **options),
        conf=UNBOUNDED,
    )
    return world.delete(Kind.POD, "default/g-w-1")


def test_a_lost_pods_room_is_kept_for_its_replacement():
    world = after_losing_a_pod().wait(59)
    assert "has just lost a pod" in world.cause("filler").detail
    world.add(members("g", 1, "again", gpu=8))
    assert world.running == {"g": 2, "filler": 1}


def test_that_room_is_given_up_after_a_minute_or_to_a_higher_priority():
    assert after_losing_a_pod().wait(60).running == {"g": 1, "filler": 2}
    assert after_losing_a_pod(priorityClassName="1").running == {"g": 1, "filler": 2}


def test_edited_domains_evict_nothing_and_add_nothing():
    world = World(racks(a=3), whole_nodes("g", 2, ONE_RACK)).delete(Kind.HYPER_NODE, "a")
    assert world.group("g").topology.is_over_limit
    world.add(hyper_node("one", 1, nodes=["a-0", "a-2"]), members("g", 1, "more", gpu=8))
    assert world.running == {"g": 2}
    assert "no longer within its limit" in world.cause("g").summary
    assert "default/g are no longer within" in world.report.private_warnings[0]


# Gathering.


def gathering(**options):
    return World(
        racks(a=3, b=3),
        queue("qa"),
        queue("qb"),
        busy("a-0", queue="qa"),
        busy("b-0", "b-1", name="long", queue="qa", **options),
        whole_nodes("g", 3, ONE_RACK, queue="qb"),
        conf=UNBOUNDED,
    )


def test_a_hard_gang_holds_the_rack_that_lacks_the_least_and_leaves_the_others_open():
    world = gathering().add(whole_nodes("small", 3, minimum=1, queue="qa"))
    assert list(world.group("g").held_room) == ["a-0", "a-1", "a-2"]
    assert racks_of(world, "small") == {"b": 1}
    assert racks_of(world.finish("busy"), "g") == {"a": 3}


def test_it_holds_the_rack_that_frees_soonest_where_run_times_are_stated():
    world = gathering(spec={"activeDeadlineSeconds": HOUR})
    assert (world.cause("g").domains.held_in, world.group("g").estimate.at) == ("b", NOW + HOUR)


def test_its_hold_moves_only_to_a_rack_that_is_strictly_better():
    world = World(
        racks(a=3, b=3),
        queue("qa"),
        [busy(name, name=name, queue="qa") for name in ("a-0", "a-1", "b-0")],
        whole_nodes("g", 3, ONE_RACK),
        conf=UNBOUNDED,
    )
    assert world.cause("g").domains.held_in == "b"
    assert world.finish("a-0").cause("g").domains.held_in == "b"


# Eviction.


def test_eviction_clears_the_rack_whose_most_important_victim_is_the_least_important():
    world = World(
        racks(a=2, b=2),
        CLASSES,
        busy("a-0", name="least", priorityClassName="1"),
        busy("a-1", name="mid", priorityClassName="50"),
        busy("b-0", "b-1", name="low", minimum=1, priorityClassName="2"),
        whole_nodes("high", 2, ONE_RACK, priorityClassName="100"),
        conf=PREEMPT,
    )
    assert (racks_of(world, "high"), world.evicted) == ({"b": 2}, {"low": 2})


def test_the_cheapest_rack_is_found_among_more_than_are_compared():
    names = [f"r{i:02}" for i in range(20)]
    world = World(
        racks(**dict.fromkeys(names, 2)),
        CLASSES,
        [busy(f"{n}-0", f"{n}-1", name=n, priorityClassName="50") for n in names[:-1]],
        busy("r19-0", "r19-1", priorityClassName="1"),
        whole_nodes("high", 2, ONE_RACK, priorityClassName="100"),
        conf=PREEMPT,
    )
    assert world.evicted == {"busy": 2}


def test_a_soft_gang_never_evicts_just_to_reach_a_lower_tier():
    world = World(
        racks(a=2, b=2),
        CLASSES,
        [busy(name, name=name) for name in ("a-0", "a-1", "b-0")],
        whole_nodes("high", 2, SOFT, priorityClassName="100"),
        conf=PREEMPT,
    )
    assert (racks_of(world, "high"), world.evicted) == ({"b": 2}, {"b-0": 1})
