"""Starts the binding of claims that wait for their first consumer. The cluster does the rest."""

from collections.abc import Iterator

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.storage import SELECTED_NODE_KEY
from scheduler_core.objects.writes import Patch, Write
from scheduler_core.state.cluster import ClusterState

_BOUND_BY_CONTROLLER_KEY = "pv.kubernetes.io/bound-by-controller"


def start_bindings(state: ClusterState) -> Iterator[Write]:
    storage = state.related.storage
    for binding in (each for nomination in state.nominations for each in nomination.bindings):
        if binding.seen or not (claim := storage.claims.get(binding.claim)):
            continue
        if not storage.needs_volume(claim):
            binding.seen = True
        elif not binding.volume:
            metadata = {"uid": claim.uid, "annotations": {SELECTED_NODE_KEY: binding.node}}
            yield Patch(Kind.CLAIM, claim.key, {"metadata": metadata})
        elif (volume := storage.volumes.get(binding.volume)) and volume.available:
            namespace, _, name = claim.key.partition("/")
            reference = {"apiVersion": "v1", "kind": Kind.CLAIM.title, "uid": claim.uid}
            # Conditional, or it could take the volume from a claim that we have yet to see.
            notes = {_BOUND_BY_CONTROLLER_KEY: "yes"}
            patch = {
                "metadata": {"resourceVersion": volume.version, "annotations": notes},
                "spec": {"claimRef": reference | {"namespace": namespace, "name": name}},
            }
            yield Patch(Kind.VOLUME, volume.key, patch)
