"""Divides each GPU model by itself, within the queues' bounds on their GPUs in total.

A capability of `nvidia.com/gpu` is a most for the sum over the models, and a guarantee is a least.
The models are first divided without those. A queue that ends up outside one has its bounds in each
model narrowed to meet it, and then they are divided again, so that others get what it leaves.
"""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction

from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.quantity import GPU
from scheduler_core.plugins.water_filling import Bounds, fill
from scheduler_core.state.limits import Limits
from scheduler_core.state.queues import QueueInfo

Shares = dict[str, int | Fraction]
ByModel = dict[str, Bounds]  # the least contended model first


def divide_models(
    limits: Limits,
    bounds: Mapping[str, Mapping[QueueInfo, Mapping[QueueInfo, Bounds]]],
    allocated: Mapping[QueueInfo, Amounts],
    weight: Callable[[QueueInfo, str], int],
    deserved: dict[QueueInfo, Shares],
) -> None:
    """Add each queue's shares, and their sum, to `deserved`, which has the root's.

    `bounds` are by model, the least contended first, then by parent and by child.
    """
    by_queue: dict[QueueInfo, ByModel] = {}
    most_in_all: dict[QueueInfo, int] = {}
    for queue in reversed(limits.tree[1:]):
        own = {m: by_parent.get(queue.lineage[1], {}).get(queue) for m, by_parent in bounds.items()}
        if any(own.values()) or GPU in limits.guarantee[queue]:
            by_queue[queue] = {m: b or Bounds(weight(queue, m), 0, 0) for m, b in own.items()}
            most_in_all[queue] = _most_in_all(limits, queue, by_queue[queue], most_in_all)
    for parent in limits.tree:
        if children := {each: by_queue[each] for each in parent.children if each in by_queue}:
            pools = {model: deserved[parent].get(model, 0) for model in bounds}
            for child, shares in _divide(limits, pools, children, most_in_all, allocated).items():
                shares[GPU] = sum(shares.values())
                deserved[child].update({name: a for name, a in shares.items() if a})


def _most_in_all(
    limits: Limits, queue: QueueInfo, bounds: ByModel, known: Mapping[QueueInfo, int]
) -> int:
    most = sum(each.most for each in bounds.values())
    if queue.children:
        most = min(most, sum(known.get(child, 0) for child in queue.children))
    if GPU in queue.borrowed_resources:
        most = 0
    least = max(limits.guarantee[queue].get(GPU, 0), sum(each.least for each in bounds.values()))
    return max(min(most, limits.capability[queue].get(GPU, most)), least)


def _divide(
    limits: Limits,
    pools: Shares,
    children: dict[QueueInfo, ByModel],
    most_in_all: Mapping[QueueInfo, int],
    allocated: Mapping[QueueInfo, Amounts],
) -> dict[QueueInfo, Shares]:
    raised: set[QueueInfo] = set()
    while True:
        shares: dict[QueueInfo, Shares] = {child: {} for child in children}
        for model, pool in pools.items():
            filled = fill([bounds[model] for bounds in children.values()], pool)
            for child, share in zip(children, filled, strict=True):
                shares[child][model] = share
        sums = {child: sum(own.values()) for child, own in shares.items()}
        over = [child for child in children if sums[child] > most_in_all[child]]
        under = [
            c for c in children if sums[c] < limits.guarantee[c].get(GPU, 0) and c not in raised
        ]
        # Each queue is cut once and raised once at most, so this ends.
        for child in over:
            _cut(children[child], shares[child], most_in_all[child], allocated.get(child, {}))
        for child in () if over else under:
            others = [bounds for each, bounds in children.items() if each is not child]
            room = {
                model: math.floor(pool) - sum(bounds[model].least for bounds in others)
                for model, pool in pools.items()
            }
            _raise(limits, child, children[child], shares[child], room)
            raised.add(child)
        if not over and not under:
            return shares


def _cut(bounds: ByModel, shares: Shares, most: int, allocated: Amounts) -> None:
    """Lower the bounds until they add up to `most`.

    What the queue has not been allocated goes first, and the most contended model's before others.
    """
    kept = {model: math.ceil(share) for model, share in shares.items()}
    for floors in (allocated, dict[str, int]()):
        for model in reversed(bounds):
            floor = max(bounds[model].least, floors.get(model, 0))
            kept[model] -= max(min(sum(kept.values()) - most, kept[model] - floor), 0)
    for model, amount in kept.items():
        bounds[model] = bounds[model]._replace(most=amount)


def _raise(
    limits: Limits, queue: QueueInfo, bounds: ByModel, shares: Shares, room: Amounts
) -> None:
    """Raise the bounds until they add up to the queue's guarantee.

    It gets more of the models that it asks for first, and the least contended before others.
    """
    guarantee, capability = limits.guarantee[queue][GPU], limits.capability[queue]
    kept = {m: max(min(math.floor(shares[m]), room[m]), each.least) for m, each in bounds.items()}
    for is_asked_for in (True, False):
        for model, each in bounds.items():
            most = each.most if is_asked_for else capability.get(model, guarantee)
            missing = guarantee - sum(kept.values())
            kept[model] += max(min(missing, min(most, room[model]) - kept[model]), 0)
    for model, amount in kept.items():
        bounds[model] = bounds[model]._replace(least=amount, most=max(amount, bounds[model].most))
