"""What would happen: real sessions on a copy of the state, whose writes go nowhere."""

import io
import pickle
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.errors import RefusedError
from scheduler_core.objects.amounts import Amounts, larger, without_models
from scheduler_core.objects.changes import Gone, Put
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.pod_group import EvictionRule, Phase, PodGroup
from scheduler_core.objects.queue import Queue
from scheduler_core.objects.topology import PARTITION_KEY
from scheduler_core.plugins.resourcequota import ResourceQuotas
from scheduler_core.preemption.victims import exposed_from
from scheduler_core.reporting.causes import Explainer
from scheduler_core.reporting.figures import queue_reports
from scheduler_core.reporting.network import name_of
from scheduler_core.reporting.report import Cause, Code, DomainName, QueueReport
from scheduler_core.reporting.shortages import over_limit, too_large
from scheduler_core.scheduler import Scheduler
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Bound

Groups = dict[str, str]  # each with its queue


class QueuePreview(NamedTuple):
    """What an edit of a queue would change."""

    before: dict[str, QueueReport]
    after: dict[str, QueueReport]
    would_start: Groups
    would_grow: Groups
    would_admit: Groups  # and not start yet
    would_stall: Groups
    reclaimable: Groups
    would_evict: Groups


class SubmitResult(NamedTuple):
    """What would become of a gang that is submitted now."""

    starts: bool
    admitted: bool
    cause: Cause | None
    evicts: Groups
    gpu_models: tuple[str, ...] = ()  # the resources of those that it would start on
    domain: DomainName | None = None  # that it would start in, if it has a topology


class _InPieces(io.BytesIO):
    """Unpickling from bytes holds the interpreter throughout. Each `read` here lets others run."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size)


class Preview:
    """A copy of the scheduler that answers one question. No time passes in it."""

    def __init__(self, snapshot: bytes, now: float, check_deadline: Callable[[], None]) -> None:
        """`snapshot` is `Scheduler.snapshot()`'s, and must come from no one else."""
        self._state, policy = pickle.load(_InPieces(snapshot))
        self._state.devices.assume_claims()
        self._state.reconcile(now)
        self._scheduler = Scheduler(policy, lambda _: check_deadline(), self._state)
        self._now = now
        self._check_deadline = check_deadline
        self._evicted: Groups = {}

    def edit_queue(self, queue: Queue) -> QueuePreview:
        """What would happen if the queue were saved like this."""
        session = self._scheduler.look(self._now)
        figures, groups = queue_reports(session), self._state.groups.values()
        if self._catch_up():
            session = self._scheduler.look(self._now)
        waiting = {g: (g.below_minimum, g.ready, g.admitted) for g in self._waiting()}
        stalled, exposed = _stalls(session), set(_borrowers(session))

        self._state.apply(Put(Kind.QUEUE, queue), self._now)
        self._settle()
        session = self._scheduler.look(self._now)
        started = [g for g, (short, _, _) in waiting.items() if short and _has_room(g)]
        grown = (g for g, (short, ready, _) in waiting.items() if not short and g.ready > ready)
        admitted = (g for g, (*_, was) in waiting.items() if g.admitted and not was)
        worse = (g for g, level in _stalls(session).items() if level > stalled.get(g, 0))
        at_risk = (g for g in _borrowers(session) if g not in exposed and self._is_open(g))
        reclaimed = (g for g in groups if g.key in self._evicted and g not in exposed)
        return QueuePreview(
            figures,
            queue_reports(session),
            _named(*started),
            _named(*grown),
            _named(*(group for group in admitted if not _has_room(group))),
            _named(*(group for group in worse if group.key not in self._evicted)),
            _named(*at_risk, *reclaimed),
            self._evicted,
        )

    def submit(self, spec: PodGroup, sample: Pod, owner: str = "") -> SubmitResult:
        """What would happen to a gang of `spec.min_member` pods like `sample`."""
        state = self._state
        spec = replace(spec, labels={state.owner_label: owner})
        if spec.priority_class and spec.priority_class not in state.priority_classes:
            raise RefusedError(f"there is no PriorityClass {spec.priority_class}")
        if not state.observing:
            self._catch_up()
        state.apply(Put(Kind.POD_GROUP, replace(spec, created=self._now)), self._now)
        state.reconcile(self._now)
        group = state.groups[spec.key]
        # The API server enforces a quota whether or not the scheduler has the plugin for it.
        if quota := ResourceQuotas().refuse_quota(group, state):
            word = too_large if quota.needed > quota.limit else over_limit
            return SubmitResult(
                False, False, word(self._scheduler.look(self._now).limits, quota), {}
            )
        for index in range(spec.min_member):
            self._create(replace(sample, group=spec.key), index)
        if state.observing:
            return self._as_volcano_would(group)
        self._settle()
        if _has_room(group):
            models = tuple(sorted({pod.shape.model for pod in group.pods.values()} - {""}))
            return SubmitResult(True, True, None, self._evicted, models, self._domain_of(group))
        return SubmitResult(False, group.admitted, self._cause(group), {})

    def _domain_of(self, group: Group) -> DomainName | None:
        columns = self._state.nodes.view()[0]
        if not group.topology or not columns.network.exists:
            return None
        nodes = {pod.node or pod.pipelined for pod in group.pods.values()} & columns.rows.keys()
        return name_of(
            columns.network, columns.network.lowest_with([columns.rows[n] for n in nodes])
        )

    def _as_volcano_would(self, group: Group) -> SubmitResult:
        """As an observer judges a job that is there: no placement of vcweb's is taken as made."""
        self._state.reconcile(self._now)
        cause = self._cause(group)
        if cause and cause.code in (Code.NOT_STARTED, Code.NOT_LENT):
            self._state.admit(group, self._now)
            cause = self._cause(group)
        starts = cause is None or cause.code is Code.NOT_STARTED
        return SubmitResult(starts, group.admitted, None if starts else cause, {})

    def _cause(self, group: Group) -> Cause | None:
        session = self._scheduler.look(self._now)
        return Explainer(session, NodeReservations(session)).cause(group)

    def close(self) -> None:
        """Free the copy now. Left to the collector, its cycles would take far longer."""
        for part in (*self._state.queues.by_name.values(), self._state, self._scheduler):
            vars(part).clear()

    def _catch_up(self) -> bool:
        """Let happen what would happen anyway. False if the copy was at rest."""
        observed, self._state.observing = self._state.observing, False
        self._state.changed |= observed
        has_changed = self._state.changed or self._state.room_changed
        restless = has_changed or self._create_missing() or bool(self._state.leaving)
        if restless:
            self._settle()
        self._evicted = {}
        return restless

    def _settle(self) -> None:
        """In the order of their speed: sessions, then new pods, then terminating ones."""
        while self._scheduler.decide(self._now) or self._create_missing() or self._let_pods_go():
            self._check_deadline()

    def _create_missing(self) -> bool:
        missing = [each for group in self._state.groups.values() for each in _missing_pods(group)]
        for sample, index in missing:
            self._create(sample, index)
        self._state.reconcile(self._now)
        return bool(missing)

    def _let_pods_go(self) -> bool:
        state = self._state
        evictions = (eviction for each in state.eviction_plans for eviction in each.evictions)
        self._evicted |= {eviction.group: eviction.queue for eviction in evictions}
        state.eviction_plans.clear()
        leaving = list(state.leaving)
        for key in leaving:
            state.apply(Gone(Kind.POD, key), self._now)
        return bool(leaving)

    def _create(self, sample: Pod, index: int) -> None:
        key = f"{sample.group}:{sample.role}-{index}"
        pod = replace(sample, key=key, uid=key, index=index, created=self._now)
        self._state.apply(Put(Kind.POD, pod), self._now)

    def _waiting(self) -> Iterator[Group]:
        queues = self._state.queues.by_name.values()
        return (
            group
            for each in queues
            for equivalence_class in each.classes.values()
            for group in equivalence_class
        )

    def _is_open(self, group: Group) -> bool:
        return exposed_from(group, self._scheduler.policy, EvictionRule.RECLAIM) <= self._now


def _missing_pods(group: Group) -> Iterator[tuple[Pod, int]]:
    templates = group.templates
    if (
        templates
        and group.exists
        and not group.restarting
        and group.phase not in (Phase.PENDING, Phase.COMPLETED)
    ):
        present = {(pod.role, pod.index) for pod in group.pods.values()}
        for role, replicas in templates.replicas.items():
            sample = replace(templates.samples[role], group=group.key, role=role)
            missing = (i for i in range(replicas) if (role, i) not in present)
            yield from ((_in_its_partition(group, sample, i), i) for i in missing)


def _in_its_partition(group: Group, sample: Pod, index: int) -> Pod:
    for policy in group.sub_group_policies:
        if policy.name == sample.role:
            partition = {PARTITION_KEY: str(index // policy.size)}
            return replace(sample, labels={**sample.labels, **partition})
    return sample


def _has_room(group: Group) -> bool:
    return not group.below_minimum or bool(group.pipelined)


def _stalls(session: Session) -> dict[Group, int]:
    """For each gang that waits: 2 if its queue would never let it start, 1 if not now."""
    levels: dict[Group, int] = {}
    for queue in session.state.queues.by_name.values():
        for equivalence_class in queue.classes.values():
            if not _has_room(equivalence_class.head) and (
                level := _stall(session, equivalence_class.head)
            ):
                levels |= dict.fromkeys(equivalence_class, level)
    return levels


def _stall(session: Session, group: Group) -> int:
    if not session.is_valid(group):
        return 2
    if stop := session.stopped_by(group):
        return 2 if stop.bound is Bound.OWNER and stop.needed > stop.limit else 1
    return min(_stall_for(session, group, each) for each in session.feasibility(group).charges)


def _stall_for(session: Session, group: Group, charge: Amounts) -> int:
    limits, queue = session.limits, session.queue_of(group)
    needed = larger(group.unmet, charge)
    if group.admitted:
        for_now = limits.refuse_placement(queue, needed)
    else:
        for_now = limits.refuse_reservation(queue, without_models(needed))
    for level, shortage in ((2, limits.refuse_size(queue, needed)), (1, for_now)):
        if shortage and shortage.bound is not Bound.CLUSTER:
            return level
    return 0


def _borrowers(session: Session) -> Iterator[Group]:
    """The running groups of the reclaimable queues that are above their deserved."""
    if session.deserved:
        for queue in session.leaves:
            held = queue.totals.allocated
            deserved = session.deserved_for(queue, held)
            if queue.spec.reclaimable and (
                not deserved or any(held[r] > deserved[r] for r in deserved)
            ):
                yield from (group for group in queue.groups if group.counts[Standing.HOLDING])


def _named(*groups: Group) -> Groups:
    return {group.key: group.spec.queue for group in sorted(groups, key=lambda group: group.key)}
