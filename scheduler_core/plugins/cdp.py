"""A pod is no victim until its `volcano.sh/cooldown-time` has passed since it was placed."""

from scheduler_core.framework.hooks import EvictionGuard
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.pod import Pod


class Cooldown(Plugin):
    """Protects a pod for its cooldown time."""

    name = "cdp"
    hooks = (EvictionGuard,)

    def safe_until(self, pod: Pod) -> float:
        """The end of its cooldown, if it states one."""
        return pod.placed_at + pod.cooldown if pod.cooldown else 0.0
