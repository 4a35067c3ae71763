"""Packs some resources and spreads others, and keeps pods from stranding devices."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import (
    Fill,
    FillScorer,
    NodeAmounts,
    NodePreference,
    NodeResource,
    PerNode,
)
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.constraints import Constraints
from scheduler_core.objects.quantity import CPU, LARGEST_ON_A_NODE, MEMORY, PODS, unit_of
from scheduler_core.objects.shape import Shape
from scheduler_core.state.columns import Columns, Mask, Scores

_TYPES = {"mostallocated": True, "leastallocated": False}
_MILLICORES, _GIGABYTE = 1000, 10**9


class Strategy(NamedTuple):
    """How to score one resource, or all whose names start with what is before a `*`."""

    name: str
    most_allocated: bool
    weight: int


class Proportion(NamedTuple):
    """What a node must keep idle for each idle unit of a device."""

    device: str
    beside: Mapping[str, int]


@dataclass(frozen=True)
class ResourceStrategyFit(Plugin):
    """Scores each resource by its own strategy, and prefers nodes without scarce ones."""

    name = "resource-strategy-fit"
    hooks: ClassVar[tuple[type, ...]] = (FillScorer, NodePreference)

    weight: int
    strategies: tuple[Strategy, ...]
    scarce_weight: int  # the argument `sra`: scarce resource avoidance
    scarce: Mapping[str, int]  # each with its weight
    proportions: tuple[Proportion, ...]

    @classmethod
    def configured(cls, arguments: Arguments) -> "ResourceStrategyFit":
        """Read the three parts. Only `proportional` rules nodes out, so only it adds that hook."""
        weight = arguments.integer("resourceStrategyFitWeight", 10)
        strategies = _strategies(arguments.section("resources"))
        scarce = _scarce(arguments.section("sra"))
        proportions = _proportions(arguments.section("proportional"))
        form = Proportional if proportions else ResourceStrategyFit
        return form(10 if weight < 0 else weight, strategies, *scarce, proportions)

    def score(self, shape: Shape, fill: Mapping[str, Fill]) -> Fill:
        """The weighted mean over the requested resources, from 0 to 100 times `weight`."""
        points, weights = 0.0, 0
        for name, most_allocated, weight in _strategies_for(shape, self.strategies):
            points = points + weight * (fill[name] if most_allocated else 1 - fill[name])
            weights += weight
        return points * (100 * self.weight / weights) if weights else 0.0

    def prefer(self, constraints: Constraints, nodes: Columns, eligible: Mask) -> Scores:
        """Up to 100 times `scarce_weight`, for the part of the scarce resources a node lacks."""
        lacking = np.zeros(len(nodes))
        for name, weight in self.scarce.items():
            lacking += weight * (nodes.allocatable.get(name, 0) == 0)
        return lacking * (100 * self.scarce_weight / max(sum(self.scarce.values()), 1))


class Proportional(ResourceStrategyFit):
    """Also keeps cpu and memory idle beside idle devices, from the pods that ask for none."""

    hooks = (*ResourceStrategyFit.hooks, NodeResource)

    def slots(self, shape: Shape, nodes: NodeAmounts) -> PerNode | None:
        """How many such pods leave enough idle."""
        slots = None
        for name, spare in self._spare(shape, nodes).items():
            amount = shape.requests.get(name)
            fitting = spare // amount if amount else np.where(spare >= 0, LARGEST_ON_A_NODE, 0)
            slots = fitting if slots is None else np.minimum(slots, fitting)
        return slots

    def shortfall(self, shape: Shape, nodes: NodeAmounts) -> Mapping[str, PerNode]:
        """How far one such pod would leave too little idle."""
        spare = self._spare(shape, nodes)
        return {name: shape.requests.get(name, 0) - spare[name] for name in spare}

    def _spare(self, shape: Shape, nodes: NodeAmounts) -> dict[str, PerNode]:
        """The cpu and memory that such a pod may use. Empty if it asks for one of the devices."""
        if any(each.device in shape.requests for each in self.proportions):
            return {}
        spare = {}
        for name in (CPU, MEMORY):
            kept: PerNode = 0
            for device, beside in self.proportions:
                kept = np.maximum(kept, nodes.free(device) * (beside[name] / unit_of(device)))
            # Worked out as floats, which an absurd count of devices cannot overflow.
            kept = np.minimum(kept, LARGEST_ON_A_NODE).astype(np.int64)
            spare[name] = np.maximum(nodes.free(name), 0) - kept
        return spare


@lru_cache(maxsize=1024)
def _strategies_for(shape: Shape, configured: tuple[Strategy, ...]) -> list[Strategy]:
    """The strategy for each resource that the pod requests: by name, else by the longest prefix."""
    if own := shape.constraints.scoring:
        configured = tuple(Strategy(name, own.most_allocated, w) for name, w in own.weights)
    found = []
    for name in shape.requests:
        matching = [each for each in configured if each.name == name]
        if not matching and name != PODS:
            patterns = (each for each in configured if each.name.endswith("*"))
            matching = [each for each in patterns if name.startswith(each.name[:-1])]
        if matching:
            found.append(max(matching, key=lambda each: len(each.name))._replace(name=name))
    return found


def _strategies(resources: Arguments) -> tuple[Strategy, ...]:
    strategies = []
    for name in list(resources.unread):
        entry = resources.section(name)
        kind = entry.raw("type", None) or "LeastAllocated"
        if (most_allocated := _TYPES.get(str(kind).strip().lower())) is None:
            raise entry.wrong("type", kind, "MostAllocated or LeastAllocated")
        strategies.append(Strategy(name, most_allocated, max(entry.integer("weight", 1), 1)))
    return tuple(strategies) or (Strategy(CPU, False, 1), Strategy(MEMORY, False, 1))


def _scarce(sra: Arguments) -> tuple[int, dict[str, int]]:
    is_on, weight = sra.boolean("enable", default=False), sra.integer("weight", 0)
    given = sra.section("resourceWeight")
    weights = {name: given.integer(name, 1) for name in dict.fromkeys(sra.names("resources"))}
    if not is_on:
        return 0, {}
    return max(weight, 0), {name: 1 if each < 0 else each for name, each in weights.items()}


def _proportions(proportional: Arguments) -> tuple[Proportion, ...]:
    is_on = proportional.boolean("enable", default=False)
    given, proportions = proportional.section("resourceProportion"), []
    for device in dict.fromkeys(proportional.names("resources")):
        cpu = round(given.number(f"{device}.cpu", 1) * _MILLICORES)
        memory = round(given.number(f"{device}.memory", 1) * _GIGABYTE)
        proportions.append(Proportion(device, {CPU: cpu, MEMORY: memory}))
    return tuple(proportions) if is_on else ()
