"""No plan takes more pods than their PodDisruptionBudgets allow."""

from collections.abc import Iterable

from scheduler_core.objects.labels import meets
from scheduler_core.objects.pod import Pod
from scheduler_core.state.related import RelatedObjects


class DisruptionBudgets:
    def budgets_over(self, pod: Pod, around: RelatedObjects) -> Iterable[str]:
        return (
            budget.key
            for budget in around.budgets.within(pod.namespace)
            if budget.selector is not None and meets(pod.labels, budget.selector)
        )
