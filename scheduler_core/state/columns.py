"""Nodes as NumPy columns, one row a node in order of name, so that ties go to the first name."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.objects.constraints import EACH_NODE, WHOLE_CLUSTER, Supply, Taint
from scheduler_core.objects.device_use import COMMON, charged_part
from scheduler_core.objects.labels import NodeSelectorTerms, NodeTerm, Requirement
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import is_gpu, is_gpu_model
from scheduler_core.objects.shape import Shape, Tags
from scheduler_core.state.domain_counts import DomainCounts, Domains
from scheduler_core.state.indexes import count_into
from scheduler_core.state.network import Network
from scheduler_core.state.pod_mix import PodMix

Mask = NDArray[np.bool_]
Column = NDArray[np.int64]
Scores = NDArray[np.floating[Any]]

V = TypeVar("V", bound=Hashable)

_ANSWERS_KEPT = 256
_COUNTS_KEPT = 64


class Coded(Generic[V]):
    """A column with few distinct values, so a question is asked once of each and not per node."""

    def __init__(self, values: Iterable[V]) -> None:
        self._codes: dict[V, int] = {}
        self.codes = np.array(
            [self._codes.setdefault(value, len(self._codes)) for value in values], dtype=np.intp
        )
        self.distinct = list(self._codes)

    def count(self, measure: Callable[[V], int]) -> Column:
        """Each node's `measure` of its value."""
        return np.array([measure(value) for value in self.distinct], dtype=np.int64)[self.codes]

    def where(self, test: Callable[[V], bool]) -> Mask:
        """The nodes whose value passes the test."""
        return self.count(test) > 0

    def among(self, values: Iterable[V]) -> Mask:
        """The nodes whose value is one of these."""
        wanted = np.zeros(len(self.distinct), dtype=np.bool_)
        wanted[[self._codes[value] for value in values if value in self._codes]] = True
        return wanted[self.codes]


class Columns:
    """What nodes are, as opposed to what runs on them. Replaced whole when a node changes.

    Answers are remembered, so callers must not change the arrays that they get.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        find_network: Callable[["Columns"], Network],
        pod_mix: PodMix = (),
    ) -> None:
        self._find_network = find_network
        self.pod_mix = pod_mix
        self.nodes: Sequence[Node] = sorted(nodes, key=lambda node: node.key)
        self.rows = {node.key: row for row, node in enumerate(self.nodes)}
        self.ready = np.array([node.ready for node in self.nodes], dtype=np.bool_)
        self.cordoned = np.array([node.cordoned for node in self.nodes], dtype=np.bool_)
        self.usable = self.ready & ~self.cordoned
        self.allocatable = to_columns([node.allocatable for node in self.nodes])
        # What pods take from. It differs from `allocatable` only where nodes have devices.
        self.offers = self.allocatable
        self.has_devices = any([node.devices for node in self.nodes])
        if self.has_devices:
            self.offers = to_columns([node.offers for node in self.nodes])
        self.gpu_models = [name for name in self.allocatable if is_gpu_model(name)]
        self.usable_total = total_of(self.allocatable, self.usable)
        self.label = lru_cache(_ANSWERS_KEPT)(self._label)
        self.domains = lru_cache(_ANSWERS_KEPT)(self._domains)
        self.within = lru_cache(_ANSWERS_KEPT)(self._within)
        self.offering = lru_cache(_ANSWERS_KEPT)(self._offering)
        self.asked = lru_cache(_ANSWERS_KEPT)(lambda question, *about: question(self, *about))

    def __len__(self) -> int:
        return len(self.nodes)

    def everywhere(self) -> Mask:
        """A new mask of all nodes."""
        return np.ones(len(self), dtype=np.bool_)

    @cached_property
    def network(self) -> Network:
        """The network's domains."""
        return self._find_network(self)

    @cached_property
    def taints(self) -> Coded[tuple[Taint, ...]]:
        """Each node's taints."""
        return Coded(node.taints for node in self.nodes)

    def attach_limit(self, driver: str) -> Scores:
        """How many of a driver's volumes each node can attach."""
        return np.array([node.attach_limits.get(driver, np.inf) for node in self.nodes])

    def with_taint(self, taint: Taint) -> Mask:
        """The nodes that have this taint."""
        return self.taints.where(lambda taints: taint in taints)

    def matching(self, term: NodeTerm) -> Mask:
        """The nodes that meet all of a term. An empty term matches none."""
        mask = self.everywhere() & bool(term.match_expressions or term.match_fields)
        for requirement in term.match_expressions:
            mask &= self._meeting(requirement, requirement.key)
        for requirement in term.match_fields:
            mask &= self._meeting(requirement, EACH_NODE) & (requirement.key == "metadata.name")
        return mask

    def _meeting(self, requirement: Requirement, key: str) -> Mask:
        if requirement.operator == "In":  # host names are too many to ask one by one
            return self.label(key).among(requirement.values)
        return self.label(key).where(requirement.accepts)

    def _within(self, reach: NodeSelectorTerms) -> Mask:
        mask = self.everywhere() & (reach is None)
        for term in reach or ():
            mask |= self.matching(term)
        return mask

    def _offering(self, supply: Supply) -> tuple[Column, NDArray[np.intp]]:
        """How many of its free volumes each node reaches; and a code for which ones they are."""
        reached: list[list[int]] = [[] for _ in self.nodes]
        offers = np.zeros(len(self), dtype=np.int64)
        for number, (reach, volumes) in enumerate(Counter(supply.offers).items()):
            offers += volumes * (mask := self._within(reach))
            for row in np.flatnonzero(mask).tolist():
                reached[row].append(number)
        return offers, Coded(map(tuple, reached)).codes

    def _label(self, key: str) -> Coded[str | None]:
        return Coded(_value(node, key) for node in self.nodes)

    def _domains(self, keys: tuple[str, ...]) -> Domains:
        cells = Coded(tuple(_value(node, key) for key in keys) for node in self.nodes)
        return Domains(
            cells.codes, cells.where(lambda values: None not in values), len(cells.distinct)
        )


def _value(node: Node, key: str) -> str | None:
    return node.key if key == EACH_NODE else "" if key == WHOLE_CLUSTER else node.labels.get(key)


class Usage:
    """Requests and tags by node, and the sum of the requests over the usable nodes.

    Pods that name their own node can overfill it. The sum counts at most what a node has.
    """

    def __init__(self) -> None:
        self.by_node: dict[str, Tally] = {}
        self.on_usable: Tally = {}
        self.tags: dict[Hashable, dict[str, int]] = {}
        # For pods that have devices: what they take of each node beyond `by_node`, and of them all.
        self.corrections: dict[str, Tally] = {}
        self.common: Tally = {}

    def count_node(self, node: Node | None, times: int) -> None:
        """Add what is used on a node to the sum, if it is usable. With -1, take it off."""
        if node and node.usable:
            used, has = self.by_node.get(node.key, {}), node.allocatable
            add(self.on_usable, {name: min(a, has.get(name, 0)) for name, a in used.items()}, times)

    def charge(self, name: str, shape: Shape, times: int, node: Node | None) -> None:
        """Count so many such pods on a node, which may not exist. Below 0, take them off."""
        used, total = self.by_node.setdefault(name, {}), self.on_usable
        has = node.allocatable if node and node.usable else {}
        for resource, amount in shape.requests.items():
            before, most = used.pop(resource, 0), has.get(resource, 0)
            if after := before + amount * times:
                used[resource] = after
            # Written out, since this runs for every pod that is placed.
            gained = (after if after < most else most) - (before if before < most else most)
            if new_total := total.get(resource, 0) + gained:
                total[resource] = new_total
            else:
                total.pop(resource, None)
        if not used:
            del self.by_node[name]
        for tag, amount in shape.tags.items():
            count_into(self.tags, tag, name, amount * times)
        if shape.devices:
            add(self.common, dict(shape.devices.common), times)
            for resource, amount in _correction(shape):
                count_into(self.corrections, name, resource, amount * times)


@lru_cache(maxsize=4096)
def _correction(shape: Shape) -> list[tuple[str, int]]:
    """What it takes of its own node, less its requests."""
    amounts = {name: a for name, a in shape.takes.items() if not name.startswith(COMMON)}
    add(amounts, shape.requests, -1)
    return list(amounts.items())


class GivenDevices(NamedTuple):
    """What earlier plans have given, and a later one must know though no part shows it."""

    claims: Tally  # the shared claims whose devices are chosen, each with its number of pods
    cards: dict[str, Tally]  # by group, the cards of the pods that must have different ones


class Room:
    """What is free on each node, and a log of the rows that changed, for repairing scores."""

    def __init__(
        self,
        columns: Columns,
        *usages: Usage,
        drained: bool = False,
        given: GivenDevices | None = None,
    ) -> None:
        self.given = given or GivenDevices({}, {})
        self.drained = drained  # it shows the nodes as they would be if nothing ran
        self.free = {name: column.copy() for name, column in columns.offers.items()}
        self.tags: dict[Hashable, dict[int, int]] = {}  # by row; most are on few nodes
        for usage in usages:
            for by_node in filter(None, (usage.by_node, usage.corrections)):
                used = to_columns([by_node.get(node, {}) for node in columns.rows])
                for name, column in used.items():
                    self.free[name] = self.free.get(name, 0) - column
            for name in usage.common.keys() & self.free.keys():
                self.free[name] -= usage.common[name]
            for tag, counts in usage.tags.items():
                for node in counts.keys() & columns.rows.keys():
                    count_into(self.tags, tag, columns.rows[node], counts[node])
        self._in_domains: dict[Hashable, dict[Domains, DomainCounts]] = {}  # by tag
        self._columns = columns
        self._size = len(columns)
        self._touched: list[int] = []
        self._forgotten = 0

    def unused(self, name: str, rows: Any = slice(None)) -> Column:
        """What no pod is charged for. That is what is free, but for GPUs in cards and devices."""
        free: Column = self.free[name][rows]
        allocatable, offers, part = (
            self._columns.allocatable,
            self._columns.offers,
            charged_part(name),
        )
        if not is_gpu(name) or part not in offers or name not in allocatable:
            return free
        charged = offers[part][rows] - self.free[part][rows]
        unused: Column = free + allocatable[name][rows] - offers[name][rows] - charged
        return unused

    def tagged(self, tag: Hashable) -> Column:
        """How much of this tag each node has."""
        column = np.zeros(self._size, dtype=np.int64)
        if counts := self.tags.get(tag):
            column[list(counts)] = list(counts.values())
        return column

    def in_domains(self, tag: Hashable, domains: Domains) -> DomainCounts:
        """How much of this tag each of these domains has. It is good until the room changes."""
        kept = self._in_domains.get(tag)
        if kept is None or domains not in kept:
            if sum(map(len, self._in_domains.values())) >= _COUNTS_KEPT:
                self._in_domains.clear()
            kept = self._in_domains.setdefault(tag, {})
            kept[domains] = DomainCounts(domains, self.tags.get(tag, {}))
        return kept[domains]

    def tag(self, row: int, tags: Tags, times: int = 1) -> None:
        """Count tags on a node, without taking any room."""
        for tag, amount in tags.items():
            count_into(self.tags, tag, row, amount * times)
            if kept := self._in_domains.get(tag):
                if times < 0:  # most often a whole try is being undone
                    del self._in_domains[tag]
                else:
                    for counts in kept.values():
                        counts.add(row, amount * times)

    def take(self, row: int, shape: Shape, times: int = 1) -> None:
        """Take the room of so many such pods on a node. Below 0, release it."""
        if shape.tags:
            self.tag(row, shape.tags, times)
        for name, amount in shape.takes.items():
            if name not in self.free:
                self.free[name] = np.zeros(self._size, dtype=np.int64)
            self.free[name][row] -= amount * times
        if len(self._touched) > self._size:
            self._forgotten += len(self._touched)
            self._touched.clear()
        self._touched.append(row)
        if shape.devices and (common := shape.devices.common):
            for name, amount in common:
                self.free[name] -= amount * times
                self.free[name][row] += amount * times
            self._forgotten += len(self._touched)  # every row has changed
            self._touched.clear()

    @property
    def mark(self) -> int:
        """The present point in the log of changed rows."""
        return self._forgotten + len(self._touched)

    def touched_since(self, mark: int) -> set[int] | None:
        """The rows changed since `mark`, or None if that is too long ago to be worth knowing."""
        return set(self._touched[mark - self._forgotten :]) if mark >= self._forgotten else None


def to_columns(rows: Sequence[Amounts]) -> dict[str, Column]:
    """One column for each resource, from one mapping for each node."""
    names = sorted({name for amounts in rows for name in amounts})
    return {name: np.array([row.get(name, 0) for row in rows], dtype=np.int64) for name in names}


def total_of(columns: Mapping[str, Column], rows: Mask) -> Tally:
    """The sum of each column over these rows."""
    # Summed as Python integers, which cannot overflow.
    return {name: sum(column[rows].tolist()) for name, column in columns.items()}
