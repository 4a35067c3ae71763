"""What becomes of promises from one session to the next, and across a restart."""

from collections.abc import Iterable

from msgspec.structs import replace

from scheduler_core.framework.policy import Minimum
from scheduler_core.objects.amounts import summed
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.pod_group import Rule
from scheduler_core.placement.domains import Ties
from scheduler_core.placement.placer import Ask, Plan
from scheduler_core.placement.statement import Step, Trial
from scheduler_core.preemption.planner import Planner
from scheduler_core.preemption.plans import (
    finish_evicting,
    review_sentences,
    unjust_promises,
)
from scheduler_core.preemption.victims import FIRST_RESPITE_S
from scheduler_core.session.session import Session
from scheduler_core.session.stages import is_stand_in
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import Promise
from scheduler_core.state.pod_templates import Batch

Steps = dict[Promise, list[Step]]


def keep_promises(session: Session) -> None:
    """Bind the gangs whose room has come free, and plan again for those whose room never will."""
    state = session.state
    due: Steps = {}
    broken = unjust_promises(session)
    for promise in state.promises:
        if (steps := _current(session, promise)) is None:
            broken.append(promise)
        elif promise not in broken and not _awaits_volumes(promise, steps):
            due[promise] = steps
    for promise in [each for each in state.promises if _has_failed(session, each)]:
        due.pop(promise, None)
        session.release(promise)
    for promise in _that_fit(session, due, looking_ahead=False):
        _redeem(session, promise, Plan(due.pop(promise)))
    for promise in list(due):
        if plan := _elsewhere(session, promise, due[promise]):
            del due[promise]
            _redeem(session, promise, plan)
    broken += due.keys() - _that_fit(session, due, looking_ahead=True)
    broken = [promise for promise in state.promises if promise in broken]
    for promise in broken:
        session.release(promise)
    review_sentences(session)
    for promise in broken:
        if group := state.groups.get(promise.group):
            _plan_again(session, group)


def _plan_again(session: Session, group: Group) -> None:
    """At once, or `allocate` would give away the part of the room that has come free."""
    if not session.may_place(group) or not (ask := session.ask(group)).has_the_pods:
        return
    with Trial(session.floor.room) as trial:
        session.lift_the_leaving(trial)
        outcome = session.floor.as_it_is.pack(
            ask, session.limits.headroom(session.account(group)), {}
        )
    if isinstance(outcome, Plan):
        session.promise(group, outcome)
        return
    for planner in (Planner.of(session, rule) for rule in Rule):
        if eviction := planner.plan(group, ask):
            planner.carry_out(group, eviction)
            return


def take_over(session: Session) -> None:
    """Pick up what an earlier leader had under way, from what it left on the objects."""
    groups = sorted(session.state.groups.values(), key=lambda group: group.age_order)
    for group in groups:
        rows, waiting = session.floor.columns.rows, (p for b in group.waiting.values() for p in b)
        nominated = [pod for pod in waiting if pod.nominated in rows]
        if not nominated or not session.may_place(group):
            continue
        if group.has_stage_to_come:  # no object shows where its later stages were to go
            _plan_again(session, group)
            continue
        ask = Ask(_batches(nominated), session.policy.minimum(group))
        ties = Ties(ask.batches, len(nominated), session.floor.eligibility, session.floor.room)
        if ask.has_the_pods:
            pods = (
                pod for batch in sorted(ask.batches, key=ties.depth) for pod in ask.batches[batch]
            )
            session.promise(group, Plan([(pod, rows[pod.nominated]) for pod in pods]))
    by_uid = {group.spec.uid: group for group in groups}
    for group in groups:
        if group.half_started and session.now < group.evicted.at + FIRST_RESPITE_S:
            finish_evicting(session, group, by_uid.get(group.evicted.for_uid))


def _current(session: Session, promise: Promise) -> list[Step] | None:
    """Its pods as they are now, or None if it has lost one of them, a node or its standing."""
    state, rows = session.state, session.floor.columns.rows
    group, steps = state.groups.get(promise.group), []
    if not group or not group.admitted or not session.is_sound(group):
        return None
    for then, node in promise.steps:
        pod = then if is_stand_in(then) else group.pods.get(then.key)
        if not pod or node not in rows:
            return None
        if not is_stand_in(pod) and (pod.standing is not Standing.PROMISED or pod.promised != node):
            return None
        steps.append((pod, rows[node]))
    real = _batches(pod for pod, _ in steps if not is_stand_in(pod))
    whole = Ask(real, session.policy.minimum(group)).has_the_pods
    return steps if whole or not group.below_minimum else None


def _has_failed(session: Session, promise: Promise) -> bool:
    """Its volumes took too long, or a provisioner has asked for another node."""
    claims = session.state.surroundings.storage.claims
    session.wake_at(promise.until)
    return session.now >= promise.until or any(
        not (claim := claims.get(each.claim))
        or (each.seen and session.state.surroundings.storage.needs_volume(claim))
        for each in promise.bindings
    )


def _awaits_volumes(promise: Promise, steps: list[Step]) -> bool:
    """A claim can be seen bound before its volume is seen at all, which is an obstacle."""
    volumes = (pod.shape.rules.volumes for pod, _ in steps)
    return promise.for_volumes and any(each.unbound or each.obstacle for each in volumes)


def _that_fit(session: Session, due: Steps, *, looking_ahead: bool) -> list[Promise]:
    """Each is tried where it was promised. It need not wait for the victims of a younger one."""
    fitting: list[Promise] = []
    if not due:
        return fitting
    with Trial(session.floor.room) as trial:
        if looking_ahead:
            session.lift_the_leaving(trial)
        for promise, steps in due.items():
            _count(session, trial, promise, steps, -1)
        for promise, steps in due.items():
            account = session.account(session.state.groups[promise.group])
            over = session.limits.short_of_headroom(account, _requests(steps))
            if not over and session.floor.as_it_is.replay(steps):
                fitting.append(promise)
            _count(session, trial, promise, steps, 1)
    return fitting


def _elsewhere(session: Session, promise: Promise, steps: list[Step]) -> Plan | None:
    account = session.account(session.state.groups[promise.group])
    with Trial(session.floor.room) as trial:
        _count(session, trial, promise, steps, -1)
        ask = Ask(_batches(pod for pod, _ in steps), Minimum(len(steps)))
        outcome = session.floor.as_it_is.pack(ask, session.limits.headroom(account), {})
    return outcome if isinstance(outcome, Plan) else None


def _redeem(session: Session, promise: Promise, plan: Plan) -> None:
    session.release(promise)
    steps = [(replace(pod, promised=""), row) for pod, row in plan.steps]
    session.place(session.state.groups[promise.group], Plan(steps))


def _count(session: Session, trial: Trial, promise: Promise, steps: list[Step], times: int) -> None:
    for pod, row in steps:
        trial.place(pod, row, times)
    trial.credit(session.account(session.state.groups[promise.group]), _requests(steps), -times)


def _requests(steps: list[Step]) -> dict[str, int]:
    return summed(*(pod.shape.requests for pod, _ in steps))


def _batches(pods: Iterable[Pod]) -> dict[Batch, list[Pod]]:
    batches: dict[Batch, list[Pod]] = {}
    for pod in pods:
        batches.setdefault(Batch(pod.role, pod.shape, pod.priority), []).append(pod)
    return batches
