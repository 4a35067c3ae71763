"""Times Jobs on a real kube-apiserver, from the first submitted to the last pod bound.

    python -m benchmarks.jobs [--jobs 500] [--pods 4]

It needs etcd and kube-apiserver on PATH (`make tools`). No kubelet runs, so pods stay Pending.
"""

import json
import re
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.arguments import parser_for
from scheduler_core.objects.changes import Change, Put
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import Pod
from tests.support.builders import job, nodes, task
from tests.support.control_plane import control_plane
from tests.support.processes import server
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.cluster.kubernetes.watch import Reflector

_REQUESTS = re.compile(r"^apiserver_request_total\{(.*)\} (\S+)$", re.MULTILINE)
_PATIENCE_S = 300


def writes(connection: Connection) -> Counter[str]:
    """Write requests so far, refused ones included, as the API server counts them. Leases aside."""
    counts: Counter[str] = Counter()
    for listed, value in _REQUESTS.findall(connection.call("GET", "/metrics").decode()):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', listed))
        if labels["verb"] in ("POST", "PUT", "PATCH", "DELETE") and labels["resource"] != "leases":
            name = f"{labels['verb']} {labels['resource']}/{labels['subresource']}".rstrip("/")
            counts[name] += int(float(value))
    return counts


def writes_once_quiet(connection: Connection) -> Counter[str]:
    before, now = Counter[str](), writes(connection)
    while now != before:
        time.sleep(3)
        before, now = now, writes(connection)
    return now


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--pods", type=int, default=4)
    options = parser.parse_args()
    bound: set[str] = set()
    all_bound = threading.Event()

    def see(change: Change) -> None:
        if isinstance(change, Put) and isinstance(change.record, Pod) and change.record.node:
            bound.add(change.record.key)
            if len(bound) == options.jobs * options.pods:
                all_bound.set()

    with tempfile.TemporaryDirectory() as folder, control_plane(Path(folder)) as plane:
        plane.install()
        plane.add(nodes(options.jobs * options.pods // 20 + 1))
        follower = Reflector(plane.connection, Kind.POD, see)
        threading.Thread(target=follower.run, daemon=True).start()
        flags = ["--kubeconfig", plane.kubeconfig("scheduler"), "--data-dir", Path(folder, "data")]
        jobs = [
            job(f"j{i}", task("w", options.pods, cpu=1, memory="1Gi")) for i in range(options.jobs)
        ]
        with server(Path(folder), "serve", "--schedule", *flags), ThreadPoolExecutor(8) as pool:
            before, began = writes_once_quiet(plane.connection), time.monotonic()
            list(pool.map(plane.add, jobs))
            if not all_bound.wait(_PATIENCE_S):
                raise SystemExit(f"only {len(bound)} pods were bound in {_PATIENCE_S} s")
            seconds = time.monotonic() - began
            ours = (
                writes_once_quiet(plane.connection) - before - Counter({"POST jobs": options.jobs})
            )
        follower.stop()
    result = {
        "jobs": options.jobs,
        "seconds": round(seconds, 1),
        "jobs_per_s": round(options.jobs / seconds, 1),
        "writes_per_job": round(ours.total() / options.jobs, 1),
        "of_which": {name: round(n / options.jobs, 2) for name, n in ours.most_common()},
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
