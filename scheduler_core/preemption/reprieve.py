"""Drops from a plan every victim that the gang can do without, the most important first."""

from collections.abc import Sequence

from scheduler_core.framework.request import GangRequest
from scheduler_core.objects.amounts import Amounts, summed
from scheduler_core.placement.domains import GangDomains
from scheduler_core.placement.results import Assignment, Plan
from scheduler_core.placement.statement import Statement
from scheduler_core.preemption.search import VictimSearch
from scheduler_core.preemption.victims import Victim
from scheduler_core.state.pod_templates import pod_set_of
from scheduler_core.state.queues import QueueInfo

# Moving only the displaced pods is exact for pods that are alike and have no rules about others.
# Other gangs are also placed afresh for each victim, if pods times victims is at most this.
_MOST_PLACED_AFRESH = 5000


class Reprieve:
    """Puts victims back one by one, and lets each stay if the gang still fits."""

    def __init__(
        self,
        search: VictimSearch,
        queue: QueueInfo,
        request: GangRequest,
        assignments: Sequence[Assignment],
        domains: GangDomains,
    ) -> None:
        """The search's statement has the victims evicted and `assignments` placed, in `domains`."""
        self._session = search.candidates.pool.session
        self._search = search
        self._queue = queue
        self._request = request
        self._domains = domains
        self._needed = summed(*(pod.shape.requests for pod, _ in assignments))
        self._placer = self._session.nodes.placer
        self._resources = self._session.nodes.filters.resources
        self._room = self._session.nodes.room
        self._has_inter_pod_rules = any(pod_set.shape.tags for pod_set in request.pod_sets)
        self._adopt(assignments)

    def spare_needless_victims(self) -> Sequence[Assignment]:
        """Take them out of the search's victim set. Returns where the gang's pods then go."""
        search, statement = self._search, self._search.statement
        victims = sorted(search.victim_set, key=search.candidates.rank, reverse=True)
        is_complex = self._has_inter_pod_rules or len(self._request.pod_sets) > 1
        is_complex |= self._request.has_devices
        afresh = is_complex and len(victims) * len(self._assignments) <= _MOST_PLACED_AFRESH
        for victim in victims:
            if not afresh and not self._has_spare_room and self._would_displace(victim):
                continue
            checkpoint = statement.checkpoint()
            search.restore(victim)
            assignments = self._beside(victim, afresh=afresh)
            if assignments is None:
                statement.rollback(checkpoint)
                continue
            search.victim_set.count(victim, -1)
            for pod, row in _missing_from(assignments, self._assignments):
                statement.evict(pod, row)
            for pod, row in _missing_from(self._assignments, assignments):
                statement.place(pod, row)
            self._adopt(assignments)
        return self._assignments

    def _adopt(self, assignments: Sequence[Assignment]) -> None:
        self._assignments = assignments
        self._positions: dict[int, list[int]] = {}  # in the plan, by row
        for position, (_, row) in enumerate(assignments):
            self._positions.setdefault(row, []).append(position)
        count_feasible = self._placer.by_score.count_feasible
        self._has_spare_room = self._has_inter_pod_rules or any(
            count_feasible(pod_set.shape) for pod_set in self._request.pod_sets
        )

    def _beside(self, victim: Victim, *, afresh: bool) -> Sequence[Assignment] | None:
        """A plan for the gang now that the victim is back, if there is one."""
        if self._session.limits.short_of_headroom(self._queue, self._needed):
            return None
        if moved := self._with_displaced_pods_moved(victim):
            return moved
        return self._placed_afresh() if afresh else None

    def _would_displace(self, victim: Victim) -> bool:
        return any(
            not self._still_fits(position, amounts)
            for row, amounts in victim.on.items()
            for position in self._positions.get(row, ())
        )

    def _still_fits(self, position: int, more: Amounts) -> bool:
        """Whether one of the gang's pods would fit its node with `more` taken there."""
        pod, row = self._assignments[position]
        if kept := self._search.reserved.get(row):
            more = summed(kept, more)
        return self._resources.still_fits(pod.shape, self._room.free, row, more)

    def _with_displaced_pods_moved(self, victim: Victim) -> list[Assignment] | None:
        assignments, reserved = list(self._assignments), self._search.reserved
        positions = [each for row in victim.on for each in self._positions.get(row, ())[::-1]]
        with Statement(self._room) as statement:
            for position in positions:
                if not self._still_fits(position, {}):
                    pod, row = assignments[position]
                    if pod.shape.devices:  # they are this node's
                        return None
                    statement.evict(pod, row)
                    bounds = self._domains.bounds(pod_set_of(pod))
                    other = self._placer.by_score.best_row(pod.shape, reserved, bounds)
                    if other is None:
                        return None
                    statement.place(pod, other)
                    assignments[position] = Assignment(pod, other)
            if not self._has_inter_pod_rules:
                return assignments
            for pod, row in assignments:
                statement.evict(pod, row)
            return assignments if self._placer.still_fits(assignments) else None

    def _placed_afresh(self) -> Sequence[Assignment] | None:
        """A new plan, which takes no more in all than the victim policy was asked about."""
        asked = (name for pod_set in self._request.pod_sets for name in pod_set.shape.requests)
        allowance = {name: self._needed.get(name, 0) for name in asked}
        with Statement(self._room) as statement:
            for pod, row in self._assignments:
                statement.evict(pod, row)
            reserved, within = self._search.reserved, self._domains.within
            result = self._placer.place_gang(self._request, allowance, reserved, within)
        return result.assignments if isinstance(result, Plan) else None


def _missing_from(these: Sequence[Assignment], others: Sequence[Assignment]) -> list[Assignment]:
    known = {(pod.key, pod.shape, row) for pod, row in these}
    return [each for each in others if (each.pod.key, each.pod.shape, each.row) not in known]
