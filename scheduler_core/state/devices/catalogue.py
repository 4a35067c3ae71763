"""What requests come to, given the cards, the devices and the DeviceClasses that there are."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.amounts import Tally, add
from scheduler_core.objects.cards import CardFilter
from scheduler_core.objects.device_charges import charges_of_device
from scheduler_core.objects.device_claims import ClaimSpec, ClaimTemplate, Results
from scheduler_core.objects.device_requests import (
    ALL,
    MOST_DEVICES,
    Alternative,
    ClaimRequests,
    selects,
)
from scheduler_core.objects.device_slices import GPU_DRIVER, DeviceClass
from scheduler_core.objects.labels import NodeSelectorTerms, NodeTerm, only_node
from scheduler_core.objects.node import Node, OfferedDevice
from scheduler_core.objects.quantity import DEVICE_CLASS, GPU, ONE_GPU
from scheduler_core.state.devices.eligibility import NodeRules
from scheduler_core.state.devices.pools import NO_NODE, DevicePools, Layout

_REQUESTS_KEPT = 4096


class Resolved(NamedTuple):
    """A claim's requests, ready for placement."""

    asks: ClaimRequests  # with their classes' selectors before their own
    least: Tally  # that it could be charged
    is_local: bool  # whatever it is given will be on one node
    fault: str = ""  # why it cannot be given anything


class Catalogue:
    """The pools, the classes and the templates."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self.pools = DevicePools()
        self.classes: dict[str, DeviceClass] = {}
        self.templates: dict[str, ClaimTemplate] = {}
        self.forget()

    def forget(self) -> None:
        """Call when a pool, a class, or a node that has devices has changed."""
        self._resolved: dict[tuple[ClaimRequests, NodeRules], Resolved] = {}
        self._card_sizes: dict[tuple[CardFilter, NodeRules], list[int]] = {}

    def resolve(self, spec: ClaimSpec, rules: NodeRules) -> Resolved:
        """The requests of a claim that has no devices yet, for a pod with these rules."""
        if (known := self._resolved.get((spec.asks, rules))) is None:
            if len(self._resolved) > _REQUESTS_KEPT:
                self.forget()
            known = self._resolved[spec.asks, rules] = self._resolve(spec.asks, rules)
        return known

    def card_sizes(self, allowed: CardFilter, rules: NodeRules) -> list[int]:
        """The memories of the cards that a pod may use."""
        if (known := self._card_sizes.get((allowed, rules))) is None:
            if len(self._card_sizes) > _REQUESTS_KEPT:
                self.forget()
            nodes = rules.nodes_with_devices(self._nodes)
            cards = (card for node in nodes for card in node.cards)
            known = sorted({card.memory for card in cards if allowed.allows(card)})
            self._card_sizes[allowed, rules] = known
        return known

    def charges_of(self, spec: ClaimSpec, results: Results) -> Tally:
        """What these devices of a claim count as."""
        charges: Tally = {}
        for request, name in results:
            alternative = spec.asks.alternative(request)
            gpus = self.pools.partitions.get(name, ONE_GPU * (name.driver == GPU_DRIVER))
            add(charges, charges_of_device(alternative.device_class if alternative else "", gpus))
        return charges

    def parts_of(self, results: Results) -> dict[str, Tally]:
        """The parts of these devices, by the node that they are local to."""
        parts: dict[str, Tally] = {}
        for offered in self.offered(results):
            add(parts.setdefault(offered.device.node, {}), dict(offered.takes))
        return parts

    def reach_of(self, results: Results) -> NodeSelectorTerms:
        """The nodes from which all of these devices can be used."""
        devices = [each.device for each in self.offered(results)]
        if node := next((each.node for each in devices if each.node), ""):
            return only_node(node)
        # Kubernetes lets a slice's selector have only one term.
        terms = [term for each in devices for term in each.reach or ()]
        expressions = dict.fromkeys(each for term in terms for each in term.match_expressions)
        fields = dict.fromkeys(each for term in terms for each in term.match_fields)
        return (NodeTerm(tuple(expressions), tuple(fields)),) if terms else None

    def offered(self, results: Results) -> list[OfferedDevice]:
        """Those of the devices that are still published."""
        return [each for _, name in results if (each := self.pools.by_id.get(name))]

    def count_by_class(self, names: Iterable[str], offered: Iterable[OfferedDevice]) -> Tally:
        """How many of a node's own devices each of these classes has."""
        classes = [self.classes[name] for name in names if name in self.classes]
        return Counter(
            DEVICE_CLASS + each.key
            for device, *_ in offered
            for each in classes
            if device.node and not each.problem and selects(each.selectors, device) is True
        )

    def _resolve(self, asks: ClaimRequests, rules: NodeRules) -> Resolved:
        for alternative in (each for request in asks.requests for each in request):
            named = self.classes.get(name := alternative.device_class)
            if not named or named.problem:
                why = f"cannot be read: {named.problem}" if named else "does not exist"
                return Resolved(asks, {}, True, f"names the DeviceClass {name}, which {why}")
        if sum(min(each.count for each in request) for request in asks.requests) > MOST_DEVICES:
            return Resolved(asks, {}, True, f"asks for more than {MOST_DEVICES} devices, the most")
        nodes = rules.nodes_with_devices(self._nodes)
        requests = tuple(tuple(map(self._with_class, request)) for request in asks.requests)
        least: Tally = {}
        is_local = False
        for request in requests:
            options = [self._least_for(each, nodes) for each in request]
            for name in {name for charges, _ in options for name in charges}:
                add(least, {name: min(charges.get(name, 0) for charges, _ in options)})
            is_local |= all(local for _, local in options)
        return Resolved(replace(asks, requests=requests), least, is_local)

    def _with_class(self, alternative: Alternative) -> Alternative:
        of_class = self.classes[alternative.device_class].selectors
        return replace(alternative, selectors=of_class + alternative.selectors)

    def _least_for(self, alternative: Alternative, nodes: list[Node]) -> tuple[Tally, bool]:
        """Its least charges, and whether every device that it selects is local to a node."""
        by_node: dict[str, list[int]] = {}
        for name in (NO_NODE, *(node.key for node in nodes)):
            for device, *_ in self.pools.layouts.get(name, Layout()).offered:
                if alternative.selects(device) is True and alternative.tolerates(device):
                    by_node.setdefault(device.node, []).append(device.gpus)
        number, found = alternative.count, list(by_node.values()) or [[0]]
        if number == ALL:
            number, gpus = min(map(len, found)), min(map(sum, found))
        else:
            gpus = number * min(map(min, found))
        charges = {GPU: gpus, DEVICE_CLASS + alternative.device_class: number}
        return charges, all(by_node)
