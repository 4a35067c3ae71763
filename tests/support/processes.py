"""Real programs on loopback."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import urllib3

REPOSITORY = Path(__file__).resolve().parents[2]
VCWEB = (sys.executable, "-m", "vcweb")
SHORT_LEASE_S = 6
SHORT_LEASE = {"VCWEB_LEASE_SECONDS": str(SHORT_LEASE_S)}


def require(*programs, hint):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"{', '.join(missing)} not on PATH; {hint}")


def free_port():
    """A port that the kernel gives no other test for a minute, though a server may bind it."""
    with (
        socket.create_server(("127.0.0.1", 0)) as probe,
        socket.create_connection(probe.getsockname()),
    ):
        probe.accept()[0].close()  # closing first leaves this end in TIME_WAIT
        return probe.getsockname()[1]


def eventually(check, seconds=60):
    """The first true value of `check`. Fails at the deadline."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return value


def environment():
    """Without the settings of whoever runs the tests, and with no cluster to fall back on."""
    dropped = "VCWEB_", "KUBERNETES_", "COLUMNS"  # a parallel run sets the last, and tables wrap
    kept = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
    return kept | {"KUBECONFIG": os.devnull, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


@contextmanager
def process(argv, log, *, variables=None, user=None):
    with log.open("wb") as output:
        child = subprocess.Popen(
            [str(word) for word in argv],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env=environment() | (variables or {}),
            user=user,
            start_new_session=True,
        )
    try:
        yield child
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def vcweb(*arguments, stdin="", **variables):
    argv = [*VCWEB, *map(str, arguments)]
    return subprocess.run(
        argv, input=stdin, capture_output=True, text=True, env=environment() | variables, timeout=90
    )


class Server:
    def __init__(self, child, port, log):
        self.child, self.url, self._log = child, f"http://127.0.0.1:{port}", log

    @property
    def output(self):
        return self._log.read_text()

    @property
    def password(self):
        return re.search(r"password (\w+)", self.output)[1]

    def request(self, method, path, token="", **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= options.pop("headers", {})
        return urllib3.request(
            method, self.url + path, headers=headers, retries=False, timeout=60, **options
        )

    def answers(self, path):
        assert self.child.poll() is None, self.output
        with suppress(urllib3.exceptions.HTTPError):
            return self.request("GET", path).status == 200
        return False

    def stop(self):
        self.child.terminate()
        return self.child.wait(60)


@contextmanager
def server(folder, *arguments, command=VCWEB, until="/readyz", **variables):
    port = free_port()
    log = folder / f"vcweb-{port}.log"
    with process([*command, *arguments, "--port", port], log, variables=variables) as child:
        running = Server(child, port, log)
        eventually(lambda: running.answers(until))
        yield running
        running.stop()
        assert "Traceback" not in running.output, running.output
