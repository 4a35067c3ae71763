"""The pods that the cluster itself depends on are never victims."""

from scheduler_core.objects.pod import Pod


class Conformance:
    def protects(self, pod: Pod) -> bool:
        return pod.critical
