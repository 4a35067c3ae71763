"""A pod, reduced to what scheduling needs."""

import re
from enum import Enum, auto
from functools import lru_cache
from sys import intern

import msgspec

from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.labels import Labels
from scheduler_core.objects.pod_devices import PodDevices, read_pod_devices
from scheduler_core.objects.pod_spec import (
    PodDocument,
    read_claims,
    read_constraints,
    read_ephemeral_claims,
    shape_key,
)
from scheduler_core.objects.requests import pod_requests
from scheduler_core.objects.shape import Shape, shape_of
from scheduler_core.objects.times import as_run_time, to_seconds
from scheduler_core.objects.topology import NetworkTopology, SubGroup, annotated_topology
from scheduler_core.objects.wire import LONGEST_NAME, Owner, Source, decode
from scheduler_core.objects.workload import (
    COOLDOWN_KEY,
    QUEUE_KEY,
    automatic_name,
    duration_of,
    held_by,
    is_preemptable,
)

SCHEDULER_NAME = "volcano"
VOLCANO_APPS = ("volcano-scheduler", "volcano-controller")  # its pods' label `app`
GROUP_KEY = "scheduling.k8s.io/group-name"
ROLE_KEY = "volcano.sh/task-spec"
ADMITTED_IN_KEY = "vcweb/admitted-in"
JOB_VERSION_KEY = "volcano.sh/job-version"
JOB_RETRY_KEY = "volcano.sh/job-retry-count"
_COMPLETION_INDEX_KEY = "batch.kubernetes.io/job-completion-index"
_OTHER_GROUP_KEY = "scheduling.volcano.sh/group-name"
_PRIORITY_KEY = "volcano.sh/task-priority"
_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")
_SMALL_INTEGER = re.compile(r"-?[0-9]{1,10}")
_SHAPES_KEPT = 1024
_shapes: dict[object, Shape] = {}


class Standing(Enum):
    """How a pod counts for its group."""

    WAITING = auto()
    PIPELINED = auto()  # its room is kept, while victims leave or its volumes are made
    GATED = auto()
    REFUSED = auto()  # the cluster turned its bind down a moment ago
    FOREIGN = auto()  # unplaced, and another scheduler's to place
    WITHDRAWN = auto()  # deleted before it was placed
    HOLDING = auto()
    TERMINATING = auto()  # still takes room, but is no part of a minimum
    SUCCEEDED = auto()
    FAILED = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python, and this is a hot key


class Origin(msgspec.Struct, frozen=True, cache_hash=True):
    """What controllers read of a pod. A workload's pods all share one."""

    owner: Owner = Owner()
    queue: str = ""
    priority_class: str = ""
    topology: NetworkTopology | None = None
    job_version: int = 0
    held_by: str = ""


_NO_ORIGIN = Origin()


@lru_cache(maxsize=4096)
def _shared(origin: Origin) -> Origin:
    return origin


class Pod(msgspec.Struct, frozen=True, gc=False):
    key: str
    uid: str
    shape: Shape
    version: str = ""
    created: float = 0.0
    # `namespace/name` of its PodGroup, and empty for a pod that is none of our business.
    group: str = ""
    annotated: bool = True  # false while we have yet to name its automatic group on it
    origin: Origin = _NO_ORIGIN
    labels: Labels = {}
    claims: tuple[str, ...] = ()
    ephemeral_claims: tuple[str, ...] = ()
    devices: PodDevices | None = None
    role: str = ""
    admitted_in: str = ""  # the queue that it is charged to, as noted on it by its bind
    index: int = 0
    priority: int = 0
    scheduler: str = ""
    node: str = ""
    phase: str = "Pending"
    nominated: str = ""
    placed_at: float = 0.0
    ended_at: float = 0.0  # when the last of its containers to end did
    deleting: bool = False
    leaves_at: float = 0.0  # the end of its grace period
    ready: bool = False
    restarts: int = 0
    exit_code: int = 0  # of its first container
    gated: bool = False
    critical: bool = False
    preemptable: bool = True
    cooldown: float = 0.0
    deadline: float = 0.0  # its `activeDeadlineSeconds`
    run_time: float = 0.0  # the shorter of that and its Job's estimate, or 0 if neither is stated
    resident: bool = False  # it stays as long as its node does
    unscheduled: tuple[str, str] | None = None  # reason and message of PodScheduled=False
    evicted_by: str = ""  # the action of Volcano's that is evicting it
    # The rest is what we know and the cluster does not show.
    asked: Amounts | None = None  # its own requests, where those of its shape are cut to its node
    sub_group: SubGroup | None = None  # under its group's policies
    assumed: bool = False
    refusal: str = ""
    pipelined: str = ""  # a node
    doomed: bool = False  # its eviction is decided
    safe_until: float = 0.0  # the cluster would not evict it

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def ends_at(self) -> float:
        return self.placed_at + self.run_time

    @property
    def problem(self) -> str:
        return self.shape.constraints.problem

    @property
    def automatic_group(self) -> str:
        """The group that it would be given if it named none."""
        return f"{self.namespace}/{automatic_name(self.origin.owner.uid or self.uid)}"

    @property
    def takes_room(self) -> bool:
        return bool(self.node) and self.phase not in ("Succeeded", "Failed")

    @property
    def has_room(self) -> bool:
        """It is on a node, or room is kept for it on one."""
        return self.takes_room or self.standing is Standing.PIPELINED

    @property
    def is_nominee(self) -> bool:
        """Another scheduler is clearing room for it on the node `nominated`."""
        if not self.nominated or self.node or self.scheduler == SCHEDULER_NAME:
            return False
        return not (self.deleting or self.finished)

    @property
    def runs_volcano(self) -> bool:
        """It is Volcano's scheduler or its controllers, and is at work."""
        return self.ready and self.labels.get("app") in VOLCANO_APPS and not self.finished

    @property
    def standing(self) -> Standing:
        if self.phase == "Succeeded":
            return Standing.SUCCEEDED
        if self.phase == "Failed":
            return Standing.FAILED
        if self.node:
            return Standing.TERMINATING if self.deleting or self.doomed else Standing.HOLDING
        if self.deleting:
            return Standing.WITHDRAWN
        if self.scheduler != SCHEDULER_NAME:
            return Standing.FOREIGN
        if self.gated or (self.devices and self.devices.awaits):
            return Standing.GATED
        if self.pipelined:
            return Standing.PIPELINED
        return Standing.REFUSED if self.refusal else Standing.WAITING


def read_pod(source: Source) -> Pod:
    pod = decode(source, PodDocument)
    meta, spec, notes = pod.metadata, pod.spec, pod.metadata.annotations
    index = meta.labels.get(_COMPLETION_INDEX_KEY) or meta.name.rpartition("-")[2]
    priority = notes.get(_PRIORITY_KEY, "")
    unscheduled, ready, placed_at, evicted_by = None, False, None, ""
    for condition in pod.status.conditions:
        if condition.type == "PodScheduled" and condition.status == "False":
            unscheduled = (intern(condition.reason), intern(condition.message))
        elif condition.type == "PodScheduled":
            placed_at = condition.last_transition_time
        elif condition.reason == "Evict":  # "Pod is evicted, because of reclaim"
            evicted_by = "reclaim" if "reclaim" in condition.message.lower() else "preempt"
        ready |= condition.type == "Ready" and condition.status == "True"
    named, owner = notes.get(GROUP_KEY) or notes.get(_OTHER_GROUP_KEY, ""), meta.owner
    group = _group_key(meta.namespace, named, spec.scheduler_name, owner.uid or meta.uid)
    containers, first = (
        pod.status.container_statuses,
        spec.containers[0].name if spec.containers else "",
    )
    return Pod(
        key=meta.key,
        uid=meta.uid,
        shape=(shape := _shape(pod)),
        version=meta.resource_version,
        created=(created := to_seconds(meta.creation_timestamp)),
        group=group,
        annotated=bool(named),
        origin=_origin(pod) if group else _NO_ORIGIN,
        labels=meta.labels,
        claims=read_claims(pod) if spec.volumes else (),
        ephemeral_claims=read_ephemeral_claims(pod) if spec.volumes else (),
        devices=read_pod_devices(pod, shape.constraints.slices is not None),
        role=intern((notes.get(ROLE_KEY) or meta.labels.get(ROLE_KEY, ""))[:LONGEST_NAME]),
        admitted_in=intern(notes.get(ADMITTED_IN_KEY, "")[:LONGEST_NAME]) if spec.node_name else "",
        index=int(index) if index.isdecimal() else 0,
        priority=int(priority) if _SMALL_INTEGER.fullmatch(priority) else spec.priority,
        scheduler=intern(spec.scheduler_name[:LONGEST_NAME]),
        node=intern(spec.node_name),
        phase=intern(pod.status.phase),
        nominated=pod.status.nominated_node_name,
        placed_at=to_seconds(placed_at) or created,
        ended_at=max([to_seconds(c.state.terminated.finished_at) for c in containers] or [0.0]),
        deleting=meta.deletion_timestamp is not None,
        leaves_at=to_seconds(meta.deletion_timestamp),
        ready=ready or (bool(containers) and all(each.ready for each in containers)),
        restarts=sum([c.restart_count for c in containers + pod.status.init_container_statuses]),
        exit_code=next((c.state.terminated.exit_code for c in containers if c.name == first), 0)
        if containers
        else 0,
        gated=bool(spec.scheduling_gates),
        critical=meta.namespace == "kube-system" or spec.priority_class_name in _CRITICAL_CLASSES,
        preemptable=is_preemptable(meta),
        cooldown=duration_of(meta.labels.get(COOLDOWN_KEY) or notes.get(COOLDOWN_KEY)),
        deadline=(deadline := as_run_time(spec.active_deadline_seconds)),
        run_time=deadline,
        resident=owner.kind in ("DaemonSet", "Node"),
        unscheduled=unscheduled,
        evicted_by=evicted_by,
    )


def _shape(pod: PodDocument) -> Shape:
    """A workload's pods differ in little but name, so each shape is worked out once."""
    if (shape := _shapes.get(key := shape_key(pod))) is None:
        if len(_shapes) >= _SHAPES_KEPT:
            _shapes.clear()
        shape = _shapes[key] = shape_of(pod_requests(pod.spec, pod.status), read_constraints(pod))
    return shape


def _group_key(namespace: str, named: str, scheduler: str, owner_uid: str) -> str:
    if not named and scheduler != SCHEDULER_NAME:
        return ""
    return intern(f"{namespace}/{named[:LONGEST_NAME] or automatic_name(owner_uid)}")


def _origin(pod: PodDocument) -> Origin:
    notes = pod.metadata.annotations
    version = notes.get(JOB_VERSION_KEY, "")
    origin = Origin(
        pod.metadata.owner,
        notes.get(QUEUE_KEY, ""),
        pod.spec.priority_class_name,
        annotated_topology(notes),
        int(version) if _SMALL_INTEGER.fullmatch(version) else 0,
        held_by(notes),
    )
    return _shared(origin)
