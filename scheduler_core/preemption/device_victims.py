"""Turns a lack of cards or devices into particular parts that victims could free."""

from collections.abc import Iterable, Iterator, Sequence

from scheduler_core.objects.amounts import Tally, add, beyond, summed
from scheduler_core.objects.device_use import is_part
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.devices.amounts import OnNode
from scheduler_core.placement.devices.fit import DeviceFit
from scheduler_core.preemption.victims import CandidateGroup, Victim, VictimSet

_MOST_WAYS = 8


def ways_to_clear(
    fit: DeviceFit, shape: Shape, node: OnNode, offers: Sequence[Victim], taken: VictimSet
) -> Iterator[Tally]:
    """The parts that the node lacks, for each of a few choices of the pod's devices.

    The first choice is the first that the offers allow, taken in their order. Each later one does
    without the victims of those before it.
    """
    for _ in range(_MOST_WAYS):
        if not (lacking := _first_way(fit, shape, node, offers, taken)):
            return
        yield lacking
        offers = [each for each in offers if lacking.keys().isdisjoint(each.on.get(node.row, ()))]


def as_charged(lacking: Iterable[str], shape: Shape) -> set[str]:
    """What a node lacks for such a pod, as the resources that queues are judged in."""
    names = set(lacking)
    if shape.devices and any(map(is_part, names)):
        names.update(name for name, _ in shape.devices.charges)
        names.update(filter(None, [shape.model]))
    return names


def _first_way(
    fit: DeviceFit, shape: Shape, node: OnNode, offers: Sequence[Victim], taken: VictimSet
) -> Tally | None:
    freed: dict[CandidateGroup, Tally] = {}
    for victim in offers:
        here = victim.on.get(node.row, {})
        if not any(map(is_part, here)):
            continue
        if victim.whole:  # which includes its surplus pods
            gone = (each.on.get(node.row, {}) for each in taken.replaced_by(victim))
            freed[victim.candidate] = beyond(here, summed(*gone))
        else:
            add(freed.setdefault(victim.candidate, {}), here)
        kept = dict(node.kept)
        add(kept, summed(*freed.values()), -1)
        if choice := fit.choose(shape, node._replace(kept=kept), node):
            free = dict(zip(choice.parts, node.left(list(choice.parts)), strict=True))
            return beyond(choice.parts, free)
    return None
