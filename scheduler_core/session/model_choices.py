"""Which GPU models a gang may run on.

The pods of a role that are in the minimum share one model, since a training run moves at the pace
of its slowest. They mix only if no single model could ever hold them under the queue's
capabilities.
"""

from collections.abc import Hashable, Iterator, Mapping
from itertools import islice, product
from typing import NamedTuple

from scheduler_core.framework.request import (
    GangRequest,
    ModelChoice,
    PodSetCounts,
    counts_of,
    pod_set_on,
    requests_of,
)
from scheduler_core.objects.amounts import Amounts, exceeds, only_models
from scheduler_core.objects.quantity import GPU
from scheduler_core.placement.node_view import NodeView
from scheduler_core.placement.results import Plan
from scheduler_core.placement.soonest_free import Option
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Limits
from scheduler_core.state.queues import QueueInfo

MIXED: ModelChoice = ()
_MOST_CHOICES = 64
_REQUESTS_KEPT = 50_000


class ModelOption(NamedTuple):
    """A choice of models under which a gang could start on empty nodes."""

    choice: ModelChoice
    counts: PodSetCounts  # the pods that it would start with, kept to those models
    needed: Amounts  # by those. Pods that mix count in no model


class ModelChoices:
    """Works out gangs' options. They hold until a node or a queue changes."""

    def __init__(self, nodes: NodeView, limits: Limits) -> None:
        self.usable = only_models(nodes.columns.usable_total)
        self._nodes = nodes
        self._capabilities = {q: only_models(limits.capability[q]) for q in limits.tree}
        self._known: dict[Hashable, tuple[ModelOption, ...]] = {}

    def options(
        self, group: Group, queue: QueueInfo | None, request: GangRequest
    ) -> tuple[ModelOption, ...]:
        """The request's options under the queue's capabilities, or with None under none."""
        capability = self.capability(queue) if queue else {}
        running_on = _running_on(group)
        key = request.signature(), tuple(capability.items()), tuple(running_on.items())
        if (options := self._known.get(key)) is None:
            if len(self._known) > _REQUESTS_KEPT:
                self._known.clear()
            options = self._known[key] = tuple(self._find(request, capability, running_on))
        return options

    def capability(self, queue: QueueInfo) -> Amounts:
        """The queue's capability in each model that has one."""
        return self._capabilities.get(queue, {})

    def able_to_hold(self, counts: PodSetCounts, capability: Amounts, held: int = 0) -> list[str]:
        """The models that have the slots for these pods, and the GPUs for `held` more."""
        slots, total = self._nodes.empty_slots_by_model, self.usable
        gpus = requests_of(counts)[GPU] + held
        return [
            model
            for model in slots(next(iter(counts)).shape)
            if gpus <= min(total[model], capability.get(model, gpus))
            and all(slots(each.shape).get(model, 0) >= n for each, n in counts.items())
        ]

    def spelt_out(
        self, request: GangRequest, option: ModelOption, allowance: Amounts
    ) -> Option | None:
        """The option with a model for every pod. Those that mix stay within `allowance`."""
        kept = request.on_models(option.choice)
        if not kept.gpu_pod_sets:
            return kept, option.counts
        counts = self._on_empty_nodes(request, option.choice, allowance)
        return (request.split_as(counts), counts) if counts else None

    def _find(
        self, request: GangRequest, capability: Amounts, running_on: Mapping[str, tuple[str, int]]
    ) -> list[ModelOption]:
        counts = self._nodes.when_empty(request) if request.has_the_pods else None
        if counts is None:
            return []
        options = []
        for choice in islice(self._choices(request, counts, capability, running_on), _MOST_CHOICES):
            found = counts
            if request.has_alternatives:
                found = self._on_empty_nodes(request, choice, capability) or {}
            option = _option(choice, found)
            if found and not exceeds(option.needed, capability):
                options.append(option)
        # Counting slots proves a fit only for like pods. For others, one option must be shown to
        # fit before mixing is ruled out. The rest would only fail their tries.
        while options and not self._is_proved(request, options[0], capability):
            del options[0]
        if not options and self._on_empty_nodes(request, MIXED, capability):
            return [_option(MIXED, counts)]
        return options

    def _choices(
        self,
        request: GangRequest,
        counts: PodSetCounts,
        capability: Amounts,
        running_on: Mapping[str, tuple[str, int]],
    ) -> Iterator[ModelChoice]:
        by_role: dict[str, list[str]] = {}
        pod_sets = request.gpu_pod_sets
        for role in sorted({each.role for each in pod_sets}):
            own = {each: counts.get(each, 0) for each in pod_sets if each.role == role}
            # Where other pods could take their place, one of them is enough to consider a model.
            is_open = request.has_alternatives or not all(own.values())
            parts = [{each: 1} for each in own] if is_open else [own]
            model, held = running_on.get(role, ("", 0))
            if any(model in self.able_to_hold(part, capability, held) for part in parts):
                by_role[role] = [model]
            elif models := {m for part in parts for m in self.able_to_hold(part, capability)}:
                by_role[role] = sorted(models)
        everywhere = sorted({model for models in by_role.values() for model in models})
        for model in everywhere:
            if request.minimum.pods == 1 or all(model in each for each in by_role.values()):
                yield tuple((role, model) for role in by_role)
        if request.minimum.pods > 1:
            for chosen in product(*by_role.values()):
                if len(set(chosen)) > 1:
                    yield tuple(zip(by_role, chosen, strict=True))

    def _is_proved(self, request: GangRequest, option: ModelOption, capability: Amounts) -> bool:
        if request.has_alternatives or self._nodes.counts_slots_exactly(request):
            return True
        return self._on_empty_nodes(request, option.choice, capability) is not None

    def _on_empty_nodes(
        self, request: GangRequest, choice: ModelChoice, allowance: Amounts
    ) -> PodSetCounts | None:
        placer = self._nodes.placer_when_empty
        result = placer.place_gang(request._replace(models=(choice,)), allowance, {})
        return counts_of(pod for pod, _ in result.assignments) if isinstance(result, Plan) else None


def _option(choice: ModelChoice, counts: PodSetCounts) -> ModelOption:
    models, kept = dict(choice), PodSetCounts()
    for pod_set, number in counts.items():
        each = pod_set_on(pod_set, models.get(pod_set.role, ""))
        kept[each] = kept.get(each, 0) + number
    return ModelOption(choice, kept, requests_of(kept))


def _running_on(group: Group) -> dict[str, tuple[str, int]]:
    """For a gang that lacks part of its minimum: each role's one model, and its GPUs there."""
    if not group.gpus_by_role or not group.below_minimum or group.restarting:
        return {}
    by_role = group.gpus_by_role.items()
    return {role: next(iter(gpus.items())) for role, gpus in by_role if len(gpus) == 1}
