"""Which waiting pods more nodes would start. Autoscalers buy nodes for those, and for no others.

What is left of each capability and node group limit is handed to the waiting groups in their
order. A gang gets its whole minimum or nothing.
"""

import heapq
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from itertools import product
from typing import NamedTuple

from scheduler_core.framework.request import PodSetCounts
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.node_groups import NODE_GROUP_KEY, GroupLimit
from scheduler_core.objects.quantity import GPU, is_gpu_model
from scheduler_core.objects.shape import Shape, on_model
from scheduler_core.objects.units import say
from scheduler_core.plugins.nodegroup import NodeGroup
from scheduler_core.reporting.report import Cause, Code
from scheduler_core.session.session import Rank, Session
from scheduler_core.state.gpu_models import models_required
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import EquivalenceClass, QueueInfo


class Capability(NamedTuple):
    """One queue's capability in one resource."""

    queue: str
    resource: str
    most: int
    owner: str = ""  # if it is an owner capability


Limit = Capability | GroupLimit


class LimitCondition(NamedTuple):
    """The condition of the pods that a limit would keep waiting on any number of nodes."""

    reason: str
    message: str


class ScaleUp:
    """The classes that run into a limit. More nodes would start all of the others."""

    def __init__(self, session: Session, causes: Mapping[EquivalenceClass, Cause | None]) -> None:
        self.beyond: dict[EquivalenceClass, LimitCondition] = {}
        self.within: dict[str, PodSetCounts] = {}  # by group: how many of each pod set's first pods
        self._session = session
        self._left: dict[Limit, int] = {}
        self._capabilities: dict[tuple[QueueInfo, tuple[str, ...]], list[Capability]] = {}
        filters = session.policy.inter_pod_filters
        self._node_groups = next((each for each in filters if isinstance(each, NodeGroup)), None)
        helped = (c for c, cause in causes.items() if cause and cause.more_nodes_would_help)
        self._share_out(
            [
                equivalence_class
                for equivalence_class in helped
                if self._is_limited(equivalence_class.head)
            ]
        )

    def changed_since(self, before: "ScaleUp | None") -> set[str]:
        """The keys of the groups whose pods may now be told something else."""
        beyond, within = (before.beyond, before.within) if before else ({}, {})
        classes = (c for c in beyond | self.beyond if beyond.get(c) != self.beyond.get(c))
        keys = {key for key in within | self.within if within.get(key) != self.within.get(key)}
        return keys.union(group.key for equivalence_class in classes for group in equivalence_class)

    def _share_out(self, classes: list[EquivalenceClass]) -> None:
        def rank(group: Group) -> tuple[bool, Rank]:
            """A lapsed one goes last, or a mistyped selector would keep the rest from nodes."""
            return group.lapse is not None, self._session.rank_group(group)

        heap = [
            (rank(equivalence_class.head), 0, equivalence_class) for equivalence_class in classes
        ]
        heapq.heapify(heap)
        while heap:
            _, position, equivalence_class = heapq.heappop(heap)
            group = equivalence_class.members[position].group
            self.within[group.key], limit = self._take(group)
            if limit:  # and so it is for the rest of its class
                self.beyond[equivalence_class] = _beyond(limit)
            elif (position := position + 1) < len(equivalence_class.members):
                heapq.heappush(
                    heap,
                    (rank(equivalence_class.members[position].group), position, equivalence_class),
                )

    def _take(self, group: Group) -> tuple[PodSetCounts, Limit | None]:
        """The pods that the limits have room for, and the limit that stopped the rest."""
        minimum = self._session.policy.minimum(group)
        left = ChainMap[Limit, int]({}, self._left)  # kept only if the minimum is met
        counts, stopped_by = dict.fromkeys(group.waiting, 0), None
        short = dict(minimum.roles)
        for is_for_roles in (True, False):
            for pod_set, pods in group.waiting.items():
                wanted = len(pods) - counts[pod_set]
                if is_for_roles:
                    wanted = min(wanted, short.get(pod_set.role, 0))
                taken, limit = self._take_pods(group, pod_set.shape, wanted, left)
                counts[pod_set] += taken
                short[pod_set.role] = short.get(pod_set.role, 0) - taken
                stopped_by = stopped_by or limit
        lacks_a_role = minimum.roles_bind and any(number > 0 for number in short.values())
        if stopped_by and (lacks_a_role or sum(counts.values()) < minimum.pods):
            return {}, stopped_by
        self._left.update(left.maps[0])
        return counts, stopped_by

    def _take_pods(
        self, group: Group, shape: Shape, wanted: int, left: MutableMapping[Limit, int]
    ) -> tuple[int, Limit | None]:
        taken, stopped_by = 0, None
        for group_limits, requests in product(
            self._limits_by_node_group(shape), self._by_model(shape)
        ):
            all_limits: list[Limit] = [*self._capabilities_of(group), *group_limits]
            limits = [each for each in all_limits if each.resource in requests]
            number = wanted - taken
            for limit in limits:
                if (room := max(left[limit] // requests[limit.resource], 0)) < number:
                    number, stopped_by = room, limit
            for limit in limits:
                left[limit] -= number * requests[limit.resource]
            taken += number
        return taken, stopped_by if taken < wanted else None

    def _by_model(self, shape: Shape) -> list[Amounts]:
        """The pod's requests on each GPU model that it could run on."""
        if not self._session.state.gpu_models.names or GPU not in shape.requests:
            return [shape.requests]
        models = list(self._session.nodes.empty_slots_by_model(shape))
        # A pool may be at zero, and then only the pod says which model its node will have.
        models = (
            models
            or models_required(shape.constraints, self._session.state.gpu_models.label)
            or [""]
        )
        return [on_model(shape, model).requests for model in models]

    def _is_limited(self, group: Group) -> bool:
        if not group.waiting:
            return False
        if self._capabilities_of(group):
            return True
        return any(all(self._limits_by_node_group(pod_set.shape)) for pod_set in group.waiting)

    def _capabilities_of(self, group: Group) -> list[Capability]:
        """Its owners', and those of its queue's lineage that their queue's demand may exceed."""
        queue = self._session.queue_of(group)
        if (key := (queue, group.owners)) not in self._capabilities:
            self._capabilities[key] = [*self._exceeded(queue), *self._of_owners(*key)]
        return self._capabilities[key]

    def _of_owners(self, queue: QueueInfo, owners: tuple[str, ...]) -> Iterator[Capability]:
        for (each, quotas), owner in product(queue.quotas, owners):
            taken = self._session.state.queues.owners.taken.get((each.name, owner), {})
            for name, most in quotas.owner_capability.items():
                limit = Capability(each.name, name, most, owner)
                self._left.setdefault(limit, most - taken.get(name, 0))
                yield limit

    def _exceeded(self, queue: QueueInfo) -> Iterator[Capability]:
        for each in queue.lineage:
            for name, most in each.spec.capability.items():
                if is_gpu_model(name) or self._session.demand.of(each, name) > most:
                    limit = Capability(each.name, name, most)
                    self._left.setdefault(limit, most - each.taken(name))
                    yield limit

    def _limits_by_node_group(self, shape: Shape) -> list[list[GroupLimit]]:
        """For each node group that such a pod may use, the limits that it would count against."""
        limits = [tag for tag in shape.tags if isinstance(tag, GroupLimit)]
        names = (
            self._node_groups.groups_for(shape.constraints)
            if limits and self._node_groups
            else None
        )
        if not names:
            return [[]]
        view = self._session.nodes
        for limit in limits:
            if limit not in self._left:
                inside = view.columns.label(NODE_GROUP_KEY).among([limit.node_group])
                self._left[limit] = limit.most - sum(view.room.tagged(limit)[inside].tolist())
        return [[limit for limit in limits if limit.node_group == name] for name in names]


def _beyond(limit: Limit) -> LimitCondition:
    may_hold = f"queue {limit.queue} may hold {say(limit.resource, limit.most)}"
    if isinstance(limit, GroupLimit):
        reason, why = (
            Code.NODE_GROUP_LIMIT.value,
            f"{may_hold} in the node group {limit.node_group}",
        )
    elif limit.owner:
        reason, why = Code.OWNER_CAPABILITY.value, f"one owner in {may_hold}"
    else:
        reason, why = Code.QUEUE_CAPABILITY.value, f"{may_hold}, its capability"
    return LimitCondition(
        reason, f"Wait: More nodes would not start it: {why}, and other pods come first."
    )
