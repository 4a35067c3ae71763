"""The engine with its recorder; and everything in one process, for `demo` and `serve`."""

import logging.config
import shutil
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import django
from django.conf import settings

from scheduler_core.errors import InputError
from vcweb.cli.inputs import note
from vcweb.cli.listener import address_of, serve_pages
from vcweb.cluster import Cluster, connected
from vcweb.config.collector import collect_rarely
from vcweb.config.data_folder import DataFolder
from vcweb.engine.engine import Engine
from vcweb.engine.lease import IDENTITY
from vcweb.engine.reloading import Configuration
from vcweb.engine.scheduling import scheduling
from vcweb.engine.surveyor import Surveyor
from vcweb.mirror.report_buffer import ReportBuffer

# Django and the first recording take seconds of the interpreter, and pods wait for the binds.
_HEAD_START_S = 10.0
# A sender gives the interpreter up several times in each request, and by default waits 5 ms for it.
_SWITCH_S = 0.001


@contextmanager
def leading(
    cluster: Cluster,
    configuration: Configuration,
    mode: str,
    lease_namespace: str | None,
    head_start_s: float,
) -> Iterator[tuple[Engine, Callable[[], None]]]:
    """Gives the engine, and the way to start recording. Scheduling starts before Django does."""
    logging.config.dictConfig(settings.LOGGING)
    sys.setswitchinterval(_SWITCH_S)
    collect_rarely()
    reports, surveyor = ReportBuffer(), Surveyor(cluster, scheduling=mode != "observe")
    # In this order, so that a slow database delays no standby.
    with (
        ExitStack() as last,
        scheduling(
            cluster,
            lambda: configuration.policy,
            lease_namespace,
            lambda report: reports.offer(surveyor.complete(report)),
            observing=mode == "observe",
            head_start_s=head_start_s,
        ) as engine,
        configuration.polling(),
    ):
        last.enter_context(surveyor.surveying())
        django.setup()
        from vcweb.mirror.recorder import Recorder

        recorder = Recorder(cluster, mode, IDENTITY, reports)
        recorder.source = engine
        last.callback(recorder.stop)
        yield engine, recorder.start


def serve(
    listener: socket.socket,
    cluster: Cluster,
    configuration: Configuration,
    mode: str,
    volcano_metrics: str | None = None,
) -> None:
    """Until SIGTERM or Ctrl-C."""
    for warning in configuration.policy.warnings:
        note(warning)
    lease = None if mode == "observe" else settings.LEASE_NAMESPACE
    head_start = _HEAD_START_S if lease else 0.0
    # Scheduling needs no database, so it starts before that is prepared.
    with (
        connected(cluster),
        leading(cluster, configuration, mode, lease, head_start) as (engine, record),
    ):
        from vcweb.http.health import checking
        from vcweb.tasks.housekeeping import housekeeping

        password = _prepare_database()
        record()
        with (
            housekeeping(volcano_metrics, lambda: engine.leads),
            checking({"sessions": lambda: engine.fault}, vital=True),
        ):
            _greet(listener, password)
            serve_pages(listener)


def _prepare_database() -> str | None:
    from django.core.management import call_command
    from django.db import DatabaseError

    from vcweb.accounts.credentials import create_first_user
    from vcweb.mirror.models import ClusterStatus

    try:
        call_command("migrate", verbosity=0, skip_checks=True)
        ClusterStatus.objects.update(from_this_run=False)
        return create_first_user()
    except DatabaseError as error:
        database = DataFolder.configured().database
        raise InputError(f"cannot use {database}: {error}; give another --data-dir") from None


def _greet(listener: socket.socket, password: str | None) -> None:
    print(f"vcweb is at {address_of(listener)}")
    command = "vcweb" if shutil.which("vcweb") else f"{sys.executable} -m vcweb"
    if password:
        print(f"Sign in as admin with the password {password} (shown only this once)")
    print(
        f"For an API token: {command} token admin --data-dir {DataFolder.configured().path}",
        flush=True,
    )
