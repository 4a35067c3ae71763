"""The part of a shape that is about cards and DRA devices.

A node's cards, devices and counters are *parts*: columns of the node table, beside its resources,
whose names start with `#`. A pod that has been given its devices takes parts as it takes cpu, so
the undo log, held room and victims all work card by card with no rule of their own.
"""

from collections.abc import Mapping
from functools import cache

import msgspec

from scheduler_core.objects.cards import SliceRequest
from scheduler_core.objects.device_requests import WantedClaim
from scheduler_core.objects.quantity import GPU, is_gpu

Items = tuple[tuple[str, int], ...]

# The GPUs that a node's cards and devices are charged for. One card's charges can exceed 1, so a
# node offers more of this than it could ever be asked for, and it is read only for what is taken.
# There is a like part for each GPU model.
CHARGED_GPUS = f"#{GPU}"
CHARGED_GPUS_OFFERED = 2**40
# What a node lacks when no choice of its devices would do, in thousandths of what a pod needs.
SOME_DEVICES, ALL_THAT_IT_NEEDS = "#some", 1000
# A part that several nodes reach, such as a device on the network. Taken on one, it is gone on all.
COMMON = "#@"


def is_part(name: str) -> bool:
    """Whether the column is a card's, a device's or a counter's."""
    return name[0] == "#"


def charged_part(resource: str) -> str:
    """`CHARGED_GPUS`, for GPUs in total or for one model."""
    return f"#{resource}"


def without_parts(takes: Mapping[str, int]) -> dict[str, int]:
    """Room on a node as people read it: its cards and devices count as GPUs."""
    amounts: dict[str, int] = {}
    for name, amount in takes.items():
        if not is_part(name) or is_gpu(name := name[1:]):
            amounts[name] = amounts.get(name, 0) + amount
    return amounts


@cache
def card_parts(position: int) -> tuple[str, str, str]:
    """The slots, the memory and the cores of a node's card."""
    return f"#card{position}.slots", f"#card{position}.memory", f"#card{position}.cores"


def items_of(amounts: Mapping[str, int]) -> Items:
    """The amounts in a hashable form, without the zeros."""
    return tuple(sorted(each for each in amounts.items() if each[1]))


class DeviceUse(msgspec.Struct, frozen=True, cache_hash=True):
    """The devices that a pod wants, or the parts that it has, and what its queue is charged."""

    # While it wants devices, `charges` is the least that it could be given. `settled` is the part
    # of that for the claims that have their devices already.
    charges: Items = ()
    settled: Items = ()
    slices: SliceRequest | None = None
    claims: tuple[WantedClaim, ...] = ()
    parts: Items = ()
    model: str = ""  # the resource of the GPU model that its GPUs are charged to
    asked: "DeviceUse | None" = None  # what it wanted, while it has parts and is not yet bound
    is_shared: bool = False  # other pods use some of its parts, which are free only once all go

    @property
    def common(self) -> Items:
        """Those of its parts that several nodes reach."""
        return tuple([each for each in self.parts if each[0].startswith(COMMON)])
