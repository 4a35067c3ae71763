"""Plugins of one file each change order, domains and fit, with no edit to the core."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_core.framework.hooks import GroupOrder, PreemptOrder
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.plugins import PLUGINS
from tests.plugins.by_label import ByLabel
from tests.plugins.half_gpus import HALF, HalfGpus
from tests.plugins.one_rack import OneRack
from tests.support.builders import HOUR, apart, conf, gang, members, node, selecting
from tests.support.eviction import HIGH, LOW, MID, PRIORITIES, SlowToGo
from tests.support.uncached import uncached
from tests.support.world import World


@pytest.fixture(autouse=True, scope="module")
def _registered():
    with pytest.MonkeyPatch.context() as patch:
        for plugin in (ByLabel, OneRack, HalfGpus):
            patch.setitem(PLUGINS, plugin.name, plugin)
        yield


def using(*plugins, **options):
    return conf("enqueue, allocate, preempt", **options, **{each.name: {} for each in plugins})


def labelled(objects, **labels):
    objects[0]["metadata"]["labels"] = labels
    return objects


def in_one_rack(name, pods, **options):
    return labelled(gang(name, pods, **{"gpu": 1} | options), **{"one-rack": ""})


def racks(**sizes):
    return [
        node(f"{rack}{i}", gpu=1, labels={"rack": rack})
        for rack, size in sizes.items()
        for i in range(1, size + 1)
    ]


def card(name, cards=1):
    return node(name, gpu=cards, **{HALF: 2 * cards})


def halves(name, pods=1, **options):
    return gang(name, pods, **{HALF: 1}, **options)


class TestDeclarations:
    def test_a_declared_hook_without_its_method_fails_as_the_plugin_is_defined(self):
        with pytest.raises(TypeError, match="Typo declares GroupOrder, and lacks rank_group"):
            type("Typo", (Plugin,), {"hooks": (GroupOrder,), "reads": (), "rank_groups": id})

    def test_so_does_one_without_its_attribute(self):
        ranks = {"hooks": (PreemptOrder,), "reads": (), "preemptor_rank": id, "victim_rank": id}
        with pytest.raises(TypeError, match="lacks binds_in_every_tier"):
            type("Tierless", (Plugin,), ranks)

    def test_so_does_a_method_without_its_hook(self):
        with pytest.raises(TypeError, match="has safe_until; add EvictionGuard to hooks"):
            type("Silent", (Plugin,), {"hooks": (), "safe_until": id})

    def test_so_does_a_plugin_that_is_asked_about_groups_and_does_not_say_what_it_reads(self):
        with pytest.raises(TypeError, match="list what it needs in reads"):
            type("Vague", (Plugin,), {"hooks": (GroupOrder,), "rank_group": id})


class TestOrderByALabel:
    def rivals(self):
        return [
            node("n", gpu=1),
            gang("running", gpu=1, on="n"),
            gang("old", gpu=1, age=HOUR, reserves=None),
            labelled(gang("urgent", gpu=1, reserves=None), urgency="5"),
        ]

    def test_of_two_groups_of_one_size_the_more_urgent_starts_though_it_is_younger(self):
        assert World(self.rivals()).finish("running").running == {"old": 1}
        world = World(self.rivals(), conf=using(ByLabel))
        assert world.finish("running").running == {"urgent": 1}

    def test_a_plugin_that_a_reload_brings_tells_apart_the_groups_that_wait_already(self):
        world = World(self.rivals())
        world.simulation.scheduler.configure(World(conf=using(ByLabel)).policy)
        assert world.settle().finish("running").running == {"urgent": 1}

    @pytest.mark.parametrize(("urgent", "victim"), ["ab", "ba"])
    def test_the_less_urgent_is_evicted(self, urgent, victim):
        running = [gang(victim, gpu=1, on="n", **LOW), gang(urgent, gpu=1, on="n", **LOW)]
        labelled(running[1], urgency="5")
        world = SlowToGo(PRIORITIES, node("n", gpu=2), running, conf=using(ByLabel))
        assert world.add(gang("high", gpu=1, **HIGH)).evicted == {victim: 1}


class TestOneRack:
    def test_a_gang_skips_a_rack_that_is_too_small_while_others_go_anywhere(self):
        world = World(racks(a=2, b=3, c=1), in_one_rack("g", 3), conf=using(OneRack))
        assert world.nodes_of("g") == {"b1": 1, "b2": 1, "b3": 1}
        assert world.add(gang("loose", 3, gpu=1)).nodes_of("loose") == {"a1": 1, "a2": 1, "c1": 1}

    def test_one_that_no_rack_could_hold_is_told_so(self):
        cause = World(racks(a=2, b=2), in_one_rack("g", 3), conf=using(OneRack)).cause("g")
        assert cause.code == "NeverFits"
        assert cause.rejections == {
            "outside the domain that its gang must share": 2,
            "short of GPUs": 2,
        }

    def test_one_that_waits_is_told_of_the_rack_that_came_closest(self):
        busy = [gang(f"on-{n}", gpu=1, on=n) for n in ("a1", "a2", "b1")]
        world = World(racks(a=3, b=3), busy, in_one_rack("g", 3), conf=using(OneRack))
        assert "Only 2 of 3 fit" in world.cause("g").message

    def test_a_nomination_is_given_up_if_its_nodes_come_to_be_in_two_racks(self):
        busy = [gang(f"on-{n}", gpu=1, on=n, **LOW) for n in ("a1", "a2")]
        world = SlowToGo(PRIORITIES, racks(a=2), busy, conf=using(OneRack))
        assert world.add(in_one_rack("g", 2, **HIGH)).cause("g").code == "AwaitingEviction"
        world.patch(Kind.NODE, "a2", metadata={"labels": {"rack": "b"}})
        assert world.let_go().nodes_of("g") == {}

    def test_a_later_pod_joins_the_rack_that_its_gang_started_in(self):
        started = in_one_rack("g", 1, on="b1")
        world = World(racks(a=1, b=2), started, members("g", 2, "x", gpu=1), conf=using(OneRack))
        assert world.nodes_of("g") == {"b1": 1, "b2": 1}

    def test_it_gathers_in_the_rack_that_is_nearest_to_fitting_and_leaves_the_other_open(self):
        busy = [gang(f"on-{n}", gpu=1, on=n) for n in ("a1", "a2", "b1")]
        big = in_one_rack("big", 3, age=HOUR)
        world = World(racks(a=3, b=3), busy, big, conf=using(OneRack, gather_after="10m"))
        assert set(world.group("big").held_room) == {"b1", "b2", "b3"}
        world.add([gang(f"small{i}", gpu=1, reserves=None) for i in range(2)])
        assert (world.nodes_of("small0"), world.nodes_of("small1")) == ({"a3": 1}, {})
        assert world.finish("on-b1").nodes_of("big") == {"b1": 1, "b2": 1, "b3": 1}

    def test_it_preempts_in_the_one_rack_that_costs_least_though_two_would_cost_less(self):
        busy = [
            gang(f"on-{n}", gpu=1, on=n, **priority)
            for n, priority in {"a1": MID, "b1": LOW, "b2": LOW}.items()
        ]
        world = SlowToGo(PRIORITIES, racks(a=2, b=2), busy, conf=using(OneRack))
        world.add(in_one_rack("g", 2, **HIGH)).let_go()
        assert world.evicted == {"on-b1": 1, "on-b2": 1}
        assert world.nodes_of("g") == {"b1": 1, "b2": 1}


class TestHalfGpus:
    def test_a_card_goes_to_two_halves_or_to_one_whole_and_never_to_both(self):
        work = [halves("h", 2, age=HOUR), gang("whole", gpu=1)]
        assert World(card("n"), work).running == {"h": 2, "whole": 1}
        world = World(card("n"), work, conf=using(HalfGpus))
        assert world.running == {"h": 2}
        assert world.cause("whole").rejections == {f"short of {HALF} by the rule of half-gpus": 1}
        assert world.finish("h").running == {"whole": 1}

    def test_a_gang_that_needs_both_kinds_of_one_card_never_fits(self):
        mixed = gang("g", 1, minimum=2, gpu=1, reserves=None) + members("g", 1, "h", **{HALF: 1})
        assert World(card("n"), mixed, conf=using(HalfGpus)).cause("g").code == "NeverFits"

    def test_a_whole_gathers_on_the_card_with_fewer_halves_and_keeps_the_other_half_empty(self):
        busy = [halves("two", 2, on="n1"), halves("one", on="n2")]
        whole = gang("whole", gpu=1, age=HOUR)
        world = World(card("n1"), card("n2"), busy, whole, conf=using(HalfGpus, gather_after="10m"))
        assert set(world.group("whole").held_room) == {"n2"}
        assert world.add(halves("late")).cause("late").code == "HeldForAnother"
        assert world.finish("one").nodes_of("whole") == {"n2": 1}

    def test_a_whole_preempts_just_the_halves_of_one_card(self):
        busy = [halves(f"h{i}", on="n", **LOW) for i in range(3)]
        world = SlowToGo(PRIORITIES, card("n", 2), busy, conf=using(HalfGpus))
        world.add(gang("whole", gpu=1, **HIGH)).let_go()
        assert (sum(world.evicted.values()), world.nodes_of("whole")) == (1, {"n": 1})

    def test_a_half_preempts_a_whole(self):
        busy = gang("whole", gpu=1, on="n", **LOW)
        world = SlowToGo(PRIORITIES, card("n"), busy, conf=using(HalfGpus))
        world.add(halves("h", **HIGH)).let_go()
        assert (world.evicted, world.running) == ({"whole": 1}, {"h": 1})


def busy_history(seed):
    """The cluster after each of ten changes, under all three plugins."""
    dice = random.Random(seed)
    machines = [card(f"{rack}{i}", dice.randint(1, 2)) for rack in "ab" for i in range(3)]
    for machine in machines:
        machine["metadata"]["labels"]["rack"] = machine["metadata"]["name"][0]
    plugins = using(ByLabel, OneRack, HalfGpus, gather_after="10m")
    world = SlowToGo(PRIORITIES, machines, conf=plugins)
    for step in range(10):
        name, pods = f"g{step}", dice.randint(1, 3)
        options = {dice.choice(["gpu", HALF]): 1, "minimum": dice.randint(1, pods)}
        options |= {"age": dice.choice([0, HOUR]), **dice.choice([LOW, LOW, MID, HIGH])}
        spec = dice.choice([None, None, apart(selecting(group=name))])
        labels = {"one-rack": "", "urgency": str(dice.randint(0, 1))}
        world.add(labelled(gang(name, pods, spec=spec, **options), **labels))
        yield world.let_go() if dice.random() < 0.5 else world


@settings(max_examples=settings.default.max_examples // 4)
@given(st.integers(0, 2**32))
def test_no_gang_spans_racks_and_no_card_is_given_twice_with_caches_or_without(seed):
    def placements():
        for world in busy_history(seed):
            placed = [pod for pod in world.state.pods.values() if pod.node]
            for group in world.state.groups.values():
                staying = (pod for pod in group.pods.values() if pod.node and not pod.deleting)
                assert len({pod.node[0] for pod in staying}) <= 1
            for name, used in world.state.nodes.used.by_node.items():
                has = world.cluster.get(Kind.NODE, name)["status"]["allocatable"]
                assert 2 * used.get(GPU, 0) // 1000 + used.get(HALF, 0) <= int(has[HALF])
            assert placed
            yield {pod.key: pod.node for pod in placed}

    with uncached():
        plain = list(placements())
    assert list(placements()) == plain
