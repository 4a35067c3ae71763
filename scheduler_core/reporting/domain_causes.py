"""The causes of gangs that would start but for their network topology."""

from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler_core.framework.request import GangRequest
from scheduler_core.objects.units import count
from scheduler_core.placement.placer import Placer
from scheduler_core.placement.results import NoNode, Plan
from scheduler_core.placement.scoring import OUTSIDE
from scheduler_core.reporting.domain_lack import Lack
from scheduler_core.reporting.network import is_over_its_limit, unusable_limit
from scheduler_core.reporting.report import Cause, Code, DomainFigures, Verdict
from scheduler_core.session.gathering import NodeReservation
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.network import CLUSTER, Domain

_MOST_NAMED = 3
_NOT_TOGETHER = (
    "There is room for each kind of its pods, and no way was found to fit them together."
)


def has_a_limit(request: GangRequest) -> bool:
    """Whether any unit of the request is hard."""
    return bool(request.units and any(each.is_hard for each in request.units.topologies))


def without_limits(request: GangRequest) -> GangRequest:
    """The request as it would be if all its units were soft."""
    return request._replace(units=request.units and request.units.softened())


def never_in_one_domain(session: Session, group: Group, request: GangRequest) -> Cause | None:
    """The cause of a gang that would fit empty nodes, but not those of one allowed domain."""
    if not request.units or not has_a_limit(request):
        return None
    view = session.nodes
    for topology in request.units.topologies:
        if why := unusable_limit(view.columns.network, topology):
            verdict = (
                Verdict.CHANGE if topology.problem or view.columns.network.exists else Verdict.ASK
            )
            return Cause(
                Code.INVALID if topology.problem else Code.NEVER_FITS, why, unusual=verdict
            )
    if is_over_its_limit(view.columns, group):
        summary = (
            "Its running pods are no longer within its limit, since the network's domains have "
            "changed. They go on, and none is added."
        )
        return Cause(Code.NO_DOMAIN, summary, unusual=Verdict.ASK)
    if view.when_empty(without_limits(request)) is None:
        return None
    lack = Lack.of(view, request, view.when_drained)
    figures, detail = lack.figures(view.when_drained), _NOT_TOGETHER
    if figures.closest:
        largest = figures.closest[0]
        which = f"The largest {figures.limit}, {largest.name},"
        if lack.tied_to or figures.limit == CLUSTER:
            which = f"The {figures.limit} {largest.name}".removesuffix(f" {CLUSTER}")
        detail = f"{which} could hold {count(largest.when_empty, figures.unit)}."
    failure = view.placer_when_empty.place_gang(request, {}, {})
    if isinstance(failure, NoNode) and not lack.in_sub_groups:
        detail = f"{detail} {_ruled_out(view.placer_when_empty, failure)[0]}".rstrip()
    summary = f"{lack.sentence()}, which would not fit even if every node were empty."
    return Cause(Code.NEVER_FITS, summary, detail, more_nodes_would_help=True, domains=figures)


def no_domain_fits(
    session: Session,
    group: Group,
    request: GangRequest,
    failure: NoNode,
    elsewhere: Plan,
    held: NodeReservation | None,
) -> Cause:
    """The cause of a gang that has the plan `elsewhere`, and none within its limit."""
    view, lack = session.nodes, Lack.of(session.nodes, request, session.nodes.room)
    network, figures = view.columns.network, lack.figures(view.room)
    ruled_out, resource, rejections = _ruled_out(view.placer, failure)
    closest = _closest(figures, len(lack.allowed)) if lack.is_counted else _NOT_TOGETHER
    sentences = [closest, ruled_out]
    held_in = ""
    if held and held.room and not session.state.observing:
        held_in = network.lowest_with(held.room).name
        free = view.room.free
        busy = sum(
            any(free[n][row] < a for n, a in kept.items()) for row, kept in held.room.items()
        )
        where = "across the cluster" if held_in == CLUSTER else f"in {held_in}"
        are = "is" if busy == 1 else "are"
        sentences.append(f"Room is held {where}, where {count(busy, 'node')} {are} busy.")
    assert request.units
    rows = [row for _, row in elsewhere.assignments]
    placed = [view.columns.rows[n] for n in request.units.group.placed_on if n in view.columns.rows]
    fits_in = network.lowest_with(rows + placed)
    sentences.append(f"It could start now in {_across(session, fits_in, rows + placed)}.")
    until = group.patient_until if session.is_patient(group) else None
    lacks = "too few domains have the room" if figures.limit == CLUSTER else "none has the room"
    lacks = "the room there is not free" if lack.tied_to else lacks
    code, summary = Code.NO_DOMAIN, f"{lack.sentence()}, and {lacks}."
    if until:
        moment = datetime.fromtimestamp(until, UTC).strftime("%H:%M:%S")
        code = Code.PATIENT
        summary = (
            f"It could start now, and waits until {moment} UTC for room in one {figures.limit}."
        )
    return Cause(
        code,
        summary,
        " ".join(filter(None, sentences)),
        resource,
        more_nodes_would_help=not until,
        rejections=rejections,
        domains=replace(figures, fits_now_in=fits_in.name, held_in=held_in, until=until),
    )


def _ruled_out(placer: Placer, failure: NoNode) -> tuple[str, str | None, dict[str, int]]:
    """A sentence on the nodes of the closest domain, the resource that is short, and the counts."""
    rejections, resource, *_ = placer.examine(failure)
    rejections.pop(OUTSIDE, None)
    reasons = sorted(rejections.items(), key=lambda reason: -reason[1])[:_MOST_NAMED]
    listed = ", ".join(f"{nodes:,} {reason}" for reason, nodes in reasons)
    return (
        f"For its next pod, the nodes there are: {listed}." if listed else "",
        resource,
        rejections,
    )


def _plural(number: int, word: str) -> str:
    return f"{number:,} {word}{'es' if word.endswith(('s', 'x', 'ch', 'sh')) else 's'}"


def _closest(figures: DomainFigures, domains: int) -> str:
    if not figures.closest:
        return ""
    first, *others = figures.closest
    room = f"room for {first.now} ({first.when_empty} when empty)"
    if figures.limit == CLUSTER:
        return f"The cluster has {room}."
    if not others:
        return f"The {figures.limit} {first.name} has {room}."
    rest = " and ".join(f"{each.name} for {each.now}" for each in others)
    rest = rest.replace(" for ", " has room for ", 1)
    return f"The closest of {_plural(domains, figures.limit)} is {first.name}, with {room}; {rest}."


def _across(session: Session, domain: Domain, rows: list[int]) -> str:
    """As in "the block b1, across 2 racks"."""
    network = session.nodes.columns.network
    where = (
        "the cluster"
        if domain is network.root
        else f"the {network.word_for(domain.tier)} {domain.name}"
    )
    lowest = {network.lowest_of(row) for row in rows}
    tiers = {each.tier for each in lowest}
    if len(lowest) == 1 or len(tiers) > 1:
        return where
    return f"{where}, across {_plural(len(lowest), network.word_for(tiers.pop()))}"
