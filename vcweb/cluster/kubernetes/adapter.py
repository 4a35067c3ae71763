"""The `Cluster` Protocol over a real API server."""

from scheduler_core.errors import RefusedError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json, decode, text_at
from vcweb.cluster import Sink, Survey, Watch
from vcweb.cluster.kubernetes.connection import Connection, path_of
from vcweb.cluster.kubernetes.lists import pages
from vcweb.cluster.kubernetes.permissions import (
    NODE_LOCK,
    SCHEDULING,
    by_effect,
    lock_warnings,
    missing,
)
from vcweb.cluster.kubernetes.survey import survey_kinds
from vcweb.cluster.kubernetes.watch import Reflectors


class Kubernetes:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def watch(self, sink: Sink) -> Watch:
        return Reflectors(self._connection, sink)

    def survey(self, *, scheduling: bool) -> Survey:
        if not scheduling:
            return Survey(findings=survey_kinds(self._connection))
        lacking = missing(self._connection, (each for each in SCHEDULING if each.without))
        advice = "Apply deploy/scheduler-role.yaml again."
        warnings = [f"{sentence} {advice}" for sentence in by_effect(lacking).values()]
        to_lock = missing(self._connection, NODE_LOCK)
        locking = Survey(list(map(str, to_lock)), lock_warnings(to_lock))
        return Survey(list(map(str, lacking)), warnings, for_node_lock=locking)

    def ping(self) -> None:
        self._connection.call("GET", path_of(Kind.QUEUE), query={"limit": 1}, hurried=True)

    def get(self, kind: Kind, key: str) -> Json:
        return decode(self._connection.call("GET", path_of(kind, key)), dict)

    def items(self, kind: Kind) -> list[Json]:
        listed = pages(self._connection, path_of(kind), {})
        return [decode(item, dict) for page in listed for item in page.items or ()]

    def create(self, kind: Kind, document: Json) -> Json:
        collection = path_of(kind, f"{text_at(document, 'metadata', 'namespace')}/")
        try:
            created = self._connection.call("POST", collection, document)
        except RefusedError as error:
            # Some clusters let only those who may update an owner's finalizers block its deletion.
            if "cannot set blockOwnerDeletion" not in str(error):
                raise
            created = self._connection.call("POST", collection, _without_blocking(document))
        return decode(created, dict)

    def patch(self, kind: Kind, key: str, patch: Json, *, status: bool = False) -> Json:
        # A PodGroup has no status subresource.
        path = path_of(kind, key) + ("/status" if status and kind is not Kind.POD_GROUP else "")
        # A plain merge would replace a pod's list of conditions, and wipe the kubelet's.
        style = "strategic-merge" if kind is Kind.POD else "merge"
        content_type = f"application/{style}-patch+json"
        return decode(self._connection.call("PATCH", path, patch, content_type=content_type), dict)

    def delete(self, kind: Kind, key: str, uid: str) -> None:
        options = {"preconditions": {"uid": uid}, "propagationPolicy": "Background"}
        self._connection.call("DELETE", path_of(kind, key), options)

    def bind(self, key: str, uid: str, node: str, annotations: Json | None = None) -> None:
        # Without the UID, a recreated pod of the same name would take the old one's place.
        binding = {
            "metadata": {"name": key.partition("/")[2], "uid": uid, "annotations": annotations},
            "target": {"name": node},
        }
        self._connection.call("POST", f"{path_of(Kind.POD, key)}/binding", binding)

    def evict(self, key: str, uid: str) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": key.partition("/")[2]},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        self._connection.call("POST", f"{path_of(Kind.POD, key)}/eviction", eviction)


def _without_blocking(document: Json) -> Json:
    metadata = document["metadata"]
    owners = [each | {"blockOwnerDeletion": False} for each in metadata["ownerReferences"]]
    return document | {"metadata": metadata | {"ownerReferences": owners}}
