"""Keeps the pods of a gang that may mix GPU models within its allowance of each."""

from msgspec.structs import replace

from scheduler_core.objects.amounts import Amounts, Tally, only_models
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.shape import Shape, on_model
from scheduler_core.placement.results import Assignment, Plan
from scheduler_core.state.columns import Columns, Mask


class ModelAllowance:
    """What is left of each model in one try."""

    def __init__(self, columns: Columns, allowance: Amounts) -> None:
        self._columns = columns
        self._left: Tally = only_models(allowance)

    def narrow(self, shape: Shape, mask: Mask | None) -> Mask | None:
        """`mask`, without the nodes of the models that have too little left for such a pod."""
        gpus, allocatable = shape.requests.get(GPU, 0), self._columns.allocatable
        for model, left in self._left.items():
            if gpus > max(left, 0) and model in allocatable:
                others = allocatable[model] == 0
                mask = others if mask is None else mask & others
        return mask

    def take(self, shape: Shape, row: int) -> None:
        """Count a pod that has been given this node."""
        if (model := self._columns.nodes[row].gpu_model) in self._left:
            self._left[model] -= shape.requests.get(GPU, 0)


def charged_to_models(plan: Plan, columns: Columns) -> Plan:
    """The plan, with each pod charged to the GPU model of its node."""
    return Plan(
        [
            Assignment(replace(pod, shape=on_model(pod.shape, columns.nodes[row].gpu_model)), row)
            for pod, row in plan.assignments
        ]
    )
