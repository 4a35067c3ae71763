"""The pods that the cluster itself depends on are never victims."""

import math

from scheduler_core.framework.hooks import EvictionGuard
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.pod import Pod


class Conformance(Plugin):
    """Protects critical pods for good."""

    name = "conformance"
    hooks = (EvictionGuard,)

    def safe_until(self, pod: Pod) -> float:
        """Never for a critical pod, and otherwise at once."""
        return math.inf if pod.critical else 0.0
