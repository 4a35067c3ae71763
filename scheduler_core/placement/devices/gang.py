"""Gives the pods of one try their devices, and keeps count of what they share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.amounts import Amounts, Tally, add, exceeds, summed
from scheduler_core.objects.device_claims import Results
from scheduler_core.objects.device_use import DeviceUse, items_of
from scheduler_core.objects.labels import only_node
from scheduler_core.objects.node import OfferedDevice
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_devices import NOTHING_GIVEN, PodDevices
from scheduler_core.objects.shape import Shape, on_model, shape_of
from scheduler_core.placement.devices.amounts import Choice
from scheduler_core.placement.filters import NodeFilters
from scheduler_core.placement.results import Assignment, OverLimit
from scheduler_core.state.columns import Mask, Room
from scheduler_core.state.pod_templates import PodSet

_MOST_KINDS_TRIED = 16  # of nodes, for a pod that the allowance refuses on some

ChooseNode = Callable[[PodSet, Mask | None], int | None]


class DeviceSource(NamedTuple):
    """Where a `NodeChooser` takes devices from."""

    filters: NodeFilters
    room: Room
    choose: Callable[[Shape, int, bool], Choice | None]  # on this row, and whether frugally
    allowance: Amounts
    is_frugal: bool = False  # each pod takes what costs the least and leaves the most for others
    like_pods: int = 0  # how many the try must place, if they are all alike


class _Shared(NamedTuple):
    """A claim that an earlier pod of the try has been given."""

    results: Results
    nodes: Mask  # from which its devices can be used


class GangDevices:
    """The devices of one try."""

    def __init__(self, source: DeviceSource, assignments: Sequence[Assignment]) -> None:
        """`assignments` is the try's own list, which grows."""
        self.refused: OverLimit | None = None  # what the last pod would have needed
        self._source = source
        self._columns = source.filters.columns
        self._assignments = assignments
        self._charged: Tally = {}
        self._counted = 0  # of the assignments, in `_charged`
        self._shared: dict[str, _Shared] = {}
        self._cards: tuple[str, ...] = ()  # of the pods that must have different ones

    def place(
        self, pod: Pod, pod_set: PodSet, mask: Mask | None, choose_node: ChooseNode
    ) -> Assignment | None:
        """The pod with its devices, on a node in `mask`."""
        self.refused, wanted = None, self.still_wanted(pod_set.shape, pod.group)
        assert pod_set.shape.devices
        for key in [claim.shared_key for claim in pod_set.shape.devices.claims if claim.shared_key]:
            if key in self._shared:
                mask = _both(mask, self._shared[key].nodes)
            elif key in self._source.room.given.claims:
                return None  # another plan has chosen its devices; this pod waits to see them
        asking = pod_set if wanted is pod_set.shape else pod_set._replace(shape=wanted)
        for _ in range(_MOST_KINDS_TRIED):
            if (row := choose_node(asking, mask)) is None:
                return None
            for is_frugal in (True,) if self._source.is_frugal else (False, True):
                choose = self._source.choose if wanted.wants_devices else lambda *_: _NOTHING
                if not (choice := choose(wanted, row, is_frugal)):
                    return None
                placed = Assignment(self._with_devices(pod, pod_set.shape, choice), row)
                if not (over := self.over_limit(placed, pod_set.shape)):
                    self._note(pod_set.shape.devices, choice, row)
                    self.refused = None
                    return placed
            self.refused = self.refused or over
            mask = _both(mask, ~self._source.filters.resources.devices.like(wanted, row))
        return None

    def still_wanted(self, shape: Shape, group: str) -> Shape:
        """The shape, less the claims that the try has met, and the cards that it must avoid."""
        use, cards = shape.devices, (*self._source.room.given.cards.get(group, ()), *self._cards)
        if not use or not (self._shared or cards):
            return shape
        claims = tuple(each for each in use.claims if each.shared_key not in self._shared)
        if (slices := use.slices) and slices.spread:
            not_uuids = slices.cards.not_uuids + cards
            slices = replace(slices, cards=replace(slices.cards, not_uuids=not_uuids))
        if (claims, slices) == (use.claims, use.slices):
            return shape
        rest = replace(use, slices=slices, claims=claims, asked=use)
        return shape_of(shape.own, shape.constraints, rest)

    def over_limit(
        self, new: Assignment | None = None, asked: Shape | None = None
    ) -> OverLimit | None:
        """What the try's pods are really charged, if that is more than is allowed.

        That includes a `new` one, and the least for those still to come that `asked` the same.
        """
        if not self._source.allowance:
            return None
        for each in self._assignments[self._counted :]:
            add(self._charged, self._charges(each))
        self._counted = len(self._assignments)
        needed = dict(self._charged)
        if new and asked:
            add(needed, self._charges(new))
            add(needed, asked.requests, max(self._source.like_pods - self._counted - 1, 0))
        return OverLimit(needed) if exceeds(needed, self._source.allowance) else None

    def _charges(self, assignment: Assignment) -> Amounts:
        shape, model = assignment.pod.shape, self._columns.nodes[assignment.row].gpu_model
        return (shape if model == shape.model else on_model(shape, model)).requests

    def _with_devices(self, pod: Pod, asked: Shape, choice: Choice) -> Pod:
        use, given = asked.devices, choice.given
        assert use
        if self._shared:
            met = [each for each in use.claims if each.shared_key in self._shared]
            results = [(each.name, self._shared[each.shared_key].results) for each in met]
            given = given._replace(claims=(*given.claims, *results))
        charges = items_of(summed(dict(use.settled), choice.charges))
        has = DeviceUse(charges, parts=items_of(choice.parts), model=use.model, asked=use)
        devices = replace(pod.devices or PodDevices(), given=given)
        return replace(pod, shape=shape_of(asked.own, asked.constraints, has), devices=devices)

    def _note(self, use: DeviceUse, choice: Choice, row: int) -> None:
        if use.slices and use.slices.spread:
            self._cards += tuple(each.uuid for some in choice.given.slices for each in some)
        for claim in use.claims:
            if claim.shared_key and claim.shared_key not in self._shared:
                results = dict(choice.given.claims)[claim.name]
                self._shared[claim.shared_key] = _Shared(results, self._reach(results, row))

    def _reach(self, results: Results, row: int) -> Mask:
        devices, names = self._columns.nodes[row].devices, {name for _, name in results}
        offered: Sequence[OfferedDevice] = devices.offered if devices else ()
        nodes = self._columns.everywhere()
        for device in (each.device for each in offered if each.device.id in names):
            nodes &= self._columns.within(only_node(device.node) if device.node else device.reach)
        return nodes


_NOTHING = Choice({}, {}, NOTHING_GIVEN)


def _both(mask: Mask | None, other: Mask) -> Mask:
    return other if mask is None else mask & other
