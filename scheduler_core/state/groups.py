"""A group's side of the ledger: its pods, its phase, and what it has, owes and wants."""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple, Self

from msgspec import Struct, field
from msgspec.structs import replace

from scheduler_core.objects.amounts import (
    Amounts,
    Tally,
    add,
    beyond,
    larger,
    summed,
    without_models,
)
from scheduler_core.objects.node_groups import NodeGroups
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.pod_group import NEVER_EVICTED, Evicted, Phase, PodGroup
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.queue import DEFAULT
from scheduler_core.objects.topology import SOFT, NetworkTopology, SubGroupPolicy
from scheduler_core.objects.workload import AUTOMATIC_PREFIX, Workload
from scheduler_core.state.backoff import Backoff
from scheduler_core.state.devices import minimum as device_minimum
from scheduler_core.state.indexes import add_at, count_into
from scheduler_core.state.pod_templates import JobPodTemplates, PodSet, TaskTemplate, pod_set_of
from scheduler_core.state.sub_groups import SubGroupCounts

pod_order = attrgetter("index", "created", "key")

_TAKING_ROOM = (Standing.HOLDING, Standing.TERMINATING)
_TOWARDS_MINIMUM = (Standing.HOLDING, Standing.SUCCEEDED)
_UNPLACED = (Standing.WAITING, Standing.PIPELINED, Standing.GATED, Standing.REFUSED)
_NONE: Tally = {}  # shared, since most figures of most groups are empty; never changed
_NO_PODS = dict.fromkeys(Standing, 0)

# By key, the pods that have changed since it was last read: as they were then, or None if new.
PodLog = dict[str, Pod | None]


class Lapse(Enum):
    """Why an admitted group has lost its reservation. It must pass admission again."""

    CANNOT_START = auto()
    MISSING_PODS = auto()


class Start(Enum):
    """What has been seen of a gang's latest start."""

    UNSEEN = auto()
    UNDER_WAY = auto()
    WHOLE = auto()


class Figures(NamedTuple):
    """A group's or a queue's amounts. The first three never overlap, and add up to demand."""

    allocated: Tally
    inqueue: Tally
    pending: Tally
    elastic: Tally  # the part of `allocated` above the minimums
    staged: Tally  # not allocated yet, but it has its nodes: nominated, or for a later stage
    leaving: Tally  # the part of `allocated` that is terminating


class Group(Struct, eq=False, weakref=True):
    """A PodGroup with its pods. Either may arrive first.

    A group is in one of these states:

    - *Not known*: not `exists`. Only its pods have been seen, or they have outlived it.
    - *Pending*: its `phase` is Pending. It reserves nothing.
    - *Lapsed*: Inqueue, with a `lapse`. It reserves nothing, and must be admitted again.
    - *Admitted*: `admitted` and `below_minimum`. It reserves what its minimum lacks.
    - *Awaiting nodes*: admitted, and `awaits_nodes`. It lapses if they do not come.
    - *Nominated*: admitted, with `pipelined` pods. Its room is kept until it can be bound.
    - *Between stages*: `between_stages`. It has `begun`, and `placeholders` keep more room.
    - *Running*: not `below_minimum`. Any pods that still wait are placed one by one.
    - *Half started*: `half_started`. It is completed before others start, or else rolled back.
    - *Restarting*: `restarting`. Its Job keeps its place, and it may not exist for a moment.

    Three things can stop it besides: `held_by`, before it has begun; `is_barred`, from its queue;
    and `backs_off`, after its binds were refused.
    """

    key: str
    spec: PodGroup
    _owner_label: str
    exists: bool = False
    # `spec.queue` is the one that it is charged to, which follows this once it has no room.
    named_queue: str = ""
    admitted_in: Tally = {}  # its placed pods, by the queue that is noted on them
    _knows_its_queue: bool = False  # once it does, those notes, which anyone may edit, are not read
    # Its Job is starting over, and it keeps the Job's place until there is a new PodGroup.
    restarting: bool = False
    is_orphaned: bool = False  # the workload that it was made for has been deleted
    workload: Workload | None = None  # the owner of its plain pods
    held_by: str = ""  # who has put it on hold. That has no effect once it has begun
    is_barred: bool = False  # its queue leaves its namespace out, or has an unreadable quota
    # Those of the pods that it has yet to place. Empty unless its queue limits owners.
    owners: tuple[str, ...] = ()
    backoff: Backoff | None = None
    priority: int = 0
    phase: Phase = Phase.PENDING
    # Once we have set the phase, older versions still coming down the watch must not undo it.
    decided: bool = False
    lapse: Lapse | None = None
    awaits_nodes: bool = False  # it fits none of today's, and an autoscaler may add some
    # When it began to reserve nodes as a gang of several nodes, if it has.
    gathering_since: float | None = None
    pods: dict[str, Pod] = {}
    pod_logs: tuple[PodLog, ...] = ()  # one for each summary of its pods that is being kept
    waiting: dict[PodSet, list[Pod]] = {}
    counts: dict[Standing, int] = field(default_factory=_NO_PODS.copy)
    ready_by_role: Tally = {}
    failed_by_role: Tally = {}
    unplaced_by_role: Tally = {}
    templates: JobPodTemplates | None = None
    begun: bool = False  # it has had a pod placed
    start: Start = Start.UNSEEN
    placeholders: list[Pod] = []  # for later stages, each on its node
    running: int = 0  # pods
    binding: int = 0  # pods whose binds the watch has yet to show
    # The requests of its pods: on nodes, not yet on any, nominated, and terminating.
    allocated: Tally = {}
    unplaced: Tally = {}
    pipelined: Tally = {}
    leaving: Tally = {}
    device_pods: device_minimum.DevicePods = {}  # placed or yet to be, and staying
    for_devices: Amounts = field(default_factory=lambda: _NONE)  # its minimum's charge for them
    gpus_by_role: dict[str, Tally] = {}  # of its holding pods, by GPU model
    # Of its pods that have an owner label: the room that they have, and how many are unplaced.
    taken_by_labelled_owner: dict[str, Tally] = {}
    _unplaced_by_labelled_owner: Tally = {}
    node_groups: NodeGroups | None = None  # its queue's, as its pods carry them
    evicted: Evicted = NEVER_EVICTED
    run_time: float = 0.0  # as its Job states it, and its pods carry it
    known_time_needed: float | None = None
    topology: NetworkTopology | None = None  # its spec's, or what stands in for that
    sub_group_policies: tuple[SubGroupPolicy, ...] = ()  # as its pods carry them
    known_sub_groups: SubGroupCounts | None = None
    # A soft gang that could start waits for a closer domain until then.
    patient_until: float | None = None
    gathering_in: str = ""  # the domain in which it last reserved nodes

    @classmethod
    def empty(cls, key: str, owner_label: str) -> Self:
        """A group of which neither the PodGroup nor a pod has been seen."""
        return cls(key, PodGroup(key, uid="", queue=""), owner_label)

    def add(self, pod: Pod) -> None:
        """Count a pod that has joined, or the new version of one."""
        for log in self.pod_logs:
            log.setdefault(pod.key, None)
        self.pods[pod.key] = pod
        if self._count(pod, 1) is Standing.WAITING:
            pod_set = self.waiting.setdefault(pod_set_of(pod), [])
            insort(pod_set, pod, key=pod_order)

    def remove(self, pod: Pod) -> None:
        """Take off a pod that has gone, or the old version of one."""
        for log in self.pod_logs:
            log.setdefault(pod.key, pod)
        del self.pods[pod.key]
        if self._count(pod, -1) is Standing.WAITING:
            name = pod_set_of(pod)
            pod_set = self.waiting[name]
            del pod_set[bisect_left(pod_set, pod_order(pod), key=pod_order)]
            if not pod_set:
                del self.waiting[name]

    def place_first(self, pod_set: PodSet, placed: Sequence[Pod]) -> None:
        """`remove` and `add`, for the first pods of a pod set at once."""
        waiting = self.waiting[pod_set]
        self._count(waiting[0], -len(placed))
        self._count(placed[0], len(placed))
        for log in self.pod_logs:
            for pod in waiting[: len(placed)]:
                log.setdefault(pod.key, pod)
        del waiting[: len(placed)]
        if not waiting:
            del self.waiting[pod_set]
        for pod in placed:
            self.pods[pod.key] = pod

    def _count(self, pod: Pod, times: int) -> Standing:
        standing, self.known_sub_groups = pod.standing, None
        self.counts[standing] += times
        if pod.assumed:
            self.binding += times
        if standing in _TAKING_ROOM:
            add(self.allocated, pod.shape.requests, times)
            if pod.admitted_in:
                add_at(self.admitted_in, pod.admitted_in, times)
            if pod.phase == "Running" and not pod.deleting:
                self.running += times
            if standing is Standing.TERMINATING:
                add(self.leaving, pod.shape.requests, times)
            elif model := pod.shape.model:
                count_into(self.gpus_by_role, pod.role, model, pod.shape.requests[GPU] * times)
        elif standing in _UNPLACED:
            requests = pod.shape.requests
            add(self.unplaced, without_models(requests) if pod.shape.model else requests, times)
            add_at(self.unplaced_by_role, pod.role, times)
            if standing is Standing.PIPELINED:
                add(self.pipelined, pod.shape.requests, times)
        if standing in _TOWARDS_MINIMUM:
            add_at(self.ready_by_role, pod.role, times)
        elif standing is Standing.FAILED:
            add_at(self.failed_by_role, pod.role, times)
        if pod.shape.devices and (standing is Standing.HOLDING or standing in _UNPLACED):
            count_into(self.device_pods, pod.role, device_minimum.device_charges(pod.shape), times)
        if owner := pod.labels.get(self._owner_label):
            self._count_for(owner, pod, times)
        return standing

    def _count_for(self, owner: str, pod: Pod, times: int) -> None:
        if pod.standing in _UNPLACED:
            add_at(self._unplaced_by_labelled_owner, owner, times)
        if pod.standing in (*_TAKING_ROOM, Standing.PIPELINED):
            for name, amount in pod.shape.requests.items():
                count_into(self.taken_by_labelled_owner, owner, name, amount * times)

    @property
    def default_owner(self) -> str:
        """The owner of its pods that have no owner label."""
        return self.spec.labels.get(self._owner_label) or self.namespace

    @property
    def unplaced_pods_differ_in_owner_label(self) -> bool:
        """Whether it matters to the owners' totals which of its pods is placed."""
        labelled = self._unplaced_by_labelled_owner
        return bool(labelled) and max(labelled.values()) < sum(self.unplaced_by_role.values())

    def find_owners(self) -> tuple[str, ...]:
        """The owners of the pods that it has yet to place, or to create."""
        labelled = self._unplaced_by_labelled_owner
        labels = set(labelled)
        if sum(labelled.values()) < sum(self.unplaced_by_role.values()):
            labels.add("")
        if self.templates:
            samples = (self.templates.samples[task.role] for task in self.tasks_to_come)
            labels.update(pod.labels.get(self._owner_label, "") for pod in samples)
        return tuple(sorted({label or self.default_owner for label in labels or [""]}))

    @property
    def namespace(self) -> str:
        """The namespace of the PodGroup."""
        return self.key.partition("/")[0]

    @property
    def created(self) -> float:
        """When it was submitted. A Job's group is as old as the Job."""
        return (self.templates and self.templates.submitted) or self.spec.created

    @property
    def has_room(self) -> bool:
        """Whether it has pods on nodes, or room that is kept for some."""
        return bool(self.allocated or self.pipelined or self.placeholders)

    def follow_queue(self, default_queue: Callable[[str], str]) -> None:
        """Move to the queue that it names, unless it has room that was granted in another.

        `default_queue` gives the one that stands for `default` in a namespace.
        """
        before, has_room = self.spec.queue, self.has_room
        queue = default_queue(self.namespace) if self.named_queue == DEFAULT else self.named_queue
        if has_room and (self._knows_its_queue or before in self.admitted_in):
            queue = before
        elif has_room:
            queue = min(self.admitted_in, default=before or queue)
        self._knows_its_queue = bool(queue)
        if queue != before:
            self.spec = replace(self.spec, queue=queue)
            if before and not has_room and self.phase is Phase.INQUEUE:
                self.phase, self.decided = Phase.PENDING, True  # the new queue has to admit it

    @property
    def misnoted_pods(self) -> list[Pod]:
        """The placed pods that would be charged to another queue, or to none, after a restart."""
        queue = self.spec.queue
        if not queue or (self.named_queue == queue and self.admitted_in.keys() <= {queue}):
            return []
        holding = (pod for pod in self.pods.values() if pod.standing is Standing.HOLDING)
        return [pod for pod in holding if pod.admitted_in != queue and not pod.assumed]

    @property
    def backs_off(self) -> bool:
        """Whether it stands aside for a while, because its binds were refused."""
        return self.backoff is not None and self.backoff.until is not None

    @property
    def awaits_new_pods(self) -> bool:
        """Whether it is admitted, and its Job has yet to replace the pods that a restart took."""
        if not (self.templates and self.templates.restarted and self.admitted):
            return False
        return self.restarting or len(self.pods) < self.spec.min_member

    @property
    def age_order(self) -> tuple[float, str]:
        """Its place among groups by age, with ties going by name."""
        return self.created, self.key

    @property
    def tasks_to_come(self) -> list[TaskTemplate]:
        """What its Job's minimum still lacks."""
        done = _NONE if self.restarting else self.ready_by_role
        return [
            task._replace(pods=short)
            for task in (self.templates.tasks if self.templates else ())
            if (short := task.pods - done.get(task.role, 0)) > 0
        ]

    @property
    def has_stage_to_come(self) -> bool:
        """Whether a task that depends on another has yet to be placed."""
        return self.templates is not None and any(task.later for task in self.tasks_to_come)

    @property
    def before_stages(self) -> bool:
        """Whether it is a Job with stages that has not begun."""
        return not self.begun and self.has_stage_to_come

    @property
    def between_stages(self) -> bool:
        """Whether it has begun, and is owed the room for its later stages."""
        return self.begun and self.has_stage_to_come and not self.abandoned

    @property
    def ready(self) -> int:
        """How many of its pods count towards its minimum."""
        return self.counts[Standing.HOLDING] + self.counts[Standing.SUCCEEDED]

    @property
    def accounted_for(self) -> Amounts:
        """By role, the pods that its minimum need not wait for. A Job replaces no failed pod."""
        if self.restarting:
            return _NONE
        if self.templates and self.failed_by_role:
            return summed(self.ready_by_role, self.failed_by_role)
        return self.ready_by_role

    @property
    def short_pods(self) -> int:
        """How many pods it lacks of `minMember`. Below 0, that is its surplus."""
        least = self.spec.min_member or 1
        if not self.ready_by_role and not self.failed_by_role:  # as with most that wait
            return least
        return least - sum(self.accounted_for.values())

    @property
    def has_pods(self) -> bool:
        """Whether it has pods that have not finished."""
        return len(self.pods) > self.counts[Standing.SUCCEEDED] + self.counts[Standing.FAILED]

    @property
    def present_pods(self) -> int:
        """How many pods count towards its minimum, or could once they are placed."""
        return sum(self.accounted_for.values()) + sum(self.unplaced_by_role.values())

    @property
    def lacks_pods(self) -> bool:
        """Whether it would stay below its minimum even with all its pods placed."""
        if self.restarting:
            return True
        unplaced = self.unplaced_by_role
        lacks = self.short_pods > sum(unplaced.values())
        if not lacks and self.spec.min_roles and self.roles_bind:
            lacks = bool(beyond(self.short_roles, unplaced))
        return lacks or (bool(self.sub_group_policies) and self.sub_groups.lacks_pods)

    @property
    def outgrows_its_workload(self) -> bool:
        """Whether its minimum is more pods than its workload makes before any has started."""
        most = self.workload.most_pods if self.workload else None
        return most is not None and 0 < most < self.spec.min_member and not self.ready

    @property
    def abandoned(self) -> bool:
        """Whether it has lapsed for lack of pods, and still lacks them."""
        return self.lapse is Lapse.MISSING_PODS and self.lacks_pods

    @property
    def roles_bind(self) -> bool:
        """Whether its roles' minimums bind. If they exceed `minMember`, they only set the order."""
        return sum(self.spec.min_roles.values()) <= self.spec.min_member

    @property
    def short_roles(self) -> Amounts:
        """How many pods each role lacks of its minimum."""
        return beyond(self.spec.min_roles, self.accounted_for) if self.spec.min_roles else {}

    @property
    def sub_groups(self) -> SubGroupCounts:
        """How its sub-groups stand."""
        if self.known_sub_groups is None:
            self.known_sub_groups = SubGroupCounts(
                self.sub_group_policies,
                () if self.restarting else self.pods.values(),
                failed_count=self.templates is not None,
            )
        return self.known_sub_groups

    def find_topology(self) -> NetworkTopology | None:
        """How close its pods are to be."""
        spec = self.spec
        if spec.topology is None:
            return SOFT if any(each.topology for each in spec.sub_group_policies) else None
        # The spec of an automatic group lacks a limit that is unreadable, and in earlier releases
        # it lacked any.
        if not spec.topology.is_hard and f"/{AUTOMATIC_PREFIX}" in self.key:
            given = (pod.origin.topology for pod in self.pods.values())
            return next((each for each in given if each and each.is_hard), SOFT)
        return spec.topology

    @property
    def has_a_hard_limit(self) -> bool:
        """Whether it, or any of its sub-groups, must stay within one domain."""
        topologies = (self.topology, *(each.topology for each in self.sub_group_policies))
        return any(each and each.is_hard for each in topologies)

    @property
    def below_minimum(self) -> bool:
        """Whether it lacks pods for `minMember`, a role whose minimum binds, or `minSubGroups`."""
        if self.short_pods > 0 or (self.sub_group_policies and any(self.sub_groups.lacking)):
            return True
        return bool(self.short_roles) and self.roles_bind

    @property
    def half_started(self) -> bool:
        """Whether it has pods on nodes, and too few of them to work."""
        return self.counts[Standing.HOLDING] > 0 and self.below_minimum and not self.restarting

    @property
    def broke_off(self) -> bool:
        """Whether it is half started and was never whole, as opposed to having lost pods since."""
        if not self.half_started or self.counts[Standing.FOREIGN]:
            return False
        if self.start is not Start.UNSEEN:
            return self.start is Start.UNDER_WAY
        if self.counts[Standing.FAILED]:
            return False
        if not self.spec.shows_a_start:
            return True
        # A pod that replaces a lost one is younger than the placements.
        placed = max(pod.placed_at for pod in self.pods.values() if pod.node)
        return any(pod.created <= placed for pod in self.pods.values() if not pod.node)

    def follow_start(self) -> None:
        """Note whether its start is under way, or has come to a whole gang."""
        if not self.below_minimum and not self.binding:
            self.start, self.backoff = Start.WHOLE, None
        elif not self.ready and self.has_pods:
            self.start = Start.UNDER_WAY

    @property
    def awaits_its_start(self) -> bool:
        """Whether its minimum is nominated, so that nothing more of it may be placed first."""
        return bool(self.pipelined) and (self.below_minimum or self.has_stage_to_come)

    @property
    def quota_to_come(self) -> Tally:
        """What it will add to a ResourceQuota's use, which has the pods that exist already."""
        least = max(self.spec.min_member, 1)
        missing = max(least - len(self.pods), 0)
        return {k: a * missing // least for k, a in self.spec.quota_usage.items() if missing}

    @property
    def time_needed(self) -> float:
        """How long the pods that it has yet to start will run. Infinite unless all of them say."""
        if self.known_time_needed is None:
            pods = [pod for pod_set in self.waiting.values() for pod in pod_set]
            pods = pods or list(self.templates.samples.values() if self.templates else ())
            longest = max((pod.deadline or math.inf for pod in pods), default=math.inf)
            self.known_time_needed = min(longest, self.run_time or math.inf)
        return self.known_time_needed

    @property
    def started(self) -> float | None:
        """When its minimum was placed, if it is."""
        return self.started_given(Counter(pod.placed_at for pod in self.pods.values() if pod.node))

    def started_given(self, placements: Mapping[float, int]) -> float | None:
        """`started`, from how many of its pods were placed at each moment."""
        if self.below_minimum:
            return None
        moment, lacking = None, self.spec.min_member
        for moment in sorted(placements):
            if (lacking := lacking - placements[moment]) <= 0:
                break
        return moment

    @property
    def admitted(self) -> bool:
        """Whether it has passed admission, and has not lapsed since."""
        return self.phase is not Phase.PENDING and self.lapse is None

    def find_for_devices(self) -> Amounts:
        """What its minimum is charged for cards and claims, going by its templates or its pods."""
        if self.templates and (charges := device_minimum.of_templates(self.templates.tasks)):
            return charges
        if not self.device_pods:
            return _NONE
        with_devices = sum(sum(each.values()) for each in self.device_pods.values())
        others, roles = self.present_pods - with_devices, self.spec.min_roles
        return device_minimum.of_pods(
            self.device_pods, max(others, 0), self.spec.min_member, roles if self.roles_bind else {}
        )

    @property
    def min_resources(self) -> Amounts:
        """Its `minResources`, with what that omits or understates of its cards and claims."""
        least = self.spec.min_resources
        return larger(least, self.for_devices) if self.for_devices else least

    @property
    def unmet(self) -> Tally:
        """What it would reserve if it were admitted now."""
        least = self.min_resources
        return beyond(least, self.allocated) if self.allocated else dict(least)

    @property
    def unmet_of_nodes(self) -> Tally:
        """`unmet`, without its cards and devices.

        One card's charges can exceed 1, so no total says whether those fit. Only the cards do.
        """
        unmet = self.unmet
        return (
            {r: a for r, a in unmet.items() if r not in self.for_devices}
            if self.for_devices
            else unmet
        )

    @property
    def wants_something(self) -> bool:
        """Whether it waits for admission, for pods or for room."""
        if self.restarting:
            return True
        if not self.exists:  # as with the pods that a finished Job leaves behind
            return bool(self.unplaced)
        if self.phase in (Phase.RUNNING, Phase.COMPLETED):
            return bool(self.unplaced or self.counts[Standing.FOREIGN]) or self.has_stage_to_come
        return True

    def figures(self) -> Figures:
        """What it adds to its queue's totals."""
        if self.phase is Phase.RUNNING:
            owes = self.counts[Standing.HOLDING] >= self.spec.min_member or self.has_stage_to_come
        else:
            owes = self.phase in (Phase.PENDING, Phase.INQUEUE) and self.lapse is None
        is_stopped = self.held_by or self.is_barred
        owed = self.unmet if owes and not is_stopped else {}
        unplaced = _NONE if is_stopped else self.unplaced
        allocated, kept = self.allocated, [pod.shape.requests for pod in self.placeholders]
        elastic = allocated and beyond(allocated, self.min_resources)
        if self.gpus_by_role or self.leaving:  # `minResources` names no model
            elastic = without_models(elastic)
        admitted = self.admitted
        return Figures(
            dict(allocated) if allocated else _NONE,
            (admitted and owed) or _NONE,
            (beyond(unplaced, owed) if admitted else larger(owed, unplaced)) or _NONE,
            elastic or _NONE,
            summed(self.pipelined, *kept) if self.pipelined or kept else _NONE,
            dict(self.leaving) if self.leaving else _NONE,
        )

    def next_phase(self) -> Phase:
        """The phase that its pods give it. Only admission moves a group without any."""
        if self.restarting:
            was_admitted = self.allocated or self.phase is not Phase.PENDING
            return Phase.INQUEUE if was_admitted else Phase.PENDING
        counts = self.counts
        live = counts[Standing.HOLDING] + counts[Standing.TERMINATING]
        placed = live + counts[Standing.SUCCEEDED] + counts[Standing.FAILED]
        if self.between_stages:
            return Phase.RUNNING if placed >= self.spec.min_member else Phase.INQUEUE
        if self.phase is Phase.COMPLETED and self.spec.min_member and not self.has_pods:
            return Phase.COMPLETED  # clearing its pods away does not make it wait again
        if placed >= self.spec.min_member:
            if not self.has_pods:
                return Phase.COMPLETED
            if placed:
                return Phase.RUNNING
        if self.running and self.phase in (Phase.RUNNING, Phase.UNKNOWN):
            return Phase.UNKNOWN
        # Half a gang holds nodes and does no work, so it is never sent back to wait for admission.
        # Nor is one for which others are being evicted.
        if self.phase is Phase.INQUEUE or counts[Standing.HOLDING] or self.pipelined:
            return Phase.INQUEUE
        return Phase.PENDING

    @property
    def is_plain(self) -> bool:
        """Whether admitting or starting it has the same effect on every group of its class."""
        return not (self.templates or self.backoff or self.owners or self.lacks_pods)

    def signature(self) -> Hashable:
        """A value that two groups of a queue share only if every test treats them alike.

        Groups with one signature form an `EquivalenceClass`. Whatever a session reads of a waiting
        group must be in it, or in the `reads` of a plugin. Age is left out: a class is kept oldest
        first. A group with anything unusual about it gets a class of its own.
        """
        spec = self.spec
        simple = len(self.pods) == self.counts[Standing.WAITING]
        if not simple or spec.problem or self.patient_until or not self.exists:
            return self.key
        if self.between_stages or self.placeholders:  # the room that is kept for it is its own
            return self.key
        if self.restarting or self.backoff or self.held_by or self.outgrows_its_workload:
            return self.key
        return (
            self.phase,
            self.begun,
            self.lapse,
            self.awaits_nodes,
            self.is_barred,
            self.owners,
            self.priority,
            self.templates and (self.templates.tasks, self.templates.restarted),
            (self.namespace, spec.priority_class),
            frozenset(spec.quota_usage.items()),
            spec.min_member,
            self.topology and (self.topology, self.templates and self.templates.all_replicas),
            self.sub_group_policies,
            frozenset(spec.min_roles.items()),
            frozenset(self.min_resources.items()),
            frozenset([(pod_set, len(pods)) for pod_set, pods in self.waiting.items()]),
        )
