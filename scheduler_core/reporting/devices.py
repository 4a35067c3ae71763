"""Each node's cards and devices with who holds them, and what is wrong with any."""

from collections.abc import Iterator

from scheduler_core.objects.cards import ALL_CORES, SHARED_MODE, Card, gpus_in
from scheduler_core.objects.device_slices import DeviceId
from scheduler_core.objects.device_use import card_parts
from scheduler_core.objects.kinds import DRA, Kind
from scheduler_core.objects.node import Node, OfferedDevice
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import GPU, ONE_GPU, to_number
from scheduler_core.objects.units import count
from scheduler_core.placement.node_view import NodeView
from scheduler_core.reporting.report import DeviceHolder, DeviceReport
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.columns import Room
from scheduler_core.state.devices.pools import MOST_COMMON, MOST_ON_A_NODE, NO_NODE

_OF_TEAMS = (Kind.RESOURCE_CLAIM, Kind.CLAIM_TEMPLATE)


def device_reports(state: ClusterState, node: Node) -> list[DeviceReport]:
    """The node's cards, and then its own devices."""
    if not node.devices:
        return []
    columns, room = state.nodes.view()
    row = columns.rows[node.key]
    pods = [state.pods[key] for key in sorted(state.devices.pods_on.get(node.key, ()))]
    cards = [
        DeviceReport(
            kind="card",
            name=card.uuid,
            type=card.type,
            gpus=1,
            free=to_number(GPU, _share_free(room, row, position, card)),
            problem=_problem_of_card(card) or node.devices.cards_closed,
            holders=list(_holders_of_card(state, card, pods)),
            slots=card.slots,
            memory=card.memory,
        )
        for position, card in enumerate(node.devices.cards)
    ]
    promised = {
        name: pod
        for pod in pods
        if pod.devices and not pod.node
        for _, results in pod.devices.given.claims
        for _, name in results
    }
    own = (each for each in node.devices.offered if each.device.node)
    return cards + [_of_device(state, each, room, row, promised) for each in own]


def in_parts_of_cards(view: NodeView, resource: str) -> int:
    """The GPUs that are free on the partly used cards of usable nodes, in total or of one model."""
    if not view.columns.has_devices:
        return 0
    fit, rows = view.filters.resources.devices, view.columns.allocatable[resource] > 0
    return fit.cards.free_in_parts(fit.on_rows(view.room.free, rows & view.columns.usable, {}))


def device_warnings(state: ClusterState) -> Iterator[str]:
    """What is wrong with the cluster's cards, pools and classes."""
    devices, pools = state.devices, state.devices.catalogue.pools
    for node in state.nodes.records.values() if devices.shares_cards else ():
        if node.cards_problem:
            yield f"Node {node.key} shares no cards: {node.cards_problem}."
        elif node.devices and node.devices.cards_closed:
            yield f"Node {node.key} gets no more vGPU pods: {node.devices.cards_closed}."
    for name, pool in pools.pools.items():
        if pool.problem:
            yield f"No device of the pool {'/'.join(name)} is given, since {pool.problem}."
    if left_out := len(pools.crowded_out):
        yield (
            f"vcweb takes {MOST_COMMON} devices and counters that several nodes reach, and leaves "
            f"out {count(left_out, 'pool')} beyond that."
        )
    for on, layout in pools.layouts.items():
        if layout.left_out and on != NO_NODE:
            yield (
                f"vcweb takes {MOST_ON_A_NODE} devices and counters on a node, and leaves out "
                f"{count(layout.left_out, 'device')} of {on}."
            )
    for kind in (each for each in DRA if each not in _OF_TEAMS):
        for record in devices.records[kind].values():
            if record.problem:
                yield f"{kind.title} {record.key} cannot be read, and is ignored: {record.problem}."


def private_device_warnings(state: ClusterState) -> Iterator[str]:
    """The warnings that name teams' pods."""
    for pod in map(state.pods.__getitem__, state.devices.cards.garbled):
        if pod.devices and state.devices.shares_cards:
            yield (
                f"Node {pod.node} gets no more vGPU pods while pod {pod.key} runs there: "
                f"{pod.devices.garbled}."
            )


def _share_free(room: Room, row: int, position: int, card: Card) -> int:
    slots, memory, cores = (room.free[name].item(row) for name in card_parts(position))
    if slots <= 0 or _problem_of_card(card):
        return 0
    return max(min(ONE_GPU * memory // max(card.memory, 1), ONE_GPU * cores // ALL_CORES), 0)


def _problem_of_card(card: Card) -> str:
    if not card.healthy:
        return "it is not healthy"
    return "" if card.mode == SHARED_MODE else f"it is in the mode {card.mode}"


def _holders_of_card(state: ClusterState, card: Card, pods: list[Pod]) -> Iterator[DeviceHolder]:
    for pod in pods:
        assert pod.devices
        for uuid, memory, cores in pod.devices.held_slices:
            if uuid == card.uuid:
                yield _holder(state, pod, gpus_in(memory, cores, card.memory), "", memory, cores)


def _of_device(
    state: ClusterState, offered: OfferedDevice, room: Room, row: int, promised: dict[DeviceId, Pod]
) -> DeviceReport:
    device, claims = offered.device, state.devices.claims
    holders = []
    for key in sorted(claims.holders.get(device.id, ())):
        namespace, _, name = key.partition("/")
        pods = sorted((pod for pod in claims.pods_of(key) if pod.has_room), key=lambda p: p.key)
        holders += [_holder(state, pod, device.gpus, name) for pod in pods] or [
            DeviceHolder(namespace, claim=name, gpus=to_number(GPU, device.gpus))
        ]
    if not holders and (pod := promised.get(device.id)):
        holders.append(_holder(state, pod, device.gpus))
    problem = state.devices.catalogue.pools.pools[device.id[:2]].problem
    problem = problem and f"its pool is not usable: {problem}"
    if not device.is_supported:
        problem = "it has allowMultipleAllocations or bindingConditions"
    elif device.hard_taints:
        problem = problem or f"it has the taint {device.hard_taints[0]}"
    names = (device.properties.attribute(each) for each in ("profile", "productName", "type"))
    is_free = all(room.free[name][row] >= amount for name, amount in offered.takes)
    return DeviceReport(
        kind="device",
        name=str(device.id),
        type=next((each for each in names if isinstance(each, str)), ""),
        gpus=to_number(GPU, device.gpus),
        free=int(is_free and offered.is_usable),
        problem=problem,
        holders=holders,
    )


def _holder(
    state: ClusterState, pod: Pod, gpus: int, claim: str = "", memory: int = 0, cores: int = 0
) -> DeviceHolder:
    namespace, _, name = pod.key.partition("/")
    queue = state.groups[pod.group].spec.queue if pod.group else ""
    is_bound = bool(pod.node) and not pod.assumed
    amounts = to_number(GPU, gpus), memory, cores
    return DeviceHolder(namespace, name, claim, pod.group, queue, *amounts, is_bound)
