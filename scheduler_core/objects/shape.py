"""Shapes: pods with equal requests and rules share one, and so share every fit computed for it."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from scheduler_core.objects.amounts import Amounts, without_models
from scheduler_core.objects.constraints import Attachment, Constraints, Term
from scheduler_core.objects.quantity import GPU, is_gpu_model

# Node columns are 64-bit. Nodes are cut to this and pods to one more, so that sums cannot
# overflow and an absurd pod still fits nowhere.
LARGEST_ON_A_NODE = 2**52

Tags = Mapping[Hashable, int]


class Holder(NamedTuple):
    """The tag of a pod that has a term. A pod that the term is about has the term as its tag."""

    term: Term


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Shape:
    """Compared by identity, so get one from `shape_of`."""

    requests: Amounts
    constraints: Constraints
    # What is counted on its node besides its requests. A pod with none neither minds its
    # neighbours nor is minded by them, and skips every rule between pods.
    tags: Tags
    # The resource of the GPU model that it is charged to, which is then among its requests. Only
    # a pod that has a node, or is being tried on one model's nodes, has one.
    model: str

    @property
    def best_effort(self) -> bool:
        """It asks for nothing but its pod slot."""
        return len(self.requests) == 1

    def __reduce__(self) -> tuple[object, ...]:
        return shape_of, (self.requests, self.constraints)


_SHAPES: WeakValueDictionary[object, Shape] = WeakValueDictionary()


def shape_of(requests: Amounts, constraints: Constraints) -> Shape:
    items = tuple(sorted(requests.items()))
    if (shape := _SHAPES.get((items, constraints))) is None:
        bounded = {name: min(amount, LARGEST_ON_A_NODE + 1) for name, amount in items}
        model = next(filter(is_gpu_model, bounded), "")
        shape = _SHAPES[items, constraints] = Shape(
            bounded, constraints, _tags(bounded, constraints), model
        )
    return shape


@lru_cache(maxsize=4096)
def on_model(shape: Shape, model: str) -> Shape:
    """The shape with its GPUs charged to this model too, or with "" to none.

    Only that model's nodes have the resource, so it fits no others.
    """
    if GPU not in shape.requests:
        return shape
    charged = {model: shape.requests[GPU]} if model else {}
    return shape_of(without_models(shape.requests) | charged, shape.constraints)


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
