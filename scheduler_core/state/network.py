"""The network's domains as a tree over the rows of `Columns`.

A *domain* is a set of nearby nodes, such as a rack. A lower *tier* is closer. The cluster is one
more domain, a tier above the highest.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_core.objects.topology import NetworkTopology

CLUSTER = "cluster"


class DomainSpec(NamedTuple):
    """A domain as a HyperNode or the node labels give it."""

    tier: int
    name: str
    tier_name: str
    rows: frozenset[int]


@dataclass(eq=False, slots=True)
class Domain:
    """A domain in its tree."""

    number: int  # its place in `Network.domains`, and in every array that has a value for each
    tier: int
    name: str
    tier_name: str
    rows: NDArray[np.intp]
    parent: "Domain | None" = None
    # Its children. If it has nodes besides theirs, those come last, as a part that `is_rest`.
    parts: "list[Domain]" = field(default_factory=list)
    is_rest: bool = False

    @property
    def lineage(self) -> Iterator["Domain"]:
        """Itself, and then each domain above it."""
        domain: Domain | None = self
        while domain:
            yield domain
            domain = domain.parent


class Network:
    """The domains of one set of nodes. The specs must nest."""

    def __init__(
        self, specs: Iterable[DomainSpec], nodes: int, left_out: Mapping[str, str] | None = None
    ) -> None:
        in_order = sorted(specs, key=lambda spec: (spec.tier, spec.name))
        self.exists = bool(in_order)  # there is some domain besides the cluster
        self.left_out = left_out or {}  # by name, with the reason
        top = in_order[-1].tier + 1 if in_order else 1
        in_order.append(DomainSpec(top, CLUSTER, "", frozenset(range(nodes))))
        self.domains = [
            Domain(number, tier, name, tier_name, np.array(sorted(rows), dtype=np.intp))
            for number, (tier, name, tier_name, rows) in enumerate(in_order)
        ]
        self.root = self.domains[-1]
        self.named = self.domains[:-1]
        self._nodes = nodes
        self._lowest = self._link()  # for each node, the number of its lowest domain
        self._add_the_rest()
        self.tiers = np.array([each.tier for each in self.domains])
        self.parents = np.array([(each.parent or each).number for each in self.domains])
        self.is_real = np.array([not each.is_rest for each in self.domains])
        self._rows = np.concatenate([each.rows for each in self.domains])
        self._owners = np.repeat(np.arange(len(self.domains)), [len(d.rows) for d in self.domains])
        self._masks: dict[Domain, NDArray[np.bool_]] = {}
        self.tiers_by_name: dict[str, set[int]] = {}
        for each in self.named:
            if each.tier_name:
                self.tiers_by_name.setdefault(each.tier_name, set()).add(each.tier)

    @cached_property
    def by_tier(self) -> dict[int, NDArray[np.intp]]:
        """For each tier below the cluster, the number of each node's domain there, or -1."""
        by_tier: dict[int, NDArray[np.intp]] = {}
        for each in self.named:
            if each.tier not in by_tier:
                by_tier[each.tier] = np.full(self._nodes, -1, dtype=np.intp)
            by_tier[each.tier][each.rows] = each.number
        return by_tier

    def sums(self, per_node: NDArray[np.int64]) -> NDArray[np.float64]:
        """For each domain, the sum over its nodes."""
        return np.bincount(self._owners, per_node[self._rows], len(self.domains))  # type: ignore[return-value]

    def mask(self, domain: Domain) -> NDArray[np.bool_]:
        """The domain's nodes. The caller must not change it."""
        if domain not in self._masks:
            self._masks[domain] = np.zeros(self._nodes, dtype=np.bool_)
            self._masks[domain][domain.rows] = True
        return self._masks[domain]

    def lowest_of(self, row: int) -> Domain:
        """The lowest domain that has this node."""
        return self.domains[self._lowest.item(row)]

    def lowest_with(self, rows: Collection[int]) -> Domain:
        """The lowest domain that has all of these nodes. There must be one at least."""
        first, *others = {self.lowest_of(row) for row in rows}
        common = set(first.lineage).intersection(*(each.lineage for each in others))
        return min(common, key=lambda domain: domain.tier)

    def inside(self, domain: Domain) -> NDArray[np.bool_]:
        """For each domain, whether it is this one or lies below it."""
        if domain is self.root:
            return np.ones(len(self.domains), dtype=np.bool_)
        inside, pending = np.zeros(len(self.domains), dtype=np.bool_), [domain]
        while pending:
            inside[(each := pending.pop()).number] = True
            pending += each.parts
        return inside

    def limit_of(self, topology: NetworkTopology) -> int | None:
        """The highest tier that a topology allows, or None if its limit can never be met."""
        if not topology.is_hard:
            return self.root.tier
        if topology.problem or not self.exists:
            return None
        if topology.tier is not None:
            return min(topology.tier, self.root.tier)
        tiers = self.tiers_by_name.get(topology.tier_name, ())
        return min(tiers) if len(tiers) == 1 else None

    def word_for(self, tier: int) -> str:
        """What a domain of this tier is called, such as `rack`."""
        if tier >= self.root.tier:
            return CLUSTER
        names = [name for name, tiers in self.tiers_by_name.items() if tier in tiers]
        return names[0].rpartition("/")[2] if len(names) == 1 else f"tier-{tier} domain"

    def _link(self) -> NDArray[np.intp]:
        """Going down the tiers, a domain's parent is the last that had its nodes."""
        lowest = np.full(self._nodes, self.root.number, dtype=np.intp)
        for domain in reversed(self.named):
            domain.parent = self.domains[lowest[domain.rows[0]]] if len(domain.rows) else self.root
            lowest[domain.rows] = domain.number
        for domain in self.named:
            (domain.parent or self.root).parts.append(domain)
        for domain in self.domains:
            domain.parts.sort(key=lambda part: part.name)
        return lowest

    def _add_the_rest(self) -> None:
        parents: Sequence[Domain] = [each for each in self.domains if each.parts]
        for domain in parents:
            rows = domain.rows[self._lowest[domain.rows] == domain.number]
            if len(rows):
                rest = Domain(len(self.domains), domain.tier, "", "", rows, domain, is_rest=True)
                self.domains.append(rest)
                domain.parts.append(rest)
