"""What is true of a waiting group whatever else runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from scheduler_core.framework.request import GangRequest, requests_of
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.quantity import GPU
from scheduler_core.session.cache import Feasibility
from scheduler_core.session.model_demand import GpuAsks, asks_of_waiting
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import PodSet

if TYPE_CHECKING:
    from scheduler_core.session.session import Session


def feasibility_of(session: "Session", group: Group, request: GangRequest) -> Feasibility:
    """`request` has the pods that the group is expected to start with."""
    queue, has_the_pods = session.queue_of(group), request.has_the_pods
    counts = session.nodes.when_empty(request) if has_the_pods else None
    needed = requests_of(counts or {})
    fits = counts is not None or not has_the_pods
    is_allowed = session.is_valid(group) and not session.oversize(group)
    charges: Sequence[Amounts] = [needed]
    gpu_asks: GpuAsks = {}
    if choices := session.model_choices:
        options = choices.options(group, queue, request) if GPU in needed else ()
        if GPU in needed:
            # With no option, it is the capabilities of the models that it fits that are too small.
            is_allowed = is_allowed and bool(options)
            charges = [each.needed for each in options or choices.options(group, None, request)]
        figures = session.state.queues.entries[group].figures
        gpu_asks = asks_of_waiting(group, figures, counts, options, choices, queue)
    smallest = on_a_node = _smallest([pod_set.shape.requests for pod_set in request.pod_sets])
    if request.has_devices:
        on_a_node = _smallest([pod_set.shape.own for pod_set in request.pod_sets])
    pods, least = request.minimum.pods, charges
    if request.has_alternatives:
        least = [{name: amount * pods for name, amount in smallest.items()}]
    return Feasibility(
        possible=fits and is_allowed,
        counts=counts,
        needed=needed,
        smallest=smallest,
        smallest_on_a_node=on_a_node,
        pods=pods,
        needs_more_nodes=not fits
        and is_allowed
        and not has_a_bad_limit(session, request)
        and all(map(_can_be_judged, request.pod_sets)),
        fewest_nodes=session.nodes.fewest_nodes(counts) if counts else 0,
        charges=charges,
        least=least,
        gpu_asks=gpu_asks,
    )


def _smallest(requests: Sequence[Amounts]) -> Amounts:
    smallest, *others = requests or [{}]
    for other in others:
        smallest = {name: min(a, other[name]) for name, a in smallest.items() if name in other}
    return smallest


def has_a_bad_limit(session: "Session", request: GangRequest) -> bool:
    """Whether one of its hard limits could not be met whatever nodes were added."""
    network, sources = session.nodes.columns.network, session.state.nodes.network
    for each in request.units.topologies if request.units else ():
        labels = {key for keys in sources.hierarchies for key in keys}
        may_come = each.tier_name in labels if each.tier_name else bool(labels and each.tier)
        if each.is_hard and not may_come:
            limit = network.limit_of(each)
            if limit is None or limit < network.tiers.min():
                return True
    return False


def _can_be_judged(pod_set: PodSet) -> bool:
    """Whether it is the nodes, and not something about the pods, that they could fail to fit."""
    constraints = pod_set.shape.constraints
    obstacle = constraints.volumes.obstacle or constraints.devices.obstacle
    return not (constraints.problem or constraints.all_unsupported or obstacle)
