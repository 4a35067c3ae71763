"""Tells when other schedulers' pods and nodes can change neither a decision nor a cause.

In most clusters those come and go all the time, beside a backlog that waits for GPUs. A session and
its report cost time for each waiting class. A `Standstill` shows that none is needed, at a cost
that does not grow with the backlog. It rests on three conditions:

1. *Stuck.* No waiting group could be placed, whatever the shares and the node reservations were.
2. *Of no use.* No waiting pod fits a changed node, before or after, and each lacks the same there.
3. *Ample.* Every limit on a resource whose totals have moved passes each queue's largest group,
   before and after. So whatever refused a group is in another resource, and still does.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from scheduler_core.actions.enqueue import is_candidate
from scheduler_core.objects.amounts import Amounts, Tally, exceeds
from scheduler_core.objects.node_groups import GroupLimit
from scheduler_core.objects.quantity import is_gpu
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.results import Plan
from scheduler_core.reporting.backlog import Causes
from scheduler_core.reporting.report import Code
from scheduler_core.session.cache import Feasibility
from scheduler_core.session.session import Session
from scheduler_core.state.columns import Column, Columns, Mask, to_columns
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Limits
from scheduler_core.state.queues import EquivalenceClass, QueueInfo

# The figures of these are a queue's or the budget's, and say nothing of single nodes.
_OF_LIMITS = (Code.QUEUE_CAPABILITY, Code.QUEUE_CEILING, Code.OVERCOMMIT)


class _Moment:
    """The room and the limits as they were when a report was made."""

    def __init__(self, session: Session) -> None:
        self.columns: Columns = session.nodes.columns
        self.free = {name: column.copy() for name, column in session.nodes.room.free.items()}
        self.limits: Limits = session.limits.frozen()

    @cached_property
    def free_in_total(self) -> Tally:
        usable = self.columns.usable
        return {
            name: int(column[usable].clip(min=0).sum(dtype=np.float64))
            for name, column in self.free.items()
        }

    def free_on(self, node: str) -> Tally:
        row = self.columns.rows[node]
        return {name: column.item(row) for name, column in self.free.items()}

    def allocatable_on(self, node: str) -> Amounts:
        row = self.columns.rows.get(node)
        return {} if row is None else self.columns.nodes[row].allocatable


@dataclass
class _Summary:
    """What the three conditions need to know of the backlog."""

    largest: dict[QueueInfo, Tally] = field(default_factory=dict)  # that one group asks for
    requests: dict[str, Column] = field(default_factory=dict)  # one row for each waiting shape
    running: list[Group] = field(default_factory=list)  # their order can follow the totals
    has_node_group_limits: bool = False  # what is left of those follows every node's labels
    # The classes that are looked at again, each with the feasibility that it must still have.
    recheck: dict[EquivalenceClass, Feasibility] = field(default_factory=dict)
    recheck_with_new_nodes: dict[EquivalenceClass, Feasibility] = field(default_factory=dict)
    # The other classes, if their cause has figures of nodes, by the resource that it names.
    with_node_counts: dict[str | None, list[EquivalenceClass]] = field(default_factory=dict)


class Standstill:
    """A reported session that decided nothing. It is void once a group or a queue changes."""

    def __init__(self, session: Session, causes: Causes) -> None:
        self._reported = session
        self._causes = causes
        self._then = _Moment(session)

    @staticmethod
    def is_possible(session: Session) -> bool:
        """Whether nothing is under way, and only free room can start a group."""
        state, policy = session.state, session.policy
        has_news = state.changed or state.room_changed or state.backlog_grew
        is_busy = has_news or state.nominations or state.broken_starts or state.vacancies
        return not (is_busy or policy.eviction_rules or policy.domain_providers)

    def note_report(self, session: Session) -> None:
        """Compare with this session from now on. `stale_causes` must have accepted it."""
        self._reported, self._then = session, _Moment(session)

    def stale_causes(self, session: Session) -> set[EquivalenceClass] | None:
        """The classes whose cause may read differently now. None if the session has to run.

        If it need not, it takes over what the reported session had worked out of the backlog.
        """
        then, now, summary = self._then, _Moment(session), self._summary
        has_new_nodes = now.columns is not then.columns
        if summary is None or (moved := self._moved(summary, now)) is None:
            return None
        if has_new_nodes and summary.has_node_group_limits:
            return None
        if not all(self._is_ample(summary, moved, each) for each in (then, now)):
            return None
        if sorted(summary.running, key=session.rank_group) != summary.running:
            return None
        unsure = (
            summary.recheck | summary.recheck_with_new_nodes if has_new_nodes else summary.recheck
        )
        for each, feasibility in unsure.items():
            if session.feasibility(each.head) != feasibility or _could_start(
                session, each.head, now
            ):
                return None
        session.take_backlog_from(self._reported)
        resources = summary.with_node_counts.keys() if has_new_nodes else moved
        return set(unsure).union(*(summary.with_node_counts.get(name, ()) for name in resources))

    @cached_property
    def _summary(self) -> _Summary | None:
        """None unless every group is stuck. It is worked out only once something has changed.

        By then the room may not be as reported, but only on nodes that are of no use.
        """
        session, summary = self._reported, _Summary()
        all_shapes: set[Shape] = set()
        for each, cause in self._causes.items():
            group, feasibility = each.head, session.feasibility(each.head)
            if not cause or cause.code in (Code.NOT_LENT, Code.NOT_STARTED):
                return None
            if _could_start(session, group, self._then):
                return None
            all_shapes.update(shapes := _shapes_of(group))
            largest = summary.largest.setdefault(session.queue_of(group), {})
            _raise_to(largest, group.unmet)
            _raise_to(largest, feasibility.needed)
            for shape in shapes:
                _raise_to(largest, shape.requests, feasibility.pods)
            if group.allocated:
                summary.running.append(group)
            if _depends_on_other_nodes(session, group, shapes):
                summary.recheck[each] = feasibility
            elif len(shapes) > 1:  # its pods are tried in the order of their shares of the cluster
                summary.recheck_with_new_nodes[each] = feasibility
            if not (cause.sums and cause.code in _OF_LIMITS):
                summary.with_node_counts.setdefault(cause.resource, []).append(each)
        summary.running.sort(key=session.rank_group)
        tags = (tag for shape in all_shapes for tag in shape.tags)
        summary.has_node_group_limits = any(isinstance(tag, GroupLimit) for tag in tags)
        summary.requests = to_columns([shape.own for shape in all_shapes])
        return summary

    def _moved(self, summary: _Summary, now: _Moment) -> set[str] | None:
        """The resources whose amounts have changed. None if a changed node could be of use."""
        then, moved = self._then, set[str]()
        for node in self._reported.state.nodes.unreported:
            if now.columns is then.columns:
                before, after = then.free_on(node), now.free_on(node)
                lacking = _lacking(summary, before)
                if not np.array_equal(lacking, _lacking(summary, after)):
                    return None
                moved |= _differing(before, after)
                is_of_no_use = _none_fits(lacking)
            else:  # the node itself, or a pod that stays on it, so it must be of no use even empty
                sizes = then.allocatable_on(node), now.allocatable_on(node)
                moved.update(*sizes)
                is_of_no_use = all(_none_fits(_lacking(summary, size)) for size in sizes)
            if not is_of_no_use:
                return None
        return None if any(map(is_gpu, moved)) else moved  # demand by model follows their totals

    def _is_ample(self, summary: _Summary, moved: set[str], moment: _Moment) -> bool:
        """Whether the moved resources are ample at this moment."""
        limits, tests = moment.limits, self._reported.policy.admission_tests
        for queue, largest in summary.largest.items():
            asked = {name: largest[name] for name in moved if name in largest}
            if any(amount > moment.free_in_total.get(name, 0) for name, amount in asked.items()):
                return False
            if queue in limits.guarantee and (
                limits.refuse_size(queue, asked)
                or limits.refuse_reservation(queue, asked)
                or limits.refuse_placement(queue, asked)
                or any(test.refuse(queue, asked, {}, limits) for test in tests)
            ):
                return False
        return True


def _could_start(session: Session, group: Group, moment: _Moment) -> bool:
    """Whether some shares and node reservations could let an action place or admit the group."""
    if not session.is_valid(group):
        return False
    if group.between_stages and session.must_reserve_stages(group):
        return True
    if session.is_capped(group) or not session.may_fit(group):
        return False
    if not group.admitted and not is_candidate(session, group):
        return False
    if (request := session.expected_request(group)).has_the_pods:
        return isinstance(session.nodes.place_gang(request, {}, {}), Plan)
    if group.admitted:
        return False
    below_capability = session.limits.below_capability(session.queue_of(group))
    return not any(exceeds(group.unmet, left) for left in (below_capability, moment.free_in_total))


def _depends_on_other_nodes(session: Session, group: Group, shapes: set[Shape]) -> bool:
    """Whether a node that none of its pods fits can still bear on where they go."""
    if group.topology or group.sub_group_policies or group.placeholders:
        return True
    if len(shapes) > 1 and session.nodes.placer.by_score.scores_domains:
        return True
    return any([shape.tags or shape.devices for shape in shapes])


def _shapes_of(group: Group) -> set[Shape]:
    shapes = {pod_set.shape for pod_set in group.waiting}
    if group.templates:
        shapes.update(task.pod_set.shape for task in group.templates.tasks)
    return shapes


def _lacking(summary: _Summary, free: Amounts) -> Mask:
    """By resource and shape, whether such a pod asks for more than is free."""
    rows = [asked > max(free.get(name, 0), 0) for name, asked in summary.requests.items()]
    return np.array(rows, dtype=np.bool_, ndmin=2)


def _none_fits(lacking: Mask) -> bool:
    return bool(lacking.any(axis=0).all())


def _differing(before: Amounts, after: Amounts) -> set[str]:
    return {name for name in (*before, *after) if before.get(name, 0) != after.get(name, 0)}


def _raise_to(largest: Tally, amounts: Amounts, times: int = 1) -> None:
    for name, amount in amounts.items():
        if amount * times > largest.get(name, 0):
            largest[name] = amount * times
