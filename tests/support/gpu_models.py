"""A cluster with two GPU models, whose nodes are h1, h2, … and l1, l2, …"""

from collections import Counter

from tests.support.builders import by_capacity, conf, nodes

H100, L4 = "gpu-model/h100", "gpu-model/l4"
ON_H100, ON_L4 = ({"nodeSelector": {"model": name}} for name in ("h100", "l4"))


def two_models(each=1):
    return [nodes(each, name[0], gpu=8, labels={"model": name}) for name in ("h100", "l4")]


def by_model(actions="enqueue, allocate, backfill", plugin="proportion", label="model", **options):
    configure = conf if plugin == "proportion" else by_capacity
    return configure(actions, **{plugin: {"arguments": {"gpu-model-label": label}}}, **options)


def models_of(world, group):
    """Its running pods, by the first letter of their model."""
    return dict(Counter(name[0] for name in Counter(world.nodes_of(group)).elements()))
