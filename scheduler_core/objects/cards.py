"""Volcano's vGPU on the wire: a node's cards, the slices that pods ask for, and those they got."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.quantity import ONE_GPU
from scheduler_core.objects.times import within_the_calendar

REGISTER_KEY = "volcano.sh/node-vgpu-register"
LOCK_KEY = "hamivgpu"
SLICES_KEY = "volcano.sh/vgpu-ids-new"
TO_ALLOCATE_KEY = "volcano.sh/devices-to-allocate"
NODE_KEY = "volcano.sh/vgpu-node"
TIME_KEY = "volcano.sh/vgpu-time"
BIND_TIME_KEY = "volcano.sh/bind-time"
PHASE_KEY = "volcano.sh/bind-phase"
BIND_KEYS = (SLICES_KEY, TO_ALLOCATE_KEY, NODE_KEY, TIME_KEY, BIND_TIME_KEY, PHASE_KEY)
ALLOCATING = "allocating"

_TYPES_KEY, _NOT_TYPES_KEY = "nvidia.com/use-gputype", "nvidia.com/nouse-gputype"
_UUIDS_KEY, _NOT_UUIDS_KEY = "volcano.sh/vgpu-use-gpuuuid", "volcano.sh/vgpu-nouse-gpuuuid"
MODE_KEY = "volcano.sh/vgpu-mode"
SPREAD_KEY = "volcano.sh/vgpu-podgroup-policy"
REQUEST_KEYS = (_TYPES_KEY, _NOT_TYPES_KEY, _UUIDS_KEY, _NOT_UUIDS_KEY, MODE_KEY, SPREAD_KEY)

SHARED_MODE = "hami-core"
ALL_CORES = 100
MOST_CARDS = 64  # on one node
LARGEST_FIGURE = 2**40
_QUOTED = 80


class Card(NamedTuple):
    """A GPU that the vGPU device plugin shares out."""

    uuid: str
    slots: int
    memory: int
    type: str
    healthy: bool
    mode: str


class Slice(NamedTuple):
    """A part of one card that a container has."""

    uuid: str
    memory: int
    cores: int


class ContainerSlices(NamedTuple):
    """What one container asks for: like slices of `number` different cards."""

    number: int = 0
    memory: int = 0
    percent: int = 0  # of a card's memory. It counts where `memory` is 0
    cores: int = 0

    def memory_on(self, card_memory: int) -> int:
        """The memory of one such slice, on a card that has so much."""
        return self.memory or card_memory * self.percent // 100


class CardFilter(msgspec.Struct, frozen=True, cache_hash=True):
    """The cards that a pod's annotations allow."""

    types: tuple[str, ...] = ()  # parts of the type, in lower case
    not_types: tuple[str, ...] = ()
    uuids: tuple[str, ...] = ()
    not_uuids: tuple[str, ...] = ()
    mode: str = ""

    def allows(self, card: Card) -> bool:
        """Whether the pod may have a slice of this card, whatever is on it."""
        if not card.healthy or card.mode != SHARED_MODE or self.mode not in ("", card.mode):
            return False
        if card.uuid in self.not_uuids or (self.uuids and card.uuid not in self.uuids):
            return False
        if self.types:
            return any(part in card.type.lower() for part in self.types)
        return not any(part in card.type.lower() for part in self.not_types)


class SliceRequest(msgspec.Struct, frozen=True, cache_hash=True):
    """The slices that a pod asks for."""

    containers: tuple[ContainerSlices, ...]  # one for each of its containers, in order
    cards: CardFilter = CardFilter()
    spread: bool = False  # its group's pods must have different cards

    @property
    def asking(self) -> list[ContainerSlices]:
        """The containers that ask for any."""
        return [each for each in self.containers if each.number]


def slice_request(containers: Iterable[ContainerSlices], notes: Mapping[str, str]) -> SliceRequest:
    """The request of these containers, as a pod's annotations narrow it."""

    def listed(key: str) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, notes.get(key, "").split(","))))

    cards = CardFilter(
        tuple(map(str.lower, listed(_TYPES_KEY))),
        tuple(map(str.lower, listed(_NOT_TYPES_KEY))),
        listed(_UUIDS_KEY),
        listed(_NOT_UUIDS_KEY),
        notes.get(MODE_KEY, "").strip(),
    )
    return SliceRequest(tuple(containers), cards, notes.get(SPREAD_KEY, "").strip() == "spread")


def gpus_in(memory: int, cores: int, card_memory: int) -> int:
    """What a slice counts as: the larger of its shares of the card's memory and cores."""
    share = max(ONE_GPU * memory // max(card_memory, 1), ONE_GPU * cores // ALL_CORES)
    return min(max(share, 1), ONE_GPU)


@lru_cache(maxsize=256)
def read_cards(text: str) -> tuple[Card, ...]:
    """The cards in a node's annotation. A garbled one is an `InputError` that quotes it."""
    cards: dict[str, Card] = {}
    for entry in filter(None, map(str.strip, text.split(":"))):
        match [part.strip() for part in entry.split(",")]:
            case [uuid, slots, memory, kind, healthy, *mode] if (
                _are_figures(slots, memory) and uuid not in cards and len(mode) < 2
            ):
                is_healthy, in_mode = healthy.lower() == "true", "".join(mode) or SHARED_MODE
                cards[uuid] = Card(uuid, int(slots), int(memory), kind, is_healthy, in_mode)
            case _:
                raise _garbled(REGISTER_KEY, entry, "UUID,slots,memory,type,healthy,mode")
    if len(cards) > MOST_CARDS:
        raise InputError(f"{REGISTER_KEY} lists {len(cards):,} cards, and {MOST_CARDS} is the most")
    return tuple(cards.values())


def read_slices(text: str) -> tuple[Slice, ...]:
    """Every slice in a pod's annotation. A garbled one is an `InputError` that quotes it."""
    slices = []
    for entry in filter(None, map(str.strip, text.replace(";", ":").split(":"))):
        match [part.strip() for part in entry.split(",")]:
            case [uuid, _, memory, cores] if _are_figures(memory, cores):
                slices.append(Slice(uuid, int(memory), int(cores)))
            case _:
                raise _garbled(SLICES_KEY, entry, "UUID,NVIDIA,memory,cores")
    return tuple(slices)


def read_bind_time(notes: Mapping[str, str]) -> float:
    """When a pod was handed to the device plugin, or 0 if that cannot be read."""
    text = notes.get(BIND_TIME_KEY, "")
    return within_the_calendar(int(text)) if _are_figures(text) else 0.0


def bind_annotations(
    by_container: Sequence[Sequence[Slice]], node: str, now: float
) -> dict[str, str]:
    """What tells the device plugin which slices a pod has."""
    text = ";".join(
        "".join(f"{each.uuid},NVIDIA,{each.memory},{each.cores}:" for each in slices)
        for slices in by_container
    )
    moment = str(int(now))
    return dict(zip(BIND_KEYS, (text, text, node, moment, moment, ALLOCATING), strict=True))


def _are_figures(*texts: str) -> bool:
    return all(text.isdecimal() and len(text) < 13 for text in texts)


def _garbled(key: str, entry: str, form: str) -> InputError:
    return InputError(f"{key} has the entry {entry[:_QUOTED]!r}, where each must be {form}")
