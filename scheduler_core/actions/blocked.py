"""Sorts the reservations of admitted groups into those that are blocked and those that are not.

A reservation is *blocked* while its group has not started, its pods or templates are known, and
they cannot be placed now: for lack of room, or because of a node reservation or a guarantee.
"""

from scheduler_core.actions.admission import Excused
from scheduler_core.objects.amounts import Amounts, Tally, add, summed, without_models
from scheduler_core.placement.results import Plan
from scheduler_core.placement.scoring import Reserved
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import EquivalenceClass


class BlockedReservations:
    """The admitted groups as they stand once `allocate` has placed all that it could."""

    def __init__(self, session: Session, reservations: NodeReservations) -> None:
        self._session = session
        self._reservations = reservations
        self._blocked = Excused({}, {}, {})
        self._blocked_classes: set[EquivalenceClass] = set()
        self._expected: dict[int, Amounts] = {}  # by row, for the Jobs whose pods are on their way
        for queue in session.leaves:
            if queue.totals.inqueue:
                for each in queue.classes.values():
                    self._sort(each)

    def excused_for(self, group: Group) -> Excused:
        """What the admission tests leave out if this group can be placed at once."""
        session, queue = self._session, self._session.queue_of(group)
        gang = self._reservations.gatherer(queue)
        if not gang or not session.has_waited_long(gang):
            return self._blocked
        if session.class_of(gang) not in self._blocked_classes:
            return self._blocked
        # It counts in its own queue, or small jobs would refill the capability for ever.
        by_queue = {each: dict(amounts) for each, amounts in self._blocked.inelastic.items()}
        for each in queue.lineage:
            add(by_queue[each], session.state.queues.entries[gang].figures.inqueue, -1)
        return self._blocked._replace(inelastic=by_queue)

    def room_to_leave(self, group: Group, *, borrowing: bool) -> Reserved:
        """The node reservations that bind the group, and the room that arriving pods will take."""
        reserved = self._reservations.against(group, borrowing=borrowing)
        if not self._expected:
            return reserved
        rows = reserved.keys() | self._expected.keys()
        return {row: summed(reserved.get(row, {}), self._expected.get(row, {})) for row in rows}

    def expect(self, plan: Plan) -> None:
        """Leave this room alone too. It is for a Job that has yet to create its pods."""
        for pod, row in plan.assignments:
            self._expected[row] = summed(self._expected.get(row, {}), pod.shape.takes)

    def _sort(self, equivalence_class: EquivalenceClass) -> None:
        session, head = self._session, equivalence_class.head
        inqueue = session.state.queues.entries[head].figures.inqueue
        if not inqueue or head.has_room or head.begun:
            return
        if blocked := len(equivalence_class.members) - self._count_placeable(equivalence_class):
            amounts: Tally = {}
            add(amounts, inqueue, blocked)
            self._blocked.include(session.queue_of(head), amounts, {})
            self._blocked.include_for_owners(session.queue_of(head), head, amounts)
            if blocked == len(equivalence_class.members):
                self._blocked_classes.add(equivalence_class)

    def _count_placeable(self, equivalence_class: EquivalenceClass) -> int:
        """How many of its groups nothing blocks. One whose pods are unknown is among them."""
        session, head = self._session, equivalence_class.head
        request, everyone = session.expected_request(head), len(equivalence_class.members)
        if not request.has_the_pods:
            return everyone
        if not session.may_fit(head):
            return 0
        queue = session.queue_of(head)
        borrowing = not session.fits_within(head, session.room_within_deserved(queue, head))
        # A model's capability only rules that model's nodes out, so it counts as a lack of room.
        in_total = without_models(session.limits.below_capability(queue))
        is_capped = not session.fits_within(head, in_total)
        allowance = {} if is_capped else session.headroom(head)
        # If it has its pods and they fit, it waits for something else, and takes no room now.
        is_arriving = not is_capped and not session.request(head).has_the_pods
        for number in range(everyone):
            reserved = self.room_to_leave(head, borrowing=borrowing)
            plan = session.nodes.place_gang(request, allowance, reserved)
            if not isinstance(plan, Plan):
                return number
            if not is_arriving:
                break
            self.expect(plan)
        return everyone
