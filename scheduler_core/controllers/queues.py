"""Keeps the built-in queues in being, and every queue's status true."""

from collections.abc import Iterator

import msgspec

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import CPU, MEMORY, format_amount
from scheduler_core.objects.queue import BUILT_IN_SPECS, CLOSED_BY_PARENT_KEY, QueueState
from scheduler_core.objects.recent_use import RECENT_USE_KEY
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import Create, Patch, SetStatus, Write
from scheduler_core.state.queues import Account, QueueLedger

_NOTES_A_HALF_LIFE = 1000
_NOTE_AT_MOST_EVERY_S = 10.0


def sync_queues(ledger: QueueLedger, half_life: float, now: float) -> Iterator[Write]:
    for name, account in ledger.accounts.items():
        if not account.exists:
            if name in BUILT_IN_SPECS:
                yield Create(Kind.QUEUE, Kind.QUEUE.document(name, spec=BUILT_IN_SPECS[name]))
        elif notes := _notes(account, half_life, now):
            yield Patch(
                Kind.QUEUE, name, {"metadata": {"uid": account.spec.uid, "annotations": notes}}
            )
        elif status := _status_patch(account):
            # Conditional, or it could undo a person's open or close that we have yet to see.
            yield SetStatus(Kind.QUEUE, name, status, {"resourceVersion": account.spec.version})


def _notes(account: Account, half_life: float, now: float) -> Json:
    """Recent use is kept on the queue, so that it outlives a leader and needs no database."""
    if (mark := _mark(account)) is not None:
        return {CLOSED_BY_PARENT_KEY: str(mark).lower()}
    use, noted = account.recent_use, account.spec.recent_use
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


def _status_patch(account: Account) -> Json:
    seen = account.spec.status
    patch: Json = {}
    if (state := _next_state(account)) is not account.spec.state:
        patch["state"] = state.value
    held = {CPU: 0, MEMORY: 0, **account.totals.allocated}
    allocated = {name: format_amount(name, amount) for name, amount in held.items()}
    if allocated != (before := seen.get("allocated")):
        patch["allocated"] = dict.fromkeys(before if isinstance(before, dict) else ()) | allocated
    for phase in Phase:
        if account.phases[phase] != seen.get(phase.lower(), 0):
            patch[phase.lower()] = account.phases[phase] or None
    return patch


def _mark(account: Account) -> bool | None:
    """A queue is marked before its parent closes it, and unmarked after its parent reopens it."""
    queue, wanted = account.spec, not account.parent_is_open
    return wanted if queue.is_open and queue.closed_by_parent != wanted else None


def _next_state(account: Account) -> QueueState:
    queue = account.spec
    if queue.is_open or queue.closed_by_parent:
        closing = not account.parent_is_open
    else:
        closing = queue.state is QueueState.CLOSING
        if not closing:
            return queue.state
    if not closing:
        return QueueState.OPEN
    return (
        QueueState.CLOSING
        if _has_groups(account) and queue.state is not QueueState.CLOSED
        else QueueState.CLOSED
    )


def _has_groups(account: Account) -> bool:
    return bool(account.groups) or any(map(_has_groups, account.children))
