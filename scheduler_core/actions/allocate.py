"""Places admitted groups: first within each queue's deserved, then by lending what is left."""

from functools import partial

from scheduler_core.actions.enqueue import is_candidate
from scheduler_core.actions.timed_backfill import timed_backfill
from scheduler_core.framework.request import ONE_POD, GangRequest
from scheduler_core.placement.results import Plan
from scheduler_core.preemption.false_starts import would_be_evicted
from scheduler_core.session.commit import commit
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.order import take_turns
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def allocate(session: Session) -> None:
    if "enqueue" not in session.policy.actions:
        take_turns(session, partial(is_candidate, session), partial(_promote, session))
        session.close_admissions()

    def wanted(group: Group) -> bool:
        may_fit = group.admitted and not session.is_capped(group) and session.may_fit(group)
        return may_fit and session.may_place(group) and asks_for_resources(group)

    if any(
        [
            each.head.begun or each.head.allocated
            for a in session.leaves
            for each in a.classes.values()
        ]
    ):
        take_turns(session, session.must_reserve_stages, partial(_reserve_stages, session))
        # Half a gang holds nodes and does no work, so completing it comes before fairness.
        take_turns(
            session,
            lambda group: group.half_started and bool(session.policy.readiness) and wanted(group),
            partial(_complete, session),
        )
    reservations = NodeReservations.of(session)
    for borrowing in (False, True):
        fifo = Fifo.for_placing(session)
        turn = partial(_allocate, session, reservations, fifo, borrowing=borrowing)
        if not take_turns(session, wanted, turn):
            break
    if session.nodes.release_times:
        timed_backfill(session, reservations)


def request_to_allocate(session: Session, group: Group) -> GangRequest:
    """A minimum is placed whole, members without requests included. Other such pods backfill."""
    request = session.request(group)
    if request.minimum != ONE_POD:
        return request
    pod_sets = {each: pods for each, pods in request.pod_sets.items() if not each.shape.best_effort}
    return request._replace(pod_sets=pod_sets)


def place(
    session: Session,
    reservations: NodeReservations,
    group: Group,
    request: GangRequest,
    *,
    borrowing: bool,
) -> bool:
    if not request.has_the_pods:
        return False
    queue = session.queue_of(group)
    if borrowing:
        allowance = session.limits.headroom(queue)
    else:
        allowance = session.room_within_deserved(queue, group)
    outcome = session.nodes.place_gang(
        request, allowance, reservations.against(group, borrowing=borrowing)
    )
    if not isinstance(outcome, Plan):
        return False
    if session.policy.eviction_rules and would_be_evicted(
        session, group, outcome, borrowing=borrowing
    ):
        return False
    commit(session, group, outcome)
    reservations.note_placement(group)
    return True


def asks_for_resources(group: Group) -> bool:
    return group.before_stages or any(not pod_set.shape.best_effort for pod_set in group.waiting)


def _promote(session: Session, group: Group) -> bool:
    session.admit(group)
    return True


def _reserve_stages(session: Session, group: Group) -> bool:
    outcome = session.reserve_stages(group, session.limits.headroom(session.queue_of(group)))
    if isinstance(outcome, Plan):
        commit(session, group, outcome, replaces_placeholders=True)
    return isinstance(outcome, Plan)


def _complete(session: Session, group: Group) -> bool:
    request = session.request(group)
    if not request.has_the_pods:
        return False
    outcome = session.nodes.place_gang(
        request, session.limits.headroom(session.queue_of(group)), {}
    )
    if isinstance(outcome, Plan):
        commit(session, group, outcome)
    return isinstance(outcome, Plan)


def _allocate(
    session: Session, reservations: NodeReservations, fifo: Fifo, group: Group, *, borrowing: bool
) -> bool:
    if not session.may_fit(group) or fifo.ahead_of(group):
        return False
    return place(
        session, reservations, group, request_to_allocate(session, group), borrowing=borrowing
    )
