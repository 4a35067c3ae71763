"""The cluster's resources, and the one that a page opens on."""

from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.units import in_reading_order
from scheduler_core.reporting.report import QueueFigures
from vcweb.mirror.models import ClusterStatus, Queue


def most_contended(status: ClusterStatus) -> str:
    """The resource of which the queues want the largest part. A device wins a near tie."""
    root = Queue.objects.filter(name=ROOT).first()
    figures = root.figures if root else QueueFigures()

    def pressure(name: str) -> float:
        wanted = sum(p.get(name, 0) for p in (figures.allocated, figures.inqueue, figures.pending))
        return float(wanted / (status.totals.total.get(name) or 1)) * (1.25 if "/" in name else 1)

    return max(resources_of(status), key=pressure, default="cpu")


def resources_of(status: ClusterStatus) -> list[str]:
    return in_reading_order({*status.totals.allocatable, *status.totals.unusable})
