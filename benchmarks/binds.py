"""What one bind costs this process through libcurl, and through the client's own urllib3.

    python -m benchmarks.binds

It needs `make tools`. Both send vcweb's own request to a real kube-apiserver, on 16 threads.
"""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any
from unittest.mock import patch

from kubernetes.client.rest import RESTClientObject

from benchmarks.arguments import parser_for
from benchmarks.targets import Row, at_most, show
from benchmarks.track import Track, track
from benchmarks.wire import PODS
from tests.support.builders import pod
from vcweb.cluster.kubernetes import connection
from vcweb.cluster.kubernetes.adapter import Kubernetes
from vcweb.cluster.kubernetes.writing import Reply, Writer

BINDS, ROUNDS, THREADS = 1500, 3, 16


class Urllib3Writer:
    """`Writer`, over the pool that the kubernetes client makes."""

    def __init__(self, settings: Any, connect_s: int) -> None:
        self._pool, self._host = RESTClientObject(settings).pool_manager, settings.host

    def send(self, method: str, path: str, body: bytes, lines: list[bytes], seconds: int) -> Reply:
        headers = dict(line.decode().split(": ", 1) for line in lines)
        reply = self._pool.urlopen(
            method, self._host + path, body=body, headers=headers, timeout=seconds, redirect=False
        )
        return Reply(reply.status, reply.data, 0)


def microseconds(at: Track, writer: type, prefix: str) -> float:
    """This process's CPU time for each bind."""
    at.create([pod(f"{prefix}-{i}", labels={"round": prefix}, cpu=1) for i in range(BINDS)])
    listed = at.client.call("GET", f"{PODS}?labelSelector=round%3D{prefix}")["items"]
    pods = [(f"default/{p['metadata']['name']}", p["metadata"]["uid"]) for p in listed]
    with patch.object(connection, "Writer", writer), ThreadPoolExecutor(THREADS) as senders:
        cluster = Kubernetes(connection.Connection(at.kubeconfig))

        def bind_some(first: int) -> None:
            for key, uid in pods[first::THREADS]:
                cluster.bind(key, uid, "node")

        began, cpu = time.monotonic(), time.process_time()
        list(senders.map(bind_some, range(THREADS)))
        cost, rate = 1e6 * (time.process_time() - cpu) / BINDS, BINDS / (time.monotonic() - began)
    print(f"{writer.__name__}: {cost:.0f} µs a bind, {rate:.0f} binds a second", file=sys.stderr)
    return cost


def rows() -> Iterator[Row]:
    with track() as at:
        rounds = [
            (microseconds(at, Writer, f"a{i}"), microseconds(at, Urllib3Writer, f"b{i}"))
            for i in range(ROUNDS)
        ]
    libcurl, urllib3 = map(median, zip(*rounds, strict=True))
    what = f"A bind: {libcurl:.0f} µs by libcurl, over urllib3's {urllib3:.0f}"
    yield at_most(what, libcurl / urllib3, 0.5, "×")


if __name__ == "__main__":
    parser_for(__doc__).parse_args()
    show(rows())
