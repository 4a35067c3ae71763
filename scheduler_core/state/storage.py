"""Claims and volumes, and what they make of the pods that use them."""

from collections.abc import Iterable

from scheduler_core.objects.labels import NodeTerm, Reach, Requirement
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.rules import EACH_NODE, WHOLE_CLUSTER, Bond, Supply, Term, Volumes
from scheduler_core.objects.storage import Claim, Disk, StorageClass, Volume
from scheduler_core.state.indexes import discard

_MANY_NODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})


class Storage:
    def __init__(self) -> None:
        self.claims: dict[str, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self._users: dict[str, set[str]] = {}  # keys of pods, by claim
        self._changed_claims: set[str] = set()
        self._changed_volumes: set[str] = set()
        self._supply_changed = False
        self._set_aside: dict[str, Volume] = {}  # by the claim that each names
        self._offers: dict[Disk, tuple[list[Volume], Supply]] = {}

    def swap(self, old: Pod | None, new: Pod | None) -> None:
        before, after = (set(pod.claims if pod else ()) for pod in (old, new))
        for key in before - after:
            discard(self._users, key, old and old.key)
        if new:
            for key in after - before:
                self._users.setdefault(key, set()).add(new.key)
        self._changed_claims |= before ^ after  # whether it is shared may have changed

    def note(self, record: Claim | Volume | StorageClass, *, present: bool) -> None:
        """Call for the old version of a record as it goes, and then for the new."""
        if isinstance(record, Claim):
            self._changed_claims.add(record.key)
            return
        self._supply_changed = True
        self._offers.clear()
        if isinstance(record, Volume):
            self._changed_volumes.add(record.key)
            if present and record.claim:
                self._set_aside[record.claim] = record
            elif self._set_aside.get(record.claim) is record:
                del self._set_aside[record.claim]

    def take_stale(self) -> set[str]:
        """The pods whose `Volumes` may have changed since this was last asked."""
        keys, self._changed_claims = self._changed_claims, set()
        if self._supply_changed:
            known = filter(None, map(self.claims.get, self._users))
            keys.update(c.key for c in known if not c.bound or c.volume in self._changed_volumes)
            self._supply_changed, self._changed_volumes = False, set()
        return {pod for key in keys for pod in self._users.get(key, ())}

    def needs_volume(self, claim: Claim) -> bool:
        """Nothing has been done yet about binding it."""
        return not (claim.volume or claim.selected_node or claim.key in self._set_aside)

    def offers(self, claim: Claim) -> tuple[list[Volume], Supply]:
        """The free volumes that would do, smallest first. Its class must exist."""
        wants = claim.wants
        if wants not in self._offers:
            free = sorted(
                (each for each in self.volumes.values() if each.available and each.suits(wants)),
                key=lambda volume: (volume.has.size, volume.key),
            )
            provisioned = self.classes[wants.storage_class].provisions
            supply = Supply(wants.storage_class, provisioned, tuple(each.reach for each in free))
            self._offers[wants] = free, supply
        return self._offers[wants]

    def volumes_of(self, keys: Iterable[str]) -> Volumes:
        reaches: set[Reach] = set()
        zones: set[Reach] = set()
        supplies: list[Supply] = []
        terms: list[Term] = []
        unbound, obstacle = False, ""
        for key in keys:
            if fault := self._fault(key):
                obstacle = obstacle or f"the claim {key.partition('/')[2]}, which {fault}"
                continue
            claim = self.claims[key]
            one_node = claim.wants.access_modes.isdisjoint(_MANY_NODES)
            unbound |= not claim.bound
            if "ReadWriteOncePod" in claim.wants.access_modes:
                terms.append(Term(Bond.SOLE_VOLUME, (WHOLE_CLUSTER,), claim=key))
            if volume := self.volumes[claim.volume] if claim.bound else self._set_aside.get(key):
                reaches.add(volume.reach)
                zones.update(volume.zones)
            elif claim.selected_node:
                reaches.add(_only(claim.selected_node) if one_node else None)
            elif len(self._users.get(key, ())) < 2:
                supplies.append(self.offers(claim)[1])
            else:  # its users need one volume between them, and not one each
                supply = self.offers(claim)[1]
                reaches.add(_any_of([supply.provisioned, *supply.offers]))
                terms += [Term(Bond.SHARED_VOLUME, (EACH_NODE,), claim=key)] * one_node
        return Volumes(
            frozenset(reaches - {None}),
            frozenset(zones),
            tuple(supplies),
            tuple(terms),
            unbound,
            obstacle,
        )

    def _fault(self, key: str) -> str:
        if (claim := self.claims.get(key)) is None:
            return "does not exist; create it"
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


def _only(node: str) -> Reach:
    return (NodeTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),)


def _any_of(reaches: list[Reach]) -> Reach:
    return None if None in reaches else tuple(term for reach in reaches for term in reach or ())
