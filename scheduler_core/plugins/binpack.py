"""Prefers the fullest node, which keeps whole nodes free for large pods."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import Fill, FillScorer
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.quantity import CPU, MEMORY
from scheduler_core.objects.shape import Shape


@dataclass(frozen=True)
class Binpack(Plugin):
    """Packs pods onto the fullest nodes, by the weighted mean of their resources' fill."""

    name = "binpack"
    hooks = (FillScorer,)

    weight: int
    resources: Mapping[str, int]

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read the weights. A negative one counts as 1, as in Volcano."""
        keys = {CPU: "binpack.cpu", MEMORY: "binpack.memory"}
        keys |= {name: f"binpack.resources.{name}" for name in arguments.names("binpack.resources")}
        weights = {name: arguments.integer(key, 1) for name, key in keys.items()}
        return cls(
            weight=arguments.integer("binpack.weight", 1),
            resources={name: 1 if weight < 0 else weight for name, weight in weights.items()},
        )

    def score(self, shape: Shape, fill: Mapping[str, Fill]) -> Fill:
        """The weighted mean fill of the requested resources, from 0 to 100 times `weight`."""
        points, weights = 0.0, 0
        for name, weight in self.resources.items():
            if name in shape.requests:
                points, weights = points + weight * fill[name], weights + weight
        return points * (100 * self.weight / weights) if weights else 0.0
