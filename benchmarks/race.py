"""Drains a backlog on a real kube-apiserver: vcweb, kube-scheduler and the floor in turn.

    python -m benchmarks.race [--runs 3] [--only vcweb] [CASE]...

It needs `make tools`. Each run starts from a copy of one etcd, and its time includes start-up.
"""

import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.arguments import parser_for, positive
from benchmarks.targets import Row, at_least, at_most, show
from benchmarks.track import Track, cpu_s, peak_mib, track, wait_until
from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, nodes, queue

RACERS = ("vcweb", "peer", "floor")
QUEUES, LATE_GANGS = 10, 15
IDLE_S = 90  # whole rounds of the roll-up (30 s) and of renewing the watches (45 s)


class Shape(NamedTuple):
    nodes: int
    gangs: int
    pods: int  # in each
    against_peer: float
    against_floor: float
    idles: bool = False  # its last run goes on to measure that


SHAPES = {
    "gangs": Shape(1000, 500, 20, 2.15, 0.85, idles=True),
    "wide": Shape(5000, 100, 100, 2, 0.85, idles=True),
    "singles": Shape(1000, 5000, 1, 1.2, 0.75),
    "small": Shape(200, 100, 20, 1, 0.75),
}


class Run(NamedTuple):
    pods_a_second: float
    first_bind_s: float
    cpu_s: float  # until the last bind
    mib: float
    cpu_until_quiet_s: float = 0  # with the statuses, the events and the database
    late_ms: float = 0
    idle_percent: float = 0


def team_gang(name: str, number: int, pods: int) -> Any:
    cpu = 1 + number % 4
    return gang(name, pods, queue=f"team-{number % QUEUES}", cpu=cpu, memory=f"{2 * cpu}Gi")


def prepare(shape: Shape, folder: Path) -> None:
    with track(save_to=folder) as at:
        at.create(
            nodes(shape.nodes, cpu=64, memory="256Gi"), [queue(f"team-{i}") for i in range(QUEUES)]
        )
        at.create([team_gang(f"g{i}", i, shape.pods) for i in range(shape.gangs)])


def race(at: Track, who: str, shape: Shape, *, to_the_end: bool) -> Run:
    total = shape.gangs * shape.pods
    for kind in (Kind.NODE, Kind.POD_GROUP, Kind.POD):  # so that no one waits for a cold cache
        wait_until(lambda kind=kind: at.plane.is_cached(kind), 0.2)
    at.watch_binds()
    began = time.monotonic()
    with at.running(who) as racer:
        wait_until(lambda: len(at.bound) >= total)
        times, pid = list(at.bound.values()), racer.child.pid
        drain = total / (times[-1] - began), times[0] - began, cpu_s(pid)
        if not to_the_end:
            return Run(*drain, peak_mib(pid))
        at.wait_for_quiet()
        in_all = cpu_s(pid)
        dice, latencies = random.Random(1), []
        for i in range(LATE_GANGS):
            time.sleep(dice.uniform(0.2, 1.2))
            latencies.append(at.late_gang_s(team_gang(f"late{i}", i, 8)))
        idle = idle_percent(pid) if shape.idles else 0
        return Run(*drain, peak_mib(pid), in_all, 1000 * median(latencies), idle)


def idle_percent(pid: int) -> float:
    time.sleep(3)
    before = cpu_s(pid)
    time.sleep(IDLE_S)
    return 100 * (cpu_s(pid) - before) / IDLE_S


def measure(name: str, racers: Sequence[str], runs: int) -> dict[str, list[Run]]:
    """In its last run, vcweb goes on until its writes end, and then gets the late gangs."""
    got: dict[str, list[Run]] = {who: [] for who in racers}
    with tempfile.TemporaryDirectory() as folder:
        prepare(SHAPES[name], saved := Path(folder) / "etcd")
        for left in reversed(range(runs)):
            for who in racers:
                to_the_end = who == "vcweb" and not left
                with track(saved) as at:
                    got[who].append(run := race(at, who, SHAPES[name], to_the_end=to_the_end))
                figures = (f"{field}={value:.4g}" for field, value in run._asdict().items())
                print(name, who, *figures, file=sys.stderr, flush=True)
    return got


def rows(names: Sequence[str] = tuple(SHAPES), runs: int = 3) -> Iterator[Row]:
    for name in names:
        got, shape = measure(name, RACERS, runs), SHAPES[name]
        ours, peer, floor = (median(run.pods_a_second for run in got[who]) for who in RACERS)
        yield at_least(
            f"{name}: {ours:.0f} pods/s, over the peer's {peer:.0f}",
            ours / peer,
            shape.against_peer,
            "×",
        )
        yield at_least(
            f"{name}: over the floor's {floor:.0f}", ours / floor, shape.against_floor, "×"
        )
        first_bind, last = median(run.first_bind_s for run in got["vcweb"]), got["vcweb"][-1]
        yield at_most(f"{name}: the first bind", first_bind, 1, "s")
        yield at_most(f"{name}: a late gang", last.late_ms, 20, "ms")
        peers_mib = median(run.mib for run in got["peer"])
        yield at_most(f"{name}: peak memory, against the peer's", last.mib, peers_mib, "MiB")
        if shape.idles:
            yield at_most(f"{name}: idle, of one core", last.idle_percent, 1, "%")


def main() -> None:
    parser = parser_for(__doc__, SHAPES)
    parser.add_argument("--runs", type=positive, default=3, help="of each racer, for the median")
    parser.add_argument("--only", choices=RACERS, help="race one alone; peer is kube-scheduler")
    options = parser.parse_args()
    for name in (options.cases or SHAPES) if options.only else ():
        measure(name, [options.only], options.runs)
    show(() if options.only else rows(options.cases or list(SHAPES), options.runs))


if __name__ == "__main__":
    main()
