"""Where vcweb listens, which hosts it answers to, and whose address a request is taken to have."""

import re
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
import urllib3

from scheduler_core.errors import InputError
from tests.service.conftest import client_of
from tests.support.processes import REPOSITORY
from vcweb.cli import listener
from vcweb.config import environment

IMAGES_HOST = re.search(r"VCWEB_HTTP_HOST=(\S+)", (REPOSITORY / "Dockerfile").read_text())[1]


def echo(request, begin):
    begin("200 OK", [])
    return [f"{request['wsgi.url_scheme']} {request['REMOTE_ADDR']}".encode()]


@pytest.fixture
def serving(monkeypatch):
    monkeypatch.setattr(listener, "exit_on_sigterm", lambda: None)
    monkeypatch.setenv("VCWEB_ALLOWED_HOSTS", "")

    @contextmanager
    def start(host="127.0.0.1"):
        with listener.listening(host, 0) as bound:
            server = listener.web_server(echo, bound)
            (thread := threading.Thread(target=server.run, daemon=True)).start()
            yield bound.getsockname()[1]
            with suppress(OSError):  # another wake-up has run it, and closed the trigger
                server.trigger.pull_trigger(server.close)
            thread.join()
            server.task_dispatcher.shutdown()

    return start


def ask(host, port, headers=None):
    headers = {"Connection": "close", **(headers or {})}
    reply = urllib3.request("GET", f"http://{host}:{port}/", headers=headers, retries=False)
    return reply.data.decode()


def test_the_image_answers_on_ipv4_and_ipv6(serving):
    with serving(IMAGES_HOST) as port:
        assert ask("127.0.0.1", port).endswith("127.0.0.1")
        assert ask("[::1]", port) == "http ::1"


def test_on_a_machine_without_ipv6_it_answers_on_ipv4(serving, monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    with serving(IMAGES_HOST) as port:
        assert ask("127.0.0.1", port) == "http 127.0.0.1"


@pytest.mark.parametrize(
    ("proxies", "behind_tls", "seen"),
    [
        (0, False, "http 127.0.0.1"),
        (0, True, "https 127.0.0.1"),
        (1, True, "https 10.0.0.5"),
        (2, True, "https 198.51.100.7"),
        (2, False, "https 198.51.100.7"),
    ],
)
def test_as_many_proxies_are_believed_as_were_counted(serving, settings, proxies, behind_tls, seen):
    settings.PROXY_COUNT, settings.BEHIND_TLS = proxies, behind_tls
    hops = "192.0.2.66, 198.51.100.7, 10.0.0.5"
    with serving() as port:
        assert (
            ask("127.0.0.1", port, {"X-Forwarded-For": hops, "X-Forwarded-Proto": "https"}) == seen
        )


@pytest.mark.parametrize("text", ["two", "-1", "11", "1.5", "²"])
def test_a_count_that_is_no_count_is_refused_by_name(monkeypatch, text):
    monkeypatch.setenv("VCWEB_PROXY_COUNT", text)
    with pytest.raises(InputError, match=r"VCWEB_PROXY_COUNT is .* from 0 to 10"):
        environment.whole_number("PROXY_COUNT", 0, least=0, most=10)


@pytest.mark.parametrize("address", ["10.244.1.7:8000", "[fd00:10:244::7]:8000", "10.244.1.7"])
def test_a_pods_address_reaches_metrics_and_probes_and_nothing_else(site, viewer, client, address):
    scraper, host = client_of(viewer), {"Host": address}
    assert b"volcano_queue" in scraper.get("/metrics", headers=host).content
    assert client.get("/metrics", headers=host).status_code == 401
    assert client.get("/healthz", headers=host).status_code == 200
    assert b"database: ok" in client.get("/readyz", headers=host).content
    for path in ("/login/", "/api/v1/queues/"):
        assert scraper.get(path, headers=host).status_code == 400


@pytest.mark.parametrize("name", ["other.example", "10.244.1.7.example:8000", "[::1", ""])
def test_a_name_that_is_not_allowed_does_not_reach_metrics(site, viewer, name):
    assert client_of(viewer).get("/metrics", headers={"Host": name}).status_code == 400


def test_a_connection_sends_each_part_of_an_answer_at_once(serving):
    with listener.listening("127.0.0.1", 0) as bound, socket.create_connection(bound.getsockname()):
        accepted, _ = bound.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
