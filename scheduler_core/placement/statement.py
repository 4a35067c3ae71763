"""The undo log. Placements and evictions are tried here, and only whole plans reach the state."""

from collections.abc import Iterable, Iterator
from typing import Self

from scheduler_core.objects.amounts import Amounts, add
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.results import Assignment
from scheduler_core.state.columns import Room
from scheduler_core.state.queues import QueueInfo


def shapes_of(assignments: Iterable[Assignment]) -> Iterator[tuple[Shape, int]]:
    return ((pod.shape, row) for pod, row in assignments)


class Statement:
    """Takes room or frees it, and undoes it all on the way out of the `with` block."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._taken: list[tuple[int, Shape, int]] = []
        self._credited: list[tuple[QueueInfo, Amounts, int]] = []

    def place(self, pod: Pod, row: int, times: int = 1) -> None:
        self._room.take(row, pod.shape, times)
        self._taken.append((row, pod.shape, times))

    def lift(self, pod: Pod, row: int) -> None:
        self.place(pod, row, -1)

    def credit(self, queue: QueueInfo, amounts: Amounts, times: int = 1) -> None:
        """Count `amounts` as given back by a queue."""
        _credit(queue, amounts, times)
        self._credited.append((queue, amounts, times))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for row, shape, times in self._taken:
            self._room.take(row, shape, -times)
        for queue, amounts, times in self._credited:
            _credit(queue, amounts, -times)


def _credit(queue: QueueInfo, amounts: Amounts, times: int) -> None:
    for each in queue.lineage:
        add(each.lifted, amounts, times)
