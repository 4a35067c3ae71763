"""Places pods that ask for nothing but a pod slot. It has nothing to do with run times."""

from scheduler_core.actions.allocate import place
from scheduler_core.placement.placer import Ask
from scheduler_core.session.fifo import Fifo
from scheduler_core.session.order import take_turns
from scheduler_core.session.reservations import Holds
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def backfill(session: Session) -> None:
    holds, fifo = Holds(session), Fifo.for_placing(session)

    def wanted(group: Group) -> bool:
        best_effort = any([batch.shape.best_effort for batch in group.waiting])
        return best_effort and not group.before_stages and session.may_place(group)

    def turn(group: Group) -> bool:
        batches = {batch: pods for batch, pods in group.waiting.items() if batch.shape.best_effort}
        ask = Ask(batches, session.policy.minimum(group))
        return not fifo.ahead_of(group) and place(session, holds, group, ask, borrowing=False)

    take_turns(session, wanted, turn)
