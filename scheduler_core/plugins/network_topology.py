"""Packs pods that have no topology into busy domains, so that whole ones stay free for gangs.

That is all that this plugin does. Limits and sub-groups bind with or without it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import DomainScorer
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.quantity import CPU, MEMORY
from scheduler_core.objects.shape import Shape
from scheduler_core.state.columns import Columns, Room, Scores

_PREFIX = "hypernode.binpack."


@dataclass(frozen=True)
class NetworkTopologyAware(Plugin):
    """Scores a node by how full a pod would leave its domains, the closest counting most."""

    name = "network-topology-aware"
    hooks = (DomainScorer,)

    weight: int
    resources: Mapping[str, int]
    fading: float
    most_domains: int  # for eviction; 0 leaves that to the action's `maxDomains`

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read the weights. A negative one counts as 1, as in Volcano."""
        keys = {CPU: CPU, MEMORY: MEMORY}
        keys |= {name: f"resources.{name}" for name in arguments.names(f"{_PREFIX}resources")}
        weights = {name: arguments.integer(_PREFIX + key, 1) for name, key in keys.items()}
        weight = arguments.integer("weight", 1)
        is_on = arguments.boolean(f"{_PREFIX}normal-pod.enable", default=True)
        return cls(
            weight=(1 if weight < 0 else weight) if is_on else 0,
            resources={name: 1 if each < 0 else each for name, each in weights.items()},
            fading=arguments.number(f"{_PREFIX}normal-pod.fading", 0.8),
            most_domains=max(arguments.integer("hypernode.gradient.evict.max-hypernodes", 0), 0),
        )

    def score_domains(self, shape: Shape, nodes: Columns, room: Room) -> Scores:
        """The mean fill over the tiers, from 0 to 100 times `weight`."""
        network = nodes.network
        weights = {
            r: w for r, w in self.resources.items() if r in shape.requests and r in room.free
        }
        if not self.weight or not any(weights.values()):
            return np.zeros(len(nodes))
        fill = np.zeros(len(network.domains))
        for name, weight in weights.items():
            whole = network.sums(nodes.allocatable.get(name, room.free[name] * 0))
            used = whole - network.sums(room.unused(name)) + shape.requests[name]
            fill += weight * used / np.maximum(whole, 1)
        # A node that has no domain in a tier counts as full there: it is no use to a gang.
        fill = np.append(np.minimum(fill / sum(weights.values()), 1), 1.0)
        lowest = min(network.by_tier)
        fading = {tier: self.fading ** min(tier - lowest, 32) for tier in network.by_tier}
        points = sum(fading[tier] * fill[numbers] for tier, numbers in network.by_tier.items())
        return np.asarray(points * (100 * self.weight / sum(fading.values())))
