"""The report. Amounts are numbers of cores, bytes and devices, and a missing one is zero."""

from enum import StrEnum

import msgspec

from scheduler_core.objects.amounts import Numbers
from scheduler_core.objects.job import JobPhase
from scheduler_core.objects.pod_group import Phase, Rule
from scheduler_core.objects.queue import Queue


class Code(StrEnum):
    INVALID = "Invalid"
    UNSUPPORTED = "Unsupported"
    NO_POD_GROUP = "NoPodGroup"
    QUEUE_INVALID = "QueueInvalid"
    QUEUE_CLOSED = "QueueClosed"
    QUEUE_CAPABILITY = "QueueCapability"
    QUEUE_CEILING = "QueueCeiling"
    OVERCOMMIT = "Overcommit"
    RESOURCE_QUOTA = "ResourceQuota"
    FIFO = "BehindAnOlder"
    NOT_ENOUGH_PODS = "NotEnoughPods"
    DEPENDS_ON = "DependsOn"
    GATED = "Gated"
    OTHER_SCHEDULER = "OtherScheduler"
    BIND_REFUSED = "BindRefused"
    NEVER_FITS = "NeverFits"
    NODE_FIT = "NodeFit"
    HELD = "HeldForAnother"
    EVICTING = "AwaitingEviction"
    VOLUMES = "AwaitingVolumes"
    ACTION_MISSING = "ActionMissing"
    FAILED_CREATE = "FailedCreate"
    CLAIM_MISSING = "PVCError"
    DEPENDENCY_FAILED = "DependencyFailed"


# What keeps a Job's controller from making its pods. Each is also the reason in the Job's status.
OBSTACLES = (Code.INVALID, Code.FAILED_CREATE, Code.CLAIM_MISSING, Code.DEPENDENCY_FAILED)


class Cause(msgspec.Struct, frozen=True):
    code: Code
    # Conditions carry only the summary, so it holds nothing that moves as other jobs come and go.
    summary: str
    detail: str = ""
    resource: str | None = None
    needed: float | None = None
    available: float | None = None
    in_the_way: tuple[str, ...] = ()  # groups as NAMESPACE/NAME, queues by name
    more_nodes_would_help: bool = False

    @property
    def message(self) -> str:
        return f"{self.summary} {self.detail}".rstrip()

    def to_json(self) -> dict[str, object]:
        return {
            "code": self.code.value,
            "message": self.message,
            "resource": self.resource,
            "needed": self.needed,
            "available": self.available,
            "in_the_way": list(self.in_the_way),
        }


class Role(msgspec.Struct, frozen=True):
    name: str
    placed: int
    minimum: int


class GroupReport(msgspec.Struct, frozen=True):
    key: str
    queue: str
    phase: Phase
    priority: int
    created: float
    min_member: int
    min_resources: Numbers
    pods: int
    placed: int
    roles: list[Role]
    allocated: Numbers
    inqueue: Numbers
    pending: Numbers
    held_room: dict[
        str, Numbers
    ]  # by node: while it gathers, is promised room, or has stages to come
    cause: Cause | None


class TaskReport(msgspec.Struct, frozen=True):
    name: str
    replicas: int
    minimum: int  # its part of the Job's minimum
    placed: int
    running: int
    succeeded: int
    failed: int
    depends_on: list[str]


class JobReport(msgspec.Struct, frozen=True):
    key: str
    queue: str
    phase: JobPhase
    reason: str
    message: str
    created: float
    retries: int
    tasks: list[TaskReport]
    pod_group: str  # its key, while it exists
    warnings: list[str]


class EvictionReport(msgspec.Struct, frozen=True):
    """What one group lost to one plan, so far."""

    key: str
    at: float
    rule: Rule
    group: str
    queue: str
    whole: bool
    pods: dict[str, str]  # each with its node
    for_group: str
    for_queue: str


class Steps(msgspec.Struct, frozen=True):
    """From a queue's weight to its deserved, in one resource."""

    pool: float  # what its parent had to divide
    by_weight: float  # its part of that if every sibling wanted everything
    guarantee: float
    demand: float
    deserved: float
    # "guarantee" or "capability"; "weight", "drf" or "demand"; "spec", "children" or "unnamed".
    settled_by: str


class QueueFigures(msgspec.Struct, frozen=True):
    deserved: Numbers = {}
    allocated: Numbers = {}
    inqueue: Numbers = {}
    pending: Numbers = {}
    capability: Numbers = {}  # its own or an ancestor's; a missing resource is unlimited
    guarantee: Numbers = {}
    ceiling: Numbers = {}
    elastic: Numbers = {}
    pod_groups: dict[str, int] = {}  # by phase
    steps: dict[str, Steps] = {}

    def is_judged_by(self, resource: str) -> bool:
        """Under `capacity`, a queue is not held to a deserved that leaves the resource out."""
        return resource not in self.steps or self.steps[resource].settled_by != "unnamed"


class QueueReport(msgspec.Struct, frozen=True):
    spec: Queue
    figures: QueueFigures
    problem: str


class NodeReport(msgspec.Struct, frozen=True):
    name: str
    ready: bool
    cordoned: bool
    labels: dict[str, str]
    taints: list[str]
    allocatable: Numbers
    used: Numbers
    problem: str


class Totals(msgspec.Struct, frozen=True):
    allocatable: Numbers = {}  # on usable nodes
    unusable: Numbers = {}  # on cordoned and unready nodes
    total: Numbers = {}  # what queues share
    allocated: Numbers = {}
    other_schedulers: Numbers = {}
    free: Numbers = {}


class Budget(msgspec.Struct, frozen=True):
    factor: float | None = None  # None without the overcommit plugin
    budget: Numbers = {}
    used: Numbers = {}
    inqueue: Numbers = {}


class Report(msgspec.Struct, frozen=True):
    """Groups, nodes and Jobs are those changed since the last report; None means gone."""

    as_of: float
    first: bool  # it lists everything there is
    totals: Totals
    overcommit: Budget
    divides: bool  # a plugin works out deserved
    warnings: list[str]
    queues: dict[str, QueueReport]
    groups: dict[str, GroupReport | None]
    nodes: dict[str, NodeReport | None]
    jobs: dict[str, JobReport | None] = {}
    evictions: dict[str, EvictionReport] = {}
    actions: tuple[str, ...] = ()
    unread_queue_fields: list[str] = []

    def after(self, earlier: "Report") -> "Report":
        """One report that stands for both."""
        evictions = earlier.evictions | self.evictions  # no later report repeats them
        if self.first:
            return msgspec.structs.replace(self, evictions=evictions)
        return msgspec.structs.replace(
            self,
            first=earlier.first,
            groups=earlier.groups | self.groups,
            nodes=earlier.nodes | self.nodes,
            jobs=earlier.jobs | self.jobs,
            evictions=evictions,
        )
