"""Keeps a pod from being started only to be evicted at once."""

from msgspec.structs import replace

from scheduler_core.objects.amounts import summed
from scheduler_core.objects.pod_group import Rule
from scheduler_core.objects.writes import Bind
from scheduler_core.placement.placer import Plan
from scheduler_core.placement.statement import Trial
from scheduler_core.preemption.policies import claim_of
from scheduler_core.session.reservations import Holds
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group

_MOST_JOBS_TRIED = 8


def would_be_evicted(session: Session, group: Group, plan: Plan, *, borrowing: bool) -> bool:
    """A Job whose pods are on their way has a claim on the plan, and would not fit beside it."""
    claimants: list[Group] = []
    for alike in session.arriving_jobs:
        if _has_a_claim(session, alike[0], group, plan, borrowing):
            claimants += alike
            if len(claimants) > _MOST_JOBS_TRIED:
                return True
    held = [Holds.of(session).against(job, borrowing=True) for job in claimants]
    with Trial(session.floor.room) as trial:
        for job, kept in zip(claimants, held, strict=True):
            for pod, row in plan.steps:
                trial.place(pod, row)
                trial.credit(session.account(group), pod.shape.requests, -1)
            headroom = session.limits.headroom(session.account(job))
            outcome = session.floor.as_it_is.pack(session.prospect(job), headroom, kept)
            if not isinstance(outcome, Plan):
                return True
            group, plan = job, outcome
    return False


def _has_a_claim(session: Session, job: Group, group: Group, plan: Plan, borrowing: bool) -> bool:
    account, needed = session.account(group), session.outlook(job).needed
    if session.account(job) is not account:
        is_exposed = borrowing and account.spec.reclaimable
        return is_exposed and claim_of(session, job, needed, Rule.RECLAIM) is not None
    if job is group or claim_of(session, job, needed, Rule.PREEMPT) is None:
        return False
    order, total = session.policy.precedences[0], session.limits.total
    held = summed(group.held, *(pod.shape.requests for pod, _ in plan.steps))
    return order.attack(job, needed, total) > order.defence(group, held, total)


def binds_that_stand(session: Session) -> list[Bind]:
    """Take back the session's placements that it has since evicted, and return the others."""
    state, binds, session.unsent = session.state, session.unsent, []
    if not (victims := {bind.key for bind in binds if state.pods[bind.key].doomed}):
        return binds
    for sentence in list(state.sentences):
        for verdict in sentence.verdicts:
            if unstarted := [state.pods[pod.key] for pod in verdict.pending if pod.key in victims]:
                group = state.groups[verdict.group]
                verdict.pending = [pod for pod in verdict.pending if pod.key not in victims]
                if verdict.whole and not verdict.pending:
                    state.note_eviction(group, verdict.before)  # it has lost no work
                waiting = {"node": "", "assumed": False, "doomed": False, "admitted_in": ""}
                state.amend(group, [replace(pod, **waiting) for pod in unstarted], session.now)
        sentence.verdicts = [each for each in sentence.verdicts if each.pending]
        if not sentence.verdicts:
            state.sentences.remove(sentence)
    session.worked_out.clear()
    return [bind for bind in binds if bind.key not in victims]
