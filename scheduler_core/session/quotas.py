"""The limits that owner capabilities and spent budgets put on one group."""

from collections.abc import Iterator, Mapping, Sequence

from scheduler_core.objects.amounts import Amounts, Tally
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.groups import Group, Start
from scheduler_core.state.limits import Bound, Shortage
from scheduler_core.state.owners import Account
from scheduler_core.state.queues import QueueInfo


def quota_room(state: ClusterState, queue: QueueInfo, group: Group) -> Tally:
    """How much more the group may place. A missing resource has no such limit."""
    room: Tally = {}
    for limit in _limits(state, queue, group):
        room[limit.resource] = min(int(limit.available), room.get(limit.resource, int(limit.limit)))
    return room


def refuse_by_quota(
    state: ClusterState, queue: QueueInfo, group: Group, needs: Sequence[Amounts]
) -> Shortage | None:
    """The limit in the way, unless one of `needs` is within them all."""
    limits, first = list(_limits(state, queue, group)), None
    for needed in needs:
        exceeded = [
            limit._replace(needed=needed[limit.resource])
            for limit in limits
            if needed.get(limit.resource, 0) > limit.available
        ]
        if not exceeded:
            return None
        # One that waiting would cure comes first between the needs, and last within one.
        shortage = max(exceeded, key=_is_for_good)
        first = min(first or shortage, shortage, key=_is_for_good)
    return first


def refuse_owner_reservation(
    state: ClusterState, queue: QueueInfo, group: Group, excused: Mapping[Account, Amounts]
) -> Shortage | None:
    """Why the group's owner cannot reserve its `minResources`, with `excused` left out."""
    owed, owners = group.unmet, state.queues.owners
    for limit in _limits(state, queue, group):
        name, account = limit.resource, (limit.queue.name, limit.owner)
        if limit.bound is Bound.OWNER and name in owed:
            inqueue = owners.inqueue.get(account, {}).get(name, 0)
            if owed[name] + inqueue - excused.get(account, {}).get(name, 0) > limit.available:
                return limit._replace(needed=owed[name], inqueue=inqueue)
    return None


def is_over_owner_capability(state: ClusterState, queue: QueueInfo, group: Group) -> bool:
    """Whether binding its nominated pods would leave an owner above its capability."""
    limits = _limits(state, queue, group)
    return any(each.allocated > each.limit and each.resource in group.unplaced for each in limits)


def _limits(state: ClusterState, queue: QueueInfo, group: Group) -> Iterator[Shortage]:
    """Each limit, as a shortage that has yet to be told what is needed."""
    if state.observing:  # Volcano knows nothing of them
        return
    for each, quotas in queue.quotas:
        for name in sorted(each.stopped_resources):
            if not _may_complete(group, name):
                yield Shortage(Bound.BUDGET, each, name, 0, 0, 0)
        for owner in group.owners:
            taken = state.queues.owners.taken.get((each.name, owner), {})
            for name, most in quotas.owner_capability.items():
                yield Shortage(Bound.OWNER, each, name, 0, most, taken.get(name, 0), owner=owner)


def _may_complete(group: Group, resource: str) -> bool:
    """Whether a spent budget lets the gang have more of a resource, since it has begun already.

    One that was whole without any has only had its minimum raised.
    """
    if group.between_stages:
        return True
    return group.half_started and (group.start is not Start.WHOLE or resource in group.allocated)


def _is_for_good(shortage: Shortage) -> bool:
    return shortage.bound is Bound.OWNER and shortage.needed > shortage.limit
