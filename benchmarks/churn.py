"""Memory and the database's size while Jobs come and go, with a web process and two workers.

    python -m benchmarks.churn [--minutes 20] [--jobs-a-second 3]

It needs `make tools`. Timelines are kept for five minutes in place of 30 days, and pruned each
minute, so that the run outlasts them.
"""

import re
import sys
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import Any

from benchmarks.arguments import parser_for
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import key_of
from tests.support.builders import job, nodes, queue, task
from tests.support.control_plane import control_plane
from tests.support.installation import Installation
from tests.support.stores import postgresql, redis_server

QUEUES, LIFE_S, ROW_EVERY_S = 10, 60, 120
_FORGETFUL = """
import django, os, sys
os.environ["DJANGO_SETTINGS_MODULE"] = "vcweb.settings"
django.setup()
from vcweb import cli
from vcweb.tasks import housekeeping
housekeeping.upkeep.TIMELINES_KEPT_S, housekeeping.PRUNE_EVERY_S = 300, 60
sys.exit(cli.main())
"""
_TABLES = ("podgroup", "stint", "run", "moment", "sample", "usage")


def resident_mib(server: Any) -> str:
    status = Path(f"/proc/{server.child.pid}/status").read_text()
    return f"{int(re.findall(r'VmRSS:.*?([0-9]+)', status)[0]) / 1024:.0f}"


def row(install: Any, servers: list[Any]) -> list[object]:
    rows = [install.sql(f"SELECT count(*) FROM mirror_{table}")[0][0] for table in _TABLES]
    size = install.sql("SELECT pg_database_size(current_database())")[0][0] / 2**20
    return [*map(resident_mib, servers), f"{size:.1f}", *rows, install.redis.client.dbsize()]


def churn(install: Any, minutes: int, rate: int) -> None:
    plane, command = install.plane, [sys.executable, "-c", _FORGETFUL]
    plane.add(nodes(rate * LIFE_S // 4, gpu=8), [queue(f"q{i}") for i in range(QUEUES)])
    servers = [*install.pair("--schedule", direct=True, command=command), install.web()]
    token, began = install.command("token", "admin").stdout.strip(), time.monotonic()
    living: deque[list[str]] = deque()
    print("minute leader standby web database", *_TABLES, "redis-keys")
    for second in range(minutes * 60 + 1):
        time.sleep(max(began + second - time.monotonic(), 0))
        names = [f"j{second}-{i}" for i in range(rate)]
        size, where = 1 + second % 4, f"q{second % QUEUES}"
        plane.add([job(name, task("w", size, gpu=1), queue=where) for name in names])
        living.append(names)
        for name in living.popleft() if len(living) > LIFE_S else ():
            document = plane.store.get(Kind.JOB, f"default/{name}")
            plane.store.delete(Kind.JOB, key_of(document), document["metadata"]["uid"])
        if second % 5 == 4:
            plane.tend_pods()
            asked = f"fit/?queue={where}&pods=2&gpus=1" if second % 30 == 29 else "pod-groups/"
            if (reply := servers[-1].request("GET", f"/api/v1/{asked}", token)).status != 200:
                raise SystemExit(f"{asked} answered {reply.status}")
        if second and second % ROW_EVERY_S == 0:
            print(round((time.monotonic() - began) / 60), *row(install, servers), flush=True)
    print("ledger repairs:", install.sql("SELECT ledger_repairs FROM mirror_clusterstatus")[0][0])
    install.check_logs()


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--jobs-a-second", type=int, default=3)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        control_plane(Path(folder)) as plane,
        plane.controllers("garbagecollector"),
        postgresql() as database,
        redis_server(Path(folder)) as redis,
        Installation(Path(folder), plane, database, redis) as install,
    ):
        plane.deploy("schedule")
        install.migrate()
        churn(install, options.minutes, options.jobs_a_second)


if __name__ == "__main__":
    main()
