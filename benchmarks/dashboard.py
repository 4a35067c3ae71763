"""Times every page and list, and a preview, on a large cluster.

python -m benchmarks.dashboard [FILE]    with FILE, only writes the cluster, for `vcweb demo -f`
"""

import os
import random
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import quantiles

import django
import msgspec

from benchmarks.arguments import parser_for
from benchmarks.reclaim import group
from benchmarks.release import output_of, release
from benchmarks.targets import Row, at_least, at_most
from scheduler_core.configuration import read_policy
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import Json
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.simulation import Simulation
from tests.support.processes import REPOSITORY
from vcweb.config.collector import collect_rarely

QUEUES, PARENTS, NODES, GROUPS, RUNS = 500, 20, 5000, 20_000, 20
PREVIEW = "/api/v1/queues/team-7/preview/"
READS = [
    *("/", "/capacity/", "/queues/team-7/", "/queues/root/", "/jobs/", "/pod-groups/", "/nodes/"),
    *("/pod-groups/default/g19999/", "/usage/", "/changes/", "/search/?q=g77"),
    *(f"/api/v1/{name}/" for name in ("queues", "pod-groups", "nodes", "cluster", "usage")),
    *("/api/v1/reservations/", "/api/v1/queues/team-7/history/"),
]


def cluster() -> Iterator[Json]:
    """The nodes are full, and about a quarter of the groups wait."""
    dice, teams = random.Random(0), QUEUES - PARENTS
    yield from (Kind.QUEUE.document(f"org-{i}", spec={}) for i in range(PARENTS))
    for i in range(teams):
        spec = {"parent": f"org-{i % PARENTS}", "weight": dice.randint(1, 4)}
        yield Kind.QUEUE.document(
            f"team-{i}", spec=spec | {"capability": {GPU: 60}} if i % 7 == 0 else spec
        )
    for i in range(NODES):
        yield Kind.NODE.document(f"n{i}", status={"allocatable": {"cpu": 64, GPU: 8}})
    places = [(f"n{i}", gpus) for i in range(NODES) for gpus in (4, 2, 2)]
    for i in range(GROUPS):
        node, gpus = places[i] if i < len(places) else ("", dice.choice([1, 2, 4]))
        nodes = [node] * (1 if node else dice.choice([1, 4]))
        yield from group(f"g{i}", f"team-{dice.randrange(teams)}", gpus, len(nodes), nodes)


def timed(call: Callable[[], object], runs: int) -> float:
    """The 95th percentile, in milliseconds."""
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return quantiles(seconds, n=20, method="inclusive")[-1] * 1000


def measure() -> None:
    django.setup()
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from vcweb.cluster import connected
    from vcweb.cluster.simulated import SharedSimulation
    from vcweb.engine.snapshots import Snapshot, snapshots_from
    from vcweb.mirror.recorder import Recorder
    from vcweb.mirror.upkeep import roll_up

    call_command("migrate", verbosity=0)
    simulated = SimulatedCluster(time.time())
    simulated.restore(cluster())
    simulation, recorder = Simulation(simulated, read_policy()), Recorder(simulated, "demo")
    recorder.record(report := simulation.settle())
    recorder.record(
        msgspec.structs.replace(report, as_of=report.as_of + 50, first=False, groups={})
    )
    roll_up()
    collect_rarely()
    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create_superuser("admin"))

    def snapshot() -> Snapshot:
        return Snapshot(simulation.scheduler.snapshot(), simulated.now)

    def ask(path: str) -> None:
        body = {"capability": None}
        reply = (
            client.post(path, body, "application/json") if "preview" in path else client.get(path)
        )
        if reply.status_code != 200:
            raise SystemExit(f"{path} answered {reply.status_code}")

    print("| Path | 95th percentile | Queries |\n|---|---|---|")
    with connected(SharedSimulation(simulated)), snapshots_from(snapshot):
        for path, runs in (
            *((each, RUNS) for each in READS),
            (PREVIEW, 4),
        ):
            with CaptureQueriesContext(connection) as queries:
                ask(path)
            number = len(queries)
            print(
                f"| `{path}` | {timed(partial(ask, path), runs):,.0f} ms | {number} |", flush=True
            )


def rows() -> Iterator[Row]:
    """Each run has a process of its own, since it sets Django up."""

    def milliseconds(source: Path) -> dict[str, float]:
        table = re.findall(r"`(.+)` \| ([0-9,]+) ms", output_of(source, "benchmarks.dashboard"))
        return {path: float(figure.replace(",", "")) for path, figure in table}

    with release() as source:
        pages, then = milliseconds(REPOSITORY), milliseconds(source)
    preview = pages.pop(PREVIEW)
    slowest = max(pages, key=pages.__getitem__)
    yield at_most(f"The slowest page or list: {slowest}", pages[slowest], 200, "ms")
    yield at_most("A preview at 20,000 groups", preview, 2000, "ms")
    yield at_least("Times as fast as the release: that preview", then[PREVIEW] / preview, 2, "×")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    if file := parser.parse_args().file:
        listed = {"apiVersion": "v1", "kind": "List", "items": list(cluster())}
        file.write_bytes(msgspec.json.encode(listed))
    else:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(VCWEB_DATA_DIR=folder, DJANGO_SETTINGS_MODULE="vcweb.settings")
            measure()
