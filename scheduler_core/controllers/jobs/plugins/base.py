"""What Job plugins share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from scheduler_core.admission.job_spec import Task
from scheduler_core.controllers.jobs.view import JobView
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import Ensure


class Plugin(ABC):
    def __init__(self, blueprint: JobView, flags: Mapping[str, Any]) -> None:
        self.blueprint = blueprint
        self.flags = flags

    def objects(self) -> list[Ensure]:
        return []

    @abstractmethod
    def equip(self, spec: Json, task: Task, index: int) -> None:
        """Add to one pod's spec, in place."""

    def host(self, task: Task, index: int) -> str:
        spec = task.template["spec"]
        hostname = spec.get("hostname") or self.blueprint.pod_name(task, index)
        return f"{hostname}.{spec.get('subdomain') or self.blueprint.name}"

    def hosts(self, task: Task | None) -> list[str]:
        """A template with a fixed hostname gives one entry."""
        return list(dict.fromkeys(self.host(task, i) for i in range(task.replicas))) if task else []

    def task(self, role: str) -> Task | None:
        """The task that a role flag names."""
        return self.blueprint.spec.tasks.get(self.flags[role])


def add_env(containers: Iterable[Json], variables: Mapping[str, object]) -> None:
    """First, so that the template's own variables can refer to them, and override them."""
    for container in containers:
        own = container.get("env", [])
        taken = {each.get("name") for each in own}
        added = [
            {"name": name, **(value if isinstance(value, dict) else {"value": str(value)})}
            for name, value in variables.items()
            if name not in taken
        ]
        container["env"] = added + own


def add_port(containers: Iterable[Json], name: str, port: int) -> None:
    for container in containers:
        ports = container.setdefault("ports", [])
        if not any(name == each.get("name") or port == each.get("containerPort") for each in ports):
            ports.append({"name": name, "containerPort": port})


def mount(spec: Json, containers: Iterable[Json], volume: Json, **where: str) -> None:
    spec.setdefault("volumes", []).append(volume)
    for container in containers:
        container.setdefault("volumeMounts", []).append({"name": volume["name"], **where})
