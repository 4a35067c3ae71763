"""The undo log. Placements are tried here, and only a whole gang's ever reach the state."""

from typing import Self

from scheduler_core.objects.pod import Pod
from scheduler_core.state.columns import Room

Step = tuple[Pod, int]  # a pod, and its node's row


class Trial:
    """Takes room for pods or frees it, and undoes it all on the way out of the `with` block."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self.steps: list[Step] = []
        self._lifted: list[Step] = []

    def place(self, pod: Pod, row: int) -> None:
        self._room.take(row, pod.shape.requests)
        self.steps.append((pod, row))

    def lift(self, pod: Pod, row: int) -> None:
        self._room.take(row, pod.shape.requests, -1)
        self._lifted.append((pod, row))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pod, row in reversed(self.steps):
            self._room.take(row, pod.shape.requests, -1)
        for pod, row in self._lifted:
            self._room.take(row, pod.shape.requests)
