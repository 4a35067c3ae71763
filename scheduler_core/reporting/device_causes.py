"""The words for a pod that waits for cards or devices."""

from scheduler_core.objects.cards import ALL_CORES
from scheduler_core.objects.device_requests import ALL, MOST_DEVICES
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.units import count, plain
from scheduler_core.placement.devices.lack import CardLack, ClaimLack, Lack
from scheduler_core.session.session import Session

_IMPLIED_RESOURCE = "deviceclass.resource.kubernetes.io/"


def in_figures(lack: Lack) -> str:
    """As in "It needs 16,000 MiB on one card; the most free is 8,576, on n1."."""
    if not isinstance(lack, CardLack):
        return _of_claim(lack)
    spread = " Its group's policy spread rules out the cards of its other pods." * lack.is_spread
    return _of_cards(lack) + spread


def selector_error(lack: Lack | None) -> str:
    """A sentence on a selector that fails, if one does."""
    return f"The selector {lack.error}." if isinstance(lack, ClaimLack) and lack.error else ""


def only_through_a_class(session: Session, pod: Pod) -> tuple[str, str] | None:
    """A resource that the pod asks for, which no node offers and this DeviceClass would."""
    offers = session.nodes.columns.offers
    for name in pod.shape.own:
        if name not in offers or not offers[name].any():
            for each in session.state.devices.catalogue.classes.values():
                if name in (each.extended_resource, _IMPLIED_RESOURCE + each.key):
                    return name, each.key
    return None


def _of_cards(lack: CardLack) -> str:
    number = lack.container.number
    on = "on one card" if number == 1 else f"on each of {number} cards"
    if not lack.cards:
        return "No healthy vGPU card on the nodes that it may use is one that it may have."
    if lack.lacks == "slots" and lack.container.cores == ALL_CORES:
        return f"It needs {count(number, 'card')} to itself, and each has a slice on it."
    if lack.lacks == "slots":
        return f"It needs a slot {on}, and the cards that have the room have none left."
    if lack.lacks:
        needed = f"{plain(lack.needed)} MiB" if lack.lacks == "memory" else f"{lack.needed} cores"
        among = "" if lack.lacks == "memory" else " beside the memory"
        return (
            f"It needs {needed} {on}; the most free{among} is {plain(lack.free)}, on {lack.node}."
        )
    if lack.most_cards < number:
        return f"It needs {number} cards of one node; at most {lack.most_cards} have the room."
    return "Each of its containers would fit some card, and no node's cards fit them all."


def _of_claim(lack: ClaimLack) -> str:
    request, noun = lack.request, "GPU" if lack.are_gpus else "device"
    wanted = (
        f"every matching {noun} of a node" if request.count == ALL else count(request.count, noun)
    )
    attribute = lack.attribute.rpartition("/")[2]
    needs = f"It needs {wanted}" + (f" with one {attribute}" if attribute else "")
    if not lack.matching:
        facts = ["none matches"]
    else:
        facts = [f"{plain(lack.matching)} match{'es' * (lack.matching == 1)}"]
        facts += [f"{_are(lack.tainted)} tainted"] * bool(lack.tainted)
        facts += [f"{_are(lack.unusable)} in an incomplete pool or unsupported"] * bool(
            lack.unusable
        )
        facts.append(f"{_are(lack.free)} free")
    if lack.free:
        facts.append(_why_not_those(lack))
    listed = ", and ".join(filter(None, [", ".join(facts[:-1]), facts[-1]]))
    text = f"{needs}; {listed}. That is the request {request.name} of its claim {lack.claim}, "
    text += f"for the class {request.device_class}."
    return text + (
        f" On {count(lack.failing, 'device')}, the selector {lack.error}." * bool(lack.error)
    )


def _why_not_those(lack: ClaimLack) -> str:
    number = lack.request.count
    if number == ALL:
        if lack.most_on_a_node > MOST_DEVICES:
            return f"a claim takes {MOST_DEVICES} at most"
        return "no node has all of its own free"
    if lack.most_on_a_node < number:
        return f"the most on one node is {lack.most_on_a_node}"
    if lack.most_alike < number:
        return "none share one" if lack.most_alike < 2 else f"at most {lack.most_alike} share one"
    return "none of those go together with the rest of what it claims"


def _are(number: int) -> str:
    return f"{plain(number) if number else 'none'} {'are' if number > 1 else 'is'}"
