"""Times how long taking a snapshot holds scheduling up, on the cluster of `benchmarks.dashboard`.

python -m benchmarks.snapshot
"""

import time
from statistics import median

from benchmarks.arguments import parser_for
from benchmarks.dashboard import cluster
from scheduler_core.configuration import read_policy
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.simulation import Simulation
from vcweb.engine.forking import Forked

RUNS = 5


def measure() -> None:
    simulated = SimulatedCluster(time.time())
    simulated.restore(cluster())
    simulation = Simulation(simulated, read_policy())
    simulation.settle()
    held, whole = [], []
    for _ in range(RUNS):
        began = time.perf_counter()
        copy = Forked(simulation.scheduler.snapshot)
        held.append(time.perf_counter() - began)
        copy.result()
        whole.append(time.perf_counter() - began)
    print(f"held up for {max(held) * 1000:.0f} ms at most; ready in {median(whole) * 1000:.0f} ms")


if __name__ == "__main__":
    parser_for(__doc__).parse_args()
    measure()
