"""Which resources a queue has a share of."""

from scheduler_core.objects.quantity import is_device_key
from scheduler_core.reporting.report import QueueFigures


def is_shared_out(figures: QueueFigures, resource: str) -> bool:
    """A way of asking for devices is only counted, unless some queue's share names it."""
    return resource in figures.steps or not is_device_key(resource)
