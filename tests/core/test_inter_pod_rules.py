"""Rules between pods. `test_against_kube_scheduler.py` has the finer points of each."""

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import PREFERRED
from tests.support.builders import (
    apart,
    conf,
    gang,
    job,
    members,
    near,
    node,
    nodes,
    pod,
    pod_group,
    queue,
    selecting,
    spread,
    task,
)
from tests.support.jobs import JobWorld
from tests.support.world import World

PORT = {"containers": [{"name": "c", "ports": [{"containerPort": 80, "hostPort": 80}]}]}


def zones(**cores):
    return [
        node(f"{zone}{i}", cpu=cpu, labels={"zone": zone})
        for zone, sizes in cores.items()
        for i, cpu in enumerate(sizes, 1)
    ]


def foreign(name, on, spec=None, **labels):
    return pod(name, on=on, labels=labels, spec={"schedulerName": "other"} | (spec or {}))


@pytest.mark.parametrize(
    ("spec", "switch", "said"),
    [
        (apart(selecting(group="g")), "PodAffinity", "2 barred by its pod anti-affinity"),
        (near(selecting(app="absent")), "PodAffinity", "2 outside its pod affinity"),
        (spread(selecting(group="g"), minDomains=3), "PodTopologySpread", "2 against its spread"),
        (PORT, "NodePorts", "2 with the host port 80 in use"),
    ],
)
def test_a_rule_keeps_a_whole_gang_waiting_unless_it_is_switched_off(spec, switch, said):
    objects = nodes(2), gang("g", 3, spec=spec)
    world = World(*objects)
    assert world.running == {}
    assert said in world.cause("g").message
    off = conf(predicates={"arguments": {f"predicate.{switch}Enable": False}})
    assert World(*objects, conf=off).running == {"g": 3}


def test_the_placements_of_a_gang_that_fails_bar_no_one():
    clashes = apart(selecting(kind="loud"))
    big = gang("big", 3, age=9, spec=clashes, labels={"kind": "loud"}, cpu=1)
    world = World(nodes(2), big, gang("small", 2, spec=clashes, labels={"kind": "loud"}, cpu=1))
    assert world.running == {"small": 2}


def test_a_resident_of_another_scheduler_bars_a_pod_without_rules_until_it_goes():
    world = World(node("n1"), gang("old", cpu=1))
    world.add(foreign("db", "n1", apart(selecting(group="g"))), gang("g", cpu=1), gang("h", cpu=1))
    assert world.running == {"old": 1, "h": 1}
    assert "1 barred by another pod's anti-affinity" in world.cause("g").message
    assert world.delete(Kind.POD, "default/db").running == {"old": 1, "g": 1, "h": 1}


def test_a_pod_starts_once_its_company_arrives_or_is_relabelled():
    waits = gang("g", cpu=1, spec=near(selecting("zone", app="db")))
    world = World(zones(a=[4], b=[4]), waits, foreign("x", "b1"))
    assert (world.running, world.cause("g").code) == ({}, "NodeFit")
    world.patch(Kind.POD, "default/x", metadata={"labels": {"app": "db"}})
    assert world.nodes_of("g") == {"b1": 1}


def test_a_namespace_selector_follows_the_namespaces_labels():
    term = selecting(app="db") | {"namespaceSelector": {"matchLabels": {"tier": "data"}}}
    db = foreign("db", "n2", app="db")
    db["metadata"]["namespace"] = "data"
    world = World(nodes(2), Kind.NAMESPACE.document("data"), db, gang("g", spec=near(term)))
    assert world.running == {}
    world.patch(Kind.NAMESPACE, "data", metadata={"labels": {"tier": "data"}})
    assert world.nodes_of("g") == {"n2": 1}


def test_a_gang_that_keeps_together_is_tried_in_every_zone():
    together = gang("g", 4, cpu=1, spec=near(selecting("zone", group="g")))
    assert World(zones(a=[3], b=[1, 1, 1], c=[2, 2]), together).nodes_of("g") == {"c1": 2, "c2": 2}
    assert World(zones(a=[3], b=[3]), together).cause("g").code == "NeverFits"


def test_a_leader_without_rules_goes_first_and_where_its_followers_fit():
    leader = members("g", 1, "z", labels={"role": "leader"}, cpu=1)
    followers = members("g", 2, "a", spec=near(selecting("zone", role="leader")), cpu=2)
    world = World(zones(a=[4], b=[1, 4]), pod_group("g", 3), leader, followers)
    assert world.nodes_of("g") == {"b1": 1, "b2": 2}


def test_a_jobs_templates_are_judged_with_the_labels_that_its_pods_will_have():
    alone = apart(selecting(**{"volcano.sh/job-name": "j"}))
    world = JobWorld(nodes(2), job("j", task("a", 2, cpu=1), task("b", after=["a"], spec=alone)))
    assert world.tasks() == {"a": 2, "b": 1}
    hosts = [world.pod(name)["spec"]["nodeName"] for name in ("j-a-0", "j-a-1", "j-b-0")]
    assert hosts[0] == hosts[1] != hosts[2]


def test_a_gathering_gang_holds_nodes_that_its_rules_allow():
    busy = gang("busy", 4, minimum=1, queue="b", on=["a1", "a2", "b1", "b2"], cpu=3)
    rules = {
        "affinity": near(selecting("zone", group="g"))["affinity"]
        | apart(selecting(group="g"))["affinity"]
    }
    cluster = zones(a=[4, 4], b=[4, 4], c=[4]), queue("b"), busy
    held = World(*cluster, gang("g", 2, cpu=2, spec=rules)).group("g").held_room
    assert sorted(held) == ["a1", "a2"]


@pytest.mark.parametrize(
    ("spec", "weight", "expected"),
    [
        (
            {
                "affinity": {
                    "podAntiAffinity": {PREFERRED: [{"podAffinityTerm": selecting(group="g")}]}
                }
            },
            "podaffinity.weight",
            {"n1": 1, "n2": 1},
        ),
        (
            {"affinity": {"podAffinity": {PREFERRED: [{"podAffinityTerm": selecting(app="db")}]}}},
            "podaffinity.weight",
            {"n2": 2},
        ),
        (
            spread(selecting(group="g"), "ScheduleAnyway"),
            "podtopologyspread.weight",
            {"n1": 1, "n2": 1},
        ),
    ],
)
def test_a_preferred_rule_sways_the_choice_unless_its_weight_is_zero(spec, weight, expected):
    objects = nodes(2), foreign("db", "n2", app="db"), gang("g", 2, cpu=1, spec=spec)

    def placed(**arguments):
        arguments |= {"leastrequested.weight": 0, "balancedresource.weight": 0}
        return World(*objects, conf=conf(nodeorder={"arguments": arguments})).nodes_of("g")

    assert (placed(), placed(**{weight: 0})) == (expected, {"n1": 2})


def test_a_residents_preference_keeps_a_newcomer_away():
    shy = {
        "affinity": {"podAntiAffinity": {PREFERRED: [{"podAffinityTerm": selecting(group="g")}]}}
    }
    assert World(nodes(2), foreign("db", "n1", shy), gang("g", cpu=1)).nodes_of("g") == {"n2": 1}


def test_pods_that_no_term_selects_share_a_shape_whatever_their_labels():
    plain = [pod(f"p{i}", "g", labels={"index": str(i)}, cpu=1) for i in range(3)]
    world = World(nodes(2), foreign("db", "n1", apart(selecting(app="db"))), plain)
    assert len({world.state.pods[f"default/p{i}"].shape for i in range(3)}) == 1


def test_placing_a_daemon_sets_pod_does_not_hide_the_placements_that_follow():
    daemon = gang("daemon", age=9, cpu=1)
    daemon[1]["metadata"]["ownerReferences"] = [Kind.DAEMON_SET.owner("daemon", "uid")]
    world = World(
        node("n1", cpu=2), daemon, gang("a", cpu=1), gang("b", cpu=1), conf=conf("allocate")
    )
    assert world.running == {"daemon": 1, "a": 1}


def test_a_device_claim_is_never_placed_blind_even_without_predicates():
    claims = gang("g", spec={"resourceClaims": [{"name": "gpu"}]})
    world = World(node("n1"), claims, conf=conf(without=["predicates"]))
    assert (world.running, world.cause("g").code) == ({}, "AwaitingDevices")
