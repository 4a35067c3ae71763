"""Places a gang where its victims cost the least. It changes nothing."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from scheduler_core.framework.policy import MOST_DOMAINS
from scheduler_core.framework.request import GangRequest, PodSetCounts
from scheduler_core.objects.amounts import Tally, add, summed
from scheduler_core.placement.devices.gang import DeviceSource
from scheduler_core.placement.domains import GangDomains
from scheduler_core.placement.network_domains import (
    Outlook,
    gang_domains,
    tier_spanned,
    uses_the_network,
)
from scheduler_core.placement.pickers import AllPods
from scheduler_core.placement.results import Assignment, PlacementResult, Plan, shapes_of
from scheduler_core.placement.scoring import Reserved
from scheduler_core.placement.solver import solve
from scheduler_core.placement.statement import Statement
from scheduler_core.preemption.candidates import Candidates, Cost
from scheduler_core.preemption.device_victims import as_charged
from scheduler_core.preemption.reprieve import Reprieve
from scheduler_core.preemption.search import Tactic, VictimSearch
from scheduler_core.preemption.victims import VictimSet
from scheduler_core.state.columns import Mask
from scheduler_core.state.pod_templates import PodSet
from scheduler_core.state.queues import QueueInfo


class Proposal(NamedTuple):
    """A plan, with the victims that must go for it to fit."""

    plan: Plan
    victim_set: VictimSet  # empty if the pods that are terminating already will free enough
    cost: Cost


class CheapestVictims:
    """The `NodeChooser` that takes free room if there is any, and else the cheapest victims'."""

    _search: VictimSearch  # of the try that is under way
    _tried: GangDomains

    def __init__(
        self,
        queue: QueueInfo,
        request: GangRequest,
        counts: PodSetCounts,
        candidates: Candidates,
        reserved: Reserved,
        tactic: Tactic,
    ) -> None:
        """`counts` are the pods of the request to place."""
        self._session = candidates.pool.session
        self.room = self._session.nodes.room
        self._queue = queue
        self._request = request
        self._counts = counts
        self._candidates = candidates
        self._reserved = reserved
        self._tactic = tactic

    def best(self) -> Proposal | None:
        """The cheapest of the plans for the first few domains that have one."""
        proposals = filter(None, solve(self._domains(), [self], after_success=True))
        most = self._session.policy.most_domains.get(self._candidates.pool.rule, MOST_DOMAINS)
        return min(islice(proposals, most), key=lambda each: each.cost, default=None)

    @property
    def devices(self) -> DeviceSource:
        """Those that are free with the victims so far gone, and that its queue could ever hold."""
        capability = self._session.limits.capability[self._queue]
        return self._session.nodes.placer.by_score.device_source(self._reserved, capability)

    def begin(self, statement: Statement, domains: GangDomains) -> AllPods:
        """Place pods in their order on empty nodes, but first those that may not evict."""
        shapes = {pod_set.shape for pod_set in self._counts}
        self._search = VictimSearch(
            self._candidates, statement, self._reserved, self._tactic, shapes, self._shared_claims()
        )
        self._tried = domains
        in_order = sorted(
            self._counts,
            key=lambda each: (
                domains.depth(each),
                domains.turn(each),
                each.shape.constraints.may_evict,
            ),
        )
        counts = {each: self._counts[each] for each in in_order}
        return AllPods(self._request.cut_to(counts).pod_sets)

    def choose(self, pod_set: PodSet, mask: Mask | None) -> int | None:
        """A node that has the room, or that has it once this call has evicted some victims."""
        row = self._session.nodes.placer.by_score.best_row(pod_set.shape, self._reserved, mask)
        if row is None and pod_set.shape.constraints.may_evict:
            return self._search.clear_a_node(pod_set.shape, mask)
        return row

    def finish(self, result: PlacementResult, assignments: Sequence[Assignment]) -> Proposal | None:
        """The finished plan, if the gang has one that the victim policy allows."""
        search, statement = self._search, self._search.statement
        # 1. The gang must fit its queue's limits as well as the nodes.
        if not isinstance(result, Plan) or not search.make_headroom(self._queue, result.needed):
            return None
        # 2. Spare the victims that later ones have made needless.
        reprieve = Reprieve(search, self._queue, self._request, assignments, self._tried)
        assignments = reprieve.spare_needless_victims()
        # 3. Prove that, with the victims gone, every pod passes every filter.
        for pod, row in assignments:
            statement.evict(pod, row)
        if not self._session.nodes.placer.still_fits(assignments):
            return None
        # 4. Judge the victims that are left, against the cluster as it is.
        statement.rollback()
        victims = search.victim_set
        losers = [victim.candidate for victim in victims]
        if not self._candidates.policy.allows(victims, losers, self._contested(assignments)):
            return None
        return Proposal(Plan(assignments), victims, self._cost(victims, assignments))

    def _shared_claims(self) -> set[str]:
        if not self._request.has_devices:
            return set()
        pods = (pod for some in self._request.pod_sets.values() for pod in some)
        return {c.key for pod in pods if pod.devices for c in pod.devices.claims if not c.template}

    def _cost(self, victims: VictimSet, assignments: Sequence[Assignment]) -> Cost:
        """Between network domains: the most important victim, the fewest pods, the lowest tier."""
        cost = self._candidates.cost(list(victims))
        if not self._tried.domain:
            return cost
        spanned = tier_spanned(assignments, self._session.nodes.columns)
        return cost[0] if cost else (), (sum(len(each.pods) for each in victims), spanned)

    def _domains(self) -> Iterator[GangDomains]:
        filters, request = self._session.nodes.filters, self._request
        tables = [self._candidates.free_without_them()]
        if uses_the_network(request, filters.columns):
            request = request.cut_to(self._counts)
            tables = [self.room.free, *self._candidates.free_by_importance()]
        for domains in gang_domains(request, filters, self.room, Outlook(tables, self._reserved)):
            domains.narrow()
            yield domains

    def _contested(self, assignments: Sequence[Assignment]) -> set[str]:
        """The resources that the plan would lack without its victims."""
        by_row: dict[int, Tally] = {}
        for pod, row in assignments:
            add(by_row.setdefault(row, {}), pod.shape.takes)
        contested = self._session.limits.short_of_headroom(self._queue, Plan(assignments).needed)
        resources = self._session.nodes.filters.resources
        for shape, row in set(shapes_of(assignments)):
            for_others = summed(by_row[row], self._reserved.get(row, {}))
            add(for_others, shape.takes, -1)
            contested |= as_charged(
                resources.shortfall(shape, self.room.free, row, for_others), shape
            )
        return contested
