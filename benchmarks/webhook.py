"""How long the webhook takes to answer for a Job of 100 tasks, over TLS, as a real process.

python -m benchmarks.webhook
"""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.arguments import parser_for
from benchmarks.targets import Row, at_most, show
from tests.support.builders import job, queue, task
from tests.support.control_plane import control_plane
from tests.support.webhook import WebhookServer, review_of

REQUESTS, TASKS, QUEUES = 300, 100, 200


def rows() -> Iterator[Row]:
    tasks = [task(f"t{i}", 2, gpu=1, cpu=1 + i, memory=f"{1 + i}Gi") for i in range(TASKS)]
    body = msgspec.json.encode(review_of(job("large", *tasks, queue="q0")))
    with tempfile.TemporaryDirectory() as folder, control_plane(Path(folder)) as plane:
        plane.install()
        plane.add([queue(f"q{i}") for i in range(QUEUES)])
        with WebhookServer(Path(folder)).running(
            plane.kubeconfig("admin"), "--set-owner"
        ) as server:
            for path in ("/mutate", "/validate"):
                spans = []
                for _ in range(REQUESTS):
                    began = time.perf_counter()
                    reply = server.request("POST", path, body=body)
                    spans.append(1000 * (time.perf_counter() - began))
                    assert reply.json()["response"]["allowed"]
                slowest = statistics.quantiles(spans, n=100)[-1]
                yield at_most(f"The webhook's {path}, 99th percentile", slowest, 50, "ms")


if __name__ == "__main__":
    parser_for(__doc__).parse_args()
    show(rows())
