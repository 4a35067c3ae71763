"""Writes the ResourceClaims of nominated pods, and releases those that no pod is about to use."""

from collections.abc import Iterator

import msgspec

from scheduler_core.controllers.dispatch import Dispatcher
from scheduler_core.objects.device_claims import (
    FINALIZER,
    Allocation,
    Consumer,
    ResourceClaim,
    Results,
)
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.labels import NodeTerm
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import WriteClaim
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.devices.catalogue import Catalogue

_RELEASED: Json = {"allocation": None, "reservedFor": None, "devices": None}


class ClaimController:
    """Each write is made against the version that we know, so the cluster refuses a stale one."""

    def __init__(self, state: ClusterState, dispatcher: Dispatcher) -> None:
        self._state = state
        self._dispatcher = dispatcher
        self._claims = state.devices.claims

    def run(self, now: float) -> bool:
        """Send what is due. True if something may have to be sent again."""
        claims, state = self._claims, self._state
        if state.observing or not claims.records:
            return False
        # The devices of a write stay held until its outcome is known, so it must have one.
        for written in claims.written.values():
            self._dispatcher.send(written.write, now)
        wanted = self._wanted()
        for key, pods in wanted.items():
            if self._is_free_to_write(key, now):
                self._advance(claims.records[key], pods, now)
        for key in sorted(claims.orphans):
            if self._is_free_to_write(key, now) and not any(
                p.has_room for p in claims.pods_of(key)
            ):
                self._send(
                    WriteClaim(key, claims.records[key].version, status=_RELEASED), None, now
                )
        return bool(wanted or claims.written or claims.orphans)

    def _wanted(self) -> dict[str, list[Pod]]:
        """The claims that nominations wait for, each with the pods to reserve it for."""
        wanted: dict[str, list[Pod]] = {}
        for nomination in self._state.nominations:
            for then, node in nomination.assignments if nomination.for_devices else ():
                pod = self._state.pods.get(then.key)
                if not pod or not pod.devices or pod.pipelined != node:
                    continue
                for key in {each.key for each in pod.devices.claims}:
                    claim = self._claims.records.get(key)
                    if claim and not (claim.allocation and claim.is_reserved_for(pod.uid)):
                        wanted.setdefault(key, []).append(pod)
        return wanted

    def _is_free_to_write(self, key: str, now: float) -> bool:
        is_out = self._dispatcher.awaits(Kind.RESOURCE_CLAIM, key, now)
        return not is_out and key not in self._claims.written

    def _advance(self, claim: ResourceClaim, pods: list[Pod], now: float) -> None:
        """First the finalizer, and once that shows, the status."""
        if FINALIZER not in claim.finalizers:
            write = WriteClaim(claim.key, claim.version, (*claim.finalizers, FINALIZER))
            self._dispatcher.send(write, now)
            return
        consumers = [Consumer("pods", pod.key.partition("/")[2], pod.uid) for pod in pods]
        status: Json = {"reservedFor": msgspec.to_builtins([*claim.reserved_for, *consumers])}
        if not (allocation := claim.allocation):
            catalogue, results = self._state.devices.catalogue, _given_for(claim.key, pods)
            if results is None:
                return
            allocation = Allocation(results, catalogue.reach_of(results))
            status["allocation"] = _to_json(claim, allocation, catalogue)
        self._send(WriteClaim(claim.key, claim.version, status=status), allocation, now)

    def _send(self, write: WriteClaim, allocation: Allocation | None, now: float) -> None:
        self._claims.note_write(write, allocation)
        self._dispatcher.send(write, now)


def _given_for(key: str, pods: list[Pod]) -> Results | None:
    for devices in filter(None, (pod.devices for pod in pods)):
        names = {each.name for each in devices.claims if each.key == key}
        for name, results in devices.given.claims:
            if name in names:
                return results
    return None


def _to_json(claim: ResourceClaim, allocation: Allocation, catalogue: Catalogue) -> Json:
    results = []
    for request, (driver, pool, device) in allocation.results:
        result: Json = {"request": request, "driver": driver, "pool": pool, "device": device}
        if (chosen := claim.spec.asks.alternative(request)) and chosen.tolerations:
            result["tolerations"] = msgspec.to_builtins(list(chosen.tolerations))
        results.append(result)
    devices: Json = {"results": results}
    if config := list(_config(claim, allocation.results, catalogue)):
        devices["config"] = config
    if allocation.reach is None:
        return {"devices": devices}
    terms = list(map(_term_to_json, allocation.reach))
    return {"devices": devices, "nodeSelector": {"nodeSelectorTerms": terms}}


def _config(claim: ResourceClaim, results: Results, catalogue: Catalogue) -> Iterator[Json]:
    """The classes' entries, and then the claim's own, for the alternatives that were chosen."""
    names = dict.fromkeys(request for request, _ in results)
    chosen = list(filter(None, map(claim.spec.asks.alternative, names)))
    for name in dict.fromkeys(each.device_class for each in chosen):
        requests = [each.name for each in chosen if each.device_class == name]
        for entry in catalogue.classes[name].config if name in catalogue.classes else ():
            yield {"source": "FromClass", "requests": requests} | entry
    for entry in claim.spec.config:
        if not (named := entry.get("requests", [])) or any(e.is_among(named) for e in chosen):
            yield {"source": "FromClaim"} | entry


def _term_to_json(term: NodeTerm) -> Json:
    fields = {"matchExpressions": term.match_expressions, "matchFields": term.match_fields}
    return {
        name: [{"key": r.key, "operator": r.operator, "values": list(r.values)} for r in some]
        for name, some in fields.items()
        if some
    }
