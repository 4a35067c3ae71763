"""A real PostgreSQL, PgBouncer and Redis on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import redis

from tests.support.processes import eventually, free_port, process, require

_HINT = "`make tools` installs it from conda-forge"
# PostgreSQL will not run as root, and nobody else may be able to reach the checkout's copy.
_USER = "nobody" if os.geteuid() == 0 else None
_SYSTEMS = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))


def _folder_of_postgresql():
    if _SYSTEMS:
        return _SYSTEMS[-1].parent
    require("initdb", "postgres", hint=_HINT)
    return Path(shutil.which("initdb")).parent


class PostgreSQL:
    def __init__(self, folder, user, password):
        self.port, self._folder = free_port(), folder
        self._login, self.programs = f"{user}:{password}", _folder_of_postgresql()
        self._running = ExitStack()
        (folder / "password").write_text(password)
        if _USER:
            shutil.chown(folder, _USER)
        flags = ["-D", "data", "-U", user, "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        argv = [self.programs / "initdb", *flags, "--encoding=UTF8", "--locale=C"]
        subprocess.run(argv, cwd=folder, user=_USER, check=True, capture_output=True)

    def url(self, database="postgres"):
        return f"postgres://{self._login}@127.0.0.1:{self.port}/{database}"

    @property
    def is_running(self):
        return self._child.poll() is None

    def start(self):
        flags = ["-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-F"]
        argv, log = [self.programs / "postgres", *flags], self._folder / "log"
        self._child = self._running.enter_context(process(argv, log, user=_USER))
        eventually(self._answers)

    def stop(self):
        if self.is_running:
            self._child.send_signal(signal.SIGQUIT)  # at once, as in a crash
            self._child.wait()
        self._running.close()

    def run(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _answers(self):
        assert self.is_running, (self._folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            return self.run("SELECT 1")
        return False


@contextmanager
def postgresql(user="vcweb", password=None):
    with tempfile.TemporaryDirectory(prefix="vcweb-postgresql-") as folder:
        server = PostgreSQL(Path(folder), user, password or secrets.token_hex(8))
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextmanager
def pgbouncer(server, database, pool_size):
    """The address of a database through PgBouncer, which lends a connection for a transaction."""
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    require(program, hint="install your system's pgbouncer package")
    port, direct = free_port(), urlsplit(server.url(database))
    with tempfile.TemporaryDirectory(prefix="vcweb-pgbouncer-") as name:
        folder = Path(name)
        if _USER:
            shutil.chown(folder, _USER)
        (folder / "users").write_text(f'"{direct.username}" "{direct.password}"\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": "transaction",
            "default_pool_size": pool_size,
            "server_login_retry": 1,
            # So that whatever counts on a session fails every time, and not only under load.
            "server_reset_query_always": 1,
        }
        lines = ["[databases]", f"{database} = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
        lines += [f"{key} = {value}" for key, value in settings.items()]
        (folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        with process([program, "pgbouncer.ini"], log := folder / "log", user=_USER):
            eventually(lambda: "process up" in log.read_text())
            yield direct.geturl().replace(f":{server.port}/", f":{port}/")


class Redis:
    def __init__(self, folder, certificate=None):
        """With a certificate from trustme, it also speaks TLS at `tls_url`."""
        require("redis-server", hint=_HINT)
        self._folder, self._port, self._password = folder, free_port(), secrets.token_hex(8)
        self._running = ExitStack()
        self.url = f"redis://:{self._password}@127.0.0.1:{self._port}/0"
        self.client = redis.Redis.from_url(self.url)
        self._tls = []
        if certificate:
            certificate.private_key_and_cert_chain_pem.write_to_path(pem := folder / "redis.pem")
            self._tls = ["--tls-port", port := free_port(), "--tls-auth-clients", "no"]
            self._tls += ["--tls-cert-file", pem, "--tls-key-file", pem]
            self.tls_url = f"rediss://:{self._password}@127.0.0.1:{port}/0"

    def start(self):
        flags = ["--bind", "127.0.0.1", "--port", self._port, "--requirepass", self._password]
        argv, log = ["redis-server", *flags, *self._tls, "--save", ""], self._folder / "redis.log"
        self.child = self._running.enter_context(process(argv, log))
        eventually(lambda: "Ready to accept" in log.read_text())

    def stop(self):
        self._running.close()


@contextmanager
def redis_server(folder, certificate=None):
    server = Redis(folder, certificate)
    try:
        server.start()
        yield server
    finally:
        server.stop()
