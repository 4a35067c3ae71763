"""vcweb and the real kube-scheduler, on whether a pod may go on a node.

To look into a disagreement, print `tests.support.placement_cases.case(SEED)`.
"""

from copy import deepcopy

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.wire import dig, key_of, merge_patch
from tests.support.builders import HOUR, NOW
from tests.support.kube_scheduler import kube_scheduler, offering, wanting
from tests.support.placement_cases import NAMESPACES, case
from tests.support.world import World

PIN = "example.com/pin"
STATES = {
    "running": {},
    "terminating": {"metadata": {"deletionTimestamp": to_timestamp(NOW + HOUR)}},
    "finished": {"status": {"phase": "Succeeded"}},
}
REFUSALS = [
    "were unschedulable",
    "had untolerated taint",
    "didn't match Pod's node affinity/selector",
    "didn't have free ports",
    "didn't match pod topology spread constraints (missing required label)",
    "didn't match pod topology spread constraints,",
    "didn't match pod affinity rules",
    "didn't match pod anti-affinity rules",
    "didn't satisfy existing pods anti-affinity rules",
]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    with kube_scheduler(tmp_path_factory.mktemp("kube-scheduler")) as running:
        yield running


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(range(40), id="few"),
        pytest.param(range(40, 400), id="many", marks=pytest.mark.slow),
    ],
)
def judged(request, reference):
    return [(each, reference.judge(each)) for each in map(case, request.param)]


def as_stored(_, judgement):
    """What vcweb reads from a cluster: with defaults, and label keys merged into selectors."""
    return judgement.stored, judgement.probe


def as_written(case, _):
    """What a simulation is given, where vcweb must do the API server's part too."""
    residents = [merge_patch(pod, STATES[state]) for pod, state in case.residents]
    return [*NAMESPACES, *case.nodes, *residents], case.probe


def vcweb_allows(objects, probe, name):
    # Only this node has enough. The others have some, because queues share out only what is on
    # uncordoned nodes, and a probe that tolerates a cordon would wait for its queue.
    pinned = [
        offering(each, [PIN], 2 if key_of(each) == name else 1) if each["kind"] == "Node" else each
        for each in objects
    ]
    world = World(deepcopy(pinned), wanting(probe, [PIN], 2))
    placed = dig(world.cluster.get(Kind.POD, key_of(probe)), "spec", "nodeName")
    assert placed in (None, name)
    return placed == name


@pytest.mark.parametrize("documents", [as_stored, as_written])
def test_vcweb_allows_a_pod_on_the_same_nodes_as_kube_scheduler(judged, documents):
    disagreements = []
    for each, judgement in judged:
        for name in map(key_of, each.nodes):
            theirs = name in judgement.allowed
            ours = vcweb_allows(*documents(each, judgement), name)
            if ours != theirs:
                disagreements.append(
                    f"seed {each.seed}, node {name}: kube-scheduler says {word(theirs)}, "
                    f"vcweb says {word(ours)} [{judgement.message}]"
                )
    if disagreements:
        pytest.fail("\n".join([f"{len(disagreements)} differ:", *disagreements]), pytrace=False)


def test_the_cases_get_a_healthy_mix_of_yes_and_no(judged):
    allowed = sum(len(judgement.allowed) for _, judgement in judged)
    assert 0.3 < allowed / sum(len(each.nodes) for each, _ in judged) < 0.7


def test_every_family_of_rule_is_the_reason_for_some_refusals(judged):
    # A comma after every reason tells the two refusals of spread apart.
    said = "".join(judgement.message.replace(".", ",") for _, judgement in judged)
    assert [reason for reason in REFUSALS if reason not in said] == []


def word(allowed):
    return "yes" if allowed else "no"
