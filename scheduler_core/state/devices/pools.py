"""The DRA devices that drivers publish, put together by pool and laid out by node."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.amounts import Tally
from scheduler_core.objects.device_slices import Device, DeviceId, DeviceTaintRule, ResourceSlice
from scheduler_core.objects.device_use import COMMON
from scheduler_core.objects.labels import reaches
from scheduler_core.objects.node import Node, OfferedDevice
from scheduler_core.objects.quantity import ONE_GPU
from scheduler_core.state.indexes import discard

# Each device and each counter is a column of the node table.
MOST_ON_A_NODE = 512
MOST_COMMON = 256  # that several nodes reach

NO_NODE = ""  # stands for the node of the devices that are local to none
PoolName = tuple[str, str]  # its driver's and its own


class Pool(NamedTuple):
    """The newest generation of a pool."""

    devices: tuple[Device, ...]
    counters: dict[tuple[str, str], int]
    problem: str  # why none of its devices may be given

    @property
    def nodes(self) -> set[str]:
        """Those that its devices are local to."""
        return {each.node for each in self.devices}

    @property
    def is_local(self) -> bool:
        """Whether all of it is on one node."""
        return len(self.nodes) < 2 and NO_NODE not in self.nodes

    @property
    def common_parts(self) -> int:
        """How many of its devices and counters several nodes reach."""
        if self.is_local:
            return 0
        return len(self.counters) + sum(not each.node for each in self.devices)


class Layout(NamedTuple):
    """The devices that are local to one node, or to none, and what they offer."""

    offered: tuple[OfferedDevice, ...] = ()
    parts: Tally = {}
    left_out: int = 0


class DevicePools:
    """The pools as of the last `refresh`."""

    def __init__(self) -> None:
        self.slices: dict[str, ResourceSlice] = {}
        self.taint_rules: dict[str, DeviceTaintRule] = {}
        self.pools: dict[PoolName, Pool] = {}
        self.layouts: dict[str, Layout] = {}  # by node
        self.by_id: dict[DeviceId, OfferedDevice] = {}
        # The GPUs of the devices that are less than one. They outlive a driver's restart.
        self.partitions: dict[DeviceId, int] = {}
        self.crowded_out: set[PoolName] = set()  # beyond `MOST_COMMON`
        self._slices_of: dict[PoolName, set[str]] = {}
        self._pools_on: dict[str, set[PoolName]] = {}
        self._changed: set[PoolName] = set()

    def note_slice(self, record: ResourceSlice, *, present: bool) -> None:
        """Call for the old version of a slice as it goes, and then for the new."""
        name = record.driver, record.pool
        self._changed.add(name)
        if present:
            self._slices_of.setdefault(name, set()).add(record.key)
        else:
            discard(self._slices_of, name, record.key)

    def note_taint_rule(self) -> None:
        """Call when a DeviceTaintRule has changed."""
        self._changed.update(self._slices_of)

    def refresh(self) -> tuple[set[str], set[DeviceId]]:
        """Take in what has changed. Returns the nodes and the devices that it may bear on."""
        nodes: set[str] = set()
        spans_nodes = False
        for name in self._changed:
            for pool, is_new in ((self.pools.pop(name, None), False), (self._assemble(name), True)):
                if not pool:
                    continue
                nodes |= pool.nodes
                spans_nodes |= not pool.is_local
                for node in pool.nodes:
                    if is_new:
                        self._pools_on.setdefault(node, set()).add(name)
                    else:
                        discard(self._pools_on, node, name)
                if is_new:
                    self.pools[name] = pool
        self._changed = set()
        if spans_nodes:
            nodes |= self._share_out_common_parts()
        return nodes, self._lay_out_afresh(nodes)

    def offered_on(self, node: Node) -> tuple[tuple[OfferedDevice, ...], Tally]:
        """The devices that a node reaches, and their parts."""
        offered, parts, _ = self.layouts.get(node.key, Layout())
        if common := self.layouts.get(NO_NODE):
            near = [e for e in common.offered if reaches(e.device.reach, node.key, node.labels)]
            offered += tuple(near)
            parts = parts | {name: common.parts[name] for e in near for name, _ in e.takes}
        return offered, parts

    def _assemble(self, name: PoolName) -> Pool | None:
        known = [self.slices[key] for key in sorted(self._slices_of.get(name, ()))]
        if not known:
            return None
        generation = max(each.generation for each in known)
        slices = [each for each in known if each.generation == generation]
        listed = [device for each in slices for device in each.devices]
        devices = {device.id: self._tainted(device) for device in listed}
        problem = ""
        if len(slices) != (expected := slices[0].slices_in_pool):
            problem = f"it has {len(slices)} of its {expected} slices"
        elif len(devices) < len(listed):
            problem = "two of its devices have one name"
        counters = {(of, counter): a for each in slices for of, counter, a in each.counters}
        return Pool(tuple(devices.values()), counters, problem)

    def _tainted(self, device: Device) -> Device:
        rules = sorted(self.taint_rules.items())
        taints = tuple(rule.taint for _, rule in rules if rule.applies_to(device.id))
        return replace(device, taints=device.taints + taints) if taints else device

    def _share_out_common_parts(self) -> set[str]:
        """Leave out the pools that there are no columns for. Returns the nodes that change."""
        before, self.crowded_out, left = self.crowded_out, set(), MOST_COMMON
        for name, pool in sorted(self.pools.items()):
            if pool.common_parts > left:
                self.crowded_out.add(name)
            else:
                left -= pool.common_parts
        changed = (self.pools.get(name) for name in before ^ self.crowded_out)
        return {node for pool in changed if pool for node in pool.nodes}

    def _lay_out_afresh(self, nodes: Iterable[str]) -> set[DeviceId]:
        """Returns the devices that those nodes had or have."""
        old = [self.layouts.pop(node, Layout()) for node in nodes]
        devices = {each.device.id for layout in old for each in layout.offered}
        for name in devices:
            del self.by_id[name]
        for node in nodes:
            if node in self._pools_on:
                layout = self.layouts[node] = self._lay_out(node)
                self.by_id |= {each.device.id: each for each in layout.offered}
                for device, *_ in layout.offered:
                    devices.add(device.id)
                    self.partitions.pop(device.id, None)
                    if 0 < (gpus := device.gpus) < ONE_GPU:
                        self.partitions[device.id] = gpus
        return devices

    def _lay_out(self, node: str) -> Layout:
        offered: list[OfferedDevice] = []
        parts: Tally = {}
        names: dict[object, str] = {}  # of the node's own counters
        listed = list(self._devices_on(node))
        for pool, is_local, device in listed:
            if len(parts) >= MOST_ON_A_NODE:
                break
            counters = []
            for of, counter, amount in device.consumes:
                key = device.id.driver, device.id.pool, of, counter
                part = COMMON + "/".join(key)
                if is_local:
                    part = names.setdefault(key, f"#counter{len(names)}")
                parts[part] = pool.counters.get((of, counter), 0)
                counters += [(part, amount)] * bool(amount)
            part = f"#device{len(offered)}" if node else f"{COMMON}{device.id}"
            parts[part] = 1
            is_usable = device.is_supported and not pool.problem
            offered.append(OfferedDevice(device, part, tuple(counters), is_usable))
        return Layout(tuple(offered), parts, len(listed) - len(offered))

    def _devices_on(self, node: str) -> Iterator[tuple[Pool, bool, Device]]:
        for name in sorted(self._pools_on[node] - self.crowded_out):
            is_local = (pool := self.pools[name]).is_local
            yield from ((pool, is_local, each) for each in pool.devices if each.node == node)


def physical_gpus(offered: Iterable[OfferedDevice]) -> int:
    """The healthy cards behind a node's own devices, each counted once however it is divided."""
    gpus = [e.device for e in offered if e.device.node and e.device.gpus]
    healthy = [each for each in gpus if not each.hard_taints]
    of_unknown_cards = sum(each.gpus for each in healthy if each.card is None)
    cards = {each.card for each in healthy} - {None}
    return (len(cards) + math.ceil(of_unknown_cards / ONE_GPU)) * ONE_GPU
