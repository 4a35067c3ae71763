"""What single events cost on a full cluster with a long and varied backlog.

    python -m benchmarks.restless [CASE]...

The cluster has 1,000 full GPU nodes with DaemonSets, and 3,000 waiting groups of 500 shapes, under
the recommended configuration. It is simulated. Only the scheduler's own CPU time is counted: taking
changes in, sessions, controllers and reports, until the cluster is at rest again.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from benchmarks.arguments import parser_for
from benchmarks.targets import Row, at_most, show
from scheduler_core.configuration import RECOMMENDED_CONFIGURATION, read_policy
from scheduler_core.errors import ClusterError
from scheduler_core.objects.changes import Change, Put
from scheduler_core.objects.kinds import Kind, kind_of
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import SetStatus, Write
from scheduler_core.scheduler import Scheduler
from scheduler_core.simulation.cluster import SimulatedCluster
from tests.support.builders import NOW, flatten, gang, job, node, pod, priority_class, queue, task
from vcweb.config.collector import collect_rarely

QUEUES, DAEMON_SETS, REPEATS = 20, 5, 9
OTHERS = {"schedulerName": "default-scheduler"}


class Cost(NamedTuple):
    ms: float
    writes: int
    statuses: int


class Metered:
    """A scheduler on a simulated cluster, with its CPU time and its writes counted."""

    def __init__(self, cluster: SimulatedCluster) -> None:
        self.cluster = cluster
        self.changes: list[Change] = []
        self._writes: list[Write] = []
        self.scheduler = Scheduler(read_policy(RECOMMENDED_CONFIGURATION), self._writes.append)
        self.close = cluster.watch(self.changes.append)

    def add(self, *objects: Any) -> Cost:
        create(self.cluster, objects)
        return self.settle()

    def settle(self) -> Cost:
        seconds, writes, statuses = 0.0, 0, 0
        while True:
            self.cluster.advance(self.cluster.now + 0.01)
            began, now = time.process_time(), self.cluster.now
            self.scheduler.apply(self.changes, now)
            self.changes.clear()
            if not (has_more := self.scheduler.run(now)):
                self.scheduler.publish(now)
            seconds += time.process_time() - began
            for write in self._writes:
                writes, statuses = writes + 1, statuses + isinstance(write, SetStatus)
                with suppress(ClusterError):
                    write.apply(self.cluster)
            self._writes.clear()
            if not has_more and not self.changes:
                return Cost(1000 * seconds, writes, statuses)


def create(cluster: SimulatedCluster, objects: Any) -> None:
    for document in flatten(objects):
        kind = kind_of(document)
        assert kind
        cluster.create(kind, document)


def at_rest(objects: Any) -> Metered:
    metered = Metered(SimulatedCluster(NOW))
    metered.add(*objects)
    collect_rarely()
    return metered


def gpu_node(name: str) -> list[Json]:
    """With the labels that feature discovery gives, and its DaemonSets' pods."""
    labels = {f"feature.node.kubernetes.io/cpu-{i}": "true" for i in range(80)}
    pods = [
        pod(f"daemon{i}-{name}", on=name, spec=OTHERS, cpu="100m", memory="128Mi")
        for i in range(DAEMON_SETS)
    ]
    for number, each in enumerate(pods):
        owner = Kind.DAEMON_SET.owner(f"daemon{number}", f"uid-of-daemon{number}")
        each["metadata"]["ownerReferences"] = [owner]
    return [node(name, labels=labels, cpu=128, gpu=8), *pods]


def busy(nodes: int) -> Iterator[Any]:
    yield [queue(f"q{i}") for i in range(QUEUES)]
    yield [gpu_node(f"n{i}") for i in range(nodes)]
    for i in range(0, nodes, 2):
        on = [f"n{i}", f"n{i + 1}"]
        yield gang(f"r{i}", 2, queue=f"q{i // 2 % QUEUES}", on=on, gpu=8, cpu=64, memory="512Gi")
    for i in range(3 * nodes):
        shape = i % (nodes // 2)
        wants = {"gpu": 2 ** (shape % 4), "cpu": 4 + shape % 7, "memory": f"{16384 + shape}Mi"}
        yield gang(f"w{i}", 1 + shape % 3, queue=f"q{i // 3 % QUEUES}", age=i % 600, **wants)


def small_pods(metered: Metered) -> float:
    costs = []
    for i in range(REPEATS):
        costs.append(metered.add(pod(f"small{i}", on=f"n{i}", spec=OTHERS, cpu="250m")).ms)
        made = metered.cluster.get(Kind.POD, key := f"default/small{i}")
        metered.cluster.delete(Kind.POD, key, made["metadata"]["uid"])
        costs.append(metered.settle().ms)
    return statistics.median(costs)


def events() -> Iterator[Row]:
    large = at_rest(busy(1000))
    ms, in_a_tenth = small_pods(large), small_pods(at_rest(busy(100)))
    yield at_most("Another scheduler's small pod comes or goes", ms, 20, "ms")
    yield at_most("That, against a cluster of a tenth the size", ms / in_a_tenth, 2, "×")
    joins = [large.add(node(f"cpu{i}", cpu=32, gpu=0)).ms for i in range(REPEATS)]
    yield at_most("A node without GPUs joins", statistics.median(joins), 50, "ms")
    causes = _causes(large)
    down = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    large.cluster.patch(Kind.NODE, "n500", down, status=True)
    cost = large.settle()
    changed = sum(cause != causes.get(key) for key, cause in _causes(large).items())
    print(f"NotReady: {cost.writes} writes, and {changed} causes changed", file=sys.stderr)
    yield at_most("One GPU node goes NotReady", cost.ms, 1000, "ms")
    # A group of three has its own status and event, and those of its pods.
    yield at_most("Its writes", cost.writes, 8 * changed + QUEUES, "")
    joins = [large.add(gpu_node(f"new{i}")).ms for i in range(3)]
    yield at_most("A GPU node joins, and groups start on it", statistics.median(joins), 50, "ms")


def _causes(metered: Metered) -> dict[str, object]:
    metered.scheduler.resync()
    metered.scheduler.run(metered.cluster.now)
    groups = metered.scheduler.publish(metered.cluster.now).groups.items()
    return {
        key: each.cause and (each.cause.code, each.cause.resource) for key, each in groups if each
    }


def huge_job() -> Iterator[Row]:
    machines = [node(f"n{i}", cpu=128) for i in range(1000)]
    metered = at_rest([queue("default"), machines])
    one = job("huge", task("w", 1, cpu=1), minAvailable=1)
    metered.add(one)
    # The controller would take minutes to make so many pods, so they are copies of the first.
    first = metered.scheduler.state.pods["default/huge-w-0"]
    copies = [
        replace(first, key=f"default/huge-w-{i}", uid=str(i), index=i, node=f"n{i % 1000}")
        for i in range(1, 100_000)
    ]
    metered.changes += [Put(Kind.POD, each) for each in copies]
    metered.cluster.patch(
        Kind.JOB, "default/huge", {"spec": {"tasks": [task("w", 100_000, cpu=1)]}}
    )
    metered.settle()
    collect_rarely()
    costs = []
    for each in copies[:REPEATS]:
        metered.changes.append(Put(Kind.POD, replace(each, phase="Succeeded")))
        costs.append(metered.settle().ms)
    assert metered.cluster.get(Kind.JOB, "default/huge")["status"]["succeeded"] == REPEATS
    yield at_most("A pod finishes, in a Job of 100,000", statistics.median(costs), 10, "ms")


def new_priority_class() -> Iterator[Row]:
    done = {"status": {"state": {"phase": "Completed"}, "minAvailable": 1}}
    metered = at_rest(
        [queue("default"), [job(f"j{i}", task("w", cpu=1)) | done for i in range(20_000)]]
    )
    costs = [metered.add(priority_class(f"p{i}", i)).ms for i in range(3)]
    yield at_most("A new PriorityClass, beside 20,000 Jobs", statistics.median(costs), 100, "ms")


def restart() -> Iterator[Row]:
    limited = [queue(f"q{i}", capability={"cpu": 10}) for i in range(QUEUES)]
    groups = [gang(f"g{i}", queue=f"q{i % QUEUES}", cpu=1 + i % 3) for i in range(20_000)]
    before = at_rest([limited, [node(f"n{i}") for i in range(10)], groups])
    before.close()
    written = Metered(before.cluster).settle().statuses
    yield at_most("Statuses written by a restart on 20,000 groups", written, 0, "")


CASES: dict[str, Callable[[], Iterator[Row]]] = {
    "events": events,
    "huge-job": huge_job,
    "priority-class": new_priority_class,
    "restart": restart,
}


def rows(cases: Any = CASES) -> Iterator[Row]:
    for name in cases:
        yield from CASES[name]()


if __name__ == "__main__":
    show(rows(parser_for(__doc__, CASES).parse_args().cases or CASES))
