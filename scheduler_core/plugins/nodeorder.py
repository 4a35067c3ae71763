"""kube-scheduler's scorers, each worth up to 100 points times its weight."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import Fill, FillScorer, InterPodScorer, NodePreference
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.constraints import Constraints
from scheduler_core.objects.quantity import CPU, GPU, MEMORY, PODS
from scheduler_core.objects.shape import Shape
from scheduler_core.plugins.inter_pod import affinity_points, spread_points
from scheduler_core.state.columns import Column, Columns, Mask, Room, Scores


@dataclass(frozen=True)
class NodeOrder(Plugin):
    """Scores nodes as kube-scheduler does. Each field is the weight of one scorer."""

    name = "nodeorder"
    hooks = (FillScorer, NodePreference, InterPodScorer)

    least_requested: int
    most_requested: int
    balanced: int
    node_affinity: int
    taints: int
    pod_affinity: int
    spread: int

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read the weights, with Volcano's defaults."""
        return cls(
            least_requested=arguments.integer("leastrequested.weight", 1),
            most_requested=arguments.integer("mostrequested.weight", 0),
            balanced=arguments.integer("balancedresource.weight", 1),
            node_affinity=arguments.integer("nodeaffinity.weight", 2),
            taints=arguments.integer("tainttoleration.weight", 3),
            pod_affinity=arguments.integer("podaffinity.weight", 2),
            spread=arguments.integer("podtopologyspread.weight", 2),
        )

    def score(self, shape: Shape, fill: Mapping[str, Fill]) -> Fill:
        """Points for least or most requested, and for a balanced use of resources."""
        cpu, memory = fill[CPU], fill[MEMORY]
        # A pod without requests changes only the pod count; without it, all would go to one node.
        fullness = fill[PODS] if shape.best_effort else (cpu + memory) / 2
        if (gpu := fill.get(GPU)) is None:
            unevenness = abs(cpu - memory) / 2
        else:
            a, b, c = cpu - memory, memory - gpu, gpu - cpu
            unevenness = np.sqrt(a * a + b * b + c * c) / 3  # their standard deviation
        slope = self.most_requested - self.least_requested
        return 100 * (slope * fullness - self.balanced * unevenness)

    def prefer(self, constraints: Constraints, nodes: Columns, eligible: Mask) -> Scores:
        """Points for preferred node affinity, less those for `PreferNoSchedule` taints."""
        liked = np.zeros(len(nodes), dtype=np.int64)
        for term in constraints.preferred:
            liked += min(max(term.weight, 0), 100) * nodes.matching(term.preference)
        disliked = nodes.taints.count(
            lambda taints: sum(
                taint.effect == "PreferNoSchedule" and not constraints.tolerates(taint)
                for taint in taints
            )
        )
        points = self.node_affinity * _percent(liked, eligible)
        points -= self.taints * _percent(disliked, eligible)
        return points

    def score_nodes(
        self, shape: Shape, nodes: Columns, room: Room, feasible: Mask
    ) -> Scores | float:
        """Points for preferred pod affinity, and for soft spread constraints."""
        about = shape.constraints, nodes, room, feasible
        return self.pod_affinity * affinity_points(*about) + self.spread * spread_points(*about)


def _percent(counts: Column, eligible: Mask) -> Scores:
    return counts * (100 / int(counts.max(where=eligible, initial=1)))
