"""Stands between one worker and the API server, and goes wrong when it is told to."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3


class Fault(Enum):
    LOSE_REQUEST = auto()
    LOSE_REPLY = auto()
    EXPIRE = auto()  # a watch's 410, which comes inside a 200


class Request(NamedTuple):
    at: float
    method: str
    path: str

    @property
    def binds(self):
        return self.path.endswith("/binding")

    @property
    def removes(self):
        return self.method == "DELETE" or self.path.endswith("/eviction")

    def lists(self, plural):
        return f"/{plural}?" in self.path and "watch=" not in self.path

    def watches(self, plural=""):
        return f"{plural}?watch=" in self.path


class Proxy(ThreadingHTTPServer):
    """`rule` gives each request a `Fault`, a status to refuse it with, or None. It may block."""

    request_queue_size = 128

    def __init__(self, upstream, authority):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = urllib3.connection_from_url(upstream, ca_certs=authority, maxsize=128)
        self.rule = lambda _: None
        self.requests = []
        self.clock_ahead_s = 0
        self.watches = set()

    def cut_watches(self):
        for connection in list(self.watches):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, *_):
        """Either side may hang up, and the tests make them."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(request := Request(time.monotonic(), self.command, self.path))
        fault = self.server.rule(request)
        if fault is Fault.EXPIRE:
            self._reply(200, b'{"type": "ERROR", "object": {"code": 410}}\n')
        elif isinstance(fault, int):
            self._reply(fault, json.dumps({"message": f"the proxy says {fault}"}).encode())
        elif fault is Fault.LOSE_REQUEST:
            self.close_connection = True
        else:
            self._forward(request, body, fault)

    def _forward(self, request, body, fault):
        headers = {
            n: self.headers[n] for n in ("Authorization", "Content-Type") if n in self.headers
        }
        reply = self.server.upstream.urlopen(
            request.method, request.path, body, headers, retries=False, preload_content=False
        )
        if fault is Fault.LOSE_REPLY:
            self.close_connection = True
        elif request.watches() and reply.status == 200:
            self._stream(reply)
        else:
            self._reply(reply.status, reply.data)

    def _stream(self, reply):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.server.watches.add(self.connection)
        try:
            for chunk in reply.stream(None):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            self.server.watches.discard(self.connection)
            reply.close()

    def _reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        if status == 429:
            self.send_header("Retry-After", 1)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_DELETE = _handle  # noqa: N815

    def date_time_string(self, timestamp=None):
        return super().date_time_string(time.time() + self.server.clock_ahead_s)

    def log_message(self, *_):
        pass


@contextmanager
def proxy_to(plane):
    with Proxy(plane.url, plane.authority) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.cut_watches()
            proxy.shutdown()
