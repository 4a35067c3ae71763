"""`vcweb hold`, `release`, `priority` and `cancel`."""

from argparse import Namespace
from contextlib import suppress

from scheduler_core.errors import InputError
from vcweb.cli.client import Api, MissingError, api_at

_DONE = {"hold": "held", "release": "released", "priority": "changed", "cancel": "cancelled"}


def run(options: Namespace) -> None:
    body = {"reason": options.reason, "priority_class": getattr(options, "priority_class", "")}
    with api_at(options.server) as api:
        api.post(f"{_path_of(api, options.key)}{options.command}/", body)
    print(f"{options.key} {_DONE[options.command]}")


def _path_of(api: Api, key: str) -> str:
    """A Volcano Job or a PodGroup of that name, or else the one group of such a workload."""
    for path in (f"jobs/{key}/", f"pod-groups/{key}/"):
        with suppress(MissingError):
            api.get(path)
            return path
    namespace, _, name = key.partition("/")
    groups = api.rows("pod-groups/", namespace=namespace, search=name)
    found = [f"{namespace}/{g['name']}" for g in groups if g["workload"].endswith(f"/{name}")]
    if not found:
        raise InputError(f"there is no Job or workload {key} that you may see; check its name")
    if len(found) > 1:
        raise InputError(f"{key} has several pod groups; name one of {', '.join(found[:5])}")
    return f"pod-groups/{found[0]}/"
