"""No plan takes more pods than their PodDisruptionBudgets allow."""

from collections.abc import Iterable

from scheduler_core.framework.hooks import DisruptionBudgetLookup
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.labels import meets
from scheduler_core.objects.pod import Pod
from scheduler_core.state.related import RelatedObjects


class DisruptionBudgets(Plugin):
    """Finds the PodDisruptionBudgets that select a pod."""

    name = "pdb"
    hooks = (DisruptionBudgetLookup,)

    def budgets_over(self, pod: Pod, related: RelatedObjects) -> Iterable[str]:
        """The budgets in the pod's namespace whose selector it meets."""
        return (
            budget.key
            for budget in related.budgets.within(pod.namespace)
            if budget.selector is not None and meets(pod.labels, budget.selector)
        )
