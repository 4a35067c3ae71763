"""How full the scheduler packs shared GPUs, on the protocol of FGD (Weng et al., USENIX ATC '23).

    python -m benchmarks.packing NODES.csv PODS.csv [--seeds N] [--scheduler-conf FILE]

The files are the nodes and pods of cluster-trace-gpu-v2023, in github.com/alibaba/clusterdata.
For each seed, the GPU nodes are shuffled, and so are the pods. More pods are drawn from them until
they ask for 130% of the GPUs. Each is offered once, and is dropped if it does not fit.

The last line has the mean percentages of GPUs allocated at 100% and at 130% offered. They are
counted from the bound pods' annotations. The seeds start at 42, but the draws are not the paper's.
"""

import csv
import json
import random
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.arguments import existing, parser_for, positive
from benchmarks.targets import Row, at_least, at_most
from scheduler_core.configuration import RECOMMENDED_CONFIGURATION, read_policy
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import REQUIRED, Json, dig
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.simulation import Simulation
from tests.support.builders import NOW, flatten, gang, queue
from tests.support.devices import card_node, slices, slices_of

FIRST_SEED, MOST_OFFERED = 42, 1.3
CARD = 1000  # a card's memory, so that one unit of it is a thousandth
MODEL = "alibabacloud.com/gpu-card-model"
NO_LIMIT = 1000  # of pods on a node, and of slices on a card


class Machine(NamedTuple):
    cpu: int
    memory: int
    cards: int
    model: str


class Task(NamedTuple):
    cpu: int
    memory: int
    cards: int
    share: int  # of each card, in thousandths
    models: tuple[str, ...]


class Result(NamedTuple):
    at_100: float
    at_130: float
    pods: int
    seconds: float


def rows_of(file: Path) -> list[dict[str, str]]:
    with file.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def read_machines(file: Path) -> list[Machine]:
    machines = (
        Machine(int(row["cpu_milli"]), int(row["memory_mib"]), int(row["gpu"]), row["model"])
        for row in rows_of(file)
    )
    return [each for each in machines if each.cards]


def read_tasks(file: Path) -> list[Task]:
    return [
        Task(
            int(row["cpu_milli"]),
            int(row["memory_mib"]),
            cards := int(row["num_gpu"]),
            CARD if cards > 1 else int(row["gpu_milli"]) * cards,
            tuple(sorted(set(filter(None, (row.get("gpu_spec") or "").split("|"))))),
        )
        for row in rows_of(file)
    ]


def offers(tasks: list[Task], capacity: int, dice: random.Random) -> list[Task]:
    """The tasks in a random order, and then more of them, up to the most that is offered."""
    shuffled, offered, asked = dice.sample(tasks, len(tasks)), list[Task](), 0
    while True:
        task = shuffled.pop() if shuffled else dice.choice(tasks)
        if (asked := asked + task.cards * task.share) > MOST_OFFERED * capacity:
            return offered
        offered.append(task)


def manifests(name: str, task: Task) -> list[Json]:
    wants = {"cpu": f"{task.cpu}m", "memory": f"{task.memory}Mi"}
    if task.share:
        wants |= slices(task.share, number=task.cards)
    term = {"matchExpressions": [{"key": MODEL, "operator": "In", "values": list(task.models)}]}
    affinity = {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}
    return list(flatten(gang(name, spec=affinity if task.models else None, **wants)))


class Referee:
    """What is free, worked out from the trace and the bound pods alone."""

    def __init__(self, machines: list[Machine]) -> None:
        self._room = np.array([(each.cpu, each.memory) for each in machines])
        most = max(each.cards for each in machines)
        self._cards = np.array([[CARD * (i < m.cards) for i in range(most)] for m in machines])
        self._models = np.array([each.model for each in machines])

    def fits(self, task: Task) -> np.ndarray:
        fits = (self._room >= (task.cpu, task.memory)).all(axis=1)
        fits &= (self._cards >= task.share).sum(axis=1) >= task.cards
        return np.asarray(fits & (np.isin(self._models, task.models) if task.models else True))

    def take(self, task: Task, pod: Json) -> int:
        """Returns the thousandths of GPUs that the pod was given."""
        row, given = int(pod["spec"]["nodeName"][1:]), slices_of(pod)
        assert self.fits(task)[row], "a pod was placed where it does not fit"
        assert [memory for _, memory, _ in given] == [task.share] * task.cards * bool(task.share)
        self._room[row] -= task.cpu, task.memory
        for uuid, memory, _ in given:
            self._cards[row, int(uuid.rpartition("-")[2])] -= memory
        assert self._cards[row].min() >= 0, "a card is overfilled"
        return sum(memory for _, memory, _ in given)


def pack(machines: list[Machine], tasks: list[Task], seed: int, configuration: bytes) -> Result:
    dice, began = random.Random(seed), time.perf_counter()
    machines, capacity = dice.sample(machines, len(machines)), CARD * sum(m.cards for m in machines)
    cluster, referee = SimulatedCluster(NOW), Referee(machines)
    cluster.create(Kind.QUEUE, queue("default"))
    for row, (cpu, memory, cards, model) in enumerate(machines):
        node = card_node(f"n{row:06}", cards, memory=CARD, slots=NO_LIMIT, labels={MODEL: model})
        node["status"]["allocatable"] |= {
            "cpu": f"{cpu}m",
            "memory": f"{memory}Mi",
            "pods": NO_LIMIT,
        }
        cluster.create(Kind.NODE, node)
    simulation = Simulation(cluster, read_policy(configuration))
    asked = allocated = at_100 = 0
    for number, task in enumerate(offered := offers(tasks, capacity, dice)):
        group, pod = manifests(f"t{number}", task)
        group, pod = cluster.create(Kind.POD_GROUP, group), cluster.create(Kind.POD, pod)
        simulation.decide()
        pod = cluster.get(Kind.POD, key := f"default/{pod['metadata']['name']}")
        if dig(pod, "spec", "nodeName"):
            allocated += referee.take(task, pod)
        else:
            assert not referee.fits(task).any(), "a pod that fits was not placed"
            cluster.delete(Kind.POD, key, pod["metadata"]["uid"])
            cluster.delete(Kind.POD_GROUP, f"default/t{number}", group["metadata"]["uid"])
        if (asked := asked + task.cards * task.share) <= capacity:
            at_100 = allocated
    seconds = time.perf_counter() - began
    return Result(100 * at_100 / capacity, 100 * allocated / capacity, len(offered), seconds)


def rows(nodes: Path, pods: Path) -> Iterator[Row]:
    """The first seed alone, since the seeds differ little."""
    got = pack(read_machines(nodes), read_tasks(pods), FIRST_SEED, RECOMMENDED_CONFIGURATION)
    yield at_least("Packing: GPUs allocated at 130% offered", got.at_130, 95.6, "%")
    yield at_most("Packing: one seed", got.seconds, 60, "s")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("nodes", type=existing)
    parser.add_argument("pods", type=existing)
    parser.add_argument("--seeds", type=positive, default=10)
    parser.add_argument("--scheduler-conf", type=existing, help="the recommended one by default")
    options = parser.parse_args()
    machines, tasks = read_machines(options.nodes), read_tasks(options.pods)
    if not machines or not any(task.share for task in tasks):
        sys.exit("The files must have nodes with GPUs, and pods that ask for some.")
    given = options.scheduler_conf
    configuration = given.read_bytes() if given else RECOMMENDED_CONFIGURATION
    results = []
    for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
        results.append(got := pack(machines, tasks, seed, configuration))
        figures = f"{got.at_100:.2f}% and {got.at_130:.2f}%"
        print(f"Seed {seed}: {figures}, of {got.pods:,} pods in {got.seconds:.0f} s", flush=True)
    columns = {name: [getattr(each, name) for each in results] for name in ("at_100", "at_130")}
    print("Deviations:", " and ".join(f"{statistics.pstdev(c):.2f}" for c in columns.values()))
    print(json.dumps({name: round(statistics.mean(c), 2) for name, c in columns.items()}))


if __name__ == "__main__":
    main()
