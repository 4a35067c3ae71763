"""What a try at placing a gang can come to."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts, summed
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.state.columns import Mask


class Assignment(NamedTuple):
    """A pod, and the node that it is given."""

    pod: Pod
    row: int  # of the node, in `Columns`


class Plan(NamedTuple):
    """A node for each pod of a gang's minimum, in the order of placing."""

    assignments: Sequence[Assignment]

    @property
    def needed(self) -> Amounts:
        """What its pods are charged."""
        return summed(*(pod.shape.requests for pod, _ in self.assignments))


class OverLimit(NamedTuple):
    """The gang needs more than its queue may place."""

    needed: Amounts


class NoNode(NamedTuple):
    """One of the gang's pods found no node."""

    pod: Pod  # of its devices, it wants only those that the pods before it did not get
    after: Sequence[Assignment]  # the pods that had found one by then
    within: Mask | None = None  # the nodes that a domain provider kept the gang to


PlacementResult = Plan | OverLimit | NoNode


def shapes_of(assignments: Iterable[Assignment]) -> Iterator[tuple[Shape, int]]:
    """Each pod's shape, with its node's row."""
    return ((pod.shape, row) for pod, row in assignments)
