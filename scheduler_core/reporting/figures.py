"""The cluster's and the queues' figures, from the numbers that the session decided with."""

from fractions import Fraction

from scheduler_core.framework.hooks import share_of
from scheduler_core.objects.amounts import (
    Amounts,
    Numbers,
    beyond,
    to_numbers,
    without_models,
    without_pods,
)
from scheduler_core.objects.quantity import GPU, PODS, is_gpu_model, to_number
from scheduler_core.plugins.overcommit import Overcommit
from scheduler_core.plugins.proportion import weight_kept
from scheduler_core.reporting.backlog import Backlog, Waiting, waiting_by_queue
from scheduler_core.reporting.report import Budget, QueueFigures, QueueReport, Steps, Totals
from scheduler_core.session.session import Session
from scheduler_core.state.columns import total_of
from scheduler_core.state.queues import QueueInfo

_MOST_UNKNOWN_RESOURCES = 16


def shown(amounts: Amounts) -> Numbers:
    """Pod slots are left out, since nothing is shared or budgeted by them."""
    return to_numbers(without_pods(amounts))


def cluster_totals(session: Session) -> Totals:
    """What the cluster has, and how much of it is allocated."""
    limits, columns = session.limits, session.nodes.columns
    allocated = limits.root.totals.allocated
    return Totals(
        allocatable=shown(limits.allocatable),
        unusable=shown(beyond(total_of(columns.allocatable, ~columns.usable), {})),
        total=shown(limits.total),
        allocated=shown(allocated),
        other_schedulers=shown(session.state.nodes.used_by_others.on_usable),
        free=shown(beyond(limits.allocatable, limits.used)),
    )


def overcommit_budget(session: Session) -> Budget:
    """The overcommit budget, and what counts against it."""
    limits = session.limits
    used, inqueue = shown(without_models(limits.used)), shown(limits.root.totals.inqueue)
    for test in session.policy.admission_tests:
        if isinstance(test, Overcommit):
            budget = {
                name: test.factor * amount
                for name, amount in without_models(limits.allocatable).items()
            }
            return Budget(float(test.factor), to_numbers(budget), used, inqueue)
    return Budget(None, {}, used, inqueue)


def queue_reports(session: Session, backlog: Backlog | None = None) -> dict[str, QueueReport]:
    """Each queue's figures, by name. Without a `backlog` they count no causes."""
    waiting = backlog.by_queue if backlog else waiting_by_queue(session, {})
    weights = {a: sum(child.spec.weight for child in a.children) for a in session.limits.tree}
    return {
        name: QueueReport(
            queue.spec, _figures(session, queue, weights, waiting[queue]), queue.problem
        )
        for name, queue in session.state.queues.by_name.items()
        if queue.exists
    }


def _figures(
    session: Session, queue: QueueInfo, weights: dict[QueueInfo, int], waiting: Waiting
) -> QueueFigures:
    limits = session.limits
    capability = limits.capability.get(queue, queue.spec.capability)
    show = to_numbers if PODS in capability else shown
    totals, demand = queue.totals, session.demand
    parts = (
        totals.allocated,
        {**totals.inqueue, **demand.inqueue.get(queue, {})},
        beyond(totals.pending, demand.stopped.get(queue, {})) | demand.pending.get(queue, {}),
        totals.elastic,
    )
    allocated, inqueue, pending, elastic = (show(_known(session, part)) for part in parts)
    in_tree = queue in limits.guarantee
    names = limits.total if in_tree else ()
    divided = in_tree and queue is not limits.root and bool(session.deserved)
    return QueueFigures(
        deserved=to_numbers(session.deserved.get(queue, {})),
        allocated=allocated,
        inqueue=inqueue,
        pending=pending,
        capability=to_numbers(capability),
        guarantee=to_numbers(limits.guarantee[queue]) if in_tree and queue.lineage[1:] else {},
        ceiling=to_numbers({name: limits.ceiling(queue, name)[0] for name in names}),
        elastic=elastic,
        pod_groups={phase.value: n for phase, n in sorted(queue.phases.items()) if n},
        steps={name: _steps(session, queue, name, weights) for name in names if divided},
        share=share_of(queue.totals.allocated, session.deserved.get(queue, {})),
        waiting=waiting.by_cause,
        waiting_since=waiting.since,
    )


def _known(session: Session, amounts: Amounts) -> Amounts:
    """With only a few of the resources that no node has, since groups can make up any number."""
    unknown = sorted(amounts.keys() - session.nodes.columns.allocatable.keys())
    left_out = set(unknown[_MOST_UNKNOWN_RESOURCES:])
    return {name: a for name, a in amounts.items() if name not in left_out} if left_out else amounts


def _steps(session: Session, queue: QueueInfo, name: str, weights: dict[QueueInfo, int]) -> Steps:
    parent = queue.lineage[1]
    pool = session.deserved[parent].get(name, 0)
    deserved = session.deserved[queue].get(name, 0)
    guarantee = session.limits.guarantee[queue].get(name, 0)
    demand = session.demand.of(queue, name)
    shares_by = session.policy.fair_shares[0].share_field
    if not session.deserved_for(queue, [name]):
        settled_by = "unnamed"
    elif any(name in each.borrowed_resources for each in queue.lineage):
        settled_by = "budget"
    elif name == GPU and any(map(is_gpu_model, session.deserved[queue])):
        settled_by = "models"
    elif is_gpu_model(name) and deserved != demand and _is_at_a_bound(session, queue):
        settled_by = "total"
    elif guarantee and deserved == guarantee:
        settled_by = "guarantee"
    elif shares_by != "deserved" and deserved == demand:
        settled_by = "demand"
    elif deserved == session.limits.capability[queue].get(name):
        settled_by = "capability"
    elif shares_by == "deserved":
        settled_by = "spec" if name in queue.spec.deserved else "children"
    else:
        settled_by = shares_by or "drf"
    by_weight = Fraction(pool * queue.spec.weight, weights[parent])
    assured = session.assured[queue]
    return Steps(
        pool=to_number(name, pool),
        by_weight=to_number(name, by_weight),
        guarantee=to_number(name, guarantee),
        demand=to_number(name, demand),
        deserved=to_number(name, deserved),
        settled_by=settled_by,
        assured=None if settled_by == "unnamed" else to_number(name, assured.get(name, 0)),
        weight=queue.spec.weight,
        weights=weights[parent] if shares_by == "weight" else 0,
        **_lately(session, queue, name),
    )


def _is_at_a_bound(session: Session, queue: QueueInfo) -> bool:
    """Whether a limit on its GPUs in total has settled what it deserves of the models."""
    if session.policy.fair_shares[0].share_field != "weight":
        return False
    bounds = session.limits.capability[queue].get(GPU), session.limits.guarantee[queue].get(GPU)
    return session.deserved[queue].get(GPU, 0) in bounds or GPU in queue.borrowed_resources


def _lately(session: Session, queue: QueueInfo, name: str) -> dict[str, float]:
    """Rounded, or every report would change every queue."""
    if not session.usage_ratios:
        return {}
    held = queue.recent_usage(session.now, session.policy.half_life).get(name, 0)
    share = session.usage_ratios[queue].get(name, 0)
    figures = {"held_lately": to_number(name, Fraction(held)), "share_lately": share}
    if session.policy.fair_shares[0].share_field == "weight":
        figures["weight_kept"] = weight_kept(share)
    return {step: float(f"{number:.3g}") for step, number in figures.items()}
