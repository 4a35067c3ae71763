"""The state's one door to cards and devices. A cluster that has none pays next to nothing."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from scheduler_core.objects.amounts import without_models
from scheduler_core.objects.device_charges import parts_of_card
from scheduler_core.objects.device_slices import ResourceSlice
from scheduler_core.objects.kinds import Kind, Record
from scheduler_core.objects.node import Node, NodeDevices
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_devices import NOTHING_GIVEN
from scheduler_core.objects.quantity import DEVICE_CLASS, GPU, ONE_GPU
from scheduler_core.objects.queue import Queue
from scheduler_core.state.devices.cards import CardLedger
from scheduler_core.state.devices.catalogue import Catalogue
from scheduler_core.state.devices.claims import ClaimLedger
from scheduler_core.state.devices.eligibility import standing_of
from scheduler_core.state.devices.pod_shapes import Sources, with_devices
from scheduler_core.state.devices.pools import NO_NODE, physical_gpus
from scheduler_core.state.indexes import count_into, discard
from scheduler_core.state.nodes import NodeTable


class DeviceTable:
    """Cards, devices and claims, and which nodes and pods must be worked out again."""

    def __init__(self, pods: Mapping[str, Pod], nodes: NodeTable) -> None:
        self.shares_cards = False
        self.catalogue = catalogue = Catalogue(nodes.records)
        self.claims = ClaimLedger(pods, nodes, catalogue)
        self.cards = CardLedger(pods)
        self.records: dict[Kind, dict[str, Any]] = {
            Kind.DEVICE_CLASS: catalogue.classes,
            Kind.RESOURCE_SLICE: catalogue.pools.slices,
            Kind.DEVICE_TAINT_RULE: catalogue.pools.taint_rules,
            Kind.CLAIM_TEMPLATE: catalogue.templates,
            Kind.RESOURCE_CLAIM: self.claims.records,
        }
        self.pods_on: dict[str, set[str]] = {}  # by the node that they have room on, or ""
        self.templates_are_stale = False  # those of Jobs
        self._pods = pods
        self._nodes = nodes
        self._counted_classes: frozenset[str] = frozenset()  # those that queues share out
        self._named_by_templates: set[str] = set()  # the keys of claims
        self._stale_nodes: set[str] = set()
        self._stale_pods: set[str] = set()
        self._unbound_are_stale = False

    # Events.

    def replace(self, kind: Kind, key: str, record: Record | None) -> bool:
        """Add, update or remove a record. False if that changed nothing."""
        records, pools = self.records[kind], self.catalogue.pools
        if record == (old := records.get(key)):
            return False
        if record:
            records[key] = record
        else:
            del records[key]
        match kind:
            case Kind.RESOURCE_CLAIM:
                self.claims.note(key)
                self.templates_are_stale |= key in self._named_by_templates
            case Kind.RESOURCE_SLICE:
                for each in (old, record):
                    if isinstance(each, ResourceSlice):
                        pools.note_slice(each, present=each is record)
            case Kind.DEVICE_TAINT_RULE:
                pools.note_taint_rule()
            case _:
                self._review_unbound()
                if key in self._counted_classes:
                    self._stale_nodes.update(pools.layouts)
        return True

    def share_cards(self, enabled: bool) -> None:
        """Turn vGPU on or off."""
        if enabled != self.shares_cards:
            self.shares_cards = enabled
            self._stale_nodes.update(name for name, n in self._nodes.records.items() if n.cards)
            self._stale_pods.update(*self.pods_on.values())
            self.templates_are_stale = True

    def assume_claims(self) -> None:
        """Take claims to be made, written and deallocated at once, as a preview must."""
        self.claims.is_assumed = True
        self.claims.changed.update(self.claims.draining, self.claims.orphans, self.claims.written)
        self._stale_pods.update(self.pods_on.get("", ()))

    def follow_queues(self, queues: Iterable[Queue]) -> None:
        """Count the devices of the classes that some queue is guaranteed or deserves."""
        named = (name for each in queues for name in (*each.guarantee, *each.deserved))
        classes = frozenset(
            n.removeprefix(DEVICE_CLASS) for n in named if n.startswith(DEVICE_CLASS)
        )
        if classes != self._counted_classes:
            self._counted_classes = classes
            self._stale_nodes.update(self.catalogue.pools.layouts)

    def note_node(
        self, name: str, old: Node | None, new: Node | None, *, has_new_devices: bool
    ) -> None:
        """Follow a node. `has_new_devices` if those, or its GPU model, have changed."""
        self.cards.note_node(name, new)
        if has_new_devices or standing_of(old) != standing_of(new):
            self._review_unbound()
        if not has_new_devices:
            return
        self._stale_pods.update(self.pods_on.get(name, ()))
        for each in new.devices.offered if new and new.devices else ():
            self.claims.changed.update(self.claims.holders.get(each.device.id, ()))

    def swap(self, old: Pod | None, new: Pod | None) -> None:
        """Follow a pod from one version to the next. None stands for no pod."""
        self.claims.swap(old, new)
        self.cards.swap(old, new)
        if old and old.devices and not old.finished:
            discard(self.pods_on, old.node or old.pipelined, old.key)
            self._count_cards(old, -1)
        if new and new.devices and not new.finished:
            self.pods_on.setdefault(new.node or new.pipelined, set()).add(new.key)
            self._count_cards(new, 1)
        if old and new and old.has_room and not new.has_room:
            self._stale_pods.add(new.key)

    def _count_cards(self, pod: Pod, times: int) -> None:
        slices = pod.shape.constraints.slices
        if slices and slices.spread and pod.devices and pod.group and pod.has_room:
            for each in pod.devices.held_slices:
                count_into(self._nodes.given.cards, pod.group, each.uuid, times)

    # What must be worked out again.

    def take_stale_nodes(self, now: float) -> set[str]:
        """The names of the nodes that must be put through `complete_node` again."""
        nodes, devices = self.catalogue.pools.refresh()
        if nodes:
            self._review_unbound()
        if NO_NODE in nodes:
            nodes.update(self._nodes.records)
        for device in devices:
            self.claims.changed.update(self.claims.holders.get(device, ()))
        nodes.update(self._stale_nodes, self.cards.changed_nodes, self.cards.silences.take_due(now))
        self._stale_nodes, self.cards.changed_nodes = set(), set()
        return nodes

    def take_stale_pods(self, now: float) -> set[str]:
        """The keys of the pods that must be put through `complete` again."""
        stale, self._stale_pods = self._stale_pods, set()
        if self._unbound_are_stale:
            self._unbound_are_stale = False
            keys = (key for on_node in self.pods_on.values() for key in on_node)
            stale.update(key for key in keys if not self._pods[key].node)
        return stale | self.claims.settle(now) if self.claims.changed else stale

    def _review_unbound(self) -> None:
        self.catalogue.forget()
        self._unbound_are_stale = self.templates_are_stale = True

    # Working it out.

    def complete_node(self, node: Node, now: float) -> Node:
        """The node, with its devices, and with each physical card counted once among its GPUs."""
        cards, pools = node.cards if self.shares_cards else (), self.catalogue.pools
        if not (cards or node.devices or pools.layouts):
            return node
        advertised = node.devices.advertised if node.devices else without_models(node.allocatable)
        offered, parts = pools.offered_on(node)
        if not cards and not offered:
            return replace(node, allocatable=advertised, devices=None)
        for position, card in enumerate(cards):
            parts = parts | parts_of_card(position, card)
        allocatable = {
            **advertised,
            **self.catalogue.count_by_class(self._counted_classes, offered),
        }
        in_cards = ONE_GPU * sum(card.healthy for card in cards)
        if gpus := max(advertised.get(GPU, 0), in_cards, physical_gpus(offered)):
            allocatable[GPU] = gpus
        closed = self.cards.silence(node.key, now) if cards else ""
        devices = NodeDevices(advertised, parts, cards, offered, closed)
        return replace(node, allocatable=allocatable, devices=devices)

    def complete(self, pod: Pod) -> Pod:
        """The pod, with the part of its shape that comes of its slices and claims."""
        return with_devices(pod, self._sources, self._nodes.records.get(pod.node or pod.pipelined))

    def complete_template(self, sample: Pod) -> Pod:
        """`complete`, for the pod that stands for those of a Job's task."""
        if not sample.devices:
            return sample
        self._named_by_templates.update(each.key for each in sample.devices.claims if each.key)
        return with_devices(sample, self._sources, None, is_a_template=True)

    def take_templates_are_stale(self) -> bool:
        """Whether every Job's templates must be put through `complete_template` again."""
        if are_stale := self.templates_are_stale:
            self.templates_are_stale, self._named_by_templates = False, set()
        return are_stale

    @property
    def _sources(self) -> Sources:
        return Sources(self.catalogue, self.claims, self.cards, self.shares_cards)


def without_given(pod: Pod) -> Pod:
    """The pod, without the devices that a session chose for it, if it has lost its room."""
    if not pod.devices or pod.node or pod.pipelined or pod.devices.given == NOTHING_GIVEN:
        return pod
    return replace(pod, shape=pod.shape.as_asked, devices=replace(pod.devices, given=NOTHING_GIVEN))
