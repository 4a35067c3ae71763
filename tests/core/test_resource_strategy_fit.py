"""The plugin `resource-strategy-fit`."""

import pytest

from scheduler_core.configuration import read_policy
from scheduler_core.errors import InputError
from scheduler_core.objects.quantity import GPU
from tests.support.builders import conf, gang, node, nodes, pod
from tests.support.world import World

TYPE_KEY = "volcano.sh/resource-strategy-scoring-type"
WEIGHTS_KEY = "volcano.sh/resource-strategy-weight"
MOST, LEAST = {"type": "MostAllocated"}, {"type": "LeastAllocated"}


def using(**arguments):
    plugin = {"resource-strategy-fit": {"arguments": arguments}}
    return conf(without=["nodeorder", "binpack"], **plugin)


def score(arguments, fill, **pod_options):
    (plugin,) = read_policy(using(**arguments)).fill_scorers
    return plugin.score(World(pod("p", **pod_options)).state.pods["default/p"].shape, fill)


def test_it_packs_gpus_and_spreads_the_rest():
    configuration = using(resources={GPU: MOST | {"weight": 5}, "cpu": LEAST})
    world = World(nodes(2, gpu=8), gang("gpus", 4, gpu=1, cpu=1), conf=configuration)
    assert world.nodes_of("gpus") == {"n1": 4}
    assert World(nodes(2), gang("cpus", 4, cpu=1), conf=configuration).nodes_of("cpus") == {
        "n1": 2,
        "n2": 2,
    }


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, (0.75 + 0.5) / 2 * 1000),
        ({"resourceStrategyFitWeight": 0}, 0),
        ({"resources": {GPU: MOST | {"weight": 3}, "cpu": {}}}, (3 * 1 + 0.75) / 4 * 1000),
        ({"resources": {GPU: MOST | {"weight": 0}, "cpu": {}}}, (1 + 0.75) / 2 * 1000),
        ({"resources": {"example.com/unasked": MOST}}, 0),
        ({"resources": {"nvidia*": LEAST, "nvidia.com/*": MOST}}, 1000),
        ({"resources": {"nvidia.com/gpu*": MOST, GPU: LEAST}}, 0),
    ],
)
def test_the_score_is_the_weighted_mean_of_the_listed_resources_that_are_asked_for(
    arguments, expected
):
    fill = {"cpu": 0.25, "memory": 0.5, GPU: 1.0, "pods": 0.1}
    assert score(arguments, fill, cpu=1, memory="1Gi", gpu=1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ({TYPE_KEY: "MostAllocated", WEIGHTS_KEY: '{"cpu": 2}'}, 250),
        ({WEIGHTS_KEY: '{"cpu": 2}'}, 750),
        ({TYPE_KEY: "MostAllocated"}, 0),
        ({TYPE_KEY: "MostAllocated", WEIGHTS_KEY: "[cpu"}, 0),
        ({TYPE_KEY: "MostAllocated", WEIGHTS_KEY: '{"cpu": ' + "[" * 9999}, 0),
    ],
)
def test_a_pods_annotations_replace_the_configured_resources(notes, expected):
    fill = {"cpu": 0.25, "memory": 0.5, "pods": 0.1}
    assert score({}, fill, cpu=1, memory="1Gi", annotations=notes) == pytest.approx(expected)


@pytest.mark.parametrize(("enable", "chosen"), [(True, "z-plain"), (False, "a-gpu")])
def test_sra_steers_a_pod_away_from_nodes_with_scarce_resources(enable, chosen):
    sra = {"enable": enable, "resources": f"{GPU}, example.com/fpga", "weight": 10}
    world = World(node("a-gpu", gpu=8), node("z-plain"), gang("g", cpu=1), conf=using(sra=sra))
    assert world.nodes_of("g") == {chosen: 1}


class TestProportional:
    CONF = using(
        proportional={"enable": True, "resources": GPU, "resourceProportion": {f"{GPU}.cpu": 4}}
    )

    def test_pods_without_gpus_leave_cpu_for_each_idle_one(self):
        work = gang("g", 8, minimum=1, cpu=2)
        world = World(node("n", cpu=16, gpu=2), work, conf=self.CONF)
        assert world.running == {"g": 4}
        assert "short of CPU by the rule of resource-strategy-fit" in world.cause("g").message

    def test_a_gpu_pod_may_use_it_and_what_it_does_not_need_comes_free(self):
        world = World(node("n", cpu=16, gpu=2), gang("g", 8, minimum=1, cpu=2), conf=self.CONF)
        assert world.add(gang("gpus", gpu=2, cpu=2)).running == {"g": 7, "gpus": 1}

    def test_memory_is_kept_too_in_gigabytes(self):
        world = World(
            node("n", memory="3G", gpu=2), gang("g", 3, minimum=1, memory="1G"), conf=self.CONF
        )
        assert world.running == {"g": 1}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"resources": "cpu"}, "resources is 'cpu'; write a mapping"),
        ({"resources": {"cpu": {"type": "Most"}}}, "cpu: type is 'Most'; write MostAllocated or"),
        ({"sra": {"enable": "maybe"}}, "sra: enable is 'maybe'; write true or false"),
    ],
)
def test_a_wrong_value_is_refused_with_its_place(arguments, error):
    with pytest.raises(InputError, match=error):
        read_policy(using(**arguments))


def test_an_unknown_nested_argument_gets_a_warning():
    (warning,) = read_policy(using(sra={"wieght": 1})).warnings
    assert warning.startswith("resource-strategy-fit: sra: vcweb does not read wieght")
