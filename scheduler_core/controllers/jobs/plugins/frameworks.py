"""What MPI, PyTorch, TensorFlow and Ray each need in order to find their peers."""

import json
from functools import cached_property

from scheduler_core.admission.job_spec import Task
from scheduler_core.admission.templates import containers_of
from scheduler_core.controllers.jobs.plugins.base import Plugin, add_env, add_port
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import ROLE_KEY
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import Ensure


class Mpi(Plugin):
    def equip(self, spec: Json, task: Task, index: int) -> None:
        if task is self.task("master"):
            add_env(containers_of(spec), {"MPI_HOST": ",".join(self.hosts(self.task("worker")))})
        add_port(containers_of(spec), "mpijob-port", self.flags["port"])


class PyTorch(Plugin):
    def equip(self, spec: Json, task: Task, index: int) -> None:
        master, worker = self.task("master"), self.task("worker")
        if master is None:
            return
        address, port = self.host(master, 0), self.flags["port"]
        variables = {
            "MASTER_ADDR": address,
            "MASTER_PORT": port,
            "WORLD_SIZE": master.replicas + (worker.replicas if worker else 0),
        }
        if task is master or task is worker:
            variables["RANK"] = index if task is master else master.replicas + index
        add_env(spec["containers"], variables)
        add_port(spec["containers"], "pytorchjob-port", port)
        if task is worker and self.flags["wait-master-enabled"]:
            # The address goes in as an argument, so that it is never read as shell.
            script = 'timeout "$2" sh -c \'until nc -z -w 2 "$0" "$1"; do sleep 2; done\' "$0" "$1"'
            arguments = [address, str(port), str(self.flags["wait-master-timeout"])]
            waiter = {"name": "wait-for-master", "image": self.flags["wait-master-image"]}
            spec.setdefault("initContainers", []).append(
                waiter | {"command": ["sh", "-c", script, *arguments]}
            )


class TensorFlow(Plugin):
    _ROLES = ("ps", "worker", "chief", "evaluator")

    @cached_property
    def _cluster(self) -> dict[str, list[str]]:
        port, tasks = self.flags["port"], {role: self.task(role) for role in self._ROLES}
        return {
            role: [f"{self.host(task, i)}:{port}" for i in range(task.replicas)]
            for role, task in tasks.items()
            if task and task.replicas
        }

    def equip(self, spec: Json, task: Task, index: int) -> None:
        if len(self.blueprint.spec.tasks) == 1 == task.replicas:
            return
        role = next((role for role in self._ROLES if task is self.task(role)), task.name)
        config = {"cluster": self._cluster, "task": {"type": role, "index": index}}
        add_env(spec["containers"], {"TF_CONFIG": json.dumps(config, separators=(",", ":"))})


class Ray(Plugin):
    @property
    def _ports(self) -> dict[str, int]:
        flags = {"gcs": "port", "dashboard": "dashboardPort", "client-server": "clientPort"}
        return {name: self.flags[flag] for name, flag in flags.items()}

    def objects(self) -> list[Ensure]:
        blueprint = self.blueprint
        spec = {
            "selector": blueprint.labels | {ROLE_KEY: self.flags["head"]},
            "ports": [
                {"name": name, "port": port, "targetPort": port}
                for name, port in self._ports.items()
            ],
        }
        return [
            Ensure(
                Kind.SERVICE, blueprint.owned(Kind.SERVICE, f"{blueprint.name}-head-svc", spec=spec)
            )
        ]

    def equip(self, spec: Json, task: Task, index: int) -> None:
        head, ports = self.blueprint.spec.tasks[self.flags["head"]], self._ports
        if task is head:
            options = (
                f"--head --block --dashboard-host=0.0.0.0 --port={ports['gcs']} "
                f"--dashboard-port={ports['dashboard']} "
                f"--ray-client-server-port={ports['client-server']}"
            )
            containers = self._start(spec, "headContainer", options)
            for name, port in ports.items():
                add_port(containers, name, port)
        elif task is self.task("worker"):
            self._start(
                spec, "workerContainer", f"--block --address={self.host(head, 0)}:{ports['gcs']}"
            )

    def _start(self, spec: Json, flag: str, options: str) -> list[Json]:
        containers = [each for each in spec["containers"] if each["name"] == self.flags[flag]]
        for container in containers:
            container["command"] = ["sh", "-c", f"ray start {options}"]
        return containers
