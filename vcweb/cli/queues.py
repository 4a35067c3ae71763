"""`vcweb queues`: each queue's share and use, in tree order."""

from argparse import Namespace
from collections.abc import Iterator

from scheduler_core.errors import InputError
from scheduler_core.objects.quantity import is_device_key
from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.units import figure, in_reading_order, label
from scheduler_core.objects.wire import Json
from vcweb.cli.client import api_at
from vcweb.cli.terminal import print_columns, print_json

_FIGURES = ("deserved", "allocated", "inqueue", "pending")


def run(options: Namespace) -> None:
    with api_at(options) as api:
        filters = {"search": options.search, "state": options.state, "parent": options.parent}
        queues = list(api.rows("queues/", **filters))
        api.require_queue(options.parent)
        totals = api.get("cluster/")
    if options.output == "json":
        print_json(queues)
        return
    known = in_reading_order({*totals["allocatable"], *totals["unusable"]}) or ["cpu"]
    if (resource := options.resource or known[0]) not in known and not is_device_key(resource):
        raise InputError(f"no node has {resource}; use one of {', '.join(known)}")
    rows = (_row(queue, depth, resource) for queue, depth in _in_tree_order(queues))
    print_columns(["Queue", "State", "Weight", "Resource", *_FIGURES, "Capability"], rows)


def _in_tree_order(queues: list[Json]) -> Iterator[tuple[Json, int]]:
    """Each with its depth. One whose parent is not listed stands at the top."""
    names, children = {queue["name"] for queue in queues} - {ROOT}, dict[str, list[Json]]()
    for queue in (each for each in queues if each["name"] != ROOT):
        children.setdefault(queue["parent"] if queue["parent"] in names else "", []).append(queue)

    def below(parent: str, depth: int) -> Iterator[tuple[Json, int]]:
        for queue in children.pop(parent, ()):
            yield queue, depth
            yield from below(queue["name"], depth + 1)

    for parent in ["", *children]:  # the others are left only where parents form a cycle
        yield from below(parent, 0)


def _row(queue: Json, depth: int, resource: str) -> list[str]:
    status = queue["status"]
    figures = [figure(resource, status[name].get(resource, 0)) for name in _FIGURES]
    if status["steps"].get(resource, {"settled_by": "unnamed"})["settled_by"] == "unnamed":
        figures[0] = "-"
    limit = status["capability"].get(resource)
    return [
        "  " * depth + queue["name"],
        status["state"],
        str(queue["weight"]),
        label(resource),
        *figures,
        "unlimited" if limit is None else figure(resource, limit),
    ]
