"""The order in which a gang tries its GPU models."""

from typing import TYPE_CHECKING

from scheduler_core.framework.request import GangRequest, ModelChoice
from scheduler_core.objects.amounts import Amounts, exceeds
from scheduler_core.placement.soonest_free import Option
from scheduler_core.session.model_choices import MIXED, ModelOption
from scheduler_core.state.groups import Group

if TYPE_CHECKING:
    from scheduler_core.session.session import Session


def model_options(session: "Session", group: Group, request: GangRequest) -> list[ModelOption]:
    """The request's options: first the models that its roles run on, then its queue's preferred."""
    if not session.model_choices or not request.gpu_pod_sets:
        return []
    queue = session.queue_of(group)
    options = session.model_choices.options(group, queue, request._replace(models=()))
    if len(options) < 2:
        return list(options)
    preferred = session.demand.preferred.get(queue, session.demand.models)
    places = {model: place for place, model in enumerate(preferred)}

    def rank(option: ModelOption) -> tuple[int, list[int]]:
        ranks = sorted((places.get(model, len(places)) for _, model in option.choice), reverse=True)
        return -_gpus_beside(group, option.choice), ranks

    return sorted(options, key=rank)


def with_models(session: "Session", group: Group, request: GangRequest) -> GangRequest:
    """The request, with the choices of GPU models that it is to try."""
    if not session.model_choices or not request.gpu_pod_sets:
        return request
    choices = tuple([option.choice for option in model_options(session, group, request)])
    return request._replace(models=choices or (MIXED,))


def staying_together(session: "Session", group: Group, request: GangRequest) -> GangRequest:
    """The request of a surplus pod, kept to the model of its role while that has room for it.

    This is for the pass within deserved. Its queue may deserve only of another model, and the pod
    had better borrow than split its job.
    """
    if len(request.models) < 2 or not _gpus_beside(group, own := request.models[0]):
        return request
    kept, headroom = request.on_models(own), session.headroom(group)
    for pod_set in kept.pod_sets:
        shape, scorer = pod_set.shape, session.nodes.placer.by_score
        if shape.model and not exceeds(shape.requests, headroom) and scorer.count_feasible(shape):
            return request._replace(models=(own,))
    return request


def spelt_out_options(
    session: "Session", group: Group, request: GangRequest, allowance: Amounts
) -> list[Option]:
    """The ways in which the request could start on empty nodes, with a GPU model for every pod.

    Pods that mix models stay within `allowance`.
    """
    choices = session.model_choices
    if not choices or not request.gpu_pod_sets:
        counts = session.nodes.when_empty(request) if request.has_the_pods else None
        return [(request, counts)] if counts else []
    options = model_options(session, group, request)
    return list(filter(None, (choices.spelt_out(request, each, allowance) for each in options)))


def _gpus_beside(group: Group, choice: ModelChoice) -> int:
    """How many GPUs the group's roles have of the models that this choice gives them."""
    if not group.gpus_by_role or group.restarting:
        return 0
    return sum(group.gpus_by_role.get(role, {}).get(model, 0) for role, model in choice)
