"""Finds nodes for all of a gang's minimum, or says which pod is in the way. Changes nothing."""

import heapq
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, repeat
from typing import NamedTuple

from scheduler_core.framework.policy import Minimum, Policy
from scheduler_core.objects.amounts import Amounts, Tally, add
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.domains import Ties
from scheduler_core.placement.scoring import Eligibility, Fitter, Held, Misfit, TightestFit
from scheduler_core.placement.statement import Step, Trial, shapes_of
from scheduler_core.state.columns import Room
from scheduler_core.state.groups import pod_order
from scheduler_core.state.pod_templates import Batch

Picks = dict[Batch, int]


class Ask(NamedTuple):
    """Pods to choose from, and how many of them must be placed together."""

    batches: Mapping[Batch, Sequence[Pod]]
    minimum: Minimum

    @property
    def has_the_pods(self) -> bool:
        if sum(map(len, self.batches.values())) < self.minimum.pods:
            return False
        roles = self.minimum.roles if self.minimum.roles_bind else ()
        return all(self.waiting_as(role) >= short for role, short in roles)

    def waiting_as(self, role: str) -> int:
        return sum(len(pods) for batch, pods in self.batches.items() if batch.role == role)

    @property
    def plain_batch(self) -> Batch | None:
        """Its only batch, if those pods mind nothing but each node's own room."""
        if len(self.batches) != 1 or self.minimum.pods < 1:
            return None
        (batch,) = self.batches
        return None if batch.shape.tags else batch

    @property
    def likeness(self) -> Hashable:
        sizes = [(batch, len(pods)) for batch, pods in self.batches.items()]
        if len(sizes) > 1:  # pods' names break ties between batches
            sizes.sort(key=lambda each: self.batches[each[0]][0].key)
        return self.minimum, *sizes


class Plan(NamedTuple):
    steps: Sequence[Step]


class OverLimit(NamedTuple):
    needed: Amounts


class NoNode(NamedTuple):
    pod: Pod
    after: Sequence[Step]  # the pods that had found a node by then


Outcome = Plan | OverLimit | NoNode


def requests_of(picks: Picks) -> Tally:
    total: Tally = {}
    for batch, number in picks.items():
        add(total, batch.shape.requests, number)
    return total


def exceeds(needed: Amounts, allowance: Amounts) -> bool:
    """A resource that `allowance` does not name is unlimited."""
    for name, left in allowance.items():  # noqa: SIM110  (thrice as fast)
        if name in needed and needed[name] > left:
            return True
    return False


class Packer:
    def __init__(
        self, eligibility: Eligibility, room: Room, policy: Policy, nominees: Collection[Pod] = ()
    ) -> None:
        """`nominees` are other schedulers' pods for which `room` keeps their nominated nodes."""
        self.policy = policy
        self._nominees = nominees
        self._eligibility = eligibility
        self.sizes = eligibility.columns.usable_total
        self.by_score = Fitter(eligibility, room, policy.fill_scorers)
        self.tightest = Fitter(eligibility, room, [TightestFit()])

    def pack(self, ask: Ask, allowance: Amounts, held: Held) -> Outcome:
        """`ask` must have the pods. For pods that are all alike, a refusal is a proof."""
        if not self._nominees:
            return self._pack(ask, allowance, held)
        with Trial(self.by_score.room) as trial:
            self._lift_outranked(trial, (batch.shape for batch in ask.batches))
            return self._pack(ask, allowance, held)

    def _lift_outranked(self, trial: Trial, shapes: Iterable[Shape]) -> None:
        """As in kube-scheduler, nominated room is kept only from pods of no higher priority."""
        priority = min((shape.rules.priority for shape in shapes), default=0)
        rows = self._eligibility.columns.rows
        for pod in self._nominees:
            if pod.shape.rules.priority < priority and pod.nominated in rows:
                trial.lift(pod, rows[pod.nominated])

    def _pack(self, ask: Ask, allowance: Amounts, held: Held) -> Outcome:
        if not (batch := ask.plain_batch):
            return self.pack_one_by_one(ask, allowance, held)
        pods, number = ask.batches[batch], ask.minimum.pods
        if allowance and exceeds(needed := requests_of({batch: number}), allowance):
            return OverLimit(needed)
        steps = list(zip(pods, self.by_score.best_rows(batch.shape, number, held), strict=False))
        return Plan(steps) if len(steps) == number else NoNode(pods[len(steps)], tuple(steps))

    def pack_one_by_one(self, ask: Ask, allowance: Amounts, held: Held) -> Outcome:
        room = self.by_score.room
        ties = Ties(ask.batches, ask.minimum.pods, self._eligibility, room)
        first = outcome = self._attempt(ask, allowance, held, ties)
        while isinstance(outcome, NoNode) and ties.rule_out(shapes_of(outcome.after), room.free):
            outcome = self._attempt(ask, allowance, held, ties)
        return outcome if isinstance(outcome, Plan) else first

    def _attempt(self, ask: Ask, allowance: Amounts, held: Held, ties: Ties) -> Outcome:
        outcome = _Attempt(self, ask, ties, frugal=False).run(allowance, held)
        if isinstance(outcome, Plan) or len(ask.batches) == 1:
            return outcome
        return _Attempt(self, ask, ties, frugal=True).run(allowance, held)

    def replay(self, steps: Sequence[Step]) -> bool:
        """Whether each pod in turn fits the very node that is given."""
        with Trial(self.by_score.room) as trial:
            self._lift_outranked(trial, (pod.shape for pod, _ in steps))
            for pod, row in steps:
                if not self.by_score.fits(pod.shape, row):
                    return False
                trial.place(pod, row)
        return True

    def examine(self, failure: NoNode) -> Misfit:
        """The nodes as they stood when the pod found none."""
        with Trial(self.by_score.room) as trial:
            self._lift_outranked(trial, [failure.pod.shape])
            for pod, row in failure.after:
                trial.place(pod, row)
            return self.by_score.examine(failure.pod.shape)

    def size(self, batch: Batch) -> float:
        requests = batch.shape.requests.items()
        return max((a / (self.sizes.get(n) or 1) for n, a in requests if n != PODS), default=0.0)


class _Attempt:
    """One greedy try: role minimums first, and the hardest pod first.

    Scores that spread pods can use up the gaps that a mixed gang needs. So a second, frugal try
    takes the smallest pods that meet the minimum and packs them tightly.
    """

    def __init__(self, packer: Packer, ask: Ask, ties: Ties, *, frugal: bool) -> None:
        self._ties = ties
        self._packer = packer
        self._fitter = packer.tightest if frugal else packer.by_score
        self._ask = ask
        self._frugal = frugal
        self._placed = dict.fromkeys(ask.batches, 0)
        self._open = list(ask.batches)  # batches of which more may yet fit

    def run(self, allowance: Amounts, held: Held) -> Outcome:
        batches = self._ask.batches
        no_choice = len(batches) == 1 or sum(map(len, batches.values())) == self._ask.minimum.pods
        failure: Outcome = OverLimit({})
        steps: list[Step] = []
        fence = self._ties.fence
        with Trial(self._fitter.room) as trial:
            while stages := self._choose():
                needed = requests_of(self._placed)
                for picks in stages:
                    add(needed, requests_of(picks))
                tight = exceeds(needed, allowance)
                if tight and no_choice:
                    return OverLimit(needed)
                for batch in self._in_order(stages):
                    pod = batches[batch][self._placed[batch]]
                    if tight and exceeds(self._with_one_more(batch), allowance):
                        failure = OverLimit(needed)
                    elif (
                        row := self._fitter.best_row(batch.shape, held, fence.get(batch))
                    ) is None:
                        failure = NoNode(pod, tuple(steps))
                    else:
                        trial.place(pod, row)
                        steps.append((pod, row))
                        self._placed[batch] += 1
                        continue
                    self._open = [
                        b for b in self._open if b != batch and self._has_room(b, allowance)
                    ]
                    break
                else:
                    return Plan(steps)
        return failure

    def _has_room(self, batch: Batch, allowance: Amounts) -> bool:
        """Asked of every batch once one fails, or a group would fail anew for each shape."""
        return (
            not exceeds(batch.shape.requests, allowance) and self._fitter.feasible(batch.shape) > 0
        )

    def _with_one_more(self, batch: Batch) -> Tally:
        return requests_of({**self._placed, batch: self._placed[batch] + 1})

    def _choose(self) -> tuple[Picks, Picks] | None:
        """The pods for the role minimums and the rest, or None if too few are left."""
        minimum = self._ask.minimum
        wanted = minimum.pods - sum(self._placed.values())
        for_roles: Picks = {}
        for role, least in minimum.roles:
            short = least - sum(n for batch, n in self._placed.items() if batch.role == role)
            short = short if minimum.roles_bind else min(short, wanted)
            picks = self._next([batch for batch in self._open if batch.role == role], short, {})
            if minimum.roles_bind and sum(picks.values()) < short:
                return None
            for_roles.update(picks)
            wanted -= sum(picks.values())
        rest = self._next(self._open, wanted, for_roles)
        return (for_roles, rest) if sum(rest.values()) >= wanted else None

    def _next(self, batches: Sequence[Batch], number: int, chosen: Picks) -> Picks:
        """The next `number` pods of these batches in pod order, or as many as there are."""
        if number <= 0:
            return {}
        starts = {batch: self._placed[batch] + chosen.get(batch, 0) for batch in batches}
        if len(batches) == 1:
            return {b: min(number, len(self._ask.batches[b]) - at) for b, at in starts.items()}
        merged = heapq.merge(*(self._ranked(batch, start) for batch, start in starts.items()))
        return Counter(batch for _, batch in islice(merged, number))

    def _ranked(self, batch: Batch, start: int) -> Iterator[tuple[Hashable, Batch]]:
        size = self._packer.size(batch) if self._frugal else 0.0
        rank = [order.rank_batch(batch) for order in self._packer.policy.pod_orders]
        for pod in islice(self._ask.batches[batch], start, None):
            yield (size, *rank, *pod_order(pod)), batch

    def _in_order(self, stages: Iterable[Picks]) -> Iterator[Batch]:
        """One item per pod."""
        if self._frugal or self._ties:
            stages = [sum(map(Counter, stages), Counter())]
        for picks in stages:
            for batch in sorted(picks, key=self._ease) if len(picks) > 1 else picks:
                yield from repeat(batch, picks[batch])

    def _ease(self, batch: Batch) -> tuple[int, int, float, str]:
        first, feasible = self._ask.batches[batch][0], self._fitter.feasible(batch.shape)
        return self._ties.depth(batch), feasible, -self._packer.size(batch), first.key
