"""What actions work with: the tests that a group must pass, and the decisions about it."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduler_core.framework.policy import Deserved, Ratios
from scheduler_core.objects.amounts import Amounts, Tally, beyond, without_pods
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.writes import Bind, Emit
from scheduler_core.placement.placer import Ask, Outcome, Picks, Plan, requests_of
from scheduler_core.placement.scoring import NO_FIT
from scheduler_core.placement.statement import Trial
from scheduler_core.session.cache import Groundwork
from scheduler_core.session.stages import can_begin, is_stand_in, roles_without_pods, whole_minimum
from scheduler_core.session.volumes import bindings_for
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Shortage
from scheduler_core.state.nominations import PATIENCE_S, Promise
from scheduler_core.state.queues import Account, Cohort

Rank = tuple[Any, ...]

ARRIVAL_S = 5.0  # for a Job's pods to follow its admission


class Outlook(NamedTuple):
    """What holds for a cohort whatever runs, and so for as long as the groundwork does."""

    possible: bool  # it is sound, and would fit empty nodes as far as can be told
    picks: Picks | None  # the pods that it would start with
    needed: Amounts  # by those
    within_ceiling: bool
    smallest: Amounts  # of each resource, the least that any of its next pods asks for
    pods: int


class Session:
    def __init__(
        self,
        state: ClusterState,
        groundwork: Groundwork,
        now: float,
        emit: Emit,
        on_admission: Callable[[Group], None],
    ) -> None:
        self.state = state
        self.policy = groundwork.policy
        self.floor = groundwork.floor
        self.limits = groundwork.limits
        self.leaves = groundwork.leaves
        self.now = now
        self.next_deadline = math.inf  # when time alone could change one of its answers
        self.worked_out: dict[Hashable, Any] = {}  # forgotten whenever a pod is placed
        self.admissions = 0
        self.unsent: list[Bind] = []
        self._demand_has_moved = False
        self._groundwork = groundwork
        self._emit = emit
        self._on_admission = on_admission
        if not state.observing:
            self._lapse_the_hopeless()

    @cached_property
    def deserved(self) -> dict[Account, Deserved]:
        """Worked out when first asked for, which a session that can start nothing never does."""
        shares = self.policy.fair_shares
        return shares[0].divide(self.limits, self.lately) if shares else {}

    @cached_property
    def assured(self) -> dict[Account, Deserved]:
        """What each queue would deserve if every queue asked for everything."""
        groundwork, shares = self._groundwork, self.policy.fair_shares
        if shares and (self.lately or not groundwork.assured):
            groundwork.assured = shares[0].divide(self.limits, self.lately, all_ask=True)
        return groundwork.assured

    @cached_property
    def lately(self) -> Ratios:
        """What each queue has held lately, over what it is entitled to. Empty if that is off."""
        if not (half_life := self.policy.half_life):
            return {}
        return {
            account: {
                name: held / due[name]
                for name, held in account.held_lately(self.now, half_life).items()
                if name in due
            }
            for account, due in self.policy.fair_shares[0].entitlements(self.limits).items()
        }

    @cached_property
    def arriving_jobs(self) -> list[list[Group]]:
        """The admitted Jobs whose pods should exist in a moment, with like ones together."""
        alike: dict[Cohort | None, list[Group]] = {}
        for group, since in self.state.missing_pods.progress():
            if group.outline and group.admitted and self.now < since + ARRIVAL_S:
                self.wake_at(since + ARRIVAL_S)
                alike.setdefault(self.state.queues.bookings[group].cohort, []).append(group)
        return list(alike.values())

    @property
    def anyone_waits(self) -> bool:
        return any([account.cohorts for account in self.leaves])

    def account(self, group: Group) -> Account:
        return self.state.queues.accounts[group.spec.queue]

    def wake_at(self, moment: float) -> None:
        if moment > self.now:
            self.next_deadline = min(self.next_deadline, moment)

    # Order.

    def rank_group(self, group: Group) -> Rank:
        """Ranks are flat, since nested tuples take several times as long to compare."""
        total = self.limits.total
        ranks = [order.rank_group(group, total) for order in self.policy.group_orders]
        return *ranks, *group.age_order

    def rank_queue(self, account: Account, priority: int, usage: Amounts) -> Rank:
        deserved = self.deserved.get(account, {})
        lately = max(self.lately[account].values(), default=0.0) if self.lately else 0.0
        ranks: Rank = ()
        for order in self.policy.queue_orders:
            ranks += order.rank_queue(priority, usage, deserved, lately)
        return *ranks, account.spec.created, account.name

    # Tests.

    def is_sound(self, group: Group) -> bool:
        """Nothing is wrong with the group itself, or with the queue that it names."""
        return self.is_admissible(group) and not group.spec.unsupported

    def is_admissible(self, group: Group) -> bool:
        """One with an unsupported rule is admitted, so that its pods can say why they wait."""
        account = self.account(group)
        known = group.exists or group.restarting
        is_stopped = group.spec.problem or account.problem or group.held_by
        return known and not is_stopped and account.is_leaf

    def may_place(self, group: Group) -> bool:
        """Nothing more of a group is placed while its minimum or its later stages await room."""
        if group.restarting or group.backs_off:
            return False
        waits = group.awaits_its_start or self.must_restake(group)
        return group.admitted and self.is_sound(group) and not waits

    def ask(self, group: Group) -> Ask:
        """What it would place next. A Job with stages starts only as its whole minimum."""
        if group.before_stages:
            whole = whole_minimum(group)
            return whole if can_begin(group) else Ask({}, whole.minimum)
        return Ask(group.waiting, self.policy.minimum(group))

    def prospect(self, group: Group) -> Ask:
        """`ask`, with a Job's templates standing in for pods that do not exist yet."""
        ask = self.ask(group)
        return ask if ask.has_the_pods or not group.parts_to_come else whole_minimum(group)

    def must_restake(self, group: Group) -> bool:
        """The room kept for its later stages is missing, or their pods have come to take it."""
        if not group.between_stages or group.promised:
            return False
        rows, points = self.floor.columns.rows, self.floor.eligibility.points
        kept = Counter(
            pod.role
            for pod in group.reserved
            if pod.node in rows and points(pod.shape.rules)[rows[pod.node]] != NO_FIT
        )
        wanted = Counter({part.batch.role: part.pods for part in group.parts_to_come})
        return kept != wanted or len(roles_without_pods(group)) < len(wanted)

    def restake(self, group: Group, allowance: Amounts) -> Outcome:
        """Fit the rest of its minimum, with its own reservations counted as free."""
        rows = self.floor.columns.rows
        staged = self.state.queues.bookings[group].figures.staged
        with Trial(self.floor.room) as trial:
            for pod in group.reserved:
                if pod.node in rows:
                    trial.lift(pod, rows[pod.node])
            allowance = {name: left + staged.get(name, 0) for name, left in allowance.items()}
            return self.floor.as_it_is.pack(whole_minimum(group), allowance, {})

    def could_start(self, group: Group) -> bool:
        """Whether its minimum would fit empty nodes, as far as can be told."""
        if group.backs_off or not self.outlook(group).possible:
            return False
        quota = self.policy.quota_tests and self.refuse_quota(group)
        return not quota or quota.needed <= quota.limit

    def may_fit(self, group: Group) -> bool:
        """False only if the nodes surely lack the room now. It costs no look at any node."""
        outlook = self.outlook(group)
        return self.floor.may_have_room(outlook.smallest, outlook.pods)

    def is_capped(self, group: Group) -> bool:
        """True only if a capability surely stops its next pods now."""
        if not self.limits.capability.get(account := self.account(group)):
            return False
        if (room := self.worked_out.get(account)) is None:
            room = self.worked_out[account] = self.limits.below_capability(account)
        outlook = self.outlook(group)
        for name, left in room.items():
            if (least := outlook.smallest.get(name)) and least * outlook.pods > left:
                return True
        return False

    def outlook(self, group: Group) -> Outlook:
        if not (cohort := self.state.queues.bookings[group].cohort):
            return self._outlook(group)
        if not (memo := cohort.memo) or memo[0] is not self._groundwork:
            memo = cohort.memo = self._groundwork, self._outlook(group)
        outlook: Outlook = memo[1]
        return outlook

    def _outlook(self, group: Group) -> Outlook:
        ask, account = self.prospect(group), self.account(group)
        picks = self.floor.when_empty(ask) if (has_the_pods := ask.has_the_pods) else None
        needed = requests_of(picks or {})
        fits = picks is not None or not has_the_pods
        possible = fits and self.is_sound(group) and not self.oversize(group)
        refuse = self.limits.refuse_size
        within = possible and not (refuse(account, needed) or refuse(account, group.unmet))
        smallest, *others = [batch.shape.requests for batch in ask.batches] or [{}]
        for other in others:
            smallest = {name: min(a, other[name]) for name, a in smallest.items() if name in other}
        return Outlook(possible, picks, needed, within, smallest, ask.minimum.pods)

    def refuse_quota(self, group: Group) -> Shortage | None:
        if not (tests := self.policy.quota_tests) or "enqueue" not in self.policy.actions:
            return None
        return next(filter(None, (test.refuse_quota(group, self.state) for test in tests)), None)

    def oversize(self, group: Group) -> list[str]:
        """The resources in which its reservation is more than the cluster, or a capability."""
        if "enqueue" not in self.policy.actions or not (unmet := group.unmet):
            return []
        over = list(beyond(without_pods(unmet), self.floor.columns.usable_total))
        for account in self.account(group).lineage:
            over += [
                name for name, most in account.spec.capability.items() if unmet.get(name, 0) > most
            ]
        return over

    def pods_to_gather(self, group: Group) -> Picks | None:
        return self.outlook(group).picks

    def has_waited_long(self, group: Group) -> bool:
        return self.now >= self.policy.gathers_from(group)

    def holds_against_its_queue(self, group: Group) -> bool:
        """Room that is held for it is kept from the younger groups of its own queue."""
        return group.awaits_new_pods or self.has_waited_long(group)

    def due(self, account: Account, asked: Iterable[str]) -> Deserved:
        """What it deserves of the resources that it is held to, among those that are asked for."""
        deserved, names = self.deserved.get(account, {}), [name for name in asked if name != PODS]
        shares = self.policy.fair_shares
        judged = shares[0].judged(deserved, names) if shares else names
        return {name: deserved.get(name, 0) for name in judged}

    def room_within_deserved(self, account: Account, group: Group) -> Tally:
        """How much more the queue may place of what the group asks for, without borrowing."""
        room, parts = self.limits.headroom(account), group.outline.parts if group.outline else ()
        asked = {*group.unplaced, *(name for part in parts for name in part.batch.shape.requests)}
        # A group that asks for nothing that its queue deserves can only borrow.
        for name, due in (self.due(account, asked) or dict.fromkeys(asked - {PODS}, 0)).items():
            left = math.floor(due) - account.taken(name)
            room[name] = min(left, room.get(name, left))
        return room

    # Trials.

    def lift_the_leaving(self, trial: Trial) -> None:
        """One that is long past its grace period may never go."""
        leaving = self.state.leaving.values()
        for pod in leaving:
            self.wake_at(pod.leaves_at + PATIENCE_S)
        self.lift(
            trial, (p for p in leaving if not p.deleting or self.now < p.leaves_at + PATIENCE_S)
        )

    def lift(self, trial: Trial, pods: Iterable[Pod]) -> None:
        rows = self.floor.columns.rows
        for pod in pods:
            if pod.node in rows:
                trial.lift(pod, rows[pod.node])
            if pod.group:
                trial.credit(self.account(self.state.groups[pod.group]), pod.shape.requests)

    # Decisions.

    def admit(self, group: Group) -> None:
        self.admissions += 1
        vars(self).pop("arriving_jobs", None)
        had_lapsed = group.lapse
        self.state.admit(group, self.now)
        if self._is_hopeless(group):
            self.state.lapse(group, self.now)
        self._demand_has_moved |= bool(had_lapsed or group.lapse)
        self._on_admission(group)

    def admit_cohort(self, cohort: Cohort) -> None:
        """Of plain groups. They have their pods, so no operator waits to be told."""
        first, *others = cohort
        self.admit(first)
        if others and first.admitted:
            self.admissions += len(others)
            self.state.admit_like(others, first)

    def close_admissions(self) -> None:
        """A lapsed group demands only what its pods do, so shares may have to be divided again."""
        if self._demand_has_moved:
            self._demand_has_moved = False
            self.worked_out.clear()
            for cached in ("deserved", "lately"):
                vars(self).pop(cached, None)

    def place(self, group: Group, plan: Plan, *, restaked: bool = False) -> None:
        """Bind its pods, or keep their room until their claims have volumes."""
        self.worked_out.clear()
        unbound = [step for step in plan.steps if step[0].shape.rules.volumes.unbound]
        if unbound and self.policy.binds_volumes:
            bindings, patience = bindings_for(unbound, self.state, self.floor.columns)
            promise = self.promise(group, plan, restaked=restaked)
            promise.bindings, promise.until = bindings, self.now + patience
            return
        placements = self._reserve_stages(group, plan, restaked=restaked)
        queue = group.spec.queue
        self.state.assume(group, placements, self.now)
        # Where a later action could evict these pods, their binds wait for the session's end.
        send = self.unsent.append if self.policy.rules else self._emit
        for pod, node in placements:
            send(Bind(pod.key, pod.uid, node, queue))

    def promise(self, group: Group, plan: Plan, *, restaked: bool = False) -> Promise:
        placements = self._reserve_stages(group, plan, restaked=restaked)
        self.state.amend(group, [replace(p, promised=node) for p, node in placements], self.now)
        nodes = self.floor.columns.nodes
        promise = Promise(group.key, [(pod, nodes[row].key) for pod, row in plan.steps])
        self.state.promises.append(promise)
        return promise

    def release(self, promise: Promise) -> None:
        self.worked_out.clear()
        self.state.promises.remove(promise)
        for binding in promise.bindings:
            self.state.being_bound -= {binding.claim, binding.volume}
        if group := self.state.groups.get(promise.group):
            pods = filter(None, (group.pods.get(pod.key) for pod, _ in promise.steps))
            self.state.amend(group, [replace(pod, promised="") for pod in pods], self.now)

    def _reserve_stages(self, group: Group, plan: Plan, *, restaked: bool) -> list[tuple[Pod, str]]:
        """Keep the nodes of the plan's stand-ins. Returns its real pods with theirs."""
        nodes = self.floor.columns.nodes
        everywhere = [(pod, nodes[row].key) for pod, row in plan.steps]
        if not group.outline and not restaked:
            return everywhere
        stand_ins = [replace(pod, node=node) for pod, node in everywhere if is_stand_in(pod)]
        if restaked or stand_ins:
            self.state.reserve(group, stand_ins)
        return [(pod, node) for pod, node in everywhere if not is_stand_in(pod)]

    def _is_hopeless(self, group: Group) -> bool:
        waits = group.phase is Phase.INQUEUE and not group.lapse and not group.between_stages
        return waits and not group.promised and not self.could_start(group)

    def _lapse_the_hopeless(self) -> None:
        """A group that can never start must not keep others out with its reservation."""
        for account in self.state.queues.accounts.values():
            if not account.cohorts:
                continue
            for cohort in [c for c in account.cohorts.values() if self._is_hopeless(c.head)]:
                for group in list(cohort):
                    self.state.lapse(group, self.now)
