"""Names pod groups, present or gone, by the workloads that people submitted."""

import re
from collections.abc import Iterable

from scheduler_core.objects.workload import AUTOMATIC_PREFIX
from vcweb.mirror.history import Run

_BATCH = 500
_UID = re.compile(r"-[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$")


def workloads_of(keys: Iterable[str | None]) -> dict[str, str]:
    """`KIND/NAME`, for each key of a group. Anything else among `keys` is left out."""
    groups = [key for key in dict.fromkeys(keys) if key and "/" in key]
    found: dict[str, str] = {}
    for start in range(0, len(groups), _BATCH):
        runs = Run.objects.filter(group__in=groups[start : start + _BATCH]).order_by("created")
        found.update(runs.values_list("group", "workload"))
    return {key: found.get(key) or guessed(key) for key in groups}


def guessed(key: str) -> str:
    """For a group that went before workloads were recorded. A Job's ends in the Job's UID."""
    name = key.partition("/")[2]
    if _UID.search(name) and not name.startswith(AUTOMATIC_PREFIX):
        return f"Job/{_UID.sub('', name)}"
    return f"PodGroup/{name}"


def full_name(key: str, workload: str) -> str:
    """As in "Deployment default/web"."""
    kind, _, name = (workload or guessed(key)).partition("/")
    return f"{kind} {key.partition('/')[0]}/{name}"
