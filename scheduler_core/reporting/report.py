"""The report. Amounts are numbers of cores, bytes and devices, and a missing one is zero."""

from enum import StrEnum
from typing import Literal

import msgspec

from scheduler_core.objects.amounts import Amounts, Numbers
from scheduler_core.objects.job import JobPhase
from scheduler_core.objects.labels import Labels
from scheduler_core.objects.pod_group import EvictionRule, Phase
from scheduler_core.objects.quantity import GPU, is_gpu_model
from scheduler_core.objects.queue import Queue
from scheduler_core.objects.wire import Json
from scheduler_core.state.limits import Bound


class Code(StrEnum):
    INVALID = "Invalid"
    UNSUPPORTED = "Unsupported"
    SET_ASIDE = "SetAside"
    NO_POD_GROUP = "NoPodGroup"
    QUEUE_INVALID = "QueueInvalid"
    QUEUE_CLOSED = "QueueClosed"
    QUEUE_CAPABILITY = "QueueCapability"
    QUEUE_CEILING = "QueueCeiling"
    QUEUE_NOT_ALLOWED = "QueueNotAllowed"
    OWNER_CAPABILITY = "OwnerCapability"
    BUDGET_SPENT = "BudgetSpent"
    NODE_GROUP_LIMIT = "NodeGroupLimit"
    ON_HOLD = "OnHold"
    OVERCOMMIT = "Overcommit"
    RESOURCE_QUOTA = "ResourceQuota"
    FIFO = "BehindAnOlder"
    NOT_ENOUGH_PODS = "NotEnoughPods"
    DEPENDS_ON = "DependsOn"
    GATED = "Gated"
    OTHER_SCHEDULER = "OtherScheduler"
    BIND_REFUSED = "BindRefused"
    NEVER_FITS = "NeverFits"
    NODES_DOWN = "NodesUnusable"
    AWAITING_NODES = "AwaitingNodes"
    NODE_FIT = "NodeFit"
    NO_DOMAIN = "NoDomainFits"
    PATIENT = "AwaitingCloserDomain"
    HELD = "HeldForAnother"
    EVICTING = "AwaitingEviction"
    VOLUMES = "AwaitingVolumes"
    DEVICES = "AwaitingDevices"
    ACTION_MISSING = "ActionMissing"
    NOT_STARTED = "NotStarted"  # while observing: vcweb sees nothing in its way
    NOT_LENT = "VolcanoDoesNotLend"  # while observing
    FAILED_CREATE = "FailedCreate"
    CLAIM_MISSING = "PVCError"
    DEPENDENCY_FAILED = "DependencyFailed"


# What keeps a Job's controller from making its pods. Each is also the reason in the Job's status.
OBSTACLES = (Code.INVALID, Code.FAILED_CREATE, Code.CLAIM_MISSING, Code.DEPENDENCY_FAILED)


class Verdict(StrEnum):
    WAIT = "wait"
    CHANGE = "change the job"
    ASK = "ask an operator"
    RELEASE = "release it"


_VERDICTS = {
    **dict.fromkeys((Code.QUEUE_CLOSED, Code.ACTION_MISSING, Code.BIND_REFUSED), Verdict.ASK),
    **dict.fromkeys((Code.SET_ASIDE, Code.NODES_DOWN), Verdict.ASK),
    Code.ON_HOLD: Verdict.RELEASE,
    Code.QUEUE_NOT_ALLOWED: Verdict.CHANGE,
    **dict.fromkeys((*OBSTACLES, Code.UNSUPPORTED, Code.NO_POD_GROUP), Verdict.CHANGE),
    **dict.fromkeys((Code.QUEUE_INVALID, Code.OTHER_SCHEDULER, Code.NEVER_FITS), Verdict.CHANGE),
}


class Sums(msgspec.Struct, frozen=True):
    """Behind a limit: what is available is `limit − allocated + elastic − inqueue`."""

    limit: float
    allocated: float
    inqueue: float
    elastic: float
    queue: str = ""  # whose they are, where that is not among those in the way


class DomainRoom(msgspec.Struct, frozen=True):
    """How many of a gang's pods, or of its sub-groups, one network domain could take."""

    name: str
    now: int
    when_empty: int


class DomainFigures(msgspec.Struct, frozen=True):
    """Behind a wait for a network domain."""

    limit: str  # what a domain of the highest tier allowed is called, such as "rack"
    needed: int
    unit: Literal["pod", "sub-group"]
    closest: list[DomainRoom]  # three at most
    fits_now_in: str = ""  # the lowest domain that would do without the limit
    held_in: str = ""
    until: float | None = None  # when a soft gang stops waiting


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
    unusual: Verdict | None = None  # where it is not the one that goes with the code
    sums: Sums | None = None
    rejections: dict[str, int] = {}  # nodes, by reason
    queues_of: dict[str, str] = {}  # the groups that are in the way
    bound: Bound | None = None  # what sets the limit that is in the way
    lacks_room_too: bool = False  # it is not admitted, and could not be placed if it were
    ruled_out: str = ""  # the taints and labels among `rejections`, without their counts
    domains: DomainFigures | None = None

    @property
    def verdict(self) -> Verdict:
        return self.unusual or _VERDICTS.get(self.code, Verdict.WAIT)

    @property
    def brief(self) -> str:
        """All of it that does not move as other jobs come and go."""
        return f"{self.summary} {self.ruled_out}".rstrip()

    @property
    def condition(self) -> str:
        """What the pods, the PodGroup and the Job are told."""
        return f"{self.verdict.capitalize()}: {self.brief}"

    @property
    def message(self) -> str:
        return f"{self.summary} {self.detail}".rstrip()

    def to_json(self) -> dict[str, object]:
        return {
            "code": self.code.value,
            "verdict": self.verdict.value,
            "message": self.message,
            "resource": self.resource,
            "needed": self.needed,
            "available": self.available,
            "in_the_way": list(self.in_the_way),
            "sums": msgspec.to_builtins(self.sums),
            "rejections": self.rejections,
            "domains": msgspec.to_builtins(self.domains),
        }


class Role(msgspec.Struct, frozen=True):
    name: str
    placed: int
    minimum: int


class Ending(msgspec.Struct, frozen=True):
    group: str  # empty for another scheduler's pods
    queue: str
    at: float


class Estimate(msgspec.Struct, frozen=True):
    """When the room that is held for a gang will be free, if the pods on it end as stated."""

    at: float
    nodes: int
    pods: int
    last: list[Ending]  # the latest first


class DomainName(msgspec.Struct, frozen=True):
    """A network domain."""

    name: str
    tier: int
    kind: str  # what a domain of that tier is called, such as "rack"


class TopologyReport(msgspec.Struct, frozen=True):
    """What a group asks of the network, and what it has got."""

    mode: Literal["hard", "soft"]
    limit: str  # as in "one rack", or empty
    highest_tier: int | None = None  # that the limit allows
    domain: DomainName | None = None  # the lowest that has all of its placed pods
    lowest_domains: list[str] = []  # that they are in
    ideal: str = ""  # what a domain is called in the lowest tier that could hold them
    is_ideal: bool = False
    is_over_limit: bool = False  # the domains have been edited under it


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
    held_room: dict[str, Numbers]  # by node: while it gathers, is nominated, or has stages to come
    cause: Cause | None
    uid: str
    labels: Labels
    pod_names: list[str]
    rank: list[float]  # among its queue's groups, ahead of age
    started: float | None
    exposed_from: float  # when reclaim could first take from it, budgets aside
    condition: str  # why the cluster says that it is unschedulable
    estimate: Estimate | None
    parts: list[tuple[Numbers, int]]  # its placed pods, counted by their requests `in_whole_gpus`
    run_time: float  # as they state it, or 0
    workload: str  # KIND/NAME of what a person submitted
    workload_api: str  # its apiVersion
    nodes: dict[str, Numbers]  # what it holds on each, with its pods there
    lapsed: bool
    held_by: str
    priority_class: str
    topology: TopologyReport | None = None


class Stint(msgspec.Struct, frozen=True, gc=False):
    """A pod's time on its node."""

    queue: str
    namespace: str
    labels: tuple[Labels, Labels]  # its own, and its group's
    requests: Amounts
    start: float
    end: float | None
    # A finished pod no longer shows its devices, so requests that are on record already are better.
    only_adds_its_end: bool = False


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
    workflow: str = ""  # the key of the CronJob or JobFlow that made it
    uid: str = ""
    labels: Labels = {}
    held_by: str = ""
    priority_class: str = ""


class StepReport(msgspec.Struct, frozen=True):
    """A step of a JobFlow, or a Job that was made by a CronJob or from a JobTemplate."""

    name: str
    queue: str
    phase: str  # its Job's, or else Waiting or Skipped
    job: str  # the key, while it exists
    after: list[str]  # the steps that it waits for
    note: str = ""  # why it has no Job


class WorkflowReport(msgspec.Struct, frozen=True):
    """A CronJob, a JobFlow or a JobTemplate."""

    key: str  # KIND/NAMESPACE/NAME
    queue: str  # of its Jobs; for a JobFlow, of the first step
    state: str
    message: str
    created: float
    schedule: str
    last_run: float | None
    next_run: float | None
    steps: list[StepReport]
    warnings: list[str]


class Alert(StrEnum):
    """What is wrong enough for every page to say so."""

    VOLCANO_RUNNING = "volcano_running"
    CONFIGURATION_REFUSED = "configuration_refused"
    CLOCK_WRONG = "clock_wrong"


class Finding(msgspec.Struct, frozen=True):
    """One thing that a move between Volcano and vcweb would break or change."""

    move: Literal["to-vcweb", "back"]
    blocks: bool  # the move would stop or harm work
    code: str
    subject: str  # as in "Job default/train"
    message: str

    @property
    def order(self) -> tuple[bool, bool, str]:
        """The move to vcweb first, and in each move the blockers."""
        return self.move == "back", not self.blocks, self.subject


class EvictionReport(msgspec.Struct, frozen=True):
    """What one group lost to one plan, so far."""

    key: str
    at: float
    rule: EvictionRule
    group: str
    queue: str
    whole: bool
    pods: dict[str, str]  # each with its node
    for_group: str
    for_queue: str
    lost_hours: Numbers  # what the pods had run for, times their requests


class Steps(msgspec.Struct, frozen=True):
    """From a queue's weight to its deserved, in one resource."""

    pool: float  # what its parent had to divide
    by_weight: float  # its part of that if every sibling wanted everything
    guarantee: float
    demand: float
    deserved: float
    # "guarantee" or "capability"; "weight", "drf" or "demand"; "spec", "children" or "unnamed".
    # Also "budget", once that is spent; "models", for GPUs that are the sum over their models; and
    # "total", for a model where a limit on that sum binds.
    settled_by: str
    assured: float | None = None  # what it would deserve if every queue asked for everything
    weight: int = 0
    weights: int = 0  # its own and its siblings'; 0 where shares do not go by weight
    # With `usage-half-life`: its decayed average, that over its entitlement, and the effect.
    held_lately: float | None = None
    share_lately: float | None = None
    weight_kept: float | None = None


class BudgetHours(msgspec.Struct, frozen=True):
    """One resource of a budget, in hours of cores, GiB or devices."""

    hours: float
    spent: float
    left: float
    runs_out: float | None  # at the present rate. None if it is spent, or will be renewed first


class BudgetFigures(msgspec.Struct, frozen=True):
    """How a queue's budget stands. Times are in seconds since 1970."""

    since: float
    mid_period: bool  # it was set at `since`, and has not counted the period before that
    renews: float
    resources: dict[str, BudgetHours]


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
    share: float = 0.0
    waiting: dict[str, dict[str, int]] = {}  # its own groups, by cause and then by what they lack
    budget: BudgetFigures | None = None
    waiting_since: float | None = None  # when the oldest of its groups that have yet to start came

    def is_judged_by(self, resource: str) -> bool:
        """Under `capacity`, a queue is not held to a deserved that leaves the resource out."""
        return resource not in self.steps or self.steps[resource].settled_by != "unnamed"

    def due(self, resource: str) -> float | None:
        """What it may hold without borrowing. None if it is judged by other resources."""
        if self.is_judged_by(resource):
            return self.deserved.get(resource, 0)
        held = self.allocated.keys() & self.steps.keys()
        return None if any(map(self.is_judged_by, held or self.steps)) else 0

    def models_behind(self, resource: str) -> list[str]:
        """The GPU models that it is judged by in place of this resource, if any."""
        if resource != GPU:
            return []
        return [name for name in self.steps if is_gpu_model(name) and self.is_judged_by(name)]

    def borrowed(self, resource: str) -> float:
        """What it holds above its due. GPUs that are judged by model add up their models'."""
        if models := self.models_behind(resource):
            return sum(map(self.borrowed, models))
        due = self.due(resource)
        return 0 if due is None else max(self.allocated.get(resource, 0) - due, 0)

    def assured(self, resource: str) -> float | None:
        """`due`, if every queue asked for everything. Reclaim could take whatever is above it."""
        steps = self.steps.get(resource)
        return steps.assured if steps and steps.assured is not None else self.due(resource)


class QueueReport(msgspec.Struct, frozen=True):
    spec: Queue
    figures: QueueFigures
    problem: str


class DeviceHolder(msgspec.Struct, frozen=True):
    """A pod that has some or all of a card or a device, or a claim that no pod runs on."""

    namespace: str
    pod: str = ""  # its name
    claim: str = ""  # its name
    group: str = ""  # a key. Empty for another scheduler's pod
    queue: str = ""
    gpus: float = 0  # what its part counts as
    memory: int = 0  # of a card, as are the cores
    cores: int = 0
    is_bound: bool = True  # if not, it is kept for the pod


class DeviceReport(msgspec.Struct, frozen=True):
    """A vGPU card, or a DRA device that is local to its node."""

    kind: Literal["card", "device"]
    name: str  # a card's UUID, or a device's DRIVER/POOL/NAME
    type: str  # as the card, or the device's `productName`, `profile` or `type`, gives it
    gpus: float  # what all of it counts as
    free: float  # the part of it that one more pod could get, from 0 to 1
    problem: str  # why no pod is given it, or only one that tolerates a taint
    holders: list[DeviceHolder]
    slots: int = 0  # of a card, as is the memory
    memory: int = 0


class NodeReport(msgspec.Struct, frozen=True):
    name: str
    ready: bool
    cordoned: bool
    labels: dict[str, str]
    taints: list[str]
    allocatable: Numbers
    used: Numbers
    problem: str
    other_schedulers: Numbers  # their part of `used`
    domains: list[DomainName] = []  # that it is in, the widest first
    devices: list[DeviceReport] = []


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
    """Groups, nodes, Jobs and workflows are those changed since the last; None means gone."""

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
    configuration: str = ""
    unread_queue_fields: list[str] = []
    stints: dict[str, Stint] = {}  # by the pod's UID: those that began or ended
    idle: dict[str, Numbers] = {}  # by resource, then by reason
    session_times: Json = {}  # from whoever has a clock
    ledger_repairs: int = 0  # from whoever checks it
    private_warnings: list[str] = []  # they name objects in teams' namespaces
    workflows: dict[str, WorkflowReport | None] = {}
    alerts: dict[Alert, str] = {}
    missing_permissions: list[str] = []  # from whoever asks the cluster
    findings: list[Finding] = []  # an observer's
    since: float = 0.0  # the `as_of` of the earliest report that this one stands for
    set_aside: int = 0  # objects that sessions failed on
    slow_namespaces: dict[str, float] = {}  # from whoever sends: seconds that a write takes there

    def after(self, earlier: "Report") -> "Report":
        """One report that stands for both."""
        # No later report repeats these, or not the stints that have ended.
        evictions = earlier.evictions | self.evictions
        if self.first:
            stints = {k: v for k, v in earlier.stints.items() if v.end is not None} | self.stints
            return msgspec.structs.replace(
                self, since=earlier.since, evictions=evictions, stints=stints
            )
        return msgspec.structs.replace(
            self,
            first=earlier.first,
            since=earlier.since,
            groups=earlier.groups | self.groups,
            nodes=earlier.nodes | self.nodes,
            jobs=earlier.jobs | self.jobs,
            workflows=earlier.workflows | self.workflows,
            evictions=evictions,
            stints=earlier.stints | self.stints,
        )
