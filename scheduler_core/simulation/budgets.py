"""What the disruption controller would make of a PodDisruptionBudget."""

import math
import re
from collections.abc import Iterable

from scheduler_core.objects.kinds import Kind, read
from scheduler_core.objects.labels import meets
from scheduler_core.objects.namespace import DisruptionBudget
from scheduler_core.objects.wire import Json, dig, text_at


def covered_by(budget: Json, pods: Iterable[Json]) -> list[Json]:
    record = read(Kind.DISRUPTION_BUDGET, budget)
    assert isinstance(record, DisruptionBudget)
    namespace = text_at(budget, "metadata", "namespace")
    return [
        pod
        for pod in pods
        if record.selector is not None
        and text_at(pod, "metadata", "namespace") == namespace
        and isinstance(labels := pod["metadata"].get("labels", {}), dict)
        and meets(labels, record.selector)
    ]


def disruptions_allowed(budget: Json, covered: list[Json], expected: int) -> int:
    healthy = sum(
        text_at(pod, "status", "phase") == "Running" and "deletionTimestamp" not in pod["metadata"]
        for pod in covered
    )
    if (most := dig(budget, "spec", "maxUnavailable")) is not None:
        return max(healthy - max(expected - _pods(most, expected), 0), 0)
    return max(healthy - _pods(dig(budget, "spec", "minAvailable"), expected), 0)


def _pods(value: object, expected: int) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,10})(%?)", str(value))):
        return 0
    return math.ceil(int(match[1]) * expected / 100) if match[2] else int(match[1])
