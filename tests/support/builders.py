"""Kubernetes objects from short forms, so that a test states only what matters."""

from fractions import Fraction
from itertools import chain, repeat

import yaml

from scheduler_core.configuration import DEFAULT_CONFIGURATION
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import GROUP_KEY, ROLE_KEY
from scheduler_core.objects.quantity import GPU, parse_exact
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.wire import REQUIRED

NOW = 1_800_000_000.0
HOUR = 3600


def quantities(short):
    return {GPU if name == "gpu" else name: str(value) for name, value in short.items()}


def node(name, *, labels=None, taints=(), cordoned=False, ready=True, **has):
    return Kind.NODE.document(
        name,
        metadata={"labels": {"kubernetes.io/hostname": name} | (labels or {})},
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


def queue(name, *, capability=None, guarantee=None, deserved=None, state=None, notes=None, **spec):
    if deserved:
        spec["deserved"] = quantities(deserved)
    if capability:
        spec["capability"] = quantities(capability)
    if guarantee:
        spec["guarantee"] = {"resource": quantities(guarantee)}
    status = {"status": {"state": state}} if state else {}
    return Kind.QUEUE.document(name, metadata={"annotations": notes or {}}, spec=spec, **status)


def priority_class(name, value, **fields):
    return Kind.PRIORITY_CLASS.document(name, value=value, **fields)


def pod(name, group="", *, role="", on=None, spec=None, annotations=None, labels=None, **wants):
    notes = {GROUP_KEY: group, ROLE_KEY: role} | (annotations or {})
    container = {"name": "main", "image": "none", "resources": {"limits": quantities(wants)}}
    placed = {"nodeName": on} if on else {}
    return Kind.POD.document(
        f"default/{name}",
        metadata={
            "annotations": {key: value for key, value in notes.items() if value},
            "labels": ({"group": group} if group else {}) | (labels or {}),
        },
        spec={"schedulerName": "volcano", "containers": [container]} | placed | (spec or {}),
    )


def pod_group(name, minimum=1, *, reserves=None, phase=None, age=0, notes=None, **spec):
    spec["minMember"] = minimum
    if reserves:
        spec["minResources"] = quantities(reserves)
    return Kind.POD_GROUP.document(
        f"default/{name}",
        metadata={"creationTimestamp": to_timestamp(NOW - age), "annotations": notes or {}},
        spec=spec,
        **({"status": {"phase": phase}} if phase else {}),
    )


def members(group, number, role="", *, on=None, **options):
    """`on` is one node for all, or a list with a node for each of the first."""
    places = chain(on, repeat(None)) if isinstance(on, list) else repeat(on)
    return [
        pod(f"{group}-{role or 'w'}-{i}", group, role=role, on=place, **options)
        for i, place in zip(range(number), places, strict=False)
    ]


def gang(name, pods=1, *, minimum=None, queue="default", on=None, spec=None, **options):
    """A group of like pods. It reserves what its minimum requests, unless told otherwise."""
    minimum = pods if minimum is None else minimum
    known = ("reserves", "phase", "age", "priorityClassName", "notes", "networkTopology")
    of_group = {key: options.pop(key) for key in known if key in options}
    of_pods = {key: options.pop(key) for key in ("annotations", "labels") if key in options}
    least = {r: f"{int(parse_exact(q) * minimum * Fraction(1000))}m" for r, q in options.items()}
    of_group = {"reserves": least, "phase": "Running" if on else None} | of_group
    return [
        pod_group(name, minimum, queue=queue, **of_group),
        *members(name, pods, on=on, spec=spec, **of_pods, **options),
    ]


def conf(
    actions="enqueue, allocate, backfill",
    *,
    without=(),
    gather_after=None,
    arguments=None,
    **plugins,
):
    """The default configuration, with a plugin's entry extended or added by its keyword.

    `arguments` are those of the actions, by action.
    """
    document = yaml.safe_load(DEFAULT_CONFIGURATION) | {"actions": actions}
    for tier in document["tiers"]:
        kept = [entry for entry in tier["plugins"] if entry["name"] not in without]
        tier["plugins"] = [entry | plugins.pop(entry["name"], {}) for entry in kept]
    tier["plugins"] += [{"name": name} | entry for name, entry in plugins.items()]
    if gather_after:
        arguments = {"allocate": {"gather-after": gather_after}}
    if arguments:
        document["configurations"] = [{"name": n, "arguments": a} for n, a in arguments.items()]
    return yaml.safe_dump(document).encode()


def by_capacity(actions="enqueue, allocate, backfill", **plugins):
    return conf(actions, without=["proportion"], **{"capacity": {}} | plugins)


def selecting(key="kubernetes.io/hostname", **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def near(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def apart(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def spread(term, when="DoNotSchedule", **fields):
    return {
        "topologySpreadConstraints": [{"maxSkew": 1, "whenUnsatisfiable": when} | term | fields]
    }


def disruption_budget(group, allowed=None, name=None, **spec):
    status = {} if allowed is None else {"status": {"disruptionsAllowed": allowed}}
    spec["selector"] = {"matchLabels": {"group": group}}
    return Kind.DISRUPTION_BUDGET.document(f"default/{name or group}", spec=spec, **status)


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
        spec |= {"podManagementPolicy": "Parallel"} if kind is Kind.STATEFUL_SET else {}
        template["spec"]["restartPolicy"] = "Always"
    gang = {"scheduling.volcano.sh/group-min-member": str(minimum)} if minimum else {}
    return kind.document(
        f"default/{name}", metadata={"annotations": gang}, spec=spec | {"template": template}
    )


def cron_job(name, schedule="*/10 * * * *", job_spec=None, **spec):
    template = {"spec": job_spec or {"tasks": [task("w", cpu=1)]}}
    spec = {"schedule": schedule, "jobTemplate": template} | spec
    return Kind.CRON_JOB.document(f"default/{name}", spec=spec)


def job_template(name, **spec):
    return Kind.JOB_TEMPLATE.document(f"default/{name}", spec={"tasks": [task("w", cpu=1)]} | spec)


def job_flow(name, retain="retain", **steps):
    """Each keyword is a step, with the steps that it waits for."""
    flows = [{"name": step, "dependsOn": {"targets": after}} for step, after in steps.items()]
    return Kind.JOB_FLOW.document(
        f"default/{name}", spec={"flows": flows, "jobRetainPolicy": retain}
    )


def with_metadata(document, **metadata):
    return document | {"metadata": document["metadata"] | metadata}
