"""There is no unbind, so a start that cannot be completed is undone by deleting its pods."""

from msgspec.structs import replace

from scheduler_core.objects.pod import Standing
from scheduler_core.session.session import Session
from scheduler_core.state.backoff import GRACE_S


def roll_back_broken_starts(session: Session) -> None:
    """Delete the pods of gangs that have stayed half started for too long.

    Call it after the actions, which have completed every gang that they could.
    """
    state = session.state
    if not session.policy.readiness:
        return
    for group, since in list(state.broken_starts.items()):
        session.wake_at(since + GRACE_S)
        undecided = group.binding or group.pipelined
        if group.half_started and not undecided and session.now >= since + GRACE_S:
            holding = [pod for pod in group.pods.values() if pod.standing is Standing.HOLDING]
            state.rolling_back.setdefault(group.key, []).extend(holding)
            state.back_off(group, session.now)
            state.amend(group, [replace(pod, doomed=True) for pod in holding], session.now)
