"""Packs vGPU cards so that what is left of them stays usable by the pods that tend to come.

This follows FGD (Weng et al., USENIX ATC 2023). For one kind of pod, a node's *fragment* is all of
its free GPU if such a pod cannot run there or wants no card, and otherwise the free parts of cards
that are too small for it. A placement is judged by how much it adds to the mean fragment.

It differs from FGD in three ways. It learns the kinds from the pods seen so far. It also counts the
GPUs that lack the cpu to go with them. And it does not round, but breaks ties by best fit.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import CardOutlook, CardScorer
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.cards import ALL_CORES, Card, CardFilter, ContainerSlices
from scheduler_core.objects.labels import NodeSelectorTerms
from scheduler_core.objects.quantity import CPU, ONE_GPU
from scheduler_core.state.columns import Coded, Column, Columns, Mask, Scores

_MOST_KINDS = 512
# Best fit counts what is left of a node of 128 cores and 8 GPUs. It must only break ties.
_CPU_OF_A_NODE, _GPUS_OF_A_NODE, _TIE_BREAK = 128_000, 8 * ONE_GPU, 1e-3


@dataclass(frozen=True)
class Fragmentation(Plugin):
    """On nodes with vGPU cards, prefers the node and the card that add the least fragmentation."""

    name = "fragmentation"
    hooks = (CardScorer,)
    card_precedence = 1
    replaces_fill = True

    card_weight: int

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read `fragmentation.weight`."""
        return cls(max(arguments.integer("fragmentation.weight", 1), 0))

    def score_cards(self, cards: CardOutlook) -> Scores:
        """50 points where the mean fragment stays as it is, and more where it shrinks."""
        return least_fragmenting(cards)


def least_fragmenting(cards: CardOutlook) -> Scores:
    """The points of `Fragmentation`."""
    mix: _Mix = cards.nodes.asked(_mix_of)
    free, needs = cards.free, mix.needs[cards.rows]
    if cards.number == 1:  # each card is a choice of its own
        big, big_after = free[..., None] >= needs, cards.free_after[..., None] >= needs
        usable = big * free[..., None]
        before = _Left(free.sum(axis=0), usable.sum(axis=0), big.sum(axis=0))
        after = _Left(
            before.in_all - free + cards.free_after,
            before.usable - usable + big_after * cards.free_after[..., None],
            before.cards - big + big_after,
        )
    else:  # it takes the tightest that it fits
        order = np.argsort(np.argsort(np.where(cards.fits, free, np.inf), 0, "stable"), 0)
        left = np.where(order < cards.number, cards.free_after, free)
        before, after = _left_of(free, needs), _left_of(left, needs)
    was = _fragment(mix, cards, before, cards.cpu)
    gain = np.subtract(was, _fragment(mix, cards, after, cards.cpu_after)) / ONE_GPU
    roomy = cards.cpu_after / _CPU_OF_A_NODE + after.in_all / _GPUS_OF_A_NODE
    points = 50 + 50 * np.tanh(gain / 2) - _TIE_BREAK * (roomy + free / _GPUS_OF_A_NODE / 8)
    return np.asarray(np.maximum(points, 0))


class _Kind(NamedTuple):
    """Pods that fit the same nodes and cards, memory aside."""

    cpu: int
    slices: ContainerSlices
    cards: CardFilter
    selector: tuple[tuple[str, str], ...]
    required: NodeSelectorTerms


class _Mix(NamedTuple):
    """The kinds of pod that want cards. A *size* is what one or more kinds ask of cards."""

    pods: int  # in all, with those that want none
    cpu: Scores  # by kind
    weights: Scores  # by node and kind: its pods, if it may use the node
    sizes: Scores  # by kind and size: 1 for its own
    needs: Scores  # by node and size: the thousandths of each card
    cards: Scores  # by size
    cpu_a_gpu: float  # of the pods that want cards, for each thousandth


class _Left(NamedTuple):
    """What nodes have free of their cards. The last two are by size too."""

    in_all: Scores
    usable: Scores  # on the cards that are large enough
    cards: Scores  # that are large enough


def _left_of(free: Scores, needs: Scores) -> _Left:
    big = free[..., None] >= needs
    return _Left(free.sum(axis=0), (big * free[..., None]).sum(axis=0), big.sum(axis=0))


def _fragment(mix: _Mix, cards: CardOutlook, left: _Left, cpu: Column) -> Scores:
    """The mean fragment, and the GPUs that lack the cpu to go with them."""
    # A product of whole numbers is exact, so a node's is the same whichever others are scored.
    pods = ((cpu[:, None] >= mix.cpu) * mix.weights[cards.rows]) @ mix.sizes
    usable = (left.usable * (left.cards >= mix.cards) * pods).sum(axis=-1) / mix.pods
    stranded = np.maximum(left.in_all - cpu / mix.cpu_a_gpu, 0) if mix.cpu_a_gpu else 0
    return np.asarray(left.in_all - usable + stranded)


def _mix_of(nodes: Columns) -> _Mix:
    counts = Counter[_Kind]()
    for shape, pods in nodes.pod_mix:
        rules, cpu = shape.constraints, shape.own.get(CPU, 0)
        if rules.slices:
            allowed = CardFilter(rules.slices.cards.types, rules.slices.cards.not_types)
            kind = _Kind(cpu, rules.slices.asking[0], allowed, rules.selector, rules.required)
            counts[kind] += pods
    kinds = dict(counts.most_common(_MOST_KINDS))
    sizes = list(dict.fromkeys(kind.slices for kind in kinds))
    on_nodes = [node.devices.cards if node.devices else () for node in nodes.nodes]
    memory = np.array([max([card.memory for card in cards] or [1]) or 1 for cards in on_nodes])
    types = Coded(frozenset(card._replace(uuid="") for card in cards) for cards in on_nodes)
    needs = np.empty((len(nodes), len(sizes)))
    for at, size in enumerate(sizes):
        by_memory = ONE_GPU * (size.memory or memory * size.percent // 100) // memory
        needs[:, at] = np.maximum(by_memory, max(ONE_GPU * size.cores // ALL_CORES, 1))
    weights, is_of_size = np.empty((len(nodes), len(kinds))), np.zeros((len(kinds), len(sizes)))
    typical = needs[list(map(bool, on_nodes))].mean(axis=0)
    cpus = gpus = 0.0
    for at, (kind, pods) in enumerate(kinds.items()):
        weights[:, at] = pods * _may_use(kind, nodes, types)
        is_of_size[at, size_at := sizes.index(kind.slices)] = 1
        cpus, gpus = cpus + pods * kind.cpu, gpus + pods * kind.slices.number * typical[size_at]
    return _Mix(
        pods=max(sum(pods for _, pods in nodes.pod_mix), 1),
        cpu=np.array([kind.cpu for kind in kinds]),
        weights=weights,
        sizes=is_of_size,
        needs=needs,
        cards=np.array([size.number for size in sizes]),
        cpu_a_gpu=cpus / gpus if gpus else 0.0,
    )


def _may_use(kind: _Kind, nodes: Columns, cards: Coded[frozenset[Card]]) -> Mask:
    mask = nodes.within(kind.required) & cards.where(lambda some: any(map(kind.cards.allows, some)))
    for key, value in kind.selector:
        mask &= nodes.label(key).among([value])
    return mask
