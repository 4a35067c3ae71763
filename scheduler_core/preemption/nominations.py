"""What becomes of nominations from one session to the next, and across a restart."""

from collections.abc import Iterable

from msgspec.structs import replace

from scheduler_core.framework.request import Minimum, into_pod_sets
from scheduler_core.objects.amounts import summed
from scheduler_core.objects.pod import Standing
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.placement.domains import GangDomains
from scheduler_core.placement.results import Assignment, Plan
from scheduler_core.placement.statement import Statement
from scheduler_core.preemption.eviction_plans import (
    finish_evicting,
    invalid_nominations,
    review_eviction_plans,
)
from scheduler_core.preemption.planner import Planner
from scheduler_core.preemption.victims import FIRST_RESPITE_S
from scheduler_core.session.commit import cancel, commit
from scheduler_core.session.quotas import is_over_owner_capability
from scheduler_core.session.reservations import vacancies_against
from scheduler_core.session.session import Session
from scheduler_core.session.stages import is_placeholder
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import Nomination
from scheduler_core.state.queues import QueueInfo

Assignments = dict[Nomination, list[Assignment]]


def review_nominations(session: Session) -> None:
    """Bind the gangs whose room has come free, and plan again for those whose room never will."""
    state = session.state
    # 1. Sort them: broken, waiting for volumes, or due to be tried.
    due: Assignments = {}
    broken = invalid_nominations(session)
    for nomination in state.nominations:
        if (assignments := _current(session, nomination)) is None:
            broken.append(nomination)
        elif nomination not in broken and not _awaits_writes(session, nomination, assignments):
            due[nomination] = assignments
    for nomination in [each for each in state.nominations if _has_failed(session, each)]:
        due.pop(nomination, None)
        cancel(session, nomination)
    # 2. Bind those that fit their own nodes now, and then those that fit others.
    for nomination in _that_fit(session, due, looking_ahead=False):
        _bind(session, nomination, Plan(due.pop(nomination)))
    for nomination in list(due):
        if plan := _elsewhere(session, nomination, due[nomination]):
            del due[nomination]
            _bind(session, nomination, plan)
    # 3. The rest wait on, if they will fit once the terminating pods have gone.
    broken += due.keys() - _that_fit(session, due, looking_ahead=True)
    broken = [nomination for nomination in state.nominations if nomination in broken]
    for nomination in broken:
        cancel(session, nomination)
    review_eviction_plans(session)
    # 4. Find other room for the broken ones.
    for nomination in broken:
        if group := state.groups.get(nomination.group):
            _plan_again(session, group)


def _plan_again(session: Session, group: Group) -> None:
    """Nominate the group afresh, before `allocate` gives away the room that has come free."""
    if not session.may_place(group) or not (request := session.request(group)).has_the_pods:
        return
    with Statement(session.nodes.room) as statement:
        session.release_terminating(statement)
        kept = vacancies_against(session, group)
        result = session.nodes.placer.place_gang(request, session.headroom(group), kept)
    if isinstance(result, Plan):
        commit(session, group, result, awaits_room=True)
        return
    for planner in (Planner.of(session, rule) for rule in EvictionRule):
        if proposal := planner.plan(group, request):
            planner.carry_out(group, proposal)
            return


def take_over(session: Session) -> None:
    """Pick up what an earlier leader had under way, from what it left on the objects."""
    state, rows = session.state, session.nodes.columns.rows
    with_nominees = {pod.group for pod in state.pods.values() if pod.nominated in rows}
    for group in _by_age(state.groups[key] for key in with_nominees if key):
        nominated = [p for pods in group.waiting.values() for p in pods if p.nominated in rows]
        if not nominated or not session.may_place(group):
            continue
        # No object shows where its later stages were to go, or which devices were chosen.
        if group.has_stage_to_come or any(pod.shape.wants_devices for pod in nominated):
            _plan_again(session, group)
            continue
        policy = session.policy
        request = policy.request(group, into_pod_sets(nominated), policy.minimum(group))
        view = session.nodes
        domains = GangDomains(request, view.filters, view.room, view.room.free)
        if request.has_the_pods:
            pods = (
                pod
                for pod_set in sorted(request.pod_sets, key=domains.depth)
                for pod in request.pod_sets[pod_set]
            )
            plan = Plan([Assignment(pod, rows[pod.nominated]) for pod in pods])
            commit(session, group, plan, awaits_room=True)
    groups = state.groups.values()
    if evicted := _by_age(g for g in groups if session.now < g.evicted.at + FIRST_RESPITE_S):
        by_uid = {group.spec.uid: group for group in groups}
        for group in evicted:
            if group.half_started:
                finish_evicting(session, group, by_uid.get(group.evicted.for_uid))


def _by_age(groups: Iterable[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: group.age_order)


def _current(session: Session, nomination: Nomination) -> list[Assignment] | None:
    """A nomination's pods as they are now, or None if it can no longer be kept as it is."""
    state, rows = session.state, session.nodes.columns.rows
    group, assignments = state.groups.get(nomination.group), []
    if not group or not group.admitted or not session.is_valid(group):
        return None
    if is_over_owner_capability(state, session.queue_of(group), group):  # it has been lowered
        return None
    for then, node in nomination.assignments:
        pod = then if is_placeholder(then) else group.pods.get(then.key)
        if not pod or node not in rows:
            return None
        if not is_placeholder(pod) and (
            pod.standing is not Standing.PIPELINED or pod.pipelined != node
        ):
            return None
        assignments.append(Assignment(pod, rows[node]))
    # A node's labels or the configuration may have changed, or it may be an earlier leader's.
    pod_sets = into_pod_sets(pod for pod, _ in assignments)
    request = session.policy.request(group, pod_sets, Minimum(len(assignments)))
    if not session.nodes.placer.is_within_a_domain(request, assignments):
        return None
    if request.sub_groups and not request.has_the_pods:  # one of them would no longer be whole
        return None
    real = into_pod_sets(pod for pod, _ in assignments if not is_placeholder(pod))
    whole = session.policy.request(group, real, session.policy.minimum(group)).has_the_pods
    return assignments if whole or not group.below_minimum else None


def _has_failed(session: Session, nomination: Nomination) -> bool:
    """Whether its claims took too long, or a provisioner has asked for another node."""
    claims = session.state.related.storage.claims
    session.wake_at(nomination.until)
    return session.now >= nomination.until or any(
        not (claim := claims.get(each.claim))
        or (each.seen and session.state.related.storage.needs_volume(claim))
        for each in nomination.bindings
    )


def _awaits_writes(session: Session, nomination: Nomination, assignments: list[Assignment]) -> bool:
    """Whether a claim still lacks its devices or its volume."""
    if nomination.for_devices:
        return not all(session.state.devices.claims.are_ready(pod) for pod, _ in assignments)
    # A claim can be seen bound before its volume is seen.
    volumes = (pod.shape.constraints.volumes for pod, _ in assignments)
    return nomination.for_volumes and any(each.unbound or each.obstacle for each in volumes)


def _that_fit(session: Session, due: Assignments, *, looking_ahead: bool) -> list[Nomination]:
    """The nominations that fit their own nodes. None waits for a younger one's victims."""
    fitting: list[Nomination] = []
    if not due:
        return fitting
    with Statement(session.nodes.room) as statement:
        if looking_ahead:
            session.release_terminating(statement)
        for nomination, assignments in due.items():
            _take_off(session, statement, nomination, assignments)
        for nomination, assignments in due.items():
            queue = _queue_of(session, nomination)
            over = session.limits.short_of_headroom(queue, _requests(assignments))
            if not over and session.nodes.placer.still_fits(assignments):
                fitting.append(nomination)
            _put_back(session, statement, nomination, assignments)
    return fitting


def _elsewhere(
    session: Session, nomination: Nomination, assignments: list[Assignment]
) -> Plan | None:
    """A plan for the nominated pods on any nodes that have the room now."""
    group = session.state.groups[nomination.group]
    queue, pod_sets = session.queue_of(group), into_pod_sets(pod for pod, _ in assignments)
    with Statement(session.nodes.room) as statement:
        _take_off(session, statement, nomination, assignments)
        request = session.policy.request(group, pod_sets, Minimum(len(assignments)))
        kept = vacancies_against(session, group)
        result = session.nodes.placer.place_gang(request, session.limits.headroom(queue), kept)
    return result if isinstance(result, Plan) else None


def _bind(session: Session, nomination: Nomination, plan: Plan) -> None:
    cancel(session, nomination)
    assignments = [Assignment(replace(pod, pipelined=""), row) for pod, row in plan.assignments]
    commit(session, session.state.groups[nomination.group], Plan(assignments))


def _take_off(
    session: Session, statement: Statement, nomination: Nomination, assignments: list[Assignment]
) -> None:
    """Count a nomination's own room as free, on its nodes and in its queue."""
    for pod, row in assignments:
        statement.evict(pod, row)
    statement.refund(_queue_of(session, nomination), _requests(assignments))


def _put_back(
    session: Session, statement: Statement, nomination: Nomination, assignments: list[Assignment]
) -> None:
    for pod, row in assignments:
        statement.place(pod, row)
    statement.charge(_queue_of(session, nomination), _requests(assignments))


def _queue_of(session: Session, nomination: Nomination) -> QueueInfo:
    return session.queue_of(session.state.groups[nomination.group])


def _requests(assignments: list[Assignment]) -> dict[str, int]:
    return summed(*(pod.shape.requests for pod, _ in assignments))
