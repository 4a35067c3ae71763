"""Chooses how the claims that wait for their first consumer get their volumes."""

from collections.abc import Iterable

from scheduler_core.placement.results import Assignment
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.columns import Columns
from scheduler_core.state.nominations import Binding

PROVISIONING_S = 600.0  # as long as kube-scheduler waits
_SECOND_TRY_S = 10.0


def bindings_for(
    assignments: Iterable[Assignment], state: ClusterState, columns: Columns
) -> tuple[list[Binding], float]:
    """Choose a volume for each unbound claim, and say how long to wait for them.

    Each gets the smallest free volume that will do, or else a new one. The claims and volumes are
    noted as being bound.
    """
    storage = state.related.storage
    taken = state.being_bound
    rows = {key: row for pod, row in reversed(list(assignments)) for key in pod.claims}
    claims = [storage.claims[key] for key in rows if key not in taken]
    bindings, patience = [], PROVISIONING_S
    for claim in sorted(filter(storage.needs_volume, claims), key=lambda c: (-c.wants.size, c.key)):
        row, (free, supply) = rows[claim.key], storage.offers(claim)
        near = (v.key for v in free if v.key not in taken and columns.within(v.reach)[row])
        if (volume := next(near, "")) or columns.within(supply.provisioned)[row]:
            taken.update(filter(None, (claim.key, volume)))
            bindings.append(Binding(claim.key, columns.nodes[row].key, volume))
        else:  # several nodes counted on one volume; once it is bound, the counts are right
            patience = _SECOND_TRY_S
    return bindings, patience
