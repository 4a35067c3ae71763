"""vGPU cards and DRA objects from short forms, and what must always hold of them."""

from collections import Counter

from scheduler_core.objects import cards as wire
from scheduler_core.objects.device_claims import FINALIZER
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER, VGPU_PERCENT
from scheduler_core.objects.wire import dig, key_of
from tests.support.builders import conf, members, node, pod_group, quantities

DRIVER = "gpu.nvidia.com"
A10 = 24576


def sharing(actions="enqueue, allocate, backfill", *, policy=None, weight=0, lock=False, **rest):
    """A configuration with vGPU on."""
    named = {"VGPUEnable": True, "SchedulePolicy": policy, "ScheduleWeight": weight}
    arguments = {f"deviceshare.{k}": v for k, v in (named | {"NodeLockEnable": lock}).items()}
    return conf(actions, deviceshare={"arguments": arguments}, **rest)


def card_node(name, number=1, *, memory=A10, slots=10, kind="NVIDIA A10", sick=(), **options):
    """Its cards are NAME-0, NAME-1 and so on. `memory` is one figure, or one for each."""
    sizes = memory if isinstance(memory, list) else [memory] * number
    register = "".join(
        f"{name}-{i},{slots},{size},NVIDIA-{kind},{str(i not in sick).lower()},hami-core:"
        for i, size in enumerate(sizes)
    )
    sums = {VGPU_NUMBER: slots * len(sizes), VGPU_MEMORY: sum(sizes), VGPU_CORES: 100 * len(sizes)}
    document = node(name, **sums, **options)
    document["metadata"]["annotations"] = {wire.REGISTER_KEY: register}
    return document


def slices(memory=None, *, number=1, cores=None, percent=None):
    """A container's limits."""
    asked = {VGPU_NUMBER: number, VGPU_MEMORY: memory, VGPU_CORES: cores, VGPU_PERCENT: percent}
    return {name: value for name, value in asked.items() if value is not None}


def containers(*limits):
    """The part of a pod's spec that has one container for each of these."""
    listed = (
        {"name": f"c{i}", "resources": {"limits": quantities(e)}} for i, e in enumerate(limits)
    )
    return {"containers": [each | {"image": "none"} for each in listed]}


def slices_of(pod):
    """Each as its card, its memory and its cores."""
    text = dig(pod, "metadata", "annotations", wire.SLICES_KEY) or ""
    return [tuple(each) for each in wire.read_slices(text)] if text.endswith((":", ";")) else []


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", *selectors, **spec):
    selectors = selectors or [f"device.driver == '{DRIVER}'"]
    return Kind.DEVICE_CLASS.document(name, spec={"selectors": cel(*selectors), **spec})


def device(name, *, fields=None, **attributes):
    kinds = {bool: "bool", int: "int", str: "string"}
    typed = {k: v if isinstance(v, dict) else {kinds[type(v)]: v} for k, v in attributes.items()}
    return {"name": name, "attributes": typed} | (fields or {})


def resource_slice(
    on, devices=2, *, name=None, driver=DRIVER, pool=None, of=1, generation=1, **spec
):
    """`on` is a node, or None if `spec` gives the reach. `devices` is a list, or a number."""
    if isinstance(devices, int):
        devices = [device(f"gpu-{i}", type="gpu", index=i) for i in range(devices)]
    pool = {"name": pool or on, "generation": generation, "resourceSliceCount": of}
    spec |= {"driver": driver, "pool": pool} | ({"nodeName": on} if on else {})
    spec |= {"devices": devices} if devices else {}
    return Kind.RESOURCE_SLICE.document(name or f"{pool['name']}-{driver}", spec=spec)


def device_node(name, devices=2, **options):
    return [node(name, **options), resource_slice(name, devices)]


def asking(count=1, *selectors, of="gpu", **fields):
    """The body of a request or of an alternative. A count of None is all that match."""
    mode = {"allocationMode": "All"} if count is None else {"count": count}
    return {"deviceClassName": of, "selectors": cel(*selectors), **mode, **fields}


def claim_spec(*, matching=None, config=None, **requests):
    """Each keyword is a request: `asking`, or a dict of those by the alternatives' names."""
    listed = [
        {"name": name, "exactly": body}
        if "deviceClassName" in body
        else {"name": name, "firstAvailable": [{"name": n} | each for n, each in body.items()]}
        for name, body in (requests or {"gpu": asking()}).items()
    ]
    devices = {"requests": listed} | ({"config": config} if config else {})
    if matching:
        devices["constraints"] = [{"matchAttribute": f"{DRIVER}/{matching}"}]
    return {"devices": devices}


def template(name="one", **requests):
    return Kind.CLAIM_TEMPLATE.document(f"default/{name}", spec={"spec": claim_spec(**requests)})


def claim(name, **requests):
    return Kind.RESOURCE_CLAIM.document(f"default/{name}", spec=claim_spec(**requests))


def claiming(*templates, shared=()):
    """The part of a pod's spec that has a claim from each template, and these named ones."""
    entries = [{"name": each, "resourceClaimTemplateName": each} for each in templates]
    return {"resourceClaims": entries + [{"name": e, "resourceClaimName": e} for e in shared]}


def claim_gang(name, pods=1, *templates, shared=(), minimum=None, spec=None, cpu=1, **of_group):
    """A group whose `minResources` says nothing of its claims, as is usual."""
    spec = claiming(*(templates or ([] if shared else ["one"])), shared=shared) | (spec or {})
    return [pod_group(name, minimum or pods, **of_group), *members(name, pods, spec=spec, cpu=cpu)]


def devices_of(claim):
    """Each as POOL/NAME."""
    results = dig(claim, "status", "allocation", "devices", "results") or []
    return [f"{each['pool']}/{each['device']}" for each in results]


def allocations(store):
    """The devices of each allocated claim, by its name."""
    claims = store.items(Kind.RESOURCE_CLAIM)
    return {each["metadata"]["name"]: devices_of(each) for each in claims if devices_of(each)}


def check_devices(store):
    """No card is overfilled, no device is in two claims, and no counter is overdrawn."""
    running = [
        pod
        for pod in store.items(Kind.POD)
        if dig(pod, "spec", "nodeName")
        and dig(pod, "status", "phase") not in ("Succeeded", "Failed")
    ]
    taken = [(pod["spec"]["nodeName"], *each) for pod in running for each in slices_of(pod)]
    for each in (store.get(Kind.NODE, name) for name in {on for on, *_ in taken}):
        for card in wire.read_cards(dig(each, "metadata", "annotations", wire.REGISTER_KEY) or ""):
            here = [(m, c) for on, uuid, m, c in taken if (on, uuid) == (key_of(each), card.uuid)]
            assert len(here) <= card.slots, f"{card.uuid} is over its slots"
            assert sum(memory for memory, _ in here) <= card.memory, (
                f"{card.uuid} is over its memory"
            )
            assert sum(cores for _, cores in here) <= 100, f"{card.uuid} is over its cores"
            assert len(here) < 2 or all(cores < 100 for _, cores in here), f"{card.uuid} is shared"
    results = [
        (each["driver"], each["pool"], each["device"])
        for claim in store.items(Kind.RESOURCE_CLAIM)
        for each in dig(claim, "status", "allocation", "devices", "results") or []
        if not each.get("adminAccess")
    ]
    assert len(results) == len(set(results)), "a device is in two claims"
    left = Counter()
    for spec in (each["spec"] for each in store.items(Kind.RESOURCE_SLICE)):
        given = [
            d
            for d in spec.get("devices", [])
            if (spec["driver"], spec["pool"]["name"], d["name"]) in results
        ]
        drawn = [(-1, each) for d in given for each in d.get("consumesCounters", [])]
        for sign, each in [*drawn, *((1, each) for each in spec.get("sharedCounters", []))]:
            for name, amount in each["counters"].items():
                of = each.get("name") or each["counterSet"]
                left[spec["pool"]["name"], of, name] += sign * int(amount["value"])
    assert min(left.values(), default=0) >= 0, "a counter is overdrawn"


def check_claims_of(store, pod):
    """Each claim of a pod that is being bound is allocated, protected, and reserved for it."""
    entries = (dig(pod, "spec", "resourceClaims") or []) + (
        dig(pod, "status", "resourceClaimStatuses") or []
    )
    for name in filter(None, (each.get("resourceClaimName") for each in entries)):
        claim = store.get(Kind.RESOURCE_CLAIM, f"{pod['metadata']['namespace']}/{name}")
        assert FINALIZER in claim["metadata"]["finalizers"]
        assert claim["status"]["allocation"]
        assert pod["metadata"]["uid"] in [each["uid"] for each in claim["status"]["reservedFor"]]
