"""Places a gang in free room, or says which pod is in the way. It changes nothing."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from scheduler_core.framework.request import GangRequest, counts_of, requests_of
from scheduler_core.framework.sub_group_choice import SubGroupChoice
from scheduler_core.objects.amounts import Amounts, exceeds
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.devices.gang import DeviceSource
from scheduler_core.placement.domains import GangDomains, provided_domains
from scheduler_core.placement.filters import NodeFilters
from scheduler_core.placement.model_allowance import ModelAllowance, charged_to_models
from scheduler_core.placement.network_domains import (
    Outlook,
    gang_domains,
    is_within_its_limits,
    quotas_for_like_pods,
    tier_spanned,
    uses_the_network,
)
from scheduler_core.placement.pickers import MinimumPods
from scheduler_core.placement.results import Assignment, NoNode, OverLimit, PlacementResult, Plan
from scheduler_core.placement.scoring import FitError, NodeScorer, Reserved, TightestFit
from scheduler_core.placement.solver import solve
from scheduler_core.placement.statement import Statement
from scheduler_core.state.columns import Mask, Room
from scheduler_core.state.pod_templates import PodSet, pod_set_of

_MOST_CHOICES = 32  # of sub-groups, for one placement


class Placer:
    """Finds nodes in one `Room` for a gang's minimum."""

    def __init__(self, filters: NodeFilters, room: Room, nominees: Collection[Pod] = ()) -> None:
        """`nominees` are other schedulers' pods for which `room` keeps their nominated nodes."""
        self.by_score = NodeScorer(filters, room, filters.policy.fill_scorers)
        self._tightest = NodeScorer(filters, room, [TightestFit()])
        self._filters = filters
        self._room = room
        self._nominees = nominees

    def place_gang(
        self,
        request: GangRequest,
        allowance: Amounts,
        reserved: Reserved,
        within: Mask | None = None,
    ) -> PlacementResult:
        """A plan that takes no more than `allowance` in all, and leaves `reserved` alone.

        The request must have the pods. If they are all alike, a refusal proves that no plan exists.
        `within` is the one domain to use, in place of those that a plugin provides.
        """
        place = self._place_on_models if request.models else self._place_sub_groups
        if not self._nominees:
            return place(request, allowance, reserved, within)
        with Statement(self._room) as statement:
            self._evict_outranked(statement, (pod_set.shape for pod_set in request.pod_sets))
            return place(request, allowance, reserved, within)

    def still_fits(self, assignments: Sequence[Assignment]) -> bool:
        """Whether each pod in turn fits the very node that it is given."""
        with Statement(self._room) as statement:
            self._evict_outranked(statement, (pod.shape for pod, _ in assignments))
            for pod, row in assignments:
                if not self.by_score.fits(pod.shape, row):
                    return False
                statement.place(pod, row)
        return True

    def is_within_a_domain(self, request: GangRequest, assignments: Sequence[Assignment]) -> bool:
        """Whether the request's topology, and every plugin's domains, allow these nodes."""
        masks = provided_domains(request, self._filters, self._room)
        rows = [row for _, row in assignments]
        if not any(mask is None or mask[rows].all() for mask in masks):
            return False
        return is_within_its_limits(request, self._filters.columns, assignments)

    def examine(self, failure: NoNode) -> FitError:
        """Why the pod found no node, with the nodes as they stood at that point."""
        with Statement(self._room) as statement:
            self._evict_outranked(statement, [failure.pod.shape])
            for pod, row in failure.after:
                statement.place(pod, row)
            return self.by_score.examine(failure.pod.shape, failure.within)

    def _place_on_models(
        self, request: GangRequest, allowance: Amounts, reserved: Reserved, within: Mask | None
    ) -> PlacementResult:
        """The plan of the first choice of models that has one, or the failure that came closest.

        For a gang with a topology, a later choice wins if its plan is in a lower tier.
        """
        columns = self._filters.columns
        failures: list[PlacementResult] = []
        plans: list[Plan] = []
        for choice in request.models:
            kept = request.on_models(choice)
            mixes = bool(kept.gpu_pod_sets)
            result = self._place_sub_groups(kept, allowance, reserved, within, mixes=mixes)
            if not isinstance(result, Plan):
                failures.append(result)
                continue
            plans.append(charged_to_models(result, columns) if mixes else result)
            if request.minimum.pods == 1 or not uses_the_network(request, columns):
                return plans[0]
        if plans:
            return min(plans, key=lambda plan: tier_spanned(plan.assignments, columns))
        return max(failures, key=lambda each: len(each.after) if isinstance(each, NoNode) else -1)

    def _place_sub_groups(
        self,
        request: GangRequest,
        allowance: Amounts,
        reserved: Reserved,
        within: Mask | None,
        *,
        mixes: bool = False,
    ) -> PlacementResult:
        """The plan of the first choice of whole sub-groups that has one, or the first failure."""
        if not request.sub_groups:
            return self._place_gang(request, allowance, reserved, within, mixes=mixes)
        failures: list[PlacementResult] = []
        choice = SubGroupChoice(request)
        while choice.is_complete and len(failures) < _MOST_CHOICES:
            chosen = request.cut_to(choice.counts)
            result = self._place_gang(chosen, allowance, reserved, within, mixes=mixes)
            if isinstance(result, Plan):
                return result
            failures.append(result)
            if isinstance(result, NoNode):
                failed = pod_set_of(result.pod)
                choice = choice.without(failed, counts_of(pod for pod, _ in result.after)[failed])
            else:
                choice = choice.without(None, 0)
        return failures[0] if failures else OverLimit({})

    def _place_gang(
        self,
        request: GangRequest,
        allowance: Amounts,
        reserved: Reserved,
        within: Mask | None,
        *,
        mixes: bool = False,
    ) -> PlacementResult:
        """`mixes` says that some of its pods have GPUs of whichever model their node has."""
        pod_set, filters, room = request.plain_pod_set, self._filters, self._room
        if pod_set and within is None and not (mixes or filters.policy.domain_providers):
            in_domains = bool(request.units) and uses_the_network(request, filters.columns)
            if in_domains or not self.by_score.scores_domains:
                return self._place_like_pods(request, pod_set, allowance, reserved, in_domains)
        domains = gang_domains(request, filters, room, Outlook([room.free], reserved), within)
        choosers = [_FreeRoom(request, allowance, reserved, self.by_score, smallest=False)]
        if len(request.pod_sets) > 1:
            # Scores that spread pods can use up the gaps that a mixed gang needs. So a second try
            # takes the smallest pods that meet the minimum, and packs them tightly.
            choosers.append(_FreeRoom(request, allowance, reserved, self._tightest, smallest=True))
        if request.has_devices and request.minimum.pods > 1:
            # The devices that suit one pod best may be those that the next one needs.
            choosers.append(
                _FreeRoom(
                    request, allowance, reserved, self.by_score, smallest=False, is_frugal=True
                )
            )
        results = solve(domains, choosers)
        best = next(results)
        if isinstance(best, OverLimit) and not (request.has_alternatives or request.has_devices):
            return best  # as it would be in every domain
        while not isinstance(best, Plan) and (result := next(results, None)):
            if isinstance(result, Plan) or _came_closer(result, best):
                best = result
        return best

    def _place_like_pods(
        self,
        request: GangRequest,
        pod_set: PodSet,
        allowance: Amounts,
        reserved: Reserved,
        in_domains: bool,
    ) -> PlacementResult:
        """What `solve` would find, in one step."""
        pods, number = request.pod_sets[pod_set], request.minimum.pods
        if allowance:
            needed = requests_of({pod_set: number})
            if exceeds(needed, allowance):
                return OverLimit(needed)
        within = None
        if in_domains:
            within, quotas = quotas_for_like_pods(request, self._filters, self._room, reserved)
            rows: list[int] = []
            for mask, most in quotas:
                if here := min(most, number - len(rows)):
                    rows += self.by_score.best_rows(pod_set.shape, here, reserved, mask)
        else:
            rows = self.by_score.best_rows(pod_set.shape, number, reserved)
        assignments = list(map(Assignment, pods, rows))
        if len(assignments) < number:
            return NoNode(pods[len(assignments)], tuple(assignments), within)
        return Plan(assignments)

    def _evict_outranked(self, statement: Statement, shapes: Iterable[Shape]) -> None:
        """Free the room of other schedulers' nominees of lower priority, as kube-scheduler does."""
        priority = min((shape.constraints.priority for shape in shapes), default=0)
        rows = self._filters.columns.rows
        for pod in self._nominees:
            if pod.shape.constraints.priority < priority and pod.nominated in rows:
                statement.evict(pod, rows[pod.nominated])


def _came_closer(result: PlacementResult, best: PlacementResult) -> bool:
    """Whether a failure in another domain had placed more pods."""
    if isinstance(result, NoNode) and isinstance(best, NoNode):
        return result.within is not best.within and len(result.after) > len(best.after)
    return False


@dataclass
class _FreeRoom:
    """The `NodeChooser` that takes the best-scoring node that has the room now."""

    request: GangRequest
    allowance: Amounts
    reserved: Reserved
    scorer: NodeScorer
    smallest: bool
    is_frugal: bool = False  # with devices
    _models: ModelAllowance = field(init=False)

    @property
    def room(self) -> Room:
        return self.scorer.room

    @property
    def devices(self) -> DeviceSource:
        like_pods = self.request.minimum.pods if len(self.request.pod_sets) == 1 else 0
        source = self.scorer.device_source(self.reserved, self.allowance)
        return source._replace(is_frugal=self.is_frugal, like_pods=like_pods)

    def begin(self, statement: Statement, domains: GangDomains) -> MinimumPods:
        self._models = ModelAllowance(self.scorer.filters.columns, self.allowance)
        return MinimumPods(
            self.request, self.allowance, self.scorer, domains, smallest=self.smallest
        )

    def choose(self, pod_set: PodSet, mask: Mask | None) -> int | None:
        shape = pod_set.shape
        if shape.wants_devices:  # what it is charged is known only once it has them
            return self.scorer.best_row(shape, self.reserved, mask)
        row = self.scorer.best_row(shape, self.reserved, self._models.narrow(shape, mask))
        if row is not None:
            self._models.take(shape, row)
        return row

    def finish(self, result: PlacementResult, assignments: Sequence[Assignment]) -> PlacementResult:
        return result
