"""The figures behind a pod that no node has the cards or the devices for."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from scheduler_core.objects.cards import ALL_CORES, ContainerSlices, SliceRequest
from scheduler_core.objects.device_requests import Alternative, WantedClaim
from scheduler_core.objects.device_slices import DeviceId
from scheduler_core.objects.node import OfferedDevice
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.devices.amounts import OnRows
from scheduler_core.placement.devices.fit import DeviceFit
from scheduler_core.state.columns import Columns


class CardLack(NamedTuple):
    """Of the cards that a container may use, the one that comes closest."""

    container: ContainerSlices
    cards: int  # that it may use
    lacks: str = ""  # "memory", "cores" or "slots". Empty if that card has the room
    needed: int = 0
    free: int = 0
    node: str = ""
    most_cards: int = 0  # on one node, that have the room
    is_spread: bool = False  # the cards of its group's other pods are left out


class ClaimLack(NamedTuple):
    """The devices that one request of a claim selects."""

    claim: str
    request: Alternative  # its first alternative
    matching: int
    are_gpus: bool
    tainted: int
    unusable: int
    free: int
    most_on_a_node: int  # of the free ones
    attribute: str  # in which they must agree, if any
    most_alike: int  # on one node, of the free ones
    error: str  # of a selector, on some device
    failing: int  # the devices on which a selector ends in an error


Lack = CardLack | ClaimLack


def lack_of(shape: Shape, fit: DeviceFit, columns: Columns, nodes: OnRows) -> Lack:
    """The part of what the pod asks for that these nodes are furthest from."""
    assert shape.devices
    slices, claims = shape.devices.slices, shape.devices.claims
    if slices and not (claims and fit.cards.slots(slices, nodes).any()):
        found = [_of_cards(slices, each, fit, columns, nodes) for each in slices.asking]
        worst = min(found, key=lambda each: each.most_cards - each.container.number)
        return worst._replace(is_spread=slices.spread and bool(slices.cards.not_uuids))
    by_request = [
        [_of_request(claim, each, columns, nodes) for each in request]
        for claim in claims
        for request in claim.asks.requests
    ]
    return min(by_request, key=lambda some: max(map(_to_spare, some)))[0]


def _of_cards(
    request: SliceRequest,
    container: ContainerSlices,
    fit: DeviceFit,
    columns: Columns,
    nodes: OnRows,
) -> CardLack:
    allowed = fit.cards.allowed(request.cards)[:, nodes.rows]
    if not allowed.any():
        return CardLack(container, 0)
    free, needs = fit.cards.free(nodes)._asdict(), fit.cards.needs(container, nodes.rows)._asdict()
    left, number = allowed, int(allowed.sum())
    for name in ("memory", "cores", "slots"):
        enough = left & ((free[name] >= needs[name]) | (needs[name] == 0))
        if not enough.any():
            at = np.unravel_index(np.where(left, free[name], -np.inf).argmax(), left.shape)
            node = columns.nodes[nodes.rows[at[1]]].key
            lacks = "slots" if name == "cores" and container.cores == ALL_CORES else name
            needed, most = int(needs[name][at]), max(int(free[name][at]), 0)
            return CardLack(container, number, lacks, needed, most, node)
        left = enough
    return CardLack(container, number, most_cards=int(left.sum(axis=0).max()))


def _of_request(
    claim: WantedClaim, request: Alternative, columns: Columns, nodes: OnRows
) -> ClaimLack:
    covering = (each for each in claim.asks.constraints if request.is_among(each.requests))
    attribute = next((each.attribute for each in covering), "")
    matching: dict[DeviceId, OfferedDevice] = {}
    errors: dict[DeviceId, str] = {}
    free: set[DeviceId] = set()
    most = most_alike = 0
    for row in nodes.rows.tolist():
        here: Counter[object] = Counter()  # the free ones, by that attribute
        devices = columns.nodes[row].devices
        for offered in devices.offered if devices else ():
            device, answer = offered.device, request.selects(offered.device)
            if isinstance(answer, str):
                errors[device.id] = answer
            elif answer:
                matching[device.id] = offered
                has_room = all(nodes.free[name][row] >= amount for name, amount in offered.takes)
                if has_room and offered.is_usable and request.tolerates(device):
                    free.add(device.id)
                    here[device.properties.attribute(attribute)] += 1
        most = max(most, here.total())
        most_alike = max([most_alike, *(n for value, n in here.items() if value is not None)])
    return ClaimLack(
        claim=claim.name,
        request=request,
        matching=len(matching),
        are_gpus=bool(matching) and all(each.device.gpus for each in matching.values()),
        tainted=sum(not request.tolerates(each.device) for each in matching.values()),
        unusable=sum(not each.is_usable for each in matching.values()),
        free=len(free),
        most_on_a_node=most,
        attribute=attribute,
        most_alike=most_alike if attribute else most,
        error=next(iter(errors.values()), ""),
        failing=len(errors),
    )


def _to_spare(lack: ClaimLack) -> int:
    return lack.most_alike - (lack.request.count or max(lack.matching, 1))
