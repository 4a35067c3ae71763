"""Puts manifests into a simulated cluster, as `kubectl apply` would."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from scheduler_core.admission.manifests import Manifest
from scheduler_core.admission.review import WORKLOADS, review, unknown_fields
from scheduler_core.admission.schema import Findings
from scheduler_core.errors import ClusterError, ConflictError, InputError, RefusedError
from scheduler_core.objects.kinds import WATCHED, WORKFLOWS, Kind, kind_of
from scheduler_core.objects.times import to_seconds
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json, key_of, merge_patch, text_at
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.workloads import expand

_MOST_PROBLEMS = 20
_LOADED = (*WATCHED, Kind.DEPLOYMENT)


def load(cluster: SimulatedCluster, manifests: Sequence[Manifest]) -> list[str]:
    """Returns notes on what was skipped. Raises one error that lists every mistake.

    A malformed object that was printed from a cluster is no mistake in the file: it is kept, and
    gets a cause like any other.
    """
    by_kind: dict[Kind | None, list[Manifest]] = {kind: [] for kind in (*_LOADED, None)}
    for manifest in manifests:
        kind = kind_of(manifest.document)
        by_kind[kind if kind in _LOADED else None].append(manifest)
    problems: list[str] = []
    notes: list[str] = []
    for kind in _LOADED:
        known: list[object] = []
        for manifest in by_kind[kind]:
            findings = Findings()
            try:
                _load_one(cluster, kind, manifest.document, findings, known)
            except ClusterError as error:
                findings.errors.append(str(error))
            problems += [f"{manifest}: {error}" for error in findings.errors]
            notes += [f"{manifest}: {warning}" for warning in findings.warnings]
    for manifest in by_kind[None]:
        problems += [
            f"{manifest}: {error}" for error in (review(manifest.document) or Findings()).errors
        ]
    if problems:
        more = len(problems) - _MOST_PROBLEMS
        raise InputError("\n".join(problems[:_MOST_PROBLEMS] + [f"and {more} more"] * (more > 0)))
    skipped = Counter(f"{m.document['kind']} ({m.document['apiVersion']})" for m in by_kind[None])
    notes[_MOST_PROBLEMS:] = [f"and {len(notes) - _MOST_PROBLEMS} more"] * (
        len(notes) > _MOST_PROBLEMS
    )
    return notes + [
        f"Skipped {count(n, 'object')} of the kind {kind}." for kind, n in skipped.items()
    ]


def _load_one(
    cluster: SimulatedCluster, kind: Kind, document: Json, findings: Findings, known: list[object]
) -> None:
    if text_at(document, "metadata", "resourceVersion"):
        _apply(cluster, kind, document, findings)
        return
    if kind in (Kind.JOB, Kind.COMMAND, *WORKFLOWS, *WORKLOADS):
        found = review(document) or Findings()
        findings.errors, findings.warnings = found.errors, found.warnings
        if found.errors:
            return
    else:
        # Only what scheduling reads has to be right, so that a sketch needs no image or limits.
        findings.warnings = unknown_fields(kind, document, known)
    stored = _apply(cluster, kind, document, findings)
    if kind in WATCHED and (problem := cluster.record(kind, key_of(stored)).problem):
        findings.errors.append(problem)
    elif kind in WORKLOADS and kind is not Kind.DAEMON_SET:
        expand(cluster, kind, stored)


def moment_of(manifests: Sequence[Manifest], otherwise: float) -> float:
    """When the files were true: their newest creation time, if every group and Job gives one."""
    stamps = [
        (m.document["kind"], text_at(m.document, "metadata", "creationTimestamp"))
        for m in manifests
    ]
    if all(stamp for kind, stamp in stamps if kind in ("PodGroup", "Job")):
        with suppress(ValueError):
            return max(to_seconds(datetime.fromisoformat(s)) for s in {s for _, s in stamps if s})
    return otherwise


def _apply(cluster: SimulatedCluster, kind: Kind, document: Json, findings: Findings) -> Json:
    """A later document about the same object is merged over the earlier."""
    try:
        return cluster.create(kind, document)
    except ConflictError:
        if kind in WORKLOADS:
            raise RefusedError("metadata.name: it is given twice; keep one") from None
        findings.warn(
            "metadata.name", "it is given twice, and the later is merged over the earlier"
        )
        name = text_at(document, "metadata", "name")
        namespace = text_at(document, "metadata", "namespace") or "default"
        old = cluster.get(kind, f"{namespace}/{name}" if kind.namespaced else name)
        cluster.delete(kind, key_of(old), old["metadata"]["uid"])
        generation = {"metadata": {"generation": old["metadata"]["generation"] + 1}}
        return cluster.create(kind, merge_patch(merge_patch(old, document), generation))
