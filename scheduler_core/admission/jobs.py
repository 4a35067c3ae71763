"""A Job's defaults and rules. The controller and `vcweb validate` both come through here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from scheduler_core.admission.job_plugins import read_plugins
from scheduler_core.admission.job_spec import Action, Event, JobSpec, LifecyclePolicy, Task
from scheduler_core.admission.names import LONGEST_LABEL, check_dns_label, is_object_name
from scheduler_core.admission.schema import COUNT, Findings, Map, choose, conform
from scheduler_core.admission.templates import (
    TEMPLATE,
    check_template,
    containers_of,
    with_limits_as_requests,
)
from scheduler_core.errors import InputError
from scheduler_core.objects.pod import SCHEDULER_NAME
from scheduler_core.objects.quantity import CPU, parse_exact
from scheduler_core.objects.queue import DEFAULT, ROOT
from scheduler_core.objects.times import as_run_time, parse_duration
from scheduler_core.objects.wire import Json, dig, merge_patch
from scheduler_core.objects.workload import duration_of

MOST_REPLICAS = 100_000
MOST_TASKS = 1000
_DEFAULT_MAX_RETRY = 3

TOPOLOGY = {"mode": ("hard", "soft"), "highestTierAllowed": COUNT, "highestTierName": str}
_EVENT = tuple(event.value for event in Event)
_POLICY = {
    "action": tuple(action.value for action in Action),
    "event": ("", *_EVENT),
    "events": [_EVENT],
    "exitCode": range(-(2**31), 2**31),
    "timeout": str,
}
_TASK = {
    "name": str,
    "replicas": COUNT,
    "minAvailable": COUNT,
    "maxRetry": range(-1, 2**31),
    "template": TEMPLATE,
    "policies": [_POLICY],
    "dependsOn": {"name": [str], "iteration": ("", "any", "all")},
    "topologyPolicy": ("", "none", "best-effort", "restricted", "single-numa-node"),
    "partitionPolicy": {
        **dict.fromkeys(("totalPartitions", "partitionSize", "minPartitions"), COUNT),
        "networkTopology": TOPOLOGY,
    },
}
_SPEC = {
    **dict.fromkeys(("schedulerName", "queue", "priorityClassName", "runningEstimate"), str),
    **dict.fromkeys(("minAvailable", "maxRetry", "ttlSecondsAfterFinished"), COUNT),
    "minSuccess": range(1, 2**31),
    "plugins": Map([str]),
    "policies": [_POLICY],
    "volumes": [{"mountPath": str, "volumeClaimName": str, "volumeClaim": dict}],
    "networkTopology": TOPOLOGY,
    "tasks": [_TASK],
}


def review_job(name: str, given: Json, findings: Findings) -> JobSpec | None:
    """The defaulted spec, or None if `findings` has errors."""
    if isinstance(listed := given.get("tasks"), list) and len(listed) > MOST_TASKS:
        findings.error("spec.tasks", f"a Job may have {MOST_TASKS:,} tasks at most; split it")
        return None
    spec = conform(given, _SPEC, "spec", findings)
    tasks = [_task(i, task, spec, findings) for i, task in enumerate(spec.get("tasks", ()))]
    by_name = {task.name: task for task in tasks}
    plugins = spec.get("plugins", {})
    if "plugins" in spec:
        for bare in given["plugins"]:
            if given["plugins"][bare] is None:
                findings.warn(
                    f"spec.plugins.{bare}",
                    "Kubernetes drops a key without a value; write [] after it",
                )
    job = JobSpec(
        queue=spec.get("queue") or DEFAULT,
        min_available=spec.get("minAvailable") or sum(task.min_available for task in tasks),
        min_success=spec.get("minSuccess"),
        max_retry=spec.get("maxRetry") or _DEFAULT_MAX_RETRY,
        priority_class=spec.get("priorityClassName", ""),
        time_to_live=spec.get("ttlSecondsAfterFinished"),
        run_time=as_run_time(duration_of(spec.get("runningEstimate"))),
        plugins=read_plugins(plugins, by_name, findings),
        policies=_policies(spec.get("policies", ()), "spec.policies", findings),
        volumes=tuple(spec.get("volumes", ())),
        network_topology=spec.get("networkTopology"),
        tasks=by_name,
    )
    if spec.get("runningEstimate") and not job.run_time:
        advice = "it gives no run time, and is ignored; write one such as 45m or 10h30m"
        findings.warn("spec.runningEstimate", advice)
    _check_sizes(job, tasks, findings)
    _check_names(name, job, tasks, findings)
    _check_dependencies(tasks, by_name, findings)
    _check_volumes(job.volumes, findings)
    check_topology(spec.get("networkTopology", {}), "spec.networkTopology", findings)
    return None if findings.errors else job


def check_topology(topology: Json, path: str, findings: Findings) -> None:
    if "highestTierAllowed" in topology and topology.get("highestTierName"):
        findings.error(path, "it has both highestTierAllowed and highestTierName; keep one")


def _task(position: int, task: Json, job: Json, findings: Findings) -> Task:
    path, replicas = f"spec.tasks[{position}]", task.get("replicas", 0)
    partitions = task.get("partitionPolicy", {})
    by_partitions = partitions.get("minPartitions", 0) * partitions.get("partitionSize", 0)
    minimum = task.get("minAvailable", by_partitions or replicas)
    if "replicas" not in task and not any(
        e.startswith(f"{path}.replicas") for e in findings.errors
    ):
        findings.warn(f"{path}.replicas", "missing, so it will have no pods; add it")
    if minimum > replicas:
        message = f"{minimum} is more than its {replicas} replicas; lower it or add replicas"
        findings.error(f"{path}.minAvailable", message)
    if partitions:
        _check_partitions(partitions, replicas, minimum, path, findings)

    template, before = task.get("template", {}), len(findings.errors)
    check_template(template, f"{path}.template", findings, check_mounts=True)
    pod = template.get("spec", {})
    if task.get("topologyPolicy", "") not in ("", "none") and len(findings.errors) == before:
        cpus = (
            dig(c, "resources", "requests", CPU)
            for c in containers_of(with_limits_as_requests(pod))
        )
        if not all((cpu := parse_exact(text or 0)) and cpu.denominator == 1 for text in cpus):
            findings.error(
                f"{path}.topologyPolicy", "it needs whole cpus; request 1 or more in each container"
            )
    defaults = {
        "schedulerName": pod.get("schedulerName") or job.get("schedulerName") or SCHEDULER_NAME,
        "priorityClassName": pod.get("priorityClassName") or job.get("priorityClassName") or None,
        "dnsPolicy": pod.get("dnsPolicy")
        or ("ClusterFirstWithHostNet" if pod.get("hostNetwork") else None),
    }
    if defaults["schedulerName"] != SCHEDULER_NAME:
        findings.warn(
            f"{path}.template.spec.schedulerName",
            f"its pods go to the scheduler {defaults['schedulerName']}, which does not start them "
            f"with the gang; remove the name or use {SCHEDULER_NAME}",
        )
    return Task(
        name=task.get("name") or f"default{position}",
        replicas=replicas,
        min_available=minimum,
        max_retry=task.get("maxRetry") or _DEFAULT_MAX_RETRY,
        template=merge_patch(template, {"spec": defaults}),
        policies=_policies(task.get("policies", ()), f"{path}.policies", findings),
        depends_on=tuple(dig(task, "dependsOn", "name") or ()),
        needs_only_one=dig(task, "dependsOn", "iteration") == "any",
        topology_policy=task.get("topologyPolicy", ""),
        partitions=partitions,
    )


def _check_partitions(
    policy: Json, replicas: int, minimum: int, path: str, findings: Findings
) -> None:
    size, least = policy.get("partitionSize", 0), policy.get("minPartitions", 0)
    if not size or replicas != (whole := policy.get("totalPartitions", 0) * size):
        fix = f"set it to {whole}" if size else "give a partitionSize"
        findings.error(f"{path}.replicas", f"it must be totalPartitions × partitionSize; {fix}")
    if least and minimum != least * size:
        message = f"it must be minPartitions × partitionSize; set it to {least * size}"
        findings.error(f"{path}.minAvailable", message)
    check_topology(
        policy.get("networkTopology", {}), f"{path}.partitionPolicy.networkTopology", findings
    )


def _policies(given: Sequence[Json], path: str, findings: Findings) -> tuple[LifecyclePolicy, ...]:
    policies, seen = [], Counter[object]()
    for position, policy in enumerate(given):
        at, code = f"{path}[{position}]", policy.get("exitCode")
        events = frozenset(filter(None, [policy.get("event"), *policy.get("events", ())]))
        already_refused = any(error.startswith(at) for error in findings.errors)
        if bool(events) == (code is not None) and not already_refused:
            findings.error(at, "a policy takes either events or an exitCode; give exactly one")
        if code == 0:
            findings.error(f"{at}.exitCode", "0 is success; use the event TaskCompleted")
        seen.update([*events, *([code] if code else [])])
        if repeated := sorted(str(each) for each in (*events, code) if seen[each] > 1):
            findings.error(at, f"{repeated[0]} has a policy already; keep one of them")
        try:
            timeout = parse_duration(policy.get("timeout") or "0s")
        except InputError as error:
            findings.error(f"{at}.timeout", str(error))
            continue
        if Event.POD_PENDING in events and not timeout:
            findings.warn(at, "PodPending is never raised at once; give it a timeout")
        if "action" in policy:
            policies.append(LifecyclePolicy(Action(policy["action"]), events, code, timeout))
        else:
            findings.error(f"{at}.action", f"missing; use one of {', '.join(Action)}")
    if Event.ANY in seen and sum(isinstance(each, str) for each in seen) > 1:
        findings.error(path, "* covers every event; remove it or the other events")
    return tuple(policies)


def _check_sizes(job: JobSpec, tasks: Sequence[Task], findings: Findings) -> None:
    replicas = sum(task.replicas for task in tasks)
    if not tasks:
        findings.error("spec.tasks", "there is no task; add one with replicas and a template")
    elif replicas > MOST_REPLICAS:
        message = (
            f"{replicas:,} replicas are more than the {MOST_REPLICAS:,} a Job may have; split it"
        )
        findings.error("spec.tasks", message)
    elif job.min_available > max(replicas, sum(task.min_available for task in tasks)):
        message = f"{job.min_available} is more than the {replicas} replicas of all tasks; lower it"
        findings.error("spec.minAvailable", message)
    if (job.min_success or 0) > replicas:
        findings.warn(
            "spec.minSuccess", f"it is more than the {replicas} replicas, so the Job will fail"
        )


def _check_names(name: str, job: JobSpec, tasks: Sequence[Task], findings: Findings) -> None:
    if job.queue == ROOT or not is_object_name(job.queue):
        findings.error(
            "spec.queue", f"{job.queue[:70]!r} takes no Jobs; name a queue such as default"
        )
    names = Counter(task.name for task in tasks)
    for position, task in enumerate(tasks):
        path = f"spec.tasks[{position}].name"
        check_dns_label(task.name, path, findings)
        if names[task.name] > 1 and task is job.tasks[task.name]:
            findings.error(path, f"two tasks are named {task.name}; rename one")
        # With svc a pod's name becomes its hostname, so the longest one must fit.
        index = max(position, task.replicas - 1) if "svc" in job.plugins else position
        if len(pod := f"{name}-{task.name}-{index}") > LONGEST_LABEL:
            findings.error(
                path,
                f"the pod name {pod[:90]} is over 63 characters; shorten the Job's name or this",
            )
    if "svc" in job.plugins and (name[:1].isdigit() or "." in name):
        findings.error(
            "metadata.name", "it names the Job's Service; start with a letter and use no dots"
        )


def _check_dependencies(
    tasks: Sequence[Task], by_name: Mapping[str, Task], findings: Findings
) -> None:
    for position, task in enumerate(tasks):
        for name in task.depends_on:
            if name not in by_name:
                message = f"there is no task {name[:70]!r}; {choose(name, tuple(by_name))}"
                findings.error(f"spec.tasks[{position}].dependsOn.name", message)
    try:
        TopologicalSorter({task.name: task.depends_on for task in tasks}).prepare()
    except CycleError as error:
        findings.error(
            "spec.tasks[].dependsOn", f"{' → '.join(error.args[1])} is a cycle; break it"
        )


def _check_volumes(volumes: Sequence[Json], findings: Findings) -> None:
    paths = Counter(volume.get("mountPath") for volume in volumes)
    for position, volume in enumerate(volumes):
        at = f"spec.volumes[{position}]"
        if not volume.get("mountPath") or paths[volume["mountPath"]] > 1:
            findings.error(f"{at}.mountPath", "missing or repeated; give each volume its own")
        # Both are there once a controller has made the claim and noted its name.
        if not volume.get("volumeClaimName") and "volumeClaim" not in volume:
            findings.error(at, "it has no claim; give either volumeClaim or volumeClaimName")
