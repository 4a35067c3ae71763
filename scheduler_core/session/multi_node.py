"""The reservations of gangs of several nodes, once they have waited for `gather-multi-node-after`.

Such gangs are few, and starve the worst: several nodes seldom come free at once. So they choose
their nodes before all other gangs, and keep off older groups as well as younger ones. If they let
older ones by, a backlog of one-node jobs would take each node as it drained.
"""

import math

from scheduler_core.placement.soonest_free import SoonestFree
from scheduler_core.session.gathering import (
    NodeReservation,
    can_gather,
    reserve_nodes,
    waits_for_room,
    would_start_on_free_nodes,
)
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group

_LIMIT = 20  # beyond the oldest, such gangs together reserve at most one node in so many
_FIRST_CHOICE_LASTS_S = 600.0


def multi_node_gangs(session: Session) -> list[Group]:
    """Each queue's first gang of several nodes that has waited for long enough, oldest first."""
    policy = session.policy
    if not policy.gathers or policy.gather_multi_node_after == math.inf:
        return []
    created_by, firsts = session.now - policy.gather_multi_node_after, []
    for queue in session.leaves:
        gangs = [
            each.head
            for each in queue.classes.values()
            if each.members[0].age_order[0] <= created_by and _qualifies(session, each.head)
        ]
        if gangs:
            firsts.append(min(gangs, key=session.rank_group))
    return sorted(firsts, key=lambda gang: gang.age_order)


def reserve_for_multi_node(
    session: Session, nodes: SoonestFree, gangs: list[Group]
) -> dict[Group, NodeReservation]:
    """Reserve nodes for the first of these gangs, and for as many more as the limit allows."""
    reservations: dict[Group, NodeReservation] = {}
    allowed = math.inf
    for gang in gangs:
        if session.feasibility(gang).fewest_nodes > allowed:
            continue
        room, start, _ = reserve_nodes(session, nodes, gang, _chosen_at(session, gang))
        if len(room) > allowed:
            nodes.release(room)
            continue
        if reservations:
            allowed -= len(room)
        else:
            allowed = int(session.nodes.columns.usable.sum()) // _LIMIT
        reservations[gang] = NodeReservation(gang, room, start)
    return reservations


def _qualifies(session: Session, group: Group) -> bool:
    return (
        session.feasibility(group).fewest_nodes > 1
        and waits_for_room(group)
        and can_gather(session, group)
        and would_start_on_free_nodes(session, group)
    )


def _chosen_at(session: Session, gang: Group) -> float:
    """When the gang last had a free choice of nodes.

    It has one as it begins to gather, ten minutes later, and then each time that this wait has
    doubled. So it can leave a pod that turns out to run on, and yet in the end it stays for long
    enough for any nodes to drain.
    """
    since = gang.gathering_since = gang.gathering_since or session.now
    elapsed, lasts = 0.0, _FIRST_CHOICE_LASTS_S
    while since + lasts <= session.now:
        elapsed, lasts = lasts, 2 * lasts
    session.wake_at(since + lasts)
    return since + elapsed
