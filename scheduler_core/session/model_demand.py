"""Counts the GPUs that waiting pods ask for towards the models that could serve them.

Demand that only one model can serve is counted first. The rest goes to the least contended models,
and a role's part of a minimum goes to one model whole, since it will run on one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from scheduler_core.framework.request import PodSetCounts, counts_of, requests_of
from scheduler_core.objects.amounts import Amounts, Tally, add, only_models
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.shape import on_model
from scheduler_core.session.model_choices import ModelChoices, ModelOption
from scheduler_core.state.demand import Demand
from scheduler_core.state.groups import Figures, Group
from scheduler_core.state.limits import Limits
from scheduler_core.state.pod_templates import PodSet
from scheduler_core.state.queues import QueueInfo

_BATCHES = 4  # for each model, in which what is left of a kind of demand is handed out


class GpuAsk(NamedTuple):
    """GPUs that must all be of one of these models."""

    models: tuple[str, ...]
    gpus: int
    is_inqueue: bool = False


GpuAsks = dict[GpuAsk, int]  # each with how many times it is asked for


def asks_of_waiting(
    group: Group,
    figures: Figures,
    counts: PodSetCounts | None,
    options: Sequence[ModelOption],
    choices: ModelChoices,
    queue: QueueInfo,
) -> GpuAsks:
    """A waiting group's demand. `counts` are the pods that it would start with."""
    inqueue = max(figures.inqueue.get(GPU, 0) - figures.staged.get(GPU, 0), 0)
    left = figures.inqueue.get(GPU, 0) + figures.pending.get(GPU, 0) - figures.staged.get(GPU, 0)
    capability, asks = choices.capability(queue), Counter[GpuAsk]()
    minimum = _with_gpus(counts or {}) if group.below_minimum else {}
    surplus = {each: len(pods) - minimum.get(each, 0) for each, pods in group.waiting.items()}
    parts = [
        *_by_role(minimum, options, choices, capability),
        *_one_by_one(_with_gpus(surplus), choices, capability),
    ]
    if rest := max(left - sum(ask.gpus * times for ask, times in parts), 0):
        known = sorted({model for ask, _ in parts for model in ask.models})
        parts.append(_unknown_pods(rest, known if parts else None, choices, capability))
    for ask, times in parts:
        times = min(times, max(left, 0) // ask.gpus)
        reserved = min(times, inqueue // ask.gpus)
        left, inqueue = left - times * ask.gpus, inqueue - reserved * ask.gpus
        if ask.models:
            asks[ask._replace(is_inqueue=True)] += reserved
            asks[ask] += times - reserved
    return +asks


def asks_of_victims(
    pods: Iterable[Pod], choices: ModelChoices, queue: QueueInfo, *, whole: bool
) -> GpuAsks:
    """What these placed pods would ask for if they were evicted."""
    counts, capability = Counter[PodSet](), choices.capability(queue)
    for pod_set, number in _with_gpus(counts_of(pods)).items():
        counts[pod_set._replace(shape=on_model(pod_set.shape, ""))] += number
    asks = Counter[GpuAsk]()
    for own in _split_by_role(counts).values():
        if models := whole and choices.able_to_hold(own, capability):
            asks[GpuAsk(tuple(models), requests_of(own)[GPU])] += 1
        else:
            for ask, times in _one_by_one(own, choices, capability):
                asks[ask] += times
    return {ask: times for ask, times in asks.items() if ask.models}


def count_by_model(
    demand: Demand,
    limits: Limits,
    asks: Iterable[tuple[QueueInfo, GpuAsks, int]],
    changes: Iterable[tuple[QueueInfo, Amounts]] = (),
) -> None:
    """Fill in `demand` by model.

    `asks` has each waiting class's queue, its asks and its size. `changes` are added to what the
    queues have allocated.
    """
    total = only_models(limits.total)
    for queue in limits.tree:
        if queue.groups or queue.children:
            demand.allocated[queue] = only_models(queue.totals.allocated)
            demand.inqueue[queue] = only_models(queue.totals.staged)
    for queue, amounts in changes:
        _add_up(demand.allocated, queue, only_models(amounts))
    merged = Counter[tuple[GpuAsk, QueueInfo]]()
    for queue, of_class, members in asks:
        for ask, times in of_class.items():
            if models := tuple(model for model in ask.models if model in total):
                merged[ask._replace(models=models), queue] += times * members
    demand.models = list(total)  # from here on, `demand.of` goes by model
    load = {model: demand.of(limits.root, model) for model in total}
    for ask, queue in sorted(+merged, key=_fewest_models_first):
        counted = _spread(ask, merged[ask, queue], load, total, _room(demand, queue, ask, total))
        _add_up(demand.inqueue if ask.is_inqueue else demand.pending, queue, counted)
        if len(ask.models) > 1:
            demand.preferred.setdefault(queue, []).extend(counted)
    demand.models.sort(key=lambda model: (load[model] / total[model], model))
    for queue, first in demand.preferred.items():
        demand.preferred[queue] = list(dict.fromkeys([*first, *demand.models]))


def _fewest_models_first(entry: tuple[GpuAsk, QueueInfo]) -> tuple[object, ...]:
    ask, queue = entry
    return len(ask.models), -ask.gpus, queue.name, ask.models, not ask.is_inqueue


def _room(demand: Demand, queue: QueueInfo, ask: GpuAsk, total: Amounts) -> dict[str, float]:
    """How much more of each model the queue could ever be given."""
    room: dict[str, float] = {m: total[m] - demand.of(queue, m) for m in ask.models}
    for each in queue.lineage:
        for model in room:
            if model in each.stopped_resources or model in each.borrowed_resources:
                room[model] = 0
            elif (most := each.spec.capability.get(model)) is not None:
                room[model] = min(room[model], most - demand.of(each, model))
    return room


def _spread(ask: GpuAsk, times: int, load: Tally, total: Amounts, room: dict[str, float]) -> Tally:
    """Count the ask so many times, each at the model that it leaves least contended."""
    counted: Tally = {}
    while times:
        has_room = [model for model in ask.models if room[model] >= ask.gpus]
        model = min(has_room or ask.models, key=lambda m: (load[m] + ask.gpus) / total[m])
        batch = times if len(ask.models) == 1 else max(times // (_BATCHES * len(ask.models)), 1)
        if has_room:
            batch = int(min(batch, room[model] / ask.gpus))
        add(counted, {model: batch * ask.gpus})
        load[model] += batch * ask.gpus
        room[model] -= batch * ask.gpus
        times -= batch
    return counted


def _add_up(by_queue: dict[QueueInfo, Tally], queue: QueueInfo, amounts: Amounts) -> None:
    for each in queue.lineage:
        add(by_queue.setdefault(each, {}), amounts)


def _with_gpus(counts: PodSetCounts) -> PodSetCounts:
    return {each: n for each, n in counts.items() if n > 0 and GPU in each.shape.requests}


def _split_by_role(counts: PodSetCounts) -> dict[str, PodSetCounts]:
    by_role: dict[str, PodSetCounts] = {}
    for pod_set, number in counts.items():
        by_role.setdefault(pod_set.role, {})[pod_set] = number
    return by_role


def _by_role(
    minimum: PodSetCounts,
    options: Sequence[ModelOption],
    choices: ModelChoices,
    capability: Amounts,
) -> Iterator[tuple[GpuAsk, int]]:
    for role, own in _split_by_role(minimum).items():
        chosen = {model for option in options for each, model in option.choice if each == role}
        if not options:
            yield GpuAsk((), requests_of(own)[GPU]), 1
        elif models := tuple(m for m in choices.able_to_hold(own, capability) if m in chosen):
            yield GpuAsk(models, requests_of(own)[GPU]), 1
        else:
            yield from _one_by_one(own, choices, capability)


def _one_by_one(
    counts: PodSetCounts, choices: ModelChoices, capability: Amounts
) -> Iterator[tuple[GpuAsk, int]]:
    for pod_set, number in counts.items():
        models = tuple(choices.able_to_hold({pod_set: 1}, capability))
        yield GpuAsk(models, pod_set.shape.requests[GPU]), number


def _unknown_pods(
    gpus: int, like: Sequence[str] | None, choices: ModelChoices, capability: Amounts
) -> tuple[GpuAsk, int]:
    """The part of `minResources` that has no pods yet. They are taken to be `like` the others."""
    total = choices.usable
    sizes = {
        m: min(total[m], capability.get(m, total[m])) for m in (total if like is None else like)
    }
    if whole := tuple(model for model, size in sizes.items() if size >= gpus):
        return GpuAsk(whole, gpus), 1
    return GpuAsk(tuple(model for model, size in sizes.items() if size), 1), gpus
