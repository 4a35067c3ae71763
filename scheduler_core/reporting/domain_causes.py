"""The causes of gangs that would start but for their network topology."""

from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.framework.request import GangRequest
from scheduler_core.framework.sub_group_choice import SubGroupChoice
from scheduler_core.objects.shape import on_model
from scheduler_core.objects.units import count, noun, size_of
from scheduler_core.placement.domain_order import DomainOrder, Need
from scheduler_core.placement.needs import need_of_group, needs_of_sub_groups
from scheduler_core.placement.results import NoNode, Plan
from scheduler_core.placement.scoring import OUTSIDE
from scheduler_core.reporting.network import is_over_its_limit, unusable_limit
from scheduler_core.reporting.report import Cause, Code, DomainFigures, DomainRoom, Verdict
from scheduler_core.session.gathering import NodeReservation
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.network import CLUSTER, Domain

_MOST_NAMED = 3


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
    lack = _Lack.of(session, request)
    figures = lack.figures(by_empty_room=True)
    detail = ""
    if figures.closest:
        largest = figures.closest[0]
        room = count(largest.when_empty, figures.unit)
        which = f"The {figures.limit}" if lack.tied_to else f"The largest {figures.limit},"
        detail = f"{which} {largest.name}{'' if lack.tied_to else ','} could hold {room}."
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
    view, lack = session.nodes, _Lack.of(session, request)
    network, figures = view.columns.network, lack.figures()
    rejections, resource, _, by_rules = view.placer.examine(failure)
    rejections.pop(OUTSIDE, None)
    sentences = [_closest(figures, lack.domains, is_tied=bool(lack.tied_to))]
    if resource:
        sentences.append(f"Its other nodes are short of {noun(resource)}.")
    elif rules := [each for each in by_rules if each != OUTSIDE]:
        sentences.append(f"Its other nodes are ruled out: {'; '.join(rules[:_MOST_NAMED])}.")
    held_in = ""
    if held and held.room and not session.state.observing:
        held_in = network.lowest_with(held.room).name
        free = view.room.free
        busy = sum(
            any(free[n][row] < a for n, a in kept.items()) for row, kept in held.room.items()
        )
        are = "is" if busy == 1 else "are"
        sentences.append(f"Room is held in {held_in}, where {count(busy, 'node')} {are} busy.")
    rows = [row for _, row in elsewhere.assignments]
    placed = [view.columns.rows[n] for n in lack.placed_on if n in view.columns.rows]
    fits_in = network.lowest_with(rows + placed)
    sentences.append(f"It could start now in {_across(session, fits_in, rows + placed)}.")
    until = group.patient_until if session.is_patient(group) else None
    code, summary = Code.NO_DOMAIN, f"{lack.sentence()}, and {lack.none_has_it}."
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


class _Lack(NamedTuple):
    """The unit whose limit is in the way, and how it is counted."""

    session: Session
    need: Need
    sub_group_size: int  # if it is a group that is counted in whole sub-groups, or else 0
    sub_group_limit: str  # what each of those must stay within
    placed_on: frozenset[str]  # by the whole group

    @classmethod
    def of(cls, session: Session, request: GangRequest) -> "_Lack":
        columns = session.nodes.columns
        if len(request.models) == 1:
            request = request.on_models(request.models[0])
        if request.sub_groups:
            request = request.cut_to(SubGroupChoice(request).counts)
        need = need_of_group(request, columns)
        placed_on, hard = need.unit.placed_on, []
        for each in needs_of_sub_groups(request, columns).values():
            if each.unit.topology and each.unit.topology.is_hard:
                hard.append(each)
        alike = (
            next(iter(need.by_shape.values())).in_sub_groups if len(need.by_shape) == 1 else None
        )
        if alike and hard and need.pods > alike[0]:
            return cls(session, need, alike[0], columns.network.word_for(alike[1]), placed_on)
        order = DomainOrder(session.nodes.filters, [session.nodes.room.free], None)
        for each in hard:
            if not any(order.best_first(each, columns.network.root, {})):
                return cls(session, each, 0, "", placed_on)
        is_hard = need.unit.topology and need.unit.topology.is_hard
        return cls(session, need if is_hard or not hard else hard[0], 0, "", placed_on)

    @property
    def order(self) -> DomainOrder:
        view = self.session.nodes
        return DomainOrder(view.filters, [view.room.free, view.when_drained.free], None)

    @property
    def tied_to(self) -> Domain | None:
        """The widest domain that a replacement or an added pod may go to."""
        topology = self.need.unit.topology
        if topology and topology.is_hard and self.order.tied_to(self.need.unit):
            return next(iter(self.order.closest(self.need, {})), None)
        return None

    @property
    def domains(self) -> int:
        return len(self.order.closest(self.need, {}))

    @property
    def limit(self) -> str:
        network, topology = self.session.nodes.columns.network, self.need.unit.topology
        return network.word_for((topology and network.limit_of(topology)) or 0)

    @property
    def none_has_it(self) -> str:
        if self.tied_to:
            return "the room there is taken"
        return "too few have the room" if self.limit == CLUSTER else "none has the room"

    def sentence(self) -> str:
        """As in "Needs 16 pods of 8 GPUs in one rack", with no full stop."""
        pods, shape = self.need.pods, on_model(next(iter(self.need.by_shape)), "")
        what = f"{count(pods, 'pod')} of {size_of(shape.requests)}"
        if len(self.need.by_shape) > 1:
            what = f"{count(pods, 'pod')}, some of {size_of(shape.requests)},"
        if size := self.sub_group_size:
            what = f"{count(pods // size, 'sub-group')} of {count(size, 'pod')}"
            what += f", each in one {self.sub_group_limit}"
            if self.limit == CLUSTER:
                return f"Needs {what}"
            what += " and all"
        if tied_to := self.tied_to:
            return f"Needs {what} in the {self.limit} {tied_to.name}, beside its other pods"
        return f"Needs {what} in one {self.limit}"

    def figures(self, *, by_empty_room: bool = False) -> DomainFigures:
        order, size = self.order, self.sub_group_size or 1
        shape, pods = next(iter(self.need.by_shape.items()))
        now, empty = (order.usable_room(shape, pods, {}, table) // size for table in (0, 1))
        closest = order.closest(self.need, {}, int(by_empty_room))
        closest = ([each for each in closest if empty[each.number]] or closest)[:_MOST_NAMED]
        return DomainFigures(
            self.limit,
            max(pods.least, 1) // size if len(self.need.by_shape) > 1 else self.need.pods // size,
            "sub-group" if self.sub_group_size else "pod",
            [DomainRoom(d.name, int(now[d.number]), int(empty[d.number])) for d in closest],
        )


def _closest(figures: DomainFigures, domains: int, *, is_tied: bool) -> str:
    if not figures.closest:
        return ""
    first, *others = figures.closest
    room = f"room for {first.now} ({first.when_empty} when empty)"
    if figures.limit == CLUSTER:
        return f"The cluster has {room}."
    if is_tied or not others:
        return f"The {figures.limit} {first.name} has {room}."
    rest = " and ".join(f"{each.name} for {each.now}" for each in others)
    rest = rest.replace(" for ", " has room for ", 1)
    return f"The closest of {count(domains, figures.limit)} is {first.name}, with {room}; {rest}."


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
    return f"{where}, across {count(len(lowest), network.word_for(tiers.pop()))}"
