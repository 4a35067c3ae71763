"""What actions work with: the tests that a group must pass, and the decisions about it."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduler_core.framework.hooks import Deserved, Ratios
from scheduler_core.framework.request import GangRequest, PodSetCounts, requests_of
from scheduler_core.objects.amounts import Amounts, Tally, beyond, without_pods
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.writes import Bind, Emit
from scheduler_core.placement.filters import NO_FIT
from scheduler_core.placement.results import PlacementResult, Plan
from scheduler_core.placement.statement import Statement
from scheduler_core.session.cache import SchedulerCache
from scheduler_core.session.stages import (
    can_begin,
    is_placeholder,
    roles_without_pods,
    whole_minimum,
)
from scheduler_core.session.volumes import bindings_for
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Shortage
from scheduler_core.state.nominations import PATIENCE_S, Nomination
from scheduler_core.state.queues import EquivalenceClass, QueueInfo

Rank = tuple[Any, ...]

ARRIVAL_S = 5.0  # for a Job's pods to follow its admission


class Feasibility(NamedTuple):
    """What holds for a cohort whatever runs, and so for as long as the groundwork does."""

    possible: bool  # it is sound, and would fit empty nodes as far as can be told
    counts: PodSetCounts | None  # the pods that it would start with
    needed: Amounts  # by those
    within_ceiling: bool
    smallest: Amounts  # of each resource, the least that any of its next pods asks for
    pods: int


class Session:
    def __init__(
        self,
        state: ClusterState,
        cache: SchedulerCache,
        now: float,
        emit: Emit,
        on_admission: Callable[[Group], None],
    ) -> None:
        self.state = state
        self.policy = cache.policy
        self.nodes = cache.nodes
        self.limits = cache.limits
        self.leaves = cache.leaves
        self.now = now
        self.next_deadline = math.inf  # when time alone could change one of its answers
        self.worked_out: dict[Hashable, Any] = {}  # forgotten whenever a pod is placed
        self.admissions = 0
        self.unsent: list[Bind] = []
        self._demand_has_moved = False
        self._cache = cache
        self._emit = emit
        self._on_admission = on_admission
        if not state.observing:
            self._lapse_infeasible_groups()

    @cached_property
    def deserved(self) -> dict[QueueInfo, Deserved]:
        """Worked out when first asked for, which a session that can start nothing never does."""
        shares = self.policy.fair_shares
        return shares[0].divide(self.limits, self.recent_usage) if shares else {}

    @cached_property
    def assured(self) -> dict[QueueInfo, Deserved]:
        """What each queue would deserve if every queue asked for everything."""
        cache, shares = self._cache, self.policy.fair_shares
        if shares and (self.recent_usage or not cache.assured):
            cache.assured = shares[0].divide(self.limits, self.recent_usage, all_ask=True)
        return cache.assured

    @cached_property
    def recent_usage(self) -> Ratios:
        """What each queue has held lately, over what it is entitled to. Empty if that is off."""
        if not (half_life := self.policy.half_life):
            return {}
        return {
            queue: {
                name: reserved / due[name]
                for name, reserved in queue.recent_usage(self.now, half_life).items()
                if name in due
            }
            for queue, due in self.policy.fair_shares[0].entitlements(self.limits).items()
        }

    @cached_property
    def arriving_jobs(self) -> list[list[Group]]:
        """The admitted Jobs whose pods should exist in a moment, with like ones together."""
        alike: dict[EquivalenceClass | None, list[Group]] = {}
        for group, since in self.state.missing_pods.progress():
            if group.templates and group.admitted and self.now < since + ARRIVAL_S:
                self.wake_at(since + ARRIVAL_S)
                alike.setdefault(self.state.queues.entries[group].equivalence_class, []).append(
                    group
                )
        return list(alike.values())

    @property
    def anyone_waits(self) -> bool:
        return any([queue.classes for queue in self.leaves])

    def queue_of(self, group: Group) -> QueueInfo:
        return self.state.queues.by_name[group.spec.queue]

    def wake_at(self, moment: float) -> None:
        if moment > self.now:
            self.next_deadline = min(self.next_deadline, moment)

    # Order.

    def rank_group(self, group: Group) -> Rank:
        """Ranks are flat, since nested tuples take several times as long to compare."""
        total = self.limits.total
        ranks = [order.rank_group(group, total) for order in self.policy.group_orders]
        return *ranks, *group.age_order

    def rank_queue(self, queue: QueueInfo, priority: int, usage: Amounts) -> Rank:
        deserved = self.deserved.get(queue, {})
        recent_usage = (
            max(self.recent_usage[queue].values(), default=0.0) if self.recent_usage else 0.0
        )
        ranks: Rank = ()
        for order in self.policy.queue_orders:
            ranks += order.rank_queue(priority, usage, deserved, recent_usage)
        return *ranks, queue.spec.created, queue.name

    # Tests.

    def is_valid(self, group: Group) -> bool:
        """Nothing is wrong with the group itself, or with the queue that it names."""
        return self.is_admissible(group) and not group.spec.unsupported

    def is_admissible(self, group: Group) -> bool:
        """One with an unsupported rule is admitted, so that its pods can say why they wait."""
        queue = self.queue_of(group)
        known = group.exists or group.restarting
        is_stopped = group.spec.problem or queue.problem or group.held_by
        return known and not is_stopped and queue.is_leaf

    def may_place(self, group: Group) -> bool:
        """Nothing more of a group is placed while its minimum or its later stages await room."""
        if group.restarting or group.backs_off:
            return False
        waits = group.awaits_its_start or self.must_reserve_stages(group)
        return group.admitted and self.is_valid(group) and not waits

    def request(self, group: Group) -> GangRequest:
        """What it would place next. A Job with stages starts only as its whole minimum."""
        if group.before_stages:
            whole = whole_minimum(group, self.policy)
            return whole if can_begin(group) else whole._replace(pod_sets={})
        return self.policy.request(group, group.waiting, self.policy.minimum(group))

    def expected_request(self, group: Group) -> GangRequest:
        """`request`, with a Job's templates standing in for pods that do not exist yet."""
        request = self.request(group)
        return (
            request
            if request.has_the_pods or not group.tasks_to_come
            else whole_minimum(group, self.policy)
        )

    def must_reserve_stages(self, group: Group) -> bool:
        """The room kept for its later stages is missing, or their pods have come to take it."""
        if not group.between_stages or group.pipelined:
            return False
        rows, points = self.nodes.columns.rows, self.nodes.filters.points
        kept = Counter(
            pod.role
            for pod in group.placeholders
            if pod.node in rows and points(pod.shape.constraints)[rows[pod.node]] != NO_FIT
        )
        wanted = Counter({task.role: task.pods for task in group.tasks_to_come})
        return kept != wanted or len(roles_without_pods(group)) < len(wanted)

    def reserve_stages(self, group: Group, allowance: Amounts) -> PlacementResult:
        """Fit the rest of its minimum, with its own reservations counted as free."""
        rows = self.nodes.columns.rows
        staged = self.state.queues.entries[group].figures.staged
        with Statement(self.nodes.room) as statement:
            for pod in group.placeholders:
                if pod.node in rows:
                    statement.lift(pod, rows[pod.node])
            allowance = {name: left + staged.get(name, 0) for name, left in allowance.items()}
            return self.nodes.placer.place_gang(whole_minimum(group, self.policy), allowance, {})

    def could_start(self, group: Group) -> bool:
        """Whether its minimum would fit empty nodes, as far as can be told."""
        if group.backs_off or not self.feasibility(group).possible:
            return False
        quota = self.policy.quota_tests and self.refuse_quota(group)
        return not quota or quota.needed <= quota.limit

    def may_fit(self, group: Group) -> bool:
        """False only if the nodes surely lack the room now. It costs no look at any node."""
        feasibility = self.feasibility(group)
        return self.nodes.may_have_room(feasibility.smallest, feasibility.pods)

    def is_capped(self, group: Group) -> bool:
        """True only if a capability surely stops its next pods now."""
        if not self.limits.capability.get(queue := self.queue_of(group)):
            return False
        if (room := self.worked_out.get(queue)) is None:
            room = self.worked_out[queue] = self.limits.below_capability(queue)
        feasibility = self.feasibility(group)
        for name, left in room.items():
            if (least := feasibility.smallest.get(name)) and least * feasibility.pods > left:
                return True
        return False

    def feasibility(self, group: Group) -> Feasibility:
        if not (equivalence_class := self.state.queues.entries[group].equivalence_class):
            return self._feasibility(group)
        if not (memo := equivalence_class.memo) or memo[0] is not self._cache:
            memo = equivalence_class.memo = self._cache, self._feasibility(group)
        feasibility: Feasibility = memo[1]
        return feasibility

    def _feasibility(self, group: Group) -> Feasibility:
        request, queue = self.expected_request(group), self.queue_of(group)
        counts = self.nodes.when_empty(request) if (has_the_pods := request.has_the_pods) else None
        needed = requests_of(counts or {})
        fits = counts is not None or not has_the_pods
        possible = fits and self.is_valid(group) and not self.oversize(group)
        refuse = self.limits.refuse_size
        within = possible and not (refuse(queue, needed) or refuse(queue, group.unmet))
        smallest, *others = [pod_set.shape.requests for pod_set in request.pod_sets] or [{}]
        for other in others:
            smallest = {name: min(a, other[name]) for name, a in smallest.items() if name in other}
        return Feasibility(possible, counts, needed, within, smallest, request.minimum.pods)

    def refuse_quota(self, group: Group) -> Shortage | None:
        if not (tests := self.policy.quota_tests) or "enqueue" not in self.policy.actions:
            return None
        return next(filter(None, (test.refuse_quota(group, self.state) for test in tests)), None)

    def oversize(self, group: Group) -> list[str]:
        """The resources in which its reservation is more than the cluster, or a capability."""
        if "enqueue" not in self.policy.actions or not (unmet := group.unmet):
            return []
        over = list(beyond(without_pods(unmet), self.nodes.columns.usable_total))
        for queue in self.queue_of(group).lineage:
            over += [
                name for name, most in queue.spec.capability.items() if unmet.get(name, 0) > most
            ]
        return over

    def pods_to_start(self, group: Group) -> PodSetCounts | None:
        return self.feasibility(group).counts

    def has_waited_long(self, group: Group) -> bool:
        return self.now >= self.policy.gathers_from(group)

    def reserves_against_own_queue(self, group: Group) -> bool:
        """Room that is held for it is kept from the younger groups of its own queue."""
        return group.awaits_new_pods or self.has_waited_long(group)

    def deserved_for(self, queue: QueueInfo, asked: Iterable[str]) -> Deserved:
        """What it deserves of the resources that it is held to, among those that are asked for."""
        deserved, names = self.deserved.get(queue, {}), [name for name in asked if name != PODS]
        shares = self.policy.fair_shares
        judged = shares[0].judged(deserved, names) if shares else names
        return {name: deserved.get(name, 0) for name in judged}

    def room_within_deserved(self, queue: QueueInfo, group: Group) -> Tally:
        """How much more the queue may place of what the group asks for, without borrowing."""
        room, tasks = self.limits.headroom(queue), group.templates.tasks if group.templates else ()
        asked = {*group.unplaced, *(name for task in tasks for name in task.pod_set.shape.requests)}
        # A group that asks for nothing that its queue deserves can only borrow.
        for name, due in (
            self.deserved_for(queue, asked) or dict.fromkeys(asked - {PODS}, 0)
        ).items():
            left = math.floor(due) - queue.taken(name)
            room[name] = min(left, room.get(name, left))
        return room

    # Trials.

    def release_terminating(self, statement: Statement) -> None:
        """One that is long past its grace period may never go."""
        leaving = self.state.leaving.values()
        for pod in leaving:
            self.wake_at(pod.leaves_at + PATIENCE_S)
        self.lift(
            statement, (p for p in leaving if not p.deleting or self.now < p.leaves_at + PATIENCE_S)
        )

    def lift(self, statement: Statement, pods: Iterable[Pod]) -> None:
        rows = self.nodes.columns.rows
        for pod in pods:
            if pod.node in rows:
                statement.lift(pod, rows[pod.node])
            if pod.group:
                statement.credit(self.queue_of(self.state.groups[pod.group]), pod.shape.requests)

    # Decisions.

    def admit(self, group: Group) -> None:
        self.admissions += 1
        vars(self).pop("arriving_jobs", None)
        had_lapsed = group.lapse
        self.state.admit(group, self.now)
        if self._is_infeasible(group):
            self.state.lapse(group, self.now)
        self._demand_has_moved |= bool(had_lapsed or group.lapse)
        self._on_admission(group)

    def admit_class(self, equivalence_class: EquivalenceClass) -> None:
        """Of plain groups. They have their pods, so no operator waits to be told."""
        first, *others = equivalence_class
        self.admit(first)
        if others and first.admitted:
            self.admissions += len(others)
            self.state.admit_like(others, first)

    def close_admissions(self) -> None:
        """A lapsed group demands only what its pods do, so shares may have to be divided again."""
        if self._demand_has_moved:
            self._demand_has_moved = False
            self.worked_out.clear()
            for cached in ("deserved", "recent_usage"):
                vars(self).pop(cached, None)

    def place(self, group: Group, plan: Plan, *, replaces_placeholders: bool = False) -> None:
        """Bind its pods, or keep their room until their claims have volumes."""
        self.worked_out.clear()
        unbound = [step for step in plan.assignments if step[0].shape.constraints.volumes.unbound]
        if unbound and self.policy.binds_volumes:
            bindings, patience = bindings_for(unbound, self.state, self.nodes.columns)
            nomination = self.nominate(group, plan, replaces_placeholders=replaces_placeholders)
            nomination.bindings, nomination.until = bindings, self.now + patience
            return
        placements = self._reserve_stages(group, plan, replaces_placeholders=replaces_placeholders)
        queue = group.spec.queue
        self.state.assume(group, placements, self.now)
        # Where a later action could evict these pods, their binds wait for the session's end.
        send = self.unsent.append if self.policy.eviction_rules else self._emit
        for pod, node in placements:
            send(Bind(pod.key, pod.uid, node, queue))

    def nominate(
        self, group: Group, plan: Plan, *, replaces_placeholders: bool = False
    ) -> Nomination:
        placements = self._reserve_stages(group, plan, replaces_placeholders=replaces_placeholders)
        self.state.amend(group, [replace(p, pipelined=node) for p, node in placements], self.now)
        nodes = self.nodes.columns.nodes
        nomination = Nomination(group.key, [(pod, nodes[row].key) for pod, row in plan.assignments])
        self.state.nominations.append(nomination)
        return nomination

    def release(self, nomination: Nomination) -> None:
        self.worked_out.clear()
        self.state.nominations.remove(nomination)
        for binding in nomination.bindings:
            self.state.being_bound -= {binding.claim, binding.volume}
        if group := self.state.groups.get(nomination.group):
            pods = filter(None, (group.pods.get(pod.key) for pod, _ in nomination.assignments))
            self.state.amend(group, [replace(pod, pipelined="") for pod in pods], self.now)

    def _reserve_stages(
        self, group: Group, plan: Plan, *, replaces_placeholders: bool
    ) -> list[tuple[Pod, str]]:
        """Keep the nodes of the plan's stand-ins. Returns its real pods with theirs."""
        nodes = self.nodes.columns.nodes
        everywhere = [(pod, nodes[row].key) for pod, row in plan.assignments]
        if not group.templates and not replaces_placeholders:
            return everywhere
        placeholders = [replace(pod, node=node) for pod, node in everywhere if is_placeholder(pod)]
        if replaces_placeholders or placeholders:
            self.state.reserve(group, placeholders)
        return [(pod, node) for pod, node in everywhere if not is_placeholder(pod)]

    def _is_infeasible(self, group: Group) -> bool:
        waits = group.phase is Phase.INQUEUE and not group.lapse and not group.between_stages
        return waits and not group.pipelined and not self.could_start(group)

    def _lapse_infeasible_groups(self) -> None:
        """A group that can never start must not keep others out with its reservation."""
        for queue in self.state.queues.by_name.values():
            if not queue.classes:
                continue
            for equivalence_class in [
                c for c in queue.classes.values() if self._is_infeasible(c.head)
            ]:
                for group in list(equivalence_class):
                    self.state.lapse(group, self.now)
