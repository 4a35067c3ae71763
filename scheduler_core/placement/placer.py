"""Finds nodes for all of a gang's minimum, or says which pod is in the way. Changes nothing."""

import heapq
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import islice, repeat

from scheduler_core.framework.policy import Policy
from scheduler_core.framework.request import GangRequest, PodSetCounts, requests_of
from scheduler_core.objects.amounts import Amounts, Tally, add, exceeds
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.domains import SelfAffinityDomains
from scheduler_core.placement.filters import NodeFilters
from scheduler_core.placement.results import (
    Assignment,
    NoNode,
    OverLimit,
    PlacementResult,
    Plan,
    shapes_of,
)
from scheduler_core.placement.scoring import FitError, NodeScorer, Reserved, TightestFit
from scheduler_core.placement.statement import Statement
from scheduler_core.state.columns import Room
from scheduler_core.state.groups import pod_order
from scheduler_core.state.pod_templates import PodSet


class Placer:
    def __init__(
        self, filters: NodeFilters, room: Room, policy: Policy, nominees: Collection[Pod] = ()
    ) -> None:
        """`nominees` are other schedulers' pods for which `room` keeps their nominated nodes."""
        self.policy = policy
        self._nominees = nominees
        self._filters = filters
        self.sizes = filters.columns.usable_total
        self.by_score = NodeScorer(filters, room, policy.fill_scorers)
        self.tightest = NodeScorer(filters, room, [TightestFit()])

    def place_gang(
        self, request: GangRequest, allowance: Amounts, reserved: Reserved
    ) -> PlacementResult:
        """`request` must have the pods. For pods that are all alike, a refusal is a proof."""
        if not self._nominees:
            return self._place_gang(request, allowance, reserved)
        with Statement(self.by_score.room) as statement:
            self._lift_outranked(statement, (pod_set.shape for pod_set in request.pod_sets))
            return self._place_gang(request, allowance, reserved)

    def _lift_outranked(self, statement: Statement, shapes: Iterable[Shape]) -> None:
        """As in kube-scheduler, nominated room is kept only from pods of no higher priority."""
        priority = min((shape.constraints.priority for shape in shapes), default=0)
        rows = self._filters.columns.rows
        for pod in self._nominees:
            if pod.shape.constraints.priority < priority and pod.nominated in rows:
                statement.evict(pod, rows[pod.nominated])

    def _place_gang(
        self, request: GangRequest, allowance: Amounts, reserved: Reserved
    ) -> PlacementResult:
        if not (pod_set := request.plain_pod_set):
            return self.place_one_by_one(request, allowance, reserved)
        pods, number = request.pod_sets[pod_set], request.minimum.pods
        if allowance and exceeds(needed := requests_of({pod_set: number}), allowance):
            return OverLimit(needed)
        rows = self.by_score.best_rows(pod_set.shape, number, reserved)
        assignments = list(map(Assignment, pods, rows))
        if len(assignments) < number:
            return NoNode(pods[len(assignments)], tuple(assignments))
        return Plan(assignments)

    def place_one_by_one(
        self, request: GangRequest, allowance: Amounts, reserved: Reserved
    ) -> PlacementResult:
        room = self.by_score.room
        domains = SelfAffinityDomains(request.pod_sets, request.minimum.pods, self._filters, room)
        first = outcome = self._attempt(request, allowance, reserved, domains)
        while isinstance(outcome, NoNode) and domains.rule_out(shapes_of(outcome.after), room.free):
            outcome = self._attempt(request, allowance, reserved, domains)
        return outcome if isinstance(outcome, Plan) else first

    def _attempt(
        self,
        request: GangRequest,
        allowance: Amounts,
        reserved: Reserved,
        domains: SelfAffinityDomains,
    ) -> PlacementResult:
        outcome = _Attempt(self, request, domains, frugal=False).run(allowance, reserved)
        if isinstance(outcome, Plan) or len(request.pod_sets) == 1:
            return outcome
        return _Attempt(self, request, domains, frugal=True).run(allowance, reserved)

    def replay(self, assignments: Sequence[Assignment]) -> bool:
        """Whether each pod in turn fits the very node that is given."""
        with Statement(self.by_score.room) as statement:
            self._lift_outranked(statement, (pod.shape for pod, _ in assignments))
            for pod, row in assignments:
                if not self.by_score.fits(pod.shape, row):
                    return False
                statement.place(pod, row)
        return True

    def examine(self, failure: NoNode) -> FitError:
        """The nodes as they stood when the pod found none."""
        with Statement(self.by_score.room) as statement:
            self._lift_outranked(statement, [failure.pod.shape])
            for pod, row in failure.after:
                statement.place(pod, row)
            return self.by_score.examine(failure.pod.shape)

    def size(self, pod_set: PodSet) -> float:
        requests = pod_set.shape.requests.items()
        return max((a / (self.sizes.get(n) or 1) for n, a in requests if n != PODS), default=0.0)


class _Attempt:
    """One greedy try: role minimums first, and the hardest pod first.

    Scores that spread pods can use up the gaps that a mixed gang needs. So a second, frugal try
    takes the smallest pods that meet the minimum and packs them tightly.
    """

    def __init__(
        self, placer: Placer, request: GangRequest, domains: SelfAffinityDomains, *, frugal: bool
    ) -> None:
        self._domains = domains
        self._placer = placer
        self._scorer = placer.tightest if frugal else placer.by_score
        self._request = request
        self._frugal = frugal
        self._placed = dict.fromkeys(request.pod_sets, 0)
        self._open = list(request.pod_sets)  # batches of which more may yet fit

    def run(self, allowance: Amounts, reserved: Reserved) -> PlacementResult:
        pod_sets = self._request.pod_sets
        no_choice = (
            len(pod_sets) == 1 or sum(map(len, pod_sets.values())) == self._request.minimum.pods
        )
        failure: PlacementResult = OverLimit({})
        assignments: list[Assignment] = []
        node_masks = self._domains.node_masks
        with Statement(self._scorer.room) as statement:
            while stages := self._choose():
                needed = requests_of(self._placed)
                for counts in stages:
                    add(needed, requests_of(counts))
                tight = exceeds(needed, allowance)
                if tight and no_choice:
                    return OverLimit(needed)
                for pod_set in self._in_order(stages):
                    pod = pod_sets[pod_set][self._placed[pod_set]]
                    if tight and exceeds(self._with_one_more(pod_set), allowance):
                        failure = OverLimit(needed)
                    elif (
                        row := self._scorer.best_row(
                            pod_set.shape, reserved, node_masks.get(pod_set)
                        )
                    ) is None:
                        failure = NoNode(pod, tuple(assignments))
                    else:
                        statement.place(pod, row)
                        assignments.append(Assignment(pod, row))
                        self._placed[pod_set] += 1
                        continue
                    self._open = [
                        b for b in self._open if b != pod_set and self._has_room(b, allowance)
                    ]
                    break
                else:
                    return Plan(assignments)
        return failure

    def _has_room(self, pod_set: PodSet, allowance: Amounts) -> bool:
        """Asked of every batch once one fails, or a group would fail anew for each shape."""
        return (
            not exceeds(pod_set.shape.requests, allowance)
            and self._scorer.count_feasible(pod_set.shape) > 0
        )

    def _with_one_more(self, pod_set: PodSet) -> Tally:
        return requests_of({**self._placed, pod_set: self._placed[pod_set] + 1})

    def _choose(self) -> tuple[PodSetCounts, PodSetCounts] | None:
        """The pods for the role minimums and the rest, or None if too few are left."""
        minimum = self._request.minimum
        wanted = minimum.pods - sum(self._placed.values())
        for_roles: PodSetCounts = {}
        for role, least in minimum.roles:
            short = least - sum(n for pod_set, n in self._placed.items() if pod_set.role == role)
            short = short if minimum.roles_bind else min(short, wanted)
            counts = self._next(
                [pod_set for pod_set in self._open if pod_set.role == role], short, {}
            )
            if minimum.roles_bind and sum(counts.values()) < short:
                return None
            for_roles.update(counts)
            wanted -= sum(counts.values())
        rest = self._next(self._open, wanted, for_roles)
        return (for_roles, rest) if sum(rest.values()) >= wanted else None

    def _next(self, pod_sets: Sequence[PodSet], number: int, chosen: PodSetCounts) -> PodSetCounts:
        """The next `number` pods of these batches in pod order, or as many as there are."""
        if number <= 0:
            return {}
        starts = {pod_set: self._placed[pod_set] + chosen.get(pod_set, 0) for pod_set in pod_sets}
        if len(pod_sets) == 1:
            return {b: min(number, len(self._request.pod_sets[b]) - at) for b, at in starts.items()}
        merged = heapq.merge(*(self._ranked(pod_set, start) for pod_set, start in starts.items()))
        return Counter(pod_set for _, pod_set in islice(merged, number))

    def _ranked(self, pod_set: PodSet, start: int) -> Iterator[tuple[Hashable, PodSet]]:
        size = self._placer.size(pod_set) if self._frugal else 0.0
        rank = [order.rank_pod_set(pod_set) for order in self._placer.policy.pod_orders]
        for pod in islice(self._request.pod_sets[pod_set], start, None):
            yield (size, *rank, *pod_order(pod)), pod_set

    def _in_order(self, stages: Iterable[PodSetCounts]) -> Iterator[PodSet]:
        """One item per pod."""
        if self._frugal or self._domains:
            stages = [sum(map(Counter, stages), Counter())]
        for counts in stages:
            for pod_set in sorted(counts, key=self._ease) if len(counts) > 1 else counts:
                yield from repeat(pod_set, counts[pod_set])

    def _ease(self, pod_set: PodSet) -> tuple[int, int, float, str]:
        first, feasible = (
            self._request.pod_sets[pod_set][0],
            self._scorer.count_feasible(pod_set.shape),
        )
        return self._domains.depth(pod_set), feasible, -self._placer.size(pod_set), first.key
