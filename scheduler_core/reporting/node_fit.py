"""The words for a gang whose pods find no node: what it needs, and why each node is ruled out."""

import re

from msgspec.structs import replace

from scheduler_core.framework.request import GangRequest
from scheduler_core.framework.sub_group_choice import SubGroupChoice
from scheduler_core.objects.amounts import summed
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import GPU, to_number
from scheduler_core.objects.shape import on_model
from scheduler_core.objects.units import count, plain, size_of
from scheduler_core.placement.placer import Placer
from scheduler_core.placement.results import NoNode
from scheduler_core.reporting.device_causes import in_figures, selector_error
from scheduler_core.reporting.domain_causes import (
    has_a_limit,
)
from scheduler_core.reporting.report import Cause, Code
from scheduler_core.reporting.special_limits import node_group_limit
from scheduler_core.session.session import Session

_MOST_REASONS = 6
# These come and go as nodes do, and a condition that named them would be written each time.
_PASSING = re.compile(
    r"not ready|cordoned|with the taint (node\.kubernetes\.io/|karpenter\.sh/|ToBeDeletedBy)"
)


def no_node(
    session: Session, code: Code, summary: str, request: GangRequest, failure: NoNode, on: Placer
) -> Cause:
    """The cause, with the nodes of the placer `on` counted by what rules them out."""
    requests = failure.pod.shape.own
    if request.topology and not has_a_limit(request):
        failure = failure._replace(within=None)  # a soft gang may go anywhere
    rejections, resource, available, by_rules, lack = on.examine(failure)
    reasons = sorted(rejections.items(), key=lambda reason: -reason[1])
    nodes = len(session.nodes.columns)
    listed = ", ".join(f"{plain(n)} {reason}" for reason, n in reasons[:_MOST_REASONS])
    detail = f"Of {count(nodes, 'node')}: {listed}." if nodes else "The cluster has no nodes."
    if lack and nodes:
        detail = f"{in_figures(lack)} {detail}"
    if failure.after:
        pods = (
            SubGroupChoice(request).counts.total() if request.sub_groups else request.minimum.pods
        )
        detail = f"Only {len(failure.after)} of {pods} fit. {detail}"
    if code is Code.NODE_FIT:
        by_rules = [reason for reason in by_rules if not _PASSING.match(reason)]
        detail += _nominated(session, failure.pod)
    named = sorted(by_rules)[:_MOST_REASONS]
    ruled_out = f"It cannot use nodes {'; or '.join(named)}." if named else ""
    cause = Cause(
        code,
        summary,
        detail,
        resource,
        to_number(resource, requests[resource]) if resource else None,
        to_number(resource, available) if resource else None,
        more_nodes_would_help=True,
        rejections=dict(reasons),
        ruled_out=f"{ruled_out} {selector_error(lack)}".strip(),
    )
    if lack and (gpus := failure.pod.shape.requests.get(GPU)):
        cause = replace(cause, resource=GPU, needed=to_number(GPU, gpus))
    return node_group_limit(session, request, failure, cause) or cause


def _nominated(session: Session, pod: Pod) -> str:
    """A sentence on the room that looks free, and is kept for other schedulers' pods."""
    nominees, priority = (
        session.state.nodes.nominees.values(),
        pod.shape.constraints.priority,
    )
    kept = [each.shape.requests for each in nominees if each.shape.constraints.priority >= priority]
    if not kept:
        return ""
    pods = count(len(kept), "pod")
    return f" Another scheduler has nominated {pods}, for which {size_of(summed(*kept))} is kept."


def what_it_needs(request: GangRequest, pod: Pod, *, more: bool = False) -> str:
    """As in "Needs 4 pods at once, each with 8 GPUs". `more` says that the group runs already."""
    # If it could run on several GPU models, it needs none of them in particular.
    size = size_of(
        on_model(pod.shape, "").requests if len(request.models) > 1 else pod.shape.requests
    )
    if request.sub_groups and (choice := SubGroupChoice(request)).is_complete:
        pods, whole = choice.counts.total(), {each.sub_group for each in choice.counts} - {None}
        if whole and pods > 1:
            needs = "Its next sub-group needs" if more else "Needs"
            in_whole = "" if more else f" in {count(len(whole), 'sub-group')}"
            return f"{needs} {pods} pods at once{in_whole}, among them {a_pod(pod)} with {size}"
    if request.minimum.pods == 1:
        return f"{'Its next pod needs' if more else 'Needs'} {size} on one node"
    if len(request.pod_sets) == 1:
        return f"Needs {request.minimum.pods} pods at once, each with {size}"
    return f"Needs {request.minimum.pods} pods at once, among them {a_pod(pod)} with {size}"


def a_pod(pod: Pod) -> str:
    """Not by name: groups that are alike share one cause."""
    return f"a pod of the role {pod.role}" if pod.role else "a pod"
