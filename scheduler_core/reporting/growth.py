"""What to tell a group that more nodes would start, but that today's never could."""

from msgspec.structs import replace

from scheduler_core.reporting.report import Cause, Code
from scheduler_core.session.feasibility import has_a_bad_limit
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group

_ARGUMENT = "If an autoscaler can add such nodes, set the enqueue argument cluster-can-grow."
_TOO_LATE = "No such nodes came within an hour, so it has lost its reservation."


def awaiting_nodes(needs: str, never_fits: Cause) -> Cause:
    """The cause of a group that keeps its reservation while an autoscaler adds nodes."""
    return replace(
        never_fits,
        code=Code.AWAITING_NODES,
        summary=f"{needs}, and waits for an autoscaler to add nodes that it fits.",
        detail=f"{never_fits.detail} It keeps its reservation for up to an hour.".lstrip(),
        unusual=None,
    )


def with_advice(session: Session, group: Group, never_fits: Cause) -> Cause:
    """The cause, with what `cluster-can-grow` could do or has done for the group."""
    if session.state.observing:  # Volcano has no such argument
        return never_fits
    if has_a_bad_limit(session, session.expected_request(group)):
        return never_fits
    if not session.policy.cluster_can_grow:
        return replace(never_fits, detail=f"{never_fits.detail} {_ARGUMENT}".lstrip())
    if group.lapse:
        return replace(never_fits, detail=f"{never_fits.detail} {_TOO_LATE}".lstrip())
    return never_fits
