"""Evictions that are decided and not done: checked again, called off, or finished for another."""

from msgspec.structs import replace

from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.pod_group import Rule
from scheduler_core.preemption.victims import FIRST_RESPITE_S, Pool
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import PATIENCE_S, Promise, Sentence, Verdict

_IN_FLIGHT_S = 5.0


def unjust_promises(session: Session) -> list[Promise]:
    """Those whose victims have gained a protection, or lost their surplus, since the decision."""
    live = [each for each in session.state.sentences if each.promise and not each.called_off]
    pools = {rule: Pool(session, rule) for rule in Rule if live}
    return [
        each.promise
        for each in live
        if each.promise and not all(_is_just(pools[each.rule], each, v) for v in each.verdicts)
    ]


def _is_just(pool: Pool, sentence: Sentence, verdict: Verdict) -> bool:
    group = pool.session.state.groups.get(verdict.group)
    staying = [pod for pod in _doomed(group, verdict) if not pod.deleting]
    if not group or not staying or (verdict.whole and _has_begun(group, verdict)):
        return True
    if sentence.rule not in pool.session.policy.actions or not group.spec.preemptable:
        return False
    # Once evictions are out, a budget's status may count them before the pods show them.
    affordable = sentence.on_record or all(map(pool.is_paid_for, staying))
    leaves_half = group.half_started and not verdict.whole
    return affordable and not leaves_half and all(map(pool.is_open, staying))


def review_sentences(session: Session) -> None:
    """Call off those whose promise has ended, and those that the cluster will not carry out."""
    state, now, promises = session.state, session.now, set(session.state.promises)
    for sentence in list(state.sentences):
        if sentence.promise and sentence.promise not in promises and not sentence.called_off:
            sentence.called_off = True
            if not any(verdict.must_finish for verdict in sentence.verdicts):
                sentence.until = now + _IN_FLIGHT_S * sentence.on_record
        session.wake_at(sentence.until)
        if now >= sentence.until:
            state.sentences.remove(sentence)
            for verdict in sentence.verdicts:
                _spare(session, verdict, 0.0 if sentence.called_off else now + FIRST_RESPITE_S)


def _spare(session: Session, verdict: Verdict, safe_until: float) -> None:
    if group := session.state.groups.get(verdict.group):
        if verdict.whole and not verdict.done and group.spec.uid == verdict.uid:
            session.state.note_eviction(group, verdict.before)
        pods = [
            replace(pod, doomed=False, safe_until=safe_until) for pod in _doomed(group, verdict)
        ]
        session.state.amend(group, pods, session.now)
        session.worked_out.clear()


def _doomed(group: Group | None, verdict: Verdict) -> list[Pod]:
    pods = (group.pods.get(pod.key) for pod in verdict.pending) if group else ()
    return [pod for pod in pods if pod and pod.doomed]


def _has_begun(group: Group, verdict: Verdict) -> bool:
    return bool(verdict.done) or any(pod.deleting for pod in _doomed(group, verdict))


def finish_evicting(session: Session, group: Group, winner: Group | None) -> None:
    at, rule = group.evicted.at, group.evicted.rule
    holding = [pod for pod in group.pods.values() if pod.standing is Standing.HOLDING]
    if rule not in session.policy.actions or any(pod.placed_at > at for pod in holding):
        return
    if all(map(Pool(session, rule).is_open, holding)):
        pods = [replace(pod, doomed=True) for pod in holding]
        session.state.amend(group, pods, session.now)
        verdict = Verdict(group.key, group.spec.uid, group.spec.queue, True, group.evicted, pods)
        about = (winner.key, winner.spec.queue) if winner else ("", "")
        sentence = Sentence(rule, *about, [verdict], session.now, session.now + PATIENCE_S, None)
        session.state.sentences.append(sentence)
