"""Kubernetes' hard placement rules. Resources, pod slots and cordons are checked without it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import Enforcer, InterPodFilter, NodeFilter
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.constraints import Attachment, Constraints, TermKind, Volumes
from scheduler_core.objects.labels import NodeTerm
from scheduler_core.objects.shape import Shape
from scheduler_core.plugins import inter_pod
from scheduler_core.state.columns import Column, Columns, Mask, Room

_SWITCHES = {
    "predicate.PodAffinityEnable": (TermKind.AFFINITY, TermKind.ANTI_AFFINITY),
    "predicate.PodTopologySpreadEnable": (TermKind.SPREAD,),
    "predicate.VolumeBindingEnable": (TermKind.SHARED_VOLUME, TermKind.SOLE_VOLUME),
}
_NO_VOLUME = "with no volume for its claim"
_NO_CAPACITY = "without the storage capacity for its claim"
_MOST_LABELS = 3


@dataclass(frozen=True)
class Predicates(Plugin):
    """Filters nodes as kube-scheduler does. Each field turns some filters on."""

    name = "predicates"
    hooks = (NodeFilter, InterPodFilter, Enforcer)

    taints: bool
    node_affinity: bool
    ports: bool
    volume_zones: bool
    attach_limits: bool
    term_kinds: frozenset[TermKind]

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read the switches. All are on by default."""
        is_on = partial(arguments.boolean, default=True)
        is_on("predicate.CacheEnable")  # answers are always kept, and are never stale
        return cls(
            taints=is_on("predicate.TaintTolerationEnable"),
            node_affinity=is_on("predicate.NodeAffinityEnable"),
            ports=is_on("predicate.NodePortsEnable"),
            volume_zones=is_on("predicate.VolumeZoneEnable"),
            attach_limits=is_on("predicate.NodeVolumeLimitsEnable"),
            term_kinds=frozenset([TermKind.SHARED_DEVICES]).union(
                *(kinds for name, kinds in _SWITCHES.items() if is_on(name))
            ),
        )

    def enforces(self, kind: TermKind) -> bool:
        """Whether the filter for such terms is switched on."""
        return kind in self.term_kinds

    def reject(self, constraints: Constraints, nodes: Columns) -> Iterator[tuple[str, Mask]]:
        """The nodes that its selector, node affinity, tolerations or volumes rule out."""
        if self.node_affinity:
            for key, value in constraints.selector:
                yield f"without the label {key}={value}", ~nodes.label(key).among([value])
            if constraints.required is not None:
                yield _outside(constraints.required), ~nodes.within(constraints.required)
        if self.taints:
            for taint in dict.fromkeys(t for taints in nodes.taints.distinct for t in taints):
                if constraints.is_barred_by(taint):
                    yield f"with the taint {taint}", nodes.with_taint(taint)
        yield from self._out_of_reach(constraints.volumes, nodes)

    def filter(self, shape: Shape, nodes: Columns, room: Room) -> Iterator[tuple[str, Mask]]:
        """The nodes that host ports, terms between pods or volume limits rule out."""
        constraints = shape.constraints
        if self.ports:
            for port in constraints.ports:
                yield f"with the host port {port.number} in use", inter_pod.port_in_use(port, room)
        for term in constraints.all_terms:
            if not term.weight and term.kind in self.term_kinds:
                yield inter_pod.barred_by(term, constraints, nodes, room)
        if TermKind.ANTI_AFFINITY in self.term_kinds:
            for mask in inter_pod.repelled(constraints, nodes, room):
                yield "barred by another pod's anti-affinity", mask
        if TermKind.SHARED_VOLUME in self.term_kinds:
            for supply in constraints.volumes.supplies:
                offers, stock = nodes.offering(supply)
                spoken_for = np.bincount(stock, weights=room.tagged(supply.storage_class))[stock]
                too_few = spoken_for + constraints.volumes.supplies.count(supply) > offers
                yield _NO_VOLUME, ~nodes.within(supply.allowed) & too_few
                if supply.provisioned is not supply.allowed:
                    yield _NO_CAPACITY, ~nodes.within(supply.provisioned) & too_few
        wanted = constraints.volumes.attachments if self.attach_limits else ()
        for driver in dict.fromkeys(each.driver for each in wanted):
            too_many = _attached(driver, wanted, room) > nodes.asked(Columns.attach_limit, driver)
            yield f"at the limit for attached volumes of {driver}", too_many

    def _out_of_reach(self, volumes: Volumes, nodes: Columns) -> Iterator[tuple[str, Mask]]:
        if TermKind.SHARED_VOLUME in self.term_kinds:
            if volumes.obstacle:
                yield _NO_VOLUME, nodes.everywhere()
            for reach in volumes.reaches:
                yield "out of its volume's reach", ~nodes.within(reach)
        if self.volume_zones:
            for zone in volumes.zones:
                yield "outside its volume's zone", ~nodes.within(zone)


def _outside(terms: Sequence[NodeTerm]) -> str:
    keys = (r.key for term in terms for r in (*term.match_expressions, *term.match_fields))
    labels = ", ".join(list(dict.fromkeys(keys))[:_MOST_LABELS])
    return f"outside its node affinity for {labels}" if labels else "outside its node affinity"


def _attached(driver: str, wanted: Sequence[Attachment], room: Room) -> Column:
    """How many of a driver's volumes each node would have, or 0 where the pod would add none."""
    unshared = Attachment(driver)
    present = room.tagged(unshared)
    added = np.full_like(present, wanted.count(unshared))
    for tag, rows in room.tags.items():
        if isinstance(tag, Attachment) and tag.driver == driver and tag.shared_claim:
            present[list(rows)] += 1
    for each in wanted:
        if each.driver == driver and each.shared_claim:
            added += room.tagged(each) == 0
    return np.where(added > 0, present + added, 0)
