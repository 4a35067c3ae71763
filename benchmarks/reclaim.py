"""Times the session that reclaims room for one large gang on a full cluster.

python -m benchmarks.reclaim
"""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.arguments import parser_for
from benchmarks.targets import Row, at_most, show
from scheduler_core.configuration import DEFAULT_CONFIGURATION, read_policy
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import GROUP_KEY
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import Json
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.simulation import Simulation
from vcweb.config.collector import collect_rarely

NODES, GPUS_A_NODE, PODS, BORROWERS, RUNS = 1000, 8, 512, 4, 5
# The borrowers' groups as GPUs a pod, pods and minimum; then the GPUs of each of the gang's pods.
CASES = {
    "One-node jobs": (8, 1, 1, 8),
    "Gangs of 5 nodes": (8, 5, 5, 8),
    "Elastic jobs of one-GPU pods": (1, 200, 1, 1),
    "The same, for whole nodes": (1, 200, 1, 8),
    "One-GPU jobs, for whole nodes": (1, 1, 1, 8),
}


def group(name: str, queue: str, gpus: int, minimum: int, nodes: list[str]) -> Iterator[Json]:
    spec = {"queue": queue, "minMember": minimum, "minResources": {GPU: gpus * minimum}}
    yield Kind.POD_GROUP.document(f"default/{name}", spec=spec)
    containers = [{"name": "main", "resources": {"requests": {"cpu": gpus, GPU: gpus}}}]
    for index, node in enumerate(nodes):
        yield Kind.POD.document(
            f"default/{name}-{index}",
            metadata={"annotations": {GROUP_KEY: name}},
            spec={"schedulerName": "volcano", "nodeName": node, "containers": containers},
        )


def full_cluster(gpus: int, pods: int, minimum: int) -> Iterator[Json]:
    yield Kind.QUEUE.document("lender", spec={"weight": 2 * BORROWERS})
    yield from (Kind.QUEUE.document(f"q{i}", spec={}) for i in range(BORROWERS))
    for i in range(NODES):
        yield Kind.NODE.document(f"n{i}", status={"allocatable": {"cpu": 64, GPU: GPUS_A_NODE}})
    slots = [f"n{i}" for i in range(NODES) for _ in range(GPUS_A_NODE // gpus)]
    for start in range(0, len(slots), pods):
        queue = f"q{start * BORROWERS // len(slots)}"
        yield from group(f"g{start}", queue, gpus, minimum, slots[start : start + pods])


def run(gpus: int, pods: int, minimum: int, wanted: int) -> tuple[float, int]:
    """The seconds that the session took, and the pods that it chose."""
    cluster = SimulatedCluster(1e9)
    cluster.restore(full_cluster(gpus, pods, minimum))
    policy = read_policy(DEFAULT_CONFIGURATION.replace(b"allocate,", b"allocate, reclaim,"))
    simulation = Simulation(cluster, policy)
    simulation.settle()
    cluster.restore(group("gang", "lender", wanted, PODS, [""] * PODS))
    began = time.perf_counter()
    simulation.session()
    seconds, victims = time.perf_counter() - began, len(simulation.scheduler.state.leaving)
    started = simulation.settle().groups["default/gang"]
    if not started or started.placed != PODS:
        raise SystemExit(f"the gang did not start: {started and started.cause}")
    return seconds, victims


def rows() -> Iterator[Row]:
    collect_rarely()  # as the server does
    for name, case in CASES.items():
        seconds, victims = zip(*(run(*case) for _ in range(RUNS)), strict=True)
        yield at_most(f"Reclaim: {name}, {victims[0]:,} victims", median(seconds), 1, "s")


if __name__ == "__main__":
    parser_for(__doc__).parse_args()
    show(rows())
