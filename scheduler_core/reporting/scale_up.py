"""Which waiting pods more nodes would start. Autoscalers buy nodes for those, and for no others.

What is left of each capability and node group limit is handed to the waiting groups in their
order. A gang gets its whole minimum or nothing.
"""

import heapq
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from typing import NamedTuple

from scheduler_core.objects.node_groups import NODE_GROUP_KEY, GroupLimit
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.units import say
from scheduler_core.placement.placer import Picks
from scheduler_core.plugins.nodegroup import NodeGroup
from scheduler_core.reporting.report import Cause, Code
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account, Cohort


class Capability(NamedTuple):
    """One queue's capability in one resource."""

    queue: str
    resource: str
    most: int


Limit = Capability | GroupLimit


class Beyond(NamedTuple):
    """The condition of the pods that a limit would keep waiting on any number of nodes."""

    reason: str
    message: str


class ScaleUp:
    """Lists only the cohorts that run into a limit; more nodes would start all of the others."""

    def __init__(self, session: Session, causes: Mapping[Cohort, Cause | None]) -> None:
        self.beyond: dict[Cohort, Beyond] = {}
        self.within: dict[str, Picks] = {}  # by group: how many of each batch's first pods
        self._session = session
        self._left: dict[Limit, int] = {}
        self._capabilities: dict[Account, list[Capability]] = {}
        filters = session.policy.neighbour_filters
        self._node_groups = next((each for each in filters if isinstance(each, NodeGroup)), None)
        helped = (c for c, cause in causes.items() if cause and cause.more_nodes_would_help)
        self._share_out([cohort for cohort in helped if self._is_limited(cohort.head)])

    def changed_since(self, before: "ScaleUp | None") -> set[str]:
        """The keys of the groups whose pods may now be told something else."""
        beyond, within = (before.beyond, before.within) if before else ({}, {})
        cohorts = (c for c in beyond | self.beyond if beyond.get(c) != self.beyond.get(c))
        keys = {key for key in within | self.within if within.get(key) != self.within.get(key)}
        return keys.union(group.key for cohort in cohorts for group in cohort)

    def _share_out(self, cohorts: list[Cohort]) -> None:
        rank = self._session.rank_group
        heap = [(rank(cohort.head), 0, cohort) for cohort in cohorts]
        heapq.heapify(heap)
        while heap:
            _, position, cohort = heapq.heappop(heap)
            group = cohort.entries[position].group
            self.within[group.key], limit = self._take(group)
            if limit:  # and so it is for the rest of its cohort
                self.beyond[cohort] = _beyond(limit)
            elif (position := position + 1) < len(cohort.entries):
                heapq.heappush(heap, (rank(cohort.entries[position].group), position, cohort))

    def _take(self, group: Group) -> tuple[Picks, Limit | None]:
        """The pods that the limits have room for, and the limit that stopped the rest."""
        minimum, account = self._session.policy.minimum(group), self._session.account(group)
        left = ChainMap[Limit, int]({}, self._left)  # kept only if the minimum is met
        picks, stopped_by = dict.fromkeys(group.waiting, 0), None
        short = dict(minimum.roles)
        for is_for_roles in (True, False):
            for batch, pods in group.waiting.items():
                wanted = len(pods) - picks[batch]
                if is_for_roles:
                    wanted = min(wanted, short.get(batch.role, 0))
                taken, limit = self._take_pods(account, batch.shape, wanted, left)
                picks[batch] += taken
                short[batch.role] = short.get(batch.role, 0) - taken
                stopped_by = stopped_by or limit
        lacks_a_role = minimum.roles_bind and any(number > 0 for number in short.values())
        if stopped_by and (lacks_a_role or sum(picks.values()) < minimum.pods):
            return {}, stopped_by
        self._left.update(left.maps[0])
        return picks, stopped_by

    def _take_pods(
        self, account: Account, shape: Shape, wanted: int, left: MutableMapping[Limit, int]
    ) -> tuple[int, Limit | None]:
        taken, stopped_by = 0, None
        for group_limits in self._limits_by_node_group(shape):
            all_limits: list[Limit] = [*self._capabilities_of(account), *group_limits]
            limits = [each for each in all_limits if each.resource in shape.requests]
            number = wanted - taken
            for limit in limits:
                if (room := max(left[limit] // shape.requests[limit.resource], 0)) < number:
                    number, stopped_by = room, limit
            for limit in limits:
                left[limit] -= number * shape.requests[limit.resource]
            taken += number
        return taken, stopped_by if taken < wanted else None

    def _is_limited(self, group: Group) -> bool:
        if not group.waiting:
            return False
        if self._capabilities_of(self._session.account(group)):
            return True
        return any(all(self._limits_by_node_group(batch.shape)) for batch in group.waiting)

    def _capabilities_of(self, account: Account) -> list[Capability]:
        """Its own and its ancestors', but only those that their queue's demand exceeds."""
        if account not in self._capabilities:
            self._capabilities[account] = list(self._exceeded(account))
        return self._capabilities[account]

    def _exceeded(self, account: Account) -> Iterator[Capability]:
        for each in account.lineage:
            for name, most in each.spec.capability.items():
                if sum(part.get(name, 0) for part in each.totals[:3]) > most:
                    limit = Capability(each.name, name, most)
                    self._left.setdefault(limit, most - each.taken(name))
                    yield limit

    def _limits_by_node_group(self, shape: Shape) -> list[list[GroupLimit]]:
        """For each node group that such a pod may use, the limits that it would count against."""
        limits = [tag for tag in shape.tags if isinstance(tag, GroupLimit)]
        names = self._node_groups.groups_for(shape.rules) if limits and self._node_groups else None
        if not names:
            return [[]]
        floor = self._session.floor
        for limit in limits:
            if limit not in self._left:
                inside = floor.columns.label(NODE_GROUP_KEY).among([limit.node_group])
                self._left[limit] = limit.most - sum(floor.room.tagged(limit)[inside].tolist())
        return [[limit for limit in limits if limit.node_group == name] for name in names]


def _beyond(limit: Limit) -> Beyond:
    may_hold = f"queue {limit.queue} may hold {say(limit.resource, limit.most)}"
    if isinstance(limit, GroupLimit):
        reason, why = (
            Code.NODE_GROUP_LIMIT.value,
            f"{may_hold} in the node group {limit.node_group}",
        )
    else:
        reason, why = Code.QUEUE_CAPABILITY.value, f"{may_hold}, its capability"
    return Beyond(reason, f"Wait: More nodes would not start it: {why}, and other pods come first.")
