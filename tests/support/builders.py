"""Kubernetes objects from short forms, so that a test states only what matters."""

from fractions import Fraction

import yaml

from scheduler_core.configuration import DEFAULT_CONFIGURATION
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import GROUP_KEY, ROLE_KEY
from scheduler_core.objects.quantity import GPU, parse_exact
from scheduler_core.objects.times import to_timestamp

NOW = 1_800_000_000.0
HOUR = 3600


def quantities(short):
    return {GPU if name == "gpu" else name: str(value) for name, value in short.items()}


def node(name, *, labels=None, taints=(), cordoned=False, ready=True, **has):
    return Kind.NODE.document(
        name,
        metadata={"labels": labels or {}},
        spec={"taints": list(taints), "unschedulable": cordoned},
        status={
            "allocatable": quantities({"cpu": 64, "memory": "1Ti", "pods": 110} | has),
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    )


def nodes(number, prefix="n", **options):
    return [node(f"{prefix}{i}", **options) for i in range(1, number + 1)]


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "effect": effect, "value": value}


def queue(name, *, capability=None, guarantee=None, state=None, **spec):
    if capability:
        spec["capability"] = quantities(capability)
    if guarantee:
        spec["guarantee"] = {"resource": quantities(guarantee)}
    return Kind.QUEUE.document(name, spec=spec, **({"status": {"state": state}} if state else {}))


def priority_class(name, value, **fields):
    return Kind.PRIORITY_CLASS.document(name, value=value, **fields)


def pod(name, group="", *, role="", on=None, spec=None, annotations=None, **wants):
    notes = {GROUP_KEY: group, ROLE_KEY: role} | (annotations or {})
    container = {"name": "main", "image": "none", "resources": {"limits": quantities(wants)}}
    placed = {"nodeName": on} if on else {}
    return Kind.POD.document(
        f"default/{name}",
        metadata={"annotations": {key: value for key, value in notes.items() if value}},
        spec={"schedulerName": "volcano", "containers": [container]} | placed | (spec or {}),
    )


def pod_group(name, minimum=1, *, reserves=None, phase=None, age=0, **spec):
    spec["minMember"] = minimum
    if reserves:
        spec["minResources"] = quantities(reserves)
    return Kind.POD_GROUP.document(
        f"default/{name}",
        metadata={"creationTimestamp": to_timestamp(NOW - age)},
        spec=spec,
        **({"status": {"phase": phase}} if phase else {}),
    )


def members(group, number, role="", **options):
    return [pod(f"{group}-{role or 'w'}-{i}", group, role=role, **options) for i in range(number)]


def gang(name, pods=1, *, minimum=None, queue="default", on=None, spec=None, **options):
    """A group of like pods. It reserves what its minimum requests, unless told otherwise."""
    minimum = pods if minimum is None else minimum
    known = ("reserves", "phase", "age", "priorityClassName")
    of_group = {key: options.pop(key) for key in known if key in options}
    least = {r: f"{int(parse_exact(q) * minimum * Fraction(1000))}m" for r, q in options.items()}
    of_group = {"reserves": least, "phase": "Running" if on else None} | of_group
    return [
        pod_group(name, minimum, queue=queue, **of_group),
        *members(name, pods, on=on, spec=spec, **options),
    ]


def conf(actions="enqueue, allocate, backfill", *, without=(), gather_after=None, **plugins):
    """The default configuration, with a plugin's entry extended by the keyword of its name."""
    document = yaml.safe_load(DEFAULT_CONFIGURATION) | {"actions": actions}
    for tier in document["tiers"]:
        kept = [entry for entry in tier["plugins"] if entry["name"] not in without]
        tier["plugins"] = [entry | plugins.get(entry["name"], {}) for entry in kept]
    if gather_after:
        arguments = {"gather-after": gather_after}
        document["configurations"] = [{"name": "allocate", "arguments": arguments}]
    return yaml.safe_dump(document).encode()


def factor(value):
    return conf(overcommit={"arguments": {"overcommit-factor": value}})


def flatten(objects):
    for each in objects:
        yield from flatten(each) if isinstance(each, list) else [each]


def task(name, replicas=1, *, minimum=None, after=None, spec=None, policies=None, **wants):
    container = {"name": "main", "image": "none", "resources": {"limits": quantities(wants)}}
    fields = {
        "name": name,
        "replicas": replicas,
        "minAvailable": minimum,
        "dependsOn": after and {"name": after},
        "policies": policies,
        "template": {"spec": {"containers": [container], "restartPolicy": "Never"} | (spec or {})},
    }
    return {key: value for key, value in fields.items() if value is not None}


def job(name, *tasks, **spec):
    return Kind.JOB.document(f"default/{name}", spec={"tasks": list(tasks), **spec})


def on(event, action, **fields):
    return [{"exitCode" if isinstance(event, int) else "event": event, "action": action, **fields}]


def command(action, name, kind=Kind.JOB):
    target = {"apiVersion": kind.api_version, "kind": kind.title, "name": name}
    return Kind.COMMAND.document(f"default/{name}-{action.lower()}", action=action, target=target)


def workload(kind, name, replicas, *, minimum=None, queue="default", **wants):
    template = task(name, spec={"schedulerName": "volcano"}, **wants)["template"]
    notes = {"scheduling.volcano.sh/queue-name": queue}
    template["metadata"] = {"labels": {"app": name}, "annotations": notes}
    if kind is Kind.BATCH_JOB:
        spec = {"parallelism": replicas, "completions": replicas}
    else:
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
        template["spec"]["restartPolicy"] = "Always"
    gang = {"scheduling.volcano.sh/group-min-member": str(minimum)} if minimum else {}
    return kind.document(
        f"default/{name}", metadata={"annotations": gang}, spec=spec | {"template": template}
    )
