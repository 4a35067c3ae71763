"""The flags of the Job plugins, written as Go's flag package takes them."""

from collections.abc import Mapping, Sequence
from typing import Any

from scheduler_core.admission.job_spec import Task
from scheduler_core.admission.schema import Findings, choose

DEFAULTS: dict[str, dict[str, Any]] = {
    "env": {},
    "svc": {
        "publish-not-ready-addresses": False,
        "disable-network-policy": False,
        "inject-hosts-env": True,
    },
    "ssh": {
        "ssh-key-file-path": "/root/.ssh",
        "ssh-private-key": "",
        "ssh-public-key": "",
        "ssh-port": 22,
    },
    "mpi": {"master": "master", "worker": "worker", "port": 22},
    "pytorch": {
        "master": "master",
        "worker": "worker",
        "port": 23456,
        "wait-master-enabled": False,
        "wait-master-timeout": 300,
        "wait-master-image": "busybox:1.36.1",
    },
    "tensorflow": {role: role for role in ("ps", "worker", "chief", "evaluator")} | {"port": 2222},
    "ray": {
        "head": "head",
        "worker": "worker",
        "headContainer": "head",
        "workerContainer": "worker",
        "port": 6379,
        "dashboardPort": 8265,
        "clientPort": 10001,
    },
}
_IMPLIED = {"mpi": ("svc", "ssh"), "pytorch": ("svc",), "tensorflow": ("svc",), "ray": ("svc",)}
_ABSENT = ("hcclrank",)
_BOOLEANS = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)


def read_plugins(
    given: Mapping[str, Sequence[str]], tasks: Mapping[str, Task], findings: Findings
) -> dict[str, dict[str, Any]]:
    """The plugins that apply, implied ones included, in the order in which they are applied."""
    for name in given:
        if name in _ABSENT:
            findings.warn(f"spec.plugins.{name}", "vcweb lacks this plugin, and skips it")
        elif name not in DEFAULTS:
            findings.error(
                f"spec.plugins.{name}", f"no such plugin; {choose(name, tuple(DEFAULTS))}"
            )
    wanted = {*given, *(implied for name in given for implied in _IMPLIED.get(name, ()))}
    plugins = {n: _flags(n, given.get(n, ()), findings) for n in DEFAULTS if n in wanted}
    for name, role in (("mpi", "master"), ("ray", "head"), ("pytorch", "master")):
        if name in plugins and plugins[name][role] not in tasks:
            report = findings.warn if name == "pytorch" else findings.error
            fix = f"add one, or name yours with --{role}=NAME"
            report(f"spec.plugins.{name}", f"it needs a task named {plugins[name][role]!r}; {fix}")
    if "ray" in plugins:
        for role in ("head", "worker"):
            task, wanted = tasks.get(plugins["ray"][role]), plugins["ray"][f"{role}Container"]
            if task and all(
                c.get("name") != wanted for c in task.template["spec"].get("containers", ())
            ):
                fix = f"rename one, or name it with --{role}Container=NAME"
                findings.warn(
                    "spec.plugins.ray", f"task {task.name} has no container {wanted!r}; {fix}"
                )
    return plugins


def _flags(plugin: str, arguments: Sequence[str], findings: Findings) -> dict[str, Any]:
    flags, path = dict(DEFAULTS[plugin]), f"spec.plugins.{plugin}"
    words = iter(arguments)
    for word in words:
        name, equals, value = word.strip().lstrip("-").partition("=")
        if name not in flags:
            fix = choose(name, tuple(flags)) if flags else "this plugin takes none"
            findings.warn(path, f"unknown argument {name[:60]!r}, which is ignored; {fix}")
        elif isinstance(flags[name], bool):
            flags[name] = _BOOLEANS.get(value.lower() if equals else "true", flags[name])
            if equals and value.lower() not in _BOOLEANS:
                findings.error(f"{path}.{name}", f"{value[:60]!r} is not true or false; use one")
        else:
            value = value if equals else next(words, "")
            if isinstance(flags[name], str):
                flags[name] = value
            elif value.isdecimal() and len(value) < 6 and 0 < int(value) < 65536:
                flags[name] = int(value)
            else:
                findings.error(f"{path}.{name}", f"{value[:60]!r} is no number; use 1 to 65535")
    return flags
