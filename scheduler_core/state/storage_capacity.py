"""Where a provisioner has the capacity for a new volume."""

from collections.abc import Iterable

from scheduler_core.objects.csi import StorageCapacity
from scheduler_core.objects.labels import NodeSelectorTerms, NodeTerm, Requirement
from scheduler_core.objects.storage import Disk


def with_capacity(
    allowed: NodeSelectorTerms, wants: Disk, capacities: Iterable[StorageCapacity]
) -> NodeSelectorTerms:
    """The part of `allowed` for which some capacity of the class is large enough.

    As in kube-scheduler, each claim is judged alone: only the driver knows how its sizes add up.
    """
    terms: list[NodeTerm] = []
    values_by_label: dict[str, set[str]] = {}
    for each in capacities:
        if each.storage_class != wants.storage_class or each.largest < wants.size:
            continue
        match each.nodes:
            case None:
                continue
            case ():
                return allowed
            case (Requirement(key, "In", values),):  # a driver of local disks has one for each node
                values_by_label.setdefault(key, set()).update(values)
            case requirements:
                terms.append(NodeTerm(requirements))
    for key, all_values in sorted(values_by_label.items()):
        terms.append(NodeTerm((Requirement(key, "In", tuple(sorted(all_values))),)))
    if allowed is None:
        return tuple(terms)
    return tuple(
        NodeTerm(first.match_expressions + second.match_expressions)
        for first in allowed
        for second in terms
    )
