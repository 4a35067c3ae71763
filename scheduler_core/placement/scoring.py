"""Which node a pod goes on. Scores are per shape, and are kept between sessions."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.hooks import Fill, FillScorer, PerNode
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.device_use import CHARGED_GPUS, is_part
from scheduler_core.objects.quantity import CPU, MEMORY, PODS
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.units import in_reading_order, noun
from scheduler_core.placement.devices.amounts import OnNode
from scheduler_core.placement.devices.gang import DeviceSource
from scheduler_core.placement.devices.lack import Lack, lack_of
from scheduler_core.placement.devices.points import DevicePoints
from scheduler_core.placement.filters import NO_FIT, NodeFilters
from scheduler_core.placement.resources import EVERY_ROW, Kept, Rows
from scheduler_core.state.columns import Mask, Room, Scores

Reserved = Mapping[int, Amounts]  # by row, the room that is kept for other gangs

OUTSIDE = "outside the domain that its gang must share"
_SHAPES_KEPT = 256
_FEW_ROWS = 8  # up to here, rescoring one by one beats the fixed cost of array operations
# Scores are rounded to a millionth, so that a tie goes to the first name, and not to the last bit
# of a float.
_PRECISION = 1e6


class FitError(NamedTuple):
    """Why a pod fits no node."""

    rejections: dict[str, int]  # nodes, by reason
    resource: str | None  # what ruled out the last of them
    most_free: int  # of that resource, on any of those
    by_rules: list[str]  # the reasons that are rules, and not room
    lack: Lack | None = None  # if it was cards or devices that ruled out the last of them


@dataclass(slots=True)
class _ScoreColumn:
    """One shape's scores, as of a mark in the room's log."""

    scores: Scores
    mark: int


class NodeScorer:
    """Ranks the nodes of one `Room` for a shape, rescoring only those touched since last asked."""

    def __init__(self, filters: NodeFilters, room: Room, scorers: Sequence[FillScorer]) -> None:
        self.room = room
        self.filters = filters
        self._resources = filters.resources
        self._scorers = scorers
        columns = filters.columns
        self._zeros = np.zeros(len(columns), dtype=np.int64)
        self._sizes = {
            name: np.maximum(columns.allocatable.get(name, self._zeros), 1).astype(np.float64)
            for name in {CPU, MEMORY, *columns.offers}
        }
        is_for_real = scorers is filters.policy.fill_scorers and not room.drained
        by_cards = filters.policy.card_scorer if is_for_real else None
        self._devices = DevicePoints(filters, room, by_cards)
        self.scores_domains = bool(filters.policy.domain_scorers) and columns.network.exists
        self._column = lru_cache(_SHAPES_KEPT)(self._new_column)

    def best_row(self, shape: Shape, reserved: Reserved, mask: Mask | None = None) -> int | None:
        """The best node for one pod, of those in `mask`, that leaves `reserved` alone."""
        scores = self.scores(shape)
        if mask is not None:
            scores = np.where(mask, scores, NO_FIT)
        if not len(scores):
            return None
        row = int(scores.argmax())
        if row in reserved and not self._resources.fits(shape, self.room.free, row, reserved[row]):
            scores = self._outside(reserved, shape, scores)
            row = int(scores.argmax())
        return None if scores[row] == NO_FIT else row

    def best_rows(
        self, shape: Shape, number: int, reserved: Reserved, mask: Mask | None = None
    ) -> list[int]:
        """What `best_row` would give for one pod after another, until none fits.

        Only for a shape without tags. If it `scores_domains`, only within one lowest domain.
        """
        if number == 1:
            row = self.best_row(shape, reserved, mask)
            return [] if row is None else [row]
        rows = self._fill_greedily(shape, number, {}, mask)
        if reserved:  # most gangs go nowhere near it, so it is looked at only now
            free, fits = self.room.free, self._resources.fits
            for row, pods in Counter(rows).items():
                if row in reserved and not fits(shape, free, row, reserved[row], pods):
                    return self._fill_greedily(shape, number, reserved, mask)
        return rows

    def device_source(self, reserved: Reserved, allowance: Amounts) -> DeviceSource:
        """The cards and devices that are free now, outside `reserved`."""
        free, choose = self.room.free, self._resources.devices.choose
        return DeviceSource(
            self.filters,
            self.room,
            lambda shape, row, is_frugal: choose(
                shape, OnNode(free, row, reserved.get(row, {})), is_frugal=is_frugal
            ),
            allowance,
        )

    def count_feasible(self, shape: Shape, within: Mask | None = None) -> int:
        """How many nodes, of those in `within`, could take one such pod."""
        feasible = self.scores(shape) != NO_FIT
        return int(np.count_nonzero(feasible if within is None else feasible & within))

    def fits(self, shape: Shape, row: int) -> bool:
        """Whether one such pod passes every filter on this node."""
        return (
            self.filters.points(shape.constraints)[row] != NO_FIT
            and self._resources.fits(shape, self.room.free, row)
            and (not shape.tags or bool(self.inter_pod_mask(shape)[row]))
        )

    def inter_pod_mask(self, shape: Shape) -> Mask:
        """The nodes that the rules between pods allow."""
        return ~self._barred_by_pods(shape)

    def scores(self, shape: Shape) -> Scores:
        """Each node's score for one such pod, or `NO_FIT`. The caller must not change it."""
        scores = self._repaired(shape)
        if self.scores_domains:
            for scorer in self.filters.policy.domain_scorers:
                by_domain = scorer.score_domains(shape, self.filters.columns, self.room)
                scores = scores + np.rint(by_domain * _PRECISION)
        if not shape.tags:
            return scores
        # One placement changes a whole domain, so these are worked out afresh each time.
        scores = np.where(self._barred_by_pods(shape), NO_FIT, scores)
        for each in self.filters.policy.inter_pod_scorers:
            points = each.score_nodes(shape, self.filters.columns, self.room, scores != NO_FIT)
            if isinstance(points, np.ndarray) or points:
                scores += np.rint(points * _PRECISION)
        return scores

    def examine(self, shape: Shape, within: Mask | None = None) -> FitError:
        """Count each node under the first reason that rules it out."""
        left = self.filters.columns.everywhere()
        counts: dict[str, int] = {}

        def rule_out(reason: str, rejected: Mask) -> int:
            if number := int(np.count_nonzero(left & rejected)):
                counts[reason] = counts.get(reason, 0) + number
                left[rejected] = False
            return number

        if within is not None:
            rule_out(OUTSIDE, ~within)
        for reason, rejected in self.filters.rejections(shape.constraints):
            rule_out(reason, rejected)
        resource, most_free, by_rules = None, 0, list(counts)
        if lack := self._examine_devices(shape, left, rule_out):
            return FitError(counts, None, 0, by_rules, lack)
        for name in in_reading_order(shape.takes):
            free = self.room.free.get(name, self._zeros)
            best = int(free.max(where=left, initial=0))
            if rule_out(_short_of(name), free < shape.takes[name]) and not is_part(name):
                resource, most_free = name, best
        for reason, rejected in self._resources.plugin_rejections(shape, self.room.free):
            if rule_out(reason, rejected):
                resource = None
        for reason, rejected in self._inter_pod_rejections(shape):
            if rule_out(reason, rejected):
                resource = None
                by_rules.append(reason)
        return FitError(counts, resource, most_free, list(dict.fromkeys(by_rules)))

    def _examine_devices(
        self, shape: Shape, left: Mask, rule_out: Callable[[str, Mask], int]
    ) -> Lack | None:
        """Rule out the nodes that lack its cards or devices. The figures, if that leaves none."""
        if not shape.wants_devices or not shape.devices or not left.any():
            return None
        fit, free, columns = self._resources.devices, self.room.free, self.filters.columns
        if shape.model:
            rule_out("of another GPU model", columns.allocatable.get(shape.model, self._zeros) == 0)
        nodes, reason = fit.on_rows(free, left, {}), "without free devices for its claims"
        if shape.devices.slices:
            rule_out("with a vGPU device plugin that does not answer", fit.cards.closed)
            reason = "without the room on their cards"
        rule_out(reason, fit.slots(shape, free, EVERY_ROW, {}) < 1)
        return None if left.any() else lack_of(shape, fit, columns, nodes)

    def _fill_greedily(
        self, shape: Shape, number: int, reserved: Reserved, mask: Mask | None
    ) -> list[int]:
        """Choose nodes for `number` pods in one step.

        A node's score depends only on its own fill, so all of its pods are scored at once. Once
        picked, a node is picked again for as long as its score is no lower than it was. So pods go
        in the order of the lowest score up to theirs, and then of their row.
        """
        scores = self._repaired(shape)
        if reserved:
            scores = self._outside(reserved, shape, scores)
        rows = np.flatnonzero(scores != NO_FIT if mask is None else mask & (scores != NO_FIT))
        if len(rows) > number:  # no more nodes than pods can be used: the best, ties by row
            scores = scores[rows]
            lowest = np.partition(scores, -number)[-number]
            chosen = scores > lowest
            chosen[np.flatnonzero(scores == lowest)[: number - np.count_nonzero(chosen)]] = True
            rows = rows[chosen]
        if not len(rows):
            return []
        slots = self._resources.slots(shape, self.room.free, number, rows, _on(rows, reserved))
        nth = np.arange(1, slots.max() + 1)
        table = np.minimum.accumulate(self._score(shape, rows[:, np.newaxis], nth), axis=1)
        place, depth = np.nonzero(nth <= slots[:, np.newaxis])
        order = np.argsort(-table[place, depth], kind="stable")[:number]
        return rows[place[order]].tolist()  # type: ignore[no-any-return]

    def _outside(self, reserved: Reserved, shape: Shape, scores: Scores) -> Scores:
        """The scores, without the nodes on which such a pod would take reserved room."""
        free, fits = self.room.free, self._resources.fits
        taken = [row for row, kept in reserved.items() if not fits(shape, free, row, kept)]
        scores = scores.copy()
        scores[taken] = NO_FIT
        return scores

    def _barred_by_pods(self, shape: Shape) -> Mask:
        barred = np.zeros(len(self._zeros), dtype=np.bool_)
        for _, rejected in self._inter_pod_rejections(shape):
            barred |= rejected
        return barred

    def _inter_pod_rejections(self, shape: Shape) -> Iterator[tuple[str, Mask]]:
        if shape.tags:
            for each in self.filters.policy.inter_pod_filters:
                yield from each.filter(shape, self.filters.columns, self.room)

    def _repaired(self, shape: Shape) -> Scores:
        """The shape's kept scores, brought up to date on the rows that have changed since."""
        column = self._column(shape)
        if column.mark != (mark := self.room.mark):
            touched = self.room.touched_since(column.mark)
            if touched is None:
                column.scores = self._score(shape, EVERY_ROW)
            elif len(touched) <= _FEW_ROWS and self._scores_one_by_one(shape):
                for row in touched:
                    column.scores[row] = self._score_one(shape, row)
            else:
                rows = np.fromiter(touched, np.intp, len(touched))
                column.scores[rows] = self._score(shape, rows)
            column.mark = mark
        return column.scores

    def _scores_one_by_one(self, shape: Shape) -> bool:
        return not (self._resources.plugins or self._devices.is_about_cards(shape))

    def _new_column(self, shape: Shape) -> _ScoreColumn:
        return _ScoreColumn(self._score(shape, EVERY_ROW), self.room.mark)

    def _score(self, shape: Shape, rows: Rows, nth: PerNode = 1) -> Fill:
        """The score of the `nth` such pod on each of these nodes."""
        points = self.filters.points(shape.constraints)[rows]
        fits: PerNode = True
        left: dict[str, PerNode] = {}
        for name, amount in {CPU: 0, MEMORY: 0, **shape.takes}.items():
            if name not in self._sizes:
                return points + NO_FIT
            left[name] = self.room.free.get(name, self._zeros)[rows] - amount * nth
            if amount:
                fits = left[name] >= 0 if fits is True else fits & (left[name] >= 0)
        for slots in self._resources.other_slots(shape, self.room.free, rows):
            fits = fits & (slots >= nth)
        if not np.count_nonzero(fits):  # as for most waiting pods in a full cluster
            return np.where(fits, points, NO_FIT)
        fill = {name: 1 - each / self._sizes[name][rows] for name, each in left.items()}
        if shape.devices:
            fill |= self._devices.fill(shape, rows)
        by_fill: Fill = 0.0
        for scorer in self._scorers:
            by_fill = by_fill + scorer.score(shape, fill)
        if shape.wants_devices or self._devices.is_about_cards(shape):
            by_fill = self._devices.points(shape, rows, nth, fits & (points != NO_FIT), by_fill)
        points = points + by_fill
        return np.where(fits, np.rint(points * _PRECISION), NO_FIT)

    def _score_one(self, shape: Shape, row: int) -> float:
        """`_score` in Python's own numbers, which are several times as fast as NumPy's scalars."""
        if (points := self.filters.points(shape.constraints).item(row)) == NO_FIT:
            return NO_FIT
        free, sizes, fill = self.room.free, self._sizes, {}
        for name, amount in {CPU: 0, MEMORY: 0, **shape.takes}.items():
            left = (free[name].item(row) if name in free else 0) - amount
            if amount and (left < 0 or name not in sizes):
                return NO_FIT
            fill[name] = 1 - left / sizes[name].item(row)
        by_fill, for_claims = 0.0, 0.0
        if shape.devices:
            if (for_claims := self._devices.points_for_claims(shape, row)) == NO_FIT:
                return NO_FIT
            fill |= self._devices.fill(shape, row)
        for scorer in self._scorers:
            by_fill += scorer.score(shape, fill)
        return float(round((points + (by_fill + for_claims)) * _PRECISION))


class TightestFit:
    """A `FillScorer` that leaves the large gaps for the large pods."""

    def score(self, shape: Shape, fill: Mapping[str, Fill]) -> Fill:
        """So many points for a full node that they outweigh the usual preferences."""
        return 1e4 * sum(fill[name] for name in shape.requests if name != PODS)


def _on(rows: Rows, reserved: Reserved) -> Kept:
    """What is reserved on these rows, as an array for each resource."""
    if not reserved:
        return {}
    amounts = [reserved.get(row, {}) for row in rows.tolist()]
    names = {name for each in amounts for name in each}
    return {name: np.array([each.get(name, 0) for each in amounts]) for name in names}


def _short_of(name: str) -> str:
    if is_part(name):
        return "without cards or devices" if name == CHARGED_GPUS else "without its devices"
    return "out of pod slots" if name == PODS else f"short of {noun(name)}"
