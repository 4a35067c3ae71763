"""Every node and what is used on it. A pod may precede its node, and may outlive it."""

from msgspec.structs import replace

from scheduler_core.objects.amounts import Tally, larger
from scheduler_core.objects.constraints import Term, TermKind
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.shape import Shape, on_model, shape_of
from scheduler_core.state.columns import Columns, GivenDevices, Room, Usage
from scheduler_core.state.indexes import count_into
from scheduler_core.state.network_sources import NetworkSources
from scheduler_core.state.pod_mix import PodCensus

_OF_UNUSABLE_NODES = [
    f"node.kubernetes.io/{s}" for s in ("not-ready", "unreachable", "unschedulable")
]


class NodeTable:
    """The nodes by name, with what is used and kept on each."""

    def __init__(self) -> None:
        self.records: dict[str, Node] = {}
        self.network = NetworkSources()
        self.largest: Tally = {}  # of each resource, the most that any node has been seen to have
        self.used = Usage()
        self.used_by_others = Usage()  # the part of it that is other schedulers' pods
        self.used_by_residents = Usage()  # the part that never comes free
        self.kept = Usage()  # neither used nor free: nominated, or for later stages
        self.nominees: dict[str, Pod] = {}  # other schedulers' pods that have room in `kept`
        # Counts what may open a way: until it moves, what did not fit still does not.
        self.releases = 0
        self.timed: dict[str, dict[str, Pod]] = {}  # by node, the pods that state a run time
        # By node, how many pods of each shape were placed at each moment. Residents are left out.
        self.starts: dict[str, dict[tuple[float, Shape], int]] = {}
        self.unreported: set[str] = set()
        self.census = PodCensus()
        self.given = GivenDevices({}, {})
        self._view: tuple[Columns, Room] | None = None
        self._outdated = False  # a session that is under way still needs its room kept current

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_view": None}

    def view(self) -> tuple[Columns, Room]:
        """The table as arrays, laid out afresh only after a node itself has changed."""
        if self._view is None or self._outdated:
            self._outdated = False
            columns = Columns(self.records.values(), self.network.network, self.census.mix)
            self._view = columns, Room(columns, self.used, self.kept, given=self.given)
        return self._view

    def all_usable(self) -> "NodeTable":
        """A table of the same nodes, all usable, and with only their residents on them."""
        table = NodeTable()
        table.used_by_residents, table.network = self.used_by_residents, self.network
        for name, node in self.records.items():
            taints = tuple(each for each in node.taints if each.key not in _OF_UNUSABLE_NODES)
            table.records[name] = replace(node, ready=True, cordoned=False, taints=taints)
        return table

    def replace(self, name: str, node: Node | None) -> bool:
        """Add, update or remove a node. False if that changed nothing."""
        old = self.records.get(name)
        if node == old:
            return False
        for usage in (self.used, self.used_by_others, self.used_by_residents, self.kept):
            usage.count_node(old, -1)
            usage.count_node(node, 1)
        if node:
            self.records[name] = node
            self.largest = larger(self.largest, node.allocatable)
        else:
            del self.records[name]
        self.unreported.add(name)
        self._view = None
        return True

    def network_has_changed(self) -> None:
        """Have the domains worked out again."""
        self._view = None

    def publish_pod_mix(self) -> None:
        """Have the view follow the pods that have come, if there are enough of them."""
        self._outdated |= self.census.publish()

    def capped_at_node(self, pod: Pod) -> Pod:
        """The pod, asking for no more than its node has if no node could hold it.

        Such a pod has named its node itself. One whose node has only shrunk, as when a device
        plugin restarts, stays as it is.
        """
        asked = requests = pod.asked or pod.shape.own
        if any([a > self.largest.get(name, 0) for name, a in asked.items()]):
            if self.largest:  # until then, no node has been listed
                has = node.allocatable if (node := self.records.get(pod.node)) else self.largest
                cut = {name: min(amount, has.get(name, 0)) for name, amount in asked.items()}
                requests = {name: amount for name, amount in cut.items() if amount} | {PODS: 1}
            return replace(pod, asked=asked, shape=shape_of(requests, pod.shape.constraints))
        if pod.asked:
            return replace(pod, asked=None, shape=shape_of(asked, pod.shape.constraints))
        return pod

    def with_model(self, pod: Pod) -> Pod:
        """The pod, charged to the GPU model of the node that it has or is nominated for, if any."""
        node = self.records.get(pod.node or pod.pipelined)
        model = node.gpu_model if node else ""
        if model == pod.shape.model or (shape := on_model(pod.shape, model)) is pod.shape:
            return pod
        return replace(pod, shape=shape)

    def charge(self, pod: Pod, times: int) -> None:
        """Count so many like pods on their node, or take them off. Timed ones come singly."""
        name, shape = pod.node, pod.shape
        node = self.records.get(name)
        self.used.charge(name, shape, times, node)
        if not pod.group:
            self.used_by_others.charge(name, shape, times, node)
        if pod.resident:
            self.used_by_residents.charge(name, shape, times, node)
            self._outdated = True  # what would fit empty nodes has changed
        if pod.run_time and times > 0:
            self.timed.setdefault(name, {})[pod.key] = pod
        elif pod.run_time:
            del self.timed[name][pod.key]
            if not self.timed[name]:
                del self.timed[name]
        if node:
            self.unreported.add(name)
        self._take(name, shape, times)

    def hold(self, name: str, shape: Shape, times: int) -> None:
        """Count the devices of a claim that no pod's shape has. With -1, take them off."""
        node = self.records.get(name)
        for usage in (self.used, self.used_by_others):
            usage.charge(name, shape, times, node)
        if node:
            self.unreported.add(name)
        self._take(name, shape, times)

    def count_start(self, pod: Pod, times: int) -> None:
        """Count when so many like pods were placed, if they are on a node. Below 0, take it off."""
        if pod.takes_room and not pod.resident:
            count_into(self.starts, pod.node, (pod.placed_at, pod.shape), times)

    def keep(self, name: str, shape: Shape, times: int) -> None:
        """Keep the room of so many such pods on a node. Below 0, release it."""
        self.kept.charge(name, shape, times, self.records.get(name))
        if shape.devices and name in self.records:
            self.unreported.add(name)
        self._take(name, shape, times)

    def count(self, pod: Pod, times: int) -> None:
        """Count the room that a pod has or is kept, if any. With -1, take it off again."""
        if pod.takes_room:
            self.charge(pod, times)
        elif pod.standing is Standing.PIPELINED:
            self.keep(pod.pipelined, pod.shape, times)
        elif pod.is_nominee:
            self.keep(pod.nominated, pod.shape, times)
            if times > 0:
                self.nominees[pod.key] = pod
            else:
                del self.nominees[pod.key]

    def _take(self, name: str, shape: Shape, times: int) -> None:
        # A pod's arrival too can open a way: to another's affinity, or by evening out a spread.
        if times < 0 or (shape.tags and any(map(_opens_a_way, shape.constraints.marks))):
            self.releases += 1
        if self._view and name in self.records:
            columns, room = self._view
            room.take(columns.rows[name], shape, times)
        elif shape.devices and shape.devices.common:
            self._outdated = True


def _opens_a_way(term: Term) -> bool:
    return term.attracts or (term.kind is TermKind.SPREAD and not term.weight)
