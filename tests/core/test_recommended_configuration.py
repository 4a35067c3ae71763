"""The recommended configuration, and the advice that other configurations get."""

import pytest
import yaml

from scheduler_core.advice import advice_on
from scheduler_core.configuration import RECOMMENDED_CONFIGURATION, read_policy
from scheduler_core.objects.quantity import GPU
from tests.support.builders import conf, gang, nodes
from tests.support.processes import REPOSITORY
from tests.support.world import World

BINPACK = {"binpack.weight": 10, "binpack.resources": GPU, f"binpack.resources.{GPU}": 10}


def test_the_example_and_the_install_have_it():
    assert (REPOSITORY / "examples/fair-share.conf").read_bytes() == RECOMMENDED_CONFIGURATION
    *_, config_map = yaml.safe_load_all((REPOSITORY / "deploy/schedule/worker.yaml").read_text())
    assert config_map["data"]["volcano-scheduler.conf"].encode() == RECOMMENDED_CONFIGURATION


def test_it_gets_no_warning_and_no_advice():
    policy = read_policy(RECOMMENDED_CONFIGURATION)
    assert (policy.warnings, advice_on(policy, [GPU, "amd.com/gpu"])) == ((), [])


@pytest.mark.parametrize(
    "configuration", [RECOMMENDED_CONFIGURATION, conf(), conf(binpack={"arguments": BINPACK})]
)
def test_a_configuration_is_said_to_spread_gpus_exactly_if_it_does(configuration):
    work = gang("g", 4, gpu=1, cpu=5, memory="85Gi")
    spreads = len(World(nodes(4, gpu=8), work, conf=configuration).nodes_of("g")) > 1
    advice = " ".join(advice_on(read_policy(configuration), [GPU]))
    assert ("are spread over the nodes" in advice) == spreads


def test_volcanos_default_also_holds_nothing_for_large_gangs():
    assert "No nodes are held for a large gang" in advice_on(read_policy(), [GPU])[1]


def test_a_cluster_without_gpus_gets_no_advice():
    assert advice_on(read_policy(), ["cpu", "memory"]) == []


def test_a_pods_own_preference_outweighs_packing():
    preferred = [
        {
            "weight": 1,
            "preference": {
                "matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n2"]}]
            },
        }
    ]
    spec = {
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    }
    world = World(nodes(2, gpu=8), gang("there", gpu=7, on="n1"), conf=RECOMMENDED_CONFIGURATION)
    assert world.add(gang("g", gpu=1, spec=spec)).nodes_of("g") == {"n2": 1}
