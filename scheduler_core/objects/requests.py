"""What a pod takes from its node, as the kubelet counts it."""

from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import Tally, add, check_names, larger, read_amounts, summed
from scheduler_core.objects.pod_spec import ContainerStatus, PodSpec, PodStatus, Resources
from scheduler_core.objects.quantity import (
    CPU,
    GPU,
    MEMORY,
    ONE_GPU,
    PODS,
    VGPU_PERCENT,
    is_gpu_model,
)


def pod_requests(spec: PodSpec, status: PodStatus) -> Tally:
    """The larger of the running and the start-up need, plus overhead and one pod slot."""
    statuses = {s.name: s for s in status.container_statuses + status.init_container_statuses}
    infeasible = any(
        condition.type == "PodResizePending" and condition.reason == "Infeasible"
        for condition in status.conditions
    )

    def resized(wanted: Resources, actual: ContainerStatus | PodStatus | None, field: str) -> Tally:
        """During a resize, the node must have room for the old size and for the new."""
        asked = read_amounts(wanted.requests, f"{field}.resources.requests")
        if actual is None or actual.resources is None:
            return asked
        granted = larger(
            read_amounts(actual.resources.requests, "status.resources.requests"),
            read_amounts(actual.allocated_resources, "status.allocatedResources"),
        )
        return granted if infeasible else larger(asked, granted)

    running: Tally = {}
    start_up: Tally = {}
    for position, init in enumerate(spec.init_containers):
        field = f"spec.initContainers[{position}]"
        if init.is_sidecar:
            add(running, resized(init.resources, statuses.get(init.name), field))
        else:
            start_up = larger(start_up, summed(running, resized(init.resources, None, field)))
    for position, container in enumerate(spec.containers):
        field = f"spec.containers[{position}]"
        add(running, resized(container.resources, statuses.get(container.name), field))

    requests = larger(running, start_up) if start_up else running
    if spec.resources:
        for name, amount in resized(spec.resources, status, "spec").items():
            pod_level = name in (CPU, MEMORY) or name.startswith("hugepages-")
            if pod_level and name in spec.resources.requests:
                requests[name] = amount
    if spec.overhead:
        add(requests, read_amounts(spec.overhead, "spec.overhead"))
    check_names(requests, "spec.containers")
    if model := next(filter(is_gpu_model, requests), None):
        raise InputError(
            f"spec.containers: no pod may ask for {model}; ask for {GPU}, and pick the model "
            "with a nodeSelector"
        )
    requests.pop(VGPU_PERCENT, None)
    if GPU in requests:  # a device plugin hands out only whole ones
        requests[GPU] += -requests[GPU] % ONE_GPU
    requests[PODS] = 1
    return requests
