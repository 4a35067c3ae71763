"""Hands out each GPU whole or as two halves.

A node lists both, such as 1 `nvidia.com/gpu` and 2 `example.com/half-gpu`. They are the same card,
which the plain rule of fit does not know. A pod asks for one kind or the other.
"""

import numpy as np

from scheduler_core.framework.hooks import NodeResource
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.quantity import GPU, ONE_GPU

HALF = "example.com/half-gpu"


def used(nodes, name):
    return nodes.allocatable(name) - nodes.free(name)


def cards_for(halves):
    return (halves + 1) // 2 * ONE_GPU


class HalfGpus(Plugin):
    name = "half-gpus"
    hooks = (NodeResource,)

    def slots(self, shape, nodes):
        if whole := shape.requests.get(GPU):
            return (nodes.free(GPU) - cards_for(used(nodes, HALF))) // whole
        if halves := shape.requests.get(HALF):
            return (nodes.free(HALF) - 2 * used(nodes, GPU) // ONE_GPU) // halves
        return None

    def shortfall(self, shape, nodes):
        if whole := shape.requests.get(GPU):
            cards = np.minimum(used(nodes, GPU) + whole, nodes.allocatable(GPU))
            return {HALF: 2 * cards // ONE_GPU - nodes.free(HALF)}
        if halves := shape.requests.get(HALF):
            in_all = np.minimum(used(nodes, HALF) + halves, nodes.allocatable(HALF))
            return {GPU: cards_for(in_all) - nodes.free(GPU)}
        return {}
