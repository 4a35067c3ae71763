"""`vcweb jobs`: the work that waits or runs, whatever its kind, the oldest first."""

from argparse import Namespace
from datetime import UTC, datetime

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.units import duration, in_reading_order, phrase
from scheduler_core.objects.wire import Json
from vcweb.cli.client import Api, api_at
from vcweb.cli.terminal import print_columns, print_json

_SHARED = ("namespace", "queue", "owner", "phase", "priority_class", "created", "placed", "cause")


def run(options: Namespace) -> None:
    with api_at(options) as api:
        found = _listed(api, options)
        if not found:
            api.require_queue(options.queue)
    if options.output == "json":
        print_json(found)
    else:
        headings = ["Name", "Kind", "Queue", "Owner", "Phase", "Pods", "Holds", "Age", "Cause"]
        print_columns(headings, map(_row, found))


def _listed(api: Api, options: Namespace) -> list[Json]:
    """Every pod group, and every Job whose pods cannot be made, which may have no group."""
    filters = {name: getattr(options, name) for name in ("namespace", "owner", "search")}
    filters["below"] = options.queue
    jobs = list(api.rows("jobs/", obstructed="true", **filters))
    groups = api.rows("pod-groups/", waiting=options.waiting, **filters)
    found = {f"{group['namespace']}/{group['name']}": _of_group(group) for group in groups}
    for job in jobs:
        found[job["pod_group"] or f"Job/{job['namespace']}/{job['name']}"] = _of_job(job)
    wanted = (each for each in found.values() if options.phase in (None, each["phase"]))
    return sorted(wanted, key=lambda each: (each["created"], each["namespace"], each["name"]))


def _of_group(group: Json) -> Json:
    kind, _, name = (group.get("workload") or f"PodGroup/{group['name']}").partition("/")
    return {"kind": kind, "name": name, **{field: group.get(field) for field in _SHARED}} | {
        "api_version": group.get("workload_api"),
        "pod_group": f"{group['namespace']}/{group['name']}",
        "pods": group["pods"] or group["min_member"],
        "allocated": group["allocated"],
    }


def _of_job(job: Json) -> Json:
    return {"kind": "Job", "name": job["name"], **{field: job.get(field) for field in _SHARED}} | {
        "api_version": Kind.JOB.api_version,
        "pod_group": job["pod_group"],
        "pods": sum(task["replicas"] for task in job["tasks"]),
        "allocated": {},
    }


def _row(work: Json) -> list[str]:
    held = [phrase(name, work["allocated"][name]) for name in in_reading_order(work["allocated"])]
    age = datetime.now(UTC) - datetime.fromisoformat(work["created"])
    return [
        f"{work['namespace']}/{work['name']}",
        *(work[field] or "-" for field in ("kind", "queue", "owner", "phase")),
        f"{work['placed']}/{work['pods']}",
        held[0] if held else "-",
        duration(age.total_seconds()).replace(" ", ""),
        work["cause"]["code"] if work["cause"] else "-",
    ]
