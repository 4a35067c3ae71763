"""What a group's minimum is charged for its devices, which `minResources` omits or understates."""

from collections.abc import Iterable, Mapping

from scheduler_core.objects.amounts import Tally, add
from scheduler_core.objects.device_use import Items
from scheduler_core.objects.quantity import GPU, is_device_key
from scheduler_core.objects.shape import Shape
from scheduler_core.state.pod_templates import TaskTemplate

# By role, how many pods there are with each set of charges.
DevicePods = dict[str, dict[Items, int]]


def device_charges(shape: Shape) -> Items:
    """Its requests of GPUs, and of the keys that count one way of asking for them."""
    return tuple(sorted(e for e in shape.requests.items() if e[0] == GPU or is_device_key(e[0])))


def of_templates(tasks: Iterable[TaskTemplate]) -> Tally:
    """The charges of a Job's minimum."""
    charges: Tally = {}
    for task in tasks:
        if task.pod_set.shape.devices:
            add(charges, dict(device_charges(task.pod_set.shape)), task.pods)
    return charges


def of_pods(pods: DevicePods, others: int, members: int, roles: Mapping[str, int]) -> Tally:
    """The charges of the cheapest `members` pods that meet the minimums of `roles`.

    `others` is the number of pods that could count, and have no devices.
    """
    charges: Tally = {}
    spare: list[tuple[Items, int]] = []
    for role, by_charges in pods.items():
        needed = roles.get(role, 0)
        for items, number in sorted(by_charges.items(), key=_cheapness):
            add(charges, dict(items), taken := min(number, needed))
            needed, members = needed - taken, members - taken
            spare.append((items, number - taken))
    members -= others
    for items, number in sorted(spare, key=_cheapness):
        add(charges, dict(items), taken := max(min(number, members), 0))
        members -= taken
    return charges


def _cheapness(entry: tuple[Items, int]) -> tuple[int, Items]:
    return dict(entry[0]).get(GPU, 0), entry[0]
