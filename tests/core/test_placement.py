import pytest

from scheduler_core.objects.kinds import Kind
from tests.support.builders import conf, gang, node, nodes, taint
from tests.support.world import World

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def term(key, operator, *values, field="matchExpressions"):
    return {field: [{"key": key, "operator": operator, "values": list(values)}]}


def affinity(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def tolerating(**toleration):
    return {"tolerations": [toleration]}


def lands_on(spec, *cluster, **options):
    """Every node that takes such a pod."""
    world = World(
        list(cluster),
        gang("g", len(cluster), minimum=1, spec=spec, cpu=64, reserves=None),
        **options,
    )
    return set(world.nodes_of("g"))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"nodeSelector": {"gen": "3"}}, {"old"}),
        (affinity(term("gen", "In", "3", "x")), {"old", "odd"}),
        (affinity(term("gen", "NotIn", "3")), {"new", "odd", "bare"}),
        (affinity(term("gen", "Exists")), {"old", "new", "odd"}),
        (affinity(term("gen", "DoesNotExist")), {"bare"}),
        (affinity(term("gen", "Gt", "3")), {"new"}),
        (affinity(term("gen", "Lt", "10")), {"old"}),
        (affinity(term("gen", "Resembles", "3")), set()),
        (affinity(term("metadata.name", "In", "bare", field="matchFields")), {"bare"}),
        (affinity(term("gen", "In", "3"), term("gen", "In", "10")), {"old", "new"}),
        (affinity({}), set()),
        (affinity(term("gen", "In", "10")) | {"nodeSelector": {"gen": "3"}}, set()),
    ],
)
def test_selectors_and_node_affinity(spec, expected):
    labelled = [
        node(n, labels={"gen": gen}) for n, gen in [("old", "3"), ("new", "10"), ("odd", "x")]
    ]
    assert lands_on(spec, *labelled, node("bare")) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, {"soft"}),
        (tolerating(key="k", value="v"), {"soft", "schedule", "execute"}),
        (tolerating(key="k", value="w"), {"soft"}),
        (tolerating(key="k", operator="Exists", effect="NoExecute"), {"soft", "execute"}),
        (tolerating(key="k", operator="Gt", value="v"), {"soft"}),
        (
            tolerating(key="node.kubernetes.io/unschedulable", operator="Exists"),
            {"soft", "cordoned"},
        ),
        (tolerating(operator="Exists"), {"soft", "schedule", "execute", "cordoned", "down"}),
    ],
)
def test_taints_cordons_and_unready_nodes(spec, expected):
    effects = {"soft": "PreferNoSchedule", "schedule": "NoSchedule", "execute": "NoExecute"}
    tainted = [node(name, taints=[taint("k", effect, "v")]) for name, effect in effects.items()]
    cluster = [*tainted, node("cordoned", cordoned=True), node("down", ready=False)]
    assert lands_on(spec, *cluster) == expected


def test_a_predicate_can_be_switched_off():
    off = conf(predicates={"arguments": {"predicate.TaintTolerationEnable": False}})
    assert lands_on({}, node("n1", taints=[taint("k")]), conf=off) == {"n1"}


def test_every_pod_takes_a_pod_slot():
    world = World(node("n1", pods=2), gang("g", 3, minimum=1, cpu=1))
    assert world.running == {"g": 2}
    assert "1 out of pod slots" in world.cause("g").message


def test_a_node_that_lost_gpus_under_a_pod_still_has_good_cpu():
    waiting = [gang("g", gpu=1, reserves=None), gang("c", cpu=1)]
    assert World(node("n1", gpu=6), gang("old", on="n1", gpu=8), waiting).running == {
        "old": 1,
        "c": 1,
    }


def test_a_waiting_pod_starts_when_its_node_is_uncordoned():
    world = World(node("n1", cordoned=True), gang("g", cpu=1))
    assert world.patch(Kind.NODE, "n1", spec={"unschedulable": False}).running == {"g": 1}


def with_port(**port):
    return {"containers": [{"name": "c", "ports": [{"containerPort": 80, **port}]}]}


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"containers": [{"resources": {"limits": {"volcano.sh/gpu-number": 1}}}]}, "deprecated"),
        ({"containers": [{"resources": {"limits": {"volcano.sh/vgpu-number": 1}}}]}, "VGPUEnable"),
    ],
)
def test_a_pod_with_a_hard_rule_that_we_cannot_evaluate_waits_and_says_so(spec, named):
    world = World(node("n1"), gang("g", spec=spec, cpu=1))
    assert (world.running, world.cause("g").code) == ({}, "Unsupported")
    assert named in world.cause("g").message
    assert world.report.overcommit.inqueue == {}


def test_soft_rules_and_plain_volumes_keep_no_pod_waiting():
    spec = with_port() | {
        "affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1}]}},
        "topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}],
        "volumes": [{"emptyDir": {}}],
    }
    assert World(node("n1"), gang("g", spec=spec)).running == {"g": 1}


@pytest.mark.parametrize(
    ("configuration", "expected"),
    [
        pytest.param(conf(without=["binpack"]), {"n1": 2, "n2": 2}, id="nodeorder spreads"),
        pytest.param(conf(without=["nodeorder"]), {"n1": 4}, id="binpack packs"),
        pytest.param(
            conf(nodeorder={"arguments": {"leastrequested.weight": 0, "mostrequested.weight": 5}}),
            {"n1": 4},
            id="so does mostrequested",
        ),
    ],
)
def test_scores_choose_among_the_nodes_that_fit(configuration, expected):
    world = World(
        nodes(2, cpu=8, memory="8Gi"), gang("g", 4, cpu=1, memory="1Gi"), conf=configuration
    )
    assert world.nodes_of("g") == expected


@pytest.mark.parametrize(("listed", "expected"), [("", "n1"), ("nvidia.com/gpu", "n2")])
def test_binpack_counts_gpus_only_where_they_are_listed(listed, expected):
    packing = conf(without=["nodeorder"], binpack={"arguments": {"binpack.resources": listed}})
    world = World(nodes(2, gpu=8), gang("old", on="n2", gpu=4), gang("g", gpu=1), conf=packing)
    assert world.nodes_of("g") == {expected: 1}


def test_a_preferred_node_wins_and_a_softly_tainted_one_loses():
    likes = {
        "affinity": {
            "nodeAffinity": {PREFERRED: [{"weight": 1, "preference": term("fast", "Exists")}]}
        }
    }
    cluster = [
        node("a", taints=[taint("k", "PreferNoSchedule")]),
        node("b"),
        node("c", labels={"fast": ""}),
    ]
    assert World(cluster, gang("g", cpu=1)).nodes_of("g") == {"b": 1}
    assert World(cluster, gang("g", cpu=1, spec=likes)).nodes_of("g") == {"c": 1}
