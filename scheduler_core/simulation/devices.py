"""What Kubernetes' claim controller and Volcano's vGPU device plugin would do, at once."""

from contextlib import suppress
from typing import Any

from scheduler_core.errors import ClusterError
from scheduler_core.objects import cards
from scheduler_core.objects.device_claims import FINALIZER
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json, dig, key_of, text_at
from scheduler_core.objects.writes import Store

_SERVED = str(2**64 - 1)


def make_claims(store: Store, pod: Json) -> None:
    """Make a claim from each template that the pod names, and say so in its status."""
    if text_at(pod, "status", "phase") in ("Succeeded", "Failed"):
        return
    meta, statuses = pod["metadata"], _listed(pod, "status", "resourceClaimStatuses")
    done, made = {text_at(each, "name") for each in statuses}, []
    for entry in _listed(pod, "spec", "resourceClaims"):
        name, template = text_at(entry, "name"), text_at(entry, "resourceClaimTemplateName")
        if not template or name in done:
            continue
        with suppress(ClusterError):
            spec = dig(
                store.get(Kind.CLAIM_TEMPLATE, f"{meta['namespace']}/{template}"), "spec", "spec"
            )
            owners = {"ownerReferences": [Kind.POD.owner(meta["name"], meta["uid"])]}
            key = f"{key_of(pod)}-{name}"
            store.create(
                Kind.RESOURCE_CLAIM, Kind.RESOURCE_CLAIM.document(key, metadata=owners, spec=spec)
            )
            made.append({"name": name, "resourceClaimName": key.partition("/")[2]})
    if made:
        status = {"resourceClaimStatuses": statuses + made}
        store.patch(Kind.POD, key_of(pod), {"status": status}, status=True)


def release_claims(store: Store, pod: Json) -> None:
    """Take a pod that has finished or gone off its claims. The last to go deallocates one."""
    entries = _listed(pod, "spec", "resourceClaims") + _listed(
        pod, "status", "resourceClaimStatuses"
    )
    for name in filter(None, (text_at(each, "resourceClaimName") for each in entries)):
        with suppress(ClusterError):
            claim = store.get(Kind.RESOURCE_CLAIM, key := f"{pod['metadata']['namespace']}/{name}")
            before = _listed(claim, "status", "reservedFor")
            left = [each for each in before if text_at(each, "uid") != pod["metadata"]["uid"]]
            if left == before:
                continue
            status = {"reservedFor": left} if left else {"reservedFor": None, "allocation": None}
            store.patch(Kind.RESOURCE_CLAIM, key, {"status": status}, status=True)
            if not left:
                others = [
                    each for each in _listed(claim, "metadata", "finalizers") if each != FINALIZER
                ]
                store.patch(Kind.RESOURCE_CLAIM, key, {"metadata": {"finalizers": others or None}})


def serve_slices(store: Store, pod: Json) -> None:
    """Answer for a pod that has just been bound, and take its node's lock off."""
    if text_at(pod, "metadata", "annotations", cards.PHASE_KEY) != cards.ALLOCATING:
        return
    notes = {cards.PHASE_KEY: "success", cards.TIME_KEY: _SERVED, cards.TO_ALLOCATE_KEY: ""}
    store.patch(Kind.POD, key_of(pod), {"metadata": {"annotations": notes}})
    with suppress(ClusterError):
        node = store.get(Kind.NODE, text_at(pod, "spec", "nodeName"))
        if dig(node, "metadata", "annotations", cards.LOCK_KEY):
            unlocked = {"metadata": {"annotations": {cards.LOCK_KEY: None}}}
            store.patch(Kind.NODE, key_of(node), unlocked)


def _listed(document: Json, *path: str) -> list[Any]:
    found = dig(document, *path)
    return found if isinstance(found, list) else []
