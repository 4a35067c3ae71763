"""Drops from a plan every victim that the gang can do without, the most important first."""

from collections.abc import Sequence

from scheduler_core.framework.request import GangRequest
from scheduler_core.objects.amounts import Amounts, summed
from scheduler_core.placement.results import Assignment, Plan
from scheduler_core.placement.statement import Statement
from scheduler_core.preemption.search import Search
from scheduler_core.preemption.victims import Victim
from scheduler_core.session.session import Session
from scheduler_core.state.queues import QueueInfo

# Moving only the displaced pods is exact for pods that are alike and have no rules about others.
# Other gangs are also packed afresh for each victim, if pods times victims is at most this.
_MOST_REPACKING = 5000


class Reprieve:
    def __init__(
        self,
        session: Session,
        search: Search,
        queue: QueueInfo,
        request: GangRequest,
        needed: Amounts,
    ) -> None:
        self._session = session
        self._search = search
        self._account = queue
        self._request = request
        self._needed = needed
        self._placer = session.nodes.placer
        self._room = session.nodes.room
        self._sociable = any(pod_set.shape.tags for pod_set in request.pod_sets)
        self._survey()

    def spare(self, victims: Sequence[Victim]) -> None:
        search = self._search
        repacks = self._sociable or len(self._request.pod_sets) > 1
        repacks &= len(victims) * len(search.assignments) <= _MOST_REPACKING
        for victim in victims:
            if not (repacks or self._has_slack) and any(
                self._overfills(row, amounts) for row, amounts in victim.on.items()
            ):
                continue
            checkpoint = search.statement.checkpoint()
            search.restore(victim)
            assignments = None
            if not self._session.limits.short_of_headroom(self._account, self._needed):
                assignments = self._moved(victim) or (self._repacked() if repacks else None)
            if assignments is None:
                search.statement.rollback(checkpoint)
                continue
            search.victim_set.count(victim, -1)
            for pod, row in _missing_from(assignments, search.assignments):
                search.statement.evict(pod, row)
            for pod, row in _missing_from(search.assignments, assignments):
                search.statement.place(pod, row)
            search.assignments = list(assignments)
            self._survey()

    def _survey(self) -> None:
        self._on: dict[int, list[int]] = {}  # positions in the plan, by row
        for position, (_, row) in enumerate(self._search.assignments):
            self._on.setdefault(row, []).append(position)
        scorer = self._placer.by_score
        self._has_slack = self._sociable or any(
            scorer.count_feasible(b.shape) for b in self._request.pod_sets
        )

    def _overfills(self, row: int, more: Amounts) -> bool:
        return any(self._is_short(position, more) for position in self._on.get(row, ()))

    def _is_short(self, position: int, more: Amounts) -> bool:
        pod, row = self._search.assignments[position]
        kept = self._search.reserved.get(row, {})
        kept = summed(kept, more) if kept else more
        return not self._session.nodes.filters.resources.still_fits(
            pod.shape, self._room.free, row, kept
        )

    def _moved(self, victim: Victim) -> list[Assignment] | None:
        """The plan with the pods that the victim displaces on other nodes."""
        search, assignments = self._search, list(self._search.assignments)
        with Statement(self._room) as statement:
            for position in (each for row in victim.on for each in self._on.get(row, ())[::-1]):
                if self._is_short(position, {}):
                    pod, row = assignments[position]
                    statement.evict(pod, row)
                    if (
                        other := self._placer.by_score.best_row(pod.shape, search.reserved)
                    ) is None:
                        return None
                    statement.place(pod, other)
                    assignments[position] = Assignment(pod, other)
            if not self._sociable:
                return assignments
            for pod, row in assignments:
                statement.evict(pod, row)
            return assignments if self._placer.replay(assignments) else None

    def _repacked(self) -> Sequence[Assignment] | None:
        """With no more in all than the claim was judged for."""
        asked = (name for pod_set in self._request.pod_sets for name in pod_set.shape.requests)
        allowance = {name: self._needed.get(name, 0) for name in asked}
        with Statement(self._room) as statement:
            for pod, row in self._search.assignments:
                statement.evict(pod, row)
            outcome = self._placer.place_gang(self._request, allowance, self._search.reserved)
        return outcome.assignments if isinstance(outcome, Plan) else None


def _missing_from(these: Sequence[Assignment], others: Sequence[Assignment]) -> list[Assignment]:
    known = {(pod.key, row) for pod, row in these}
    return [each for each in others if (each.pod.key, each.row) not in known]
