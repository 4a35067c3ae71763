"""What a replay is made of: nodes, queues and jobs."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, repeat
from typing import NamedTuple

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.constraints import Constraints, Toleration
from scheduler_core.objects.hyper_node import Discovery, HyperNode
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import GPU, PODS, unit_of
from scheduler_core.objects.queue import DEFAULT, ROOT, Queue, QueueState
from scheduler_core.objects.shape import Shape, shape_of
from scheduler_core.objects.times import as_run_time
from scheduler_core.objects.topology import NetworkTopology
from scheduler_core.objects.units import count
from scheduler_core.replay.trace import Row
from scheduler_core.state.gpu_models import OTHER, models_named, only_on

Parts = tuple[tuple[Shape, int], ...]  # pods, counted by shape

USUAL_MODEL_LABEL = "nvidia.com/gpu.product"
_NAMED = 20


class Job(msgspec.Struct, frozen=True, gc=False):
    submit: float
    duration: float
    queue: str
    parts: Parts
    estimate: float = 0.0  # the run time that the scheduler is told, if any
    priority: int = 0
    namespace: str = "replay"
    owner: str = ""
    topology: NetworkTopology | None = None


class Scenario(NamedTuple):
    nodes: Sequence[Node]
    queues: Sequence[Queue]
    jobs: Sequence[Job]  # by submission
    resource: str  # the one that sizes and hours are in
    notes: Sequence[str]
    model_label: str = ""  # of nodes, for the results by GPU model
    network: Sequence[HyperNode | Discovery] = ()
    # "soft" or "hard" gives every job that topology. A hard one is limited to its ideal tier.
    topology: str = ""


def scenario_of(
    nodes: Sequence[Node],
    queues: Iterable[Queue],
    jobs: Iterable[Job],
    resource: str,
    notes: Sequence[str] = (),
    model_label: str = "",
) -> Scenario:
    """Every queue is open and has no past, and every queue that a job names exists."""
    fresh = {"state": QueueState.OPEN, "recent_use": None, "spending": None}
    known = {queue.key: msgspec.structs.replace(queue, **fresh) for queue in queues}
    ordered = sorted(jobs, key=lambda job: job.submit)
    if added := sorted({job.queue for job in ordered} - {*known, DEFAULT, ROOT}):
        names = ", ".join(added[:_NAMED]) + ", …" * (len(added) > _NAMED)
        notes = [*notes, f"Added {count(len(added), 'queue')} with the weight 1: {names}."]
    return Scenario(
        nodes, [*known.values(), *map(Queue, added)], ordered, resource, notes, model_label
    )


def scenario_of_trace(
    rows: Sequence[Row],
    nodes: Sequence[Node],
    queues: Sequence[Queue],
    estimates: float | None,
    model_label: str = USUAL_MODEL_LABEL,
) -> Scenario:
    """With `estimates`, each job states that many times its true run time."""
    offered = {name for node in nodes if node.usable for name in node.allocatable}
    if not (devices := sorted(name for name in offered if name.endswith("/gpu"))):
        raise InputError(f"the manifests have no usable node with GPUs; give one with {GPU}")
    resource, notes = GPU if GPU in devices else devices[0], list[str]()
    sizes: dict[str, list[int]] = {}  # of the nodes, by their GPU model
    for node in nodes:
        if node.usable and (size := node.allocatable.get(resource)):
            sizes.setdefault(node.labels.get(model_label) or OTHER, []).append(size)
    models_of = _models({row.model for row in rows}, sizes, model_label, notes)
    queues = _with_what_a_trace_knows(queues, any(row.owner for row in rows), notes)
    if any(
        n.allocatable.get(PODS, 0) < n.allocatable.get(resource, 0) // unit_of(resource)
        for n in nodes
    ):
        notes.append("A node has fewer pod slots than GPUs, so small jobs cannot fill it.")
    queue_of = _queues(dict.fromkeys(row.queue for row in rows), {queue.key for queue in queues})
    if ROOT in queue_of.values():
        notes.append("root takes no jobs, so those that name it went to default.")
        queue_of = {name: DEFAULT if each == ROOT else each for name, each in queue_of.items()}
    parts = cache(lambda gpus, asked: _gang(gpus, resource, sizes, model_label, models_of[asked]))
    jobs = (
        Job(
            row.submit,
            row.duration,
            queue_of[row.queue],
            parts(row.gpus, row.model),
            as_run_time(row.estimate if estimates is None else max(row.duration * estimates, 1)),
            owner=row.owner,
        )
        for row in rows
    )
    return scenario_of(nodes, queues, jobs, resource, notes, model_label)


def shape_for(requests: Amounts, model_label: str = "", models: Sequence[str] = ()) -> Shape:
    """A pod that may run on these GPU models, or with none on any node.

    It tolerates the taints that are named after what it requests, as GPU pods do.
    """
    tolerations = tuple(Toleration(name, "Exists") for name in sorted(requests) if "/" in name)
    constraints = Constraints(tolerations=tolerations)
    if model_label and models:
        constraints = only_on(constraints, model_label, models)
    return shape_of({**requests, PODS: 1}, constraints)


def _models(
    cells: Iterable[str], known: Collection[str], label: str, notes: list[str]
) -> dict[str, list[str]]:
    """The models that each cell stands for. It may have several, as in `A100|H100`."""
    asked = {cell: [part.strip() for part in cell.split("|") if part.strip()] for cell in cells}
    meant = {name: models_named(name, known) for names in asked.values() for name in names}
    if meant and not any(meant.values()):
        notes.append(f"The trace's models are ignored, since no node has any of them in {label}.")
        return {cell: [] for cell in asked}
    if unknown := sorted(name for name, models in meant.items() if not models):
        notes.append(f"No node has these GPU models in {label}: {', '.join(unknown[:_NAMED])}.")
    return {
        cell: sorted({model for name in names for model in meant[name] or [name]})
        for cell, names in asked.items()
    }


def _with_what_a_trace_knows(
    queues: Sequence[Queue], has_owners: bool, notes: list[str]
) -> list[Queue]:
    """The queues, without the quotas that would stop jobs for what the trace does not say."""
    unknown: dict[str, object] = {"namespaces": ()}
    if any(queue.quotas.namespaces for queue in queues):
        notes.append("A trace has no namespaces, so the queues' lists of them are ignored.")
    if not has_owners and any(queue.quotas.owner_capability for queue in queues):
        unknown["owner_capability"] = {}
        notes.append("Owner capabilities are ignored; name a column with --columns owner=HEADING.")
    replace = msgspec.structs.replace
    return [replace(queue, quotas=replace(queue.quotas, **unknown)) for queue in queues]


def _queues(names: Iterable[str], known: set[str]) -> dict[str, str]:
    """A queue's name is in lower case, with hyphens. The trace's need not be."""
    spelt = {name: name for name in (*known, ROOT, DEFAULT)} | {"": DEFAULT}
    return {name: spelt.setdefault(re.sub(r"[\s_]+", "-", name.lower()), name) for name in names}


def _gang(
    gpus: int, resource: str, by_model: Mapping[str, list[int]], label: str, models: Sequence[str]
) -> Parts:
    """As few pods as the nodes allow: the largest nodes whole, and one pod for the rest."""
    sizes = [size for model in models for size in by_model.get(model, ())]
    sizes = sizes or [size for each in by_model.values() for size in each]
    pods, left = Counter[int](), gpus * unit_of(resource)
    for size in chain(sorted(sizes, reverse=True), repeat(max(sizes))):
        pods[min(size, left)] += 1
        if (left := left - size) <= 0:
            break
    return tuple(
        (shape_for({resource: size}, label, models) if size else shape_for({}), number)
        for size, number in pods.items()
    )
