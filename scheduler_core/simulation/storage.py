"""What a cluster's provisioners and its volume controller would do, at once."""

from contextlib import suppress

from scheduler_core.errors import ClusterError, NotFoundError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.storage import (
    BIND_COMPLETED_KEY,
    SELECTED_NODE_KEY,
    WAITS_FOR_CONSUMER,
)
from scheduler_core.objects.wire import Json, dig, key_of, text_at
from scheduler_core.objects.writes import Store


def tend_storage(store: Store, kind: Kind, document: Json) -> None:
    """A claim that someone else left unbound stays so: the files may be showing just that."""
    with suppress(ClusterError):
        if kind is Kind.VOLUME and (reference := dig(document, "spec", "claimRef")):
            claim = store.get(Kind.CLAIM, key_of({"metadata": reference}))
            is_its_own = text_at(reference, "uid") in ("", claim["metadata"]["uid"])
            if is_its_own and not text_at(claim, "spec", "volumeName"):
                _bind(store, claim, key_of(document))
        elif kind is Kind.CLAIM and not dig(
            document, "metadata", "annotations", BIND_COMPLETED_KEY
        ):
            if named := text_at(document, "spec", "volumeName"):
                _bind(store, document, key_of(store.get(Kind.VOLUME, named)))
            elif _is_to_be_provisioned(store, document):
                name = f"pvc-{document['metadata']['uid']}"
                parts = ("namespace", "name", "uid")
                reference = {part: document["metadata"][part] for part in parts}
                store.create(Kind.VOLUME, Kind.VOLUME.document(name, spec={"claimRef": reference}))


def _is_to_be_provisioned(store: Store, claim: Json) -> bool:
    if dig(claim, "metadata", "annotations", SELECTED_NODE_KEY):
        return True
    with suppress(NotFoundError):
        storage_class = store.get(Kind.STORAGE_CLASS, text_at(claim, "spec", "storageClassName"))
        if storage_class.get("volumeBindingMode") == WAITS_FOR_CONSUMER:
            return False
    return bool(dig(claim, "metadata", "ownerReferences"))


def _bind(store: Store, claim: Json, volume: str) -> None:
    notes = {BIND_COMPLETED_KEY: "yes"}
    patch = {"metadata": {"annotations": notes}, "spec": {"volumeName": volume}}
    store.patch(Kind.CLAIM, key_of(claim), patch)
