"""The pods that a Job is made of."""

import msgspec

from scheduler_core.admission.job_spec import Task
from scheduler_core.controllers.jobs.claims import claim_name
from scheduler_core.controllers.jobs.plugins import Plugin
from scheduler_core.controllers.jobs.view import JOB_NAME_KEY, QUEUE_NAME_KEY, JobView
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import GROUP_KEY, JOB_RETRY_KEY, JOB_VERSION_KEY, ROLE_KEY
from scheduler_core.objects.pod_spec import NUMA_POLICY_KEY
from scheduler_core.objects.topology import PARTITION_KEY
from scheduler_core.objects.wire import Json

_INHERITED = tuple(
    f"volcano.sh/{name}"
    for name in (
        "preemptable",
        "cooldown-time",
        "revocable-zone",
        "jdb-min-available",
        "jdb-max-unavailable",
    )
)


def new_pod(blueprint: JobView, plugins: list[Plugin], group: str, task: Task, index: int) -> Json:
    job, template = blueprint.job, msgspec.to_builtins(task.template)  # a deep copy
    meta, own = job.metadata, template.get("metadata", {})
    shared = {
        JOB_NAME_KEY: meta.name,
        ROLE_KEY: task.name,
        "volcano.sh/task-index": str(index),
        QUEUE_NAME_KEY: blueprint.spec.queue,
    }
    labels = _inherited(meta.labels) | own.get("labels", {}) | shared | blueprint.labels
    notes = _inherited(meta.annotations) | own.get("annotations", {}) | shared
    notes |= {
        GROUP_KEY: group,
        JOB_VERSION_KEY: str(job.status.version),
        JOB_RETRY_KEY: str(job.status.retry_count),
        "volcano.sh/template-uid": f"{meta.name}-{task.name}",
    }
    if task.topology_policy:
        notes[NUMA_POLICY_KEY] = task.topology_policy
    if task.partitions:
        labels[PARTITION_KEY] = str(index // task.partitions["partitionSize"])
    spec = template["spec"]
    claims: dict[str, str] = {}
    for volume in blueprint.spec.volumes:
        name = claims.setdefault(claim_name(blueprint, volume), f"job-volume-{len(claims)}")
        for container in spec["containers"]:
            mount = {"name": name, "mountPath": volume["mountPath"]}
            container.setdefault("volumeMounts", []).append(mount)
    for claim, name in claims.items():
        spec.setdefault("volumes", []).append(
            {"name": name, "persistentVolumeClaim": {"claimName": claim}}
        )
    for plugin in plugins:
        plugin.equip(spec, task, index)
    metadata = {"labels": labels, "annotations": notes}
    return blueprint.owned(Kind.POD, blueprint.pod_name(task, index), metadata=metadata, spec=spec)


def _inherited(keys: dict[str, str]) -> dict[str, str]:
    return {key: keys[key] for key in _INHERITED if key in keys}
