"""A threaded web server that does not fork, and whose probes answer however busy it is."""

import socket
from typing import Any
from wsgiref.types import WSGIApplication

from django.conf import settings
from waitress.adjustments import Adjustments
from waitress.server import TcpWSGIServer
from waitress.task import ThreadedTaskDispatcher

THREADS = 8
MOST_CONNECTIONS = 500  # with vcweb's own, below the usual limit of 1,024 open files
_PROBES = ("/healthz", "/readyz")


class WebServer(TcpWSGIServer):
    """Waitress, with a thread for each probe, and room for a new connection at all times."""

    def __init__(self, application: WSGIApplication, listener: socket.socket) -> None:
        adjustments = Adjustments(
            threads=THREADS,
            connection_limit=MOST_CONNECTIONS + 50,
            max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
            asyncore_use_poll=True,
            ident="vcweb",
            **_trust_in_proxies(),
        )
        self._probes = {path: ThreadedTaskDispatcher() for path in _PROBES}
        for dispatcher in self._probes.values():
            dispatcher.set_thread_count(1)
        about = listener.family, listener.type, listener.proto, listener.getsockname()
        super().__init__(
            application, _sock=listener, adj=adjustments, sockinfo=about, bind_socket=False
        )

    def add_task(self, task: Any) -> None:
        path = getattr(task.requests[0], "path", "")  # a malformed request has none
        self._probes.get(path, self.task_dispatcher).add_task(task)

    def handle_accept(self) -> None:
        """When full, close the connection that has been idle for longest."""
        active: Any = self.active_channels
        channels = [each for each in active.values() if not each.will_close]
        if len(channels) >= MOST_CONNECTIONS:
            idle = (each for each in channels if not each.requests and not each.total_outbufs_len)
            if longest := min(idle, key=lambda each: each.last_activity, default=None):
                longest.will_close = True
        super().handle_accept()


def _trust_in_proxies() -> dict[str, Any]:
    # Behind TLS the scheme is needed whatever the count, or every request would be redirected.
    if not (settings.PROXY_COUNT or settings.BEHIND_TLS):
        return {}
    headers = "x-forwarded-proto x-forwarded-for" if settings.PROXY_COUNT else "x-forwarded-proto"
    return {
        "trusted_proxy": "*",
        "trusted_proxy_count": max(settings.PROXY_COUNT, 1),
        "trusted_proxy_headers": headers,
    }
