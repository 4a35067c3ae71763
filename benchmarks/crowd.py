"""vcweb on a crowded, real kube-apiserver.

    python -m benchmarks.crowd [busy] [large]

busy:  20,000 groups wait behind their caps, pods finish, Jobs arrive, and ten dashboards refresh.
large: it serves 100,000 pods.
"""

import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from statistics import median
from typing import Any

import urllib3

from benchmarks.arguments import parser_for
from benchmarks.targets import Row, at_most, show
from benchmarks.track import Track, peak_mib, track, wait_until
from benchmarks.wire import PODS
from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, job, nodes, queue, task
from vcweb.cluster.kubernetes.connection import path_of

QUEUES, WAITING, CAP, LATE_GANGS = 100, 20_000, 10, 30
FINISHES_A_SECOND, JOBS_A_SECOND, REFRESH_S = 5, 2, 2
PAGES = (
    "/",
    "/",
    "/",
    "/capacity/",
    "/jobs/",
    "/pod-groups/",
    "/nodes/",
    *(f"/queues/q{i}/" for i in range(3)),
)


def signed_in(server: Any) -> dict[str, str]:
    form = server.request("GET", "/login/")
    csrf = re.findall(r"vcweb_csrf=(\w+)", form.headers["Set-Cookie"])[0]
    fields = {"username": "admin", "password": server.password, "csrfmiddlewaretoken": csrf}
    headers = {"Cookie": f"vcweb_csrf={csrf}"}
    reply = urllib3.request(
        "POST", f"{server.url}/login/", fields=fields, headers=headers, redirect=False
    )
    return {"Cookie": re.findall(r"vcweb_session=\w+", reply.headers["Set-Cookie"])[0]}


@contextmanager
def repeating(chores: list[tuple[float, Callable[[int], object]]]) -> Iterator[None]:
    stopping = threading.Event()

    def repeat(period: float, chore: Callable[[int], object]) -> None:
        began = time.monotonic() + random.uniform(0, period)
        for turn in count():
            if stopping.wait(max(began + turn * period - time.monotonic(), 0)):
                return
            chore(turn)

    with ThreadPoolExecutor(len(chores)) as pool:
        running = [pool.submit(repeat, *each) for each in chores]
        try:
            yield
        finally:
            stopping.set()
    for each in running:
        each.result()


def chores(at: Track, server: Any) -> list[tuple[float, Callable[[int], object]]]:
    cookie, finished = signed_in(server), set[str]()

    def finish(_: int) -> None:
        name = next(n for n in list(at.bound) if n not in finished and not n.startswith("late"))
        finished.add(name)
        at.client.call("PATCH", f"{PODS}/{name}/status", {"status": {"phase": "Succeeded"}})

    def submit(turn: int) -> None:
        at.create(job(f"job{turn}", task("w", 2, cpu=1), queue="open"))

    def watcher(path: str) -> Callable[[int], object]:
        def refresh(_: int) -> None:
            assert server.request("GET", path, headers=cookie).status == 200

        return refresh

    viewers: list[Any] = [(REFRESH_S, watcher(path)) for path in PAGES]
    return [(1 / FINISHES_A_SECOND, finish), (1 / JOBS_A_SECOND, submit), *viewers]


def busy() -> Iterator[Row]:
    with track() as at:
        at.create(
            nodes(1000),
            queue("open"),
            [queue(f"q{i}", capability={"cpu": CAP}) for i in range(QUEUES)],
        )
        at.create(
            [gang(f"g{i}", queue=f"q{i % QUEUES}", cpu=1) for i in range(WAITING + CAP * QUEUES)]
        )
        at.watch_binds()
        with at.running("vcweb") as server:
            wait_until(lambda: len(at.bound) == CAP * QUEUES and server.answers("/readyz"), 1)
            at.wait_for_quiet()
            latencies, lags = [], []
            with repeating(chores(at, server)):
                time.sleep(5)
                for i in range(LATE_GANGS):
                    latencies.append(at.late_gang_s(gang(f"late{i}", 8, queue="open", cpu=1)))
                    bound, path = time.monotonic(), path_of(Kind.POD_GROUP, f"default/late{i}")
                    wait_until(
                        lambda p=path: (
                            at.client.call("GET", p).get("status", {}).get("phase") == "Running"
                        ),
                        0.05,
                    )
                    lags.append(time.monotonic() - bound)
                    time.sleep(random.uniform(0.2, 1.2))
    yield at_most("Under churn: a late gang, at the median", 1000 * median(latencies), 100, "ms")
    yield at_most("Under churn: its status lags, at the worst", max(lags), 5, "s")


def large() -> Iterator[Row]:
    with track() as at:
        at.create(nodes(5000))
        for first in range(0, 1000, 100):
            places = ([f"n{(100 * i + k) % 5000 + 1}" for k in range(100)] for i in count(first))
            at.create([gang(f"g{first + i}", 100, on=next(places), cpu=1) for i in range(100)])
        with at.running("vcweb") as server:
            wait_until(lambda: server.answers("/readyz"), 1)
            at.wait_for_quiet()
            yield at_most(
                "Serving 100,000 pods: peak memory", peak_mib(server.child.pid), 500, "MiB"
            )


def rows() -> Iterator[Row]:
    yield from busy()
    yield from large()


if __name__ == "__main__":
    cases = {"busy": busy, "large": large}
    for case in parser_for(__doc__, cases).parse_args().cases or cases:
        show(cases[case]())
