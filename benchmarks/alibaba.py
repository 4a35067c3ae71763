"""Packs Alibaba's 2023 GPU trace with `vcweb simulate`, and checks the result from the CSVs alone.

    python -m benchmarks.alibaba FOLDER [--manifests FILE]

FOLDER holds openb_node_list_all_node.csv and openb_pod_list_default.csv, from
github.com/alibaba/clusterdata (cluster-trace-gpu-v2023; Weng et al., USENIX ATC '23).
Every pod is submitted at once, in a group of its own, and a share of a GPU counts as a whole one.
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

from benchmarks.arguments import existing, parser_for
from scheduler_core.configuration import DEFAULT_CONFIGURATION
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import GROUP_KEY, SCHEDULER_NAME
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import Json

Sizes = dict[str, NDArray[np.int64]]  # millicores, MiB, GPUs and pod slots, by name

PODS_A_NODE = 110
BINPACK_GPUS = {"binpack.weight": 10, "binpack.resources": GPU, f"binpack.resources.{GPU}": 10}


def read_sizes(file: Path, name: str, gpus: str, slots: int) -> Sizes:
    with file.open(newline="", encoding="utf-8-sig") as stream:
        return {
            row[name]: np.array([*(int(row[c]) for c in ("cpu_milli", "memory_mib", gpus)), slots])
            for row in csv.DictReader(stream)
        }


def quantities(size: NDArray[np.int64]) -> Json:
    return {"cpu": f"{size[0]}m", "memory": f"{size[1]}Mi", GPU: str(size[2])}


def manifests(nodes: Sizes, pods: Sizes) -> Iterator[Json]:
    for name, size in nodes.items():
        allocatable = quantities(size) | {"pods": str(size[3])}
        yield Kind.NODE.document(name, status={"allocatable": allocatable})
    for name, size in pods.items():
        key = f"default/{name}"
        # No minResources, so that packing is measured and not admission.
        yield Kind.POD_GROUP.document(key, spec={"minMember": 1})
        container = {"name": "main", "image": "none", "resources": {"limits": quantities(size)}}
        yield Kind.POD.document(
            key,
            metadata={"annotations": {GROUP_KEY: name}},
            spec={"schedulerName": SCHEDULER_NAME, "containers": [container]},
        )


def configuration(binpack: Json) -> str:
    document = yaml.safe_load(DEFAULT_CONFIGURATION)
    document["tiers"][-1]["plugins"][-1] = {"name": "binpack", "arguments": binpack}
    return yaml.safe_dump(document)


def judge(result: Json, nodes: Sizes, pods: Sizes) -> Json:
    row_of = {name: row for row, name in enumerate(nodes)}
    whole = np.array(list(nodes.values()))
    free, waiting = whole.copy(), []
    for name, size in pods.items():
        if node := result["pods"][f"default/{name}"]:
            free[row_of[node]] -= size
        else:
            waiting.append(size)
    held = {node for group in result["pod_groups"].values() for node in group["held_room"]}
    open_room = np.delete(free, [row_of[node] for node in held], axis=0)
    return {
        "placed": len(pods) - len(waiting),
        "waiting": len(waiting),
        "gpus_allocated_percent": round(100 * (1 - free[:, 2].sum() / whole[:, 2].sum()), 1),
        "overfull_nodes": int((free < 0).any(axis=1).sum()),
        "waiting_pods_that_fit": sum(bool((open_room >= s).all(axis=1).any()) for s in waiting),
        "held_nodes": len(held),
    }


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=existing)
    parser.add_argument("--manifests", type=Path, help="keep the converted objects in this file")
    options = parser.parse_args()
    nodes = read_sizes(options.folder / "openb_node_list_all_node.csv", "sn", "gpu", PODS_A_NODE)
    pods = read_sizes(options.folder / "openb_pod_list_default.csv", "name", "num_gpu", 1)
    faults = 0
    with tempfile.TemporaryDirectory() as scratch:
        objects, conf = options.manifests or Path(scratch, "trace.json"), Path(scratch, "conf.yaml")
        items = list(manifests(nodes, pods))
        objects.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        for name, binpack in {"default": {}, "binpack on GPUs": BINPACK_GPUS}.items():
            conf.write_text(configuration(binpack))
            command = ["simulate", "-f", str(objects), "--scheduler-conf", str(conf), "-o", "json"]
            began = time.perf_counter()
            output = subprocess.check_output([sys.executable, "-m", "vcweb", *command])
            seconds, result = time.perf_counter() - began, json.loads(output)
            verdict = judge(result, nodes, pods)
            times = {k: round(s, 2) for k, s in (result["timing"] | {"total_s": seconds}).items()}
            print(json.dumps({"configuration": name, **verdict, **times}))
            faults += verdict["overfull_nodes"] + verdict["waiting_pods_that_fit"]
    return 1 if faults else 0


if __name__ == "__main__":
    raise SystemExit(main())
