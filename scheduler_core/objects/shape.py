"""Shapes: pods with equal requests and rules share one, and so share every fit computed for it."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from msgspec.structs import replace

from scheduler_core.objects.amounts import Amounts, without_models
from scheduler_core.objects.constraints import Attachment, Constraints, Term
from scheduler_core.objects.device_use import CHARGED_GPUS, DeviceUse, charged_part
from scheduler_core.objects.quantity import GPU, LARGEST_ON_A_NODE, is_gpu_model

Tags = Mapping[Hashable, int]


class Holder(NamedTuple):
    """The tag of a pod that has a term. A pod that the term is about has the term as its tag."""

    term: Term


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Shape:
    """Compared by identity, so get one from `shape_of`."""

    requests: Amounts  # what its queue is charged
    constraints: Constraints
    # What is counted on its node besides its requests. A pod with none neither minds its
    # neighbours nor is minded by them, and skips every rule between pods.
    tags: Tags
    # The resource of the GPU model that it is charged to, which is then among its requests. Only
    # a pod that has a node, or is being tried on one model's nodes, has one.
    model: str
    # Without `devices`, these two are `requests` itself.
    own: Amounts  # what its containers ask for
    takes: Amounts  # what must be free on its node: `own`, and its devices' parts
    devices: DeviceUse | None
    wants_devices: bool  # it has yet to be given some, which depends on its node

    @property
    def best_effort(self) -> bool:
        """It asks for nothing but its pod slot."""
        return len(self.requests) == 1 and not self.devices

    @property
    def as_asked(self) -> "Shape":
        """The shape that the pod had before it was given its devices."""
        if not self.devices or not (asked := self.devices.asked):
            return self
        return _as_asked(self, asked)

    def __reduce__(self) -> tuple[object, ...]:
        return shape_of, (self.own, self.constraints, self.devices)


_SHAPES: WeakValueDictionary[object, Shape] = WeakValueDictionary()


def shape_of(own: Amounts, constraints: Constraints, devices: DeviceUse | None = None) -> Shape:
    items = tuple(sorted(own.items()))
    if (shape := _SHAPES.get((items, constraints, devices))) is None:
        own = {name: min(amount, LARGEST_ON_A_NODE + 1) for name, amount in items}
        requests, takes = _with_devices(own, devices) if devices else (own, own)
        model = next(filter(is_gpu_model, requests), "")
        wants = bool(devices and (devices.slices or devices.claims))
        tags = _tags(requests, constraints)
        shape = Shape(requests, constraints, tags, model, own, takes, devices, wants)
        _SHAPES[items, constraints, devices] = shape
    return shape


@lru_cache(maxsize=4096)
def on_model(shape: Shape, model: str) -> Shape:
    """The shape with its GPUs charged to this model too, or with "" to none.

    Only that model's nodes have the resource, so it fits no others.
    """
    if GPU not in shape.requests:
        return shape
    if devices := shape.devices:
        asked = devices.asked and replace(devices.asked, model=model)
        devices = replace(devices, model=model, asked=asked)
    return shape_of(own_on_model(shape.own, model), shape.constraints, devices)


@lru_cache(maxsize=4096)
def _as_asked(shape: Shape, asked: DeviceUse) -> Shape:
    unplaced = shape_of(without_models(shape.own), shape.constraints, replace(asked, model=""))
    return on_model(unplaced, asked.model)


def own_on_model(own: Amounts, model: str) -> Amounts:
    """The amounts, with their GPUs under this model's resource too, and under no other."""
    return without_models(own) | ({model: own[GPU]} if model and GPU in own else {})


def _with_devices(own: Amounts, devices: DeviceUse) -> tuple[Amounts, Amounts]:
    """Its `requests` and its `takes`."""
    requests, takes = {**own, **dict(devices.charges)}, {**own, **dict(devices.parts)}
    if gpus := dict(devices.charges).get(GPU):
        requests[GPU], takes[CHARGED_GPUS] = own.get(GPU, 0) + gpus, gpus
        if devices.model:
            requests[devices.model], takes[charged_part(devices.model)] = requests[GPU], gpus
    return requests, takes


def _tags(requests: Amounts, constraints: Constraints) -> Tags:
    tags: Counter[Hashable] = Counter([*constraints.marks, *map(Holder, constraints.all_terms)])
    for port in constraints.ports:
        tags.update([port, (port.number, port.protocol)])
    tags.update(supply.storage_class for supply in constraints.volumes.supplies)
    for attachment in constraints.volumes.attachments:
        tags.update([attachment, (Attachment, attachment.driver)])  # all who compete share one
    for limit in (constraints.node_groups and constraints.node_groups.limits) or ():
        tags[limit] = requests.get(limit.resource, 0)
    return dict(+tags)
