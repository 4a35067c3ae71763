"""Keeps the built-in queues in being, and every queue's status true."""

from collections.abc import Iterator

import msgspec

from scheduler_core.objects.budget import SPENT_KEY
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import CPU, MEMORY, format_amount
from scheduler_core.objects.queue import BUILT_IN_SPECS, CLOSED_BY_PARENT_KEY, QueueState
from scheduler_core.objects.quotas import BUDGET_KEY
from scheduler_core.objects.recent_use import RECENT_USE_KEY
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import Create, Patch, SetStatus, Write
from scheduler_core.state.queues import QueueInfo, QueueLedger

_NOTES_A_HALF_LIFE = 1000
_NOTE_AT_MOST_EVERY_S = 10.0
_NOTE_SPENDING_EVERY_S = 30.0


def sync_queues(ledger: QueueLedger, half_life: float, now: float) -> Iterator[Write]:
    for name, queue in ledger.by_name.items():
        if not queue.exists:
            if name in BUILT_IN_SPECS:
                yield Create(Kind.QUEUE, Kind.QUEUE.document(name, spec=BUILT_IN_SPECS[name]))
        elif notes := _notes(queue, half_life, now):
            yield Patch(
                Kind.QUEUE, name, {"metadata": {"uid": queue.spec.uid, "annotations": notes}}
            )
        elif status := _status_patch(queue):
            # Conditional, or it could undo a person's open or close that we have yet to see.
            yield SetStatus(Kind.QUEUE, name, status, {"resourceVersion": queue.spec.version})


def _notes(queue: QueueInfo, half_life: float, now: float) -> Json:
    """Recent use and spending are kept on the queue, to outlive a leader without a database."""
    if (mark := _mark(queue)) is not None:
        return {CLOSED_BY_PARENT_KEY: str(mark).lower()}
    return _recent_use(queue, half_life, now) | _spending(queue, now)


def _spending(queue: QueueInfo, now: float) -> Json:
    budget, noted = queue.spec.quotas.budget, queue.spec.spending
    if not budget or not queue.spending:
        # While the budget cannot be read, what is spent stays for when it has been mended.
        return {SPENT_KEY: None} if noted and BUDGET_KEY not in queue.spec.annotations else {}
    spending = queue.spending.as_of(now, budget.period)
    if noted and noted.renews == spending.renews:
        is_same = (noted.hours, noted.rate) == (spending.hours, spending.rate)
        if is_same or abs(now - noted.at) < _NOTE_SPENDING_EVERY_S:
            return {}
    return {SPENT_KEY: msgspec.json.encode(spending).decode()}


def _recent_use(queue: QueueInfo, half_life: float, now: float) -> Json:
    use, noted = queue.recent_use, queue.spec.recent_use
    if not half_life:
        return {RECENT_USE_KEY: None} if noted else {}
    pause = max(half_life / _NOTES_A_HALF_LIFE, _NOTE_AT_MOST_EVERY_S)
    if (
        use
        and use != noted
        and (abs(now - noted.at) >= pause if noted else use.held or use.average)
    ):
        return {RECENT_USE_KEY: msgspec.json.encode(use).decode()}
    return {}


def _status_patch(queue: QueueInfo) -> Json:
    seen = queue.spec.status
    patch: Json = {}
    if (state := _next_state(queue)) is not queue.spec.state:
        patch["state"] = state.value
    held = {CPU: 0, MEMORY: 0, **queue.totals.allocated}
    allocated = {name: format_amount(name, amount) for name, amount in held.items()}
    if allocated != (before := seen.get("allocated")):
        patch["allocated"] = dict.fromkeys(before if isinstance(before, dict) else ()) | allocated
    for phase in Phase:
        if queue.phases[phase] != seen.get(phase.lower(), 0):
            patch[phase.lower()] = queue.phases[phase] or None
    return patch


def _mark(queue: QueueInfo) -> bool | None:
    """A queue is marked before its parent closes it, and unmarked after its parent reopens it."""
    spec, wanted = queue.spec, not queue.parent_is_open
    return wanted if spec.is_open and spec.closed_by_parent != wanted else None


def _next_state(queue: QueueInfo) -> QueueState:
    spec = queue.spec
    if spec.is_open or spec.closed_by_parent:
        closing = not queue.parent_is_open
    else:
        closing = spec.state is QueueState.CLOSING
        if not closing:
            return spec.state
    if not closing:
        return QueueState.OPEN
    return (
        QueueState.CLOSING
        if _has_groups(queue) and spec.state is not QueueState.CLOSED
        else QueueState.CLOSED
    )


def _has_groups(queue: QueueInfo) -> bool:
    return bool(queue.groups) or any(map(_has_groups, queue.children))
