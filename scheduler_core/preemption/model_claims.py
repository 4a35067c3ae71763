"""Keeps `reclaim` from going round in circles between GPU models.

An evicted pod that could run on several models is then counted towards the least contended one,
which changes what every queue deserves of each.
"""

from scheduler_core.objects.amounts import Amounts, only_models
from scheduler_core.preemption.victims import VictimSet
from scheduler_core.session.model_demand import GpuAsks, asks_of_victims
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import QueueInfo


def claim_holds(session: Session, group: Group, needed: Amounts, victims: VictimSet) -> bool:
    """Whether the group would be within its queue's deserved, with its victims waiting."""
    choices, models, queue = session.model_choices, only_models(needed), session.queue_of(group)
    if not choices or not models:
        return True
    asks: list[tuple[QueueInfo, GpuAsks, int]] = [(queue, session.feasibility(group).gpu_asks, -1)]
    changes: list[tuple[QueueInfo, Amounts]] = [(queue, models)]
    for victim in victims:
        loser = victim.candidate.queue
        asks.append((loser, asks_of_victims(victim.pods, choices, loser, whole=victim.whole), 1))
        changes.append((loser, {name: -amount for name, amount in victim.requests.items()}))
    # The victims of earlier plans will wait too.
    for pod in session.state.leaving.values():
        if pod.doomed and pod.shape.model:
            loser = session.queue_of(session.state.groups[pod.group])
            asks.append((loser, asks_of_victims([pod], choices, loser, whole=False), 1))
            changes.append((loser, {pod.shape.model: -pod.shape.requests[pod.shape.model]}))
    deserved = session.divide(session.demand_with(asks, changes))
    shares = session.policy.fair_shares[0]
    return any(
        all(
            each.staying(model) + models[model] <= deserved[each].get(model, 0)
            for model in shares.judged(deserved[each], models)
        )
        for each in queue.lineage[:-1][: shares.levels + 1]
    )
