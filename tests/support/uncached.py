"""The scheduler with every cache and fast path off, and each group in a class of its own."""

import math
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from scheduler_core import scheduler
from scheduler_core.framework.request import GangRequest
from scheduler_core.placement import filters, node_view, release_times, scoring
from scheduler_core.placement.node_view import NodeView
from scheduler_core.placement.scoring import NodeScorer
from scheduler_core.preemption.planner import Planner
from scheduler_core.preemption.search import VictimSearch
from scheduler_core.reporting.standstill import Standstill
from scheduler_core.session.cache import SchedulerCache
from scheduler_core.session.model_choices import ModelChoices
from scheduler_core.session.session import Session
from scheduler_core.state import cluster, pod_summaries
from scheduler_core.state.columns import Room
from scheduler_core.state.domain_counts import DomainCounts
from scheduler_core.state.groups import Group


def always_empty(kind):
    """An attribute that forgets whatever is put into it."""
    return property(lambda _: kind(), lambda *_: None)


@contextmanager
def uncached():
    replacements = [
        (Group, "signature", lambda group, *_: group.key),
        (Group, "is_plain", False),
        (cluster, "plain_pod_set", lambda *_: None),
        (GangRequest, "plain_pod_set", None),
        (SchedulerCache, "renewed", lambda _, state, policy: SchedulerCache(state, policy)),
        (scheduler, "_would_decide_the_same", lambda *_: False),
        (Standstill, "is_possible", staticmethod(lambda _: False)),
        (pod_summaries, "_FEWEST_PODS", math.inf),
        (Room, "in_domains", lambda room, tag, each: DomainCounts(each, room.tags.get(tag, {}))),
        (Session, "may_fit", lambda *_: True),
        (Session, "is_capped", lambda *_: False),
        (Session, "feasibility", Session._feasibility),
        (NodeView, "when_empty", NodeView._try_empty),
        (NodeView, "_refused", always_empty(dict)),
        (ModelChoices, "_known", always_empty(dict)),
        (NodeScorer, "_score_one", NodeScorer._score),
        (Planner, "_proved", always_empty(dict)),
        (Planner, "_infeasible", always_empty(dict)),
        (VictimSearch, "_refused", always_empty(set)),
        *((module, "_SHAPES_KEPT", 0) for module in (scoring, release_times)),
        (node_view, "_CONSTRAINTS_KEPT", 0),
        (filters, "_CONSTRAINTS_KEPT", 0),
    ]
    with ExitStack() as stack:
        for owner, name, value in replacements:
            stack.enter_context(
                patch.object(owner, name, value, create=isinstance(value, property))
            )
        yield
