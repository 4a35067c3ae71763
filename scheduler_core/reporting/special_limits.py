"""Causes that look like a lack of room, and are not: unusable nodes, node groups, and Volcano."""

import math

from scheduler_core.framework.request import GangRequest
from scheduler_core.objects.amounts import Amounts, beyond, without_pods
from scheduler_core.objects.node_groups import NODE_GROUP_KEY, GroupLimit
from scheduler_core.objects.quantity import to_number
from scheduler_core.objects.units import count, figure, in_reading_order, say
from scheduler_core.placement.results import NoNode
from scheduler_core.plugins.nodegroup import reason_for
from scheduler_core.reporting.report import Cause, Code, Sums, Verdict
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def nodes_down(session: Session, group: Group, needed: Amounts, cause: Cause) -> Cause | None:
    """For a group that is too large for the usable nodes, if it would fit with the others back."""
    if (view := session.nodes.with_every_node) is None:
        return None
    request, queue, limits = (
        session.expected_request(group),
        session.queue_of(group),
        session.limits,
    )
    if request.has_the_pods and view.when_empty(request) is None:
        return None
    down = beyond(view.columns.usable_total, session.nodes.columns.usable_total)
    for name, amount in without_pods(needed).items():
        if amount > limits.ceiling(queue, name)[0] + down.get(name, 0):
            return None
    columns = session.nodes.columns
    unready, cordoned = int((~columns.ready).sum()), int((columns.ready & columns.cordoned).sum())
    return Cause(
        Code.NODES_DOWN,
        "It does not fit the usable nodes, and would fit once the others are back.",
        f"Of {count(len(columns), 'node')}: {unready:,} not ready, {cordoned:,} cordoned.",
        cause.resource,
        cause.needed,
        cause.available,
        more_nodes_would_help=True,
        rejections=cause.rejections,
    )


def node_group_limit(
    session: Session, request: GangRequest, failure: NoNode, cause: Cause
) -> Cause | None:
    """If a node with the room was ruled out by a limit of the queue's in its node group."""
    shape = failure.pod.shape
    limits = (tag for tag in shape.tags if isinstance(tag, GroupLimit))
    if not (limit := next((each for each in limits if reason_for(each) in cause.rejections), None)):
        return None
    name, view = limit.resource, session.nodes
    inside = view.columns.label(NODE_GROUP_KEY).among([limit.node_group])
    held = sum(view.room.tagged(limit)[inside].tolist())
    placed = sum(pod.shape.tags.get(limit, 0) for pod, row in failure.after if inside[row])
    needed = placed + shape.tags[limit] * (request.minimum.pods - len(failure.after))
    never, left = cause.code is Code.NEVER_FITS, max(limit.most - held, 0)
    allocated, available = (figure(name, to_number(name, each)) for each in (held, left))
    return Cause(
        Code.NODE_GROUP_LIMIT,
        f"Needs {say(name, needed)}. Queue {limit.queue} may hold {say(name, limit.most)} in the "
        f"node group {limit.node_group}.",
        "Ask for less, or have that limit raised."
        if never
        else f"It has {allocated} allocated there, {available} left.",
        name,
        to_number(name, needed),
        to_number(name, left),
        (limit.queue,),
        more_nodes_would_help=True,  # in another node group. `ScaleUp` judges each pod
        unusual=Verdict.CHANGE if never else None,
        sums=None if never else Sums(to_number(name, limit.most), to_number(name, held), 0, 0),
        rejections=cause.rejections,
    )


def not_lent(session: Session, group: Group) -> Cause | None:
    """Under Volcano's `proportion`, deserved is a hard limit."""
    shares, queue = session.policy.fair_shares, session.queue_of(group)
    if not shares or shares[0].share_field != "weight":
        return None
    needed = session.feasibility(group).needed  # it knows nothing of GPU models
    deserved = session.deserved_for(queue, needed)
    for name in in_reading_order(deserved):
        held, most = queue.taken(name), math.floor(deserved[name])
        if held + needed[name] > most:
            return Cause(
                Code.NOT_LENT,
                f"Needs {say(name, needed[name])}, which would take queue {queue.name} above its "
                "deserved, and Volcano does not lend beyond that. vcweb would lend it idle room.",
                f"The queue holds {say(name, held)}, and deserves {say(name, deserved[name])}.",
                name,
                to_number(name, needed[name]),
                to_number(name, max(most - held, 0)),
                (queue.name,),
                sums=Sums(to_number(name, deserved[name]), to_number(name, held), 0, 0),
            )
    return None
