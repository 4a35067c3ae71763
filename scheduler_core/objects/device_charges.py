"""What slices and devices take of a node, and what they count as in a queue."""

from collections.abc import Iterable, Sequence

from scheduler_core.objects.amounts import Tally, add
from scheduler_core.objects.cards import ALL_CORES, Card, ContainerSlices, Slice, gpus_in
from scheduler_core.objects.device_use import card_parts
from scheduler_core.objects.quantity import (
    DEVICE_CLASS,
    GPU,
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_NUMBER,
)


def parts_of_card(position: int, card: Card) -> Tally:
    """All that a card offers."""
    return dict(zip(card_parts(position), (card.slots, card.memory, ALL_CORES), strict=True))


def parts_of_slice(position: int, card: Card, memory: int, cores: int) -> Tally:
    """What a slice takes of a card. One that has all the cores takes every slot, to be alone."""
    slots = max(card.slots, 1) if cores >= ALL_CORES else 1
    amounts = zip(card_parts(position), (slots, memory, cores), strict=True)
    return {name: amount for name, amount in amounts if amount}


def use_of_slices(
    slices: Iterable[Slice], cards: Sequence[Card], usual_size: int = 0
) -> tuple[Tally, Tally]:
    """The parts that these slices take of a node's cards, and their charges.

    A card that has gone is taken to have had the memory `usual_size`, if that is known.
    """
    positions = {card.uuid: position for position, card in enumerate(cards)}
    parts: Tally = {}
    charges: Tally = {}
    for uuid, memory, cores in slices:
        size = usual_size or memory
        if (position := positions.get(uuid)) is not None:
            size = cards[position].memory
            add(parts, parts_of_slice(position, cards[position], memory, cores))
        add(charges, _charges(memory, cores, gpus_in(memory, cores, size)))
    return parts, charges


def least_for_slices(containers: Iterable[ContainerSlices], sizes: Sequence[int]) -> Tally:
    """The least that these containers could be charged, on cards that have these memories."""
    charges: Tally = {}
    for each in containers:
        possible = [size for size in sizes if size >= each.memory] or [each.memory or 100]
        memory = each.memory_on(min(possible)) if sizes else each.memory
        gpus = min(gpus_in(each.memory_on(size), each.cores, size) for size in possible)
        add(charges, _charges(memory, each.cores, gpus), each.number)
    return charges


def charges_of_device(device_class: str, gpus: int) -> Tally:
    """The charges for one device that is given through this class, if that is known."""
    amounts = {GPU: gpus, DEVICE_CLASS + device_class: bool(device_class)}
    return {name: int(amount) for name, amount in amounts.items() if amount}


def _charges(memory: int, cores: int, gpus: int) -> Tally:
    return {GPU: gpus, VGPU_NUMBER: 1, VGPU_MEMORY: memory, VGPU_CORES: cores}
