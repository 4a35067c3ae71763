"""Seeded histories with GPU models, owners and budgets. The checks read the cluster's objects."""

import random
from collections import Counter

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU, is_gpu_model
from scheduler_core.objects.quotas import OWNER_LABEL
from tests.support import builders as b
from tests.support.eviction import SlowToGo
from tests.support.gpu_models import ON_H100, ON_L4, by_model, two_models
from tests.support.histories import HistoryWithQuotas
from tests.support.invariants import records
from tests.support.properties import exercised


def placed(world):
    """Each pod that takes room, with its queue and its GPUs in total and by model."""
    models = {n.key: n.labels.get("model", "other") for n in records(world.cluster, Kind.NODE)}
    for pod in records(world.cluster, Kind.POD):
        if pod.takes_room and (gpus := pod.shape.requests.get(GPU)):
            yield pod, pod.admitted_in, {GPU: gpus, f"gpu-model/{models[pod.node]}": gpus}


@exercised(at_least=5)
def test_no_limit_is_passed_and_no_model_is_shared_out_twice(seed):
    history, stopped, begun = HistoryWithQuotas(seed), set(), set()
    for _ in history.decisions():
        yield from no_capability_is_passed_and_no_barred_pod_runs(history.world)
        yield from no_gang_starts_once_its_budget_has_stopped_it(history.world, stopped, begun)
        yield from deserved_by_model_sums_to_no_more_than_that_model(history.world)


def no_capability_is_passed_and_no_barred_pod_runs(world):
    queues, held = {q.key: q for q in records(world.cluster, Kind.QUEUE)}, Counter()
    for pod, queue, gpus in placed(world):
        assert queues[queue].quotas.lists(pod.namespace)
        owner = pod.labels.get(OWNER_LABEL, pod.namespace)
        for name, amount in gpus.items():
            held.update({(queue, None, name): amount, (queue, owner, name): amount})
    for (queue, owner, name), amount in held.items():
        limits = queues[queue].quotas.owner_capability if owner else queues[queue].capability
        if name in limits:
            assert amount <= limits[name]
            yield
        if owner is None:
            assert world.queue(queue).allocated[name] == amount / 1000


def no_gang_starts_once_its_budget_has_stopped_it(world, stopped, begun):
    """`stopped` and `begun` are as of the step before, and are brought up to date."""
    for pod, queue, gpus in placed(world):
        assert pod.group in begun or stopped.isdisjoint((queue, name) for name in gpus)
    begun |= {key for key, group in world.state.groups.items() if group.has_room}
    for name, queue in world.report.queues.items():
        if (budget := queue.spec.quotas.budget) and budget.then == "stop":
            hours = queue.figures.budget.resources
            stopped |= {(name, r) for r, each in hours.items() if each.spent > each.hours}
    yield from stopped


def deserved_by_model_sums_to_no_more_than_that_model(world):
    if world.policy.fair_shares[0].name != "proportion":
        return
    leaves = [world.queue(name) for name in ("a", "b", "c", "default")]
    models = {r: a for r, a in world.report.totals.total.items() if is_gpu_model(r)}
    for model, total in models.items():
        assert sum(each.deserved.get(model, 0) for each in leaves) <= total + 1e-9
        yield
    for each in leaves if models else ():
        in_all = each.deserved.get(GPU, 0)
        assert abs(in_all - sum(each.deserved.get(model, 0) for model in models)) < 1e-9
        assert in_all <= each.capability.get(GPU, in_all)


@exercised(at_least=0.5)
def test_reclaim_between_models_comes_to_rest(seed):
    dice = random.Random(seed)
    queues = [b.queue(name, weight=dice.randint(1, 3)) for name in "abcd"]
    world = SlowToGo(two_models(), queues, conf=by_model("enqueue, allocate, reclaim"))
    for number in range(6):
        pods, rule = dice.randint(1, 8), dice.choice([{}, {}, ON_H100, ON_L4])
        about = {"queue": dice.choice("abcd"), "spec": rule, "gpu": dice.choice([1, 1, 2])}
        world.add(b.gang(f"g{number}", pods, minimum=dice.choice([1, 1, pods]), **about))
        world.come_to_rest()
    evicted = world.live(100 * b.HOUR).evicted  # past every respite and long wait
    assert world.live(1000 * b.HOUR).evicted == evicted
    yield from evicted
