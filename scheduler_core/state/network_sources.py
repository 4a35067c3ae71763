"""Works out the network's domains from HyperNodes and node labels, and leaves the bad ones out."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from scheduler_core.objects.hyper_node import Discovery, HyperNode
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.labels import NodeTerm
from scheduler_core.state.columns import Columns
from scheduler_core.state.network import DomainSpec, Network


class NetworkSources:
    """The objects that describe the network."""

    def __init__(self) -> None:
        self.hyper_nodes: dict[str, HyperNode] = {}
        self.discoveries: dict[str, Discovery] = {}
        # An observer takes the HyperNodes that Volcano's controller has made from labels.
        self.reads_labels = True
        # A change to any node asks for all of this again, and most names stay as they were.
        self._names: frozenset[str] = frozenset()
        self._matches: dict[str, set[str]] = {}  # by pattern, among those names

    def records(self, kind: Kind) -> dict[str, HyperNode] | dict[str, Discovery]:
        """Those of one of the two kinds, by key."""
        return self.hyper_nodes if kind is Kind.HYPER_NODE else self.discoveries

    def put(self, record: HyperNode | Discovery) -> bool:
        """Add or update a record. False if that cannot have changed a domain."""
        if isinstance(record, HyperNode):
            old = self.hyper_nodes.get(record.key)
            self.hyper_nodes[record.key] = record
            return not old or replace(old, node_count=record.node_count) != record
        before = self.discoveries.pop(record.key, Discovery(record.key))
        if record != Discovery(record.key):
            self.discoveries[record.key] = record
        return record != before

    @property
    def hierarchies(self) -> list[tuple[str, ...]]:
        """The lists of label keys that give domains, each the widest first."""
        found = self.discoveries.values() if self.reads_labels else ()
        return sorted({keys for each in found for keys in each.hierarchies})

    def network(self, columns: Columns) -> Network:
        """The domains of these nodes."""
        hierarchies = self.hierarchies
        stored = {
            name: each
            for name, each in self.hyper_nodes.items()
            if not (hierarchies and each.is_from_labels)
        }
        left_out = {name: each.problem for name, each in stored.items() if each.problem}
        self._match_patterns(stored, columns)
        own = {name: self._own_rows(each, columns) for name, each in stored.items()}
        specs = list(_from_labels(hierarchies, columns))
        for name, each in stored.items():
            if name in (below := _below(name, stored)):
                left_out[name] = "it is a member of itself, through the HyperNodes that it lists"
            elif not each.problem:
                rows = own[name].union(*(own[child] for child in below))
                specs.append(DomainSpec(each.tier, name, each.tier_name, rows))
        overlapping = _overlapping(specs)
        for position, other in overlapping.items():
            left_out[specs[position].name] = (
                f"it shares nodes with {specs[other].name}, and neither lies within the other in "
                "a lower tier"
            )
        kept = (spec for position, spec in enumerate(specs) if position not in overlapping)
        return Network(kept, len(columns), left_out)

    def _match_patterns(self, stored: dict[str, HyperNode], columns: Columns) -> None:
        patterns = {pattern for each in stored.values() for pattern in each.patterns}
        names = frozenset(columns.rows if patterns else ())
        added, known, self._matches = names - self._names, self._matches, {}
        for pattern in patterns:
            matches = filter(re.compile(pattern).search, added if pattern in known else names)
            self._matches[pattern] = (known.get(pattern, set()) & names).union(matches)
        self._names = names

    def _own_rows(self, hyper_node: HyperNode, columns: Columns) -> frozenset[int]:
        names = set(hyper_node.nodes).union(*(self._matches[p] for p in hyper_node.patterns))
        rows = {columns.rows[name] for name in names if name in columns.rows}
        for requirements in hyper_node.selectors:
            rows.update(np.flatnonzero(columns.matching(NodeTerm(requirements))).tolist())
        return frozenset(rows)


def _below(name: str, stored: dict[str, HyperNode]) -> set[str]:
    """The HyperNodes that one lists, directly or through others."""
    found: set[str] = set()
    pending = [name]
    while pending:
        children = {each for each in stored[pending.pop()].children if each in stored} - found
        found |= children
        pending += children
    return found


def _from_labels(hierarchies: Sequence[tuple[str, ...]], columns: Columns) -> Iterator[DomainSpec]:
    """A domain is its whole path of values, so two blocks may each have a rack r1."""
    levels = {
        (len(keys) - depth, keys[: depth + 1]) for keys in hierarchies for depth in range(len(keys))
    }
    for tier, keys in sorted(levels):
        by_path: dict[tuple[str, ...], list[int]] = {}
        for row, node in enumerate(columns.nodes):
            by_path.setdefault(tuple([node.labels.get(key, "") for key in keys]), []).append(row)
        for path, rows in by_path.items():
            if all(path):
                yield DomainSpec(tier, "/".join(path), keys[-1], frozenset(rows))


def _overlapping(specs: Sequence[DomainSpec]) -> dict[int, int]:
    """The positions of the domains to leave out, each with that of one that it does not nest with.

    Those that clash with the most others go first, so one that matches every node takes no rack
    with it. Of two that clash only with each other, neither can be told to be right, and both go.
    """
    of_node: dict[int, list[int]] = {}
    for position in sorted(range(len(specs)), key=lambda each: specs[each].tier):
        for row in specs[position].rows:
            of_node.setdefault(row, []).append(position)
    shared = Counter[tuple[int, int]]()
    for positions, nodes in Counter(map(tuple, of_node.values())).items():
        shared.update(dict.fromkeys(combinations(positions, 2), nodes))
    clashes = [
        (lower, higher)
        for (lower, higher), nodes in shared.items()
        if specs[lower].tier == specs[higher].tier or nodes < len(specs[lower].rows)
    ]
    left_out: dict[int, int] = {}
    while clashes:
        counts = Counter(position for pair in clashes for position in pair)
        most = max(counts.values())
        for pair in sorted(clashes):
            for position, other in (pair, pair[::-1]):
                if counts[position] == most:
                    left_out.setdefault(position, other)
        clashes = [pair for pair in clashes if left_out.keys().isdisjoint(pair)]
    return left_out
