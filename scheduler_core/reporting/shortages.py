"""A limit that is in the way, worded with its arithmetic."""

from fractions import Fraction
from itertools import pairwise

from msgspec.structs import replace

from scheduler_core.objects.quantity import to_number
from scheduler_core.objects.units import figure, say
from scheduler_core.reporting.quotas import over_quota
from scheduler_core.reporting.report import Cause, Code, Sums, Verdict
from scheduler_core.state.limits import Bound, Limits, Shortage

_ADVICE = {
    Bound.CAPABILITY: "Ask for less, or have the capability raised.",
    Bound.GUARANTEES: "Ask for less, or have those guarantees lowered.",
    Bound.QUOTA: "Ask for less, or have the quota raised.",
    Bound.CLUSTER: "Ask for less, or have nodes added.",
}


def over_limit(limits: Limits, shortage: Shortage, *, more: bool = False) -> Cause:
    """`more` says that the group runs already, and that this is about one pod more."""
    if shortage.bound in (Bound.OWNER, Bound.BUDGET):
        return over_quota(shortage, more=more)
    name, queue = shortage.resource, shortage.queue.name
    limit, sums = say(name, shortage.limit), _arithmetic(shortage)
    code, detail = Code.QUEUE_CEILING, f"It may hold {limit}: {sums}"
    in_the_way: tuple[str, ...] = (queue,)
    match shortage.bound:
        case Bound.CAPABILITY:
            code, detail = Code.QUEUE_CAPABILITY, f"It has {sums}"
            why = f"Queue {queue} may hold {limit}, its capability."
        case Bound.OVERCOMMIT:
            code, detail, in_the_way = Code.OVERCOMMIT, f"That budget is {limit}: {sums}", ()
            # Without the figure, which moves with every node, and would be written to every group.
            why = "That is more than is left of the cluster's overcommit budget."
        case Bound.GUARANTEES:
            in_the_way = _guaranteed_besides(limits, shortage)
            why = f"Queue {queue} must leave other queues' guarantees free."
        case Bound.QUOTA:
            code, detail, in_the_way = Code.RESOURCE_QUOTA, f"It allows {limit}: {sums}", ()
            why = f"That is more than is left of the ResourceQuota {shortage.quota}."
        case Bound.CLUSTER:
            why = f"With that, queue {queue} would hold and reserve more than the cluster has."
    parts = shortage.limit, shortage.allocated, shortage.inqueue, shortage.elastic
    most, allocated, inqueue, elastic = (to_number(name, amount) for amount in parts)
    whose = shortage.queue.name if shortage.bound is Bound.GUARANTEES else ""
    return Cause(
        code,
        f"{'Its next pod needs' if more else 'Needs'} {say(name, shortage.needed)}. {why}",
        detail,
        name,
        to_number(name, shortage.needed),
        to_number(name, shortage.available),
        in_the_way,
        more_nodes_would_help=shortage.bound not in (Bound.CAPABILITY, Bound.QUOTA),
        bound=shortage.bound,
        sums=Sums(most, allocated, inqueue, elastic, whose),
    )


def too_large(limits: Limits, shortage: Shortage) -> Cause:
    """The group would be over the limit even with the queue to itself."""
    cause = replace(over_limit(limits, shortage), unusual=Verdict.CHANGE, sums=None)
    advice = _ADVICE[shortage.bound]
    if shortage.bound is Bound.CAPABILITY:
        return replace(cause, detail=advice)
    detail = f"It could have {say(shortage.resource, shortage.limit)} at most. {advice}"
    if shortage.bound in (Bound.GUARANTEES, Bound.QUOTA):
        return replace(cause, detail=detail)
    summary = f"Needs {say(shortage.resource, shortage.needed)}, more than the cluster has to give."
    return replace(cause, code=Code.NEVER_FITS, summary=summary, detail=detail, in_the_way=())


def _arithmetic(shortage: Shortage) -> str:
    def number(amount: int | Fraction) -> str:
        return figure(shortage.resource, to_number(shortage.resource, amount))

    taken = "used" if shortage.bound in (Bound.OVERCOMMIT, Bound.QUOTA) else "allocated"
    parts = [f"{number(shortage.allocated)} {taken}"]
    if shortage.elastic:
        parts[0] += f" (of which {number(shortage.elastic)} elastic, not counted)"
    if shortage.inqueue:
        parts.append(f"{number(shortage.inqueue)} inqueue")
    return f"{', '.join(parts)}, {number(shortage.available)} left."


def _guaranteed_besides(limits: Limits, shortage: Shortage) -> tuple[str, ...]:
    return tuple(
        sibling.name
        for child, parent in pairwise(shortage.queue.lineage)
        for sibling in parent.children
        if sibling is not child and shortage.resource in limits.guarantee[sibling]
    )
