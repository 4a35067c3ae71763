"""Why room stands idle. Each unit goes to the first reason that could account for it."""

from collections.abc import Iterable, Mapping

from scheduler_core.objects.amounts import Numbers, Tally, add, without_pods
from scheduler_core.objects.quantity import to_number
from scheduler_core.reporting.report import Cause, Code
from scheduler_core.session.gathering import Hold
from scheduler_core.session.session import Session
from scheduler_core.state.queues import Cohort

_QUOTA = (
    *(Code.QUEUE_CAPABILITY, Code.QUEUE_CEILING, Code.QUEUE_CLOSED),
    *(Code.OVERCOMMIT, Code.RESOURCE_QUOTA, Code.FIFO),
)
_FIT = (Code.NODE_FIT, Code.NEVER_FITS, Code.HELD)


def idle_by_reason(
    session: Session, causes: Mapping[Cohort, Cause | None], holds: Iterable[Hold]
) -> dict[str, Numbers]:
    """By resource. The parts add up to all that no pod requests, on usable nodes or not."""
    columns, free, nodes = session.floor.columns, session.floor.room.free, session.state.nodes
    held: dict[int, Tally] = {}
    for hold in holds:
        for row, amounts in hold.room.items():
            add(held.setdefault(row, {}), amounts)
    blocked, misfit = (_wanted(session, causes, codes) for codes in (_QUOTA, _FIT))
    idle = {}
    for name in without_pods(columns.usable_total):
        unused = free[name].copy()
        for node, kept in nodes.reserved.by_node.items():
            if node in columns.rows:
                unused[columns.rows[node]] += kept.get(name, 0)
        unused = unused.clip(min=0)
        left = sum(unused[columns.usable].tolist())
        gathered = (min(a.get(name, 0), max(int(free[name][row]), 0)) for row, a in held.items())
        claims = {
            "held": left - sum(free[name][columns.usable].clip(min=0).tolist()) + sum(gathered),
            "guaranteed": session.limits.unused_guarantees(name),
            "blocked": blocked.get(name, 0),
            "fragmented": misfit.get(name, 0),
            "unwanted": left,
        }
        parts = {"unusable": sum(unused[~columns.usable].tolist())}
        for reason, claim in claims.items():
            parts[reason] = min(claim, left)
            left -= parts[reason]
        idle[name] = {reason: to_number(name, amount) for reason, amount in parts.items()}
    return idle


def _wanted(
    session: Session, causes: Mapping[Cohort, Cause | None], codes: tuple[Code, ...]
) -> Tally:
    wanted: Tally = {}
    for cohort, cause in causes.items():
        if cause and cause.code in codes:
            figures = session.state.queues.bookings[cohort.head].figures
            for part in (figures.inqueue, figures.pending):
                add(wanted, part, len(cohort.entries))
    return wanted
