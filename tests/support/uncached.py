"""The scheduler with every cache and fast path off, and each group in a class of its own."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from scheduler_core.placement import node_view, release_times, scoring
from scheduler_core.placement.node_view import Floor
from scheduler_core.placement.placer import Ask
from scheduler_core.placement.scoring import Fitter
from scheduler_core.preemption.planner import Planner
from scheduler_core.preemption.search import Search
from scheduler_core.session.cache import Groundwork
from scheduler_core.session.session import Session
from scheduler_core.state import cluster
from scheduler_core.state.groups import Group


def always_empty(kind):
    """An attribute that forgets whatever is put into it."""
    return property(lambda _: kind(), lambda *_: None)


@contextmanager
def uncached():
    replacements = [
        (Group, "likeness", lambda group, *_: group.key),
        (Group, "is_plain", False),
        (cluster, "plain_batch", lambda *_: None),
        (Ask, "plain_batch", None),
        (Groundwork, "renewed", lambda _, state, policy: Groundwork(state, policy)),
        (Session, "may_fit", lambda *_: True),
        (Session, "is_capped", lambda *_: False),
        (Session, "outlook", Session._outlook),
        (Floor, "when_empty", Floor._try_empty),
        (Floor, "_refused", always_empty(dict)),
        (Fitter, "_score_one", Fitter._score),
        (Planner, "_proved", always_empty(dict)),
        (Planner, "_hopeless", always_empty(dict)),
        (Search, "_refused", always_empty(set)),
        *((module, "_SHAPES_KEPT", 0) for module in (scoring, release_times)),
        (node_view, "_RULES_KEPT", 0),
    ]
    with ExitStack() as stack:
        for owner, name, value in replacements:
            stack.enter_context(
                patch.object(owner, name, value, create=isinstance(value, property))
            )
        yield
