"""How much each queue may hold: capabilities, guarantees, and the ceiling that follows from them.

These bind whichever plugins are configured.
"""

from collections.abc import Mapping
from copy import copy
from enum import Enum, auto
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, Self

from scheduler_core.objects.amounts import (
    MOST_RESOURCE_NAMES,
    Amounts,
    Tally,
    beyond,
    larger,
    only_models,
    smaller_limit,
    summed,
    without_pods,
)
from scheduler_core.objects.quantity import GPU, PODS, is_device_key
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.queues import QueueInfo


class Bound(Enum):
    """What sets a limit."""

    CAPABILITY = auto()
    GUARANTEES = auto()  # other queues'
    CLUSTER = auto()
    OVERCOMMIT = auto()
    QUOTA = auto()  # a namespace's
    OWNER = auto()  # an owner capability
    BUDGET = auto()  # one that is spent, and stops its queue


class Shortage(NamedTuple):
    """A limit in the way: `needed` is more than is `available` of it."""

    bound: Bound
    queue: QueueInfo
    resource: str
    needed: int
    limit: int | Fraction
    allocated: int
    inqueue: int = 0
    elastic: int = 0
    quota: str = ""  # the key of the ResourceQuota
    owner: str = ""

    @property
    def available(self) -> int | Fraction:
        """What is left of the limit."""
        return max(self.limit - self.allocated - self.inqueue + self.elastic, 0)


class Limits:
    """Each queue's effective limits. It is good until a queue or the cluster's total changes."""

    def __init__(self, state: ClusterState, *, ceiling_bounds_admission: bool = True) -> None:
        self._ceiling_bounds_admission = ceiling_bounds_admission
        self.root = state.queues.root
        self.tree = state.queues.tree
        self._named = {r for q in self.tree for r in (*q.spec.guarantee, *q.spec.deserved)}
        self.is_sized = lru_cache(MOST_RESOURCE_NAMES)(self._is_sized)
        self.allocatable = self.sized(state.nodes.view()[0].usable_total)
        self.used: Amounts = state.nodes.used.on_usable  # live: it follows placements
        self.total: Tally = shared_total(self)
        self.capability: dict[QueueInfo, Amounts] = {}  # a child's is cut to its ancestors'
        self.guarantee: dict[QueueInfo, Amounts] = {}
        self._set_aside: dict[QueueInfo, Amounts] = {}  # to its children
        self._guaranteed: dict[QueueInfo, list[QueueInfo]] = {}  # the children with a guarantee
        self._ceilings: dict[tuple[QueueInfo, str], tuple[int, Bound]] = {}
        for queue in self.tree:
            inherited = self.capability[queue.lineage[1]] if queue is not self.root else {}
            self.capability[queue] = smaller_limit(inherited, queue.spec.capability)
        self._set_guarantees_aside()

    def frozen(self) -> Self:
        """A copy whose `used` no longer follows the nodes."""
        limits = copy(self)
        limits.used = dict(self.used)
        return limits

    def _is_sized(self, resource: str) -> bool:
        """Whether queues share out the cluster's total of it. Only capabilities limit the rest.

        Cards and devices are shared out as GPUs, and by their narrower keys only where named.
        """
        return resource != PODS and (resource in self._named or not is_device_key(resource))

    def sized(self, amounts: Amounts) -> Tally:
        """The amounts that pass `is_sized`."""
        return {name: amount for name, amount in amounts.items() if self.is_sized(name)}

    def _set_guarantees_aside(self) -> None:
        """A parent is owed at least what its children are; what cannot be covered shrinks."""
        asked: dict[QueueInfo, Amounts] = {}
        for queue in reversed(self.tree):
            below = summed(*(asked[child] for child in queue.children))
            wanted = larger(without_pods(queue.spec.guarantee), below)
            asked[queue] = _cut(wanted, self.capability[queue])
        self.guarantee[self.root] = _cut(self.total, self.capability[self.root])
        for parent in (queue for queue in self.tree if queue.children):
            pool = self.guarantee[parent]
            if parent is self.root and GPU in pool:  # guarantees of models take their GPUs first
                taken = sum(_beyond_its_total(asked[child], pool) for child in parent.children)
                pool = {**pool, GPU: max(pool[GPU] - taken, 0)}
            claimed = summed(*(asked[child] for child in parent.children))
            for child in parent.children:
                self.guarantee[child] = {
                    name: share
                    for name, amount in asked[child].items()
                    if (share := min(amount, amount * pool.get(name, 0) // claimed[name]))
                }
            holders = self._guaranteed[parent] = [c for c in parent.children if self.guarantee[c]]
            self._set_aside[parent] = summed(*(self.guarantee[child] for child in holders))

    def ceiling(self, queue: QueueInfo, resource: str) -> tuple[int, Bound]:
        """The most that a queue could ever hold, and what sets that."""
        if (known := self._ceilings.get((queue, resource))) is None:
            known = self._ceilings[queue, resource] = self._ceiling(queue, resource)
        return known

    def _ceiling(self, queue: QueueInfo, resource: str) -> tuple[int, Bound]:
        if queue is self.root:
            most, bound = self.total.get(resource, 0), Bound.CLUSTER
        else:
            parent = queue.lineage[1]
            most, bound = self.ceiling(parent, resource)
            own = self.guarantee[queue].get(resource, 0)
            if others := self._set_aside[parent].get(resource, 0) - own:
                most, bound = max(own, most - others), Bound.GUARANTEES
        capability = self.capability[queue].get(resource)
        if capability is not None and (capability <= most or not self.is_sized(resource)):
            return capability, Bound.CAPABILITY
        return most, bound

    def refuse_size(self, queue: QueueInfo, needed: Amounts) -> Shortage | None:
        """Why `needed` is too much even for the queue with nothing else in it."""
        for name, amount in needed.items():
            if name in self.capability[queue] or self.is_sized(name):
                limit, bound = self.ceiling(queue, name)
                if amount > limit:
                    return Shortage(bound, queue, name, amount, limit, 0)
        return None

    def refuse_over_capability(self, queue: QueueInfo, needed: Amounts) -> Shortage | None:
        """`refuse_size`, for a cluster of any size."""
        for name, most in self.capability[queue].items():
            if needed.get(name, 0) > most:
                return Shortage(Bound.CAPABILITY, queue, name, needed[name], most, 0)
        return None

    def refuse_reservation(
        self, queue: QueueInfo, owed: Amounts, excused: Mapping[QueueInfo, Amounts] | None = None
    ) -> Shortage | None:
        """Why the queue, or an ancestor, cannot reserve `owed`, with `excused` counted as free."""
        for each in queue.lineage:
            allocated, inqueue, _, elastic, _, _ = each.totals
            if excused:
                elastic = summed(elastic, excused.get(each, {}))
            for name, amount in owed.items():
                # The cluster as a whole may be overcommitted, and has no pod limit.
                by_size = self._ceiling_bounds_admission and each is not self.root
                if name not in each.spec.capability and not (by_size and self.is_sized(name)):
                    continue
                if self._ceiling_bounds_admission:
                    limit, bound = self.ceiling(each, name)
                else:
                    limit, bound = each.spec.capability[name], Bound.CAPABILITY
                taken = allocated.get(name, 0), inqueue.get(name, 0), elastic.get(name, 0)
                if taken[0] + taken[1] - taken[2] + amount > limit:
                    return Shortage(bound, each, name, amount, limit, *taken)
        return None

    def below_capability(self, queue: QueueInfo) -> Tally:
        """How much more a queue may place under its own and its ancestors' capabilities."""
        room: Tally = {}
        for each in queue.lineage:
            for name, limit in each.spec.capability.items():
                left = limit - each.taken(name)
                room[name] = min(left, room.get(name, left))
        return room

    def headroom(self, queue: QueueInfo) -> Tally:
        """How much more a queue may place now. A missing resource is limited by the nodes alone."""
        room = self.below_capability(queue)
        for name in self._set_aside.get(self.root, ()):
            left, withheld = self._outside_guarantees(queue, name)
            if withheld:
                room[name] = min(left, room.get(name, left))
        return room

    def short_of_headroom(self, queue: QueueInfo, needed: Amounts) -> set[str]:
        """The resources in which `needed` is more than `headroom`."""
        return {r for r, left in self.headroom(queue).items() if r in needed and needed[r] > left}

    def refuse_placement(self, queue: QueueInfo, needed: Amounts) -> Shortage | None:
        """Which limit `needed` runs into, if it is more than `headroom`."""
        for each in queue.lineage:
            for name, limit in each.spec.capability.items():
                allocated = each.taken(name)
                if name in needed and allocated + needed[name] > limit:
                    return Shortage(Bound.CAPABILITY, each, name, needed[name], limit, allocated)
        for name, left in self.headroom(queue).items():
            if name in needed and needed[name] > left:
                allocated = queue.taken(name)
                limit = max(allocated + left, 0)
                return Shortage(Bound.GUARANTEES, queue, name, needed[name], limit, allocated)
        return None

    def _outside_guarantees(self, queue: QueueInfo, resource: str) -> tuple[int, int]:
        """What it can take while others' unused guarantees stay free, and their sum."""
        allocated = queue.taken(resource)
        if queue is self.root:
            return self.guarantee[queue].get(resource, 0) - allocated, 0
        parent = queue.lineage[1]
        left, withheld = self._outside_guarantees(parent, resource)
        others = sum(
            self._unused(sibling, resource)
            for sibling in self._guaranteed[parent]
            if sibling is not queue
        )
        left = max(self.guarantee[queue].get(resource, 0) - allocated, left - others)
        if (capability := queue.spec.capability.get(resource)) is not None:
            left = min(left, capability - allocated)
        return left, withheld + others

    def unused_guarantees(self, resource: str) -> int:
        """How much of a resource is guaranteed to queues that do not use it."""
        return sum(self._unused(each, resource) for each in self._guaranteed.get(self.root, ()))

    def _unused(self, queue: QueueInfo, resource: str) -> int:
        own = self.guarantee[queue].get(resource, 0) - queue.taken(resource)
        below = sum(self._unused(child, resource) for child in self._guaranteed.get(queue, ()))
        if resource == GPU:  # the GPUs of its guarantee in a model cannot serve another's in total
            models = only_models(self.guarantee[queue])
            own = max(own, sum(self._unused(queue, model) for model in models))
        return max(own, below)


def shared_total(limits: Limits) -> Tally:
    """What is free plus what queues hold, so that other schedulers' pods are not shared out."""
    return limits.sized(
        beyond(summed(limits.allocatable, limits.root.totals.allocated), limits.used)
    )


def _beyond_its_total(guarantee: Amounts, pool: Amounts) -> int:
    """By how much a guarantee's GPU models add up to more than its GPUs in total."""
    by_model = sum(min(a, pool.get(model, 0)) for model, a in only_models(guarantee).items())
    return max(by_model - guarantee.get(GPU, 0), 0)


def _cut(amounts: Amounts, limit: Amounts) -> Tally:
    return {name: cut for name, a in amounts.items() if (cut := min(a, limit.get(name, a)))}
