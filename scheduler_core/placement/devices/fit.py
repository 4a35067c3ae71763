"""The rule of fit for a pod that has yet to be given its cards and devices."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from scheduler_core.framework.hooks import CardScorer, PerNode
from scheduler_core.objects.amounts import summed
from scheduler_core.objects.cards import SliceRequest
from scheduler_core.objects.pod_devices import Given
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.devices.amounts import Choice, OnNode, OnRows
from scheduler_core.placement.devices.cards import CardFit
from scheduler_core.placement.devices.claims import ClaimFit, Claims
from scheduler_core.state.columns import Column, Columns, Mask

Free = Mapping[str, Column]
Kept = Mapping[str, PerNode]


class DeviceFit:
    """Cards and claims together, for the nodes of one `Columns`.

    Where a method takes `rows`, that is one row, an array of rows, or a slice.
    """

    def __init__(self, columns: Columns, scorer: CardScorer | None) -> None:
        self.claims = ClaimFit(columns)
        self._columns = columns
        self._scorer = scorer
        self.numbers = np.arange(len(columns))  # of the rows

    @cached_property
    def cards(self) -> CardFit:
        """The part that is about vGPU."""
        return CardFit(self._columns, self._scorer)

    def on_rows(self, free: Free, rows: PerNode, kept: Kept) -> OnRows:
        """These rows of a table of what is free."""
        return OnRows(free, np.ravel(self.numbers[rows]), kept)

    def slots(self, shape: Shape, free: Free, rows: PerNode, kept: Kept) -> PerNode:
        """How many such pods the nodes have the cards and devices for."""
        counts = self._answers(shape, self.on_rows(free, rows, kept), CardFit.slots, ClaimFit.slots)
        return counts.min(axis=0).reshape(self.numbers[rows].shape)[()]

    def gap(self, shape: Shape, free: Free, rows: PerNode, kept: Kept) -> PerNode:
        """How much of `SOME_DEVICES` the nodes lack for one such pod."""
        gaps = self._answers(shape, self.on_rows(free, rows, kept), CardFit.gap, ClaimFit.gap)
        return gaps.max(axis=0).reshape(self.numbers[rows].shape)[()]

    def _answers(
        self,
        shape: Shape,
        nodes: OnRows,
        of_cards: Callable[[CardFit, SliceRequest, OnRows], Column],
        of_claims: Callable[[ClaimFit, Claims, OnRows], Column],
    ) -> Column:
        """One for the pod's slices and one for its claims, of those that it has."""
        assert shape.devices
        slices, claims = shape.devices.slices, shape.devices.claims
        answers = [of_cards(self.cards, slices, nodes)] if slices else []
        return np.array(answers + ([of_claims(self.claims, claims, nodes)] if claims else []))

    def choose(
        self, shape: Shape, node: OnNode, now: OnNode | None = None, *, is_frugal: bool = False
    ) -> Choice | None:
        """Cards and devices that are free in `node`.

        Where that shows the node as it could become, those that are closest to free `now` go first.
        If it `is_frugal`, those go first that cost the least, and leave the most for other pods.
        """
        assert shape.devices
        if not shape.devices.slices:
            return self.claims.choose(shape.devices.claims, node, now, is_frugal=is_frugal)
        slices = self.cards.choose(shape, node, now, is_frugal=is_frugal)
        if not slices or not shape.devices.claims:
            return slices
        if not (claims := self.claims.choose(shape.devices.claims, node, now, is_frugal=is_frugal)):
            return None
        given = Given(slices.given.slices, claims.given.claims)
        return Choice(slices.parts | claims.parts, summed(slices.charges, claims.charges), given)

    def like(self, shape: Shape, row: int) -> Mask:
        """The nodes on which such a pod would be charged about as it is on this one."""
        assert shape.devices
        model = self._columns.nodes[row].gpu_model
        alike = np.array([node.gpu_model == model for node in self._columns.nodes])
        if shape.devices.slices:
            alike &= self.cards.like(row)
        if shape.devices.claims:
            alike &= self.claims.like(shape.devices.claims, row)
        return alike
