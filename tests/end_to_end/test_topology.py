"""Network domains on a real kube-apiserver, under the roles that are shipped."""

import json

import yaml

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import key_of
from tests.support.builders import gang, node
from tests.support.network import ONE_RACK, discovery, hyper_node, rack_nodes, racks
from tests.support.processes import eventually, vcweb


def nodes_in_use(plane):
    return sorted(pod["spec"]["nodeName"] for pod in plane.store.items(Kind.POD))


def test_a_hard_gang_starts_once_a_hyper_node_gives_it_a_rack(plane, serve):
    plane.add(rack_nodes(a=1, b=2), gang("g", 2, gpu=8, networkTopology=ONE_RACK))
    with serve():
        eventually(lambda: plane.status(Kind.POD_GROUP, "default/g").get("conditions"))
        plane.add(hyper_node("b", 1, pattern="^b-"), hyper_node("bad", 1, pattern="("))
        eventually(lambda: len(plane.bound()) == 2)
        eventually(lambda: plane.status(Kind.HYPER_NODE, "b") == {"nodeCount": 2})
        eventually(lambda: plane.events("Invalid"))
    assert nodes_in_use(plane) == ["b-0", "b-1"]


def test_the_config_map_that_names_the_labels_is_watched(plane, serve):
    labelled = [node(name, labels={"rack": name[0]}, gpu=8) for name in ("a-0", "b-0", "b-1")]
    plane.kubectl("create", "namespace", "volcano-system", check=False)
    plane.add(labelled, gang("g", 2, gpu=8, networkTopology={"highestTierName": "rack"}))
    with serve() as running:
        eventually(lambda: plane.status(Kind.POD_GROUP, "default/g").get("conditions"))
        plane.add(config_map := discovery("rack"))
        try:
            eventually(lambda: len(plane.bound()) == 2)
        finally:
            plane.remove(Kind.CONFIG_MAP, key_of(config_map))
        assert "may not" not in running.output
    assert nodes_in_use(plane) == ["b-0", "b-1"]


def test_a_replay_says_how_many_gangs_started_in_their_ideal_tier(tmp_path):
    (nodes := tmp_path / "nodes.yaml").write_text(yaml.safe_dump_all(racks(gpu=1, a=3, b=2)))
    (trace := tmp_path / "trace.csv").write_text("submit,duration,gpus\n0,99,2\n1,99,3\n")

    def closeness(*flags):
        done = vcweb("replay", trace, "-f", nodes, "-o", "json", *flags)
        return json.loads(done.stdout)["topology"]["in_ideal_tier"]

    assert [closeness(), closeness("--topology", "soft"), closeness("--topology", "hard")] == [
        0.5,
        1,
        1,
    ]
