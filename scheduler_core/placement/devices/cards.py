"""Fits a pod's slices to the vGPU cards of nodes. Arrays have a row a card and a column a node."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler_core.framework.hooks import CardOutlook, CardScorer, PerNode
from scheduler_core.objects.cards import (
    ALL_CORES,
    Card,
    CardFilter,
    ContainerSlices,
    Slice,
    SliceRequest,
)
from scheduler_core.objects.device_charges import parts_of_slice, use_of_slices
from scheduler_core.objects.device_use import ALL_THAT_IT_NEEDS, card_parts
from scheduler_core.objects.pod_devices import Given
from scheduler_core.objects.quantity import CPU, ONE_GPU
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.devices.amounts import Choice, OnNode, OnRows
from scheduler_core.placement.devices.search import (
    Option,
    Problem,
    Request,
    count_pods,
    interned,
    solve,
)
from scheduler_core.state.columns import Coded, Column, Columns, Mask, Scores

_FILTERS_KEPT = 256
_NO_CARD = Card("", 0, 0, "", False, "")


class CardAmounts(NamedTuple):
    """Something of each card on some nodes."""

    slots: Column
    memory: Column
    cores: Column


class CardFit:
    """Answers for the nodes of one `Columns`."""

    def __init__(self, columns: Columns, scorer: CardScorer | None) -> None:
        self._columns = columns
        self._scorer = scorer
        on_nodes = [node.devices.cards if node.devices else () for node in columns.nodes]
        self._on_nodes = on_nodes
        self._depth = max([1, *map(len, on_nodes)])
        self._kinds = Coded(
            cards[position]._replace(uuid="") if position < len(cards) else _NO_CARD
            for position in range(self._depth)
            for cards in on_nodes
        )
        self._slots = self._kinds.count(lambda card: card.slots).reshape(self._depth, -1)
        self._memory = self._kinds.count(lambda card: card.memory).reshape(self._depth, -1)
        self._places = {c.uuid: (p, r) for r, cs in enumerate(on_nodes) for p, c in enumerate(cs)}
        self.has_cards: Mask = np.array(list(map(bool, on_nodes)), dtype=np.bool_)
        self.closed = np.array([bool(n.devices and n.devices.cards_closed) for n in columns.nodes])
        self.allowed = lru_cache(_FILTERS_KEPT)(self._allowed)

    def free(self, nodes: OnRows) -> CardAmounts:
        """What is free of each card."""
        names = zip(*map(card_parts, range(self._depth)), strict=True)
        return CardAmounts(*(np.array([nodes.left(name) for name in part]) for part in names))

    def needs(self, container: ContainerSlices, rows: PerNode) -> CardAmounts:
        """What one of a container's slices would take of each card."""
        size, ones = self._memory[:, rows], np.ones_like(self._slots[:, rows])
        return CardAmounts(
            np.maximum(self._slots[:, rows], 1) if container.cores >= ALL_CORES else ones,
            ones * container.memory if container.memory else size * container.percent // 100,
            ones * container.cores,
        )

    def slots(self, request: SliceRequest, nodes: OnRows) -> Column:
        """How many such pods each node could take."""
        first, *others = request.asking
        if others:
            return self._slots_by_search(request, nodes)
        by_card = self._slices_that_fit(request, first, self.free(nodes), nodes.rows)
        if request.spread:
            by_card = np.minimum(by_card, 1)
        if first.number == 1 or first.number > self._depth:
            return np.asarray(by_card.sum(axis=0) * (first.number == 1))
        # Each pod needs different cards. Leave out the j roomiest, and the rest must serve each of
        # the pods `number - j` times.
        smallest_first = np.cumsum(np.sort(by_card, axis=0), axis=0)
        bounds = [smallest_first[-1 - j] // (first.number - j) for j in range(first.number)]
        return np.asarray(np.min(bounds, axis=0))

    def gap(self, request: SliceRequest, nodes: OnRows) -> Column:
        """How far each node is from having the room, in thousandths. 0 if it has."""
        free, gap = self.free(nodes), np.ones(len(nodes.rows))
        for container in request.asking:
            by_card = np.sort(self._lacking(request, container, free, nodes.rows), axis=0)
            gap = np.maximum(gap, by_card[: container.number].mean(axis=0) * ALL_THAT_IT_NEEDS)
        return np.where(self.slots(request, nodes) > 0, 0, gap.astype(np.int64))

    def free_in_parts(self, nodes: OnRows) -> int:
        """The thousandths of GPUs that slices could still take of the partly used cards."""
        return int(
            (self._share_free(self.free(nodes), nodes.rows).astype(np.int64) % ONE_GPU).sum()
        )

    def like(self, row: int) -> Mask:
        """The nodes whose cards are of the same sizes as this one's."""
        return np.asarray((self._memory == self._memory[:, [row]]).all(axis=0))

    def points(self, shape: Shape, nodes: OnRows, nth: PerNode) -> Scores:
        """The scorer's points for each node: those of its best card."""
        assert self._scorer
        outlook = self._outlook(shape, nodes, nth)
        points = self._scorer.score_cards(outlook)
        if not outlook.number:
            return points.max(axis=0)  # type: ignore[no-any-return]
        return points.max(axis=0, where=outlook.fits, initial=0)  # type: ignore[no-any-return]

    def choose(
        self, shape: Shape, node: OnNode, now: OnNode | None, *, is_frugal: bool
    ) -> Choice | None:
        """The best cards that have the room in `node`. Given `now`, those closest to it then."""
        assert shape.devices
        assert shape.devices.slices
        request, cards = shape.devices.slices, self._on_nodes[node.row]
        cost: Scores
        if is_frugal:  # the largest card, and of those the emptiest
            emptiness = self._share_free(self.free(node.as_rows), [node.row])[:, 0] / (2 * ONE_GPU)
            cost = -self._memory[:, node.row] * bool(request.asking[0].memory) - emptiness
        elif now:
            rows, free = now.as_rows.rows, self.free(now.as_rows)
            cost = self._lacking(request, request.asking[0], free, rows)[:, 0]
        elif self._scorer:
            cost = -self._scorer.score_cards(self._outlook(shape, node.as_rows, 1))[:, 0]
        else:
            cost = self.free(node.as_rows).memory[:, 0].astype(np.float64)
        ranks = np.argsort(np.argsort(np.round(cost[: len(cards)], 9), kind="stable")).tolist()
        problem = self._pose(request, node.row)
        solution = solve(problem, node.left(problem.parts), tuple(ranks) * len(request.asking))
        if solution is None:
            return None
        picks, by_container = iter(solution), list[tuple[Slice, ...]]()
        for each in request.containers:
            chosen = (
                [cards[at % len(cards)] for at in next(picks).candidates] if each.number else []
            )
            slices = (Slice(card.uuid, each.memory_on(card.memory), each.cores) for card in chosen)
            by_container.append(tuple(slices))
        parts, charges = use_of_slices((each for some in by_container for each in some), cards)
        return Choice(parts, charges, Given(tuple(by_container)))

    def _allowed(self, cards: CardFilter) -> Mask:
        by_kind = replace(cards, uuids=(), not_uuids=())
        allowed = self._kinds.where(by_kind.allows).reshape(self._depth, -1) & ~self.closed
        if cards.uuids:
            allowed &= self._named(cards.uuids)
        return np.asarray(allowed & ~self._named(cards.not_uuids))

    def _named(self, uuids: tuple[str, ...]) -> Mask:
        named = np.zeros(self._slots.shape, dtype=np.bool_)
        for uuid in self._places.keys() & uuids:
            named[self._places[uuid]] = True
        return named

    def _slices_that_fit(
        self, request: SliceRequest, container: ContainerSlices, free: CardAmounts, rows: PerNode
    ) -> Column:
        needs = self.needs(container, rows)
        number = free.slots // needs.slots
        for left, needed in zip(free[1:], needs[1:], strict=True):
            number = np.where(needed, np.minimum(number, left // np.maximum(needed, 1)), number)
        return np.asarray(np.maximum(number, 0) * self.allowed(request.cards)[:, rows])

    def _lacking(
        self, request: SliceRequest, container: ContainerSlices, free: CardAmounts, rows: PerNode
    ) -> Scores:
        """The largest part of any of a slice's needs that each card lacks."""
        pairs = zip(free, self.needs(container, rows), strict=True)
        lacking = np.max(
            [(need - left) * (need > 0) / np.maximum(need, 1) for left, need in pairs], 0
        )
        return np.where(self.allowed(request.cards)[:, rows], np.clip(lacking, 0, 1), 1)

    def _share_free(self, free: CardAmounts, rows: PerNode) -> Scores:
        """The largest slice that each card could still take, in thousandths of it."""
        # Not rounded, or the remainders would decide between cards that are otherwise alike.
        by_memory = ONE_GPU * free.memory / np.maximum(self._memory[:, rows], 1)
        share = np.maximum(np.minimum(by_memory, ONE_GPU * free.cores // ALL_CORES), 0)
        return np.asarray(share * ((free.slots > 0) & self.allowed(CardFilter())[:, rows]))

    def _outlook(self, shape: Shape, nodes: OnRows, nth: PerNode) -> CardOutlook:
        rows, free = nodes.rows, self.free(nodes)
        before = after = self._share_free(free, rows)
        fits, number = np.ones_like(before, dtype=np.bool_), 0
        if request := shape.devices and shape.devices.slices:
            first = request.asking[0]
            fits, number = self._slices_that_fit(request, first, free, rows) > 0, first.number
            left = (has - takes for has, takes in zip(free, self.needs(first, rows), strict=True))
            after = self._share_free(CardAmounts(*left), rows)
        cpu, slices = nodes.left(CPU), self._slots[:, rows] - free.slots
        cpu_after = cpu - shape.own.get(CPU, 0) * nth
        cpu = cpu_after + shape.own.get(CPU, 0)
        return CardOutlook(self._columns, rows, number, fits, before, after, slices, cpu, cpu_after)

    def _slots_by_search(self, request: SliceRequest, nodes: OnRows) -> Column:
        parts = [name for position in range(self._depth) for name in card_parts(position)]
        counts = []
        for row, free in zip(nodes.rows.tolist(), nodes.by_row(parts), strict=True):
            problem = self._pose(request, row)
            counts.append(count_pods(problem, problem, free[: len(problem.parts)]))
        return np.array(counts, dtype=np.int64)

    def _pose(self, request: SliceRequest, row: int) -> Problem:
        sizes = tuple((card.slots, card.memory) for card in self._on_nodes[row])
        allowed = tuple(np.flatnonzero(self.allowed(request.cards)[:, row]).tolist())
        return _problem(tuple(request.asking), sizes, allowed)


@lru_cache(maxsize=4096)
def _problem(
    containers: tuple[ContainerSlices, ...],
    sizes: tuple[tuple[int, int], ...],
    allowed: tuple[int, ...],
) -> Problem:
    """Each card is a candidate once for each container, since containers may share one."""
    parts = [name for position in range(len(sizes)) for name in card_parts(position)]
    needs, requests = [], []
    for index, container in enumerate(containers):
        for position, (slots, memory) in enumerate(sizes):
            card = _NO_CARD._replace(slots=slots)
            takes = parts_of_slice(position, card, container.memory_on(memory), container.cores)
            needs.append(tuple((parts.index(name), amount) for name, amount in takes.items()))
        candidates = tuple(index * len(sizes) + position for position in allowed)
        requests.append(Request(index, (Option(container.number, candidates),)))
    return interned(Problem(tuple(parts), tuple(needs), tuple(requests)))
