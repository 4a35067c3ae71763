"""Who has what on one node. What a person may not see is added up under its queue."""

from typing import Literal

import msgspec

from scheduler_core.objects.amounts import Numbers
from scheduler_core.reporting.report import DeviceReport
from vcweb.mirror.models import Node, PodGroup
from vcweb.mirror.workloads import workloads_of
from vcweb.queues.access import Access


class Occupant(msgspec.Struct):
    """One group, or with a null `group` several. `amounts` counts their pods too."""

    queue: str | None
    group: str | None
    workload: str | None
    amounts: Numbers


class Occupancy(msgspec.Struct):
    """`placed` and `other_schedulers` add up to what is used. `held` is room that is kept free."""

    placed: list[Occupant]
    other_schedulers: Numbers
    held: list[Occupant]


class DeviceUser(msgspec.Struct):
    """A pod, or a claim that no pod runs on. With a null `namespace`, some that may not be seen."""

    queue: str | None  # null for another scheduler's pod, and for a claim alone
    namespace: str | None = None
    pod: str | None = None
    claim: str | None = None
    group: str | None = None
    workload: str | None = None
    bound: bool = True  # if not, it is kept for the pod
    gpus: float = 0  # what its part counts as. Pods that share a claim each have all of it
    memory: int = 0  # of a card, as are the cores and the slices
    cores: int = 0
    slices: int = 0


class Device(msgspec.Struct):
    """A vGPU card, or a DRA device that is local to the node."""

    kind: Literal["card", "device"]
    name: str  # a card's UUID, or a device's DRIVER/POOL/NAME
    type: str
    gpus: float  # what all of it counts as
    free: float  # the part of it that one more pod could get, from 0 to 1
    problem: str
    slots: int  # of a card, as is the memory
    memory: int
    holders: list[DeviceUser]

    @property
    def taken(self) -> DeviceUser:
        """What all its holders have of a card."""
        total = DeviceUser(None)
        for each in self.holders:
            _add_slices(total, each)
        return total


def devices(access: Access, node: Node) -> list[Device]:
    """The node's cards, and then its devices."""
    reports = msgspec.convert(node.devices, list[DeviceReport])
    seen = (h.group for each in reports for h in each.holders if access.sees(h.queue))
    workloads = workloads_of(seen)
    return [
        Device(
            kind=each.kind,
            name=each.name,
            type=each.type,
            gpus=each.gpus,
            free=each.free,
            problem=each.problem,
            slots=each.slots,
            memory=each.memory,
            holders=_users(access, each, workloads),
        )
        for each in reports
    ]


def _users(access: Access, device: DeviceReport, workloads: dict[str, str]) -> list[DeviceUser]:
    named: list[DeviceUser] = []
    hidden: dict[tuple[str, bool], DeviceUser] = {}
    for each in device.holders:
        user = DeviceUser(each.queue or None, bound=each.is_bound, gpus=each.gpus)
        if device.kind == "card":
            user.memory, user.cores, user.slices = each.memory, each.cores, 1
        if access.sees(each.queue):
            user.namespace, user.pod, user.claim = (
                each.namespace,
                each.pod or None,
                each.claim or None,
            )
            user.group, user.workload = each.group or None, workloads.get(each.group)
            named.append(user)
        elif (
            same := hidden.setdefault((each.queue, each.is_bound), user)
        ) is not user and user.slices:
            _add_slices(same, user)
    return named + [hidden[key] for key in sorted(hidden)]


def _add_slices(total: DeviceUser, more: DeviceUser) -> None:
    total.gpus = round(total.gpus + more.gpus, 3)
    total.memory += more.memory
    total.cores += more.cores
    total.slices += more.slices


def occupancy(access: Access, node: Node) -> Occupancy:
    placed, orphaned = _occupants(access, node.name, "nodes"), dict(node.used)
    for amounts in (node.other_schedulers, *(each.amounts for each in placed)):
        _add(orphaned, amounts, -1)
    if orphaned := {name: amount for name, amount in orphaned.items() if amount > 0}:
        placed.append(Occupant(None, None, None, orphaned))  # pods whose PodGroups have gone
    return Occupancy(placed, node.other_schedulers, _occupants(access, node.name, "held_room"))


def _occupants(access: Access, node: str, field: str) -> list[Occupant]:
    found: dict[tuple[str, str | None], Occupant] = {}
    groups = PodGroup.objects.filter(**{f"{field}__has_key": node}).order_by("queue", "key")
    for queue, key, workload, by_node in groups.values_list("queue", "key", "workload", field):
        key, workload = (key, workload) if access.sees(queue) else (None, None)
        _add(
            found.setdefault((queue, key), Occupant(queue, key, workload, {})).amounts,
            by_node[node],
        )
    return list(found.values())


def _add(total: Numbers, amounts: Numbers, times: int = 1) -> None:
    for name, amount in amounts.items():
        total[name] = round(total.get(name, 0) + times * amount, 3)
