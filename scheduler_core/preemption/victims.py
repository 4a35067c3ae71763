"""What may be evicted at all, whoever asks: a group's surplus, or all of it."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from scheduler_core.framework.hooks import EvictionGuard
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.amounts import Amounts, Tally, add, summed
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.objects.quantity import PODS
from scheduler_core.placement.results import Assignment
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group, pod_order
from scheduler_core.state.indexes import count_into
from scheduler_core.state.queues import QueueInfo

FIRST_RESPITE_S = 600.0
_MOST_DOUBLINGS = 20


@dataclass(eq=False, slots=True)
class Victim:
    """Pods that are evicted together: one surplus pod or sub-group, or a whole gang."""

    candidate: "CandidateGroup"
    whole: bool
    pods: Sequence[Pod]
    assignments: Sequence[Assignment]  # those on nodes that exist
    requests: Amounts
    on: dict[int, Amounts]  # by row
    budgets: Amounts  # the disruptions that it takes from each
    size: float  # its dominant share of the cluster


def safe_until(pod: Pod, protections: Iterable[EvictionGuard]) -> float:
    """When the pod may first be evicted."""
    if not pod.preemptable or pod.resident:
        return math.inf
    return max([pod.safe_until, *(each.safe_until(pod) for each in protections)])


def respite_ends(group: Group) -> float:
    """When a gang that was evicted whole may next be evicted whole.

    Without this respite, a trickle of small jobs could keep a large one from ever finishing.
    """
    times = min(group.evicted.times, _MOST_DOUBLINGS)
    if not times or (started := group.started) is None or started < int(group.evicted.at):
        return 0.0
    return started + FIRST_RESPITE_S * 2.0 ** (times - 1)


def exposed_from(
    group: Group, policy: Policy, rule: EvictionRule, moments: Collection[float] | None = None
) -> float:
    """When the group could first lose a pod, disruption budgets aside.

    `moments` are the `safe_until` of its holding pods, from a caller that has them already.
    """
    if moments is None:
        holding = (pod for pod in group.pods.values() if pod.standing is Standing.HOLDING)
        moments = {safe_until(pod, policy.guards(rule)[0]) for pod in holding}
    if not moments or not group.spec.preemptable:
        return math.inf
    if group.short_pods < 0 and _could_lose_a_part(group):
        return min(moments)
    may_break = rule in policy.breaks_gangs or group.below_minimum
    return max(*moments, respite_ends(group)) if may_break else math.inf


def _could_lose_a_part(group: Group) -> bool:
    if not group.sub_group_policies:
        return True
    holding = [pod for pod in group.pods.values() if pod.standing is Standing.HOLDING]
    return any(_can_spare(group, pods) for pods in _surplus(group, holding))


class VictimPool:
    """What each group could lose under one rule. It is good until a pod is placed."""

    def __init__(self, session: Session, rule: EvictionRule) -> None:
        self.session = session
        self.rule = rule
        self._protections, self._budget_lookups = session.policy.guards(rule)
        self._candidates: dict[Group, CandidateGroup] = {}
        self._spent: Tally = {}  # on evictions that the budgets' statuses do not show yet
        self.spend(pod for pod in session.state.leaving.values() if not pod.deleting)

    def candidate(self, group: Group) -> "CandidateGroup":
        """The group, with what it could lose."""
        if group not in self._candidates:
            self._candidates[group] = CandidateGroup(self, group)
        return self._candidates[group]

    def spend(self, pods: Iterable[Pod]) -> None:
        """Count these pods' evictions against their disruption budgets."""
        for pod in pods:
            add(self._spent, self._budgets(pod))

    def affords(self, disruptions: Amounts) -> bool:
        """Whether the disruption budgets allow so many more disruptions, by budget."""
        budgets = self.session.state.related.budgets
        return all(
            number + self._spent.get(key, 0) <= budgets[key].allowed
            for key, number in disruptions.items()
        )

    def is_paid_for(self, doomed: Pod) -> bool:
        """Whether a victim's budgets still cover all the evictions that have been decided."""
        return self.affords(dict.fromkeys(self._budgets(doomed), 0))

    def is_evictable(self, pod: Pod) -> bool:
        """Whether nothing protects the pod. The API server evicts none that two budgets cover."""
        return self.has_passed(safe_until(pod, self._protections)) and len(self._budgets(pod)) < 2

    def has_passed(self, moment: float) -> bool:
        """Whether the moment has come. If not, a session runs when it does."""
        self.session.wake_at(moment)
        return moment <= self.session.now

    def victim(self, candidate: "CandidateGroup", pods: Sequence[Pod], *, whole: bool) -> Victim:
        """These pods of a group, as one victim."""
        rows, total = self.session.nodes.columns.rows, self.session.limits.total
        assignments = [Assignment(pod, rows[pod.node]) for pod in pods if pod.node in rows]
        on: dict[int, Amounts] = {}
        for pod, row in assignments:
            on[row] = summed(on[row], pod.shape.takes) if row in on else pod.shape.takes
        requests = pods[0].shape.requests
        if len(pods) > 1:
            requests = summed(*(pod.shape.requests for pod in pods))
        shares = (a / total.get(name, math.inf) for name, a in requests.items() if name != PODS)
        budgets = summed(*map(self._budgets, pods)) if self._budget_lookups else {}
        return Victim(
            candidate, whole, pods, assignments, requests, on, budgets, max(shares, default=0.0)
        )

    def _budgets(self, pod: Pod) -> Amounts:
        related = self.session.state.related
        return {key: 1 for each in self._budget_lookups for key in each.budgets_over(pod, related)}


class CandidateGroup:
    """A running group, with the victims that could be taken from it."""

    def __init__(self, pool: VictimPool, group: Group) -> None:
        self.group = group
        self.queue = pool.session.queue_of(group)
        self.started = group.started or 0.0
        self.surplus: list[Victim] = []
        self._pool = pool
        self._whole: Victim | None = None
        # One that waits for a stage, or for room of its own, has more than its pods at stake.
        if not group.spec.preemptable or group.between_stages or group.awaits_its_start:
            return
        pods = self._holding()
        exposed = [pod for pod in pods if pool.is_evictable(pod)]
        if group.short_pods < 0:
            exposed.sort(key=pod_order, reverse=True)
            # The devices of a shared claim come free only with all of its pods.
            alone = [p for p in exposed if not (p.shape.devices and p.shape.devices.is_shared)]
            self.surplus = [pool.victim(self, e, whole=False) for e in _surplus(group, alone)]
        may_break = pool.rule in pool.session.policy.breaks_gangs or group.below_minimum
        is_unprotected = bool(pods) and len(exposed) == len(pods)
        if may_break and is_unprotected and pool.has_passed(respite_ends(group)):
            self._whole = pool.victim(self, pods, whole=True)

    @property
    def victims(self) -> list[Victim]:
        """What could be taken now: each surplus pod, and last the whole gang."""
        current = filter(
            None, (self.current(each) for each in (*self.surplus, self._whole) if each)
        )
        return [
            each
            for each in current
            if each.whole or self.can_spare(1, each.pods[0].role, 1, [each])
            if not each.budgets or self._pool.affords(each.budgets)
        ]

    @property
    def most(self) -> Amounts:
        """About the most that the group could lose."""
        victims = self.victims
        if victims and victims[-1].whole:
            return victims[-1].requests
        return summed(*(each.requests for each in victims[: -self.group.short_pods]))

    def current(self, victim: Victim) -> Victim | None:
        """What is left of a victim after the evictions that have been decided since."""
        if not victim.whole:
            return None if self.group.pods[victim.pods[0].key].doomed else victim
        if self._whole and len(self._whole.pods) != self.group.counts[Standing.HOLDING]:
            pods = self._holding()
            self._whole = self._pool.victim(self, pods, whole=True) if pods else None
        return self._whole

    def can_spare(self, number: int, role: str, of_role: int, victims: Iterable[Victim]) -> bool:
        """Whether it keeps its minimums without these `number` victims, `of_role` with `role`.

        The figures are enough, and the victims are not looked at, unless it has sub-groups.
        """
        group = self.group
        if group.sub_group_policies:
            return _can_spare(group, [pod for victim in victims for pod in victim.pods])
        if group.below_minimum or number > group.ready - max(group.spec.min_member, 1):
            return False
        least = group.spec.min_roles.get(role, 0) if group.roles_bind else 0
        return group.ready_by_role[role] - of_role >= least

    def _holding(self) -> list[Pod]:
        return [pod for pod in self.group.pods.values() if pod.standing is Standing.HOLDING]


def _surplus(group: Group, exposed: Sequence[Pod]) -> Iterable[Sequence[Pod]]:
    """The pods one by one, but those of a sub-group together unless it has some above its size."""
    if not group.sub_group_policies:
        return [[pod] for pod in exposed]
    together: dict[object, list[Pod]] = {}
    for pod in exposed:
        name = pod.sub_group
        is_single = (
            not name or group.sub_groups.ready[name] > group.sub_group_policies[name.policy].size
        )
        together.setdefault(pod.key if is_single else name, []).append(pod)
    return together.values()


def _can_spare(group: Group, pods: Sequence[Pod]) -> bool:
    if group.below_minimum or len(pods) > group.ready - max(group.spec.min_member, 1):
        return False
    least = group.spec.min_roles if group.roles_bind else {}
    roles = Counter(pod.role for pod in pods).items()
    if any(group.ready_by_role[role] - lost < least.get(role, 0) for role, lost in roles):
        return False
    return group.sub_groups.can_spare(pods)


Size = tuple[tuple[str, int], ...]


class VictimSet:
    """The victims of one plan, and what they add up to."""

    def __init__(self, pool: VictimPool) -> None:
        self.by_group: dict[CandidateGroup, dict[Victim, None]] = {}
        # What each would lose. A queue's includes its descendants'.
        self.lost: dict[CandidateGroup | QueueInfo, Tally] = {}
        self.sizes: dict[QueueInfo, dict[Size, int]] = {}  # how many victims have each size
        self._pool = pool
        self._roles: Counter[tuple[CandidateGroup, str]] = Counter()
        self._budgets: Tally = {}

    def __iter__(self) -> Iterator[Victim]:
        return (victim for victims in self.by_group.values() for victim in victims)

    def can_add(self, victim: Victim, beside: Sequence[Victim]) -> bool:
        """Whether minimums and disruption budgets allow one more, on top of `beside`."""
        candidate = victim.candidate
        own = self.by_group.get(candidate, ())
        if victim in own or (own and next(iter(own)).whole):
            return False
        same_group = [each for each in beside if each.candidate is candidate]
        if not victim.whole:
            role = victim.pods[0].role
            of_role = self._roles[candidate, role] + sum(
                each.pods[0].role == role for each in same_group
            )
            if any(each.whole for each in same_group):
                return False
            number, victims = len(own) + len(same_group) + 1, chain(own, same_group, [victim])
            if not candidate.can_spare(number, role, of_role + 1, victims):
                return False
        if not victim.budgets:
            return True
        total = summed(self._budgets, victim.budgets, *(each.budgets for each in beside))
        if victim.whole:
            for each in (*own, *same_group):
                add(total, each.budgets, -1)
        return self._pool.affords(total)

    def replaced_by(self, victim: Victim) -> list[Victim]:
        """The surplus pods that a whole gang would take the place of."""
        return list(self.by_group.get(victim.candidate, ())) if victim.whole else []

    def count(self, victim: Victim, times: int) -> None:
        """Add a victim, or with -1 take it out again."""
        candidate, size = victim.candidate, tuple(victim.requests.items())
        own = self.by_group.setdefault(candidate, {})
        if times > 0:
            own[victim] = None
        else:
            del own[victim]
        if not victim.whole:
            self._roles[candidate, victim.pods[0].role] += times
        add(self._budgets, victim.budgets, times)
        add(self.lost.setdefault(candidate, {}), victim.requests, times)
        for queue in candidate.queue.lineage[:-1]:
            add(self.lost.setdefault(queue, {}), victim.requests, times)
            count_into(self.sizes, queue, size, times)

    @contextmanager
    def including(self, victims: Sequence[Victim]) -> Iterator[None]:
        """Count these victims too, for the length of the block."""
        changes = [(each, -1) for victim in victims for each in self.replaced_by(victim)]
        changes += [(victim, 1) for victim in victims]
        for victim, times in changes:
            self.count(victim, times)
        yield
        for victim, times in reversed(changes):
            self.count(victim, -times)
