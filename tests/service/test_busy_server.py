"""One person's previews, connections or searches leave the server to the others."""

import http.client
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from itertools import islice
from types import SimpleNamespace

import pytest

from scheduler_core.errors import InputError, UnavailableError
from scheduler_core.objects.kinds import Kind, read
from tests.support.builders import queue
from vcweb.answers import previews
from vcweb.cli import web_server
from vcweb.cli.inputs import read_file
from vcweb.engine.forking import Forked
from vcweb.engine.snapshots import snapshots_from


def test_previews_beyond_those_that_wait_are_refused_at_once():
    release = threading.Event()

    def slow_snapshot():
        release.wait(60)
        raise UnavailableError("no snapshot")

    def ask():
        access = SimpleNamespace(user=SimpleNamespace(pk=1))
        with pytest.raises(UnavailableError) as refusal:
            previews.preview(access, read(Kind.QUEUE, queue("q")))
        return str(refusal.value)

    with snapshots_from(slow_snapshot), ThreadPoolExecutor(10) as pool:
        answers = (each.result() for each in as_completed([pool.submit(ask) for _ in range(10)]))
        assert all("are waiting" in each for each in islice(answers, 8))
        release.set()
        assert list(answers) == ["no snapshot"] * 2


@contextmanager
def serving(application):
    """Gives a way to open a connection and send a GET on it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as connections:
        server = web_server.WebServer(application, listener)
        threading.Thread(target=server.run, daemon=True).start()

        def get(path):
            connection = http.client.HTTPConnection(*listener.getsockname(), timeout=30)
            connections.callback(connection.close)
            connection.request("GET", path)
            return connection

        yield get


def test_probes_answer_while_every_thread_is_busy_and_idle_connections_pile_up(monkeypatch):
    monkeypatch.setattr(web_server, "MOST_CONNECTIONS", 30)
    release = threading.Event()

    def application(request, begin):
        if request["PATH_INFO"] == "/slow":
            release.wait(60)
        begin("200 OK", [("Content-Length", "0")])
        return []

    with serving(application) as get:
        assert {get("/idle").getresponse().status for _ in range(120)} == {200}
        slow = [get("/slow") for _ in range(2 * web_server.THREADS)]
        assert get("/healthz").getresponse().status == 200
        release.set()
        assert {each.getresponse().status for each in slow} == {200}


def test_a_snapshot_shows_the_state_as_it_was_though_scheduling_has_gone_on():
    state = bytearray(b"before")
    copy = Forked(lambda: bytes(state) * 100_000)
    state[:] = b"after"
    assert copy.result() == b"before" * 100_000


def test_a_snapshot_that_fails_is_refused():
    with pytest.raises(UnavailableError, match="could not be copied"):
        Forked(lambda: 1 / 0).result()


@pytest.mark.parametrize(
    "path", ["/search/?q=", "/api/v1/search/?q=", "/api/v1/jobs/?search=", "/nodes/?search="]
)
def test_a_search_that_is_too_long_is_refused(site, admin_client, path):
    reply = admin_client.get(path + "x" * 60_000)
    assert (reply.status_code, "1,000 characters at most" in reply.text) == (400, True)
    assert admin_client.get(path + "x" * 1000).status_code == 200


def test_a_file_that_is_too_large_is_refused_by_its_size(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(InputError, match="larger than 256 MiB"):
        read_file(str(tmp_path / "huge.yaml"))
