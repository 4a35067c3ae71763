"""Puts manifests into a simulated cluster, as `kubectl apply` would."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from scheduler_core.admission.manifests import Manifest
from scheduler_core.errors import ConflictError, InputError, RefusedError
from scheduler_core.objects.kinds import WATCHED, Kind, kind_of, read
from scheduler_core.objects.times import to_seconds
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json, key_of, merge_patch, text_at
from scheduler_core.simulation.cluster import SimulatedCluster

_MOST_PROBLEMS = 20


def load(cluster: SimulatedCluster, manifests: Sequence[Manifest]) -> list[str]:
    """Returns notes on what was skipped. Raises one error that lists every mistake.

    A malformed object that was printed from a cluster is no mistake in the file: it is kept, and
    gets a cause like any other.
    """
    by_kind: dict[Kind | None, list[Manifest]] = {kind: [] for kind in (*WATCHED, None)}
    for manifest in manifests:
        kind = kind_of(manifest.document)
        by_kind[kind if kind in WATCHED else None].append(manifest)
    problems = []
    for kind in WATCHED:
        for manifest in by_kind[kind]:
            from_a_cluster = text_at(manifest.document, "metadata", "resourceVersion")
            try:
                stored = _apply(cluster, kind, manifest.document)
            except RefusedError as error:
                problems.append(f"{manifest}: {error}")
                continue
            except RecursionError:
                problems.append(f"{manifest}: its values are nested too deeply; flatten them")
                continue
            if not from_a_cluster and (problem := read(kind, stored).problem):
                problems.append(f"{manifest}: {problem}")
    if problems:
        more = len(problems) - _MOST_PROBLEMS
        raise InputError("\n".join(problems[:_MOST_PROBLEMS] + [f"and {more} more"] * (more > 0)))
    skipped = Counter(f"{m.document['kind']} ({m.document['apiVersion']})" for m in by_kind[None])
    return [f"Skipped {count(n, 'object')} of the kind {kind}." for kind, n in skipped.items()]


def moment_of(manifests: Sequence[Manifest], otherwise: float) -> float:
    """When the files were true: their newest creation time, if every PodGroup gives one."""
    stamps = [
        (m.document["kind"], text_at(m.document, "metadata", "creationTimestamp"))
        for m in manifests
    ]
    if all(stamp for kind, stamp in stamps if kind == Kind.POD_GROUP.title):
        with suppress(ValueError):
            return max(to_seconds(datetime.fromisoformat(s)) for s in {s for _, s in stamps if s})
    return otherwise


def _apply(cluster: SimulatedCluster, kind: Kind, document: Json) -> Json:
    """A later document about the same object is merged over the earlier."""
    try:
        return cluster.create(kind, document)
    except ConflictError:
        name = text_at(document, "metadata", "name")
        namespace = text_at(document, "metadata", "namespace") or "default"
        old = cluster.get(kind, f"{namespace}/{name}" if kind.namespaced else name)
        cluster.delete(kind, key_of(old), old["metadata"]["uid"])
        return cluster.create(kind, merge_patch(old, document))
