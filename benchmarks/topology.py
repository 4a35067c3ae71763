"""What network topology costs a session, and what it gains on Microsoft's Philly trace.

    python -m benchmarks.topology [--philly jobs.csv [--only NAME]...]

The sessions run on 5,000 nodes in racks of 20 and blocks of 200. The trace runs on nodes of one
GPU in racks of 16 and blocks of 64, so that its jobs of several GPUs become gangs.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import yaml

from benchmarks.arguments import existing, parser_for
from benchmarks.philly import COLUMNS
from benchmarks.targets import Row, at_most, show
from scheduler_core.configuration import RECOMMENDED_CONFIGURATION, read_policy
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.simulation import Simulation
from tests.support.builders import conf, flatten, gang, node, pod, pod_group, priority_class, queue
from tests.support.network import ONE_BLOCK, ONE_RACK, discovery
from vcweb.config.collector import collect_rarely

ROUNDS = 3
HEADER = "case               ideal %  by hours %  racks a gang  mean wait h  utilisation %  seconds"


def cluster(nodes: int, rack: int, block: int, **has: int) -> list[Any]:
    labels = ({"rack": f"r{i // rack:03}", "block": f"b{i // block:02}"} for i in range(nodes))
    machines = [node(f"n{i:04}", labels=each, **has) for i, each in enumerate(labels)]
    return [machines, discovery("block", "rack")]


def session(
    settled: list[Any], arriving: list[Any], configuration: bytes
) -> tuple[float, Simulation]:
    """The seconds that the first session with the `arriving` objects takes."""
    store = SimulatedCluster(1e9)
    store.restore(flatten(settled))
    simulation = Simulation(store, read_policy(configuration))
    simulation.settle()
    store.restore(flatten(arriving))
    simulation.catch_up()
    scheduler = simulation.scheduler
    scheduler.state.reconcile(store.now)
    began = time.perf_counter()
    scheduler.decide(store.now)
    return time.perf_counter() - began, simulation


def placed(simulation: Simulation) -> int:
    return sum(pod.assumed for pod in simulation.scheduler.state.pods.values())


def many_gangs(**topology: Any) -> float:
    queues = [queue(f"q{i}") for i in range(100)]
    gangs = [
        gang(
            f"g{i}",
            100,
            queue=f"q{i % 100}",
            cpu=1 + i % 4,
            memory=f"{1024 + i % 10}Mi",
            **topology,
        )
        for i in range(1000)
    ]
    seconds, simulation = session([cluster(5000, 20, 200, cpu=128), queues], gangs, conf())
    assert placed(simulation) == 100_000
    return seconds


def many_sub_groups() -> float:
    policy = {"name": "w", "subGroupSize": 10, "minSubGroups": 100, "matchLabelKeys": ["part"]}
    group = pod_group("g", 1000, subGroupPolicy=[policy | {"networkTopology": ONE_RACK}])
    pods = [pod(f"g-{i}", "g", labels={"part": str(i // 10)}, gpu=8) for i in range(1000)]
    seconds, simulation = session(cluster(5000, 20, 200, gpu=8), [group, pods], conf())
    assert placed(simulation) == 1000
    return seconds


def many_victims() -> float:
    """Each node runs four pods, and the gang needs 175 whole nodes of one block."""
    running = [gang(f"v{i}", on=f"n{i // 4:04}", gpu=2) for i in range(8000)]
    settled = [cluster(2000, 20, 200, gpu=8), priority_class("high", 10), running]
    arriving = gang("g", 175, gpu=8, priorityClassName="high", networkTopology=ONE_BLOCK)
    seconds, simulation = session(settled, arriving, conf("enqueue, allocate, preempt"))
    assert len(simulation.scheduler.state.leaving) == 700
    return seconds


def rows() -> Iterator[Row]:
    collect_rarely()  # as the server does
    pairs = [(many_gangs(), many_gangs(networkTopology=ONE_RACK)) for _ in range(ROUNDS)]
    print("Seconds without topology, and with it:", pairs, file=sys.stderr)
    ratio = median(hard / plain for plain, hard in pairs)
    yield at_most("1,000 hard gangs of 100, against no topology", ratio, 2, "×")
    for what, case, target in (
        ("A gang of 100 sub-groups of 10", many_sub_groups, 1),
        ("A plan with 700 victims on 2,000 nodes", many_victims, 4),
    ):
        yield at_most(what, median(case() for _ in range(ROUNDS)), target, "s")


class Case(NamedTuple):
    mode: str
    patience: str = "0s"
    nodes: int = 640
    fifo: bool = True


CASES = {
    **{f"patient-{n}": Case("soft", "10m", n) for n in (640, 704, 768)},
    **{f"{mode}-{n}": Case(mode, nodes=n) for mode in ("soft", "hard") for n in (640, 704, 768)},
    "blind": Case(""),
    "fair-share-blind": Case("", fifo=False),
    "fair-share-soft": Case("soft", fifo=False),
    "fair-share-patient": Case("soft", "10m", fifo=False),
}


def replay(trace: Path, name: str) -> str:
    case, configuration = CASES[name], yaml.safe_load(RECOMMENDED_CONFIGURATION)
    allocate = configuration["configurations"][0]["arguments"]
    allocate["topology-patience"] = case.patience
    objects = list(flatten(cluster(case.nodes, 16, 64, gpu=1)))
    if case.fifo:
        objects.append(queue("default", dequeueStrategy="fifo"))
        allocate["gather"] = False  # nothing passes the first job, so there is no room to hold
    with tempfile.TemporaryDirectory() as folder:
        (nodes := Path(folder) / "nodes.json").write_text("\n".join(map(json.dumps, objects)))
        (file := Path(folder) / "conf").write_text(yaml.safe_dump(configuration))
        columns = COLUMNS + ",queue=cluster" * (not case.fifo)
        argv = [sys.executable, "-m", "vcweb", "replay", str(trace), "--columns", columns]
        argv += ["-f", str(nodes), "--scheduler-conf", str(file), "-o", "json"]
        argv += ["--topology", case.mode] * bool(case.mode)
        began = time.monotonic()
        result = json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout)
    assert result["finished"] == result["jobs"]
    close, hours = result["topology"], result["wait_s"]["mean"] / 3600
    figures = f"{100 * close['in_ideal_tier']:7.1f} {100 * close['in_ideal_tier_by_hours']:11.1f}"
    figures += f" {close['racks_per_gang']:13.2f} {hours:12.2f} {100 * result['utilisation']:14.1f}"
    return f"{name:18} {figures} {time.monotonic() - began:8.0f}"


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--philly", type=existing, metavar="TRACE")
    parser.add_argument("--only", action="append", choices=CASES)
    options = parser.parse_args()
    if options.philly:
        print(HEADER)
        for name in options.only or CASES:
            print(replay(options.philly, name), flush=True)
    else:
        show(rows())
