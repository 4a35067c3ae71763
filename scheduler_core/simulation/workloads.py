"""The pods that Kubernetes' own controllers would make for a workload, made once."""

from scheduler_core.admission.jobs import MOST_REPLICAS
from scheduler_core.errors import RefusedError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json, dig, key_of, text_at
from scheduler_core.objects.workload import MIN_MEMBER_KEY
from scheduler_core.simulation.cluster import SimulatedCluster


def expand(cluster: SimulatedCluster, kind: Kind, workload: Json) -> None:
    """`workload` has been reviewed and stored."""
    spec, key = workload["spec"], key_of(workload)
    owner = kind.owner(workload["metadata"]["name"], workload["metadata"]["uid"])
    if kind is Kind.DEPLOYMENT:
        notes = dig(workload, "metadata", "annotations")
        metadata = {"annotations": notes, "ownerReferences": [owner]}
        replica_set = Kind.REPLICA_SET.document(key, metadata=metadata, spec=spec)
        expand(cluster, Kind.REPLICA_SET, cluster.create(Kind.REPLICA_SET, replica_set))
        return
    field = "parallelism" if kind is Kind.BATCH_JOB else "replicas"
    pods = 0 if spec.get("suspend") else spec.get(field, 1)
    if kind is Kind.BATCH_JOB and isinstance(spec.get("completions"), int):
        pods = min(pods, spec["completions"])
    is_gang = text_at(workload, "metadata", "annotations", MIN_MEMBER_KEY).strip() not in ("", "1")
    if kind is Kind.STATEFUL_SET and is_gang and spec.get("podManagementPolicy") != "Parallel":
        pods = min(pods, 1)  # the second waits for the first, which waits for its gang
    if pods > MOST_REPLICAS:
        raise RefusedError(
            f"spec.{field}: at most {MOST_REPLICAS:,} pods can be simulated; use fewer"
        )
    template = spec["template"]
    metadata = {name: dig(template, "metadata", name) for name in ("labels", "annotations")}
    # Only a StatefulSet's pods have plain names; the others' could clash with them.
    stem = key if kind is Kind.STATEFUL_SET else f"{key}-{owner['uid'][:5]}"
    for index in range(pods):
        own = metadata | {"ownerReferences": [owner]}
        cluster.create(
            Kind.POD, Kind.POD.document(f"{stem}-{index}", metadata=own, spec=template["spec"])
        )
