"""Which gangs may gather, and the nodes that they reserve. `reservations.py` has the whole."""

from typing import NamedTuple

from scheduler_core.framework.request import requests_of
from scheduler_core.objects.amounts import exceeds, only_models
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.soonest_free import Option, ReservedNodes, SoonestFree
from scheduler_core.session.model_order import spelt_out_options
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


class NodeReservation(NamedTuple):
    """The room that is kept for one gang, and whom it is kept from."""

    group: Group
    room: Reserved
    start: float | None  # an estimate, from stated run times
    binds_borrowers: bool = False  # the gang is within its queue's deserved
    binds_own_queue: bool = False  # it has waited for `gather-after`, or is restarting
    binds_all_queues: bool = False  # it has waited for `gather-against-all-after`
    is_for_replacements: bool = False  # of lost pods; see `vacancies.py`


def waits_for_room(group: Group) -> bool:
    """Whether the group has yet to start, and has no room kept for it in another way."""
    has_room = group.between_stages or group.pipelined
    waits = bool(group.waiting or group.templates) and group.below_minimum
    return waits and not has_room and not group.abandoned


def can_gather(session: Session, group: Group) -> bool:
    """Whether the group's pods or templates would fit empty nodes and its queue's ceiling."""
    if session.feasibility(group).counts is None or not session.is_within_ceiling(group):
        return False
    return session.could_start(group) and (group.admitted or session.queue_of(group).is_open)


def would_start_on_free_nodes(session: Session, group: Group) -> bool:
    """Whether no capability or quota keeps it out. If one does, it may not bind every queue."""
    room = session.limits.below_capability(session.queue_of(group))
    if not session.fits_within(group, room):
        return False
    return group.admitted or not session.refuse_quota(group)


def reserve_nodes(
    session: Session, nodes: SoonestFree, group: Group, chosen_at: float | None = None
) -> ReservedNodes:
    """`SoonestFree.reserve`, for the pods that the group would start with."""
    options = _options(session, group, by_share=chosen_at is None)
    capability = session.limits.capability[session.queue_of(group)]
    reserved = nodes.reserve(options, chosen_at, group.gathering_in, capability)
    group.gathering_in = reserved.domain
    if reserved.start:
        for row in reserved.room:
            if ending := session.nodes.release_times.ending(row, session.now):
                session.wake_at(ending[0].ends_at)  # it may overrun
    return reserved


def _options(session: Session, group: Group, *, by_share: bool) -> list[Option]:
    """The pods to reserve nodes for, on each of the GPU models that could start the group."""
    request, queue = session.expected_request(group), session.queue_of(group)
    if not session.model_choices or not request.models:
        return [(request, session.pods_to_start(group) or {})]
    options = spelt_out_options(session, group, request, session.model_choices.capability(queue))
    ceiling = {
        model: session.limits.ceiling(queue, model)[0] for model in session.model_choices.usable
    }
    allowances = [ceiling, session.headroom(group)]
    # One that has waited long must stay where it is, however the shares move.
    if by_share and not session.reserves_against_own_queue(group):
        allowances.append(session.room_within_deserved(queue, group))
    for allowance in map(only_models, allowances):
        options = [o for o in options if not exceeds(requests_of(o[1]), allowance)] or options
    # By name, since the order of preference moves too.
    return sorted(options, key=lambda option: [each.shape.model for each in option[1]])
