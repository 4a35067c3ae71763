"""Places admitted groups: first within each queue's deserved, then by lending what is left."""

from collections.abc import Callable
from functools import partial

from scheduler_core.actions.admit_at_once import admit_at_once
from scheduler_core.actions.enqueue import is_candidate
from scheduler_core.actions.timed_backfill import timed_backfill
from scheduler_core.framework.request import ONE_POD, GangRequest
from scheduler_core.placement.network_domains import tier_spanned
from scheduler_core.placement.results import Plan
from scheduler_core.preemption.false_starts import would_be_evicted
from scheduler_core.session.commit import commit
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.model_order import staying_together
from scheduler_core.session.order import take_turns, take_turns_to_place
from scheduler_core.session.patience import waits_for_a_closer_domain
from scheduler_core.session.reservations import NodeReservations, vacancies_against
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def allocate(session: Session) -> None:
    """Place every admitted group that fits, in the order of queues and groups."""

    def wanted(group: Group) -> bool:
        may_fit = group.admitted and not session.is_capped(group) and session.may_fit(group)
        return may_fit and session.may_place(group) and asks_for_resources(group)

    def is_half_started(group: Group) -> bool:
        return group.half_started and bool(session.policy.readiness) and wanted(group)

    def turn_for(borrowing: bool) -> Callable[[Group], bool]:
        fifo = Fifo.for_placing(session)
        return partial(_allocate, session, reservations, fifo, borrowing=borrowing)

    # 1. Without `enqueue`, every group is admitted untested.
    if "enqueue" not in session.policy.actions:
        take_turns(session, partial(is_candidate, session), partial(_admit, session))
        session.close_admissions()
    # 2. A gang that has begun takes up nodes and does no work, so it comes before fairness.
    heads = [each.head for queue in session.leaves for each in queue.classes.values()]
    if any([head.begun or head.allocated for head in heads]):
        take_turns(session, session.must_reserve_stages, partial(_reserve_stages, session))
        take_turns(session, is_half_started, partial(_complete, session))
    # 3. Place what stays within its queue's deserved, and then lend what is left.
    reservations = NodeReservations.of(session)
    take_turns_to_place(session, wanted, reservations.may_fit, turn_for)
    # 4. Fill what is left with groups that only blocked reservations have kept from admission.
    if "enqueue" in session.policy.actions:
        admit_at_once(session, reservations)
    # 5. Lend reserved room to jobs that will have ended before it is needed.
    if session.nodes.release_times:
        timed_backfill(session, reservations)


def request_to_allocate(session: Session, group: Group) -> GangRequest:
    """What `allocate` places next of a group.

    A minimum or a sub-group is placed whole, pods without requests included. Other such pods are
    left to `backfill`.
    """
    request = session.request(group)
    if request.minimum != ONE_POD or not any([each.shape.best_effort for each in request.pod_sets]):
        return request
    waiting = request.pod_sets.items()
    pod_sets = {
        each: pods for each, pods in waiting if each.sub_group or not each.shape.best_effort
    }
    return request._replace(pod_sets=pod_sets)


def place(
    session: Session,
    reservations: NodeReservations,
    group: Group,
    request: GangRequest,
    *,
    borrowing: bool,
) -> bool:
    """Commit a plan for the request, if it fits the nodes and the queue's limits.

    Unless it is `borrowing`, it must also keep the queue within its deserved.
    """
    if not request.has_the_pods:
        return False
    queue = session.queue_of(group)
    if borrowing:
        allowance = session.headroom(group)
    else:
        allowance = session.room_within_deserved(queue, group)
        request = staying_together(session, group, request)
    reserved = reservations.against(group, borrowing=borrowing)
    result = session.nodes.place_gang(request, allowance, reserved)
    if not isinstance(result, Plan):
        return False
    if not borrowing and _is_closer_on_another_model(session, reservations, group, request, result):
        return False
    if would_be_evicted(session, group, result, borrowing=borrowing):
        return False
    if waits_for_a_closer_domain(session, group, request, result):
        return False
    commit(session, group, result)
    reservations.note_placement(group)
    return True


def asks_for_resources(group: Group) -> bool:
    """Whether any of the pods that the group waits with has requests."""
    return group.before_stages or any(not pod_set.shape.best_effort for pod_set in group.waiting)


def _is_closer_on_another_model(
    session: Session, reservations: NodeReservations, group: Group, request: GangRequest, plan: Plan
) -> bool:
    """Whether a gang with a topology had better borrow. Its queue may deserve only this model."""
    if not request.topology or len(request.models) < 2:
        return False
    reserved, columns = reservations.against(group, borrowing=True), session.nodes.columns
    other = session.nodes.place_gang(request, session.headroom(group), reserved)
    if not isinstance(other, Plan):
        return False
    return tier_spanned(other.assignments, columns) < tier_spanned(plan.assignments, columns)


def _admit(session: Session, group: Group) -> bool:
    session.admit(group)
    return True


def _reserve_stages(session: Session, group: Group) -> bool:
    result = session.reserve_stages(group, session.headroom(group))
    if isinstance(result, Plan):
        commit(session, group, result, replaces_placeholders=True)
    return isinstance(result, Plan)


def _complete(session: Session, group: Group) -> bool:
    request = session.request(group)
    if not request.has_the_pods:
        return False
    kept = vacancies_against(session, group)
    result = session.nodes.place_gang(request, session.headroom(group), kept)
    if isinstance(result, Plan):
        commit(session, group, result)
    return isinstance(result, Plan)


def _allocate(
    session: Session, reservations: NodeReservations, fifo: Fifo, group: Group, *, borrowing: bool
) -> bool:
    if not session.may_fit(group) or fifo.ahead_of(group):
        return False
    request = request_to_allocate(session, group)
    return place(session, reservations, group, request, borrowing=borrowing)
