"""Small clusters with DRA devices, and what their claims were given."""

from scheduler_core.objects.device_claims import FINALIZER
from tests.support.builders import (
    conf,
    node,
    queue,
)
from tests.support.devices import (
    DRIVER,
    allocations,
    claim_gang,
    device,
    device_class,
    resource_slice,
    template,
)
from tests.support.world import World

EVICTING = conf("enqueue, allocate, preempt, reclaim, backfill", gang={"enablePreemptable": True})
OURS = f"device.attributes['{DRIVER}']"


def world(*objects, of=World, **options):
    return of(queue("default"), device_class(), template(), *objects, **options)


def given(w, name="a"):
    """The devices of a group's claims, or of the claim that has this name."""
    found = allocations(w.cluster).items()
    return sorted(d for key, devices in found if key.partition("-")[0] == name for d in devices)


def one_pod(*cluster, **requests):
    return world(*cluster, template("t", **requests), claim_gang("a", 1, "t"))


def allocated(document, *devices, reserved_for=(), **result):
    results = [
        {"request": "gpu", "driver": DRIVER, "pool": pool, "device": name} | result
        for pool, name in (each.split("/") for each in devices)
    ]
    fields = [{"key": "metadata.name", "operator": "In", "values": [results[0]["pool"]]}]
    reach = {"nodeSelectorTerms": [{"matchFields": fields}]}
    status = {"allocation": {"devices": {"results": results}, "nodeSelector": reach}}
    metadata = document["metadata"] | {"finalizers": [FINALIZER]}
    return document | {"metadata": metadata, "status": status | {"reservedFor": list(reserved_for)}}


def mig(name, profile, *parts):
    counters = {f"part{each}": {"value": "1"} for each in parts}
    drawn = {"consumesCounters": [{"counterSet": "card", "counters": counters}]}
    return device(name, fields=drawn, type="mig" if profile else "gpu", profile=profile or "")


def partitioned(name):
    """One card, as a whole or in two halves."""
    counters = [{"name": "card", "counters": {f"part{i}": {"value": "1"} for i in range(2)}}]
    devices = [mig("whole", None, 0, 1), mig("low", "3g.20gb", 0), mig("high", "3g.20gb", 1)]
    return [
        node(name),
        resource_slice(name, devices, of=2),
        resource_slice(name, [], name=f"{name}-counters", of=2, sharedCounters=counters),
    ]
