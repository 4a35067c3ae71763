"""What a pod's slices and claims make of its shape: what it wants, has, and is charged."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.amounts import Tally, add, summed
from scheduler_core.objects.cards import Card, SliceRequest
from scheduler_core.objects.constraints import (
    EACH_NODE,
    DeviceRules,
    Term,
    TermKind,
    Unsupported,
)
from scheduler_core.objects.device_charges import least_for_slices, use_of_slices
from scheduler_core.objects.device_claims import (
    MOST_CONSUMERS,
    ClaimSpec,
    ClaimTemplate,
    ResourceClaim,
    Results,
)
from scheduler_core.objects.device_requests import ClaimRequests, WantedClaim
from scheduler_core.objects.device_use import DeviceUse, card_parts, items_of
from scheduler_core.objects.labels import NodeSelectorTerms
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_devices import NOTHING_GIVEN, PodClaim, PodDevices
from scheduler_core.objects.shape import shape_of
from scheduler_core.state.devices.cards import CardLedger
from scheduler_core.state.devices.catalogue import Catalogue
from scheduler_core.state.devices.claims import ClaimLedger
from scheduler_core.state.devices.eligibility import NodeRules

_SEES_NOTHING = " (vcweb sees no DRA objects at all, so check that it may list them)"


class Sources(NamedTuple):
    """What a pod's shape is worked out from."""

    catalogue: Catalogue
    claims: ClaimLedger
    cards: CardLedger
    shares_cards: bool


def with_devices(
    pod: Pod,
    sources: Sources,
    node: Node | None,
    *,
    is_a_template: bool = False,
) -> Pod:
    """The pod, with the part of its shape that comes of its slices and claims.

    `node` is the one that it has room on. A nominated pod loses it if its devices are gone.
    """
    assert pod.devices
    draft = _Draft(pod, pod.devices, sources, node, is_a_template)
    if pod.node or not pod.finished:
        draft.add_slices()
    if not pod.finished:
        for claim in pod.devices.claims:
            draft.add_claim(claim)
    if pod.pipelined and not pod.node and (draft.is_broken or draft.awaits or draft.obstacle):
        waiting = replace(pod, pipelined="", devices=replace(pod.devices, given=NOTHING_GIVEN))
        return with_devices(waiting, sources, None)
    return draft.finished()


@dataclass
class _Draft:
    """One pod's devices, as they are added up."""

    pod: Pod
    devices: PodDevices
    sources: Sources
    node: Node | None
    is_a_template: bool
    # As a pod that waits.
    slices: SliceRequest | None = None
    wanted: list[WantedClaim] = field(default_factory=list)
    least: Tally = field(default_factory=dict)  # for those two
    settled: Tally = field(default_factory=dict)
    reaches: set[NodeSelectorTerms] = field(default_factory=set)
    terms: list[Term] = field(default_factory=list)
    unsupported: list[Unsupported] = field(default_factory=list)
    obstacle: str = ""
    awaits: str = ""
    # As a pod that has room.
    parts: Tally = field(default_factory=dict)
    given: Tally = field(default_factory=dict)  # its charges besides `settled`
    inherited: Tally = field(default_factory=dict)
    is_shared: bool = False
    is_broken: bool = False  # it cannot have what it was given

    @property
    def is_bound(self) -> bool:
        return bool(self.pod.node) and not self.pod.assumed

    @property
    def has_room(self) -> bool:
        return bool(self.pod.node or self.pod.pipelined)

    @property
    def rules(self) -> NodeRules:
        return NodeRules.of(self.pod.shape.constraints)

    def add_slices(self) -> None:
        request = self.pod.shape.constraints.slices
        if not self.sources.shares_cards:
            self.unsupported += [Unsupported.VGPU_OFF] * bool(request)
            return
        if self.is_bound and self.devices.slices:  # whoever placed it, and however it asked
            self._hold_slices(SliceRequest(()), {})
            return
        if not request:
            return
        self.slices = request
        sizes = self.sources.catalogue.card_sizes(request.cards, self.rules)
        least = least_for_slices(request.asking, sizes)
        add(self.least, least)
        if self.has_room:
            self._hold_slices(request, least)

    def _hold_slices(self, request: SliceRequest, least: Tally) -> None:
        on_node = self.node.devices if self.node else None
        cards: tuple[Card, ...] = on_node.cards if on_node else ()
        slices = [each for of_container in self.devices.given.slices for each in of_container]
        if self.is_bound:
            slices = list(self.devices.slices)
        elif not slices or not on_node or on_node.cards_closed:
            self.is_broken = True
        else:
            usable = {card.uuid for card in cards if request.cards.allows(card)}
            self.is_broken = any(each.uuid not in usable for each in slices)
        parts, charges = use_of_slices(
            slices, cards, self.sources.cards.last_sizes.get(self.pod.node, 0)
        )
        if self.is_bound and self.devices.garbled:  # it could be on any card
            parts = {card_parts(position)[0]: card.slots for position, card in enumerate(cards)}
        add(self.parts, parts)
        add(self.given, charges or least)

    def add_claim(self, entry: PodClaim) -> None:
        claims = self.sources.claims
        claim, allocation = claims.records.get(entry.key), claims.allocation(entry.key)
        if claim and allocation and not self.is_a_template:
            self._add_allocated(claim, allocation.results, allocation.reach)
        elif allocation:
            self.reaches.add(allocation.reach)
        elif not self.is_bound and (spec := self._spec_of(entry, claim)):
            self._add_unallocated(entry, spec)
        if claim and claim.deleting and not self.pod.node:
            self._stop(f"the claim {_name(claim.key)}, which is being deleted")

    def _add_allocated(self, claim: ResourceClaim, results: Results, at: NodeSelectorTerms) -> None:
        catalogue, claims, _, _ = self.sources
        holding, name = claims.holding(claim.key), _name(claim.key)
        if holding.payer == self.pod.key or self.pod.key in holding.would_pay:
            add(self.settled, charges := catalogue.charges_of(claim.spec, results))
            if claims.first_payers.get(claim.key, self.pod.key) != self.pod.key:
                add(self.inherited, charges)
            if holding.is_carried:
                add(self.parts, summed(*catalogue.parts_of(results).values()))
                self.is_shared |= holding.is_shared
        if self.is_bound:
            return
        self.reaches.add(at)
        written = claims.written.get(claim.key)
        if holding.is_contested:
            self.awaits = f"its claim {name} has a device that another claim has too"
        elif claim.key in claims.draining and not claims.is_assumed:
            self.awaits = f"its claim {name} is being deallocated"
        elif written and not self.has_room and not claims.is_assumed:
            self.awaits = f"its claim {name} is being written"
        elif len(claim.reserved_for) >= MOST_CONSUMERS and not claim.is_reserved_for(self.pod.uid):
            self.awaits = f"its claim {name} is reserved for {MOST_CONSUMERS} pods, the most"

    def _spec_of(self, entry: PodClaim, claim: ResourceClaim | None) -> ClaimSpec | None:
        catalogue, claims, _, _ = self.sources
        source: ResourceClaim | ClaimTemplate | None = claim
        what = f"the claim {_name(entry.key)}"
        if not claim and entry.template:
            source = catalogue.templates.get(entry.template)
            what = f"the ResourceClaimTemplate {_name(entry.template)}"
            if source and not (self.is_a_template or claims.is_assumed):
                self.awaits = f"Kubernetes has yet to make its claim {entry.name}"
        if not source:
            is_blind = not (catalogue.classes or catalogue.templates or claims.records)
            self._stop(f"{what}, which does not exist; create it{_SEES_NOTHING * is_blind}")
        elif source.problem:
            self._stop(f"{what}, which cannot be read: {source.problem}")
        elif fault := catalogue.resolve(source.spec, self.rules).fault:
            self._stop(f"{what}, which {fault}")
        else:
            self.unsupported += source.spec.unsupported
            return source.spec
        return None

    def _add_unallocated(self, entry: PodClaim, spec: ClaimSpec) -> None:
        catalogue, claims, _, _ = self.sources
        asks, least, is_local, _ = catalogue.resolve(spec, self.rules)
        shared_key, holding = "" if entry.template else entry.key, claims.holding(entry.key)
        pays = not shared_key or holding.payer in ("", self.pod.key)
        others = claims.users.get(shared_key, ())
        if is_local and shared_key and (self.is_a_template or len(others) > 1):
            self.terms.append(Term(TermKind.SHARED_DEVICES, (EACH_NODE,), claim=shared_key))
        if shared_key and self.is_a_template:
            return  # the Job's pods need it once between them, and a template stands for many
        self.wanted.append(WantedClaim(entry.name, asks, shared_key))
        if pays:
            add(self.least, least)
        if self.has_room:
            self._hold_claim(entry, spec, pays=pays)
        elif shared_key and any(pod.has_room for pod in claims.pods_of(shared_key)):
            self.awaits = f"its claim {_name(shared_key)} is being allocated for another pod"

    def _hold_claim(self, entry: PodClaim, spec: ClaimSpec, *, pays: bool) -> None:
        catalogue = self.sources.catalogue
        results = dict(self.devices.given.claims).get(entry.name)
        if results is None or not _may_have(
            catalogue, catalogue.resolve(spec, self.rules).asks, results
        ):
            self.is_broken = True
        elif pays:
            add(self.parts, summed(*catalogue.parts_of(results).values()))
            add(self.given, catalogue.charges_of(spec, results))

    def _stop(self, obstacle: str) -> None:
        self.obstacle = self.obstacle or obstacle

    def finished(self) -> Pod:
        pod, shape = self.pod, self.pod.shape
        use: DeviceUse | None = None
        if not self.is_bound:
            charges, settled = items_of(summed(self.settled, self.least)), items_of(self.settled)
            use = DeviceUse(charges, settled, self.slices, tuple(self.wanted))
        if self.has_room:
            asked = use if self.slices or self.wanted or self.parts else None
            charges, parts = items_of(summed(self.settled, self.given)), items_of(self.parts)
            if asked or self.is_bound:
                use = DeviceUse(charges, parts=parts, asked=asked, is_shared=self.is_shared)
        rules = DeviceRules(
            frozenset(self.reaches - {None}),
            tuple(self.terms),
            self.obstacle,
            tuple(dict.fromkeys(self.unsupported)),
        )
        constraints = shape.constraints
        if rules != constraints.devices:
            constraints = replace(constraints, devices=rules)
        completed = shape_of(shape.own, constraints, None if use == _NOTHING else use)
        known = "" if self.has_room or self.obstacle else self.awaits, items_of(self.inherited)
        if completed is shape and known == (self.devices.awaits, self.devices.inherited):
            return pod
        devices = replace(self.devices, awaits=known[0], inherited=known[1])
        return replace(pod, shape=completed, devices=devices)


_NOTHING = DeviceUse()


def _may_have(catalogue: Catalogue, asks: ClaimRequests, results: Results) -> bool:
    """Whether the claim could still be given these devices, were they free."""
    for request, name in results:
        offered, wanted = catalogue.pools.by_id.get(name), asks.alternative(request)
        if not (offered and wanted and offered.is_usable and wanted.tolerates(offered.device)):
            return False
        if wanted.selects(offered.device) is not True:
            return False
    return True


def _name(key: str) -> str:
    return key.partition("/")[2]
