"""Job plugins: the objects that a Job's pods need, and what is added to each pod."""

from scheduler_core.controllers.jobs.plugins.base import Plugin
from scheduler_core.controllers.jobs.plugins.frameworks import Mpi, PyTorch, Ray, TensorFlow
from scheduler_core.controllers.jobs.plugins.networking import Env, Svc
from scheduler_core.controllers.jobs.plugins.ssh import Ssh
from scheduler_core.controllers.jobs.view import JobView

__all__ = ["Plugin", "plugins_of"]

_PLUGINS: dict[str, type[Plugin]] = {
    "env": Env,
    "svc": Svc,
    "ssh": Ssh,
    "mpi": Mpi,
    "pytorch": PyTorch,
    "tensorflow": TensorFlow,
    "ray": Ray,
}


def plugins_of(blueprint: JobView) -> list[Plugin]:
    return [_PLUGINS[name](blueprint, flags) for name, flags in blueprint.spec.plugins.items()]
