"""Admits the groups that could start at once, and that only blocked reservations keep out.

Admission is there to limit how much waits with its pods made. Without this step, a gang that waits
for one full pool of nodes would keep other work off an empty one.
"""

from collections.abc import Callable
from functools import cached_property, partial

from scheduler_core.actions.admission import Admission
from scheduler_core.actions.blocked import BlockedReservations
from scheduler_core.actions.enqueue import is_candidate
from scheduler_core.objects.amounts import exceeds
from scheduler_core.placement.results import Plan
from scheduler_core.preemption.false_starts import would_be_evicted
from scheduler_core.session.commit import commit
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.order import take_turns_to_place
from scheduler_core.session.patience import waits_for_a_closer_domain
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def admit_at_once(session: Session, reservations: NodeReservations) -> None:
    """Admit, and if they have their pods place, the groups that fit the room that is left.

    Call it once the admitted groups have had their turns. As with those, groups that keep their
    queue within its deserved go first.
    """

    def wanted(group: Group) -> bool:
        if group.admitted or session.is_capped(group) or not session.may_fit(group):
            return False
        return is_candidate(session, group) and session.could_start(group)

    # Cards and devices may have the room even where their charges add up to the whole cluster.
    if session.limits.root.totals.inqueue or session.nodes.columns.has_devices:
        turns = _Turns(session, reservations)
        take_turns_to_place(session, wanted, reservations.may_fit, turns.for_pass)
        session.close_admissions()


class _Turns:
    """The turns of one call of `admit_at_once`."""

    def __init__(self, session: Session, reservations: NodeReservations) -> None:
        self._session = session
        self._reservations = reservations

    @cached_property
    def _blocked(self) -> BlockedReservations:
        return BlockedReservations(self._session, self._reservations)

    def for_pass(self, borrowing: bool) -> Callable[[Group], bool]:
        fifos = Fifo.for_admission(self._session), Fifo.for_placing(self._session)
        return partial(self._take, fifos, borrowing)

    def _take(self, fifos: tuple[Fifo, ...], borrowing: bool, group: Group) -> bool:
        session, queue = self._session, self._session.queue_of(group)
        if group.restarting or any(fifo.ahead_of(group) for fifo in fifos):
            return False
        if borrowing:
            allowance = session.headroom(group)
        else:
            allowance = session.room_within_deserved(queue, group)
        request = session.expected_request(group)
        if request.has_the_pods:
            # Most turns end here, before the admitted groups have had to be sorted.
            reserved = self._reservations.against(group, borrowing=borrowing)
            if not isinstance(session.nodes.place_gang(request, allowance, reserved), Plan):
                return False
        elif queue.awaits_one_admitted_unseen or exceeds(group.unmet, allowance):
            return False
        if Admission(session).refuse_beside(group, self._blocked.excused_for(group)):
            return False
        reserved = self._blocked.room_to_leave(group, borrowing=borrowing)
        if not request.has_the_pods:
            if not session.nodes.has_free(group.unmet, reserved):
                return False
            # Its pods may turn out not to fit, so a queue may have only one such group.
            queue.admitted_unseen = group
            session.admit(group)
            return True
        plan = session.nodes.place_gang(request, allowance, reserved)
        if not isinstance(plan, Plan):
            return False
        if would_be_evicted(session, group, plan, borrowing=borrowing):
            return False
        if waits_for_a_closer_domain(session, group, request, plan):
            return False
        session.admit(group)
        if session.request(group).has_the_pods:
            commit(session, group, plan)
            self._reservations.note_placement(group)
        else:
            self._blocked.expect(plan)
        return True
