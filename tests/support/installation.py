"""`vcweb web` and workers on PostgreSQL and Redis, each with its account from `deploy/`."""

import secrets
from contextlib import ExitStack

from tests.support.control_plane import write_kubeconfig
from tests.support.processes import VCWEB, Server, eventually, free_port, process, vcweb
from tests.support.proxy import proxy_to


class Installation(ExitStack):
    def __init__(self, folder, plane, postgresql, redis, **settings):
        super().__init__()
        self.folder, self.plane, self.postgresql, self.redis = folder, plane, postgresql, redis
        self.database = f"vcweb_{secrets.token_hex(4)}"
        self.variables = {
            "VCWEB_DATABASE_URL": postgresql.url(self.database),
            "VCWEB_REDIS_URL": redis.url,
            "VCWEB_SECRET_KEY": secrets.token_hex(32),
        }
        self.settings = settings  # for every server, like `variables`, but no secrets
        self.servers = []

    def migrate(self):
        self.postgresql.run(f"CREATE DATABASE {self.database}")
        done = self.command("migrate")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def copy(self, database):
        """In place of `migrate`, start from a copy of a database that is migrated."""
        self.postgresql.run(f"CREATE DATABASE {self.database} TEMPLATE {database}")

    def command(self, *arguments):
        return vcweb(*arguments, **self.variables)

    def sql(self, statement):
        return self.postgresql.run(statement, self.database)

    def web(self, **variables):
        kubeconfig = self.plane.service_account("web")
        return self.start(VCWEB, "web", "--kubeconfig", kubeconfig, "--port", **variables)

    def worker(self, *flags, direct=False, command=VCWEB, **variables):
        """It reaches the API server through a proxy of its own, unless `direct`."""
        proxy = None if direct else self.enter_context(proxy_to(self.plane))
        kubeconfig = self.plane.service_account("worker")
        if proxy:
            file, token = self.folder / f"{proxy.server_port}.yaml", self.plane.token_of("worker")
            kubeconfig = write_kubeconfig(file, {"server": proxy.url}, token)
        flags = *flags, "--kubeconfig", kubeconfig, "--health-port"
        worker = self.start(command, "worker", *flags, **variables)
        worker.proxy = proxy
        return worker

    def pair(self, *flags, **options):
        """A leader and a standby."""
        workers = [self.worker(*flags, **options) for _ in range(2)]
        eventually(lambda: all(each.answers("/readyz") for each in workers))
        eventually(lambda: any(map(leads, workers)))
        return sorted(workers, key=leads, reverse=True)

    def check_logs(self):
        secret = (self.plane.token_of("worker"), *self.variables.values())
        for output in (each.output for each in self.servers):
            assert "Traceback" not in output, output
            assert not [each for each in secret if each in output]

    def start(self, command, *arguments, **variables):
        port = free_port()
        log, argv = self.folder / f"{arguments[0]}-{port}.log", [*command, *arguments, port]
        variables = self.variables | self.settings | variables
        child = self.enter_context(process(argv, log, variables=variables))
        self.servers.append(Server(child, port, log))
        return self.servers[-1]


def leads(worker):
    return b"role: leader" in worker.request("GET", "/healthz").data
