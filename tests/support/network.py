"""Racks, blocks and topologies from short forms. A node's rack is its name up to the hyphen."""

from collections import Counter

import yaml

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.topology import PARTITION_KEY
from scheduler_core.objects.wire import dig
from tests.support.builders import node, task

ONE_RACK = {"mode": "hard", "highestTierAllowed": 1}
ONE_BLOCK = {"mode": "hard", "highestTierAllowed": 2}
SOFT = {"mode": "soft"}


def hyper_node(name, tier, *, pattern=None, nodes=(), children=(), labels=None, tier_name=None):
    selectors = [("Node", {"exactMatch": {"name": each}}) for each in nodes]
    selectors += [("HyperNode", {"exactMatch": {"name": each}}) for each in children]
    selectors += [("Node", {"regexMatch": {"pattern": pattern}})] * (pattern is not None)
    selectors += [("Node", {"labelMatch": {"matchLabels": labels}})] * (labels is not None)
    spec = {
        "tier": tier,
        "tierName": {1: "rack", 2: "block"}.get(tier, "") if tier_name is None else tier_name,
        "members": [{"type": kind, "selector": selector} for kind, selector in selectors],
    }
    return Kind.HYPER_NODE.document(name, spec=spec)


def rack_nodes(gpu=8, **sizes):
    return [node(f"{rack}-{i}", gpu=gpu) for rack, size in sizes.items() for i in range(size)]


def racks(gpu=8, **sizes):
    """For each keyword, a rack with so many nodes."""
    return [*rack_nodes(gpu, **sizes), *(hyper_node(r, 1, pattern=f"^{r}-") for r in sizes)]


def block(name, *of_racks):
    return hyper_node(name, 2, children=of_racks)


def discovery(*labels, source="label"):
    levels = [{"nodeLabel": each} for each in (*labels, "kubernetes.io/hostname")]
    entry = {"source": source, "enabled": True, "config": {"networkTopologyTypes": {"a": levels}}}
    text = yaml.safe_dump({"networkTopologyDiscovery": [entry]})
    key = "volcano-system/volcano-controller-configmap"
    return Kind.CONFIG_MAP.document(key, data={"volcano-controller.conf": text})


def partitioned(name, total, size, least=0, topology=None, **options):
    policy = {"totalPartitions": total, "partitionSize": size, "minPartitions": least}
    policy |= {"networkTopology": topology} if topology else {}
    return task(name, total * size, **options) | {"partitionPolicy": policy}


def rack_of(pod):
    return (dig(pod, "spec", "nodeName") or "").partition("-")[0]


def running(world, name):
    """The running pods of a group or a Job, by index."""
    pods = (
        pod
        for pod in world.cluster.items(Kind.POD)
        if pod["metadata"]["name"].startswith(f"{name}-")
        and dig(pod, "status", "phase") == "Running"
        and "deletionTimestamp" not in pod["metadata"]
    )
    return sorted(pods, key=lambda pod: (len(pod["metadata"]["name"]), pod["metadata"]["name"]))


def racks_of(world, name):
    return dict(Counter(map(rack_of, running(world, name))))


def partitions_of(world, name):
    """For each partition that has pods running, their racks."""
    found = {}
    for pod in running(world, name):
        if (partition := pod["metadata"]["labels"].get(PARTITION_KEY)) is not None:
            found.setdefault(int(partition), []).append(rack_of(pod))
    return {partition: "".join(sorted(names)) for partition, names in found.items()}
