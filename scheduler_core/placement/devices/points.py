"""What cards and devices add to the scores of nodes."""

import numpy as np

from scheduler_core.framework.hooks import CardScorer, Fill, PerNode
from scheduler_core.objects.quantity import is_device_key, is_gpu
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.devices.amounts import OnNode
from scheduler_core.placement.filters import NO_FIT, NodeFilters
from scheduler_core.state.columns import Room

# A node that gives an earlier alternative of a request outweighs every other preference.
_POINTS_AN_ALTERNATIVE = 1e5


class DevicePoints:
    """Scores the nodes of one `Room`."""

    def __init__(self, filters: NodeFilters, room: Room, scorer: CardScorer | None) -> None:
        self._fit = filters.resources.devices
        self._room = room
        self._allocatable = filters.columns.allocatable
        has_cards = any(node.devices and node.devices.cards for node in filters.columns.nodes)
        self._scorer = scorer if has_cards and scorer and scorer.card_weight else None
        self._judges_every_pod = bool(self._scorer and self._scorer.replaces_fill)

    def is_about_cards(self, shape: Shape) -> bool:
        """Whether such a pod's scores depend on the nodes' cards."""
        return self._judges_every_pod or bool(shape.devices and shape.devices.slices)

    def fill(self, shape: Shape, rows: PerNode) -> dict[str, Fill]:
        """How full of GPUs such a pod would leave the nodes, however those were asked for."""
        fill: dict[str, Fill] = {}
        for name, amount in shape.requests.items():
            if is_gpu(name) and name in self._allocatable:
                size = self._allocatable[name][rows]
                fill[name] = 1 - (self._room.unused(name, rows) - amount) / (size + (size == 0))
            elif name not in shape.takes and (is_gpu(name) or is_device_key(name)):
                fill[name] = 0.0
        return fill

    def points(
        self, shape: Shape, rows: PerNode, nth: PerNode, fits: PerNode, by_fill: Fill
    ) -> Fill:
        """The points of the `nth` such pod on the nodes that it `fits`, given those `by_fill`."""
        numbers = self._fit.numbers[rows]
        numbers, nth, fits, points = np.broadcast_arrays(numbers, nth, fits, by_fill)
        points, free = points.astype(np.float64), self._room.free
        if self._scorer and self.is_about_cards(shape):
            where = fits & self._fit.cards.has_cards[numbers]
            if where.any():
                nodes = self._fit.on_rows(free, numbers[where], {})
                by_cards = self._scorer.card_weight * self._fit.cards.points(
                    shape, nodes, nth[where]
                )
                points[where] = by_cards + (0 if self._judges_every_pod else points[where])
        if shape.devices and (claims := shape.devices.claims):
            nodes = self._fit.on_rows(free, numbers[fits], {})
            passed = self._fit.claims.alternatives_passed(claims, nodes)
            points[fits] -= _POINTS_AN_ALTERNATIVE * passed
        return points

    def points_for_claims(self, shape: Shape, row: int) -> float:
        """What one node gains or loses by the pod's claims, or `NO_FIT`."""
        if not shape.devices or not shape.devices.claims:
            return 0.0
        passed = self._fit.claims.passed_on(shape.devices.claims, OnNode(self._room.free, row, {}))
        return NO_FIT if passed is None else -_POINTS_AN_ALTERNATIVE * passed
