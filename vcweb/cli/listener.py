"""The port, and a threaded web server on it that does not fork."""

import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import WSGIApplication

from django.conf import settings

from scheduler_core.errors import InputError

_THREADS = 8


@contextmanager
def listening(host: str, port: int) -> Iterator[socket.socket]:
    """Comes first, so that a port in use is refused before anything has been touched."""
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
    exit_on_sigterm()
    with listener:
        yield listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


def serve_pages(listener: socket.socket) -> None:
    from django.core.handlers.wsgi import WSGIHandler

    web_server(WSGIHandler(), listener).run()


def web_server(application: WSGIApplication, listener: socket.socket) -> Any:
    from waitress.server import create_server

    proxy = {"trusted_proxy": "*", "trusted_proxy_headers": "x-forwarded-proto x-forwarded-for"}
    return create_server(
        application,
        sockets=[listener],
        threads=_THREADS,
        max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        asyncore_use_poll=True,
        ident="vcweb",
        **proxy if settings.BEHIND_TLS else {},  # type: ignore[arg-type]
    )


def exit_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
