"""A pod is no victim until its `volcano.sh/cooldown-time` has passed since it was placed."""

from scheduler_core.objects.pod import Pod


class Cooldown:
    def safe_until(self, pod: Pod) -> float:
        return pod.placed_at + pod.cooldown if pod.cooldown else 0.0
