"""Which node a pod goes on. Filters and scores are per shape, and are kept between sessions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.quantity import CPU, MEMORY, PODS
from scheduler_core.objects.rules import Rules, Taint
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.units import in_reading_order, noun
from scheduler_core.session.policy import Fill, FillScorer, Policy
from scheduler_core.state.columns import Column, Columns, Mask, Room, Scores

Held = Mapping[int, Amounts]  # room kept for someone else, by row
Free = Mapping[str, Column]
Rows = Any  # one row, an array of rows, or a slice

NO_FIT = -np.inf
_EVERY_ROW = slice(None)
_SHAPES_KEPT = 256
_FEW_ROWS = 4  # up to here, rescoring one by one beats the fixed cost of array operations
_GRAIN = 1e6
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_NOT_READY = Taint("node.kubernetes.io/not-ready", effect="NoSchedule")


class Eligibility:
    """What a pod's rules make of each node, whatever runs there."""

    def __init__(self, columns: Columns, policy: Policy) -> None:
        self.columns = columns
        self.policy = policy
        self.points = lru_cache(_SHAPES_KEPT)(self._points)

    def rejections(self, rules: Rules) -> Iterator[tuple[str, Mask]]:
        if rules.problem or rules.unsupported:
            yield "cannot be judged", self.columns.everywhere()
        if not rules.tolerates(_NOT_READY):
            yield "not ready", ~self.columns.ready
        if not rules.tolerates(_CORDON):
            yield "cordoned", self.columns.cordoned
        for each in self.policy.node_filters:
            yield from each.reject(rules, self.columns)

    def slots(self, shape: Shape, free: Free, most: int) -> Column:
        """How many such pods, up to `most`, each node could take by room and fixed rules alone."""
        slots = np.where(self.points(shape.rules) == NO_FIT, 0, most)
        for name, amount in shape.requests.items():
            slots = np.minimum(slots, free.get(name, 0) // amount)
        return np.maximum(slots, 0)

    def _points(self, rules: Rules) -> Scores:
        """Preference points for each node, or `NO_FIT`."""
        eligible = self.columns.everywhere()
        for _, rejected in self.rejections(rules):
            eligible &= ~rejected
        points = np.where(eligible, 0.0, NO_FIT)
        for each in self.policy.node_preferences:
            points += each.prefer(rules, self.columns, eligible)
        return points


class Misfit(NamedTuple):
    rejections: dict[str, int]  # nodes, by reason
    resource: str | None  # what ruled out the last of them
    most_free: int  # of that resource, on any of those


@dataclass(slots=True)
class _ScoreColumn:
    scores: Scores
    mark: int


class Fitter:
    """Ranks the nodes of one `Room` for a shape, rescoring only those touched since last asked."""

    def __init__(self, eligibility: Eligibility, room: Room, scorers: Sequence[FillScorer]) -> None:
        self.room = room
        self._eligibility = eligibility
        self._scorers = scorers
        columns = eligibility.columns
        self._nothing = np.zeros(len(columns), dtype=np.int64)
        self._sizes = {
            name: np.maximum(columns.allocatable.get(name, self._nothing), 1).astype(np.float64)
            for name in {CPU, MEMORY, *columns.allocatable}
        }
        self._column = lru_cache(_SHAPES_KEPT)(self._new_column)

    def best_row(self, shape: Shape, held: Held, fence: Mask | None = None) -> int | None:
        scores = self.scores(shape)
        if fence is not None:
            scores = np.where(fence, scores, NO_FIT)
        if not len(scores):
            return None
        row = int(scores.argmax())
        if row in held and self._intrudes(shape, row, held[row]):
            scores = scores.copy()
            scores[[r for r, kept in held.items() if self._intrudes(shape, r, kept)]] = NO_FIT
            row = int(scores.argmax())
        return None if scores[row] == NO_FIT else row

    def feasible(self, shape: Shape) -> int:
        return int(np.count_nonzero(self.scores(shape) != NO_FIT))

    def fits(self, shape: Shape, row: int) -> bool:
        free = self.room.free
        return (
            self._eligibility.points(shape.rules)[row] != NO_FIT
            and all(name in free and free[name][row] >= a for name, a in shape.requests.items())
            and (not shape.tags or bool(self.unbarred(shape)[row]))
        )

    def unbarred(self, shape: Shape) -> Mask:
        """The nodes that the rules between pods allow."""
        allowed = self._eligibility.columns.everywhere()
        for _, barred in self._bars(shape):
            allowed &= ~barred
        return allowed

    def scores(self, shape: Shape) -> Scores:
        scores = self._repaired(shape)
        if not shape.tags:
            return scores
        # One placement changes a whole domain, so these are worked out afresh each time.
        feasible, columns = (scores != NO_FIT) & self.unbarred(shape), self._eligibility.columns
        for each in self._eligibility.policy.neighbour_preferences:
            scores = scores + np.rint(each.draw(shape, columns, self.room, feasible) * _GRAIN)
        return np.where(feasible, scores, NO_FIT)

    def _bars(self, shape: Shape) -> Iterator[tuple[str, Mask]]:
        for each in self._eligibility.policy.neighbour_filters if shape.tags else ():
            yield from each.bar(shape, self._eligibility.columns, self.room)

    def _repaired(self, shape: Shape) -> Scores:
        column = self._column(shape)
        if column.mark != (mark := self.room.mark):
            touched = self.room.touched_since(column.mark)
            if touched is None:
                column.scores = self._score(shape, _EVERY_ROW)
            elif len(touched) <= _FEW_ROWS:
                for row in touched:
                    column.scores[row] = self._score(shape, row)
            else:
                rows = np.fromiter(touched, np.intp, len(touched))
                column.scores[rows] = self._score(shape, rows)
            column.mark = mark
        return column.scores

    def examine(self, shape: Shape) -> Misfit:
        """Counts each node under the first reason that rules it out."""
        left = self._eligibility.columns.everywhere()
        counts: dict[str, int] = {}

        def rule_out(reason: str, rejected: Mask) -> int:
            if number := int(np.count_nonzero(left & rejected)):
                counts[reason] = counts.get(reason, 0) + number
                left[rejected] = False
            return number

        for reason, rejected in self._eligibility.rejections(shape.rules):
            rule_out(reason, rejected)
        resource, most_free = None, 0
        for name in in_reading_order(shape.requests):
            free = self.room.free.get(name, self._nothing)
            best = int(free.max(where=left, initial=0))
            reason = "out of pod slots" if name == PODS else f"short of {noun(name)}"
            if rule_out(reason, free < shape.requests[name]):
                resource, most_free = name, best
        for reason, barred in self._bars(shape):
            if rule_out(reason, barred):
                resource = None
        return Misfit(counts, resource, most_free)

    def _intrudes(self, shape: Shape, row: int, kept: Amounts) -> bool:
        return any(
            name in kept and self.room.free[name][row] - kept[name] < amount
            for name, amount in shape.requests.items()
        )

    def _new_column(self, shape: Shape) -> _ScoreColumn:
        return _ScoreColumn(self._score(shape, _EVERY_ROW), self.room.mark)

    def _score(self, shape: Shape, rows: Rows) -> Fill:
        points = self._eligibility.points(shape.rules)[rows]
        fits: Any = True
        fill: dict[str, Fill] = {}
        for name, amount in {CPU: 0, MEMORY: 0, **shape.requests}.items():
            if name not in self._sizes:
                return points + NO_FIT
            left = self.room.free.get(name, self._nothing)[rows] - amount
            if amount:
                fits = fits & (left >= 0)
            fill[name] = 1 - left / self._sizes[name][rows]
        for scorer in self._scorers:
            points = points + scorer.score(shape, fill)
        # Rounded, so that a tie goes to the first name and not to the last bit of a float.
        return np.where(fits, np.rint(points * _GRAIN), NO_FIT)


class TightestFit:
    """Leaves the large gaps for the large pods. Used when the configured scores find no way."""

    def score(self, shape: Shape, fill: Mapping[str, Fill]) -> Fill:
        return 1e4 * sum(fill[name] for name in shape.requests if name != PODS)
