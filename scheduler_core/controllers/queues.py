"""Keeps the built-in queues in being, and every queue's status true."""

from collections.abc import Iterator

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import CPU, MEMORY, format_amount
from scheduler_core.objects.queue import BUILT_IN_SPECS, QueueState
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import Create, SetStatus, Write
from scheduler_core.state.queues import Account, QueueLedger


def sync_queues(ledger: QueueLedger) -> Iterator[Write]:
    for name, account in ledger.accounts.items():
        if not account.exists:
            if name in BUILT_IN_SPECS:
                yield Create(Kind.QUEUE, Kind.QUEUE.document(name, spec=BUILT_IN_SPECS[name]))
        elif status := _status_patch(account):
            # Conditional, or it could undo a person's open or close that we have yet to see.
            yield SetStatus(Kind.QUEUE, name, status, {"resourceVersion": account.spec.version})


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


def _next_state(account: Account) -> QueueState:
    match account.spec.state:
        case QueueState.NEW:
            return QueueState.OPEN
        case QueueState.CLOSING if not _has_groups(account):
            return QueueState.CLOSED
        case state:
            return state


def _has_groups(account: Account) -> bool:
    return bool(account.groups) or any(map(_has_groups, account.children))
