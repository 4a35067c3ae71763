"""How a pod that is only imagined asks for its GPUs, given how the cluster hands them out."""

from collections.abc import Mapping

from scheduler_core.objects.cards import ALL_CORES
from scheduler_core.objects.changes import Put
from scheduler_core.objects.device_requests import selects
from scheduler_core.objects.device_slices import GPU_DRIVER
from scheduler_core.objects.kinds import Kind, read
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import (
    DEVICE_CLASS,
    GPU,
    GPU_MODEL,
    ONE_GPU,
    VGPU_CORES,
    VGPU_NUMBER,
    VGPU_PERCENT,
)
from scheduler_core.objects.wire import Json
from scheduler_core.preview import Preview

_TEMPLATE = "(new)"
_WHOLE_GPU = (
    f"device.driver == '{GPU_DRIVER}' && "
    f"device.attributes['{GPU_DRIVER}'].?type.orValue('gpu') != 'mig'"
)


class DevicePreview(Preview):
    """A preview whose new pods may have slices and claims."""

    def request_for(self, gpus: int, model: str, selector: Mapping[str, str]) -> dict[str, int]:
        """What asks for so many thousandths of a GPU, on the nodes of this model and these labels.

        Whole GPUs are plain ones if any of those nodes has some, or else cards, or else devices.
        """
        if gpus < ONE_GPU:
            return {VGPU_NUMBER: 1, VGPU_PERCENT: 100 * gpus // ONE_GPU} if gpus else {}
        nodes = [
            node
            for node in self._state.nodes.records.values()
            if GPU in node.allocatable
            and selector.items() <= node.labels.items()
            and (not model or node.gpu_model == GPU_MODEL + model)
        ]
        number = gpus // ONE_GPU
        if any(not node.devices or GPU in node.devices.advertised for node in nodes):
            return {GPU: number}
        if any(node.devices and node.devices.cards for node in nodes):
            return {VGPU_NUMBER: number, VGPU_PERCENT: 100, VGPU_CORES: ALL_CORES}
        return {next(filter(None, map(self._class_on, nodes)), GPU): number}

    def claims_for(self, namespace: str, counts: Mapping[str, int], of_gpus: str) -> list[Json]:
        """A pod's `resourceClaims` for so many devices of each `deviceclass/CLASS`.

        The class `of_gpus` gives only whole GPUs, whatever else it selects.
        """
        requests = [
            {
                "name": f"request-{position}",
                "exactly": {
                    "deviceClassName": name.removeprefix(DEVICE_CLASS),
                    "count": number,
                    "selectors": [{"cel": {"expression": _WHOLE_GPU}}] * (name == of_gpus),
                },
            }
            for position, (name, number) in enumerate(counts.items(), 1)
            if number
        ]
        if not requests:
            return []
        spec = {"spec": {"devices": {"requests": requests}}}
        document = Kind.CLAIM_TEMPLATE.document(f"{namespace}/{_TEMPLATE}", spec=spec)
        self._state.apply(Put(Kind.CLAIM_TEMPLATE, read(Kind.CLAIM_TEMPLATE, document)), self._now)
        return [{"name": "devices", "resourceClaimTemplateName": _TEMPLATE}]

    def _class_on(self, node: Node) -> str:
        """The resource of a class that gives a whole GPU of this node: NVIDIA's own, if it does."""
        offered = (each.device for each in (node.devices.offered if node.devices else ()))
        device = next((each for each in offered if each.gpus == ONE_GPU), None)
        classes = self._state.devices.catalogue.classes
        for name in sorted(classes, key=lambda name: (name != GPU_DRIVER, name)):
            if (
                device
                and not classes[name].problem
                and selects(classes[name].selectors, device) is True
            ):
                return f"{DEVICE_CLASS}{name}"
        return ""
