"""Finds victims for a whole gang, and proves on the undo log that it then fits."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.framework.request import GangRequest, PodSetCounts, requests_of
from scheduler_core.objects.amounts import Amounts, Tally, add, exceeds, summed
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.placement.domains import SelfAffinityDomains
from scheduler_core.placement.results import Assignment, Plan, shapes_of
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.statement import Statement
from scheduler_core.preemption.candidates import Candidates
from scheduler_core.preemption.policies import VictimPolicy, victim_policy
from scheduler_core.preemption.reprieve import Reprieve
from scheduler_core.preemption.search import Search, Tactic
from scheduler_core.preemption.victims import VictimPool, VictimSet
from scheduler_core.session.commit import Victims, commit
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import GroupEviction
from scheduler_core.state.pod_templates import PodSet

_PLANS_COMPARED = 8


class Proposal(NamedTuple):
    plan: Plan
    victim_set: VictimSet  # empty if the pods that are terminating already will free enough


class Planner:
    """Under one rule. Nothing may be placed while it is in use."""

    def __init__(self, session: Session, rule: EvictionRule) -> None:
        self._session = session
        self._pool = VictimPool(session, rule)
        self._reservations = NodeReservations(session)
        self._candidates: dict[VictimPolicy, Candidates] = {}
        self._looking_ahead: Statement | None = None
        self._proved: dict[Hashable, tuple[Reserved, Proposal]] = {}
        self._infeasible: dict[Hashable, Reserved] = {}

    @classmethod
    def of(cls, session: Session, rule: EvictionRule) -> "Planner":
        """Admission and the action ask the same questions, so they share the answers."""
        planner = session.cache.planners.get(rule) or cls(session, rule)
        session.cache.planners[rule] = planner
        planner._reservations = NodeReservations(session)
        return planner

    def candidates(
        self, group: Group, needed: Amounts, *, with_inqueue: bool = False
    ) -> Candidates | None:
        """None unless the group has a claim to `needed`."""
        policy = victim_policy(
            self._session, group, needed, self._pool.rule, with_inqueue=with_inqueue
        )
        if policy is None:
            return None
        if policy not in self._candidates:
            self._candidates[policy] = Candidates(self._pool, policy)
        return self._candidates[policy]

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """Count the room of terminating pods as free."""
        if self._looking_ahead:
            yield
            return
        with Statement(self._session.nodes.room) as self._looking_ahead:
            self._session.release_terminating(self._looking_ahead)
            yield
        self._looking_ahead = None

    def plan(self, group: Group, request: GangRequest) -> Proposal | None:
        session, queue = self._session, self._session.queue_of(group)
        counts = session.nodes.when_empty(request) if request.has_the_pods else None
        if not counts or not any(pod_set.shape.constraints.may_evict for pod_set in counts):
            return None
        candidates = self.candidates(group, needed := requests_of(counts))
        if not candidates or not candidates.victims:
            return None
        with self.looking_ahead():
            free, slots = candidates.free_without_them(), session.nodes.filters.slots
            if any(slots(pod_set.shape, free, n).sum() < n for pod_set, n in counts.items()):
                return None
            within = session.room_within_deserved(queue, group)
            if self._pool.rule is EvictionRule.PREEMPT:
                within = {r: left + queue.taken(r) for r, left in within.items()}
            reserved = self._reservations.against(group, borrowing=exceeds(needed, within))
            if (key := (group, request.signature())) in self._proved and self._proved[key][
                0
            ] == reserved:
                return self._proved[key][1]
            short = session.limits.short_of_headroom(queue, needed)
            wants = request.cut_to(counts).signature(candidates.signature)
            signature = candidates, queue, wants, frozenset((r, needed[r]) for r in short)
            if self._infeasible.get(signature) == reserved:
                return None
            tries = (
                self._best(group, request, counts, candidates, reserved, each) for each in Tactic
            )
            if (eviction := next(filter(None, tries), None)) is None:
                self._infeasible[signature] = reserved
            else:
                self._proved[key] = reserved, eviction
            return eviction

    def carry_out(self, group: Group, proposal: Proposal) -> None:
        """Nominate the group and condemn its victims. The planner stays usable."""
        session, rule = self._session, self._pool.rule
        evictions = list(_by_group(proposal.victim_set))
        commit(session, group, proposal.plan, victims=Victims(rule, evictions))
        session.cache.planners[rule] = self
        self._reservations.note_placement(group)
        self._proved, self._infeasible = {}, {}
        for eviction in evictions:
            self._pool.spend(eviction.pending)
            if self._looking_ahead:
                for pod in eviction.pending:
                    session.release_pod(self._looking_ahead, pod)

    def _best(
        self,
        group: Group,
        request: GangRequest,
        counts: PodSetCounts,
        candidates: Candidates,
        reserved: Reserved,
        tactic: Tactic,
    ) -> Proposal | None:
        """A gang that keeps together is tried domain by domain, and the cheapest plan is taken."""
        session, queue, needed = self._session, self._session.queue_of(group), requests_of(counts)
        view, plans = session.nodes, list[Proposal]()
        domains = SelfAffinityDomains(
            request.pod_sets, request.minimum.pods, view.filters, view.room
        )
        pods = _in_order(request, counts, domains)
        domains.narrow(free := candidates.free_without_them() if domains else {})
        while len(plans) < _PLANS_COMPARED:
            with Statement(view.room) as statement:
                search = Search(candidates, statement, reserved, tactic)
                search.prepare({pod_set.shape for pod_set in counts})
                found = search.place(pods, domains.node_masks) and search.make_headroom(
                    queue, needed
                )
                tried = search.assignments
                if found:
                    victims = sorted(search.victim_set, key=candidates.rank, reverse=True)
                    Reprieve(session, search, queue, request, needed).spare(victims)
                    for pod, row in search.assignments:
                        statement.evict(pod, row)
                    found = view.placer.replay(search.assignments)
            victim_set, contested = (
                search.victim_set,
                self._contested(group, search.assignments, reserved),
            )
            if found and candidates.policy.allows(
                victim_set, [each.candidate for each in victim_set], contested
            ):
                plans.append(Proposal(Plan(search.assignments), victim_set))
            if not domains.rule_out(shapes_of(tried), free):
                break
        return min(plans, key=lambda each: candidates.cost(list(each.victim_set)), default=None)

    def _contested(
        self, group: Group, assignments: Sequence[Assignment], reserved: Reserved
    ) -> set[str]:
        """The resources that the plan would lack without its victims."""
        session, by_row = self._session, dict[int, Tally]()
        for pod, row in assignments:
            add(by_row.setdefault(row, {}), pod.shape.requests)
        short = session.limits.short_of_headroom(session.queue_of(group), summed(*by_row.values()))
        free, resources = session.nodes.room.free, session.nodes.filters.resources
        for shape, row in set(shapes_of(assignments)):
            for_others = summed(by_row[row], reserved.get(row, {}))
            add(for_others, shape.requests, -1)
            short.update(resources.shortfall(shape, free, row, for_others))
        return short


def _in_order(
    request: GangRequest, counts: PodSetCounts, domains: SelfAffinityDomains
) -> list[tuple[PodSet, Pod]]:
    """As on empty nodes, but pods that may not evict get the free room first."""
    pod_sets = sorted(
        counts, key=lambda pod_set: (domains.depth(pod_set), pod_set.shape.constraints.may_evict)
    )
    return [
        (pod_set, pod)
        for pod_set in pod_sets
        for pod in request.pod_sets[pod_set][: counts[pod_set]]
    ]


def _by_group(victim_set: VictimSet) -> Iterator[GroupEviction]:
    for candidate, victims in victim_set.by_group.items():
        if victims:
            group = candidate.group
            yield GroupEviction(
                group=group.key,
                uid=group.spec.uid,
                queue=group.spec.queue,
                whole=any(victim.whole for victim in victims),
                before=group.evicted,
                pending=[replace(pod, doomed=True) for victim in victims for pod in victim.pods],
            )
