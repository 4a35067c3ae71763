"""What each owner has in the queues that limit their owners."""

from collections.abc import Sequence

from scheduler_core.objects.amounts import Amounts, Tally, add, beyond, summed
from scheduler_core.state.groups import Figures, Group

Account = tuple[str, str]  # a queue and an owner
_Charge = tuple[dict[Account, Tally], Account, Amounts]


class OwnerLedger:
    """Totals by queue and owner. A queue's include its descendants'."""

    def __init__(self) -> None:
        self.taken: dict[Account, Tally] = {}  # allocated, with the room that is kept
        self.inqueue: dict[Account, Tally] = {}  # beyond that
        self._charges: dict[Group, list[_Charge]] = {}

    def enter(self, group: Group, queues: Sequence[str], figures: Figures) -> None:
        """Charge a group to its owners in these queues, in place of what it was charged."""
        self.remove(group)
        if not queues:
            return
        taken = dict(group.taken_by_labelled_owner)
        unlabelled = beyond(summed(group.allocated, group.pipelined), summed(*taken.values()))
        taken[group.default_owner] = summed(taken.get(group.default_owner, {}), unlabelled)
        # It is not known which of its owners the pods that are yet to come will have.
        for_stages = summed(*(pod.shape.requests for pod in group.placeholders))
        inqueue = beyond(figures.inqueue, figures.staged)
        charges = self._charges[group] = []
        for queue in queues:
            charges += [(self.taken, (queue, owner), dict(a)) for owner, a in taken.items()]
            for owner in group.owners:
                charges += [(self.taken, (queue, owner), for_stages)]
                charges += [(self.inqueue, (queue, owner), inqueue)]
        _count(charges, 1)

    def remove(self, group: Group) -> None:
        """Take off all that a group was charged."""
        if charges := self._charges.pop(group, None):
            _count(charges, -1)


def _count(charges: list[_Charge], times: int) -> None:
    for totals, account, amounts in charges:
        add(totals.setdefault(account, {}), amounts, times)
        if not totals[account]:
            del totals[account]
