"""Replays Microsoft's Philly trace under the policies that docs/replay.md compares.

    python -m benchmarks.philly jobs.csv [--only NAME]... [--at-once 1]

Each is a run of `vcweb replay`. Times compare only with `--at-once 1`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from benchmarks.arguments import existing, parser_for, positive
from benchmarks.release import output_of, release
from benchmarks.targets import Row, at_least, at_most
from scheduler_core.configuration import DEFAULT_CONFIGURATION, RECOMMENDED_CONFIGURATION
from tests.support.builders import nodes, queue
from tests.support.processes import REPOSITORY

COLUMNS = "submit=timestamp,duration=duration,gpus=num_gpus"
LARGE = 16
HEADER = "policy          finished  GPU-hours  mean h  longest h  large h  mean of 8  seconds   MiB"


class Case(NamedTuple):
    conf: bytes = RECOMMENDED_CONFIGURATION
    allocate: dict[str, Any] | None = None
    proportion: dict[str, str] | None = None
    flags: tuple[str, ...] = ()
    fifo: bool = False
    nodes: int = 80
    node_gpus: int = 8


NEVER = None  # takes the argument out
CASES = {
    "fifo-one-pool": Case(DEFAULT_CONFIGURATION, fifo=True, nodes=1, node_gpus=640),
    "fifo": Case(fifo=True),
    "default": Case(DEFAULT_CONFIGURATION),
    "fair-share": Case(),
    **{f"{n}-nodes": Case(nodes=n) for n in (72, 96)},
    "no-gathering": Case(allocate={"gather": False}),
    "no-multi": Case(allocate={"gather-multi-node-after": NEVER}),
    "multi-6h": Case(allocate={"gather-multi-node-after": "6h"}),
    **{f"own-{wait}": Case(allocate={"gather-after": wait}) for wait in ("12h", "84h")},
    "all-never": Case(allocate={"gather-against-all-after": NEVER}),
    "all-48h": Case(allocate={"gather-against-all-after": "48h"}),
    "exact": Case(flags=("--estimates", "1")),
    "half-life": Case(proportion={"usage-half-life": "168h"}),
}


def files_for(case: Case, folder: Path) -> list[Any]:
    conf = yaml.safe_load(case.conf)
    if case.allocate:
        (allocate,) = conf["configurations"]
        arguments = allocate["arguments"] | case.allocate
        allocate["arguments"] = {name: v for name, v in arguments.items() if v is not NEVER}
    for plugin in (each for tier in conf["tiers"] for each in tier["plugins"]):
        if case.proportion and plugin["name"] == "proportion":
            plugin["arguments"] |= case.proportion
    objects = nodes(case.nodes, gpu=case.node_gpus, pods=1000)
    objects += [queue("default", dequeueStrategy="fifo")] * case.fifo
    (folder / "conf").write_text(yaml.safe_dump(conf))
    (folder / "cluster.yaml").write_text(yaml.safe_dump_all(objects))
    return ["-f", folder / "cluster.yaml", "--scheduler-conf", folder / "conf"]


def measure(trace: Path, name: str) -> str:
    case = CASES[name]
    columns = COLUMNS + ",queue=cluster" * (not case.fifo)
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile("w+") as errors,
    ):
        argv = [sys.executable, "-m", "vcweb", "replay", trace, "--columns", columns, "-o", "json"]
        argv += [*files_for(case, Path(folder)), *case.flags]
        began = time.monotonic()
        child = subprocess.Popen(list(map(str, argv)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(f"{name}: {errors.read()}")
        output.seek(0)
        result, seconds = json.load(output), time.monotonic() - began
    sizes = {int(size): each for size, each in result["by_size"].items()}
    large = [each["wait_s"]["max"] for size, each in sizes.items() if size >= LARGE]
    one_node = sizes[8]["wait_s"]["mean"]
    mean, longest = (result["wait_s"][each] / 3600 for each in ("mean", "max"))
    figures = f"{result['finished']:9} {result['gpu_hours']:10.0f} {mean:7.2f} {longest:10.1f}"
    figures += f" {max(large) / 3600:8.1f} {one_node / 3600:10.1f}"
    return f"{name:14} {figures} {seconds:8.0f} {usage.ru_maxrss / 1024:5.0f}"


def rows(trace: Path) -> Iterator[Row]:
    """One run of the recommended configuration, and one of the release's under its own."""
    with release() as source:
        now, then = (
            output_of(each, "benchmarks.philly", trace.absolute(), "--only", "fair-share").split()
            for each in (REPOSITORY, source)
        )
    seconds, mib = map(float, now[-2:])
    yield at_most("The Philly replay", seconds, 120, "s")
    yield at_most("The Philly replay: peak memory", mib, 1024, "MiB")
    yield at_least("Times as fast as the release: that replay", float(then[-2]) / seconds, 2, "×")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("trace", type=existing)
    parser.add_argument("--only", action="append", choices=CASES)
    parser.add_argument("--at-once", type=positive, default=1)
    options = parser.parse_args()
    print(HEADER)
    with ThreadPoolExecutor(options.at_once) as pool:
        for line in pool.map(partial(measure, options.trace), options.only or CASES):
            print(line, flush=True)


if __name__ == "__main__":
    main()
