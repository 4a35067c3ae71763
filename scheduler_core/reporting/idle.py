"""Why room stands idle. Each unit goes to the first reason that could account for it."""

from collections.abc import Iterable, Mapping

from scheduler_core.objects.amounts import (
    Amounts,
    Numbers,
    Tally,
    add,
    smaller_limit,
    without_device_keys,
)
from scheduler_core.objects.device_use import without_parts
from scheduler_core.objects.quantity import PODS, in_total, is_gpu, to_number
from scheduler_core.placement.node_view import NodeView
from scheduler_core.reporting.devices import in_parts_of_cards
from scheduler_core.reporting.report import Cause, Code
from scheduler_core.session.gathering import NodeReservation
from scheduler_core.session.session import Session
from scheduler_core.state.limits import Bound
from scheduler_core.state.queues import EquivalenceClass

SHORT_OF = "short of "  # a reason that is followed by the name of a resource
PARTS_OF_CARDS = "parts of cards"
_REASONS = {
    **dict.fromkeys((Code.QUEUE_CAPABILITY, Code.QUEUE_CEILING, Code.QUEUE_CLOSED), "blocked"),
    **dict.fromkeys((Code.NODE_GROUP_LIMIT, Code.RESOURCE_QUOTA), "blocked"),
    **dict.fromkeys((Code.OWNER_CAPABILITY, Code.BUDGET_SPENT), "blocked"),
    **dict.fromkeys((Code.NOT_LENT, Code.NOT_STARTED), "volcano"),
    **dict.fromkeys((Code.NODE_FIT, Code.HELD, Code.NO_DOMAIN, Code.PATIENT), "fragmented"),
    **dict.fromkeys((Code.NEVER_FITS, Code.NODES_DOWN, Code.AWAITING_NODES), "never"),
    Code.FIFO: "order",
    Code.OVERCOMMIT: "budget",
}


def idle_by_reason(
    session: Session,
    causes: Mapping[EquivalenceClass, Cause | None],
    demand: "WaitingDemand",
    reservations: Iterable[NodeReservation],
) -> dict[str, Numbers]:
    """By resource. The parts add up to all that no pod requests, on usable nodes or not."""
    columns, room, nodes = session.nodes.columns, session.nodes.room, session.state.nodes
    free = {name: room.unused(name) for name in without_device_keys(columns.usable_total)}
    held: dict[int, Tally] = {}
    if session.state.observing:
        reservations = ()  # they are what vcweb would hold
    for reservation in reservations:
        equivalence_class = session.class_of(reservation.group)
        cause = causes.get(equivalence_class) if equivalence_class else None
        for row, amounts in reservation.room.items():
            add(held.setdefault(row, {}), _gathered(without_parts(amounts), cause))
    idle = {}
    for name in [name for name in free if name != PODS]:
        unused = free[name].copy()
        for node, kept in nodes.kept.by_node.items():
            if node in columns.rows:
                unused[columns.rows[node]] += kept.get(name, 0)
        unused = unused.clip(min=0)
        left = sum(unused[columns.usable].tolist())
        gathered = (min(a.get(name, 0), max(int(free[name][row]), 0)) for row, a in held.items())
        claims = {
            "held": left - sum(free[name][columns.usable].clip(min=0).tolist()) + sum(gathered),
            "guaranteed": session.limits.unused_guarantees(name),
            **demand.claims(name, session.nodes),
            "unwanted": left,
        }
        if is_gpu(name) and (in_parts := in_parts_of_cards(session.nodes, name)):
            claims = {"held": claims["held"], PARTS_OF_CARDS: in_parts} | claims
        parts = {"unusable": sum(unused[~columns.usable].tolist())}
        for reason, claim in claims.items():
            parts[reason] = min(claim, left)
            left -= parts[reason]
        idle[name] = {reason: to_number(name, amount) for reason, amount in parts.items()}
    return idle


class WaitingDemand:
    """What the waiting groups ask for, by what keeps them from it."""

    def __init__(self, session: Session, causes: Mapping[EquivalenceClass, Cause | None]) -> None:
        self._wanted: dict[tuple[str, str | None], Tally] = {}  # by reason, and what is short
        self._smallest: dict[str, Tally] = {}  # of the pods that are short of each resource
        for equivalence_class, cause in causes.items():
            if cause and (reason := _reason_of(cause)):
                wanted = self._wanted.setdefault((reason, cause.resource), {})
                head, groups = equivalence_class.head, len(equivalence_class.members)
                figures = session.state.queues.entries[head].figures
                add(wanted, figures.inqueue, groups)
                add(wanted, figures.pending, groups)
                # It wants idle GPUs of every model that could serve it.
                for ask, times in session.feasibility(head).gpu_asks.items():
                    add(wanted, dict.fromkeys(ask.models, ask.gpus * times), groups)
                if cause.code is Code.NODE_FIT and (short := cause.resource):
                    pod = session.feasibility(head).smallest
                    self._smallest[short] = smaller_limit(self._smallest.get(short, {}), pod)

    def claims(self, name: str, view: NodeView) -> Tally:
        """How much of a resource each reason could account for, the firmest reasons first."""
        claims = dict.fromkeys(("blocked", "order", "volcano"), 0)
        later = dict.fromkeys(("fragmented", "budget", "never"), 0)
        for (reason, short), wanted in self._wanted.items():
            amount = stranded = wanted.get(name, 0)
            if (
                short is None
                or in_total(short) == in_total(name)
                or reason not in ("fragmented", "budget")
            ):
                stranded = 0
            elif reason == "fragmented" and short:
                stranded = min(amount, self._free_beside_too_little(name, short, view))
            add(claims, {f"{SHORT_OF}{short}": stranded})
            (claims if reason in claims else later)[reason] += amount - stranded
        return claims | later

    def _free_beside_too_little(self, name: str, short: str, view: NodeView) -> int:
        """On the nodes that have enough of it for a pod, and too little of another resource."""
        pod = self._smallest.get(short, {})
        return view.filters.resources.stranded(name, pod, short, view.room.free)


def _gathered(held: Amounts, cause: Cause | None) -> Amounts:
    """The part of a hold that is idle because its gang is still gathering more of the same.

    If the gang lacks something else, that is the reason.
    """
    if not cause or not cause.resource:
        return held
    return {
        name: amount for name, amount in held.items() if in_total(name) == in_total(cause.resource)
    }


def _reason_of(cause: Cause) -> str | None:
    is_over_cluster = cause.bound is Bound.CLUSTER and cause.sums
    reason = "budget" if is_over_cluster else _REASONS.get(cause.code)
    return "fragmented" if reason == "budget" and cause.lacks_room_too else reason
