"""Kubernetes' rules between pods, as array operations over topology domains."""

import math
from collections.abc import Iterator

import numpy as np

from scheduler_core.objects.constraints import Constraints, HostPort, Term, TermKind
from scheduler_core.objects.shape import Holder
from scheduler_core.state.columns import Column, Columns, Mask, Room, Scores
from scheduler_core.state.domain_counts import Domains
from scheduler_core.state.topology import attracting, beside, in_domain, is_beside

_SIGNS = {TermKind.AFFINITY: 1, TermKind.ANTI_AFFINITY: -1}


def barred_by(term: Term, constraints: Constraints, nodes: Columns, room: Room) -> tuple[str, Mask]:
    """The nodes that one of a pod's own hard terms rules out."""
    match term.kind:
        case TermKind.AFFINITY:
            return "outside its pod affinity", ~_attracted(term, constraints, nodes, room)
        case TermKind.SHARED_VOLUME:
            return "away from a volume that it shares", ~_attracted(term, constraints, nodes, room)
        case TermKind.SHARED_DEVICES:
            return "away from a claim that it shares", ~_attracted(term, constraints, nodes, room)
        case TermKind.ANTI_AFFINITY:
            return "barred by its pod anti-affinity", is_beside(nodes, room, term, term.keys[0])
        case TermKind.SOLE_VOLUME:
            reason = "barred while another pod uses its ReadWriteOncePod claim"
            return reason, nodes.everywhere() & (term in room.tags)
        case TermKind.SPREAD:
            return f"against its spread over {term.keys[0]}", _too_skewed(
                term, constraints, nodes, room
            )


def repelled(constraints: Constraints, nodes: Columns, room: Room) -> Iterator[Mask]:
    """The nodes from which placed pods' anti-affinity bars a pod."""
    for term in constraints.marks:
        if term.kind is TermKind.ANTI_AFFINITY and not term.weight and Holder(term) in room.tags:
            yield is_beside(nodes, room, Holder(term), term.keys[0])


def port_in_use(port: HostPort, room: Room) -> Mask:
    """The nodes on which a pod uses this host port."""
    if not port.address:
        return room.tagged((port.number, port.protocol)) > 0
    return room.tagged(port) + room.tagged(HostPort(port.number, port.protocol, "")) > 0


def affinity_points(
    constraints: Constraints, nodes: Columns, room: Room, feasible: Mask
) -> Scores | float:
    """Points from 0 to 100 for its own preferred terms, and for placed pods' terms about it."""
    own = [(term, term) for term in constraints.terms if term.weight]
    theirs = [(term, Holder(term)) for term in constraints.marks if term.weight or term.attracts]
    pulls = [
        _SIGNS[term.kind] * max(term.weight, 1) * beside(nodes, room, tag, key)
        for term, tag in (*own, *theirs)
        if term.kind in _SIGNS and tag in room.tags
        for key in term.keys
    ]
    if not pulls or not feasible.any():
        return 0.0
    pull: Column = np.sum(pulls, axis=0)
    least, most = int(pull[feasible].min()), int(pull[feasible].max())
    return (pull - least) * (100 / max(most - least, 1))


def spread_points(
    constraints: Constraints, nodes: Columns, room: Room, feasible: Mask
) -> Scores | float:
    """Points from 0 to 100 for its `ScheduleAnyway` constraints. 0 without their labels."""
    terms = [term for term in constraints.terms if term.kind is TermKind.SPREAD and term.weight]
    if not terms:
        return 0.0
    judged = feasible & nodes.domains(tuple(term.keys[0] for term in terms)).labelled
    if not judged.any():
        return 0.0
    crowding = np.zeros(len(nodes))
    for term in terms:
        counts = in_domain(nodes, term.keys, room.tagged(term) * _counted(term, constraints, nodes))
        domains = np.count_nonzero(np.bincount(nodes.domains(term.keys).codes[judged]))
        crowding += counts * math.log(domains + 2) + term.max_skew - 1
    least, most = crowding[judged].min(), crowding[judged].max()
    return np.where(judged, 100 * (most + least - crowding) / most if most else 100.0, 0.0)


def _attracted(term: Term, constraints: Constraints, nodes: Columns, room: Room) -> Mask:
    if (near := attracting(nodes, room, term)) is not None:
        return near
    # The first of a kind may go anywhere. On drained nodes, so may one whose company could come.
    return nodes.domains(term.keys).labelled & (term in constraints.marks or room.drained)


def _too_skewed(term: Term, constraints: Constraints, nodes: Columns, room: Room) -> Mask:
    """Worked out by domain, and only then spread over the nodes."""
    domains: Domains
    domains, present, unlabelled = nodes.asked(_spread_over, term, constraints)
    counts = room.in_domains(term, domains).by_domain
    fewest = (
        np.minimum.reduce(counts.take(present)).item()
        if len(present) >= max(term.min_domains, 1)
        else 0
    )
    barred: Mask = unlabelled | (counts > fewest + term.max_skew - (term in constraints.marks))
    return domains.on_nodes(barred)


def _spread_over(
    nodes: Columns, term: Term, constraints: Constraints
) -> tuple[Domains, Column, Mask]:
    """Its domains of the nodes that count; the codes with such a node; and those with no label."""
    counted, domains = _counted(term, constraints, nodes), nodes.domains(term.keys)
    unlabelled = np.zeros(domains.number, dtype=np.bool_)
    unlabelled[domains.codes] = ~domains.labelled
    present = np.flatnonzero(np.bincount(domains.codes[counted]))
    if not np.array_equal(counted, domains.labelled):
        domains = Domains(domains.codes, counted, domains.number)
    return domains, present, unlabelled


def _counted(term: Term, constraints: Constraints, nodes: Columns) -> Mask:
    """The nodes that a spread takes into account. They have the labels of all of its kind."""
    alike = (t for t in constraints.terms if t.kind is TermKind.SPREAD and t.weight == term.weight)
    counted = nodes.domains(tuple(each.keys[0] for each in alike)).labelled
    if term.honours_affinity:
        counted = counted & nodes.within(constraints.required)
        for key, value in constraints.selector:
            counted = counted & nodes.label(key).among([value])
    if term.honours_taints:
        counted = counted & ~nodes.taints.where(
            lambda taints: any(map(constraints.is_barred_by, taints))
        )
    return counted
