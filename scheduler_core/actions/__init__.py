"""The steps of a session, under the names that Volcano's configuration gives them."""

from collections.abc import Callable
from functools import partial

from scheduler_core.actions.allocate import allocate
from scheduler_core.actions.backfill import backfill
from scheduler_core.actions.enqueue import enqueue
from scheduler_core.actions.evict import evict
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.session.session import Session

ACTIONS: dict[str, Callable[[Session], None]] = {
    "enqueue": enqueue,
    "allocate": allocate,
    "backfill": backfill,
    **{rule.value: partial(evict, rule) for rule in EvictionRule},
}
