"""Decides whether a gang may evict, finds its victims, and commits the plan.

"How a victim is chosen" in docs/architecture.md lists the steps, and the file of each.
"""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from scheduler_core.framework.request import GangRequest, PodSetCounts, requests_of
from scheduler_core.objects.amounts import Amounts, exceeds, only_models, smaller_limit
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.statement import Statement
from scheduler_core.preemption.candidates import Candidates
from scheduler_core.preemption.cheapest_victims import CheapestVictims, Proposal
from scheduler_core.preemption.model_claims import claim_holds
from scheduler_core.preemption.policies import VictimPolicy, victim_policy
from scheduler_core.preemption.search import Tactic
from scheduler_core.preemption.victims import VictimPool, VictimSet
from scheduler_core.session.commit import Victims, commit
from scheduler_core.session.model_order import spelt_out_options
from scheduler_core.session.quotas import quota_room
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import GroupEviction


class Planner:
    """Plans evictions under one rule. Nothing else may be placed while it is in use."""

    def __init__(self, session: Session, rule: EvictionRule) -> None:
        self._session = session
        self._pool = VictimPool(session, rule)
        self._reservations = NodeReservations(session)
        self._candidates: dict[VictimPolicy, Candidates] = {}
        self._looking_ahead: Statement | None = None
        # Answers, each with the reserved room that it was found under. Dropped by `carry_out`.
        self._proved: dict[Hashable, tuple[Reserved, Proposal]] = {}
        self._infeasible: dict[Hashable, Reserved] = {}

    @classmethod
    def of(cls, session: Session, rule: EvictionRule) -> "Planner":
        """The session's planner. Admission and the action ask the same, and share the answers."""
        planner = session.cache.planners.get(rule) or cls(session, rule)
        session.cache.planners[rule] = planner
        planner._reservations = NodeReservations(session)
        return planner

    def candidates(
        self, group: Group, needed: Amounts, *, with_inqueue: bool = False
    ) -> Candidates | None:
        """The victims that the group could take for `needed`. None if it may not evict."""
        rule = self._pool.rule
        policy = victim_policy(self._session, group, needed, rule, with_inqueue=with_inqueue)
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
        """A plan that starts the whole request, with its victims. None if none is found."""
        session = self._session
        if session.is_patient(group):
            return None
        options = spelt_out_options(session, group, request, self._within_reach(group))
        found = filter(None, (self._plan(group, *option) for option in options))
        return min(found, key=lambda each: each.cost, default=None)

    def _within_reach(self, group: Group) -> Amounts:
        """How much of each GPU model the group could have by eviction."""
        session, queue = self._session, self._session.queue_of(group)
        if not (choices := session.model_choices):
            return {}
        if self._pool.rule is EvictionRule.RECLAIM:
            deserved = session.deserved_for(queue, choices.usable)
            reach = {model: math.floor(a) - queue.staying(model) for model, a in deserved.items()}
        else:
            total, root = only_models(session.limits.total), session.limits.root
            reach = {m: a - root.staying(m) + queue.staying(m) for m, a in total.items()}
        return smaller_limit(reach, choices.capability(queue))

    def _plan(self, group: Group, request: GangRequest, counts: PodSetCounts) -> Proposal | None:
        session, nodes, needed = self._session, self._session.nodes, requests_of(counts)
        if not any(pod_set.shape.constraints.may_evict for pod_set in counts):
            return None
        queue = session.queue_of(group)
        if queue.quotas and exceeds(needed, quota_room(session.state, queue, group)):
            return None
        candidates = self.candidates(group, needed)
        if not candidates or not candidates.victims:
            return None
        with self.looking_ahead():
            free = candidates.free_without_them()
            for pod_set, pods in counts.items():
                if nodes.filters.slots(pod_set.shape, free, pods).sum() < pods:
                    return None
            proposal = self._search(group, request, counts, candidates)
        if proposal and request.has_devices:  # it may be charged more than the least
            needed = dict(proposal.plan.needed)
            if queue.quotas and exceeds(needed, quota_room(session.state, queue, group)):
                return None
            if not self._reaches(group, needed, proposal):
                return None
        if proposal and session.model_choices and self._pool.rule is EvictionRule.RECLAIM:
            return proposal if claim_holds(session, group, needed, proposal.victim_set) else None
        return proposal

    def _reaches(self, group: Group, needed: Amounts, proposal: Proposal) -> bool:
        """Whether the group may take the proposal's victims for so much."""
        session, queue = self._session, self._session.queue_of(group)
        if candidates := self.candidates(group, needed):
            return all(victim.candidate in candidates.groups for victim in proposal.victim_set)
        # Its deserved is cut to a demand that counts the least. With the real one, it has this.
        assured, judged = session.assured.get(queue, {}), session.deserved_for(queue, needed)
        is_within = all(queue.staying(r) + needed[r] <= assured.get(r, 0) for r in judged)
        return self._pool.rule is EvictionRule.RECLAIM and bool(judged) and is_within

    def carry_out(self, group: Group, proposal: Proposal) -> None:
        """Nominate the group, and count its victims as terminating. The planner stays usable."""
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

    def _search(
        self, group: Group, request: GangRequest, counts: PodSetCounts, candidates: Candidates
    ) -> Proposal | None:
        """Try one tactic after another, unless the answer is known."""
        session, queue, needed = self._session, self._session.queue_of(group), requests_of(counts)
        reserved = self._reservations.against(group, borrowing=self._borrows(group, needed))
        proved_key = group, request.signature()
        if known := self._proved.get(proved_key):
            under, proposal = known
            if under == reserved:
                return proposal
        short = session.limits.short_of_headroom(queue, needed)
        infeasible_key = (
            request.cut_to(counts).signature(candidates.signature),
            candidates,
            queue,
            frozenset((name, needed[name]) for name in short),
        )
        if self._infeasible.get(infeasible_key) == reserved:
            return None
        for tactic in Tactic:
            chooser = CheapestVictims(queue, request, counts, candidates, reserved, tactic)
            if found := chooser.best():
                self._proved[proved_key] = reserved, found
                return found
        self._infeasible[infeasible_key] = reserved
        return None

    def _borrows(self, group: Group, needed: Amounts) -> bool:
        queue = self._session.queue_of(group)
        within = self._session.room_within_deserved(queue, group)
        if self._pool.rule is EvictionRule.PREEMPT:  # it may take over all that its queue has
            within = {name: left + queue.taken(name) for name, left in within.items()}
        return exceeds(needed, within)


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
