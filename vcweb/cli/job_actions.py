"""`vcweb hold`, `release`, `priority` and `cancel`."""

from argparse import Namespace
from contextlib import suppress

from scheduler_core.errors import InputError
from scheduler_core.objects.job import FINAL
from vcweb.cli.client import Api, MissingError, api_at

_DONE = {"hold": "held", "release": "released", "priority": "changed", "cancel": "cancelled"}


def run(options: Namespace) -> None:
    body = {"reason": options.reason, "priority_class": getattr(options, "priority_class", "")}
    with api_at(options) as api:
        api.post(f"{_path_of(api, options.key)}{options.command}/", body)
    print(f"{options.key} {_DONE[options.command]}")


def _path_of(api: Api, key: str) -> str:
    """Of the one Volcano Job, PodGroup or other workload that has this name."""
    namespace, _, name = key.partition("/")
    found = {}  # by the key of its pod group, its path and its kind
    for group in api.rows("pod-groups/", namespace=namespace, search=name):
        kind, _, workload = group["workload"].partition("/")
        if name in (group["name"], workload):
            group_key = f"{namespace}/{group['name']}"
            found[group_key] = f"pod-groups/{group_key}/", f"{group['workload_api']} {kind}"
    with suppress(MissingError):
        job = api.get(f"jobs/{key}/")
        if job["phase"] not in FINAL or not found:
            found[job["pod_group"] or ""] = f"jobs/{key}/", "Volcano Job"
    if not found:
        raise InputError(f"there is no Job or workload {key} that you may see; check its name")
    if len(found) > 1:
        choices = ", ".join(f"{group or 'none'} ({kind})" for group, (_, kind) in found.items())
        raise InputError(f"{key} is the name of several; give a pod group's instead: {choices}")
    ((path, _),) = found.values()
    return path
