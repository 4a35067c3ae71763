"""What a request's units need of a network domain."""

from collections import Counter
from collections.abc import Iterable

from scheduler_core.framework.request import GangRequest
from scheduler_core.framework.units import Unit
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.topology import SubGroup
from scheduler_core.placement.domain_order import Need, Pods
from scheduler_core.state.columns import Columns
from scheduler_core.state.pod_templates import PodSet


def need_of_group(request: GangRequest, columns: Columns) -> Need:
    """That of the whole request. It must have `units`."""
    assert request.units
    to_come, units = dict(request.units.to_come), dict(request.sub_groups)
    in_all = sum(map(len, request.pod_sets.values()))
    by_shape = {}
    for shape, pod_sets in _by_shape(request, request.pod_sets, columns).items():
        offered = sum(len(request.pod_sets[each]) for each in pod_sets)
        wanted = sum(to_come.get(role, 0) for role in {each.role for each in pod_sets})
        least = max(request.minimum.pods - (in_all - offered), 0)
        alike = _like_sub_groups(request, pod_sets, units, columns)
        by_shape[shape] = Pods(least, offered, max(wanted, offered), alike)
    return Need(request.units.group, request.minimum.pods, by_shape)


def needs_of_sub_groups(request: GangRequest, columns: Columns) -> dict[SubGroup, Need]:
    """Those of the sub-groups that have a topology, in the order in which they choose domains.

    Every pod of the request must be one that is to be placed.
    """
    pod_sets: dict[SubGroup | None, list[PodSet]] = {}
    for pod_set in request.pod_sets:
        pod_sets.setdefault(pod_set.sub_group, []).append(pod_set)
    needs = {}
    for name, unit in request.sub_groups:
        if unit.topology and name in pod_sets:
            by_shape = {}
            for shape, own in _by_shape(request, pod_sets[name], columns).items():
                pods = sum(len(request.pod_sets[each]) for each in own)
                by_shape[shape] = Pods(pods, pods, pods)
            needs[name] = Need(unit, sum(each.least for each in by_shape.values()), by_shape)
    # One that is tied to a domain has the least choice.
    return dict(sorted(needs.items(), key=lambda e: (not e[1].unit.placed_on, -e[1].pods)))


def _by_shape(
    request: GangRequest, pod_sets: Iterable[PodSet], columns: Columns
) -> dict[Shape, list[PodSet]]:
    """The shape whose pods take the largest share of the cluster comes first."""
    by_shape: dict[Shape, list[PodSet]] = {}
    for pod_set in pod_sets:
        by_shape.setdefault(pod_set.shape, []).append(pod_set)
    if len(by_shape) == 1:
        return by_shape

    def rank(shape: Shape) -> tuple[float, str]:
        pods, total = [request.pod_sets[each] for each in by_shape[shape]], columns.usable_total
        shares = (a / (total.get(name) or 1) for name, a in shape.requests.items() if name != PODS)
        return -max(shares, default=0.0) * sum(map(len, pods)), min(each[0].key for each in pods)

    return {shape: by_shape[shape] for shape in sorted(by_shape, key=rank)}


def _like_sub_groups(
    request: GangRequest, pod_sets: list[PodSet], units: dict[SubGroup, Unit], columns: Columns
) -> tuple[int, int] | None:
    """`Pods.in_sub_groups`, for the pod sets of one shape."""
    sizes = Counter[SubGroup]()
    for pod_set in pod_sets:
        if not pod_set.sub_group or units[pod_set.sub_group].has_begun:
            return None
        sizes[pod_set.sub_group] += len(request.pod_sets[pod_set])
    (size, topology), *others = {(pods, units[name].topology) for name, pods in sizes.items()}
    limit = columns.network.limit_of(topology) if topology else columns.network.root.tier
    return None if others else (size, -1 if limit is None else limit)
