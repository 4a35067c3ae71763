"""What an edit would do, and whether a size would start: real sessions on a snapshot."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Literal

import msgspec
from django.conf import settings
from django.db.models import Count
from msgspec.structs import replace

from scheduler_core.admission.names import is_object_name
from scheduler_core.errors import RefusedError, UnavailableError
from scheduler_core.objects import queue as records
from scheduler_core.objects.amounts import Numbers, Tally, add
from scheduler_core.objects.pod import SCHEDULER_NAME, Pod, read_pod
from scheduler_core.objects.pod_group import PodGroup
from scheduler_core.objects.quantity import DEVICE_CLASS, GPU, parse_amount
from scheduler_core.objects.shape import shape_of
from scheduler_core.objects.topology import NetworkTopology
from scheduler_core.preview import Groups
from scheduler_core.reporting.report import Code, DomainName, QueueFigures, QueueReport, Verdict
from scheduler_core.state.gpu_models import only_on
from vcweb.accounts.limits import Limit
from vcweb.answers.configuration import running_policy
from vcweb.answers.gpu_requests import DevicePreview
from vcweb.answers.waiting import Explanation, about
from vcweb.config.collector import collector_paused
from vcweb.engine.snapshots import current_snapshot
from vcweb.mirror import models
from vcweb.mirror.tree import lineage
from vcweb.mirror.workloads import workloads_of
from vcweb.queues.access import Access

DEADLINE_S = 10.0
MOST_PODS = 10_000
_LISTS = ("would_start", "would_grow", "would_admit", "would_stall", "reclaimable", "would_evict")
MOST_IN_FLIGHT = 3  # running or waiting. Each ties up one of the web server's threads
_MOST_FOR_ONE_PERSON = 2
_NEW_OWNER = "A new owner"
_one_at_a_time = threading.Lock()  # each holds a copy of the whole state
_askers: list[object] = []  # of the previews that are in flight
_askers_lock = threading.Lock()


class TooManyError(UnavailableError):
    """Previews are costly, and are refused when they come too fast."""


class Status(msgspec.Struct):
    state: str
    deserved: Numbers
    allocated: Numbers
    inqueue: Numbers
    pending: Numbers
    capability: Numbers


class Shift(msgspec.Struct):
    before: Status
    after: Status


class Effect(msgspec.Struct):
    """Groups are NAMESPACE/NAME. `hidden` counts, for each list, those that may not be seen."""

    queues: dict[str, Shift]
    would_start: list[str]
    would_grow: list[str]
    would_admit: list[str]
    would_stall: list[str]
    reclaimable: list[str]
    would_evict: list[str]
    hidden: dict[str, int]
    workloads: dict[str, str]  # of the groups that are listed


class Size(msgspec.Struct):
    queue: str
    pods: int
    requests: dict[str, str]
    node_selector: dict[str, str]
    priority_class: str
    namespace: str
    gpu_model: str = ""  # its name, without `gpu-model/`
    owner: str = ""
    topology: NetworkTopology | None = None


class Fit(msgspec.Struct):
    answer: Literal["yes", "later", "never"]
    evicts: int
    why: Explanation | None
    namespace: str  # whose ResourceQuotas were checked
    gpu_models: list[str] = []  # the resources of those that it would start on
    domain: DomainName | None = None  # the lowest that would have all its pods, given a topology
    gpu_request: dict[str, int] = {}  # what each pod was taken to ask for, to get its GPUs


def preview(access: Access, queue: records.Queue) -> Effect:
    with _preview(access) as preview:
        found = preview.edit_queue(queue)
    lists: dict[str, Groups] = {name: getattr(found, name) for name in _LISTS}
    seen = {name: [k for k, q in each.items() if access.sees(q)] for name, each in lists.items()}
    return Effect(
        {n: Shift(_status(found.before, n), _status(found.after, n)) for n in found.after},
        hidden={name: len(lists[name]) - len(seen[name]) for name in _LISTS},
        workloads=workloads_of(key for keys in seen.values() for key in keys),
        **seen,
    )


def fit(access: Access, size: Size) -> Fit:
    """Its pods tolerate the taints that are named after what they request, as GPU pods do."""
    namespace = size.namespace or _usual_namespace(access, size.queue)
    owner = _owner_to_judge(access, size, namespace)
    gpus = parse_amount(GPU, size.requests.get(GPU, 0))
    with _preview(access) as preview:
        gpu_request = preview.request_for(gpus, size.gpu_model, size.node_selector)
        sample = _sample(preview, size, namespace, gpu_request)
        outcome = preview.submit(_group(size, namespace, sample), sample, owner)
    found = Fit("later", 0, None, namespace, gpu_request=gpu_request)
    if not (cause := outcome.cause):
        found.answer, found.evicts = "yes" if outcome.starts else "later", len(outcome.evicts)
        found.gpu_models, found.domain = list(outcome.gpu_models), outcome.domain
        return found
    document = cause.to_json() | {"queues_of": cause.queues_of}
    found.why = about(access, document, owner, admitted=outcome.admitted)
    if cause.verdict is not Verdict.WAIT and cause.code is not Code.NODES_DOWN:
        found.answer = "never"
    return found


def _sample(preview: DevicePreview, size: Size, namespace: str, gpu_request: dict[str, int]) -> Pod:
    asked = {name: amount for name, amount in size.requests.items() if name != GPU}
    asked |= {name: str(number) for name, number in gpu_request.items()}
    classes = {n: parse_amount(n, a) for n, a in asked.items() if n.startswith(DEVICE_CLASS)}
    requests = {name: amount for name, amount in asked.items() if name not in classes}
    spec = {
        "schedulerName": SCHEDULER_NAME,
        "containers": [{"resources": {"requests": requests}}],
        "resourceClaims": preview.claims_for(namespace, classes, next(iter(gpu_request), "")),
        "nodeSelector": size.node_selector,
        "tolerations": [{"key": name, "operator": "Exists"} for name in size.requests | asked],
    }
    sample = read_pod({"metadata": {"namespace": namespace}, "spec": spec})
    if not size.gpu_model:
        return sample
    constraints = only_on(sample.shape.constraints, _gpu_model_label(), [size.gpu_model])
    return replace(sample, shape=shape_of(sample.shape.own, constraints))


def _group(size: Size, namespace: str, sample: Pod) -> PodGroup:
    least: Tally = {}
    add(least, sample.shape.requests, size.pods)
    return PodGroup(
        f"{namespace}/(new)",
        "new",
        size.queue,
        min_member=size.pods,
        min_resources=least,
        # No limit is below its request.
        quota_usage=least | {f"limits.{name}": amount for name, amount in least.items()},
        priority_class=size.priority_class,
        topology=size.topology,
    )


def _owner_to_judge(access: Access, size: Size, namespace: str) -> str:
    """What an owner holds below a queue that limits owners is for that queue's members to know."""
    queues = {queue.name: queue for queue in models.Queue.objects.all()}
    above = lineage(size.queue, {name: queue.parent for name, queue in queues.items()})
    hidden = [n for n in above if n in queues and queues[n].owner_capability and not access.sees(n)]
    if not hidden or size.owner == access.owner_label:
        return size.owner or namespace
    if size.owner:
        raise RefusedError(f"only members of {hidden[0]} may ask about another owner there")
    # The namespace that most of their own queue's jobs are in is no secret to its members.
    return namespace if access.sees(size.queue) and not size.namespace else _NEW_OWNER


def _usual_namespace(access: Access, queue: str) -> str:
    groups = access.only_seen(models.PodGroup.objects.filter(queue=queue))
    groups = groups.exclude(cause_code=Code.QUEUE_NOT_ALLOWED)
    counted = groups.values_list("namespace").annotate(groups=Count("key"))
    rows = models.Queue.objects.filter(name=queue)
    listed = [name for row in rows for name in row.namespaces or () if is_object_name(name)]
    used = [name for name, _ in counted.order_by("-groups", "namespace")[:1]]
    return [*used, *listed, "default"][0]


def _gpu_model_label() -> str:
    status = models.ClusterStatus.objects.first()
    policy = status and running_policy(status)
    return policy.gpu_model_label if policy else ""


@contextmanager
def _preview(access: Access) -> Iterator[DevicePreview]:
    if not Limit("previews", settings.PREVIEWS_A_MINUTE, 60).allows(access.user.pk):
        raise TooManyError(f"you may ask {settings.PREVIEWS_A_MINUTE} times a minute; wait", 60)
    deadline = time.monotonic() + DEADLINE_S

    def check() -> None:
        if time.monotonic() > deadline:
            raise UnavailableError(f"there was no answer within {DEADLINE_S:g} seconds; try again")

    with _place_in_line(access.user.pk):
        if not _one_at_a_time.acquire(timeout=DEADLINE_S):
            raise UnavailableError("other previews are running; try again")
        try:
            with collector_paused(), closing(DevicePreview(*current_snapshot(), check)) as preview:
                yield preview
        finally:
            _one_at_a_time.release()


@contextmanager
def _place_in_line(asker: object) -> Iterator[None]:
    with _askers_lock:
        if len(_askers) >= MOST_IN_FLIGHT or _askers.count(asker) >= _MOST_FOR_ONE_PERSON:
            raise TooManyError("other previews are waiting; try again in a moment", 2)
        _askers.append(asker)
    try:
        yield
    finally:
        with _askers_lock:
            _askers.remove(asker)


def _status(queues: Mapping[str, QueueReport], name: str) -> Status:
    f = queues[name].figures if name in queues else QueueFigures()
    state = (queues[name].spec.state if name in queues else "") or "Open"
    return Status(str(state), f.deserved, f.allocated, f.inqueue, f.pending, f.capability)
