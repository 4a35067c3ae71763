"""Pod specs: the common mistakes that Kubernetes would refuse only when the pod is made."""

from collections import Counter
from fractions import Fraction
from typing import Any

from scheduler_core.admission.names import METADATA, check_dns_label, check_labels
from scheduler_core.admission.schema import COUNT, Findings, Map, Open
from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import is_resource
from scheduler_core.objects.kinds import Kind, read
from scheduler_core.objects.quantity import CPU, GPU, MEMORY, VGPU_NUMBER, VGPU_PERCENT, parse_exact
from scheduler_core.objects.wire import Json, dig, merge_patch


def _all(description: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), description)


_PORT_NUMBER = range(65536)
_RESOURCES = Open(requests=Map(object), limits=Map(object), claims=list)
_CONTAINER = Open(
    **_all(
        str, "name image workingDir restartPolicy terminationMessagePath terminationMessagePolicy"
    ),
    **_all([str], "command args"),
    **_all(list, "envFrom resizePolicy restartPolicyRules volumeDevices"),
    **_all(dict, "lifecycle livenessProbe readinessProbe startupProbe securityContext"),
    **_all(bool, "stdin stdinOnce tty"),
    imagePullPolicy=("", "Always", "IfNotPresent", "Never"),
    env=[Open(name=str, value=str, valueFrom=dict)],
    ports=[Open(_all(str, "name protocol hostIP") | _all(_PORT_NUMBER, "containerPort hostPort"))],
    resources=_RESOURCES,
    volumeMounts=[
        Open(
            _all(str, "name mountPath subPath subPathExpr mountPropagation recursiveReadOnly"),
            readOnly=bool,
        )
    ],
)
POD_SPEC = Open(
    **_all([_CONTAINER], "containers initContainers"),
    **_all(str, "dnsPolicy hostname hostnameOverride nodeName preemptionPolicy priorityClassName"),
    **_all(str, "runtimeClassName schedulerName serviceAccount serviceAccountName subdomain"),
    **_all(bool, "automountServiceAccountToken enableServiceLinks hostIPC hostNetwork hostPID"),
    **_all(bool, "hostUsers setHostnameAsFQDN shareProcessNamespace"),
    **_all(dict, "affinity dnsConfig os overhead schedulingGroup securityContext"),
    **_all(
        [dict], "ephemeralContainers hostAliases imagePullSecrets readinessGates resourceClaims"
    ),
    **_all([dict], "schedulingGates tolerations topologySpreadConstraints volumes"),
    **_all(COUNT, "activeDeadlineSeconds terminationGracePeriodSeconds"),
    priority=int,
    nodeSelector=Map(str),
    resources=_RESOURCES,
    restartPolicy=("", "Always", "OnFailure", "Never"),
)
_REQUIRED = {"env": "name", "ports": "containerPort", "volumeMounts": "mountPath"}
TEMPLATE = {"metadata": METADATA, "spec": POD_SPEC}


def containers_of(spec: Json) -> list[Json]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]


def with_limits_as_requests(spec: Json) -> Json:
    """The API server does this for a Pod, and not for a template inside a custom resource."""
    for name in ("containers", "initContainers"):
        if isinstance(containers := spec.get(name), list):
            spec = spec | {name: list(map(_with_requests, containers))}
    return spec


def _with_requests(container: Any) -> Any:
    limits = dig(container, "resources", "limits")
    if not limits or not isinstance(limits, dict):
        return container
    requests = merge_patch(limits, dig(container, "resources", "requests") or {})
    return container | {"resources": container["resources"] | {"requests": requests}}


def check_template(template: Json, path: str, findings: Findings, *, check_mounts: bool) -> None:
    """`template` has been through `conform`. A Pod is one too, with an empty `path`."""
    spec, at, before = template.get("spec", {}), f"{path}.spec".lstrip("."), len(findings.errors)
    if path:
        check_labels(dig(template, "metadata", "labels") or {}, f"{path}.metadata.labels", findings)
    if not spec.get("containers"):
        findings.error(
            f"{at}.containers", "there is no container; add one with a name and an image"
        )
    names = Counter(container.get("name") for container in containers_of(spec))
    volumes = {str(volume.get("name")) for volume in spec.get("volumes", ())}
    for position, volume in enumerate(spec.get("volumes", ())):
        check_dns_label(str(volume.get("name", "")), f"{at}.volumes[{position}].name", findings)
    if len(volumes) < len(spec.get("volumes", ())):
        findings.error(f"{at}.volumes", "two volumes have the same name; rename one")
    for field in ("containers", "initContainers"):
        for position, container in enumerate(spec.get(field, ())):
            where = f"{at}.{field}[{position}]"
            check_dns_label(container.get("name", ""), f"{where}.name", findings)
            if names[container.get("name")] > 1:
                findings.error(f"{where}.name", "two containers have this name; rename one")
            if not container.get("image", "").strip():
                findings.error(f"{where}.image", "missing; name the image to run")
            for listed, required in _REQUIRED.items():
                for number, entry in enumerate(container.get(listed, ())):
                    if not entry.get(required):
                        findings.error(f"{where}.{listed}[{number}].{required}", "missing; add it")
            _check_resources(container.get("resources", {}), f"{where}.resources", findings)
            for number, mount in enumerate(
                container.get("volumeMounts", ()) if check_mounts else ()
            ):
                if mount.get("name") not in volumes:
                    message = f"there is no volume {mount.get('name')!r}; add it to volumes"
                    findings.error(f"{where}.volumeMounts[{number}].name", message)
    if len(findings.errors) == before:
        pod = {"metadata": {}, "spec": with_limits_as_requests(spec)}
        if problem := read(Kind.POD, pod).problem:
            findings.errors.append(f"{path}.{problem}".lstrip("."))


def _check_resources(resources: Json, path: str, findings: Findings) -> None:
    requests, limits = (
        _amounts(resources.get(field, {}), f"{path}.{field}", findings)
        for field in ("requests", "limits")
    )
    for name, amount in requests.items():
        asked, limit = resources["requests"][name], resources.get("limits", {}).get(name)
        if _is_exclusive(name) and (limit is None or limits.get(name, amount) != amount):
            message = f"{name} cannot be overcommitted; set the limit to the request, {asked}"
            findings.error(f"{path}.limits.{name}", message)
        elif amount > limits.get(name, amount):
            message = f"{asked} is above the limit of {limit}; lower it or raise the limit"
            findings.error(f"{path}.requests.{name}", message)
    asked_for = requests.keys() | limits.keys()
    if any(name.startswith("hugepages-") for name in asked_for) and not asked_for & {CPU, MEMORY}:
        findings.error(path, "hugepages need a cpu or memory request beside them; add one")


def _amounts(quantities: Json, path: str, findings: Findings) -> dict[str, Fraction]:
    amounts = {}
    for name, quantity in quantities.items():
        try:
            amounts[name] = parse_exact(quantity)
        except InputError as error:
            findings.error(f"{path}.{name}", str(error))
            continue
        if not is_resource(name) or name == "pods":
            findings.error(
                f"{path}.{name}", f"not a resource; use cpu, memory or one such as {GPU}"
            )
        elif _is_exclusive(name) and amounts[name].denominator != 1:
            a_slice = f", or for a slice with {VGPU_NUMBER} and {VGPU_PERCENT}" * (name == GPU)
            message = f"{quantity} is a fraction; ask for whole units{a_slice}"
            findings.error(f"{path}.{name}", message)
    return amounts


def _is_exclusive(resource: str) -> bool:
    device = "/" in resource and "kubernetes.io/" not in resource
    return device or resource.startswith("hugepages-")
