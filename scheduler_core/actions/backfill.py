"""Places pods that ask for nothing but a pod slot. It has nothing to do with run times."""

from scheduler_core.actions.allocate import place
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.order import take_turns
from scheduler_core.session.reservations import NodeReservations
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def backfill(session: Session) -> None:
    """Place the waiting pods that have no requests, in the order of queues and groups."""
    reservations, fifo = NodeReservations(session), Fifo.for_placing(session)

    def wanted(group: Group) -> bool:
        best_effort = any([pod_set.shape.best_effort for pod_set in group.waiting])
        return best_effort and not group.before_stages and session.may_place(group)

    def turn(group: Group) -> bool:
        pod_sets = {
            pod_set: pods for pod_set, pods in group.waiting.items() if pod_set.shape.best_effort
        }
        request = session.policy.request(group, pod_sets, session.policy.minimum(group))
        return not fifo.ahead_of(group) and place(
            session, reservations, group, request, borrowing=False
        )

    take_turns(session, wanted, turn)
