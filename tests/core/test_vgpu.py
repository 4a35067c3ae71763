"""Slices of cards, as Volcano's vGPU has them."""

import pytest

from scheduler_core.configuration import RECOMMENDED_CONFIGURATION, read_policy
from scheduler_core.errors import InputError, RefusedError
from scheduler_core.objects import cards as wire
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU, VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.wire import key_of
from scheduler_core.reporting.report import Code
from scheduler_core.simulation.devices import serve_slices
from tests.support.builders import (
    NOW,
    gang,
    job,
    members,
    node,
    pod,
    pod_group,
    priority_class,
    queue,
    task,
)
from tests.support.devices import A10, card_node, containers, sharing, slices, slices_of
from tests.support.invariants import CheckedCluster
from tests.support.world import World

EVICTING = "enqueue, allocate, preempt, reclaim, backfill"


def world(*objects, conf=None, of=World):
    return of(queue("default"), *objects, conf=conf or sharing())


def notebook(name, *asked, pods=1, annotations=None, **options):
    limits = {key: options.pop(key) for key in ("number", "cores", "percent") if key in options}
    return gang(name, pods, annotations=annotations, **slices(*asked, **limits), **options)


def given(w, group):
    return sorted(each for member in w.pods(group) for each in slices_of(member))


def cards_of(w, group):
    return [uuid for uuid, _, _ in given(w, group)]


def running_on(card, name, memory, cores=0, **options):
    notes = {wire.SLICES_KEY: f"{card},NVIDIA,{memory},{cores}:"}
    return notebook(name, memory, on=card.rpartition("-")[0], annotations=notes, **options)


class SilentPlugin(CheckedCluster):
    def _serve(self, pod):
        """It answers only when the test says so."""


class WithASilentPlugin(World):
    cluster_type = SilentPlugin

    def answer(self, key):
        serve_slices(self.cluster, self.cluster.get(Kind.POD, key))
        return self.settle()


def test_the_binding_tells_the_device_plugin_each_containers_slices():
    spec = containers({"cpu": 1}, slices(2000, number=2))
    w = world(card_node("n1", 2), pod_group("a"), pod("a", "a", spec=spec), of=WithASilentPlugin)
    notes = w.pods("a")[0]["metadata"]["annotations"]
    text = ";n1-0,NVIDIA,2000,0:n1-1,NVIDIA,2000,0:"
    moment = str(int(NOW))
    assert [notes[key] for key in wire.BIND_KEYS] == [
        text,
        text,
        "n1",
        moment,
        moment,
        "allocating",
    ]


def test_a_slice_must_fit_one_card_and_the_cause_gives_the_most_that_is_free():
    held = running_on("n1-0", "a", 16000), running_on("n1-1", "b", 17000)
    w = world(card_node("n1", 2), *held, notebook("c", 9000))
    assert w.running == {"a": 1, "b": 1}
    assert w.cause("c").code is Code.NODE_FIT
    assert "It needs 9,000 MiB on one card; the most free is 8,576, on n1." in w.cause("c").detail
    assert w.finish("a").running == {"b": 1, "c": 1}


@pytest.mark.parametrize(
    ("asked", "card", "fit"),
    [
        (slices(10000), {}, 2),
        (slices(100, cores=30), {}, 3),
        (slices(100), {"slots": 4}, 4),
        (slices(100, cores=100), {}, 1),
        (slices(), {}, 1),
        (slices(100, percent=33), {}, 3),
    ],
    ids=["memory", "cores", "slots", "all the cores", "no figure", "a percentage"],
)
def test_a_card_takes_slices_until_it_runs_out_of_something(asked, card, fit):
    w = world(card_node("n1", **card), gang("a", 6, minimum=1, **asked))
    assert w.running == {"a": fit}


def test_a_slice_of_all_the_cores_shares_its_card_with_none():
    w = world(card_node("n1"), running_on("n1-0", "a", 100), notebook("alone", 100, cores=100))
    assert "needs 1 card to itself" in w.cause("alone").detail
    w.finish("a").add(notebook("later", 100))
    assert w.running == {"alone": 1}


def test_a_percentage_is_of_each_cards_own_memory_rounded_down():
    w = world(card_node("n1", memory=[1001, 4000]), notebook("a", percent=50, number=2))
    assert given(w, "a") == [("n1-0", 500, 0), ("n1-1", 2000, 0)]


def test_containers_may_share_a_card_and_the_search_finds_the_one_way():
    spec = containers(slices(3000), slices(3000), slices(7000))
    both = card_node("n1", memory=[7000, 8000])
    w = world(both, pod_group("a"), pod("a", "a", spec=spec), conf=sharing(policy="binpack"))
    assert w.running == {"a": 1}


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ({"nvidia.com/use-gputype": "t4, h100"}, "t4-0"),
        ({"nvidia.com/nouse-gputype": "A10"}, "t4-0"),
        ({"nvidia.com/use-gputype": "a10", "nvidia.com/nouse-gputype": "a10"}, "a10-0"),
        ({"volcano.sh/vgpu-use-gpuuuid": "a10-1"}, "a10-1"),
        ({"volcano.sh/vgpu-nouse-gpuuuid": "a10-0,t4-0"}, "a10-1"),
    ],
)
def test_annotations_narrow_the_choice_of_card(notes, expected):
    cluster = card_node("a10", 2), card_node("t4", kind="Tesla T4")
    assert cards_of(world(*cluster, notebook("a", 100, annotations=notes)), "a") == [expected]


def test_an_unhealthy_card_is_neither_given_nor_counted():
    w = world(card_node("n1", 2, sick=[0]), notebook("a", 100))
    assert cards_of(w, "a") == ["n1-1"]
    assert w.report.totals.allocatable[GPU] == 1


def test_a_group_that_asks_to_be_spread_has_a_card_for_each_pod_and_later_ones_too():
    notes = {wire.SPREAD_KEY: "spread"}
    w = world(card_node("n1", 3), notebook("a", 100, pods=4, minimum=2, annotations=notes))
    assert cards_of(w, "a") == ["n1-0", "n1-1", "n1-2"]


@pytest.mark.parametrize(("policy", "expected"), [("binpack", "n1-1"), ("spread", "n1-2")])
def test_the_policy_chooses_among_cards(policy, expected):
    held = running_on("n1-0", "x", 1000), running_on("n1-1", "y", 9000)
    w = world(card_node("n1", 3), *held, notebook("a", 100), conf=sharing(policy=policy))
    assert cards_of(w, "a") == [expected]


@pytest.mark.parametrize(("policy", "expected"), [("binpack", "n2"), ("spread", "n1")])
def test_the_weight_takes_the_policy_to_the_choice_of_node(policy, expected):
    cluster = card_node("n1"), card_node("n2"), running_on("n2-0", "x", 9000)
    w = world(*cluster, notebook("a", 100), conf=sharing(policy=policy, weight=10))
    assert w.nodes_of("a") == {expected: 1}


def test_a_misspelt_policy_is_refused():
    with pytest.raises(InputError, match="SchedulePolicy is 'binpak'; write binpack or spread"):
        read_policy(sharing(policy="binpak"))


def test_the_recommended_score_leaves_gaps_that_the_usual_pods_can_use():
    """Best fit would put 20% into the gap of 50%, where none of the usual halves then fits."""
    cluster = card_node("n1", memory=[100] * 3), card_node("n2", memory=[100] * 2)
    halves = [running_on(card, f"h{i}", 50) for i, card in enumerate(["n2-0", "n2-1"] * 2)]
    held = running_on("n1-0", "x", 50), running_on("n1-1", "y", 30)
    w = world(*cluster, *halves, *held, notebook("a", 20), conf=RECOMMENDED_CONFIGURATION)
    assert cards_of(w, "a") == ["n1-1"]


def test_a_gang_gets_all_its_slices_or_none():
    w = world(card_node("n1", 2), running_on("n1-0", "x", 20000), notebook("a", 10000, pods=3))
    assert w.running == {"x": 1}
    assert w.add(notebook("b", 24000)).running == {"x": 1, "b": 1}


def test_every_slice_of_another_schedulers_pod_counts_in_either_form():
    notes = {wire.SLICES_KEY: "n1-0,NVIDIA,20000,0:;n1-1,NVIDIA,20000,0:"}
    spec = containers({}, slices(20000), slices(20000)) | {"schedulerName": "other"}
    w = world(
        card_node("n1", 2), pod("x", on="n1", spec=spec, annotations=notes), notebook("a", 5000)
    )
    assert "a" not in w.running


def test_a_garbled_annotation_closes_only_its_own_node_and_is_quoted():
    garbled = notebook("x", 100, on="n1", annotations={wire.SLICES_KEY: "n1-0,NVIDIA,lots"})
    broken = card_node("n2")
    broken["metadata"]["annotations"][wire.REGISTER_KEY] = "n2-0,ten"
    w = world(card_node("n1"), broken, card_node("n3"), garbled, notebook("a", 100))
    assert w.nodes_of("a") == {"n3": 1}
    assert any("'n1-0,NVIDIA,lots'" in each for each in w.report.private_warnings)
    assert any("Node n2 shares no cards" in e and "'n2-0,ten'" in e for e in w.report.warnings)


# The device plugin.


def test_a_node_is_sent_one_pod_at_a_time_and_the_others_room_is_held():
    w = world(card_node("n1"), notebook("a", 10000, pods=2), of=WithASilentPlugin)
    assert w.cluster.bound == ["default/a-w-0"]
    assert "b" not in w.add(notebook("b", 10000)).running
    assert w.answer("default/a-w-0").running == {"a": 2}


def test_the_next_pod_is_sent_once_the_unanswered_one_has_ended():
    w = world(card_node("n1"), notebook("a", 100), notebook("b", 100), of=WithASilentPlugin)
    assert w.running == {"a": 1}
    assert w.finish("a").running == {"b": 1}
    assert wire.PHASE_KEY not in w.pods("a")[0]["metadata"]["annotations"]


def test_after_a_minute_of_silence_the_node_gets_no_more_and_the_cause_says_why():
    w = world(card_node("n1"), notebook("a", 100), notebook("b", 100), of=WithASilentPlugin)
    w.wait(70)
    assert "1 with a vGPU device plugin that does not answer" in w.cause("b").detail
    assert any("Node n1 gets no more vGPU pods" in each for each in w.report.warnings)
    assert w.add(card_node("n2")).nodes_of("b") == {"n2": 1}
    assert w.answer("default/a-w-0").report.warnings == []


def test_what_an_unbound_pod_was_once_given_is_cleared_away_and_holds_nothing():
    stale = wire.bind_annotations([[wire.Slice("n1-0", A10, 0)]], "n1", NOW - 9)
    left = pod("left", annotations=stale, spec={"schedulerName": "other"}, **slices())
    w = world(card_node("n1"), left, notebook("a", A10))
    assert w.running == {"a": 1}
    assert not w.cluster.get(Kind.POD, "default/left")["metadata"]["annotations"]


def test_the_nodes_lock_is_taken_if_that_is_configured():
    w = world(card_node("n1"), notebook("a", 100), conf=sharing(lock=True), of=WithASilentPlugin)
    assert w.cluster.get(Kind.NODE, "n1")["metadata"]["annotations"][wire.LOCK_KEY]
    w.answer("default/a-w-0")
    assert wire.LOCK_KEY not in w.cluster.get(Kind.NODE, "n1")["metadata"]["annotations"]


def test_anothers_lock_is_respected_for_five_minutes():
    locked = card_node("n1")
    locked["metadata"]["annotations"][wire.LOCK_KEY] = to_timestamp(NOW - 280)
    w = world(locked, notebook("a", 100), conf=sharing(lock=True))
    assert w.running == {}
    assert w.wait(30).running == {"a": 1}


def test_a_refused_bind_gives_its_slice_back():
    class Refusing(CheckedCluster):
        def bind(self, key, *rest):
            if "bad" in key:
                raise RefusedError("a webhook says no")
            super().bind(key, *rest)

    class WithAWebhook(World):
        cluster_type = Refusing

    w = world(card_node("n1"), notebook("bad", A10, age=9), notebook("good", A10), of=WithAWebhook)
    assert w.wait(60).running == {"good": 1}


# Queues.


@pytest.mark.parametrize(
    ("asked", "gpus"),
    [
        (slices(A10 // 4), 0.25),
        (slices(A10 // 4, cores=60), 0.6),
        (slices(A10 // 3), 0.333),
        (slices(1), 0.001),
        (slices(percent=50, number=2), 1),
    ],
)
def test_a_slice_counts_as_the_larger_of_its_shares_of_the_card(asked, gpus):
    assert world(card_node("n1", 2), gang("a", **asked)).queue("default").allocated[GPU] == gpus


def test_the_narrower_keys_count_the_sum_over_slices():
    w = world(card_node("n1", 2), notebook("a", 4000, number=2, cores=10))
    shown = w.cluster.get(Kind.QUEUE, "default")["status"]["allocated"]
    assert [shown[key] for key in (VGPU_NUMBER, VGPU_MEMORY, VGPU_CORES)] == ["2", "8000", "20"]
    assert shown[GPU] == "324m"


@pytest.mark.parametrize("capability", [{"gpu": "500m"}, {VGPU_MEMORY: A10 // 2}, {VGPU_NUMBER: 2}])
def test_a_capability_binds_slices(capability):
    team = queue("team", capability=capability)
    w = world(card_node("n1"), team, notebook("a", percent=25, pods=4, minimum=1, queue="team"))
    assert w.running == {"a": 2}
    assert w.cause("a").code is Code.QUEUE_CAPABILITY


def test_whole_gpus_and_slices_draw_on_one_capability():
    team = queue("team", capability={"gpu": 2})
    wanted = (
        gang("whole", gpu=1, queue="team", age=9),
        notebook("a", A10 // 2, pods=4, minimum=1, queue="team"),
    )
    w = world(node("plain", gpu=4), card_node("n1", 4), team, *wanted)
    assert w.running == {"whole": 1, "a": 2}


def test_the_ceiling_is_tested_with_the_card_that_is_really_given():
    cluster = card_node("a-small", memory=10000), card_node("big", memory=80000)
    team = queue("team", capability={"gpu": "200m"})
    assert world(*cluster, team, notebook("a", 8000, queue="team")).nodes_of("a") == {"big": 1}
    w = world(*cluster, team, running_on("big-0", "x", 79000), notebook("a", 8000, queue="team"))
    assert (w.cause("a").code, w.cause("a").needed) == (Code.QUEUE_CAPABILITY, 0.8)


def test_only_card_fit_says_that_the_cluster_is_full():
    w = world(
        card_node("n1", memory=1000), notebook("a", 900, cores=10), notebook("b", 100, cores=90)
    )
    assert w.running == {"a": 1, "b": 1}
    assert w.queue("default").allocated[GPU] == 1.8


def test_queues_share_the_cards_by_weight():
    teams = [
        (queue(n, weight=k), notebook(n, percent=25, pods=20, minimum=1, queue=n))
        for n, k in (("a", 1), ("b", 3))
    ]
    assert world(card_node("n1", 2), *map(list, teams)).running == {"a": 2, "b": 6}


def test_a_slice_has_the_gpu_model_of_its_node():
    label = "nvidia.com/gpu.product"
    cluster = [card_node(name, labels={label: name}) for name in ("a10", "t4")]
    team = queue("team", capability={"gpu-model/a10": "250m"})
    wanted = notebook("a", percent=25, pods=9, minimum=1, queue="team")
    w = world(*cluster, team, wanted, conf=RECOMMENDED_CONFIGURATION)
    assert w.nodes_of("a") == {"a10": 1, "t4": 4}
    assert w.queue("team").allocated["gpu-model/t4"] == 1


def test_a_job_reserves_its_slices_before_it_has_pods():
    team = queue("team", capability={"gpu": 1})
    w = world(card_node("n1", 4), team, job("a", task("w", 3, **slices(percent=50)), queue="team"))
    (group,) = w.report.groups.values()
    assert (group.pods, group.min_resources[GPU]) == (0, 1.5)
    assert group.cause.code is Code.QUEUE_CAPABILITY


def test_a_restarted_scheduler_finds_the_same_slices():
    w = world(card_node("n1", 2), notebook("a", 15000, pods=2)).restart()
    assert w.add(notebook("b", 15000)).running == {"a": 2}


def test_usage_counts_the_fraction_also_after_the_pod_has_finished():
    w = world(card_node("n1"), notebook("a", percent=25)).wait(60).finish("a")
    (stint,) = w.report.stints.values()
    assert (stint.requests[GPU], stint.end - stint.start) == (250, 60)


# Gathering and eviction.


def test_preemption_takes_only_what_is_on_the_card_that_it_needs():
    held = [running_on(f"n1-{i % 2}", f"x{i}", size) for i, size in enumerate([9000, 20000, 9000])]
    urgent = notebook("a", 15000, priorityClassName="high")
    w = world(card_node("n1", 2), priority_class("high", 9), *held, urgent, conf=sharing(EVICTING))
    assert cards_of(w, "a") == ["n1-0"]
    assert list(w.evicted) in (["x0"], ["x2"])


def test_nothing_is_evicted_where_no_card_would_then_have_the_room():
    safe = {"priorityClassName": "high"}
    held = [running_on(f"n1-{i}", f"safe{i}", 12000, **safe) for i in range(2)]
    held += [running_on(f"n1-{i}", f"low{i}", 12000) for i in range(2)]
    w = world(
        card_node("n1", 2),
        priority_class("high", 9),
        *held,
        notebook("a", 20000, **safe),
        conf=sharing(EVICTING),
    )
    assert w.evicted == {}


def test_a_queue_reclaims_its_share_of_the_cards():
    teams = queue("a"), queue("b")
    greedy = notebook("a", percent=50, pods=4, minimum=1, queue="a")
    w = world(card_node("n1", 2), *teams, greedy, conf=sharing(EVICTING))
    w.add(notebook("b", percent=100, queue="b"))
    assert w.running == {"a": 2, "b": 1}


def test_a_pod_that_needs_a_whole_card_gathers_on_the_emptiest():
    held = running_on("n1-0", "x", 12000, queue="b"), running_on("n1-1", "y", 2000, queue="b")
    w = world(
        card_node("n1", 2),
        queue("a"),
        queue("b"),
        *held,
        notebook("whole", queue="a"),
        conf=sharing(policy="binpack"),
    )
    w.add(notebook("small", 6000, pods=5, minimum=1, queue="b"))
    assert set(cards_of(w, "small")) == {"n1-0"}
    assert w.group("whole").held_room["n1"][GPU] == 1
    assert cards_of(w.finish("y"), "whole") == ["n1-1"]


# What is shown, and what is out of scope.


def test_the_report_has_each_card_with_who_holds_what():
    w = world(card_node("n1", 2), running_on("n1-1", "a", A10 // 4, 10))
    free, held = w.report.nodes["n1"].devices
    assert (free.free, free.holders, held.name, held.free) == (1, [], "n1-1", 0.75)
    (holder,) = held.holders
    assert (holder.pod, holder.queue, holder.gpus, holder.cores) == ("a-w-0", "default", 0.25, 10)
    assert (w.report.idle[GPU]["parts of cards"], w.report.idle[GPU]["unwanted"]) == (0.75, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"spec": {"initContainers": containers(slices(1))["containers"]}}, "ordinary container"),
        ({"annotations": {wire.MODE_KEY: "mig"}, **slices(1)}, "with a ResourceClaim"),
        ({VGPU_MEMORY: 100}, "add that limit"),
        ({"volcano.sh/gpu-memory": 100}, "ask for volcano.sh/vgpu-number"),
    ],
)
def test_what_is_out_of_scope_waits_and_is_told_the_way_round(options, words):
    w = world(card_node("n1"), pod_group("a"), members("a", 1, **options))
    assert w.cause("a").code is Code.UNSUPPORTED
    assert words in w.cause("a").summary


def test_slices_wait_until_vgpu_is_turned_on():
    w = World(queue("default"), card_node("n1"), notebook("a", 100))
    assert "deviceshare.VGPUEnable is off" in w.cause("a").summary
    w.simulation.scheduler.configure(read_policy(sharing()))
    assert [key_of(each) for each in w.settle().pods("a") if slices_of(each)] == ["default/a-w-0"]


# Cards of several sizes, and choices that must be made again.


def test_a_capability_takes_the_affordable_card_of_a_node():
    team = queue("team", capability={"gpu": "200m"})
    w = world(card_node("n1", memory=[10000, 80000]), team, notebook("a", 8000, queue="team"))
    assert cards_of(w, "a") == ["n1-1"]


def test_a_gangs_first_pod_leaves_the_others_enough_of_the_capability():
    cluster = card_node("a-small", memory=10000), card_node("big", memory=80000)
    team = queue("team", capability={"gpu": "850m"})
    assert world(*cluster, team, notebook("a", 8000, pods=2, queue="team")).nodes_of("a") == {
        "big": 2
    }


def test_a_gang_that_fits_only_if_it_spreads_over_the_cards_starts():
    w = world(
        card_node("n1", 3), notebook("a", 12000, number=2, pods=3), conf=sharing(policy="binpack")
    )
    assert w.running == {"a": 3}


def test_a_card_that_it_may_not_use_does_not_lower_what_a_pod_demands():
    cluster = card_node("big", memory=80000, cordoned=True), card_node("small", memory=10000)
    team = queue("team", capability={"gpu": "200m"})
    w = world(*cluster, team, notebook("a", 8000, queue="team"))
    assert (w.cause("a").verdict, w.group("a").held_room) == ("change the job", {})


def test_a_gang_holds_only_a_card_that_its_capability_allows():
    cluster = card_node("a-small", memory=10000), card_node("big", memory=80000)
    team = queue("team", capability={"gpu": "200m"})
    w = world(*cluster, team, running_on("big-0", "x", 79000), notebook("a", 8000, queue="team"))
    assert list(w.group("a").held_room) == ["big"]


def test_a_queue_reclaims_a_small_card_although_a_large_one_would_cost_it_less():
    cluster = card_node("big", memory=80000), card_node("small", memory=10000)
    safe = running_on("big-0", "safe", 80000, notes={"volcano.sh/preemptable": "false"})
    w = world(*cluster, queue("b"), safe, running_on("small-0", "x", 10000), conf=sharing(EVICTING))
    assert w.add(notebook("a", 2500, queue="b")).running == {"safe": 1, "a": 1}


def test_the_slices_of_a_bound_pod_count_however_it_asked_for_them():
    notes = {wire.SLICES_KEY: "n1-0,NVIDIA,20000,0:"}
    theirs = pod("x", on="n1", spec={"schedulerName": "other"}, annotations=notes)
    assert world(card_node("n1"), theirs, notebook("a", 20000)).running == {}


def test_a_slice_keeps_its_charge_while_its_node_lists_no_cards():
    w = world(card_node("n1"), notebook("a", A10 // 4))
    w.cluster.patch(Kind.NODE, "n1", {"metadata": {"annotations": None}})
    assert w.simulation.settle().queues["default"].figures.allocated[GPU] == 0.25


def test_small_slices_keep_to_one_card_where_nothing_else_tells_the_cards_apart():
    waiting = queue("team", capability={"gpu": 1}), notebook("big", 24000, number=2, queue="team")
    small = notebook("a", 5000, cores=10, pods=3)
    w = world(card_node("n1", 2), *waiting, small, conf=RECOMMENDED_CONFIGURATION)
    assert cards_of(w, "a") == ["n1-0"] * 3
