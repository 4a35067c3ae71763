"""Drops from a plan every victim that the gang can do without, the most important first."""

from collections.abc import Sequence

from scheduler_core.objects.amounts import Amounts
from scheduler_core.placement.placer import Ask, Plan
from scheduler_core.placement.statement import Step, Trial
from scheduler_core.preemption.search import Search
from scheduler_core.preemption.victims import Victim
from scheduler_core.session.session import Session
from scheduler_core.state.queues import Account

# Moving only the displaced pods is exact for pods that are alike and have no rules about others.
# Other gangs are also packed afresh for each victim, if pods times victims is at most this.
_MOST_REPACKING = 5000


class Reprieve:
    def __init__(
        self, session: Session, search: Search, account: Account, ask: Ask, needed: Amounts
    ) -> None:
        self._session = session
        self._search = search
        self._account = account
        self._ask = ask
        self._needed = needed
        self._packer = session.floor.as_it_is
        self._room = session.floor.room
        self._sociable = any(batch.shape.tags for batch in ask.batches)
        self._survey()

    def spare(self, victims: Sequence[Victim]) -> None:
        search = self._search
        repacks = self._sociable or len(self._ask.batches) > 1
        repacks &= len(victims) * len(search.steps) <= _MOST_REPACKING
        for victim in victims:
            if not (repacks or self._has_slack) and any(
                self._overfills(row, amounts) for row, amounts in victim.on.items()
            ):
                continue
            search.lift(victim, -1)
            steps = None
            if not self._session.limits.short_of_headroom(self._account, self._needed):
                steps = self._moved(victim) or (self._repacked() if repacks else None)
            if steps is None:
                search.lift(victim)
                continue
            search.toll.count(victim, -1)
            for (pod, row), times in _differences(search.steps, steps):
                search.trial.place(pod, row, times)
            search.steps = list(steps)
            self._survey()

    def _survey(self) -> None:
        self._on: dict[int, list[int]] = {}  # positions in the plan, by row
        for position, (_, row) in enumerate(self._search.steps):
            self._on.setdefault(row, []).append(position)
        fitter = self._packer.by_score
        self._has_slack = self._sociable or any(fitter.feasible(b.shape) for b in self._ask.batches)

    def _overfills(self, row: int, more: Amounts) -> bool:
        return any(self._is_short(position, more) for position in self._on.get(row, ()))

    def _is_short(self, position: int, more: Amounts) -> bool:
        pod, row = self._search.steps[position]
        kept = self._search.held.get(row, {})
        return any(
            self._room.free[name][row] < more.get(name, 0) + kept.get(name, 0)
            for name in pod.shape.requests
        )

    def _moved(self, victim: Victim) -> list[Step] | None:
        """The plan with the pods that the victim displaces on other nodes."""
        search, steps = self._search, list(self._search.steps)
        with Trial(self._room) as trial:
            for position in (each for row in victim.on for each in self._on.get(row, ())[::-1]):
                if self._is_short(position, {}):
                    pod, row = steps[position]
                    trial.lift(pod, row)
                    if (other := self._packer.by_score.best_row(pod.shape, search.held)) is None:
                        return None
                    trial.place(pod, other)
                    steps[position] = pod, other
            if not self._sociable:
                return steps
            for pod, row in steps:
                trial.lift(pod, row)
            return steps if self._packer.replay(steps) else None

    def _repacked(self) -> Sequence[Step] | None:
        """With no more in all than the claim was judged for."""
        asked = (name for batch in self._ask.batches for name in batch.shape.requests)
        allowance = {name: self._needed.get(name, 0) for name in asked}
        with Trial(self._room) as trial:
            for pod, row in self._search.steps:
                trial.lift(pod, row)
            outcome = self._packer.pack(self._ask, allowance, self._search.held)
        return outcome.steps if isinstance(outcome, Plan) else None


def _differences(old: Sequence[Step], new: Sequence[Step]) -> list[tuple[Step, int]]:
    before, after = ({(pod.key, row): (pod, row) for pod, row in each} for each in (old, new))
    gone = [(before[key], -1) for key in before.keys() - after.keys()]
    return gone + [(after[key], 1) for key in after.keys() - before.keys()]
