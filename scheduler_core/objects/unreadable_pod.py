"""What is kept of a pod that cannot be read: its place in its group, and its room on its node."""

from typing import TypeVar

import msgspec
from msgspec.structs import replace

from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import (
    LONGEST_RESOURCE_NAME,
    MOST_RESOURCE_NAMES,
    is_resource,
)
from scheduler_core.objects.constraints import Constraints
from scheduler_core.objects.pod import Pod, read_pod
from scheduler_core.objects.quantity import GPU, LARGEST_ON_A_NODE, is_gpu_model, parse_amount
from scheduler_core.objects.shape import shape_of
from scheduler_core.objects.wire import Condition, Json, Metadata, decode, dig, text_at

T = TypeVar("T")


def unreadable_pod(document: Json, problem: str) -> Pod:
    """It is read again without the parts that are at fault, and can be placed nowhere."""
    spec, status = dig(document, "spec"), dig(document, "status")
    names = _resource_names(spec)
    pod = read_pod(
        {
            "metadata": _readable_fields(dig(document, "metadata"), Metadata),
            "spec": {
                "schedulerName": text_at(spec, "schedulerName"),
                "nodeName": text_at(spec, "nodeName"),
                "containers": [_container(each, names) for each in _listed(spec, "containers")],
                "initContainers": [_container(c, names) for c in _listed(spec, "initContainers")],
                "resources": {"requests": _requests(spec, names)},
            },
            "status": {
                "phase": text_at(status, "phase") or "Pending",
                "conditions": [
                    _readable_fields(c, Condition) for c in _listed(status, "conditions")
                ],
            },
        }
    )
    return without_rules(pod, problem)


def without_rules(pod: Pod, problem: str) -> Pod:
    """The pod, with a problem in place of its placement rules. Nothing evicts it."""
    shape = shape_of(pod.shape.own, Constraints(problem=problem))
    return replace(pod, shape=shape, preemptable=False, claims=(), ephemeral_claims=())


def _readable_fields(value: object, into: type[T]) -> Json:
    fields = {}
    if isinstance(value, dict):
        for name, each in value.items():
            try:
                decode({name: each}, into)
            except msgspec.ValidationError:
                continue
            fields[name] = each
    return fields


def _listed(document: object, name: str) -> list[object]:
    return found if isinstance(found := dig(document, name), list) else []


def _requested(holder: object) -> Json:
    return found if isinstance(found := dig(holder, "resources", "requests"), dict) else {}


def _resource_names(spec: object) -> set[str]:
    """As many as a pod may name, and first those that nodes are likeliest to have."""
    holders = spec, *_listed(spec, "containers"), *_listed(spec, "initContainers")
    named = {name for holder in holders for name in _requested(holder)}
    fit = (n for n in named if isinstance(n, str) and len(n) <= LONGEST_RESOURCE_NAME)
    counted = (name for name in fit if is_resource(name) and not is_gpu_model(name))
    ordered = sorted(counted, key=lambda n: ("/" in n and n != GPU, len(n), n))
    return set(ordered[:MOST_RESOURCE_NAMES])


def _container(container: object, names: set[str]) -> Json:
    policy = text_at(container, "restartPolicy")
    return {"restartPolicy": policy, "resources": {"requests": _requests(container, names)}}


def _requests(holder: object, names: set[str]) -> Json:
    """An amount that cannot be read may be of any size, so it counts as all that a node has."""
    requests = {name: amount for name, amount in _requested(holder).items() if name in names}
    for name, amount in requests.items():
        try:
            parse_amount(name, amount)
        except InputError:
            requests[name] = LARGEST_ON_A_NODE
    return requests
