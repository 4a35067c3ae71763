"""Sums over topology domains, as array operations."""

from collections.abc import Hashable, Sequence

import numpy as np

from scheduler_core.objects.constraints import Term
from scheduler_core.state.columns import Column, Columns, Mask, Room


def in_domain(columns: Columns, keys: Sequence[str], counts: Column) -> Column:
    """For each node, the sum of `counts` over its domain. A node without the labels gets 0."""
    domains = columns.domains(tuple(keys))
    sums = np.bincount(domains.codes, weights=counts * domains.labelled).astype(np.int64)
    return sums[domains.codes] * domains.labelled


def beside(columns: Columns, room: Room, tag: Hashable, key: str) -> Column:
    """For each node, the pods with this tag that share its domain."""
    return in_domain(columns, (key,), room.tagged(tag))


def is_beside(columns: Columns, room: Room, tag: Hashable, key: str) -> Mask:
    """`beside(...) > 0`, without a pass over the nodes. It is good until the room changes."""
    return room.in_domains(tag, columns.domains((key,))).occupied


def attracting(columns: Columns, room: Room, term: Term) -> Mask | None:
    """The nodes that a required affinity allows, or None if no pod anywhere matches it."""
    if term not in room.tags:
        return None
    near = [is_beside(columns, room, term, key) for key in term.keys]
    return np.logical_and.reduce(near) if np.any(near) else None
