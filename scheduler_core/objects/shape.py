"""Shapes: pods with equal requests and rules share one, and so share every fit computed for it."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.rules import Rules

# Node columns are 64-bit. Nodes are cut to this and pods to one more, so that sums cannot
# overflow and an absurd pod still fits nowhere.
LARGEST_ON_A_NODE = 2**52


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Shape:
    """Compared by identity, so get one from `shape_of`."""

    requests: Amounts
    rules: Rules

    @property
    def best_effort(self) -> bool:
        """It asks for nothing but its pod slot."""
        return len(self.requests) == 1


_SHAPES: WeakValueDictionary[object, Shape] = WeakValueDictionary()


def shape_of(requests: Amounts, rules: Rules) -> Shape:
    items = tuple(sorted(requests.items()))
    if (shape := _SHAPES.get((items, rules))) is None:
        bounded = {name: min(amount, LARGEST_ON_A_NODE + 1) for name, amount in items}
        shape = _SHAPES[items, rules] = Shape(bounded, rules)
    return shape
