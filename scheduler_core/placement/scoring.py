"""Which node a pod goes on. Filters and scores are per shape, and are kept between sessions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from scheduler_core.framework.hooks import Fill, FillScorer
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.constraints import Constraints, Taint
from scheduler_core.objects.quantity import CPU, MEMORY, PODS
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.units import in_reading_order, noun
from scheduler_core.state.columns import Column, Columns, Mask, Room, Scores

Reserved = Mapping[int, Amounts]  # room kept for someone else, by row
Free = Mapping[str, Column]
Rows = Any  # one row, an array of rows, or a slice

NO_FIT = -np.inf
_EVERY_ROW = slice(None)
_SHAPES_KEPT = 256
_FEW_ROWS = 8  # up to here, rescoring one by one beats the fixed cost of array operations
_GRAIN = 1e6
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_NOT_READY = Taint("node.kubernetes.io/not-ready", effect="NoSchedule")


class NodeFilters:
    """What a pod's rules make of each node, whatever runs there."""

    def __init__(self, columns: Columns, policy: Policy) -> None:
        self.columns = columns
        self.policy = policy
        self.points = lru_cache(_SHAPES_KEPT)(self._points)

    def rejections(self, constraints: Constraints) -> Iterator[tuple[str, Mask]]:
        if constraints.problem or constraints.unsupported:
            yield "cannot be judged", self.columns.everywhere()
        if not constraints.tolerates(_NOT_READY):
            yield "not ready", ~self.columns.ready
        if not constraints.tolerates(_CORDON):
            yield "cordoned", self.columns.cordoned
        for each in self.policy.node_filters:
            yield from each.reject(constraints, self.columns)

    def slots(self, shape: Shape, free: Free, most: int) -> Column:
        """How many such pods, up to `most`, each node could take by room and fixed rules alone."""
        slots = np.where(self.points(shape.constraints) == NO_FIT, 0, most)
        for name, amount in shape.requests.items():
            slots = np.minimum(slots, free.get(name, 0) // amount)
        return np.maximum(slots, 0)

    def _points(self, constraints: Constraints) -> Scores:
        """Preference points for each node, or `NO_FIT`."""
        eligible = self.columns.everywhere()
        for _, rejected in self.rejections(constraints):
            eligible &= ~rejected
        points = np.where(eligible, 0.0, NO_FIT)
        for each in self.policy.node_preferences:
            points += each.prefer(constraints, self.columns, eligible)
        return points


class FitError(NamedTuple):
    rejections: dict[str, int]  # nodes, by reason
    resource: str | None  # what ruled out the last of them
    most_free: int  # of that resource, on any of those
    by_rules: list[str]  # the reasons that are rules, and not room


@dataclass(slots=True)
class _ScoreColumn:
    scores: Scores
    mark: int


class NodeScorer:
    """Ranks the nodes of one `Room` for a shape, rescoring only those touched since last asked."""

    def __init__(self, filters: NodeFilters, room: Room, scorers: Sequence[FillScorer]) -> None:
        self.room = room
        self._filters = filters
        self._scorers = scorers
        columns = filters.columns
        self._nothing = np.zeros(len(columns), dtype=np.int64)
        self._sizes = {
            name: np.maximum(columns.allocatable.get(name, self._nothing), 1).astype(np.float64)
            for name in {CPU, MEMORY, *columns.allocatable}
        }
        self._column = lru_cache(_SHAPES_KEPT)(self._new_column)

    def best_row(
        self, shape: Shape, reserved: Reserved, node_masks: Mask | None = None
    ) -> int | None:
        scores = self.scores(shape)
        if node_masks is not None:
            scores = np.where(node_masks, scores, NO_FIT)
        if not len(scores):
            return None
        row = int(scores.argmax())
        if row in reserved and self._intrudes(shape, row, reserved[row]):
            scores = scores.copy()
            scores[[r for r, kept in reserved.items() if self._intrudes(shape, r, kept)]] = NO_FIT
            row = int(scores.argmax())
        return None if scores[row] == NO_FIT else row

    def best_rows(self, shape: Shape, number: int, reserved: Reserved) -> list[int]:
        """What `best_row` would give for one pod after another, until none fits. Not for tags."""
        if number == 1:
            return [] if (row := self.best_row(shape, reserved)) is None else [row]
        rows = self._fill_greedily(shape, number, {})
        taken = Counter(rows).items() if reserved else ()
        if any(
            row in reserved and self._intrudes(shape, row, reserved[row], n) for row, n in taken
        ):
            return self._fill_greedily(shape, number, reserved)
        return rows

    def _fill_greedily(self, shape: Shape, number: int, reserved: Reserved) -> list[int]:
        """A node's score depends only on its own fill, so all of its pods are scored at once.

        Once picked, a node is picked again for as long as its score is no lower than it was. So
        pods go in the order of the lowest score up to theirs, and then of their row.
        """
        scores, free = self._repaired(shape), self.room.free
        if reserved:
            scores = scores.copy()
            scores[[r for r, kept in reserved.items() if self._intrudes(shape, r, kept)]] = NO_FIT
        rows = np.flatnonzero(scores != NO_FIT)
        if len(rows) > number:
            scores = scores[rows]
            lowest = np.partition(scores, -number)[-number]
            chosen = scores > lowest
            chosen[np.flatnonzero(scores == lowest)[: number - np.count_nonzero(chosen)]] = True
            rows = rows[chosen]
        if not len(rows):
            return []
        slots = np.full(len(rows), number)
        for name, amount in shape.requests.items():
            kept = [reserved.get(row, {}).get(name, 0) for row in rows.tolist()] if reserved else 0
            np.minimum(slots, (free[name][rows] - kept) // amount, out=slots)
        nth = np.arange(1, slots.max() + 1)
        table = np.minimum.accumulate(self._score(shape, rows[:, np.newaxis], nth), axis=1)
        place, depth = np.nonzero(nth <= slots[:, np.newaxis])
        order = np.argsort(-table[place, depth], kind="stable")[:number]
        return rows[place[order]].tolist()  # type: ignore[no-any-return]

    def feasible(self, shape: Shape) -> int:
        return int(np.count_nonzero(self.scores(shape) != NO_FIT))

    def fits(self, shape: Shape, row: int) -> bool:
        free = self.room.free
        return (
            self._filters.points(shape.constraints)[row] != NO_FIT
            and all(name in free and free[name][row] >= a for name, a in shape.requests.items())
            and (not shape.tags or bool(self.inter_pod_mask(shape)[row]))
        )

    def inter_pod_mask(self, shape: Shape) -> Mask:
        """The nodes that the rules between pods allow."""
        allowed = self._filters.columns.everywhere()
        for _, barred in self._inter_pod_rejections(shape):
            allowed &= ~barred
        return allowed

    def scores(self, shape: Shape) -> Scores:
        scores = self._repaired(shape)
        if not shape.tags:
            return scores
        # One placement changes a whole domain, so these are worked out afresh each time.
        feasible, columns = (scores != NO_FIT) & self.inter_pod_mask(shape), self._filters.columns
        for each in self._filters.policy.inter_pod_scorers:
            if np.any(points := each.score_nodes(shape, columns, self.room, feasible)):
                scores = scores + np.rint(points * _GRAIN)
        return np.where(feasible, scores, NO_FIT)

    def _inter_pod_rejections(self, shape: Shape) -> Iterator[tuple[str, Mask]]:
        for each in self._filters.policy.inter_pod_filters if shape.tags else ():
            yield from each.filter(shape, self._filters.columns, self.room)

    def _repaired(self, shape: Shape) -> Scores:
        column = self._column(shape)
        if column.mark != (mark := self.room.mark):
            touched = self.room.touched_since(column.mark)
            if touched is None:
                column.scores = self._score(shape, _EVERY_ROW)
            elif len(touched) <= _FEW_ROWS:
                for row in touched:
                    column.scores[row] = self._score_one(shape, row)
            else:
                rows = np.fromiter(touched, np.intp, len(touched))
                column.scores[rows] = self._score(shape, rows)
            column.mark = mark
        return column.scores

    def examine(self, shape: Shape) -> FitError:
        """Counts each node under the first reason that rules it out."""
        left = self._filters.columns.everywhere()
        counts: dict[str, int] = {}

        def rule_out(reason: str, rejected: Mask) -> int:
            if number := int(np.count_nonzero(left & rejected)):
                counts[reason] = counts.get(reason, 0) + number
                left[rejected] = False
            return number

        for reason, rejected in self._filters.rejections(shape.constraints):
            rule_out(reason, rejected)
        resource, most_free, by_rules = None, 0, list(counts)
        for name in in_reading_order(shape.requests):
            free = self.room.free.get(name, self._nothing)
            best = int(free.max(where=left, initial=0))
            reason = "out of pod slots" if name == PODS else f"short of {noun(name)}"
            if rule_out(reason, free < shape.requests[name]):
                resource, most_free = name, best
        for reason, barred in self._inter_pod_rejections(shape):
            if rule_out(reason, barred):
                resource = None
                by_rules.append(reason)
        return FitError(counts, resource, most_free, list(dict.fromkeys(by_rules)))

    def _intrudes(self, shape: Shape, row: int, kept: Amounts, pods: int = 1) -> bool:
        free = self.room.free
        return any(
            name in kept and name in free and free[name].item(row) - kept[name] < amount * pods
            for name, amount in shape.requests.items()
        )

    def _new_column(self, shape: Shape) -> _ScoreColumn:
        return _ScoreColumn(self._score(shape, _EVERY_ROW), self.room.mark)

    def _score(self, shape: Shape, rows: Rows, nth: Any = 1) -> Fill:
        points = self._filters.points(shape.constraints)[rows]
        fits: Any = True
        fill: dict[str, Fill] = {}
        for name, amount in {CPU: 0, MEMORY: 0, **shape.requests}.items():
            if name not in self._sizes:
                return points + NO_FIT
            left = self.room.free.get(name, self._nothing)[rows] - amount * nth
            if amount:
                fits = fits & (left >= 0)
            fill[name] = 1 - left / self._sizes[name][rows]
        for scorer in self._scorers:
            points = points + scorer.score(shape, fill)
        # Rounded, so that a tie goes to the first name and not to the last bit of a float.
        return np.where(fits, np.rint(points * _GRAIN), NO_FIT)

    def _score_one(self, shape: Shape, row: int) -> float:
        """`_score` in Python's own numbers, which are several times as fast as NumPy's scalars."""
        if (points := self._filters.points(shape.constraints).item(row)) == NO_FIT:
            return NO_FIT
        free, sizes, fill = self.room.free, self._sizes, {}
        for name, amount in {CPU: 0, MEMORY: 0, **shape.requests}.items():
            left = (free[name].item(row) if name in free else 0) - amount
            if amount and (left < 0 or name not in sizes):
                return NO_FIT
            fill[name] = 1 - left / sizes[name].item(row)
        for scorer in self._scorers:
            points += scorer.score(shape, fill)
        return float(round(points * _GRAIN))


class TightestFit:
    """Leaves the large gaps for the large pods. Used when the configured scores find no way."""

    def score(self, shape: Shape, fill: Mapping[str, Fill]) -> Fill:
        return 1e4 * sum(fill[name] for name in shape.requests if name != PODS)
