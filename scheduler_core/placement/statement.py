"""The undo log. Placements and evictions are tried here, and only whole plans are committed."""

from typing import NamedTuple, Protocol, Self

from scheduler_core.objects.amounts import Amounts, add
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.state.queues import QueueInfo


class Counts(Protocol):
    """Whatever counts pods on nodes, such as a `Room`."""

    def take(self, row: int, shape: Shape, times: int = 1) -> None:
        """Count so many such pods on a node. A negative number takes them off."""


class Checkpoint(NamedTuple):
    """A point in a statement's log, to roll back to."""

    on_nodes: int = 0
    in_queues: int = 0


_START = Checkpoint()


class Statement:
    """Tentative changes to nodes and queues, all undone at the end of the `with` block.

    A statement only proves that a plan fits. `session.commit` then makes the plan real.
    """

    def __init__(self, room: Counts) -> None:
        self._room = room
        self._on_nodes: list[tuple[int, Shape, int]] = []
        self._in_queues: list[tuple[QueueInfo, Amounts, int]] = []

    def place(self, pod: Pod, row: int) -> None:
        """Take the pod's room on a node."""
        self._room.take(row, pod.shape, 1)
        self._on_nodes.append((row, pod.shape, 1))

    def evict(self, pod: Pod, row: int) -> None:
        """Free the pod's room on a node."""
        self.release(pod.shape, row)

    def release(self, shape: Shape, row: int) -> None:
        """Free the room of such a pod, or of a claim, on a node."""
        self._room.take(row, shape, -1)
        self._on_nodes.append((row, shape, -1))

    def charge(self, queue: QueueInfo, amounts: Amounts) -> None:
        """Count `amounts` as taken by a queue and its ancestors."""
        _charge(queue, amounts, 1)
        self._in_queues.append((queue, amounts, 1))

    def refund(self, queue: QueueInfo, amounts: Amounts) -> None:
        """Count `amounts` as given back by a queue and its ancestors."""
        _charge(queue, amounts, -1)
        self._in_queues.append((queue, amounts, -1))

    def checkpoint(self) -> Checkpoint:
        """The present point in the log."""
        return Checkpoint(len(self._on_nodes), len(self._in_queues))

    def rollback(self, to: Checkpoint = _START) -> None:
        """Undo everything since a checkpoint, or since the start."""
        for row, shape, times in self._on_nodes[to.on_nodes :]:
            self._room.take(row, shape, -times)
        for queue, amounts, times in self._in_queues[to.in_queues :]:
            _charge(queue, amounts, -times)
        del self._on_nodes[to.on_nodes :], self._in_queues[to.in_queues :]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.rollback()


def _charge(queue: QueueInfo, amounts: Amounts, times: int) -> None:
    for each in queue.lineage:
        add(each.tentative, amounts, times)
