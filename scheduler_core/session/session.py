"""What actions work with: the tests that a group must pass, and the two decisions about it."""

import math
from collections.abc import Callable
from typing import Any

from scheduler_core.objects.amounts import Amounts, Tally, beyond, without_pods
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.writes import Bind, Emit
from scheduler_core.session.floor import Floor
from scheduler_core.session.limits import Limits
from scheduler_core.session.packing import Ask, Picks, Plan
from scheduler_core.session.policy import Policy
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account

Rank = tuple[Any, ...]


class Session:
    def __init__(
        self,
        state: ClusterState,
        policy: Policy,
        floor: Floor,
        now: float,
        emit: Emit,
        on_admission: Callable[[Group], None],
    ) -> None:
        self.state = state
        self.policy = policy
        self.floor = floor
        self.now = now
        self._emit = emit
        self._on_admission = on_admission
        self.leaves = [account for account in state.queues.tree if account.is_leaf]
        self._lapse_the_hopeless()
        self.limits = Limits(state)
        self.deserved = policy.fair_shares[0].divide(self.limits) if policy.fair_shares else {}

    def account(self, group: Group) -> Account:
        return self.state.queues.accounts[group.spec.queue]

    # Order.

    def rank_group(self, group: Group) -> Rank:
        ranks = [order.rank_group(group, self.limits.total) for order in self.policy.group_orders]
        return ranks, group.age_order

    def rank_queue(self, account: Account, usage: Amounts) -> Rank:
        deserved = self.deserved.get(account, {})
        ranks = [order.rank_queue(account, usage, deserved) for order in self.policy.queue_orders]
        return ranks, account.spec.created, account.name

    # Tests.

    def is_sound(self, group: Group) -> bool:
        """Nothing is wrong with the group itself, or with the queue that it names."""
        account = self.account(group)
        faults = group.spec.problem or group.spec.unsupported or account.problem
        return group.exists and not faults and account.is_leaf

    def ask(self, group: Group) -> Ask:
        return Ask(group.waiting, self.policy.minimum(group))

    def could_start(self, group: Group) -> bool:
        """Whether its minimum would fit empty nodes, as far as can be told."""
        if not self.is_sound(group) or self.oversize(group):
            return False
        ask = self.ask(group)
        return not ask.has_the_pods or self.floor.when_empty(ask) is not None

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
        ask = self.ask(group)
        return self.floor.when_empty(ask) if ask.has_the_pods else None

    def has_waited_long(self, group: Group) -> bool:
        return self.now >= group.spec.created + self.policy.gather_after

    def room_within_deserved(self, account: Account, group: Group) -> Tally:
        """How much more the queue may place of what the group asks for, without borrowing."""
        room = self.limits.headroom(account)
        deserved, allocated = self.deserved.get(account, {}), account.totals.allocated
        for name in group.unplaced:
            if name != PODS:
                left = math.floor(deserved.get(name, 0)) - allocated.get(name, 0)
                room[name] = min(left, room.get(name, left))
        return room

    # Decisions.

    def admit(self, group: Group) -> None:
        self.state.admit(group, self.now)
        if self._is_hopeless(group):
            self.state.lapse(group, self.now)
        self._on_admission(group)

    def place(self, group: Group, plan: Plan) -> None:
        nodes = self.floor.columns.nodes
        placements = [(pod, nodes[row].key) for pod, row in plan.steps]
        self.state.assume(group, placements, self.now)
        for pod, node in placements:
            self._emit(Bind(pod.key, pod.uid, node))

    def _is_hopeless(self, group: Group) -> bool:
        return group.phase is Phase.INQUEUE and not group.lapse and not self.could_start(group)

    def _lapse_the_hopeless(self) -> None:
        """A group that can never start must not keep others out with its reservation."""
        for account in self.state.queues.accounts.values():
            for cohort in [c for c in account.cohorts.values() if self._is_hopeless(c.head)]:
                for group in list(cohort):
                    self.state.lapse(group, self.now)
