"""Why a group waits. It puts the group through the session's own tests, and words the refusal."""

from functools import cache, partial

from msgspec.structs import replace

from scheduler_core.actions.admission import Admission, is_for_lack_of_devices
from scheduler_core.actions.allocate import request_to_allocate
from scheduler_core.framework.request import GangRequest, requests_of
from scheduler_core.objects.amounts import Amounts, larger, without_models
from scheduler_core.objects.pod import Standing
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import in_total, is_gpu_model
from scheduler_core.objects.units import duration, in_reading_order, size_of
from scheduler_core.placement.results import NoNode, OverLimit, Plan
from scheduler_core.reporting.device_causes import only_through_a_class
from scheduler_core.reporting.domain_causes import (
    has_a_limit,
    never_in_one_domain,
    no_domain_fits,
    without_limits,
)
from scheduler_core.reporting.gpu_models import (
    on_no_one_model,
    on_other_models,
    too_large_for_models,
)
from scheduler_core.reporting.growth import awaiting_nodes, with_advice
from scheduler_core.reporting.missing_pods import missing_pods, outgrown
from scheduler_core.reporting.node_fit import a_pod, no_node, what_it_needs
from scheduler_core.reporting.quotas import not_allowed, over_quota
from scheduler_core.reporting.report import Cause, Code, Verdict
from scheduler_core.reporting.shortages import over_limit, too_large
from scheduler_core.reporting.special_limits import nodes_down, not_lent
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.quotas import refuse_by_quota
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.session.stages import roles_without_pods
from scheduler_core.state.backoff import Backoff
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Bound, Shortage

_FOR_WANT_OF_ROOM = (
    Code.QUEUE_CAPABILITY,
    Code.QUEUE_CEILING,
    Code.OVERCOMMIT,
    Code.NODE_FIT,
    Code.NO_DOMAIN,
)
_NOT_STARTED = Cause(Code.NOT_STARTED, "vcweb sees nothing in its way, and Volcano has yet to act.")
_NO_ROOM_EITHER = (
    "The nodes lack the room for it too. Once they have it, reservations that cannot be placed "
    "do not count against it."
)
_NO_EVICTION = (
    "Eviction would not help: the jobs that it may take from hold too little, or are protected."
)


class Explainer:
    """Finds the cause of each waiting group, as of one session."""

    def __init__(self, session: Session, reservations: NodeReservations) -> None:
        self._session = session
        self._reservations = reservations
        self._admission = Admission(session)
        self._word = cache(partial(over_limit, session.limits))  # many classes lack the same
        self._awaiting_devices = {n.group for n in session.state.nominations if n.for_devices}
        self._to_admit, self._to_place = Fifo.for_admission(session), Fifo.for_placing(session)

    def cause(self, group: Group) -> Cause | None:
        """Why the group waits. None if nothing is in its way, and the next session moves it on."""
        cause = self._cause(group)
        if self._session.state.observing:  # no eviction has been tried, so none is ruled out
            return cause or not_lent(self._session, group) or _NOT_STARTED
        if cause and cause.code in _FOR_WANT_OF_ROOM and self._admission.has_candidates(group):
            return replace(cause, detail=f"{cause.detail} {_NO_EVICTION}".lstrip())
        return cause

    def _cause(self, group: Group) -> Cause | None:
        session = self._session
        if group.held_by:
            return Cause(Code.ON_HOLD, "It is on hold, and keeps its place until it is released.")
        if not session.is_valid(group):
            return self._invalid(group)
        if group.backoff and group.backs_off:
            return _backing_off(group.backoff)
        if group.pipelined:
            return _pipelined(group, group.key in self._awaiting_devices)
        if group.between_stages:
            return self._between_stages(group)
        if group.phase is Phase.PENDING and not session.queue_of(group).is_open:
            return self._closed(group)
        if (
            group.workload
            and group.outgrows_its_workload
            and not session.request(group).has_the_pods
        ):
            return outgrown(group, group.workload)
        if cause := self._too_large(group):
            return cause
        if shortage := session.stopped_by(group):
            return over_quota(shortage, more=not group.below_minimum)
        tested = not group.admitted and not group.abandoned and "enqueue" in session.policy.actions
        tested = tested and not session.is_patient(group)  # it has shown that it could start
        if tested and (older := self._to_admit.ahead_of(group)):
            return _behind(older)
        if tested and (shortage := self._admission.refuse(group)):
            return self._not_admitted(group, shortage)
        if group.restarting:
            return Cause(Code.NOT_ENOUGH_PODS, "Its Job is restarting, and keeps its place.")
        request = (
            session.expected_request(group) if session.is_patient(group) else session.request(group)
        )
        if not request.has_the_pods:
            policy = session.policy
            return missing_pods(group, policy.request(group, group.waiting, policy.minimum(group)))
        if group.admitted and not group.half_started and (older := self._to_place.ahead_of(group)):
            return _behind(older)
        return (
            self._unplaced(group, request) if group.admitted or session.is_patient(group) else None
        )

    def _too_large(self, group: Group) -> Cause | None:
        """The cause of a group that could not start even if nothing else ran."""
        session, cause = self._session, self._never(group)
        if not cause or cause.code not in (Code.NEVER_FITS, Code.QUEUE_CEILING):
            return cause
        can_grow = session.policy.cluster_can_grow and not session.state.observing
        if can_grow and group.phase is Phase.PENDING:
            return None  # it is not its size that keeps it from being admitted
        if group.awaits_nodes:
            request = session.expected_request(group)
            failure = session.nodes.placer_when_empty.place_gang(request, {}, {})
            if isinstance(failure, NoNode):
                return awaiting_nodes(what_it_needs(request, failure.pod), cause)
        needed = larger(group.unmet, requests_of(session.pods_to_start(group) or {}))
        if down := nodes_down(session, group, needed, cause):
            return down
        return with_advice(session, group, cause) if cause.code is Code.NEVER_FITS else cause

    def _not_admitted(self, group: Group, shortage: Shortage) -> Cause:
        session, request = self._session, self._session.expected_request(group)
        cause = self._word(shortage)
        if (
            is_for_lack_of_devices(group, shortage)
            and request.has_the_pods
            and not session.state.observing
        ):
            return self._unplaced(group, request) or cause
        is_for_reservations = shortage.needed <= shortage.available + shortage.inqueue
        if session.state.observing or shortage.bound is Bound.QUOTA or not is_for_reservations:
            return cause
        if not request.has_the_pods:
            return cause
        if session.may_fit(group) and isinstance(session.nodes.place_gang(request, {}, {}), Plan):
            return cause
        lacks_room = replace(cause, detail=f"{cause.detail} {_NO_ROOM_EITHER}", lacks_room_too=True)
        return self._no_domain(group, request) or lacks_room

    def _invalid(self, group: Group) -> Cause:
        spec, queue = group.spec, self._session.queue_of(group)
        if not group.exists:
            name = group.key.partition("/")[2]
            return Cause(Code.NO_POD_GROUP, f"PodGroup {name} does not exist; create it.")
        if spec.is_set_aside:
            return Cause(Code.SET_ASIDE, f"{spec.problem[0].upper()}{spec.problem[1:]}.")
        if spec.problem:
            return Cause(Code.INVALID, f"The PodGroup cannot be read: {spec.problem}.")
        if group.is_barred and not queue.problem:
            cause = not_allowed(self._session.state.queues, queue, group.namespace)
            if cause:
                return cause
        inner = f"Queue {queue.name} has queues below it; use one that has none."
        broken = Verdict.ASK if queue.exists and queue.problem else None
        summary = queue.problem or inner
        return Cause(Code.QUEUE_INVALID, summary, in_the_way=(queue.name,), unusual=broken)

    def _between_stages(self, group: Group) -> Cause | None:
        session = self._session
        if not session.must_reserve_stages(group):
            roles = ", ".join(roles_without_pods(group))
            return Cause(
                Code.DEPENDS_ON,
                f"The pods of {roles} come once the tasks before them are up.",
                "Their room is kept.",
            )
        match session.reserve_stages(group, session.headroom(group)):
            case OverLimit(needed):
                return self._over_limit(group, needed)
            case NoNode(pod):
                needs = f"{a_pod(pod)} with {size_of(pod.shape.requests)}"
                summary = f"Its next stage needs {needs}, and the nodes lack the room."
                return Cause(Code.NODE_FIT, summary, more_nodes_would_help=True)
        return None

    def _closed(self, group: Group) -> Cause:
        shut = next(a for a in self._session.queue_of(group).lineage if not a.spec.is_open)
        summary = f"Queue {shut.name} is not open, and admits nothing new; open it or use another."
        return Cause(Code.QUEUE_CLOSED, summary, in_the_way=(shut.name,))

    def _never(self, group: Group) -> Cause | None:
        """What no amount of waiting would cure."""
        session = self._session
        request, queue = session.expected_request(group), session.queue_of(group)
        counts = session.pods_to_start(group)
        feasibility = session.feasibility(group)
        # It is too large only if it is so on every GPU model.
        shortages = min((self._shortages(group, each) for each in feasibility.charges), key=len)
        if not shortages and counts and not feasibility.possible and not session.oversize(group):
            return too_large_for_models(session, group)
        if capped := next((s for s in shortages if s.bound is Bound.CAPABILITY), None):
            return too_large(session.limits, capped)
        if (quota := session.refuse_quota(group)) and quota.needed > quota.limit:
            return too_large(session.limits, quota)
        if request.has_the_pods and counts is None:
            cause = never_in_one_domain(session, group, request)
            return cause or self._never_fits(without_limits(request))
        if not feasibility.possible:
            capped = session.limits.refuse_over_capability(queue, group.unmet)
            if capped and (group.for_devices or not session.policy.size_bounds_admission):
                return too_large(session.limits, capped)
            name = in_reading_order(session.oversize(group))[0]
            whole = session.limits.allocatable.get(name, 0)
            return too_large(
                session.limits, Shortage(Bound.CLUSTER, queue, name, group.unmet[name], whole, 0)
            )
        return too_large(session.limits, shortages[0]) if shortages else None

    def _shortages(self, group: Group, needed: Amounts) -> list[Shortage]:
        """The ceilings that its reservation, and then its pods, are too large for."""
        session, queue = self._session, self._session.queue_of(group)
        to_reserve = None if group.admitted else session.limits.refuse_size(queue, group.unmet)
        if to_reserve and not session.policy.ceiling_bounds_admission:
            # Only a capability stops it then, even one that is above today's cluster.
            to_reserve = session.limits.refuse_over_capability(queue, group.unmet)
        found = filter(None, [to_reserve, session.limits.refuse_size(queue, needed)])
        # Only the cards and devices themselves say whether the cluster is too small for those.
        return [
            each
            for each in found
            if each.bound is not Bound.CLUSTER or in_total(each.resource) not in group.for_devices
        ]

    def _never_fits(self, request: GangRequest) -> Cause | None:
        placer_when_empty = self._session.nodes.placer_when_empty
        failure = placer_when_empty.place_gang(request, {}, {})
        if not isinstance(failure, NoNode):
            return None
        pod = failure.pod
        if pod.problem:
            return Cause(Code.INVALID, f"It has {a_pod(pod)} that cannot be read: {pod.problem}.")
        if unsupported := pod.shape.constraints.all_unsupported:
            ways_round = ", and ".join(dict.fromkeys(each.way_round for each in unsupported))
            return _unsupported(f"It has {a_pod(pod)} with {' and '.join(unsupported)}", ways_round)
        if mapped := only_through_a_class(self._session, pod):
            name, device_class = mapped
            what = f"It asks for {name} through the extendedResourceName of {device_class}"
            return _unsupported(what, "ask for that DeviceClass with a ResourceClaim")
        if obstacle := pod.shape.constraints.devices.obstacle:
            summary = f"It has {a_pod(pod)} that uses {obstacle}."
            return Cause(Code.DEVICES, summary, unusual=Verdict.CHANGE)
        obstacle = pod.shape.constraints.volumes.obstacle
        if obstacle and self._session.policy.binds_volumes:
            summary = f"It has {a_pod(pod)} that uses {obstacle}."
            return Cause(
                Code.VOLUMES, summary, unusual=None if "yet" in obstacle else Verdict.CHANGE
            )
        summary = (
            f"{what_it_needs(request, pod)}, which would not fit even if every node were empty."
        )
        return no_node(self._session, Code.NEVER_FITS, summary, request, failure, placer_when_empty)

    def _unplaced(self, group: Group, request: GangRequest) -> Cause | None:
        session, queue = self._session, self._session.queue_of(group)
        action = (
            "backfill"
            if all(pod_set.shape.best_effort for pod_set in request.pod_sets)
            else "allocate"
        )
        if action not in session.policy.actions:
            summary = f"Its pods are placed by the action {action}, which is not configured."
            return Cause(Code.ACTION_MISSING, summary)
        borrowing = action == "allocate"
        if borrowing and not session.is_patient(group):
            request = request_to_allocate(session, group)
        placer, below_capability = session.nodes.placer, session.limits.below_capability(queue)
        result = placer.place_gang(request, below_capability, {})
        if isinstance(result, NoNode) and has_a_limit(request):
            if cause := self._no_domain(group, request):
                return cause
            anywhere = placer.place_gang(without_limits(request), below_capability, {})
            if isinstance(anywhere, NoNode):
                request, result = without_limits(request), anywhere
        if request.models and isinstance(result, NoNode):
            # A model's capability is to blame if the pods would fit without it.
            result = placer.place_gang(request, without_models(below_capability), {})
        # So is a guarantee.
        if isinstance(result, Plan):
            placed = result.needed
            result = placer.place_gang(request, session.headroom(group), {})
            if request.models and isinstance(result, NoNode):
                result = OverLimit(placed)
        if len(request.models) > 1 and isinstance(result, NoNode):
            if cause := on_no_one_model(session, request, result):
                return cause
            result = placer.place_gang(request._replace(models=()), {}, {})
        match result:
            case OverLimit(needed):
                return self._over_limit(group, needed)
            case NoNode() as failure:
                needs = what_it_needs(request, failure.pod, more=not group.below_minimum)
                summary = f"{needs}, and the nodes lack the room."
                rules = failure.pod.shape.constraints
                if rules.all_terms or rules.marks or rules.ports:
                    summary = f"{needs}, and no node has both the room and the right neighbours."
                return no_node(self._session, Code.NODE_FIT, summary, request, failure, placer)
            case Plan() as plan:
                return self._held(group, request, plan, borrowing=borrowing)

    def _no_domain(self, group: Group, request: GangRequest) -> Cause | None:
        """The cause of a group that would start but for the limit of its network topology."""
        session, placer = self._session, self._session.nodes.placer
        if not has_a_limit(request):
            return None
        allowance = session.limits.below_capability(session.queue_of(group))
        failure = placer.place_gang(request, {}, {})
        elsewhere = placer.place_gang(without_limits(request), allowance, {})
        if not isinstance(failure, NoNode) or not isinstance(elsewhere, Plan):
            return None
        own = (each for each in self._reservations.all() if each.group is group)
        return no_domain_fits(session, group, request, failure, elsewhere, next(own, None))

    def _over_limit(self, group: Group, needed: Amounts) -> Cause | None:
        session, queue = self._session, self._session.queue_of(group)
        shortage = session.limits.refuse_placement(queue, needed)
        shortage = shortage or refuse_by_quota(session.state, queue, group, [needed])
        is_of_a_model = shortage and is_gpu_model(shortage.resource)
        if shortage and is_of_a_model and len(session.feasibility(group).charges) > 1:
            return on_other_models(
                over_limit(session.limits, shortage, more=not group.below_minimum)
            )
        return shortage and over_limit(session.limits, shortage, more=not group.below_minimum)

    def _held(
        self, group: Group, request: GangRequest, plan: Plan, *, borrowing: bool
    ) -> Cause | None:
        rows = {row for _, row in plan.assignments}
        binding = self._reservations.binding(group, borrowing=borrowing)
        reservations = [
            reservation
            for reservation in self._reservations.all()
            if reservation in binding and rows & reservation.room.keys()
        ]
        if not (gatherers := [reservation.group for reservation in reservations]):
            return None
        way_in = " A job that states a run time, and would end before it starts, may use the room."
        queues = ", ".join(dict.fromkeys(gatherer.spec.queue for gatherer in gatherers))
        detail = f"That gang is gathering in {queues}."
        if all(each.is_for_replacements for each in reservations):
            detail = f"That gang, in {queues}, has just lost a pod that it must replace close by."
        if all(each.start for each in reservations):
            detail += way_in
        needs = what_it_needs(request, plan.assignments[0][0], more=not group.below_minimum)
        return Cause(
            Code.HELD,
            f"{needs}, and the free room is held for a gang with a better claim.",
            detail,
            in_the_way=tuple(gatherer.key for gatherer in gatherers),
            queues_of={gatherer.key: gatherer.spec.queue for gatherer in gatherers},
            more_nodes_would_help=True,
        )


def _backing_off(backoff: Backoff) -> Cause:
    summary = (
        "The cluster keeps refusing to bind its pods, so it leaves its room to others for "
        f"{duration(backoff.pause)} before it is tried again."
    )
    return Cause(Code.BIND_REFUSED, summary, backoff.message)


def _pipelined(group: Group, awaits_devices: bool) -> Cause:
    if awaits_devices:
        return Cause(Code.DEVICES, "Its room is kept while its ResourceClaims are being written.")
    pods = [pod for pod in group.pods.values() if pod.standing is Standing.PIPELINED]
    if any(pod.shape.constraints.volumes.unbound for pod in pods):
        return Cause(Code.VOLUMES, "Its room is kept until its claims have their volumes.")
    return Cause(Code.EVICTING, "Its room is kept while the pods that are in its way terminate.")


def _behind(older: Group) -> Cause:
    summary = f"Queue {older.spec.queue} is first in, first out, and an older job still waits."
    return Cause(
        Code.FIFO, summary, in_the_way=(older.key,), queues_of={older.key: older.spec.queue}
    )


def _unsupported(what: str, way_round: str) -> Cause:
    return Cause(Code.UNSUPPORTED, f"{what}, which vcweb cannot evaluate; {way_round}.")
