"""`vcweb worker`: it schedules or observes while it holds the Lease, and stands by otherwise."""

import logging
import signal
import threading
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

import django
from django.conf import settings

from vcweb.cli.database import require_shared_stores
from vcweb.cli.joining import WorkerSetup
from vcweb.cli.listener import exit_on_sigterm, listening, web_server
from vcweb.cli.server import leading
from vcweb.engine.engine import Engine

log = logging.getLogger(__name__)

_HEAD_START_S = 2.0  # short, since its probes are answered only afterwards


def run(options: Namespace) -> None:
    require_shared_stores()
    joining = WorkerSetup(options)
    exit_on_sigterm()
    with ExitStack() as stack:
        port = options.health_port
        listener = stack.enter_context(listening(options.host, port)) if port else None
        cluster, configuration = joining.join()
        django.setup()
        from vcweb.engine import relay  # noqa: F401  (so that Celery knows its task)
        from vcweb.tasks.housekeeping import housekeeping

        for warning in configuration.policy.warnings:
            log.warning("%s", warning)
        mode = "schedule" if options.schedule else "observe"
        engine, record = stack.enter_context(
            leading(cluster, configuration, mode, settings.LEASE_NAMESPACE, _HEAD_START_S)
        )
        record()
        metrics = None if options.schedule else options.volcano_metrics
        stack.enter_context(housekeeping(metrics, lambda: engine.leads))
        if listener:
            server = web_server(partial(_health, engine), listener)
            threading.Thread(target=server.run, name="health", daemon=True).start()
        signal.pause()


def _health(engine: Engine, request: WSGIEnvironment, begin: StartResponse) -> Iterable[bytes]:
    from django.db import connection

    from vcweb.engine.relay import redis_fault
    from vcweb.http.health import database_fault, verdict

    faults = {"sessions": engine.fault}
    if (path := request["PATH_INFO"]) == "/readyz":
        faults["cluster"] = "a watch is out of contact" * (not engine.sees_the_cluster)
        faults |= {"database": database_fault(), "redis": redis_fault()}
        connection.close()
    text, status = verdict(faults) if path in ("/healthz", "/readyz") else ("", 404)
    begin(f"{status} {HTTPStatus(status).phrase}", [("Content-Type", "text/plain")])
    return [f"{text}role: {'leader' if engine.leads else 'standby'}\n".encode()]
