"""The nodes that a pod could ever use, which decide the least that it could be charged."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler_core.objects.constraints import Constraints, Toleration
from scheduler_core.objects.labels import NodeSelectorTerms, reaches
from scheduler_core.objects.node import Node


class NodeRules(NamedTuple):
    """A pod's own rules about nodes."""

    selector: tuple[tuple[str, str], ...] = ()
    required: NodeSelectorTerms = None
    tolerations: tuple[Toleration, ...] = ()

    @classmethod
    def of(cls, constraints: Constraints) -> "NodeRules":
        """Those of these constraints."""
        return cls(constraints.selector, constraints.required, constraints.tolerations)

    def nodes_with_devices(self, nodes: Mapping[str, Node]) -> list[Node]:
        """The usable ones that the rules allow, or all if there is none of those."""
        is_barred_by = Constraints(tolerations=self.tolerations).is_barred_by
        with_devices = [node for node in nodes.values() if node.devices]
        allowed = [
            node
            for node in with_devices
            if node.usable
            and all(node.labels.get(key) == value for key, value in self.selector)
            and reaches(self.required, node.key, node.labels)
            and not any(map(is_barred_by, node.taints))
        ]
        return allowed or with_devices


def standing_of(node: Node | None) -> object:
    """All of a node that `NodeRules` look at."""
    return node and node.devices and (node.usable, node.labels, node.taints)
