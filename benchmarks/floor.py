"""The API server's own limit: binds every pod round-robin, and decides and records nothing.

python -m benchmarks.floor KUBECONFIG
"""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.arguments import existing, parser_for
from benchmarks.wire import PODS, Client

UNBOUND = f"{PODS}?fieldSelector=spec.nodeName%3D"


def main(kubeconfig: Path) -> None:
    client, pool = Client(kubeconfig), ThreadPoolExecutor(16)
    listed = json.load(client.names("/api/v1/nodes"))["items"]
    nodes = itertools.cycle([each["metadata"]["name"] for each in listed])

    def bind(pod: Any) -> None:
        meta = {key: pod["metadata"][key] for key in ("name", "uid")}
        binding = {"metadata": meta, "target": {"name": next(nodes)}}
        pool.submit(client.call, "POST", f"{PODS}/{meta['name']}/binding", binding)

    backlog = json.load(client.names(UNBOUND))
    for pod in backlog["items"]:
        bind(pod)
    for pod in client.arrivals(UNBOUND, backlog["metadata"]["resourceVersion"]):
        bind(pod)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("kubeconfig", type=existing)
    main(parser.parse_args().kubeconfig)
