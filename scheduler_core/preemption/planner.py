"""Finds victims for a whole gang, and proves on the undo log that it then fits."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.amounts import Amounts, Tally, add, summed
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import Evicted, Rule
from scheduler_core.placement.domains import Ties
from scheduler_core.placement.placer import Ask, Picks, Plan, exceeds, requests_of
from scheduler_core.placement.scoring import Held
from scheduler_core.placement.statement import Step, Trial, shapes_of
from scheduler_core.preemption.candidates import Shortlist
from scheduler_core.preemption.policies import Claim, claim_of
from scheduler_core.preemption.reprieve import Reprieve
from scheduler_core.preemption.search import Search, Tactic
from scheduler_core.preemption.victims import Pool, Toll
from scheduler_core.session.reservations import Holds
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import PATIENCE_S, Sentence, Verdict
from scheduler_core.state.pod_templates import Batch

_PLANS_COMPARED = 8


class Eviction(NamedTuple):
    plan: Plan
    toll: Toll  # empty if the pods that are terminating already will free enough


class Planner:
    """Under one rule. Nothing may be placed while it is in use."""

    def __init__(self, session: Session, rule: Rule) -> None:
        self._session = session
        self._pool = Pool(session, rule)
        self._holds = Holds(session)
        self._shortlists: dict[Claim, Shortlist] = {}
        self._looking_ahead: Trial | None = None
        self._proved: dict[Hashable, tuple[Held, Eviction]] = {}
        self._hopeless: dict[Hashable, Held] = {}

    @classmethod
    def of(cls, session: Session, rule: Rule) -> "Planner":
        """Admission and the action ask the same questions, so they share the answers."""
        planner: Planner = session.worked_out.get(rule) or cls(session, rule)
        session.worked_out[rule], planner._holds = planner, Holds(session)
        return planner

    def shortlist(
        self, group: Group, needed: Amounts, *, with_inqueue: bool = False
    ) -> Shortlist | None:
        """None unless the group has a claim to `needed`."""
        claim = claim_of(self._session, group, needed, self._pool.rule, with_inqueue=with_inqueue)
        if claim is None:
            return None
        if claim not in self._shortlists:
            self._shortlists[claim] = Shortlist(self._pool, claim)
        return self._shortlists[claim]

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """Count the room of terminating pods as free."""
        if self._looking_ahead:
            yield
            return
        with Trial(self._session.floor.room) as self._looking_ahead:
            self._session.lift_the_leaving(self._looking_ahead)
            yield
        self._looking_ahead = None

    def plan(self, group: Group, ask: Ask) -> Eviction | None:
        session, account = self._session, self._session.account(group)
        picks = session.floor.when_empty(ask) if ask.has_the_pods else None
        if not picks or not any(batch.shape.rules.may_evict for batch in picks):
            return None
        shortlist = self.shortlist(group, needed := requests_of(picks))
        if not shortlist or not shortlist.victims:
            return None
        with self.looking_ahead():
            free, slots = shortlist.free_without_them(), session.floor.eligibility.slots
            if any(slots(batch.shape, free, n).sum() < n for batch, n in picks.items()):
                return None
            within = session.room_within_deserved(account, group)
            if self._pool.rule is Rule.PREEMPT:
                within = {r: left + account.taken(r) for r, left in within.items()}
            held = self._holds.against(group, borrowing=exceeds(needed, within))
            if (key := (group, ask.likeness)) in self._proved and self._proved[key][0] == held:
                return self._proved[key][1]
            short = session.limits.short_of_headroom(account, needed)
            wants = frozenset((b.role, shortlist.likeness(b.shape), n) for b, n in picks.items())
            likeness = shortlist, account, wants, frozenset((r, needed[r]) for r in short)
            if self._hopeless.get(likeness) == held:
                return None
            tries = (self._best(group, ask, picks, shortlist, held, each) for each in Tactic)
            if (eviction := next(filter(None, tries), None)) is None:
                self._hopeless[likeness] = held
            else:
                self._proved[key] = held, eviction
            return eviction

    def carry_out(self, group: Group, eviction: Eviction) -> None:
        session, state, now = self._session, self._session.state, self._session.now
        promise = session.promise(group, eviction.plan)
        self._holds.note_placement(group)
        self._proved, self._hopeless = {}, {}
        session.worked_out = {self._pool.rule: self}
        verdicts = []
        for prey, victims in eviction.toll.by_prey.items():
            if pods := [replace(pod, doomed=True) for each in victims for pod in each.pods]:
                loser, whole = prey.group, any(each.whole for each in victims)
                about = loser.key, loser.spec.uid, loser.spec.queue
                verdicts.append(Verdict(*about, whole, loser.evicted, pods))
                if whole:
                    times = loser.evicted.times + 1
                    state.note_eviction(loser, Evicted(times, now, self._pool.rule, group.spec.uid))
                state.amend(loser, pods, now)
                self._pool.spend(pods)
                if self._looking_ahead:
                    session.lift(self._looking_ahead, pods)
        if verdicts:
            about = self._pool.rule, group.key, group.spec.queue
            state.sentences.append(Sentence(*about, verdicts, now, now + PATIENCE_S, promise))

    def _best(
        self, group: Group, ask: Ask, picks: Picks, shortlist: Shortlist, held: Held, tactic: Tactic
    ) -> Eviction | None:
        """A gang that keeps together is tried domain by domain, and the cheapest plan is taken."""
        session, account, needed = self._session, self._session.account(group), requests_of(picks)
        floor, plans = session.floor, list[Eviction]()
        ties = Ties(ask.batches, ask.minimum.pods, floor.eligibility, floor.room)
        pods = _in_order(ask, picks, ties)
        ties.narrow(free := shortlist.free_without_them() if ties else {})
        while len(plans) < _PLANS_COMPARED:
            with Trial(floor.room) as trial:
                search = Search(shortlist, trial, held, tactic)
                search.prepare({batch.shape for batch in picks})
                found = search.place(pods, ties.fence) and search.make_headroom(account, needed)
                tried = search.steps
                if found:
                    victims = sorted(search.toll, key=shortlist.rank, reverse=True)
                    Reprieve(session, search, account, ask, needed).spare(victims)
                    for pod, row in search.steps:
                        trial.lift(pod, row)
                    found = floor.as_it_is.replay(search.steps)
            toll, contested = search.toll, self._contested(group, search.steps, held)
            if found and shortlist.claim.allows(toll, [each.prey for each in toll], contested):
                plans.append(Eviction(Plan(search.steps), toll))
            if not ties.rule_out(shapes_of(tried), free):
                break
        return min(plans, key=lambda each: shortlist.cost(list(each.toll)), default=None)

    def _contested(self, group: Group, steps: Sequence[Step], held: Held) -> set[str]:
        """The resources that the plan would lack without its victims."""
        session, by_row = self._session, dict[int, Tally]()
        for pod, row in steps:
            add(by_row.setdefault(row, {}), pod.shape.requests)
        short = session.limits.short_of_headroom(session.account(group), summed(*by_row.values()))
        return short | {
            name
            for row, amounts in by_row.items()
            for name, amount in amounts.items()
            if amount + held.get(row, {}).get(name, 0) > session.floor.room.free[name][row]
        }


def _in_order(ask: Ask, picks: Picks, ties: Ties) -> list[tuple[Batch, Pod]]:
    """As on empty nodes, but pods that may not evict get the free room first."""
    batches = sorted(picks, key=lambda batch: (ties.depth(batch), batch.shape.rules.may_evict))
    return [(batch, pod) for batch in batches for pod in ask.batches[batch][: picks[batch]]]
