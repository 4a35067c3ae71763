"""The core alone: the first session of `vcweb simulate` on large backlogs, and a session at rest.

    python -m benchmarks.core [CASE]... [--models]

Each case runs in a process of its own, so that its peak memory is its own. Named cases print
their raw figures; with none, all run three times and their medians are set against the targets,
in turn with those of release 1.
With `--models`, every pod asks for a GPU too, and each case runs with GPUs counted in total
and then by four models.
"""

import re
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from benchmarks.arguments import parser_for
from benchmarks.release import output_of, release
from benchmarks.targets import Row, at_least, at_most, show
from scheduler_core.configuration import read_policy
from scheduler_core.objects.changes import Put
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.support.builders import apart, conf, flatten, gang, node, queue, selecting, spread
from tests.support.devices import claim_gang, device, device_class, device_node, template
from vcweb.cli.simulate import first_session

ROUNDS, QUEUES, ZONE = 3, 100, "topology.kubernetes.io/zone"
MODEL = "nvidia.com/gpu.product"


class Figures(NamedTuple):
    load_s: float
    session_s: float
    mib: float
    placed: int
    after_a_finish_ms: float


def cluster(nodes: int, **limits: Any) -> Iterator[Any]:
    labels = ({ZONE: f"z{i % 5}", MODEL: f"m{i % 4}"} for i in range(nodes))
    yield [node(f"n{i}", labels=each, cpu=128, gpu=24) for i, each in enumerate(labels)]
    yield [queue(f"q{i}", **limits) for i in range(QUEUES)]


def backlog(groups: int, pods: int, shapes: int, nodes: int = 5000) -> Iterator[Any]:
    yield from cluster(nodes)
    for i in range(groups):
        shape = (i + i // QUEUES * (shapes < QUEUES)) % shapes  # each queue has them all
        wants = {"cpu": 1 + shape % 4, "memory": f"{1024 + shape}Mi"}
        yield gang(f"g{i}", pods, queue=f"q{i % QUEUES}", **wants)


def unsociable() -> Iterator[Any]:
    yield from cluster(5000)
    for i in range(200):
        rules = apart(selecting(group=f"g{i}")) | spread(selecting(ZONE, group=f"g{i}"))
        yield gang(f"g{i}", 100, queue=f"q{i % QUEUES}", spec=rules, cpu=1 + i % 4)


def at_rest() -> Iterator[Any]:
    """Each queue is at its capability, with 200 groups of ten sizes behind it."""
    yield from cluster(5000, capability={"cpu": 1000})
    for i in range(1000):
        places = [f"n{(100 * i + k) % 5000}" for k in range(100)]
        yield gang(f"r{i}", 100, minimum=1, queue=f"q{i % QUEUES}", on=places, cpu=1)
    for i in range(20_000):
        yield gang(f"g{i}", queue=f"q{i % QUEUES}", cpu=1 + i // QUEUES % 10)


def claims() -> Iterator[Any]:
    yield [device_class(), template(), *(queue(f"q{i}") for i in range(QUEUES))]
    yield [device_node(f"n{i}", [gpu(i, k) for k in range(8)]) for i in range(1000)]
    yield [claim_gang(f"g{i}", 8, queue=f"q{i % QUEUES}") for i in range(1000)]


def gpu(on: int, index: int) -> Any:
    """As NVIDIA's driver publishes one. The UUID makes each differ, so each is put to CEL."""
    return device(f"gpu-{index}", type="gpu", uuid=f"GPU-{on}-{index}", productName="NVIDIA H100")


CASES: dict[str, Callable[[], Iterator[Any]]] = {
    "gangs": partial(backlog, 1000, 100, 10),
    "singles": partial(backlog, 100_000, 1, 10),
    "distinct": partial(backlog, 20_000, 1, 20_000),
    "unsociable": unsociable,
    "claims": claims,
    "at-rest": at_rest,
    "tenth": partial(backlog, 100, 100, 10),
    "tenth-of-both": partial(backlog, 100, 100, 10, 500),
}


class Gain(NamedTuple):
    """How many times as fast as the release one of a case's figures is to be."""

    field: str
    times: float


AGAINST_RELEASE = {
    "gangs": Gain("load_s", 2),
    "singles": Gain("session_s", 2.5),
    "distinct": Gain("session_s", 2.5),
    "unsociable": Gain("session_s", 3),
}


def _measure(file: str, finishes: int, label: str) -> Figures:
    configuration = conf(proportion={"arguments": {"gpu-model-label": label}})
    simulation, _, timing = first_session([file], read_policy(configuration))
    scheduler, now = simulation.scheduler, simulation.cluster.now
    placed, spans = (
        sum(pod.assumed or bool(pod.pipelined) for pod in scheduler.state.pods.values()),
        [],
    )
    for number in range(finishes):
        done = replace(scheduler.state.pods[f"default/r{number}-w-0"], phase="Succeeded")
        while scheduler.run(now):
            pass
        began = time.perf_counter()
        scheduler.apply([Put(Kind.POD, done)], now)
        assert scheduler.run(now), "the freed room starts a group"
        spans.append(time.perf_counter() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Figures(
        timing["load_s"],
        timing["first_session_s"],
        peak,
        placed,
        1000 * statistics.median(spans or [0]),
    )


def _write(name: str, file: Path, with_gpus: bool) -> None:
    items = list(flatten(CASES[name]()))
    for item in items if with_gpus else ():
        if item["kind"] == "Pod":
            item["spec"]["containers"][0]["resources"]["limits"][GPU] = "1"
        elif item["kind"] == "PodGroup":
            item["spec"]["minResources"][GPU] = str(item["spec"]["minMember"])
    file.write_bytes(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items}))


def measure(name: str, label: str | None = None) -> Figures:
    """With a `label`, even an empty one, pods ask for GPUs. It is the one that gives the model."""
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        fresh.submit(
            _write, name, file := Path(folder) / "objects.json", label is not None
        ).result()
        figures = fresh.submit(_measure, str(file), 21 * (name == "at-rest"), label or "").result()
    print(
        f"{name} by model" if label else name,
        *(f"{k}={v:.6g}" for k, v in figures._asdict().items() if v),
        file=sys.stderr,
        flush=True,
    )
    return figures


def _one_round(source: Path) -> tuple[dict[str, Figures], dict[str, float]]:
    """Each case once. For some, also how many times as fast as the release it is."""
    figures, ratios = {}, {}
    for name in CASES:
        figures[name] = measure(name)
        if name in AGAINST_RELEASE:
            field = AGAINST_RELEASE[name].field
            then = re.findall(rf"{field}=([0-9.]+)", output_of(source, "benchmarks.core", name))
            ratios[name] = float(then[0]) / getattr(figures[name], field)
    return figures, ratios


def rows() -> Iterator[Row]:
    # Round by round, so that a slow spell of the machine spoils only one run of a case.
    with release() as source:
        rounds, ratios = zip(*(_one_round(source) for _ in range(ROUNDS)), strict=True)
    got = {
        name: Figures(*map(statistics.median, zip(*(each[name] for each in rounds), strict=True)))
        for name in CASES
    }
    for name, (field, times) in AGAINST_RELEASE.items():
        what = f"Times as fast as the release: {'loading' if field == 'load_s' else name}"
        yield at_least(what, statistics.median(each[name] for each in ratios), times, "×")
    for name, what, pods, target in (
        ("gangs", "1,000 gangs of 100", 100_000, 1.5),
        ("singles", "100,000 groups of one", 100_000, 5),
        ("distinct", "20,000 groups, each of its own shape", 20_000, 3),
        ("unsociable", "200 gangs with anti-affinity and spread", 20_000, 5),
        ("claims", "1,000 gangs of 8, each pod with a claim", 8000, 5),
    ):
        assert got[name].placed == pods, f"{name} placed {got[name].placed}"
        yield at_most(f"First session: {what}", got[name].session_s, target, "s")
    yield at_most("Loading 100,000 pods", got["gangs"].load_s, 4, "s")
    yield at_most("The session after one pod finishes", got["at-rest"].after_a_finish_ms, 20, "ms")
    for name, what, most in (("tenth", "pods", 12), ("tenth-of-both", "pods and nodes", 20)):
        whole, tenth = got["gangs"], got[name]
        yield at_most(f"Ten times the {what}: time", whole.session_s / tenth.session_s, most, "×")
        yield at_most(f"Ten times the {what}: memory", whole.mib / tenth.mib, most, "×")


def rows_by_model(cases: list[str]) -> Iterator[Row]:
    for name in cases:
        rounds = [(measure(name, ""), measure(name, MODEL)) for _ in range(ROUNDS)]
        assert all(total.placed == by_model.placed for total, by_model in rounds)
        ratio = statistics.median(
            by_model.session_s / total.session_s for total, by_model in rounds
        )
        yield at_most(f"Four GPU models against none: {name}", ratio, 1.5, "×")


if __name__ == "__main__":
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--models", action="store_true")
    options = parser.parse_args()
    if options.models:
        show(rows_by_model(options.cases or ["gangs", "singles", "distinct", "unsociable"]))
    else:
        for case in options.cases:
            measure(case)
        show(() if options.cases else rows())
