"""Builds reports, each listing only the groups and nodes that changed since the one before."""

from collections.abc import Iterable, Iterator
from functools import partial

from scheduler_core.framework.request import PodSetCounts
from scheduler_core.objects.amounts import (
    Amounts,
    Numbers,
    Tally,
    add,
    beyond,
    smaller_limit,
    to_numbers,
)
from scheduler_core.objects.device_use import without_parts
from scheduler_core.objects.events import LONGEST_MESSAGE
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.labels import Labels
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.objects.quantity import DEVICE_CLASS, GPU, is_gpu_model
from scheduler_core.objects.units import count, nearest_resource, noun
from scheduler_core.preemption.victims import exposed_from
from scheduler_core.reporting.backlog import Backlog, gist
from scheduler_core.reporting.causes import Explainer
from scheduler_core.reporting.devices import (
    device_reports,
    device_warnings,
    private_device_warnings,
)
from scheduler_core.reporting.estimates import estimate_of
from scheduler_core.reporting.figures import (
    cluster_totals,
    overcommit_budget,
    queue_reports,
    shown,
)
from scheduler_core.reporting.group_pods import GroupPods
from scheduler_core.reporting.idle import idle_by_reason
from scheduler_core.reporting.network import domains_by_node, network_warnings, topology_report
from scheduler_core.reporting.report import (
    Alert,
    Cause,
    DomainName,
    Estimate,
    GroupReport,
    NodeReport,
    Report,
    Role,
    Stint,
)
from scheduler_core.reporting.scale_up import LimitCondition
from scheduler_core.reporting.standstill import Standstill
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.columns import Columns
from scheduler_core.state.gpu_models import MOST_MODELS
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_summaries import PodSummaries
from scheduler_core.state.queues import EquivalenceClass
from scheduler_core.state.workloads import name_of

_MOST_WARNINGS = 50
_IF_UNREADABLE = {
    Kind.DISRUPTION_BUDGET: "so it protects its whole namespace",
    Kind.RESOURCE_QUOTA: "and is ignored",
}


class Reporter:
    """Builds one report after another, and remembers what it has said."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._causes: dict[EquivalenceClass, Cause | None] = {}
        self._held: dict[str, dict[str, Numbers]] = {}
        self._estimates: dict[str, Estimate] = {}
        self._backlog: Backlog | None = None
        self._reservations: NodeReservations | None = None
        self._standstill: Standstill | None = None
        # While the standstill holds, the only classes that the next report has to explain again.
        self._stale: set[EquivalenceClass] | None = None
        self._columns: Columns | None = None
        self._domains: dict[str, list[DomainName]] = {}  # by node
        self._over_limit: set[str] = set()  # the keys of groups
        self._pods = PodSummaries[GroupPods]()
        self._first = True

    def report(self, session: Session) -> Report:
        """The report on a session, which must be the latest, with no event applied since."""
        state = self._state
        if self._reservations and self._stale is not None:
            reservations = self._reservations = self._reservations.renewed(session)
        else:
            reservations = self._reservations = NodeReservations(session)
        backlog, changed = self._explain(session, reservations)
        changed |= state.unreported | self._hold(session, backlog, reservations)
        changed |= self._estimate(session, reservations) | self._follow_the_network(session)
        groups = {key: self._group(session, key) for key in sorted(changed)}
        self._over_limit -= changed
        self._over_limit |= {
            k for k, g in groups.items() if g and g.topology and g.topology.is_over_limit
        }
        report = Report(
            as_of=session.now,
            first=self._first,
            totals=cluster_totals(session),
            overcommit=overcommit_budget(session),
            divides=bool(session.policy.fair_shares),
            warnings=[*session.policy.warnings, *sorted(self._warnings(session))[:_MOST_WARNINGS]],
            queues=queue_reports(session, backlog),
            groups=groups,
            nodes={name: self._node(name) for name in sorted(state.nodes.unreported)},
            stints=self._stints(),
            idle=idle_by_reason(session, self._causes, backlog.demand, reservations.all()),
            private_warnings=sorted(self._private_warnings(backlog))[:_MOST_WARNINGS],
            alerts=self._alerts(session),
            actions=session.policy.actions,
            configuration=session.policy.source,
            unread_queue_fields=session.policy.unread_queue_fields,
        )
        self._first = False
        state.unreported.clear()
        state.nodes.unreported.clear()
        return report

    def resume_standstill(self, session: Session) -> bool:
        """Let the session take over the last report's work. False if it has to run its actions.

        Nothing but the room may have changed since that report.
        """
        self._stale = self._standstill.stale_causes(session) if self._standstill else None
        return self._stale is not None

    def forget_standstill(self) -> None:
        """Note that a session runs its actions."""
        self._standstill = self._stale = None

    def resync(self) -> None:
        """Have the next report list everything."""
        self._first = True
        self._state.resync()

    def cause_of(self, group: Group) -> Cause | None:
        """The group's cause as of the last report."""
        equivalence_class = self._state.queues.entries[group].equivalence_class
        return self._causes.get(equivalence_class) if equivalence_class else None

    def beyond_a_limit(self, group: Group) -> tuple[PodSetCounts, LimitCondition] | None:
        """If more nodes would not start all its pods: those that they would, and why no more."""
        equivalence_class = self._state.queues.entries[group].equivalence_class
        scale_up = self._backlog and self._backlog.scale_up
        if not scale_up or equivalence_class not in scale_up.beyond:
            return None
        return scale_up.within.get(group.key, {}), scale_up.beyond[equivalence_class]

    def _explain(
        self, session: Session, reservations: NodeReservations
    ) -> tuple[Backlog, set[str]]:
        """Bring the causes and their sums up to date. Also gives the groups that this bears on."""
        explainer, before, backlog = Explainer(session, reservations), self._causes, self._backlog
        classes: Iterable[EquivalenceClass] | None = self._stale
        if classes is None:
            queues = self._state.queues.by_name.values()
            classes = [each for queue in queues for each in queue.classes.values()]
            self._causes, backlog = {}, None
        changed: set[str] = set()
        for each in classes:
            old, cause = before.get(each), explainer.cause(each.head)
            self._causes[each] = cause
            if cause != old:
                changed.update([group.key for group in each])
                backlog = backlog if backlog and gist(cause) == gist(old) else None
        if backlog is None:
            backlog = Backlog(session, self._causes)
            last = self._backlog.scale_up if self._backlog else None
            changed |= backlog.scale_up.changed_since(last)
            self._backlog, self._standstill = backlog, None
        if self._standstill:
            self._standstill.note_report(session)
        elif Standstill.is_possible(session):
            self._standstill = Standstill(session, self._causes)
        self._stale = None
        return backlog, changed

    def _follow_the_network(self, session: Session) -> set[str]:
        """Note the nodes whose domains have changed. Returns the groups that this may bear on."""
        if session.nodes.columns is self._columns:
            return set()
        self._columns, before, sources = (
            session.nodes.columns,
            self._domains,
            self._state.nodes.network,
        )
        has_sources = sources.hyper_nodes or sources.discoveries
        self._domains = now = domains_by_node(self._columns) if has_sources else {}
        moved = {node for node in before | now if before.get(node) != now.get(node)}
        self._state.nodes.unreported |= moved
        return (
            {key for key, group in self._state.groups.items() if group.topology} if moved else set()
        )

    def _hold(self, session: Session, backlog: Backlog, reservations: NodeReservations) -> set[str]:
        nodes, before = session.nodes.columns.nodes, self._held
        self._held = {
            reservation.group.key: {
                nodes[row].key: shown(without_parts(reservation.room[row]))
                for row in sorted(reservation.room)
            }
            for reservation in reservations.all()
        }
        for group in backlog.with_room_kept:
            kept: dict[str, Tally] = {}
            pipelined = (pod for pod in group.pods.values() if pod.standing is Standing.PIPELINED)
            for pod in (*group.placeholders, *pipelined):
                add(kept.setdefault(pod.pipelined or pod.node, {}), pod.shape.requests)
            self._held[group.key] = {node: shown(kept[node]) for node in sorted(kept)}
        return {key for key in before | self._held if before.get(key) != self._held.get(key)}

    def _estimate(self, session: Session, reservations: NodeReservations) -> set[str]:
        found = (
            (h.group.key, estimate_of(session, h, self.cause_of(h.group)))
            for h in reservations.all()
        )
        before, self._estimates = self._estimates, {key: each for key, each in found if each}
        return {k for k in before | self._estimates if before.get(k) != self._estimates.get(k)}

    def _group(self, session: Session, key: str) -> GroupReport | None:
        group = self._state.groups.get(key)
        if not group or not group.exists:
            return None
        spec, figures = group.spec, self._state.queues.entries[group].figures
        said = (each for each in spec.status.conditions if each.status == "True")
        protections = session.policy.reclaim_protections
        pods = self._pods.of(group, partial(GroupPods, protections), protections)
        workload = self._state.workloads.submitted_as(spec)
        return GroupReport(
            key=key,
            queue=spec.queue,
            phase=spec.phase if group.restarting else group.phase,
            priority=group.priority,
            created=group.created,
            min_member=spec.min_member,
            min_resources=shown(group.min_resources),
            pods=len(group.pods),
            placed=group.ready,
            roles=[
                Role(role, group.ready_by_role.get(role, 0), least)
                for role, least in sorted(spec.min_roles.items())
            ],
            allocated=shown(figures.allocated),
            inqueue=shown(figures.inqueue),
            pending={} if session.stopped_by(group) else shown(figures.pending),
            held_room=self._held.get(key, {}),
            cause=self.cause_of(group),
            uid=spec.uid,
            labels=_labels_of(group),
            pod_names=pods.names(group.pods),
            rank=[float(each) for each in session.rank_group(group)[:-2]],
            started=group.started_given(pods.placed_at),
            exposed_from=exposed_from(group, session.policy, EvictionRule.RECLAIM, pods.safe_until),
            condition=next((c.message for c in said if c.type == "Unschedulable"), "")[
                :LONGEST_MESSAGE
            ],
            estimate=self._estimates.get(key),
            parts=pods.parts(),
            run_time=pods.run_time(),
            workload=name_of(workload),
            workload_api=workload.api_version[:LONGEST_MESSAGE],
            nodes=pods.by_node(),
            lapsed=group.lapse is not None,
            held_by=group.held_by,
            priority_class=spec.priority_class,
            topology=topology_report(session, group),
        )

    def _stints(self) -> dict[str, Stint]:
        lifetimes, self._state.lifetimes = self._state.lifetimes, {}
        stints = {}
        for uid, (pod, spec, end) in lifetimes.items():
            if not spec.queue and (group := self._state.groups.get(pod.group)):
                spec = group.spec  # the pod came before its PodGroup
            about = spec.queue, pod.namespace, (pod.labels, spec.labels)
            if pod.devices:
                stints[uid] = Stint(*about, _used_by(pod), pod.placed_at, end, end is not None)
            else:
                stints[uid] = Stint(*about, pod.shape.requests, pod.placed_at, end)
        return stints

    def _node(self, name: str) -> NodeReport | None:
        node = self._state.nodes.records.get(name)
        if node is None:
            return None
        return NodeReport(
            name=name,
            ready=node.ready,
            cordoned=node.cordoned,
            labels=dict(node.labels),
            taints=[f"{taint}:{taint.effect}" for taint in node.taints],
            allocatable=to_numbers(node.allocatable),
            used=to_numbers(self._state.nodes.used.by_node.get(name, {})),
            problem=node.problem,
            other_schedulers=to_numbers(self._state.nodes.used_by_others.by_node.get(name, {})),
            domains=self._domains.get(name, []),
            devices=device_reports(self._state, node),
        )

    def _alerts(self, session: Session) -> dict[Alert, str]:
        alerts = {}
        if self._state.volcano_pods and not self._state.observing:
            alerts[Alert.VOLCANO_RUNNING] = (
                f"Volcano is running beside vcweb (pod {min(self._state.volcano_pods)}). Two "
                "schedulers overfill nodes and restart Jobs twice; scale one of them to 0."
            )
        if session.policy.refusal:
            alerts[Alert.CONFIGURATION_REFUSED] = session.policy.refusal
        return alerts

    def _warnings(self, session: Session) -> Iterator[str]:
        state = self._state
        for queue in state.queues.by_name.values():
            if queue.exists and queue.problem:
                yield f"Nothing starts in queue {queue.name}. {queue.problem}"
            elif queue.problem and queue.name and queue.totals.allocated:
                yield f"Pods run in a missing queue, and cannot be reclaimed. {queue.problem}"
            for warning in queue.spec.warnings:
                yield f"Queue {queue.name}: {warning}."
        yield from _doubtful_limits(session)
        yield from network_warnings(state)
        yield from device_warnings(state)
        if left_out := state.gpu_models.left_out:
            yield (
                f"The label {state.gpu_models.label} has more than {MOST_MODELS} values, so "
                f"{left_out:,} of them count as the GPU model other; is it the right label?"
            )
        for node in state.nodes.records.values():
            if node.problem:
                yield f"Node {node.key} cannot be read, and is not used: {node.problem}."
        for each in state.priority_classes.values():
            if each.problem:
                yield f"PriorityClass {each.key} cannot be read, and counts as 0: {each.problem}."

    def _private_warnings(self, backlog: Backlog) -> Iterator[str]:
        state = self._state
        yield from private_device_warnings(state)
        for key in self._over_limit:
            yield (
                f"The pods of {key} are no longer within its network topology's limit, since the "
                "domains have changed. They go on, and none is added."
            )
        for kind, effect in _IF_UNREADABLE.items():
            for record in state.related.records[kind].values():
                if record.problem:
                    yield f"{kind.title} {record.key} cannot be read, {effect}: {record.problem}."
        for group in backlog.without_pod_group:
            if cause := self.cause_of(group):
                pods = count(sum(map(len, group.waiting.values())), "pod")
                yield f"{pods} in {group.namespace} cannot start. {cause.summary}"


def _used_by(pod: Pod) -> Amounts:
    """What counts as a pod's usage. A shared claim counts for the first pod that paid for it."""
    requests = pod.shape.requests
    inherited = dict(pod.devices.inherited) if pod.devices else {}
    if pod.shape.model and GPU in inherited:
        inherited[pod.shape.model] = inherited[GPU]
    return beyond(requests, inherited)


def _doubtful_limits(session: Session) -> Iterator[str]:
    limits, offered = session.limits, list(session.nodes.columns.allocatable)
    shrunk: set[str] = set()
    for queue in limits.tree[1:]:
        spec = queue.spec
        asked = smaller_limit(spec.guarantee, limits.capability[queue])
        shrunk |= (
            beyond(asked, limits.guarantee[queue]).keys()
            & spec.guarantee.keys()
            & limits.total.keys()
        )
        for name in sorted(spec.limited_resources - set(offered)):
            unknown = f"Queue {queue.name} names {name}, which no node has"
            if name.startswith(DEVICE_CLASS):
                if name.removeprefix(DEVICE_CLASS) not in session.state.devices.catalogue.classes:
                    yield f"Queue {queue.name} names {name}, and there is no such DeviceClass."
            elif f".{DEVICE_CLASS}" in name:
                yield f"Queue {queue.name} names {name}, but vcweb counts only whole devices."
            elif is_gpu_model(name) and not session.policy.gpu_model_label:
                yield f"{unknown}; set the argument gpu-model-label to count GPUs by model."
            elif meant := nearest_resource(name, offered):
                yield f"{unknown}; did you mean {meant}?"
            elif is_gpu_model(name):
                yield f"{unknown}."
    for name in shrunk:
        yield (
            f"The guarantees of {noun(name)} add up to more than there is, so each is cut in "
            "proportion, and queues without one get none."
        )


def _labels_of(group: Group) -> Labels:
    """Its own, over those of a pod, or of a Job's template while it has no pods."""
    pods = group.pods or (group.templates.samples if group.templates else {})
    return {**next((pod.labels for pod in pods.values()), {}), **group.spec.labels}
