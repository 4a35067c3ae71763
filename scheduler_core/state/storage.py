"""Claims and volumes, and what they make of the pods that use them."""

from collections import Counter

from scheduler_core.objects.constraints import (
    EACH_NODE,
    WHOLE_CLUSTER,
    Attachment,
    Supply,
    Term,
    TermKind,
    Volumes,
)
from scheduler_core.objects.csi import CsiDriver, CsiNode, StorageCapacity
from scheduler_core.objects.labels import NodeSelectorTerms, only_node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import Claim, Disk, StorageClass, Volume
from scheduler_core.state.indexes import discard
from scheduler_core.state.storage_capacity import with_capacity

StorageRecord = Claim | Volume | StorageClass | CsiDriver | CsiNode | StorageCapacity

_MANY_NODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})


class Storage:
    """Claims, volumes and their classes, and what they make of each pod that uses them."""

    def __init__(self) -> None:
        self.claims: dict[str, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.drivers: dict[str, CsiDriver] = {}
        self.csi_nodes: dict[str, CsiNode] = {}
        self.capacities: dict[str, StorageCapacity] = {}
        self._limited: Counter[str] = Counter()  # by driver, the nodes that limit its volumes
        self._limited_before: set[str] = set()  # the drivers that pods were last worked out for
        self._users: dict[str, set[str]] = {}  # keys of pods, by claim
        self._changed_claims: set[str] = set()
        self._changed_volumes: set[str] = set()
        self._supply_changed = False
        self._set_aside: dict[tuple[str, str], Volume] = {}  # by the claim's key and UID
        self._offers: dict[Disk, tuple[list[Volume], Supply]] = {}

    def swap(self, old: Pod | None, new: Pod | None) -> None:
        """Follow which claims a pod uses, from one version of it to the next."""
        before, after = (set(pod.claims if pod else ()) for pod in (old, new))
        for key in before - after:
            discard(self._users, key, old and old.key)
        if new:
            for key in after - before:
                self._users.setdefault(key, set()).add(new.key)
        self._changed_claims |= before ^ after  # whether it is shared may have changed

    def note(self, record: StorageRecord, *, present: bool) -> None:
        """Call for the old version of a record as it goes, and then for the new."""
        if isinstance(record, Claim):
            self._changed_claims.add(record.key)
            return
        if isinstance(record, CsiNode):
            self._limited.update(dict.fromkeys(record.attach_limits, 1 if present else -1))
            return
        self._supply_changed = True
        self._offers.clear()
        if isinstance(record, Volume):
            self._changed_volumes.add(record.key)
            claim = record.claim, record.claim_uid
            if present and record.claim:
                self._set_aside[claim] = record
            elif self._set_aside.get(claim) is record:
                del self._set_aside[claim]

    def take_stale(self) -> set[str]:
        """The pods whose `Volumes` may have changed since this was last asked."""
        keys, self._changed_claims = self._changed_claims, set()
        if (limited := set(+self._limited)) != self._limited_before:
            self._limited_before = limited
            keys.update(self._users)
        if self._supply_changed:
            known = filter(None, map(self.claims.get, self._users))
            keys.update(c.key for c in known if not c.bound or c.volume in self._changed_volumes)
            self._supply_changed, self._changed_volumes = False, set()
        return {pod for key in keys for pod in self._users.get(key, ())}

    def needs_volume(self, claim: Claim) -> bool:
        """Nothing has been done yet about binding it."""
        return not (claim.volume or claim.selected_node or self._set_aside_for(claim))

    def _set_aside_for(self, claim: Claim) -> Volume | None:
        """One that was released by an earlier claim of the same name is not."""
        return self._set_aside.get((claim.key, claim.uid)) or self._set_aside.get((claim.key, ""))

    def offers(self, claim: Claim) -> tuple[list[Volume], Supply]:
        """The free volumes that would do, smallest first. Its class must exist."""
        wants = claim.wants
        if wants not in self._offers:
            free = sorted(
                (each for each in self.volumes.values() if each.available and each.suits(wants)),
                key=lambda volume: (volume.has.size, volume.key),
            )
            storage_class = self.classes[wants.storage_class]
            provisioned = allowed = storage_class.provisions
            if (driver := self.drivers.get(storage_class.driver)) and driver.publishes_capacity:
                provisioned = with_capacity(allowed, wants, self.capacities.values())
            reaches = tuple(each.reach for each in free)
            supply = Supply(wants.storage_class, allowed, provisioned, reaches)
            self._offers[wants] = free, supply
        return self._offers[wants]

    def volumes_of(self, pod: Pod) -> Volumes:
        """What the pod's claims mean for where it may go."""
        reaches: set[NodeSelectorTerms] = set()
        zones: set[NodeSelectorTerms] = set()
        supplies: list[Supply] = []
        terms: list[Term] = []
        unbound, obstacle = False, ""
        for key in pod.claims:
            if fault := self._fault(key, pod):
                obstacle = obstacle or f"the claim {key.partition('/')[2]}, which {fault}"
                continue
            claim = self.claims[key]
            one_node = claim.wants.access_modes.isdisjoint(_MANY_NODES)
            unbound |= not claim.bound
            if "ReadWriteOncePod" in claim.wants.access_modes:
                terms.append(Term(TermKind.SOLE_VOLUME, (WHOLE_CLUSTER,), claim=key))
            if volume := self.volumes[claim.volume] if claim.bound else self._set_aside_for(claim):
                reaches.add(volume.reach)
                zones.update(volume.zones)
            elif claim.selected_node:
                reaches.add(only_node(claim.selected_node) if one_node else None)
            elif len(self._users.get(key, ())) < 2:
                supplies.append(self.offers(claim)[1])
            else:  # its users need one volume between them, and not one each
                supply = self.offers(claim)[1]
                reaches.add(_any_of([supply.provisioned, *supply.offers]))
                terms += [Term(TermKind.SHARED_VOLUME, (EACH_NODE,), claim=key)] * one_node
        return Volumes(
            frozenset(reaches - {None}),
            frozenset(zones),
            tuple(supplies),
            tuple(terms),
            tuple(filter(None, map(self._attachment, pod.claims))),
            unbound,
            obstacle,
        )

    def _attachment(self, key: str) -> Attachment | None:
        """What a claim takes of a node's limit, if any node limits its driver."""
        if not self._limited_before or not (claim := self.claims.get(key)):
            return None
        source = self.volumes.get(claim.volume) or self.classes.get(claim.wants.storage_class)
        if not source or source.driver not in self._limited_before:
            return None
        return Attachment(source.driver, key if len(self._users.get(key, ())) > 1 else "")

    def _fault(self, key: str, pod: Pod) -> str:
        claim, is_ephemeral = self.claims.get(key), key in pod.ephemeral_claims
        if claim is None:
            return "does not exist yet" if is_ephemeral else "does not exist; create it"
        if is_ephemeral and claim.owner.uid != pod.uid:
            return "was made for another pod, and has not gone yet"
        if claim.problem or claim.fault:
            return claim.fault or f"cannot be read: {claim.problem}"
        if claim.bound:
            volume = self.volumes.get(claim.volume)
            usable = volume and not volume.problem
            return "" if usable else f"is bound to {claim.volume}, a missing or unreadable volume"
        storage_class = self.classes.get(claim.wants.storage_class)
        if claim.volume or not (storage_class and storage_class.waits_for_consumer):
            return "is not bound yet; see its events"
        return ""


def _any_of(reaches: list[NodeSelectorTerms]) -> NodeSelectorTerms:
    return None if None in reaches else tuple(term for reach in reaches for term in reach or ())
