"""What the state asks of a pod, as one version of it replaces another."""

from collections.abc import Sequence

from msgspec.structs import replace

from scheduler_core.objects.pod import Pod
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import PodSet


def footprint(pod: Pod | None) -> object:
    """All that the node table counts of a pod. If that is unchanged, so is the table."""
    if pod and pod.takes_room:
        return pod.node, pod.shape, pod.group, pod.resident, pod.run_time and pod.ends_at
    if pod and pod.is_nominee:
        return pod.nominated, pod.shape
    return (pod.pipelined, pod.shape, pod.standing) if pod and pod.pipelined else None


def only_takes_room(pod: Pod | None) -> bool:
    """Whether it is another scheduler's, with no devices or nomination. True for None."""
    return not pod or not (pod.group or pod.devices or pod.nominated)


def plain_pod_set(group: Group, placements: Sequence[tuple[Pod, str]]) -> PodSet | None:
    """The pod set whose first pods these are, if nothing but the totals tells them apart."""
    if not placements or group.unplaced_pods_differ_in_owner_label:
        return None
    shape = placements[0][0].shape
    for pod_set, waiting in group.waiting.items():
        if len(waiting) >= len(placements) and all(
            (pod is each or (shape.model and pod.key == each.key))
            and pod.shape is shape
            and pod.phase == "Pending"
            and not (pod.claims or pod.devices or pod.run_time or pod.resident or pod.doomed)
            for (pod, _), each in zip(placements, waiting, strict=False)
        ):
            return pod_set
    return None


def with_what_we_know(pod: Pod, old: Pod) -> Pod:
    """A new version of a pod, with our decisions that the cluster does not show yet."""
    if not pod.node and (old.assumed or old.refusal or old.pipelined):
        known = ("node", "assumed", "admitted_in", "placed_at", "refusal", "pipelined")
        pod = replace(pod, **{name: getattr(old, name) for name in known})
        if pod.devices and old.devices:
            pod = replace(pod, devices=replace(pod.devices, given=old.devices.given))
    if old.doomed or old.safe_until:
        pod = replace(pod, doomed=old.doomed, safe_until=old.safe_until)
    return pod


def is_on_record(pod: Pod) -> bool:
    """Whether the pod is ours, and the cluster shows it on a node."""
    return bool(pod.group and pod.node) and not pod.assumed
