"""The causes of gangs that would start if GPUs counted only in total."""

from msgspec.structs import replace

from scheduler_core.framework.request import GangRequest
from scheduler_core.objects.quantity import GPU, to_number
from scheduler_core.objects.shape import on_model
from scheduler_core.objects.units import label, say, size_of
from scheduler_core.placement.results import NoNode, Plan
from scheduler_core.reporting.report import Cause, Code, Verdict
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def too_large_for_models(session: Session, group: Group) -> Cause:
    """For a gang that would have to mix models, and whose queue may hold too few of them."""
    queue, needed = session.queue_of(group), session.feasibility(group).needed[GPU]
    choices = session.model_choices
    capability = choices.capability(queue) if choices else {}
    limits = " and ".join(say(model, most) for model, most in sorted(capability.items()))
    return Cause(
        Code.QUEUE_CAPABILITY,
        f"Needs {say(GPU, needed)}. Queue {queue.name} may hold only {limits}, and no other model "
        "has enough for the rest.",
        "Ask for less, or have a capability raised.",
        GPU,
        needed,
        in_the_way=(queue.name,),
        unusual=Verdict.CHANGE,
    )


def on_no_one_model(session: Session, request: GangRequest, closest: NoNode) -> Cause | None:
    """The cause of a gang that would fit the nodes if its pods could mix models."""
    result = session.nodes.placer.place_gang(request._replace(models=()), {}, {})
    if not isinstance(result, Plan):
        return None
    shape, pods = closest.pod.shape, request.minimum.pods
    gpus = sum(pod.shape.requests.get(GPU, 0) for pod, _ in result.assignments)
    fitting = sum(pod.shape.requests.get(GPU, 0) for pod, _ in closest.after)
    each = f", each with {size_of(on_model(shape, '').requests)}" * (len(request.pod_sets) == 1)
    return Cause(
        Code.NODE_FIT,
        f"Needs {pods} pods at once{each}, on one GPU model, and no single model has the room.",
        f"The closest is {label(shape.model or GPU)}, where {len(closest.after)} of {pods} fit.",
        GPU,
        to_number(GPU, gpus),
        to_number(GPU, fitting),
        more_nodes_would_help=True,
    )


def on_other_models(limited: Cause) -> Cause:
    """The cause of a gang whose only model with the room is one that a limit keeps it off."""
    others = "It could run on another GPU model, and none of those has the room."
    detail = others if limited.verdict is Verdict.CHANGE else f"{limited.detail} {others}".lstrip()
    return replace(limited, detail=detail, unusual=None)
