"""An API server and its kubelets, in memory. Time passes only through `advance`."""

import heapq
import math
from collections.abc import Callable, Iterable
from hashlib import blake2s
from itertools import count

from scheduler_core.errors import ConflictError, NotFoundError, RefusedError
from scheduler_core.objects.changes import Change, Gone, Listed, Put
from scheduler_core.objects.kinds import WATCHED, WORKFLOWS, Kind, Record, kind_of, read
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.wire import Json, dig, key_of, merge_patch, text_at
from scheduler_core.simulation.budgets import covered_by, disruptions_allowed
from scheduler_core.simulation.defaults import Defaults
from scheduler_core.simulation.devices import make_claims, release_claims, serve_slices
from scheduler_core.simulation.storage import tend_storage

# A pod with this annotation succeeds after so many seconds. Others run for ever.
RUN_SECONDS_KEY = "simulation.vcweb/run-seconds"
_EVENTS_KEPT = 1000
_SCHEDULED = {"type": "PodScheduled", "status": "True"}
_KEPT = [kind for kind in Kind if kind not in (Kind.EVENT, Kind.LEASE)]


class SimulatedCluster:
    """A `Store`. Stored documents are replaced and never changed, so callers may keep them."""

    def __init__(self, now: float = 0.0) -> None:
        self.now = now
        self._objects: dict[Kind, dict[str, Json]] = {kind: {} for kind in Kind}
        self._records: dict[Kind, dict[str, Record]] = {kind: {} for kind in Kind}
        self._defaults = Defaults(self._objects[Kind.PRIORITY_CLASS])
        self._serial = count(1)
        self._deletions = 0
        self._dependants: dict[str, list[tuple[Kind, str]]] = {}
        self._watchers: list[Callable[[Change], None]] = []
        self._finishing: list[tuple[float, str, str]] = []
        # Budgets that came without a status, with the most pods that each has been seen to cover.
        self._tended_budgets: dict[str, int] = {}

    def watch(self, sink: Callable[[Change], None]) -> Callable[[], None]:
        """List every watched kind, then follow changes. Returns the way to stop."""
        for kind in WATCHED:
            sink(Listed(kind, [self.record(kind, key) for key in self._objects[kind]]))
        self._watchers.append(sink)
        return lambda: self._watchers.remove(sink)

    def get(self, kind: Kind, key: str) -> Json:
        if key not in self._objects[kind]:
            raise NotFoundError(f"{kind.title} {key} does not exist")
        return self._objects[kind][key]

    def record(self, kind: Kind, key: str) -> Record:
        """Each version of an object is read once."""
        if (record := self._records[kind].get(key)) is None:
            record = self._records[kind][key] = read(kind, self.get(kind, key))
        return record

    def items(self, kind: Kind) -> list[Json]:
        return list(self._objects[kind].values())

    def create(self, kind: Kind, document: Json) -> Json:
        document = self._defaults.applied_to(kind, document)
        meta = document.get("metadata")
        name = text_at(meta, "name")
        if not name and (prefix := text_at(meta, "generateName")):
            name = f"{prefix}{next(self._serial):05x}"
        if not name or "/" in name:
            raise RefusedError("metadata.name: give it a name, as text without a slash")
        meta = document["metadata"]
        meta["name"] = name
        if kind.namespaced:
            meta["namespace"] = text_at(meta, "namespace") or "default"
            key = f"{meta['namespace']}/{name}"
        else:
            meta.pop("namespace", None)
            key = name
        if key in self._objects[kind]:
            raise ConflictError(f"{kind.title} {key} exists already")
        if "uid" not in meta:
            # Derived, so that equal input gives equal output, and still new for a recreated object.
            seed = f"{kind.plural}.{kind.api_version}/{key}/{self._deletions}"
            meta["uid"] = _uid_from(seed)
        meta.setdefault("creationTimestamp", to_timestamp(self.now))
        meta.setdefault("generation", 1)
        if owner := _owner_of(document):
            self._dependants.setdefault(owner, []).append((kind, key))
        if kind is Kind.POD and text_at(document, "spec", "nodeName"):
            document = self._start(key, document)
        if kind is Kind.DISRUPTION_BUDGET and "status" not in document:
            self._tended_budgets[key] = 0
        self._store(kind, key, document)
        if kind is Kind.POD and dig(document, "spec", "resourceClaims"):
            make_claims(self, self.get(kind, key))
        elif kind is Kind.CLAIM_TEMPLATE:
            for pod in self.items(Kind.POD):
                make_claims(self, pod)
        return self.get(kind, key)

    def patch(self, kind: Kind, key: str, patch: Json, *, status: bool = False) -> Json:
        old = self._expect(kind, key, patch.get("metadata", {}))
        if kind in (Kind.QUEUE, Kind.JOB, Kind.HYPER_NODE, *WORKFLOWS) or status:
            patch = {name: value for name, value in patch.items() if (name == "status") == status}
        new = merge_patch(old, patch)
        if new == old:
            return old
        if new.get("spec") != old.get("spec"):
            new["metadata"] = new["metadata"] | {"generation": old["metadata"]["generation"] + 1}
        new = self._store(kind, key, new)
        if kind is Kind.POD and text_at(new, "status", "phase") in ("Succeeded", "Failed"):
            release_claims(self, new)
        return new

    def delete(self, kind: Kind, key: str, uid: str) -> None:
        document = self._expect(kind, key, {"uid": uid})
        del self._objects[kind][key]
        self._records[kind].pop(key, None)
        if kind in WATCHED:
            self._tell(Gone(kind, key))
        self._deletions += 1
        if kind is Kind.POD:
            release_claims(self, document)
        for each in self._dependants.pop(uid, ()):  # the garbage collector
            if (dependant := self._objects[each[0]].get(each[1])) and _owner_of(dependant) == uid:
                self.delete(*each, dependant["metadata"]["uid"])

    def bind(self, key: str, uid: str, node: str, annotations: Json | None = None) -> None:
        pod = self._expect(Kind.POD, key, {"uid": uid})
        if dig(pod, "spec", "nodeName") or dig(pod, "spec", "schedulingGates"):
            raise ConflictError(f"pod {key} is bound already, or gated")
        placed = _SCHEDULED | {"lastTransitionTime": to_timestamp(self.now)}
        bound = {"spec": {"nodeName": node}, "status": {"conditions": [placed]}}
        pod = merge_patch(pod, bound | {"metadata": {"annotations": annotations or {}}})
        self._serve(self._store(Kind.POD, key, self._start(key, pod)))

    def _serve(self, pod: Json) -> None:
        """Play the vGPU device plugin."""
        serve_slices(self, pod)

    def evict(self, key: str, uid: str) -> None:
        pod = self._expect(Kind.POD, key, {"uid": uid})
        for budget in (b for b in self.items(Kind.DISRUPTION_BUDGET) if covered_by(b, [pod])):
            if not (allowed := dig(budget, "status", "disruptionsAllowed")):
                raise RefusedError(f"the disruption budget {key_of(budget)} allows no eviction")
            self._allow(key_of(budget), allowed - 1)
        self.delete(Kind.POD, key, uid)

    def tend_budgets(self) -> None:
        for key, expected in list(self._tended_budgets.items()):
            if budget := self._objects[Kind.DISRUPTION_BUDGET].get(key):
                covered = covered_by(budget, self.items(Kind.POD))
                expected = self._tended_budgets[key] = max(expected, len(covered))
                self._allow(key, disruptions_allowed(budget, covered, expected))

    def _allow(self, key: str, disruptions: int) -> None:
        status = {"status": {"disruptionsAllowed": disruptions}}
        self.patch(Kind.DISRUPTION_BUDGET, key, status, status=True)

    @property
    def next_finish(self) -> float:
        return self._finishing[0][0] if self._finishing else math.inf

    def advance(self, to: float) -> None:
        self.now = max(self.now, to)
        while self.next_finish <= self.now:
            moment, key, uid = heapq.heappop(self._finishing)
            if dig(self._objects[Kind.POD].get(key), "metadata", "uid") == uid:
                ended = [{"state": {"terminated": {"finishedAt": to_timestamp(moment)}}}]
                status = {"phase": "Succeeded", "containerStatuses": ended}
                self.patch(Kind.POD, key, {"status": status}, status=True)

    def dump(self) -> list[Json]:
        return [document for kind in _KEPT for document in self.items(kind)]

    def restore(self, documents: Iterable[Json]) -> None:
        for document in documents:
            if kind := kind_of(document):
                self.create(kind, document)

    def _start(self, key: str, pod: Json) -> Json:
        if text_at(pod, "status", "phase") not in ("", "Pending", "Running"):
            return pod
        seconds = text_at(pod, "metadata", "annotations", RUN_SECONDS_KEY)
        if seconds.isdecimal() and len(seconds) < 12:
            heapq.heappush(self._finishing, (self.now + int(seconds), key, pod["metadata"]["uid"]))
        listed = dig(pod, "status", "conditions")
        true = (c for c in listed if dig(c, "status") == "True") if isinstance(listed, list) else ()
        placed = next((c for c in true if dig(c, "type") == "PodScheduled"), _SCHEDULED)
        conditions = [placed, {"type": "Ready", "status": "True"}]
        started: Json = merge_patch(pod, {"status": {"phase": "Running", "conditions": conditions}})
        return started

    def _expect(self, kind: Kind, key: str, preconditions: Json) -> Json:
        document = self.get(kind, key)
        for field in ("uid", "resourceVersion"):
            if preconditions.get(field) not in (None, document["metadata"][field]):
                raise ConflictError(f"{kind.title} {key} has changed")
        return document

    def _store(self, kind: Kind, key: str, document: Json) -> Json:
        meta = document["metadata"] | {"resourceVersion": str(next(self._serial))}
        document = self._objects[kind][key] = document | {"metadata": meta}
        self._records[kind].pop(key, None)
        if kind is Kind.EVENT and len(events := self._objects[kind]) > _EVENTS_KEPT:
            del events[next(iter(events))]
        if self._watchers and kind in WATCHED:
            self._tell(Put(kind, self.record(kind, key)))
        if kind in (Kind.CLAIM, Kind.VOLUME):
            tend_storage(self, kind, document)
        return document

    def _tell(self, change: Change) -> None:
        for sink in self._watchers:
            sink(change)


def _uid_from(seed: str) -> str:
    digits = blake2s(seed.encode(), digest_size=16).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _owner_of(document: Json) -> str:
    owners = dig(document, "metadata", "ownerReferences")
    return text_at(owners[0], "uid") if owners and isinstance(owners, list) else ""
