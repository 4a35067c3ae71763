"""A session: one pass over the cluster, and the questions that its actions ask about a group.

`Scheduler.decide` lists the steps of a pass. A plan becomes a decision in `session.commit`.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from scheduler_core.framework.hooks import Deserved, Ratios
from scheduler_core.framework.request import GangRequest, PodSetCounts
from scheduler_core.objects.amounts import (
    Amounts,
    Tally,
    add,
    beyond,
    exceeds,
    larger,
    smaller_limit,
)
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import GPU, PODS, is_gpu_model
from scheduler_core.objects.topology import NetworkTopology
from scheduler_core.objects.writes import Bind, Emit
from scheduler_core.placement.filters import NO_FIT
from scheduler_core.placement.results import PlacementResult
from scheduler_core.placement.statement import Statement
from scheduler_core.session.cache import Feasibility, SchedulerCache, SessionCache
from scheduler_core.session.feasibility import feasibility_of
from scheduler_core.session.model_demand import GpuAsks, count_by_model
from scheduler_core.session.model_order import with_models
from scheduler_core.session.quotas import quota_room, refuse_by_quota
from scheduler_core.session.stages import can_begin, roles_without_pods, whole_minimum
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.demand import Demand
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Shortage
from scheduler_core.state.nominations import PATIENCE_S
from scheduler_core.state.queues import EquivalenceClass, QueueInfo

Rank = tuple[Any, ...]  # lower goes first

ARRIVAL_S = 5.0  # for a Job's pods to follow its admission


class Session:
    """The state and the policy at one moment. No event is applied while it is in use."""

    def __init__(
        self,
        state: ClusterState,
        scheduler_cache: SchedulerCache,
        now: float,
        emit: Emit,
        on_admission: Callable[[Group], None],
    ) -> None:
        self.state = state
        self.policy = scheduler_cache.policy
        self.nodes = scheduler_cache.nodes
        self.limits = scheduler_cache.limits
        self.leaves = scheduler_cache.leaves
        self.model_choices = scheduler_cache.model_choices  # None unless GPUs count by model
        self.now = now
        self.emit = emit
        self.cache = SessionCache()
        self.next_deadline = math.inf  # when time alone could change one of its answers
        self.unsent: list[Bind] = []  # until no later action can evict their pods
        self._demand_has_changed = False
        self._scheduler_cache = scheduler_cache
        self._on_admission = on_admission

    def take_backlog_from(self, earlier: "Session") -> None:
        """Keep what an earlier session worked out of the same waiting groups, known to hold."""
        self.cache.demand = earlier.demand
        if (cache := self._scheduler_cache) is not earlier._scheduler_cache:
            cache.feasibility.update(earlier._scheduler_cache.feasibility)

    @property
    def anyone_waits(self) -> bool:
        """Whether any group wants admission or room."""
        return any([queue.classes for queue in self.leaves])

    def queue_of(self, group: Group) -> QueueInfo:
        """The queue that the group is charged to."""
        return self.state.queues.by_name[group.spec.queue]

    def class_of(self, group: Group) -> EquivalenceClass | None:
        """The group's equivalence class, or None if it waits for nothing."""
        return self.state.queues.entries[group].equivalence_class

    def wake_at(self, moment: float) -> None:
        """Have another session run by then, even if nothing in the cluster changes."""
        if moment > self.now:
            self.next_deadline = min(self.next_deadline, moment)

    # Shares.

    @property
    def demand(self) -> Demand:
        """What each queue asks for. It is worked out before the session's first placement."""
        if self.cache.demand is None:
            self.cache.demand = self.demand_with()
        return self.cache.demand

    def demand_with(
        self,
        asks: Iterable[tuple[QueueInfo, GpuAsks, int]] = (),
        changes: Iterable[tuple[QueueInfo, Amounts]] = (),
    ) -> Demand:
        """The demand as it is now, with some more as `count_by_model` takes it."""
        demand, all_asks = Demand(), list(asks)
        queues = self.leaves if self.model_choices else self._scheduler_cache.queues_with_quotas
        for queue in queues:
            for each in queue.classes.values():
                if queue.quotas and self.stopped_by(each.head):
                    pending = self.state.queues.entries[each.head].figures.pending
                    for above in queue.lineage:
                        add(demand.stopped.setdefault(above, {}), pending, len(each.members))
                elif self.model_choices:
                    all_asks.append(
                        (queue, self.feasibility(each.head).gpu_asks, len(each.members))
                    )
        if self.model_choices:
            count_by_model(demand, self.limits, all_asks, changes)
        return demand

    def divide(self, demand: Demand | None) -> dict[QueueInfo, Deserved]:
        """What each queue would deserve under this demand. With None, all ask for everything."""
        shares = self.policy.fair_shares
        return shares[0].divide(self.limits, self.usage_ratios, demand) if shares else {}

    @property
    def deserved(self) -> dict[QueueInfo, Deserved]:
        """What each queue deserves. A session that can start nothing never works it out."""
        if self.cache.deserved is None:
            self.cache.deserved = self.divide(self.demand)
        return self.cache.deserved

    @cached_property
    def assured(self) -> dict[QueueInfo, Deserved]:
        """What each queue would deserve if every queue asked for everything."""
        cache = self._scheduler_cache
        if self.usage_ratios or not cache.assured:
            cache.assured = self.divide(None)
        return cache.assured

    @property
    def usage_ratios(self) -> Ratios:
        """Each queue's recent usage as a multiple of its entitlement. Empty if that is off."""
        if self.cache.usage_ratios is None:
            self.cache.usage_ratios = self._usage_ratios()
        return self.cache.usage_ratios

    def _usage_ratios(self) -> Ratios:
        if not (half_life := self.policy.half_life):
            return {}
        ratios = {}
        for queue, entitled in self.policy.fair_shares[0].entitlements(self.limits).items():
            used = queue.recent_usage(self.now, half_life)
            ratios[queue] = {name: used[name] / entitled[name] for name in used if name in entitled}
        return ratios

    def deserved_for(self, queue: QueueInfo, asked: Iterable[str]) -> Deserved:
        """What the queue deserves of those resources in `asked` that it is judged by.

        If it is judged by a GPU model in `asked`, it is not judged by its GPUs in total.
        """
        deserved = self.deserved.get(queue, {})
        names = list(filter(self.limits.is_sized, asked))
        shares = self.policy.fair_shares
        judged = shares[0].judged(deserved, names) if shares else names
        amounts = {name: deserved.get(name, 0) for name in judged}
        if self.model_choices and any(map(is_gpu_model, amounts)):
            amounts.pop(GPU, None)
        return amounts

    def room_within_deserved(self, queue: QueueInfo, group: Group) -> Tally:
        """How much more the queue may place of what the group asks for, without borrowing."""
        asked = set(group.unplaced)
        if group.templates:
            for task in group.templates.tasks:
                asked.update(task.pod_set.shape.requests)
        if self.model_choices and GPU in asked:
            asked.update(self.nodes.columns.gpu_models)
        room = self.headroom(group)
        for name, amount in self._whole_deserved(queue, frozenset(asked)).items():
            left = amount - queue.taken(name)
            room[name] = min(left, room.get(name, left))
        return room

    def _whole_deserved(self, queue: QueueInfo, asked: frozenset[str]) -> Amounts:
        """`deserved_for`, rounded down."""
        if (known := self.cache.whole_deserved.get((queue, asked))) is None:
            # A group that asks for nothing that its queue deserves can only borrow.
            deserved = self.deserved_for(queue, asked) or dict.fromkeys(asked - {PODS}, 0)
            known = {name: math.floor(amount) for name, amount in deserved.items()}
            self.cache.whole_deserved[queue, asked] = known
        return known

    # Order.

    def rank_group(self, group: Group) -> Rank:
        """The group's rank in its queue: by each plugin in turn, then by age and name."""
        total = self.limits.total
        ranks = [order.rank_group(group, total) for order in self.policy.group_orders]
        return *ranks, *group.age_order

    def rank_queue(self, queue: QueueInfo, priority: int, usage: Amounts) -> Rank:
        """The queue's rank among its siblings: by each plugin in turn, then by age and name."""
        deserved, ratios = self.deserved.get(queue, {}), self.usage_ratios
        recent_usage = max(ratios[queue].values(), default=0.0) if ratios else 0.0
        ranks: Rank = ()
        for order in self.policy.queue_orders:
            ranks += order.rank_queue(priority, usage, deserved, recent_usage)
        return *ranks, queue.spec.created, queue.name

    # What a group asks for.

    def request(self, group: Group) -> GangRequest:
        """What the group would place next. A Job with stages starts only as its whole minimum."""
        return self._with_patience(group, with_models(self, group, self._request(group)))

    def _request(self, group: Group) -> GangRequest:
        if group.before_stages:
            whole = whole_minimum(group, self.policy)
            return whole if can_begin(group) else whole._replace(pod_sets={})
        return self.policy.request(group, group.waiting, self.policy.minimum(group))

    def expected_request(self, group: Group) -> GangRequest:
        """`request`, with placeholders for a Job's pods that do not exist yet."""
        return self._with_patience(group, with_models(self, group, self._expected_request(group)))

    def _expected_request(self, group: Group) -> GangRequest:
        request = self._request(group)
        if request.has_the_pods or not group.tasks_to_come:
            return request
        return whole_minimum(group, self.policy)

    def is_patient(self, group: Group) -> bool:
        """Whether it is a soft gang that waits for its ideal tier, and so acts as a hard one."""
        return group.patient_until is not None and self.now < group.patient_until

    def _with_patience(self, group: Group, request: GangRequest) -> GangRequest:
        if not request.units or not self.is_patient(group) or not request.has_the_pods:
            return request
        ideal = self.nodes.ideal_tier(request)
        return request._replace(units=request.units.limited_to(NetworkTopology(ideal)))

    def pods_to_start(self, group: Group) -> PodSetCounts | None:
        """The pods that the group would start with on empty nodes, if it would fit them."""
        return self.feasibility(group).counts

    @property
    def arriving_jobs(self) -> list[list[Group]]:
        """The admitted Jobs whose pods should exist in a moment, by equivalence class."""
        if self.cache.arriving_jobs is None:
            by_class: dict[EquivalenceClass | None, list[Group]] = {}
            for group, since in self.state.missing_pods.progress():
                if group.templates and group.admitted and self.now < since + ARRIVAL_S:
                    self.wake_at(since + ARRIVAL_S)
                    by_class.setdefault(self.class_of(group), []).append(group)
            self.cache.arriving_jobs = list(by_class.values())
        return self.cache.arriving_jobs

    # What a group may do.

    def is_valid(self, group: Group) -> bool:
        """Whether nothing is wrong with the group itself, or with the queue that it names."""
        queue = self.queue_of(group)
        known = group.exists or group.restarting
        is_stopped = group.spec.problem or queue.problem or group.held_by or group.is_barred
        return known and not is_stopped and queue.is_leaf

    def may_place(self, group: Group) -> bool:
        """Whether more of the group's pods may be placed.

        None may while its minimum or its later stages are waiting for their room.
        """
        if group.restarting or group.backs_off:
            return False
        waits = group.awaits_its_start or self.must_reserve_stages(group)
        return group.admitted and self.is_valid(group) and not waits

    def could_start(self, group: Group) -> bool:
        """Whether its minimum would fit empty nodes as far as can be told, and nothing stops it."""
        if group.backs_off or not self.feasibility(group).possible or self.stopped_by(group):
            return False
        quota = self.policy.quota_tests and self.refuse_quota(group)
        return not quota or quota.needed <= quota.limit

    def is_within_ceiling(self, group: Group) -> bool:
        """Whether it is possible, and its queue could hold it if the queue held nothing else."""
        feasibility, queue = self.feasibility(group), self.queue_of(group)
        refuse = self.limits.refuse_size
        if not feasibility.possible or refuse(queue, group.unmet):
            return False
        return not all([refuse(queue, each) for each in feasibility.charges])

    def may_fit(self, group: Group) -> bool:
        """A quick test that is false only if the nodes surely lack the room now."""
        feasibility = self.feasibility(group)
        return self.nodes.may_have_room(feasibility.smallest_on_a_node, feasibility.pods)

    def is_capped(self, group: Group) -> bool:
        """A quick test that is true only if a capability surely stops its next pods now."""
        if not self.limits.capability.get(queue := self.queue_of(group)):
            return False
        if (room := self.cache.below_capability.get(queue)) is None:
            room = self.cache.below_capability[queue] = self.limits.below_capability(queue)
        feasibility = self.feasibility(group)
        for name, left in room.items():
            least = feasibility.smallest.get(name)
            if least and least * feasibility.pods > left:
                return True
        return False

    def feasibility(self, group: Group) -> Feasibility:
        """What is true of the group whatever else runs. It is worked out once for a class."""
        equivalence_class = self.state.queues.entries[group].equivalence_class
        if equivalence_class is None:
            return self._feasibility(group)
        known = self._scheduler_cache.feasibility
        if (feasibility := known.get(equivalence_class)) is None:
            feasibility = known[equivalence_class] = self._feasibility(group)
        return feasibility

    def _feasibility(self, group: Group) -> Feasibility:
        return feasibility_of(self, group, self._expected_request(group))

    def fits_within(self, group: Group, allowance: Amounts) -> bool:
        """Whether what the group would start with is within `allowance`, on some GPU model."""
        return not all([exceeds(each, allowance) for each in self.feasibility(group).charges])

    def headroom(self, group: Group) -> Tally:
        """How much more the group may place, under its queue's limits and its quotas."""
        room = self.limits.headroom(queue := self.queue_of(group))
        return smaller_limit(room, quota_room(self.state, queue, group)) if queue.quotas else room

    def stopped_by(self, group: Group) -> Shortage | None:
        """The owner capability or the spent budget that leaves no room for its next pods."""
        queue = self.queue_of(group)
        if not queue.quotas or group.pipelined or group.placeholders:  # those have their room
            return None
        needs = self.feasibility(group).least
        if group.below_minimum:
            needs = [larger(group.unmet, each) for each in needs]
        return refuse_by_quota(self.state, queue, group, needs)

    def refuse_quota(self, group: Group) -> Shortage | None:
        """The namespace's quota that keeps the group from being admitted, if any."""
        if "enqueue" in self.policy.actions:
            for test in self.policy.quota_tests:
                if shortage := test.refuse_quota(group, self.state):
                    return shortage
        return None

    def oversize(self, group: Group) -> list[str]:
        """The resources of which it would reserve more than the cluster or a capability has."""
        if "enqueue" not in self.policy.actions or not (unmet := group.unmet):
            return []
        over: list[str] = []
        if self.policy.size_bounds_admission:
            over += beyond(self.limits.sized(group.unmet_of_nodes), self.nodes.columns.usable_total)
        for queue in self.queue_of(group).lineage:
            capability = queue.spec.capability
            over += [name for name, most in capability.items() if unmet.get(name, 0) > most]
        return over

    def has_waited_long(self, group: Group) -> bool:
        """Whether the group has waited for `gather-after`, or past its own deadline."""
        return self.now >= self.policy.gathers_from(group)

    def reserves_against_own_queue(self, group: Group) -> bool:
        """Whether nodes that it reserves are kept from the younger groups of its own queue."""
        return group.awaits_new_pods or self.has_waited_long(group)

    # A Job's later stages.

    def must_reserve_stages(self, group: Group) -> bool:
        """Whether its later stages lack their room, or their pods have come to take it."""
        if not group.between_stages or group.pipelined or group.is_barred:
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
        """Find room for the rest of its minimum, with its own placeholders' counted as free."""
        rows = self.nodes.columns.rows
        request = with_models(self, group, whole_minimum(group, self.policy))
        staged = self.state.queues.entries[group].figures.staged
        allowance = {name: left + staged.get(name, 0) for name, left in allowance.items()}
        with Statement(self.nodes.room) as statement:
            for pod in group.placeholders:
                if pod.node in rows:
                    statement.evict(pod, rows[pod.node])
            return self.nodes.placer.place_gang(request, allowance, {})

    # Looking ahead.

    def release_terminating(self, statement: Statement) -> None:
        """Count terminating pods and their claims as gone, except those that are stuck."""
        for pod in self.state.leaving.values():
            self.wake_at(pod.leaves_at + PATIENCE_S)
            if not pod.deleting or self.now < pod.leaves_at + PATIENCE_S:
                self.release_pod(statement, pod)
        claims, rows = self.state.devices.claims, self.nodes.columns.rows
        for key, since in claims.draining.items():
            self.wake_at(since + PATIENCE_S)
            if rows and self.now < since + PATIENCE_S:
                for node, shape in claims.unattached.get(key, ()):
                    if node in rows or not node:  # any row will do for what is local to none
                        statement.release(shape, rows.get(node, 0))

    def release_pod(self, statement: Statement, pod: Pod) -> None:
        """Count a placed pod as gone, from its node and from its queue."""
        if (row := self.nodes.columns.rows.get(pod.node)) is not None:
            statement.evict(pod, row)
        if pod.group:
            statement.refund(self.queue_of(self.state.groups[pod.group]), pod.shape.requests)

    # Admission.

    def admit(self, group: Group) -> None:
        """Make the group Inqueue. One that could never start reserves nothing."""
        self.cache.after_admission()
        had_lapsed = group.lapse
        self.state.admit(group, self.now)
        if self._is_infeasible(group):
            self._lapse_or_await_nodes(group, is_new=True)
        if had_lapsed or group.lapse:
            self._demand_has_changed = True
        self._on_admission(group)

    def admit_class(self, equivalence_class: EquivalenceClass) -> None:
        """Admit all of a class of plain groups. They have pods, so no operator waits to be told."""
        first, *others = equivalence_class
        self.admit(first)
        if others and first.admitted and not first.awaits_nodes:
            self.state.admit_like(others, first)

    def close_admissions(self) -> None:
        """Have shares divided again if a group has lapsed or come back: its demand has changed."""
        if self._demand_has_changed:
            self._demand_has_changed = False
            self.cache.after_change_of_demand()

    def _is_infeasible(self, group: Group) -> bool:
        waits = group.phase is Phase.INQUEUE and not group.lapse and not group.between_stages
        return waits and not group.pipelined and not self.could_start(group)

    def _lapse_or_await_nodes(self, group: Group, *, is_new: bool) -> None:
        if self._may_await_nodes(group):
            self.state.await_nodes(group, self.now, is_newly_admitted=is_new)
        else:
            self.state.lapse(group, self.now)

    def _may_await_nodes(self, group: Group) -> bool:
        needs_nodes = self.policy.cluster_can_grow and self.feasibility(group).needs_more_nodes
        return needs_nodes and not self.stopped_by(group)

    def lapse_infeasible_groups(self) -> None:
        """Take the reservations of the groups that can never start, which keep others out."""
        for queue in self.state.queues.by_name.values():
            if not queue.classes:
                continue
            for each in list(queue.classes.values()):
                head = each.head
                if head.awaits_nodes and self._may_await_nodes(head):
                    continue
                if self._is_infeasible(head):
                    for group in list(each):
                        self._lapse_or_await_nodes(group, is_new=False)
                elif head.awaits_nodes:
                    for group in list(each):
                        self.state.stop_awaiting_nodes(group, self.now)
