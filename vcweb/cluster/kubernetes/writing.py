"""Requests that carry a body, sent by libcurl.

A backlog is drained as fast as binds are sent. One costs under half of the CPU here that it does
in urllib3, and libcurl does its work outside the interpreter's lock, so deciding goes on meanwhile.
"""

import os
import ssl
from collections import deque
from io import BytesIO
from typing import NamedTuple

import pycurl
from kubernetes.client import Configuration
from kubernetes.client.rest import should_bypass_proxies
from urllib3.util import Url, parse_url


class Reply(NamedTuple):
    status: int
    data: bytes
    retry_after: int


class Writer:
    """Thread-safe. It keeps as many connections as have been in use at once."""

    def __init__(self, settings: Configuration, connect_s: int) -> None:
        self._idle: deque[pycurl.Curl] = deque()
        self._options = _options(settings) | {pycurl.CONNECTTIMEOUT: connect_s}
        server = parse_url(settings.host.rstrip("/"))
        self._fixed_headers = [f"Host: {server.netloc}".encode(), b"Expect:"]
        host = server.host
        if (name := settings.tls_server_name) and server.scheme == "https":
            # libcurl checks the certificate against the address, so that has to bear the name.
            self._options[pycurl.CONNECT_TO] = [f"::{host}:"]
            host = f"[{name}]" if ":" in name else name
        self._root = Url(server.scheme, None, host, server.port, server.path).url

    def send(
        self, method: str, path: str, body: bytes, headers: list[bytes], seconds: int
    ) -> Reply:
        """Raises `ConnectionError` if no reply came; the request may have landed all the same."""
        link = self._take()
        link.setopt(pycurl.URL, self._root + path)
        link.setopt(pycurl.CUSTOMREQUEST, method)
        link.setopt(pycurl.TIMEOUT, seconds)
        link.setopt(pycurl.HTTPHEADER, headers + self._fixed_headers)
        # Given the bytes, libcurl would quietly send them again after a lost reply. A stream that
        # it cannot rewind leaves that choice to the caller.
        link.setopt(pycurl.POSTFIELDSIZE, len(body))
        link.setopt(pycurl.READFUNCTION, BytesIO(body).read)
        try:
            data = link.perform_rb()
        except pycurl.error as error:
            lost = error.args[0] == pycurl.E_SEND_FAIL_REWIND
            raise ConnectionError("the reply was lost" if lost else error.args[-1]) from None
        reply = Reply(link.getinfo(pycurl.RESPONSE_CODE), data, link.getinfo(pycurl.RETRY_AFTER))
        self._idle.append(link)
        return reply

    def _take(self) -> pycurl.Curl:
        try:
            return self._idle.pop()
        except IndexError:
            link = pycurl.Curl()
            for option, value in self._options.items():
                link.setopt(option, value)
            return link


def _options(settings: Configuration) -> dict[int, object]:
    """What the client gives urllib3, in libcurl's terms."""
    system, authority = ssl.get_default_verify_paths(), settings.ssl_ca_cert
    direct = not settings.proxy or should_bypass_proxies(settings.host, settings.no_proxy or "")
    trusted, folder = authority or system.cafile, None if authority else system.capath
    files = {
        pycurl.CAINFO: trusted,
        pycurl.CAPATH: folder,
        pycurl.PROXY_CAINFO: trusted,
        pycurl.PROXY_CAPATH: folder,
        pycurl.SSLCERT: settings.cert_file,
        pycurl.SSLKEY: settings.key_file,
    }
    verify = int(settings.verify_ssl)
    return {
        pycurl.CAINFO: None,  # not the ones that libcurl was built with
        pycurl.CAPATH: None,
        **{option: os.fsencode(file) for option, file in files.items() if file},
        **dict.fromkeys((pycurl.SSL_VERIFYPEER, pycurl.PROXY_SSL_VERIFYPEER), verify),
        **dict.fromkeys((pycurl.SSL_VERIFYHOST, pycurl.PROXY_SSL_VERIFYHOST), 2 * verify),
        pycurl.PROXY: "" if direct else settings.proxy,
        pycurl.NOPROXY: "",
        pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
        pycurl.TCP_KEEPALIVE: 1,
        pycurl.NOSIGNAL: 1,
        pycurl.PATH_AS_IS: 1,
        pycurl.POST: 1,
    }
