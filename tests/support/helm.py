"""The Helm chart, rendered or installed."""

import subprocess

import yaml

from tests.support.processes import REPOSITORY, environment, require

CHART = REPOSITORY / "charts/vcweb"
_HINTS = {"promtool": "install your system's prometheus package"}


def run_tool(*argv, **variables):
    require(argv[0], hint=_HINTS.get(argv[0], "`make tools` installs it from conda-forge"))
    options = {"capture_output": True, "text": True, "env": environment() | variables}
    return subprocess.run(list(map(str, argv)), cwd=REPOSITORY, **options)


def helm(*arguments, values=None):
    """`values` are by their dotted names."""
    flags = [
        f"--set={name}={value}".replace("=True", "=true") for name, value in (values or {}).items()
    ]
    return run_tool("helm", *arguments, "--namespace=vcweb", *flags)


def objects_in(done):
    """By kind and name."""
    assert done.returncode == 0, done.stderr
    found = filter(None, yaml.safe_load_all(done.stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in found}


def rendered(values=None):
    return objects_in(helm("template", "vcweb", CHART, values=values))
