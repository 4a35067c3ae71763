"""Evictions that are decided and not done: checked again, called off, or finished for another."""

from msgspec.structs import replace

from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.preemption.victims import FIRST_RESPITE_S, VictimPool
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import PATIENCE_S, EvictionPlan, GroupEviction, Nomination

_IN_FLIGHT_S = 5.0


def invalid_nominations(session: Session) -> list[Nomination]:
    """The nominations whose victims have since gained a protection, or lost their surplus."""
    live = [
        each for each in session.state.eviction_plans if each.nomination and not each.called_off
    ]
    pools = {rule: VictimPool(session, rule) for rule in EvictionRule if live}
    return [
        each.nomination
        for each in live
        if each.nomination
        and not all(_is_still_allowed(pools[each.rule], each, v) for v in each.evictions)
    ]


def _is_still_allowed(pool: VictimPool, plan: EvictionPlan, eviction: GroupEviction) -> bool:
    group = pool.session.state.groups.get(eviction.group)
    staying = [pod for pod in _doomed(group, eviction) if not pod.deleting]
    is_indivisible = eviction.whole or any(pod.sub_group for pod in staying)
    if not group or not staying or (is_indivisible and _has_begun(group, eviction)):
        return True
    if plan.rule not in pool.session.policy.actions or not group.spec.preemptable:
        return False
    # Once evictions are out, a budget's status may count them before the pods show them.
    affordable = plan.on_record or all(map(pool.is_paid_for, staying))
    leaves_half = group.half_started and not eviction.whole
    return affordable and not leaves_half and all(map(pool.is_evictable, staying))


def review_eviction_plans(session: Session) -> None:
    """Call off the plans whose nomination has ended, or that the cluster will not carry out."""
    state, now, nominations = session.state, session.now, set(session.state.nominations)
    for plan in list(state.eviction_plans):
        if plan.nomination and plan.nomination not in nominations and not plan.called_off:
            plan.called_off = True
            if not any(eviction.must_finish for eviction in plan.evictions):
                plan.until = now + _IN_FLIGHT_S if plan.on_record else now
        session.wake_at(plan.until)
        if now >= plan.until:
            state.eviction_plans.remove(plan)
            for eviction in plan.evictions:
                _spare(session, eviction, 0.0 if plan.called_off else now + FIRST_RESPITE_S)


def _spare(session: Session, eviction: GroupEviction, safe_until: float) -> None:
    if group := session.state.groups.get(eviction.group):
        if eviction.whole and not eviction.done and group.spec.uid == eviction.uid:
            session.state.note_eviction(group, eviction.before)
        pods = [
            replace(pod, doomed=False, safe_until=safe_until) for pod in _doomed(group, eviction)
        ]
        session.state.amend(group, pods, session.now)
        session.cache.after_placement()


def _doomed(group: Group | None, eviction: GroupEviction) -> list[Pod]:
    pods = (group.pods.get(pod.key) for pod in eviction.pending) if group else ()
    return [pod for pod in pods if pod and pod.doomed]


def _has_begun(group: Group, eviction: GroupEviction) -> bool:
    return bool(eviction.done) or any(pod.deleting for pod in _doomed(group, eviction))


def finish_evicting(session: Session, group: Group, winner: Group | None) -> None:
    """Evict the rest of a gang that an earlier leader had begun to evict whole, for `winner`."""
    at, rule = group.evicted.at, group.evicted.rule
    holding = [pod for pod in group.pods.values() if pod.standing is Standing.HOLDING]
    if rule not in session.policy.actions or any(pod.placed_at > at for pod in holding):
        return
    if all(map(VictimPool(session, rule).is_evictable, holding)):
        pods = [replace(pod, doomed=True) for pod in holding]
        session.state.amend(group, pods, session.now)
        eviction = GroupEviction(
            group.key, group.spec.uid, group.spec.queue, True, group.evicted, pods
        )
        about = (winner.key, winner.spec.queue) if winner else ("", "")
        plan = EvictionPlan(rule, *about, [eviction], session.now, session.now + PATIENCE_S, None)
        session.state.eviction_plans.append(plan)
