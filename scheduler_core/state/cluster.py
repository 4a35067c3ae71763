"""The whole state. An event costs the same however large the cluster is."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cache

from msgspec.structs import replace

from scheduler_core.objects.amounts import Tally
from scheduler_core.objects.changes import BindRefused, Change, ClaimRefused, Gone, Listed, Put
from scheduler_core.objects.hyper_node import Discovery, HyperNode
from scheduler_core.objects.kinds import NETWORK, WORKLOADS, Kind, Record
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import NEVER_EVICTED, Evicted, Phase, PodGroup, PriorityClass
from scheduler_core.objects.queue import DEFAULT, Queue
from scheduler_core.objects.quotas import OWNER_LABEL
from scheduler_core.objects.shape import on_model
from scheduler_core.objects.topology import sub_group_of
from scheduler_core.objects.workload import Workload
from scheduler_core.state.backoff import Backoff
from scheduler_core.state.devices.table import DeviceTable, without_given
from scheduler_core.state.expected_groups import ExpectedGroups
from scheduler_core.state.gpu_models import GpuModels
from scheduler_core.state.groups import Group, Lapse, Start
from scheduler_core.state.lifetimes import Lifetimes, note_lifetime
from scheduler_core.state.missing_pods import MissingPods, last_progress
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.nominations import EvictionPlan, Nomination
from scheduler_core.state.pod_templates import JobPodTemplates
from scheduler_core.state.pods import footprint, only_takes_room, plain_pod_set, with_what_we_know
from scheduler_core.state.queues import LedgerEntry, QueueLedger
from scheduler_core.state.related import RelatedObjects
from scheduler_core.state.timers import Timers
from scheduler_core.state.vacancies import Vacancy, is_lost
from scheduler_core.state.workloads import Workloads

BIND_RETRY_S = 5.0
AWAIT_NODES_S = 3600.0  # a mistyped selector must not keep a reservation for ever
_EVICTED_KEPT = 10_000


class ClusterState:
    """Everything that scheduling reads, kept current event by event. It is not thread-safe."""

    def __init__(self, *, observing: bool = False, owner_label: str = OWNER_LABEL) -> None:
        self.observing = observing  # then phases are the cluster's, and no reservation lapses
        self.owner_label = owner_label
        self.nodes = NodeTable()
        self.nodes.network.reads_labels = not observing
        self.gpu_models = GpuModels()
        self.queues = QueueLedger()
        self.groups: dict[str, Group] = {}
        self.pods: dict[str, Pod] = {}
        self.leaving: dict[str, Pod] = {}  # on a node, and terminating or doomed
        self.volcano_pods: set[str] = set()
        self.related = RelatedObjects(self.pods)
        self.devices = DeviceTable(self.pods, self.nodes)
        self.nominations: list[Nomination] = []  # oldest first
        self.eviction_plans: list[EvictionPlan] = []
        self.broken_starts: dict[Group, float] = {}  # each since when
        self.rolling_back: dict[str, list[Pod]] = {}  # by group, the pods that have yet to go
        self.vacancies: dict[Group, list[Vacancy]] = {}  # oldest first
        self.being_bound: set[str] = set()  # the claims and volumes of the nominations
        self.priority_classes: dict[str, PriorityClass] = {}
        self.workloads = Workloads()
        self.job_templates: dict[str, JobPodTemplates] = {}  # by the UID of the Job
        self.touched: set[str] = set()  # keys of groups that the controllers have yet to look at
        # Since the last session began: a new group has joined a class behind others; a node or
        # another scheduler's pod has changed; and anything else that could change a decision has.
        self.backlog_grew = False
        self.room_changed = False
        self.changed = True
        self.unreported: set[str] = set()  # keys of groups
        self.lifetimes: Lifetimes = {}  # unreported
        self.evicted_by_volcano: list[Pod] = []  # unreported
        self._now = 0.0
        self._dirty: set[Group] = set()
        self.missing_pods = MissingPods()
        self.expected_groups = ExpectedGroups()
        self._backing_off = Timers[Group]()
        self._awaiting_nodes = Timers[Group]()
        self._refused = Timers[str]()  # the keys of pods whose bind was refused
        self._oversized: set[str] = set()  # the keys of pods that are cut to their nodes
        self._nodes_changed = self._queues_changed = self._models_may_have_changed = False
        self._changed_model: set[str] = set()  # nodes whose pods are charged to another one
        # By group and owner, because a Job that restarts gets a new PodGroup.
        self._evicted: dict[tuple[str, str], Evicted] = {}

    def apply(self, change: Change, now: float) -> None:
        """Take in one change. Call `reconcile` before reading the result."""
        self._now = now
        match change:
            case Put(kind, record):
                self._put(kind, record)
            case Gone(kind, key):
                self._remove(kind, key)
            case Listed(kind, records):
                for key in set(self._keys(kind)) - {record.key for record in records}:
                    self._remove(kind, key)
                for record in records:
                    self._put(kind, record)
            case BindRefused(key, uid, message):
                pod = self.pods.get(key)
                if pod and pod.uid == uid and pod.assumed:
                    self._refuse_bind(pod, message, now)
            case ClaimRefused(key, version, message):
                for pod in self.devices.claims.note_refusal(key, version):
                    self._refuse_bind(pod, message, now)

    def reconcile(self, now: float) -> None:
        """Finish what events left half done, once per group however many of its pods changed."""
        self._now = now
        if now >= self.next_timer:
            self._run_timers(now)
        if self._queues_changed:
            self._queues_changed = False
            self.devices.follow_queues(queue.spec for queue in self.queues.by_name.values())
        for node in filter(None, map(self.nodes.records.get, self.devices.take_stale_nodes(now))):
            self._put_node(node)
        if self._models_may_have_changed:
            self._follow_gpu_models()
        if self._nodes_changed:
            self._nodes_changed = False
            self._complete(list(self._oversized))
        self._dirty.update(self.queues.arrange())
        self._complete(self.related.take_stale())
        self._follow_devices(now)
        while self._dirty:
            self._reconcile(self._dirty.pop(), now)
        self.queues.arrange()

    @property
    def next_timer(self) -> float:
        """When time alone will next change the state."""
        return min(
            self.missing_pods.timers.next,
            self.expected_groups.timers.next,
            self._backing_off.next,
            self._awaiting_nodes.next,
            self._refused.next,
            self.devices.cards.silences.next,
        )

    def set_group_fields(self, fields: Sequence[Callable[[Group], Hashable]]) -> None:
        """Tell waiting groups apart by these too, since plugins read them."""
        if fields != self.queues.group_fields:
            self.queues.group_fields = fields
            self._dirty.update(self.groups.values())

    def set_gpu_model_label(self, label: str) -> None:
        """Count GPUs by the model that this label of their node gives, or with "" only in total."""
        if label != self.gpu_models.label:
            self.gpu_models.label, self._models_may_have_changed = label, True
            self._name_gpu_models()

    def default_queue(self, namespace: str) -> str:
        """The queue for a namespace's workloads that name none, or the default one."""
        record = self.related.records[Kind.NAMESPACE].get(namespace)
        return (record and record.queue) or DEFAULT

    def set_job_templates(
        self, job_uid: str, group_keys: Iterable[str], templates: JobPodTemplates | None
    ) -> None:
        """Give a Job's groups its templates, or with None take them away."""
        if templates != (old := self.job_templates.get(job_uid)):
            for each, times in ((templates, 1), (old, -1)):
                if each:
                    for sample in each.samples.values():
                        self.related.terms.hold(sample.shape.constraints.terms, times)
            self.job_templates.pop(job_uid, None)
            if templates:
                self.job_templates[job_uid] = templates
            self._dirty.update(self.groups[key] for key in group_keys if key in self.groups)

    def keep_place(self, key: str, spec: PodGroup | None) -> None:
        """Keep a restarting Job's place, for the PodGroup that it will have. None gives it up."""
        known = self.groups.get(key)
        if known and known.restarting:
            if spec and (known.exists or known.named_queue == spec.queue):
                return
        elif spec is None:
            return
        group = self._touch(key)
        group.restarting = spec is not None
        if spec is None and not group.exists:
            self._replace_group(key, None)
        elif spec and not group.exists:
            self._take_spec(group, spec)

    def still_runs(self, then: Pod) -> bool:
        """Whether this very pod is still there, and is neither finished nor terminating."""
        pod = self.pods.get(then.key)
        return bool(pod and pod.uid == then.uid and not pod.deleting and not pod.finished)

    # Standing by, and taking over.

    def forget_unreported(self, ended_before: float) -> None:
        """Drop what a standby has no one to report to. Recent ends are kept for a take-over."""
        for news in (self.unreported, self.touched, self.nodes.unreported, self.evicted_by_volcano):
            news.clear()
        ends = self.lifetimes.items()
        self.lifetimes = {uid: each for uid, each in ends if (each[2] or 0) >= ended_before}

    def resync(self) -> None:
        """Have the next report list every group, node and pod."""
        self.unreported.update(self.groups)
        self.nodes.unreported.update(self.nodes.records)
        for pod in self.pods.values():
            if pod.uid not in self.lifetimes:
                self._note_lifetime(None, pod)
        self.changed = True

    def stop_observing(self) -> None:
        """Start deciding: from now on, phases and lapses are ours to set."""
        self.observing, self.nodes.network.reads_labels = False, True
        self._network_has_changed()
        self.broken_starts.clear()
        for group in self.groups.values():
            group.begun = False  # it may have been evicted whole since, which we did not decide
        self._dirty.update(self.groups.values())

    # What a session may do.

    def keep_placeholders(self, group: Group, placeholders: list[Pod]) -> None:
        """Replace the room that is kept for a group's later stages. `assume` must follow."""
        for pods, times in ((group.placeholders, -1), (placeholders, 1)):
            for pod in pods:
                self.nodes.keep(pod.node, pod.shape, times)
        group.placeholders = placeholders

    def assume(self, group: Group, placements: Sequence[tuple[Pod, str]], now: float) -> None:
        """Count pods on their nodes until the watch shows them bound, or the bind is refused."""
        queue = group.spec.queue
        placed = [
            replace(pod, node=node, assumed=True, admitted_in=queue, placed_at=now)
            for pod, node in placements
        ]
        if not (pod_set := plain_pod_set(group, placements)):
            self.amend(group, placed, now)
            return
        group.place_first(pod_set, placed)
        numbers: Tally = {}
        for pod in placed:
            self.pods[pod.key] = pod
            numbers[pod.node] = numbers.get(pod.node, 0) + 1
        for pod in placed:
            if number := numbers.pop(pod.node, 0):
                self.nodes.charge(pod, number)
                self.nodes.count_start(pod, number)
        whole = len(placed) == len(group.pods) and group.is_plain
        equivalence_class = self.queues.entries[group].equivalence_class if whole else None
        model = placed[0].shape.model
        if equivalence_class and (like := equivalence_class.once_started.get(model)):
            group.begun = True
            self._reconcile_like([group], like)
            return
        self._reconcile(group, now)
        if equivalence_class and equivalence_class.members and not group.below_minimum:
            equivalence_class.once_started[model] = self.queues.entries[group]

    def amend(self, group: Group, pods: Iterable[Pod], now: float) -> None:
        """Replace some of a group's pods by versions that differ in what only we know."""
        for pod in pods:
            self._swap_pod(self.pods[pod.key], pod)
        self._reconcile(group, now)

    def note_eviction(self, group: Group, evicted: Evicted) -> None:
        """Note that the group goes whole, or is spared after all. `amend` must follow."""
        group.evicted, group.begun = evicted, False
        if group.spec.owner:
            self._evicted[group.key, group.spec.owner] = evicted
            if len(self._evicted) > _EVICTED_KEPT:
                del self._evicted[next(iter(self._evicted))]

    def admit(self, group: Group, now: float) -> None:
        """Make the group Inqueue."""
        group.phase, group.lapse, group.decided = Phase.INQUEUE, None, True
        self.missing_pods.forget(group)
        self._reconcile(group, now)

    def admit_like(self, groups: Sequence[Group], admitted: Group) -> None:
        """`admit`, for the rest of the class that a plain group has just been admitted from."""
        self._reconcile_like(groups, self.queues.entries[admitted])

    def lapse(self, group: Group, now: float) -> None:
        """Take away the reservation of an admitted group that cannot start."""
        group.lapse = Lapse.CANNOT_START
        self._reconcile(group, now)

    def await_nodes(self, group: Group, now: float, *, is_newly_admitted: bool) -> None:
        """Let an admitted group that fits no node yet keep its reservation for an hour."""
        # If an earlier leader admitted it, the hour has begun already.
        since = now if is_newly_admitted or group.decided else last_progress(group, now)
        if now >= since + AWAIT_NODES_S:
            self.lapse(group, now)
            return
        group.awaits_nodes = True
        self._awaiting_nodes.set(group, since + AWAIT_NODES_S)
        self._reconcile(group, now)

    def stop_awaiting_nodes(self, group: Group, now: float) -> None:
        """Note that the nodes have come."""
        group.awaits_nodes = False
        self._awaiting_nodes.cancel(group)
        self._reconcile(group, now)

    def be_patient(self, group: Group, until: float) -> None:
        """Have a soft gang that could start wait for a closer domain.

        It stays in its class until the session is over, and so keeps its place in every order.
        """
        group.patient_until, self.changed = until, True
        self._dirty.add(group)

    def back_off(self, group: Group, now: float) -> None:
        """Have a gang whose binds were refused stand aside for a while, so that others start."""
        if group.backoff and not group.backs_off:
            self._backing_off.set(group, group.backoff.begin(now))
            self._dirty.add(group)

    def _refuse_bind(self, pod: Pod, message: str, now: float) -> None:
        waiting = replace(pod, node="", assumed=False, admitted_in="", pipelined="")
        self._swap_pod(pod, replace(waiting, refusal=message))
        self._refused.set(pod.key, now + BIND_RETRY_S)
        group = self.groups[pod.group]
        if message and group.below_minimum:
            group.backoff = group.backoff or Backoff()
            # One that is half started backs off as it is rolled back.
            if group.backoff.note_refusal(message, now) and not group.half_started:
                self.back_off(group, now)

    def _reconcile(self, group: Group, now: float) -> None:
        if not self.observing:
            group.follow_queue(self.default_queue)
        queue = self.queues.by_name.get(group.spec.queue)
        node_groups = queue.node_groups if queue else None
        templates = self.job_templates.get(group.spec.owner)
        group.workload = workload = self.workloads.by_uid.get(group.spec.owner)
        run_time = templates.run_time if templates else workload.run_time if workload else 0.0
        carried = node_groups, run_time, group.spec.sub_group_policies  # by each of its pods
        if carried != (group.node_groups, group.run_time, group.sub_group_policies):
            group.node_groups, group.run_time, group.sub_group_policies = carried
            self._complete(list(group.pods))
        group.known_time_needed = group.known_sub_groups = None
        group.topology = group.find_topology()
        self._dirty.discard(group)
        self.unreported.add(group.key)
        self.touched.add(group.key)
        was_changed, is_new = self.changed, group not in self.queues.entries
        self.changed = True
        group.templates = templates and self._templates_of(group, templates)
        if templates or group.device_pods or group.for_devices:
            group.for_devices = group.find_for_devices()
        group.begun = not group.restarting and (group.begun or group.ready > 0)
        holder = group.spec.held_by or (templates.held_by if templates else "")
        group.held_by = "" if self.observing or group.begun else holder
        group.is_barred, group.owners = False, ()
        if queue and queue.quotas and not self.observing:
            group.is_barred = bool(queue.problem or queue.barred_by(group.namespace))
            group.owners = group.find_owners() if queue.owner_limiters else ()
        self._follow_start(group, now)
        if group.placeholders and (
            group.is_barred or not (group.between_stages or group.pipelined)
        ):
            self.keep_placeholders(group, [])
            self._reconcile(group, now)  # without that room, it may be free to change its queue
            return
        known = group.exists or group.restarting
        if not known and not group.pods:
            self.queues.remove(group)
            self.missing_pods.forget(group)
            del self.groups[group.key]
            return
        if known and not self.observing and (phase := group.next_phase()) is not group.phase:
            group.phase, group.decided = phase, True
        if group.phase is not Phase.INQUEUE:
            group.lapse = None
        if not self.observing:
            self.missing_pods.follow(group, now, is_new=is_new and not group.decided)
        if group.awaits_nodes and (group.lapse or group.phase is not Phase.INQUEUE):
            group.awaits_nodes = False
            self._awaiting_nodes.cancel(group)
        if group.gathering_since and not group.below_minimum:
            group.gathering_since = None
        if (group.patient_until or group.gathering_in) and not group.below_minimum:
            group.patient_until, group.gathering_in = None, ""
        if group.placeholders and group.abandoned and not group.pipelined:
            self._reconcile(group, now)  # it has just lapsed, and gives up its later stages' room
            return
        group.priority = self.priority_of(group.spec.priority_class)
        self.queues.enter(group)
        if is_new and not was_changed and group.phase is Phase.PENDING:
            joined = self.queues.entries[group].equivalence_class
            if joined and joined.head is not group:
                self.changed, self.backlog_grew = False, True

    def _reconcile_like(self, groups: Sequence[Group], like: LedgerEntry) -> None:
        for group in groups:
            group.phase, group.lapse, group.decided = like.phase, None, True
            group.known_time_needed = None
            self.unreported.add(group.key)
            self.touched.add(group.key)
        self.changed = True
        self.queues.enter_like(groups, like)

    def _follow_start(self, group: Group, now: float) -> None:
        if group.exists:
            group.follow_start()
        if group.exists and group.broke_off:
            self.broken_starts.setdefault(group, now)
        elif not (group.exists and group.binding):  # another try does not restart the clock
            self.broken_starts.pop(group, None)

    def _complete(self, keys: Iterable[str]) -> None:
        for pod in filter(None, map(self.pods.get, keys)):
            if (completed := self._completed(pod)) is not pod:
                self._swap_pod(pod, completed)

    def _completed(self, pod: Pod) -> Pod:
        """The pod, with all that other objects decide of it."""
        if pod.shape.model:
            completed = self._completed(replace(pod, shape=on_model(pod.shape, "")))
            return pod if completed == pod else completed
        group = self.groups.get(pod.group)
        stated = group.run_time if group else 0.0
        if (run_time := min(stated or pod.deadline, pod.deadline or stated)) != pod.run_time:
            pod = replace(pod, run_time=run_time)
        if pod.sub_group or (group and group.sub_group_policies):
            sub_group = sub_group_of(group.sub_group_policies if group else (), pod.labels)
            if sub_group != pod.sub_group:
                pod = replace(pod, sub_group=sub_group)
        if pod.node:
            pod = self.nodes.capped_at_node(pod)
        if pod.devices:
            pod = self.devices.complete(pod)
        pod = self.related.complete(pod, group.node_groups if group else None)
        return self.nodes.with_model(pod) if self.gpu_models.names else pod

    def _follow_devices(self, now: float) -> None:
        """Bring pods and templates up to date with the cards, devices and claims."""
        self.changed |= bool(self.devices.claims.changed)
        while stale := self.devices.take_stale_pods(now):
            self._complete(stale)
        if self.devices.take_templates_are_stale():
            self._dirty.update(
                g for g in self.groups.values() if g.templates and g.templates.use_devices
            )
        if self.devices.cards.nodes:
            self.nodes.publish_pod_mix()

    def _follow_gpu_models(self) -> None:
        """Charge pods to the models that their nodes have now."""
        queues = (queue.spec for queue in self.queues.by_name.values())
        if self.gpu_models.learn(self.nodes.records.values(), queues):
            self._name_gpu_models()
        changed, self._changed_model = self._changed_model, set()
        self._models_may_have_changed = False
        if changed:
            self._complete([k for k, p in self.pods.items() if (p.node or p.pipelined) in changed])
            for group in [group for group in self.groups.values() if group.placeholders]:
                self.keep_placeholders(group, list(map(self.nodes.with_model, group.placeholders)))
                self._dirty.add(group)

    def _name_gpu_models(self) -> None:
        for node in list(self.nodes.records.values()):
            self._put_node(node)

    def _templates_of(self, group: Group, templates: JobPodTemplates) -> JobPodTemplates:
        tasks = []
        for task in templates.tasks:
            sample = self.devices.complete_template(templates.samples[task.role])
            sample = self.related.complete(sample, group.node_groups)
            tasks.append(task._replace(pod_set=task.pod_set._replace(shape=sample.shape)))
        return templates._replace(tasks=tuple(tasks))

    def _run_timers(self, now: float) -> None:
        self._dirty.update(self.missing_pods.timers.take_due(now))
        for key in self.expected_groups.timers.take_due(now):
            self.changed |= self.expected_groups.forget(key)
        for pod in map(self.pods.get, self._refused.take_due(now)):
            if pod and pod.refusal:
                self._swap_pod(pod, replace(pod, refusal=""))
        for group in self._awaiting_nodes.take_due(now):
            if self.groups.get(group.key) is group and group.awaits_nodes:
                group.lapse = Lapse.CANNOT_START
                self._dirty.add(group)
        for group in self._backing_off.take_due(now):
            if group.backoff and self.groups.get(group.key) is group:
                group.backoff.until = None
                self._dirty.add(group)

    def priority_of(self, class_name: str) -> int:
        """The value of a PriorityClass, or the default priority if there is none of that name."""
        if named := self.priority_classes.get(class_name):
            return named.value
        return min([c.value for c in self.priority_classes.values() if c.global_default] or [0])

    # Events.

    def _put(self, kind: Kind, record: Record) -> None:
        match record:
            case Pod():
                self._put_pod(record)
            case PodGroup():
                self._replace_group(record.key, record)
            case _ if kind in self.related.records:
                self._replace_related(kind, record.key, record)
            case _ if kind in self.devices.records:
                self.changed |= self.devices.replace(kind, record.key, record)
            case Workload():
                self._replace_workload(kind, record.key, record)
            case Node():
                self._put_node(record)
            case HyperNode() | Discovery():
                if self.nodes.network.put(record):
                    self._network_has_changed()
            case Queue():
                self._replace_queue(record.key, record)
            case PriorityClass() if record != self.priority_classes.get(record.key):
                self.priority_classes[record.key] = record
                self._follow_priorities()

    def _remove(self, kind: Kind, key: str) -> None:
        match kind:
            case Kind.POD:
                self._swap_pod(self.pods.get(key), None)
            case Kind.POD_GROUP:
                self._replace_group(key, None)
            case _ if kind in self.related.records:
                self._replace_related(kind, key, None)
            case _ if kind in self.devices.records:
                self.changed |= self.devices.replace(kind, key, None)
            case _ if kind in WORKLOADS:
                self._replace_workload(kind, key, None)
            case Kind.NODE:
                self._replace_node(key, None)
            case _ if kind in NETWORK:
                if self.nodes.network.records(kind).pop(key, None):
                    self._network_has_changed()
            case Kind.QUEUE:
                self._replace_queue(key, None)
            case Kind.PRIORITY_CLASS if self.priority_classes.pop(key, None):
                self._follow_priorities()

    def _keys(self, kind: Kind) -> Collection[str]:
        stores: dict[Kind, Collection[str]] = {
            Kind.POD: self.pods,
            Kind.POD_GROUP: self.groups,
            Kind.NODE: self.nodes.records,
            Kind.QUEUE: self.queues.by_name,
            Kind.PRIORITY_CLASS: self.priority_classes,
            **{each: self.nodes.network.records(each) for each in NETWORK},
            **self.workloads.by_kind,
            **self.related.records,
            **self.devices.records,
        }
        return stores.get(kind, ())

    def _put_node(self, node: Node) -> None:
        csi_node = self.related.storage.csi_nodes.get(node.key)
        limits = csi_node.attach_limits if csi_node else {}
        node = self.devices.complete_node(replace(node, attach_limits=limits), self._now)
        node = self.gpu_models.with_model(node)
        self._replace_node(node.key, node)

    def _replace_node(self, name: str, node: Node | None) -> None:
        old = self.nodes.records.get(name)
        if self.nodes.replace(name, node):
            self.room_changed = self._nodes_changed = self._models_may_have_changed = True
            self.changed |= any(each and each.devices for each in (old, node))
            may_have_pods = old or name in self.nodes.used.by_node
            if may_have_pods and (old.gpu_model if old else "") != (node.gpu_model if node else ""):
                self._changed_model.add(name)
            before, after = (n and n.devices and (n.devices, n.gpu_model) for n in (old, node))
            self.devices.note_node(name, old, node, has_new_devices=before != after)
            if before != after:
                self._give_up_placeholders_on(name)

    def _give_up_placeholders_on(self, node: str) -> None:
        """The parts that they have may now be other devices."""
        if node not in self.nodes.kept.by_node:
            return
        for group in self.groups.values():
            if any(pod.node == node and pod.devices for pod in group.placeholders):
                self.keep_placeholders(group, [])
                for pod in [pod for pod in group.pods.values() if pod.pipelined]:
                    self._swap_pod(pod, replace(pod, pipelined=""))
                self._dirty.add(group)

    def _follow_priorities(self) -> None:
        priority_of, self.changed = cache(self.priority_of), True
        groups = self.groups.values()
        self._dirty.update(g for g in groups if g.priority != priority_of(g.spec.priority_class))

    def _network_has_changed(self) -> None:
        self.nodes.network_has_changed()
        self.changed = True

    def _replace_queue(self, name: str, queue: Queue | None) -> None:
        if self.queues.replace(name, queue):
            self.changed = self._queues_changed = self._models_may_have_changed = True

    def _replace_related(self, kind: Kind, key: str, record: Record | None) -> None:
        default_queue = self.default_queue(key)
        self.changed |= self.related.replace(kind, key, record)
        if default_queue != self.default_queue(key):
            self._dirty.update(group for group in self.groups.values() if group.namespace == key)
        if kind is Kind.CSI_NODE and (node := self.nodes.records.get(key)):
            self._put_node(node)

    def _replace_workload(self, kind: Kind, key: str, new: Workload | None) -> None:
        old = self.workloads.replace(kind, key, new)
        if old and not (new and new.uid == old.uid) and old.automatic_group in self.groups:
            self.groups[old.automatic_group].is_orphaned = True
        if new and new != old and (group := self.groups.get(new.automatic_group)):
            self._dirty.add(group)

    def _put_pod(self, pod: Pod) -> None:
        old = self.pods.get(pod.key)
        if old and old.uid == pod.uid:
            pod = with_what_we_know(pod, old)
            if self.observing and pod.group and pod.evicted_by and not old.evicted_by:
                self.evicted_by_volcano.append(pod)
        elif pod.group and self.devices.shares_cards:
            self.nodes.census.count(pod.shape)
        if (pod := self._completed(pod)) != old:
            self._swap_pod(old, pod)

    def _swap_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.devices:
            new = without_given(new)
        if new and self.gpu_models.names:
            new = self.nodes.with_model(new)
        if footprint(old) != footprint(new):
            self.room_changed = True
            self.changed |= not (only_takes_room(old) and only_takes_room(new))
            if old:
                self.nodes.count(old, -1)
            if new:
                self.nodes.count(new, 1)
        self._note_lifetime(old, new)
        if old:
            self.nodes.count_start(old, -1)
            del self.pods[old.key]
            self.leaving.pop(old.key, None)
            self._oversized.discard(old.key)
            if old.group:
                (group := self._touch(old.group)).remove(old)
                if group.topology and is_lost(old, new) and group.has_a_hard_limit:
                    self._note_vacancy(group, old)
        if new:
            self.nodes.count_start(new, 1)
            self.pods[new.key] = new
            if new.asked:
                self._oversized.add(new.key)
            if (new.deleting or new.doomed) and new.takes_room:
                self.leaving[new.key], self.room_changed = new, True
            if new.group:
                self._touch(new.group).add(new)
        self.related.swap(old, new)
        if (old and old.devices) or (new and new.devices):
            self.devices.swap(old, new)
        if old and old.key in self.volcano_pods:
            self.volcano_pods.remove(old.key)
            self.changed = True
        if new and new.runs_volcano:
            self.volcano_pods.add(new.key)
            self.changed = True

    def _note_vacancy(self, group: Group, lost: Pod) -> None:
        if not self.observing:  # no session would ever clear it away
            self.vacancies.setdefault(group, []).append(Vacancy(lost, self._now))

    def _note_lifetime(self, old: Pod | None, new: Pod | None) -> None:
        note_lifetime(self.lifetimes, old, new, self._now, self._spec_of)

    def _spec_of(self, pod: Pod) -> PodGroup:
        return self._touch(pod.group).spec

    def _replace_group(self, key: str, spec: PodGroup | None) -> None:
        group = self._touch(key)
        group.exists = spec is not None
        self.changed |= self.expected_groups.forget(key)
        if spec is None and group.restarting:
            group.spec = replace(group.spec, uid="")
            return
        spec = spec or PodGroup(key, uid="", queue="")
        if spec.uid != group.spec.uid or not group.exists:
            self.queues.remove(group)
            self.missing_pods.forget(group)
            group.decided, group.begun, group.lapse = False, False, None
            group.start, group.awaits_nodes, group.patient_until = Start.UNSEEN, False, None
            group.backoff = group.backoff if group.restarting else None
            remembered = self._evicted.get((key, spec.owner), NEVER_EVICTED)
            group.evicted = remembered if remembered.times > spec.evicted.times else spec.evicted
        elif (
            group.phase is Phase.COMPLETED
            and spec.min_member > group.spec.min_member
            and not self.observing
        ):
            group.phase, group.decided = Phase.PENDING, True  # it has been given more to do
        elif self.observing:
            group.evicted = spec.evicted
        self._take_spec(group, spec)
        if not group.decided:
            group.phase = spec.phase

    def _take_spec(self, group: Group, spec: PodGroup) -> None:
        """An edit of the queue is left to `Group.follow_queue`."""
        charged_to, group.named_queue = group.spec.queue, spec.queue
        is_edit = spec.uid == group.spec.uid or group.has_room
        if is_edit and charged_to and charged_to != spec.queue and not self.observing:
            spec = replace(spec, queue=charged_to)
        group.spec = spec

    def _touch(self, key: str) -> Group:
        if (group := self.groups.get(key)) is None:
            group = self.groups[key] = Group.empty(key, self.owner_label)
        self._dirty.add(group)
        return group
