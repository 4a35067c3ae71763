"""The kinds of object that vcweb touches, and the one place where they are read."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.csi import (
    CsiDriver,
    CsiNode,
    StorageCapacity,
    read_csi_driver,
    read_csi_node,
    read_storage_capacity,
)
from scheduler_core.objects.device_claims import (
    ClaimTemplate,
    ResourceClaim,
    read_claim_template,
    read_resource_claim,
    unreadable_claim,
)
from scheduler_core.objects.device_slices import (
    DeviceClass,
    DeviceTaintRule,
    ResourceSlice,
    read_device_class,
    read_resource_slice,
    read_taint_rule,
)
from scheduler_core.objects.hyper_node import Discovery, HyperNode, read_discovery, read_hyper_node
from scheduler_core.objects.job import (
    Command,
    Job,
    read_command,
    read_job,
    unreadable_command,
    unreadable_job,
)
from scheduler_core.objects.namespace import (
    DisruptionBudget,
    Namespace,
    ResourceQuota,
    read_disruption_budget,
    read_namespace,
    read_resource_quota,
)
from scheduler_core.objects.nesting import cut_value
from scheduler_core.objects.node import Node, read_node
from scheduler_core.objects.pod import Pod, read_pod
from scheduler_core.objects.pod_group import (
    PodGroup,
    PriorityClass,
    read_pod_group,
    read_priority_class,
    unreadable_pod_group,
)
from scheduler_core.objects.queue import Queue, read_queue, unreadable_queue
from scheduler_core.objects.storage import (
    Claim,
    StorageClass,
    Volume,
    read_claim,
    read_storage_class,
    read_volume,
)
from scheduler_core.objects.unreadable_pod import unreadable_pod
from scheduler_core.objects.wire import Json, Owner, Source, decode, key_of, text_at
from scheduler_core.objects.workflows import (
    CronJobStatus,
    JobFlowStatus,
    JobTemplateStatus,
    Workflow,
    read_workflow,
    unreadable_workflow,
)
from scheduler_core.objects.workload import Workload, read_neighbour

_Storage = Claim | Volume | StorageClass | CsiDriver | CsiNode | StorageCapacity
_Related = Namespace | ResourceQuota | DisruptionBudget | _Storage
_Dra = ResourceSlice | DeviceClass | DeviceTaintRule | ClaimTemplate
_Plain = Node | PriorityClass | Workload | HyperNode | Discovery | _Related | _Dra
Record = Pod | PodGroup | Queue | Job | Command | Workflow[Any] | ResourceClaim | _Plain


class Kind(Enum):
    POD = ("Pod", "v1", "pods", True)
    NODE = ("Node", "v1", "nodes", False)
    POD_GROUP = ("PodGroup", "scheduling.volcano.sh/v1beta1", "podgroups", True)
    QUEUE = ("Queue", "scheduling.volcano.sh/v1beta1", "queues", False)
    PRIORITY_CLASS = ("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", False)
    JOB = ("Job", "batch.volcano.sh/v1alpha1", "jobs", True)
    COMMAND = ("Command", "bus.volcano.sh/v1alpha1", "commands", True)
    CRON_JOB = ("CronJob", "batch.volcano.sh/v1alpha1", "cronjobs", True)
    JOB_FLOW = ("JobFlow", "flow.volcano.sh/v1alpha1", "jobflows", True)
    JOB_TEMPLATE = ("JobTemplate", "flow.volcano.sh/v1alpha1", "jobtemplates", True)
    HYPER_NODE = ("HyperNode", "topology.volcano.sh/v1alpha1", "hypernodes", False)
    DEPLOYMENT = ("Deployment", "apps/v1", "deployments", True)
    REPLICA_SET = ("ReplicaSet", "apps/v1", "replicasets", True)
    STATEFUL_SET = ("StatefulSet", "apps/v1", "statefulsets", True)
    DAEMON_SET = ("DaemonSet", "apps/v1", "daemonsets", True)
    BATCH_JOB = ("Job", "batch/v1", "jobs", True)
    CLAIM = ("PersistentVolumeClaim", "v1", "persistentvolumeclaims", True)
    VOLUME = ("PersistentVolume", "v1", "persistentvolumes", False)
    STORAGE_CLASS = ("StorageClass", "storage.k8s.io/v1", "storageclasses", False)
    CSI_DRIVER = ("CSIDriver", "storage.k8s.io/v1", "csidrivers", False)
    CSI_NODE = ("CSINode", "storage.k8s.io/v1", "csinodes", False)
    STORAGE_CAPACITY = ("CSIStorageCapacity", "storage.k8s.io/v1", "csistoragecapacities", True)
    RESOURCE_SLICE = ("ResourceSlice", "resource.k8s.io/v1", "resourceslices", False)
    DEVICE_CLASS = ("DeviceClass", "resource.k8s.io/v1", "deviceclasses", False)
    DEVICE_TAINT_RULE = ("DeviceTaintRule", "resource.k8s.io/v1beta2", "devicetaintrules", False)
    RESOURCE_CLAIM = ("ResourceClaim", "resource.k8s.io/v1", "resourceclaims", True)
    CLAIM_TEMPLATE = ("ResourceClaimTemplate", "resource.k8s.io/v1", "resourceclaimtemplates", True)
    NAMESPACE = ("Namespace", "v1", "namespaces", False)
    RESOURCE_QUOTA = ("ResourceQuota", "v1", "resourcequotas", True)
    DISRUPTION_BUDGET = ("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", True)
    SERVICE = ("Service", "v1", "services", True)
    CONFIG_MAP = ("ConfigMap", "v1", "configmaps", True)
    SECRET = ("Secret", "v1", "secrets", True)
    NETWORK_POLICY = ("NetworkPolicy", "networking.k8s.io/v1", "networkpolicies", True)
    EVENT = ("Event", "v1", "events", True)
    LEASE = ("Lease", "coordination.k8s.io/v1", "leases", True)

    def __init__(self, title: str, api_version: str, plural: str, namespaced: bool) -> None:
        self.title = title
        self.api_version = api_version
        self.plural = plural
        self.namespaced = namespaced

    __hash__ = object.__hash__

    def owner(self, name: str, uid: str) -> Json:
        """A reference to an object of this kind as another's controller."""
        return Owner(self.api_version, self.title, name, uid).to_json()

    def document(self, key: str, **fields: Any) -> Json:
        """A new object of this kind. A `metadata` field is added to the name and namespace."""
        namespace, _, name = key.rpartition("/")
        metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
        metadata.update(fields.pop("metadata", {}))
        return {"apiVersion": self.api_version, "kind": self.title, "metadata": metadata, **fields}


def _blank(record: type[_Plain]) -> Callable[[Json, str], Record]:
    return lambda document, problem: record(key_of(document), problem=problem)


def _workflow(
    status: type[Any],
) -> tuple[Callable[[Source], Record], Callable[[Json, str], Record]]:
    return partial(read_workflow, status), partial(unreadable_workflow, status)


WORKFLOWS = (Kind.JOB_TEMPLATE, Kind.JOB_FLOW, Kind.CRON_JOB)
NETWORK = (Kind.HYPER_NODE, Kind.CONFIG_MAP)  # on a real cluster, only one ConfigMap is watched
DRA = (
    Kind.DEVICE_CLASS,
    Kind.RESOURCE_SLICE,
    Kind.DEVICE_TAINT_RULE,
    Kind.CLAIM_TEMPLATE,
    Kind.RESOURCE_CLAIM,
)
# Where the cluster lacks one of these, or will not let us list it, it counts as having none.
OPTIONAL = (
    Kind.COMMAND,
    *WORKFLOWS,
    *NETWORK,
    *DRA,
    Kind.CSI_DRIVER,
    Kind.CSI_NODE,
    Kind.STORAGE_CAPACITY,
)
WORKLOADS = (Kind.REPLICA_SET, Kind.STATEFUL_SET, Kind.DAEMON_SET, Kind.BATCH_JOB)
# How each is read, and what is salvaged of one that is malformed.
_READERS: dict[Kind, tuple[Callable[[Source], Record], Callable[[Json, str], Record]]] = {
    Kind.PRIORITY_CLASS: (read_priority_class, _blank(PriorityClass)),
    Kind.QUEUE: (read_queue, unreadable_queue),
    Kind.NODE: (read_node, _blank(Node)),
    Kind.HYPER_NODE: (read_hyper_node, _blank(HyperNode)),
    Kind.CONFIG_MAP: (read_discovery, _blank(Discovery)),
    Kind.NAMESPACE: (read_namespace, _blank(Namespace)),
    Kind.RESOURCE_QUOTA: (read_resource_quota, _blank(ResourceQuota)),
    Kind.DISRUPTION_BUDGET: (read_disruption_budget, _blank(DisruptionBudget)),
    Kind.STORAGE_CLASS: (read_storage_class, _blank(StorageClass)),
    Kind.CSI_DRIVER: (read_csi_driver, _blank(CsiDriver)),
    Kind.CSI_NODE: (read_csi_node, _blank(CsiNode)),
    Kind.STORAGE_CAPACITY: (read_storage_capacity, _blank(StorageCapacity)),
    Kind.VOLUME: (read_volume, _blank(Volume)),
    Kind.CLAIM: (read_claim, _blank(Claim)),
    Kind.DEVICE_CLASS: (read_device_class, _blank(DeviceClass)),
    Kind.RESOURCE_SLICE: (read_resource_slice, _blank(ResourceSlice)),
    Kind.DEVICE_TAINT_RULE: (read_taint_rule, _blank(DeviceTaintRule)),
    Kind.CLAIM_TEMPLATE: (read_claim_template, _blank(ClaimTemplate)),
    Kind.RESOURCE_CLAIM: (read_resource_claim, unreadable_claim),
    **dict.fromkeys(WORKLOADS, (read_neighbour, _blank(Workload))),
    Kind.STATEFUL_SET: (partial(read_neighbour, is_stateful_set=True), _blank(Workload)),
    Kind.JOB: (read_job, unreadable_job),
    Kind.JOB_TEMPLATE: _workflow(JobTemplateStatus),
    Kind.JOB_FLOW: _workflow(JobFlowStatus),
    Kind.CRON_JOB: _workflow(CronJobStatus),
    Kind.POD_GROUP: (read_pod_group, unreadable_pod_group),
    Kind.POD: (read_pod, unreadable_pod),
    Kind.COMMAND: (read_command, unreadable_command),
}
_LONGEST_PROBLEM = 500
# Kubernetes 1.37 serves this kind as v1, 1.36 as v1beta2, and earlier releases as v1alpha3.
_VERSIONS = {
    Kind.DEVICE_TAINT_RULE: tuple(f"resource.k8s.io/{v}" for v in ("v1", "v1beta2", "v1alpha3"))
}
API_VERSIONS = {kind: _VERSIONS.get(kind, (kind.api_version,)) for kind in Kind}  # newest first
_BY_NAME = {(kind.title, version): kind for kind in Kind for version in API_VERSIONS[kind]}
WATCHED = tuple(_READERS)


def kind_of(document: Json) -> Kind | None:
    return _BY_NAME.get((text_at(document, "kind"), text_at(document, "apiVersion")))


def read(kind: Kind, source: Source) -> Record:
    """Never fails: a malformed object becomes a record whose `problem` says what is wrong."""
    reader, salvage = _READERS[kind]
    try:
        return reader(source)
    except InputError as error:
        problem = str(error)
    except msgspec.ValidationError as error:
        fault, _, path = str(error).partition(" - at ")
        problem = f"{path.strip('`$.') or 'object'}: {fault[0].lower()}{fault[1:]}"
    except Exception as error:  # whatever is in one object, the others are read
        problem = f"object: vcweb fails on it ({type(error).__name__})"
    return salvage(cut_value(decode(source, dict)), problem[:_LONGEST_PROBLEM])


def read_any_queue(source: Source) -> Queue:
    queue = read(Kind.QUEUE, source)
    assert isinstance(queue, Queue)
    return queue
