"""The port that pages and probes are served on."""

import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import WSGIApplication

from scheduler_core.errors import InputError


@contextmanager
def listening(host: str, port: int) -> Iterator[socket.socket]:
    """Comes first, so that a port in use is refused before anything has been touched."""
    try:
        listener = _bound(host, port)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0].lower()
        raise InputError(
            f"cannot listen on {host} port {port}: {reason}; give another --port or --host"
        ) from None
    # Connections inherit this. Without it an answer's body waits 40 ms for its headers' ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = listener.getsockname()[0]
    # On loopback a fixed list of names stops DNS rebinding. Elsewhere we cannot know the names.
    loopback = ipaddress.ip_address(address).is_loopback
    os.environ.setdefault("VCWEB_ALLOWED_HOSTS", f"{host},{address}" if loopback else "*")
    exit_on_sigterm()
    with listener:
        yield listener


def _bound(host: str, port: int) -> socket.socket:
    """`::` is every address of both families, or of IPv4 on a machine that has no other."""
    if host != "::":
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    if socket.has_dualstack_ipv6():
        return socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("0.0.0.0", port))


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


def serve_pages(listener: socket.socket) -> None:
    from django.core.handlers.wsgi import WSGIHandler

    web_server(WSGIHandler(), listener).run()


def web_server(application: WSGIApplication, listener: socket.socket) -> Any:
    from vcweb.cli.web_server import WebServer

    return WebServer(application, listener)


def exit_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
