"""Which GPU model each node has. A placed pod's GPUs are charged to its node's model too."""

import re
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from scheduler_core.objects.amounts import without_models
from scheduler_core.objects.constraints import Constraints
from scheduler_core.objects.labels import NodeTerm, Requirement
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import GPU, GPU_MODEL, is_gpu_model
from scheduler_core.objects.queue import Queue

OTHER = "other"  # the model of a node that lacks the label
MOST_MODELS = 64
_WORD = re.compile(r"[a-z0-9]+")


class GpuModels:
    """The models that nodes are told apart by.

    None are counted until a node has the label or a queue names a model. Until then the only one
    would be `other`, which would repeat every figure of GPUs.
    """

    def __init__(self) -> None:
        self.label = ""
        self.names: frozenset[str] = frozenset()
        self.left_out = 0  # values of the label beyond `MOST_MODELS`, which count as `other`

    def learn(self, nodes: Iterable[Node], queues: Iterable[Queue]) -> bool:
        """Work out the names again. True if they have changed."""
        before, values = self.names, set[str]()
        if self.label:
            values = {value for node in nodes if (value := node.labels.get(self.label))}
            if values or any(is_gpu_model(r) for each in queues for r in each.limited_resources):
                values.add(OTHER)
        named = sorted(values - {OTHER})
        self.left_out = len(named[MOST_MODELS:])
        self.names = frozenset(values.difference(named[MOST_MODELS:]))
        return self.names != before

    def with_model(self, node: Node) -> Node:
        """The node, with its GPUs also under the resource of its model."""
        model, allocatable = "", without_models(node.allocatable)
        if self.names:
            value = node.labels.get(self.label, OTHER)
            model = GPU_MODEL + (value if value in self.names else OTHER)
            if GPU in allocatable:
                allocatable[model] = allocatable[GPU]
        return replace(node, gpu_model=model, allocatable=allocatable)


def only_on(constraints: Constraints, label: str, models: Sequence[str]) -> Constraints:
    """The constraints of a pod that may run on these models alone, which are values of `label`."""
    requirements = [Requirement(label, "In", tuple(models))]
    if OTHER in models:
        requirements.append(Requirement(label, "DoesNotExist"))
    return replace(constraints, required=tuple(NodeTerm((each,)) for each in requirements))


def models_required(constraints: Constraints, label: str) -> list[str]:
    """The resources of the models that a pod's selector or affinity names, if it needs one."""
    if value := dict(constraints.selector).get(label):
        return [GPU_MODEL + value]
    by_term = [
        [
            v
            for e in term.match_expressions
            if (e.key, e.operator) == (label, "In")
            for v in e.values
        ]
        for term in constraints.required or ()
    ]
    return sorted({GPU_MODEL + v for values in by_term for v in values}) if all(by_term) else []


def models_named(text: str, models: Collection[str]) -> list[str]:
    """The models that a person may mean: in any case, or by words of their name, such as h100."""
    if exact := [each for each in models if each.lower() == text.lower()]:
        return exact
    words = set(_WORD.findall(text.lower()))
    return sorted(each for each in models if words and words <= set(_WORD.findall(each.lower())))
