"""Everything in one process: the engine, its worker, the recorder and a threaded web server."""

import ipaddress
import os
import shutil
import signal
import socket
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import django
from django.conf import settings

from scheduler_core.errors import InputError
from vcweb.cli.inputs import note
from vcweb.cluster import Cluster, connected
from vcweb.collector import collect_rarely
from vcweb.data_folder import DataFolder
from vcweb.engine.reloading import Configuration
from vcweb.engine.tasks import scheduling

_WEB_THREADS = 8


@contextmanager
def listening(options: Namespace) -> Iterator[socket.socket]:
    """Comes first, so that a port in use is refused before anything has been touched."""
    host, port = options.host, options.port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0].lower()
        raise InputError(
            f"cannot listen on {host} port {port}: {reason}; give another --port or --host"
        ) from None
    address = listener.getsockname()[0]
    # On loopback a fixed list of names stops DNS rebinding. Elsewhere we cannot know the names.
    loopback = ipaddress.ip_address(address).is_loopback
    os.environ.setdefault("VCWEB_ALLOWED_HOSTS", f"{host},{address}" if loopback else "*")
    signal.signal(signal.SIGTERM, _exit)
    with listener:
        yield listener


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
    from vcweb.mirror.recorder import Recorder

    collect_rarely()
    recorder = Recorder(cluster, mode)
    lease = None if mode == "observe" else settings.LEASE_NAMESPACE
    with ExitStack() as stack:
        stack.enter_context(connected(cluster))
        # Scheduling needs no database, so it starts while that is being prepared.
        stack.enter_context(
            scheduling(cluster, lambda: configuration.policy, lease, recorder.offer)
        )
        stack.enter_context(configuration.polling())
        password = _prepare_database()
        recorder.start()
        stack.callback(recorder.stop)
        stack.enter_context(housekeeping(volcano_metrics))
        _greet(listener, password)
        _serve_pages(listener)


def _prepare_database() -> str | None:
    from django.core.management import call_command
    from django.db import DatabaseError

    from vcweb.accounts.credentials import create_first_user

    try:
        call_command("migrate", verbosity=0, skip_checks=True)
        return create_first_user()
    except DatabaseError as error:
        database = DataFolder.configured().database
        raise InputError(f"cannot use {database}: {error}; give another --data-dir") from None


def _greet(listener: socket.socket, password: str | None) -> None:
    host, port = listener.getsockname()[:2]
    print(f"vcweb is at http://{f'[{host}]' if ':' in host else host}:{port}/")
    command = "vcweb" if shutil.which("vcweb") else f"{sys.executable} -m vcweb"
    if password:
        print(f"Sign in as admin with the password {password} (shown only this once)")
    print(
        f"For an API token: {command} token admin --data-dir {DataFolder.configured().path}",
        flush=True,
    )


def _serve_pages(listener: socket.socket) -> None:
    from django.core.handlers.wsgi import WSGIHandler
    from waitress.server import create_server

    create_server(
        WSGIHandler(),
        sockets=[listener],
        threads=_WEB_THREADS,
        max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        asyncore_use_poll=True,
        ident="vcweb",
    ).run()


def _exit(*_: object) -> None:
    raise SystemExit(0)
