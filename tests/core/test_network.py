"""The network's domains, from HyperNodes and from node labels."""

import pytest

from scheduler_core.admission.review import review
from scheduler_core.objects.changes import Put
from scheduler_core.objects.hyper_node import SOURCE_KEY
from scheduler_core.objects.kinds import Kind, kind_of, read
from scheduler_core.state.cluster import ClusterState
from tests.support.builders import gang, node, with_metadata
from tests.support.network import (
    ONE_RACK,
    block,
    discovery,
    hyper_node,
    rack_nodes,
    racks,
    racks_of,
)
from tests.support.world import World


def domains(state):
    columns = state.nodes.view()[0]
    return {
        each.name: " ".join(columns.nodes[row].key for row in each.rows)
        for each in columns.network.named
    }


def warnings_on(world, name):
    events = world.cluster.items(Kind.EVENT)
    return [each["message"] for each in events if each["involvedObject"]["name"] == name]


def test_a_domain_has_the_nodes_that_it_names_matches_or_selects_and_those_of_its_members():
    world = World(
        rack_nodes(a=2, b=1),
        node("c-0", labels={"leaf": "c"}),
        node("spare"),
        hyper_node("a", 1, pattern="a-"),
        hyper_node("b", 1, nodes=["b-0", "gone"]),
        hyper_node("c", 1, labels={"leaf": "c"}),
        hyper_node("none", 1, labels={}),
        hyper_node("x", 2, children=["a", "b", "gone"], nodes=["spare"]),
    )
    assert domains(world.state) == {
        "a": "a-0 a-1",
        "b": "b-0",
        "c": "c-0",
        "none": "",
        "x": "a-0 a-1 b-0 spare",
    }
    assert [each.name for each in world.report.nodes["a-0"].domains] == ["x", "a"]


def test_domains_and_their_node_counts_follow_the_nodes():
    world = World(racks(a=2), block("x", "a")).add(node("a-2")).delete(Kind.NODE, "a-0")
    world.add(node("a-3"))
    assert domains(world.state)["x"] == "a-1 a-2 a-3"
    assert [each["status"] for each in world.cluster.items(Kind.HYPER_NODE)] == [
        {"nodeCount": 3}
    ] * 2


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        ([hyper_node("bad", 1)], "spec.members: there are none"),
        ([hyper_node("bad", 1, pattern="a-(")], "regexMatch.pattern: missing )"),
        ([block("bad", "worse"), block("worse", "bad")], "a member of itself"),
        ([hyper_node("bad", 1, pattern="-0")], "shares nodes with a"),
        ([hyper_node("bad", 2, nodes=["a-0", "b-0"])], "shares nodes with a"),
    ],
)
def test_a_bad_hyper_node_is_left_out_with_a_warning_and_stops_nothing_else(bad, why):
    world = World(racks(a=2, b=2), bad, gang("g", 2, gpu=8, networkTopology=ONE_RACK))
    assert list(domains(world.state)) == ["a", "b"]
    assert racks_of(world, "g") == {"a": 2}
    assert any(
        each.startswith("HyperNode bad is left out") and why in each
        for each in world.report.warnings
    )
    assert [why in each for each in warnings_on(world.wait(60), "bad")] == [True]


def test_of_two_that_clash_only_with_each_other_both_are_left_out():
    world = World(racks(a=2, b=2), hyper_node("twin", 1, nodes=["a-1"]))
    assert list(domains(world.state)) == ["b"]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"members": []}, "spec.members: there are none"),
        ({"tier": None}, "spec.tier: missing"),
        ({"tier": -1}, "spec.tier: -1 is out of range"),
        ({"members": [{"type": "Node", "selector": {}}]}, "exactly one of"),
        ({"members": [{"type": "node"}]}, "did you mean Node?"),
    ],
)
def test_validate_names_the_mistake_in_a_hyper_node(change, error):
    good = hyper_node("a", 1, pattern="^a-")
    assert review(good).errors == []
    assert error in review(good | {"spec": good["spec"] | change}).errors[0]


LABELLED = [
    node("a-0", labels={"block": "x", "rack": "r1"}),
    node("b-0", labels={"block": "y", "rack": "r1"}),
    node("c-0", labels={"block": "y"}),
    node("d-0", labels={"rack": "r1"}),
    with_metadata(hyper_node("stored", 1, pattern="^a-"), labels={SOURCE_KEY: "label"}),
    discovery("block", "rack"),
]


def test_a_domain_from_labels_is_its_whole_path_and_replaces_volcanos_own():
    assert domains(World(LABELLED).state) == {
        "x/r1": "a-0",
        "y/r1": "b-0",
        "x": "a-0",
        "y": "b-0 c-0",
    }


def test_an_observer_takes_volcanos_own_until_it_leads():
    state = ClusterState(observing=True)
    for document in LABELLED:
        state.apply(Put(kind_of(document), read(kind_of(document), document)), 0)
    assert list(domains(state)) == ["stored"]
    state.stop_observing()
    assert "x/r1" in domains(state)


def test_another_source_or_an_unreadable_config_map_gets_a_warning():
    assert "the source 'ufm'" in World(discovery(source="ufm")).report.warnings[0]
    broken = discovery() | {"data": {"volcano-controller.conf": "a: ["}}
    assert "cannot be read, and gives no domains" in World(broken).report.warnings[0]
