"""When a gathering gang will start, and whose stated run times that rests on."""

from scheduler_core.reporting.report import Cause, Code, Ending, Estimate
from scheduler_core.session.gathering import NodeReservation
from scheduler_core.session.session import Session

_MOST_ENDINGS = 5
# For these, free nodes are not enough.
_OTHER_WANTS = (Code.QUEUE_CAPABILITY, Code.RESOURCE_QUOTA, Code.FIFO, Code.OWNER_CAPABILITY)


def estimate_of(
    session: Session, reservation: NodeReservation, cause: Cause | None
) -> Estimate | None:
    """When the gang will start, if stated run times tell and only nodes keep it waiting."""
    if not reservation.start or not cause or cause.code in _OTHER_WANTS:
        return None
    ending = (
        pod
        for row in reservation.room
        for pod in session.nodes.release_times.ending(row, session.now)
    )
    pods = sorted((pod.ends_at, pod.group) for pod in ending if pod.ends_at <= reservation.start)
    ends, groups = {group: at for at, group in pods}, session.state.groups
    last = [
        Ending(key, groups[key].spec.queue if key else "", ends[key])
        for key in sorted(ends, key=lambda key: (-ends[key], key))[:_MOST_ENDINGS]
    ]
    return Estimate(reservation.start, len(reservation.room), len(pods), last)
