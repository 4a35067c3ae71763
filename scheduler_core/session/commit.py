"""The one way in which a plan becomes a decision: its pods are bound, or nominated."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import Evicted, EvictionRule
from scheduler_core.objects.writes import Bind
from scheduler_core.placement.results import Plan
from scheduler_core.session.session import Session
from scheduler_core.session.stages import is_placeholder
from scheduler_core.session.volumes import bindings_for
from scheduler_core.state.groups import Group
from scheduler_core.state.nominations import PATIENCE_S, EvictionPlan, GroupEviction, Nomination
from scheduler_core.state.vacancies import fill_vacancies

CLAIMS_WRITTEN_S = 300.0  # a large backlog's writes may take minutes to go out


class Victims(NamedTuple):
    """The pods that must go before a plan's room is free."""

    rule: EvictionRule
    evictions: Sequence[GroupEviction]


def commit(
    session: Session,
    group: Group,
    plan: Plan,
    *,
    awaits_room: bool = False,
    victims: Victims | None = None,
    replaces_placeholders: bool = False,
) -> None:
    """Bind the plan's pods, or nominate them if something must happen first.

    That is so if it has `victims`, if it `awaits_room` that terminating pods still have, or if its
    claims need volumes or devices. A later session commits a nominated plan again, once it can be
    bound.
    """
    session.cache.demand = session.demand  # so that no share depends on when it is first needed
    session.cache.after_placement()
    state, now = session.state, session.now
    placements = _keep_placeholders(session, group, plan, replaces_placeholders)
    if group in state.vacancies:
        fill_vacancies(state.vacancies[group], placements)
    if awaits_room or victims:
        nomination = _nominate(session, group, plan, placements)
        if victims and victims.evictions:
            _evict(session, group, victims, nomination)
        return
    unbound = [each for each in plan.assignments if each.pod.shape.constraints.volumes.unbound]
    if unbound and session.policy.binds_volumes:
        bindings, patience = bindings_for(unbound, state, session.nodes.columns)
        nomination = _nominate(session, group, plan, placements)
        nomination.bindings, nomination.until = bindings, now + patience
        return
    if not all([state.devices.claims.are_ready(pod) for pod, _ in placements if pod.devices]):
        nomination = _nominate(session, group, plan, placements)
        nomination.for_devices, nomination.until = True, now + CLAIMS_WRITTEN_S
        return
    queue = group.spec.queue
    state.assume(group, placements, now)
    # Where a later action could evict these pods, their binds wait for the session's end.
    send = session.unsent.append if session.policy.eviction_rules else session.emit
    for pod, node in placements:
        if not (pod.devices and pod.devices.given.slices):  # `SliceBinder` sends those, in turn
            send(Bind(pod.key, pod.uid, node, queue))


def cancel(session: Session, nomination: Nomination) -> None:
    """Give up a nomination's room. Its pods wait again."""
    state = session.state
    session.cache.after_placement()
    state.nominations.remove(nomination)
    for binding in nomination.bindings:
        state.being_bound -= {binding.claim, binding.volume}
    if group := state.groups.get(nomination.group):
        pods = filter(None, (group.pods.get(pod.key) for pod, _ in nomination.assignments))
        state.amend(group, [replace(pod, pipelined="") for pod in pods], session.now)


def _keep_placeholders(
    session: Session, group: Group, plan: Plan, replaces_old: bool
) -> list[tuple[Pod, str]]:
    """Keep the room of the plan's placeholders. Returns its real pods, with their nodes."""
    placements = _with_node_names(session, plan)
    if not group.templates and not replaces_old:
        return placements
    placeholders = [replace(pod, node=node) for pod, node in placements if is_placeholder(pod)]
    if replaces_old or placeholders:
        session.state.keep_placeholders(group, placeholders)
    return [(pod, node) for pod, node in placements if not is_placeholder(pod)]


def _nominate(
    session: Session, group: Group, plan: Plan, placements: Sequence[tuple[Pod, str]]
) -> Nomination:
    pods = [replace(pod, pipelined=node) for pod, node in placements]
    session.state.amend(group, pods, session.now)
    nomination = Nomination(group.key, _with_node_names(session, plan))
    session.state.nominations.append(nomination)
    return nomination


def _evict(session: Session, group: Group, victims: Victims, nomination: Nomination) -> None:
    """Count the victims as terminating. The eviction controller sends the evictions."""
    state, now = session.state, session.now
    for eviction in victims.evictions:
        loser = state.groups[eviction.group]
        if eviction.whole:
            note = Evicted(loser.evicted.times + 1, now, victims.rule, group.spec.uid)
            state.note_eviction(loser, note)
        state.amend(loser, eviction.pending, now)
    plan = EvictionPlan(
        rule=victims.rule,
        for_group=group.key,
        for_queue=group.spec.queue,
        evictions=list(victims.evictions),
        decided=now,
        until=now + PATIENCE_S,
        nomination=nomination,
    )
    state.eviction_plans.append(plan)


def _with_node_names(session: Session, plan: Plan) -> list[tuple[Pod, str]]:
    nodes = session.nodes.columns.nodes
    return [(pod, nodes[row].key) for pod, row in plan.assignments]
