"""vcweb and the real kube-scheduler, on whether a pod's claims can be allocated on a node.

To look into a disagreement, print `tests.support.claim_cases.case(SEED)`.
"""

from copy import deepcopy
from typing import NamedTuple

import pytest

from scheduler_core.objects.changes import Listed, Put
from scheduler_core.objects.kinds import Kind, kind_of
from scheduler_core.objects.wire import decode, dig, key_of
from tests.support.builders import taint
from tests.support.claim_cases import case, narrowed
from tests.support.devices import devices_of
from tests.support.kube_scheduler import ALPHA, judge_claims, plane_with_every_device_feature
from tests.support.processes import eventually
from tests.support.world import World
from vcweb.cluster.kubernetes.connection import Connection, path_of
from vcweb.cluster.kubernetes.watch import Reflectors

RULES = path_of(Kind.DEVICE_TAINT_RULE, api_version=ALPHA)


class Answers(NamedTuple):
    node: str
    ours: bool
    allocated: list  # the claims that vcweb allocated
    theirs: bool
    words: str
    confirmed: bool  # kube-scheduler would give the very devices that vcweb gave


@pytest.fixture(scope="module")
def featured(tmp_path_factory):
    with plane_with_every_device_feature(tmp_path_factory.mktemp("claims")) as plane:
        yield plane


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(range(40), id="few"),
        pytest.param(range(40, 400), id="many", marks=pytest.mark.slow),
    ],
)
def answers(request, featured, tmp_path_factory):
    """In batches, since kube-scheduler reads every slice for each pod."""
    batches = (request.param[at : at + 60] for at in range(0, len(request.param), 60))
    folder = tmp_path_factory.mktemp("kube-scheduler")
    return [each for seeds in batches for each in ask_both(featured, folder, seeds)]


def ask_both(featured, folder, seeds):
    featured.clear(Kind.POD, Kind.NODE, Kind.RESOURCE_SLICE)
    asked, probes = [], []
    for each in map(case, seeds):
        stored = [store(featured, document) for document in each.objects]
        for name, probe in each.probes.items():
            # Kubernetes 1.34 still allocates from an incomplete pool, so only vcweb is shown those.
            ours, allocated = ask_vcweb(stored + each.incomplete, probe)
            twin, claims = narrowed(probe, allocated) if ours else (probe, [])
            featured.add(claims)
            probes += [probe, twin] if ours else [probe]
            asked.append((name, ours, allocated, key_of(probe), key_of(twin)))
    judged = judge_claims(featured, folder, probes)
    return [Answers(*ours, *judged[probe], judged[twin][0]) for *ours, probe, twin in asked]


def store(plane, document):
    """Returns it as the API server keeps it, with its defaults."""
    if (kind := kind_of(document)) is Kind.DEVICE_TAINT_RULE:
        return decode(plane.connection.call("POST", RULES, document | {"apiVersion": ALPHA}), dict)
    stored = plane.store.create(kind, document)
    if kind is Kind.RESOURCE_CLAIM and "status" in document:
        return plane.store.patch(kind, key_of(stored), {"status": document["status"]}, status=True)
    return stored


def ask_vcweb(stored, probe):
    world = World(deepcopy(stored), deepcopy(probe))
    held = {key_of(each) for each in stored if devices_of(each)}
    claims = world.cluster.items(Kind.RESOURCE_CLAIM)
    is_placed = bool(dig(world.cluster.get(Kind.POD, key_of(probe)), "spec", "nodeName"))
    return is_placed, [each for each in claims if devices_of(each) and key_of(each) not in held]


def test_vcweb_allocates_a_pods_claims_wherever_kube_scheduler_can(answers):
    assert [each.node for each in answers if each.theirs and not each.ours] == []


def test_kube_scheduler_would_give_the_very_devices_that_vcweb_gives(answers):
    assert [each.node for each in answers if each.ours and not each.confirmed] == []


def test_it_is_rare_that_only_vcweb_finds_those_devices(answers):
    """kube-scheduler 1.34 misses some choices among devices that share counters."""
    missed = {each.node: each.words for each in answers if each.ours and not each.theirs}
    assert len(missed) < 0.03 * len(answers), missed


def test_the_cases_get_a_healthy_mix_of_yes_and_no(answers):
    assert 0.25 < sum(each.theirs for each in answers) / len(answers) < 0.7


def test_the_api_server_accepts_every_allocation_that_vcweb_makes(answers, featured):
    statuses = [(key_of(c), c["status"]) for each in answers for c in each.allocated]
    for key, status in statuses:
        reply = featured.connection.call(
            "PATCH",
            f"{path_of(Kind.RESOURCE_CLAIM, key)}/status",
            {"status": status},
            query={"dryRun": "All", "fieldValidation": "Strict"},
            content_type="application/merge-patch+json",
        )
        assert devices_of(decode(reply, dict)) == devices_of({"status": status})
    features = "FromClass", "FromClaim", "tolerations", "x/q", "matchExpressions"
    assert [each for each in features if each not in str(statuses)] == []


def test_taint_rules_are_followed_in_whichever_version_the_cluster_serves(featured):
    def rule(name, **selector):
        spec = {"deviceSelector": {"driver": "none.example.com"} | selector, "taint": taint("hot")}
        return store(featured, Kind.DEVICE_TAINT_RULE.document(name, spec=spec))

    rule("early")
    changes, connection = [], Connection(featured.kubeconfig("admin"))
    watch = Reflectors(connection, changes.append, [Kind.DEVICE_TAINT_RULE])
    try:
        eventually(lambda: watch.current)
        rule("by-class", deviceClassName="gpu")
        eventually(lambda: len(changes) > 1, 20)
    finally:
        watch.stop()
    listed, put = changes
    assert (type(listed), type(put)) == (Listed, Put)
    assert "early" in [each.key for each in listed.records]
    assert (put.record.devices, "taints nothing" in put.record.problem) == (None, True)
