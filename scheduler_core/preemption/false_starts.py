"""Keeps a pod from being started only to be evicted at once."""

from msgspec.structs import replace

from scheduler_core.objects.amounts import summed
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.objects.writes import Bind
from scheduler_core.placement.results import Plan
from scheduler_core.placement.statement import Statement
from scheduler_core.preemption.policies import victim_policy
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group

_MOST_JOBS_TRIED = 8


def would_be_evicted(session: Session, group: Group, plan: Plan, *, borrowing: bool) -> bool:
    """Whether a Job whose pods are on their way could evict the plan, and would have to."""
    if not session.policy.eviction_rules:
        return False
    preemptors: list[Group] = []
    for alike in session.arriving_jobs:
        if _could_evict(session, alike[0], group, plan, borrowing):
            preemptors += alike
            if len(preemptors) > _MOST_JOBS_TRIED:
                return True
    reserved = [NodeReservations.of(session).against(job, borrowing=True) for job in preemptors]
    with Statement(session.nodes.room) as statement:
        for job, kept in zip(preemptors, reserved, strict=True):
            for pod, row in plan.assignments:
                statement.place(pod, row)
                statement.charge(session.queue_of(group), pod.shape.requests)
            headroom = session.headroom(job)
            result = session.nodes.placer.place_gang(session.expected_request(job), headroom, kept)
            if not isinstance(result, Plan):
                return True
            group, plan = job, result
    return False


def _could_evict(session: Session, job: Group, group: Group, plan: Plan, borrowing: bool) -> bool:
    queue, feasibility = session.queue_of(group), session.feasibility(job)
    needed = feasibility.needed
    if session.queue_of(job) is not queue:
        is_exposed = borrowing and queue.spec.reclaimable
        return is_exposed and any(
            victim_policy(session, job, each, EvictionRule.RECLAIM) for each in feasibility.charges
        )
    if job is group or victim_policy(session, job, needed, EvictionRule.PREEMPT) is None:
        return False
    order, total = session.policy.preempt_orders[0], session.limits.total
    allocated = summed(group.allocated, *(pod.shape.requests for pod, _ in plan.assignments))
    return order.preemptor_rank(job, needed, total) > order.victim_rank(group, allocated, total)


def binds_that_stand(session: Session) -> list[Bind]:
    """The session's binds, less those of pods that it has since chosen as victims.

    Those pods were never started, so they simply wait again.
    """
    state, binds, session.unsent = session.state, session.unsent, []
    if not (victims := {bind.key for bind in binds if state.pods[bind.key].doomed}):
        return binds
    for plan in list(state.eviction_plans):
        for eviction in plan.evictions:
            if unstarted := [state.pods[pod.key] for pod in eviction.pending if pod.key in victims]:
                group = state.groups[eviction.group]
                eviction.pending = [pod for pod in eviction.pending if pod.key not in victims]
                if eviction.whole and not eviction.pending:
                    state.note_eviction(group, eviction.before)  # it has lost no work
                waiting = {"node": "", "assumed": False, "doomed": False, "admitted_in": ""}
                state.amend(group, [replace(pod, **waiting) for pod in unstarted], session.now)
        plan.evictions = [each for each in plan.evictions if each.pending]
        if not plan.evictions:
            state.eviction_plans.remove(plan)
    session.cache.after_placement()
    return [bind for bind in binds if bind.key not in victims]
