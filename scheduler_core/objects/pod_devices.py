"""What a pod says about cards and claims, and the devices that a session has given it."""

from typing import NamedTuple

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects import cards
from scheduler_core.objects.cards import Slice
from scheduler_core.objects.device_claims import Results
from scheduler_core.objects.device_use import Items
from scheduler_core.objects.pod_spec import PodDocument
from scheduler_core.objects.wire import LONGEST_NAME


class PodClaim(NamedTuple):
    """An entry of a pod's `resourceClaims`."""

    name: str
    key: str  # of the ResourceClaim. Empty until one has been made from the template
    template: str = ""  # a key


class Given(NamedTuple):
    """The devices that a session has chosen for a pod."""

    slices: tuple[tuple[Slice, ...], ...] = ()  # by container
    claims: tuple[tuple[str, Results], ...] = ()  # by the claim's name in the pod


NOTHING_GIVEN = Given()


class PodDevices(msgspec.Struct, frozen=True):
    """A pod has one of these only if it has to do with cards or claims."""

    claims: tuple[PodClaim, ...] = ()
    slices: tuple[Slice, ...] = ()  # as its annotation gives them
    garbled: str = ""  # why that annotation cannot be read
    allocating_on: str = ""  # the node whose device plugin has yet to serve it
    bind_time: float = 0.0
    # The rest is what we know and the cluster does not show.
    given: Given = NOTHING_GIVEN
    # Its charges for the shared claims that an earlier pod was charged for first.
    inherited: Items = ()
    awaits: str = ""  # what must happen to one of its claims before it can be placed

    @property
    def held_slices(self) -> tuple[Slice, ...]:
        """Those that a session has chosen for it, or else those of its annotation."""
        return tuple(each for some in self.given.slices for each in some) or self.slices


def read_pod_devices(pod: PodDocument, asks_for_slices: bool) -> PodDevices | None:
    notes = pod.metadata.annotations
    is_allocating = notes.get(cards.PHASE_KEY) == cards.ALLOCATING
    has_slices = asks_for_slices or cards.SLICES_KEY in notes
    if not (has_slices or pod.spec.resource_claims or is_allocating):
        return None
    slices, garbled = tuple[Slice, ...](), ""
    try:
        slices = cards.read_slices(notes.get(cards.SLICES_KEY, ""))
    except InputError as error:
        garbled = str(error) if asks_for_slices else ""
    return PodDevices(
        tuple(_claims(pod)),
        slices,
        garbled,
        notes.get(cards.NODE_KEY, "") if is_allocating else "",
        cards.read_bind_time(notes),
    )


def _claims(pod: PodDocument) -> list[PodClaim]:
    namespace, claims = pod.metadata.namespace, []
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}

    def key(name: str) -> str:
        return f"{namespace}/{name[: LONGEST_NAME + 1]}"  # still too long to be an object's

    by_name = {each.name[:LONGEST_NAME]: each for each in pod.spec.resource_claims}
    if len(by_name) < len(pod.spec.resource_claims):  # only a simulation takes such a pod
        raise InputError("spec.resourceClaims: two entries have one name")
    for name, each in by_name.items():
        template = key(each.resource_claim_template_name)
        if each.resource_claim_name:
            claims.append(PodClaim(name, key(each.resource_claim_name)))
        elif name not in made:
            claims.append(PodClaim(name, "", template))
        elif made[name]:  # otherwise the controller has found that it needs none
            claims.append(PodClaim(name, key(made[name]), template))
    return list({each.key or each.name: each for each in claims}.values())  # one may be named twice
