"""Who holds the devices of each ResourceClaim, and who is charged for them.

A claim is charged to its *payer*: the oldest of its pods that has room. The payer's shape has the
claim's parts too, so that evicting it frees them. Where that would not be true, the parts are
*unattached*, and are counted on their node with no pod.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scheduler_core.objects.amounts import Tally, add
from scheduler_core.objects.constraints import Constraints
from scheduler_core.objects.device_claims import Allocation, ResourceClaim
from scheduler_core.objects.device_slices import DeviceId
from scheduler_core.objects.device_use import DeviceUse, items_of
from scheduler_core.objects.pod import SCHEDULER_NAME, Pod
from scheduler_core.objects.shape import Shape, shape_of
from scheduler_core.objects.writes import WriteClaim
from scheduler_core.state.devices.catalogue import Catalogue
from scheduler_core.state.indexes import discard
from scheduler_core.state.nodes import NodeTable

_NO_RULES = Constraints()


class Written(NamedTuple):
    """A status that has been sent, and that the watch has yet to show or overtake."""

    write: WriteClaim
    allocation: Allocation | None  # None for a release


class Holding(NamedTuple):
    """How one claim stands with its pods."""

    payer: str = ""  # a pod's key. While none has room, the pod whose demand it counts in
    is_carried: bool = False  # its parts are in the payer's shape
    is_shared: bool = False  # several pods with room use it
    is_contested: bool = False  # another claim has one of its devices, and no pod runs on it yet
    would_pay: frozenset[str] = frozenset()  # while no pod has room: the first of each group


_UNUSED = Holding()


class ClaimLedger:
    """The claims, with their pods. `settle` brings it up to date."""

    def __init__(self, pods: Mapping[str, Pod], nodes: NodeTable, catalogue: Catalogue) -> None:
        self.records: dict[str, ResourceClaim] = {}
        self.written: dict[str, Written] = {}
        self.users: dict[str, set[str]] = {}  # the keys of unfinished pods
        self.holders: dict[DeviceId, set[str]] = {}  # the keys of claims
        self.unattached: dict[str, list[tuple[str, Shape]]] = {}  # each part with its node
        self.draining: dict[str, float] = {}  # about to be deallocated, each since when
        self.orphans: set[str] = set()  # reserved only for pods of ours that have no room
        self.first_payers: dict[str, str] = {}
        self.changed: set[str] = set()
        # In a preview no claim is written or deallocated, and each is taken to be so at once.
        self.is_assumed = False
        self._pods = pods
        self._nodes = nodes
        self._catalogue = catalogue
        self._holdings: dict[str, Holding] = {}
        self._held: dict[str, list[DeviceId]] = {}

    def allocation(self, key: str) -> Allocation | None:
        """The claim's devices, counting our own write before the watch shows it."""
        claim, written = self.records.get(key), self.written.get(key)
        return (claim and claim.allocation) or (written and written.allocation) or None

    def holding(self, key: str) -> Holding:
        """How the claim stands, as of the last `settle`."""
        return self._holdings.get(key, _UNUSED)

    def are_ready(self, pod: Pod) -> bool:
        """Whether the cluster shows each of the pod's claims allocated, and reserved for it."""
        if not pod.devices or self.is_assumed:
            return True
        claims = [self.records.get(each.key) for each in pod.devices.claims]
        return all([c and c.allocation and c.is_reserved_for(pod.uid) for c in claims])

    def note(self, key: str) -> None:
        """Call when the claim's record has changed."""
        claim, written = self.records.get(key), self.written.get(key)
        if written and not (claim and claim.version == written.write.version):
            del self.written[key]
        self.changed.add(key)

    def note_write(self, write: WriteClaim, allocation: Allocation | None) -> None:
        """Count a status that is being sent. Its devices stay held until its outcome is known."""
        self.written[write.key] = Written(write, allocation)
        self.changed.add(write.key)

    def note_refusal(self, key: str, version: str) -> list[Pod]:
        """Forget a write that the cluster refused. Returns the nominated pods that needed it."""
        claim = self.records.get(key)
        if not claim or claim.version != version:
            return []
        if self.written.pop(key, None):
            self.changed.add(key)
        nominated = (pod for pod in self.pods_of(key) if pod.pipelined and not pod.node)
        return [pod for pod in nominated if not claim.is_reserved_for(pod.uid)]

    def swap(self, old: Pod | None, new: Pod | None) -> None:
        """Follow a pod from one version to the next."""
        if _bearing(old) == _bearing(new):
            return
        for pod, times in ((old, -1), (new, 1)):
            if not pod or not pod.devices or pod.finished:
                continue
            given = dict(pod.devices.given.claims)
            for claim in pod.devices.claims:
                if not claim.key:
                    continue
                self.changed.add(claim.key)
                if times > 0:
                    self.users.setdefault(claim.key, set()).add(pod.key)
                else:
                    discard(self.users, claim.key, pod.key)
                if claim.name in given and not claim.template:
                    add(self._nodes.given.claims, {claim.key: times})

    def settle(self, now: float) -> set[str]:
        """Work out the changed claims again. Returns the keys of their pods."""
        changed, self.changed = self.changed, set()
        for key in list(changed):
            changed |= self._follow_devices(key)
        for key in changed:
            self._settle(key, now)
        return {pod for key in changed for pod in self.users.get(key, ())}

    def pods_of(self, key: str) -> list[Pod]:
        """The unfinished pods that name the claim."""
        return [self._pods[each] for each in self.users.get(key, ())]

    def _follow_devices(self, key: str) -> set[str]:
        """Returns the other claims that have a device which this one has gained or lost."""
        allocation, before = self.allocation(key), self._held.pop(key, [])
        after = [name for _, name in allocation.results] if allocation else []
        if after:
            self._held[key] = after
        if before == after:
            return set()
        for name in before:
            discard(self.holders, name, key)
        for name in after:
            self.holders.setdefault(name, set()).add(key)
        return {other for name in (*before, *after) for other in self.holders.get(name, ())}

    def _settle(self, key: str, now: float) -> None:
        claim, allocation, pods = self.records.get(key), self.allocation(key), self.pods_of(key)
        payer = min(pods, key=_paying_order, default=None)
        with_room = [pod for pod in pods if pod.has_room]
        reserved = self._still_reserved_for(claim) if claim else []
        runs = any(pod.takes_room for pod in with_room)
        is_carried = bool(payer) and not allocation
        if payer and allocation and runs:
            groups = {pod.group if pod else None for pod in (*with_room, *reserved)}
            local_to = self._catalogue.parts_of(allocation.results).keys()
            is_carried = len(groups) == 1 and local_to <= {payer.node, ""}
        is_contested = not runs and any(len(self.holders[d]) > 1 for d in self._held.get(key, ()))
        self._holdings.pop(key, None)
        if payer:
            last_first = [] if with_room else sorted(pods, key=_paying_order, reverse=True)
            firsts = frozenset({pod.group: pod.key for pod in last_first}.values())
            is_shared = len(with_room) > 1
            self._holdings[key] = Holding(payer.key, is_carried, is_shared, is_contested, firsts)
        if not allocation:
            self.first_payers.pop(key, None)
        elif payer and payer.takes_room and not payer.assumed:
            self.first_payers.setdefault(key, payer.key)

        is_idle = bool(claim and claim.allocation and claim.reserved_for) and not with_room
        is_ours = all(pod and pod.scheduler == SCHEDULER_NAME for pod in reserved)
        self.orphans.discard(key)
        if is_idle and reserved and is_ours:
            self.orphans.add(key)
        since = self.draining.pop(key, now)
        if is_idle and (not reserved or key in self.written):
            self.draining[key] = since
        shapes: list[tuple[str, Shape]] = []
        if (
            claim
            and allocation
            and not is_carried
            and not (self.is_assumed and is_idle and is_ours)
        ):
            is_paid = bool(pods) or key in self.draining or key in self.written
            shapes = list(self._shapes(claim, allocation, is_paid=is_paid))
        self._replace_unattached(key, shapes)

    def _still_reserved_for(self, claim: ResourceClaim) -> list[Pod | None]:
        """The consumers that Kubernetes will not take off. None stands for one that is no pod."""
        namespace, found = claim.key.partition("/")[0], list[Pod | None]()
        for each in claim.reserved_for:
            pod = self._pods.get(f"{namespace}/{each.name}")
            if not each.is_a_pod:
                found.append(None)
            elif pod and pod.uid == each.uid and not pod.finished:
                found.append(pod)
        return found

    def _shapes(
        self, claim: ResourceClaim, allocation: Allocation, *, is_paid: bool
    ) -> Iterator[tuple[str, Shape]]:
        """Unless it `is_paid` for by a pod, or soon will be or be free, it counts as used."""
        for node, parts in self._catalogue.parts_of(allocation.results).items():
            charges: Tally = {}
            if node and not is_paid:
                charges = self._catalogue.charges_of(claim.spec, allocation.results)
                is_paid = True
            model = record.gpu_model if (record := self._nodes.records.get(node)) else ""
            use = DeviceUse(items_of(charges), parts=items_of(parts), model=model)
            yield node, shape_of({}, _NO_RULES, use)

    def _replace_unattached(self, key: str, shapes: list[tuple[str, Shape]]) -> None:
        before = self.unattached.pop(key, [])
        if shapes:
            self.unattached[key] = shapes
        if shapes != before:
            for listed, times in ((before, -1), (shapes, 1)):
                for node, shape in listed:
                    self._nodes.hold(node, shape, times)


def _bearing(pod: Pod | None) -> object:
    """All of a pod that its claims' holdings depend on."""
    if not pod or not pod.devices or not pod.devices.claims or pod.finished:
        return None
    place = pod.node, pod.pipelined, pod.assumed, pod.deleting, pod.doomed, pod.placed_at
    return pod.uid, pod.group, place, pod.devices.claims, pod.devices.given


def _paying_order(pod: Pod) -> tuple[object, ...]:
    """One that is leaving comes after those that stay, since the claim stays with them."""
    is_leaving = pod.deleting or pod.doomed
    return not pod.takes_room, not pod.has_room, is_leaving, pod.created, pod.index, pod.key
