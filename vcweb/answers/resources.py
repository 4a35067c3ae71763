"""The cluster's resources, and the one that a page opens on."""

from scheduler_core.objects.quantity import is_device_key, is_gpu_model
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

    return max(resources_in_total(status), key=pressure, default="cpu")


def resources_of(status: ClusterStatus) -> list[str]:
    """A way of asking for devices is among them only if some queue's share names it."""
    unusable = (name for name in status.totals.unusable if not is_device_key(name))
    return in_reading_order({*status.totals.allocatable, *unusable})


def resources_in_total(status: ClusterStatus) -> list[str]:
    """`resources_of`, with GPUs counted once: not by model, nor by how they are asked for."""
    return [
        name for name in resources_of(status) if not (is_gpu_model(name) or is_device_key(name))
    ]


def gpu_models_of(status: ClusterStatus) -> list[str]:
    """The resources of the cluster's GPU models."""
    return list(filter(is_gpu_model, resources_of(status)))
