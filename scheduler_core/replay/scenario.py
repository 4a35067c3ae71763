"""What a replay is made of: nodes, queues and jobs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, repeat
from typing import NamedTuple

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.constraints import Constraints, Toleration
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import GPU, PODS
from scheduler_core.objects.queue import DEFAULT, ROOT, Queue, QueueState
from scheduler_core.objects.shape import Shape, shape_of
from scheduler_core.objects.times import as_run_time
from scheduler_core.objects.units import count
from scheduler_core.replay.trace import Row

Parts = tuple[tuple[Shape, int], ...]  # pods, counted by shape

_NAMED = 20


class Job(msgspec.Struct, frozen=True, gc=False):
    submit: float
    duration: float
    queue: str
    parts: Parts
    estimate: float = 0.0  # the run time that the scheduler is told, if any
    priority: int = 0


class Scenario(NamedTuple):
    nodes: Sequence[Node]
    queues: Sequence[Queue]
    jobs: Sequence[Job]  # by submission
    resource: str  # the one that sizes and hours are in
    notes: Sequence[str]


def scenario_of(
    nodes: Sequence[Node],
    queues: Iterable[Queue],
    jobs: Iterable[Job],
    resource: str,
    notes: Sequence[str] = (),
) -> Scenario:
    """Every queue is open and has no past, and every queue that a job names exists."""
    fresh = {"state": QueueState.OPEN, "recent_use": None}
    known = {queue.key: msgspec.structs.replace(queue, **fresh) for queue in queues}
    ordered = sorted(jobs, key=lambda job: job.submit)
    if added := sorted({job.queue for job in ordered} - {*known, DEFAULT, ROOT}):
        names = ", ".join(added[:_NAMED]) + ", …" * (len(added) > _NAMED)
        notes = [*notes, f"Added {count(len(added), 'queue')} with the weight 1: {names}."]
    return Scenario(nodes, [*known.values(), *map(Queue, added)], ordered, resource, notes)


def scenario_of_trace(
    rows: Sequence[Row], nodes: Sequence[Node], queues: Sequence[Queue], estimates: float | None
) -> Scenario:
    """With `estimates`, each job states that many times its true run time."""
    offered = {name for node in nodes if node.usable for name in node.allocatable}
    if not (devices := sorted(name for name in offered if name.endswith("/gpu"))):
        raise InputError(f"the manifests have no usable node with GPUs; give one with {GPU}")
    resource, notes = GPU if GPU in devices else devices[0], []
    sizes = [each for node in nodes if node.usable and (each := node.allocatable.get(resource))]
    if any(n.allocatable.get(PODS, 0) < n.allocatable.get(resource, 0) for n in nodes):
        notes.append("A node has fewer pod slots than GPUs, so small jobs cannot fill it.")
    queue_of = _queues(dict.fromkeys(row.queue for row in rows), {queue.key for queue in queues})
    if ROOT in queue_of.values():
        notes.append("root takes no jobs, so those that name it went to default.")
        queue_of = {name: DEFAULT if each == ROOT else each for name, each in queue_of.items()}
    parts = cache(lambda gpus: _gang(gpus, resource, sizes))
    jobs = (
        Job(
            row.submit,
            row.duration,
            queue_of[row.queue],
            parts(row.gpus),
            as_run_time(row.estimate if estimates is None else max(row.duration * estimates, 1)),
        )
        for row in rows
    )
    return scenario_of(nodes, queues, jobs, resource, notes)


def shape_for(requests: Amounts) -> Shape:
    """It tolerates the taints that are named after what it requests, as GPU pods do."""
    tolerations = tuple(Toleration(name, "Exists") for name in sorted(requests) if "/" in name)
    return shape_of({**requests, PODS: 1}, Constraints(tolerations=tolerations))


def _queues(names: Iterable[str], known: set[str]) -> dict[str, str]:
    """A queue's name is in lower case, with hyphens. The trace's need not be."""
    spelt = {name: name for name in (*known, ROOT, DEFAULT)} | {"": DEFAULT}
    return {name: spelt.setdefault(re.sub(r"[\s_]+", "-", name.lower()), name) for name in names}


def _gang(gpus: int, resource: str, sizes: Sequence[int]) -> Parts:
    """As few pods as the nodes allow: the largest nodes whole, and one pod for the rest."""
    pods, left = Counter[int](), gpus
    for size in chain(sorted(sizes, reverse=True), repeat(max(sizes))):
        pods[min(size, left)] += 1
        if (left := left - size) <= 0:
            break
    return tuple((shape_for({resource: size} if size else {}), n) for size, n in pods.items())
