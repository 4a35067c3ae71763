"""`docker-compose.yml`: what Compose makes of it, run as local processes on ports of their own."""

import json
import secrets
import subprocess
import sys
from contextlib import ExitStack

from tests.support.builders import gang, node
from tests.support.processes import (
    REPOSITORY,
    VCWEB,
    Server,
    environment,
    eventually,
    free_port,
    process,
    require,
)
from tests.support.stores import postgresql


def services(*flags, **variables):
    require("docker-compose", hint="`make tools` installs it from conda-forge")
    argv = ["docker-compose", "--env-file=/dev/null", *flags, "config", "--format=json"]
    done = subprocess.run(
        argv, cwd=REPOSITORY, env=environment() | variables, capture_output=True, check=True
    )
    return json.loads(done.stdout.replace(b"$$", b"$"))["services"]


class Container:
    """A service with its addresses and mounts swapped for local ones."""

    def __init__(self, service, swaps):
        text = json.dumps(service)
        for name, local in swaps.items():
            text = text.replace(name, str(local))
        self.service = json.loads(text)
        self.variables = self.service.get("environment", {})
        self.argv = [*(VCWEB if "build" in service else ()), *(self.service["command"] or ())]

    def run(self, log):
        return process(self.argv, log, variables=self.variables)

    def is_healthy(self):
        _, program, *arguments = self.service["healthcheck"]["test"]
        argv = [sys.executable if program == "python" else program, *arguments]
        done = subprocess.run(argv, env=environment() | self.variables, capture_output=True)
        return done.returncode == 0


def test_with_no_profile_and_no_settings_it_runs_the_demo(tmp_path):
    (demo,), port, log = services().values(), free_port(), tmp_path / "log"
    with Container(demo, {'"8000"': f'"{port}"'}).run(log) as child:
        eventually(lambda: Server(child, port, log).answers("/readyz"))


def test_without_their_secrets_the_services_refuse_to_start(tmp_path):
    found, log = services("--profile=cluster"), tmp_path / "log"
    assert found["postgres"]["environment"]["POSTGRES_PASSWORD"] == ""
    for name in ("web", "worker", "redis"):
        with Container(found[name], {}).run(log) as child:
            assert child.wait(60) != 0
        assert ("REDIS_PASSWORD" if name == "redis" else "VCWEB_SECRET_KEY") in log.read_text()


def test_the_cluster_profile_becomes_healthy_and_schedules(plane, tmp_path):
    require("redis-server", "redis-cli", "pg_isready", hint="`make tools` installs them")
    names = "POSTGRES_PASSWORD", "REDIS_PASSWORD", "VCWEB_SECRET_KEY"
    given = {name: secrets.token_urlsafe(48).replace("-", "_") for name in names}
    given["VCWEB_KUBECONFIG"] = str(plane.service_account("worker"))
    found = services("--profile=cluster", VCWEB_WORKER_FLAGS="--schedule", **given)
    assert sorted(found) == ["migrate", "postgres", "redis", "web", "worker"]
    settings, (mount,) = found["postgres"]["environment"], found["worker"]["volumes"]
    with ExitStack() as stack:
        database = stack.enter_context(
            postgresql(settings["POSTGRES_USER"], settings["POSTGRES_PASSWORD"])
        )
        database.run(f"CREATE DATABASE {settings['POSTGRES_DB']}")
        redis = free_port()
        swaps = {"@postgres:5432": f"@127.0.0.1:{database.port}", '"5432"': f'"{database.port}"'}
        swaps |= {"@redis:6379": f"@127.0.0.1:{redis}", '"6379"': f'"{redis}"'}
        swaps |= {
            "--port 6379": f"--bind 127.0.0.1 --port {redis}",
            mount["target"]: mount["source"],
        }
        assert Container(found["postgres"], swaps).is_healthy()
        with Container(found["migrate"], swaps).run(tmp_path / "migrate.log") as child:
            assert child.wait(60) == 0
        containers = []
        for number, name in enumerate(["redis", "web", *["worker"] * found["worker"]["scale"]]):
            port = free_port()
            own = {f"{a}{old}{b}": f"{a}{port}{b}" for old in (8000, 8001) for a, b in ('""', ":/")}
            containers.append(Container(found[name], swaps | own))
            stack.enter_context(containers[-1].run(tmp_path / f"{name}-{number}.log"))
        eventually(lambda: all(each.is_healthy() for each in containers))
        plane.add(node("n1"), gang("g", 2, cpu=1))
        eventually(lambda: len(plane.bound()) == 2)
