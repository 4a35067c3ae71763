"""Kubernetes objects from files, as `kubectl apply -f` takes them and `kubectl get` prints them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scheduler_core.admission.documents import parse_documents
from scheduler_core.errors import InputError
from scheduler_core.objects.wire import Json, key_of, text_at


class Manifest(NamedTuple):
    origin: str  # the file, and the document in it
    document: Json

    def __str__(self) -> str:
        return f"{self.origin}: {self.document['kind']} {key_of(self.document)}".rstrip()


def read_manifests(name: str, data: bytes) -> list[Manifest]:
    try:
        documents = parse_documents(data)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    manifests: list[Manifest] = []
    for number, document in enumerate(documents, 1):
        if document is not None:
            origin = f"{name}, document {number}" if len(documents) > 1 else name
            manifests.extend(manifests_in(origin, document))
    return manifests


def manifests_in(origin: str, document: Any) -> Iterator[Manifest]:
    kind, api_version = text_at(document, "kind"), text_at(document, "apiVersion")
    if not kind or not api_version:
        raise InputError(f"{origin}: not a Kubernetes object; give it an apiVersion and a kind")
    if not kind.endswith("List"):
        yield Manifest(origin, document)
        return
    items = document.get("items") or []
    if not isinstance(items, list):
        raise InputError(f"{origin}: items is not a list; start each item with a dash")
    # The items of a PodList, as the API prints one, do not repeat their kind.
    implied = {"kind": kind.removesuffix("List"), "apiVersion": api_version}
    for number, item in enumerate(items, 1):
        yield from manifests_in(
            f"{origin}, item {number}", implied | item if type(item) is dict else item
        )
