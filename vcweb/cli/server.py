"""The engine with its recorder; and everything in one process, for `demo` and `serve`."""

import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import django
from django.conf import settings

from scheduler_core.errors import InputError
from vcweb.cli.inputs import note
from vcweb.cli.listener import address_of, serve_pages
from vcweb.cluster import Cluster, connected
from vcweb.collector import collect_rarely
from vcweb.data_folder import DataFolder
from vcweb.engine.engine import Engine
from vcweb.engine.reloading import Configuration
from vcweb.engine.tasks import IDENTITY, scheduling

if TYPE_CHECKING:
    from vcweb.mirror.recorder import Recorder


@contextmanager
def leading(
    cluster: Cluster, configuration: Configuration, mode: str, lease_namespace: str | None
) -> Iterator[tuple[Engine, "Recorder"]]:
    """Django must be set up. The recorder keeps the reports until it is started."""
    from vcweb.mirror.recorder import Recorder

    collect_rarely()
    recorder = Recorder(cluster, mode, IDENTITY)
    with ExitStack() as stack:
        # In this order, so that a slow database delays no standby.
        stack.callback(recorder.stop)
        engine = stack.enter_context(
            scheduling(
                cluster,
                lambda: configuration.policy,
                lease_namespace,
                recorder.offer,
                observing=mode == "observe",
            )
        )
        recorder.source = engine
        stack.enter_context(configuration.polling())
        yield engine, recorder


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
    django.setup()
    from vcweb.housekeeping import housekeeping

    lease = None if mode == "observe" else settings.LEASE_NAMESPACE
    # Scheduling needs no database, so it starts while that is being prepared.
    with connected(cluster), leading(cluster, configuration, mode, lease) as (engine, recorder):
        password = _prepare_database()
        recorder.start()
        with housekeeping(volcano_metrics, lambda: engine.leads):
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
