"""Counts the hours that queues with a budget use, and says which budgets are spent."""

import math

from msgspec.structs import replace

from scheduler_core.objects.budget import OnceSpent, QueueBudget, Spending, rate_of
from scheduler_core.state.queues import QueueInfo, QueueLedger


def count_spending(ledger: QueueLedger, now: float) -> float:
    """Bring every budget up to date. Returns when one will next run out or be renewed.

    Call it whenever what the queues have allocated may have changed.
    """
    next_change = math.inf
    for queue in ledger.budgeted:
        if budget := queue.spec.quotas.budget:
            spending = queue.spending = _spending(queue, budget, now)
            spent = frozenset(name for name in budget.hours if not spending.left(budget, name))
            if budget.then is OnceSpent.STOP:
                ledger.set_spent(queue, stopped=spent)
            else:
                ledger.set_spent(queue, borrowed=spent)
            moments = (spending.runs_out(budget, name) for name in budget.hours.keys() - spent)
            next_change = min([next_change, spending.renews, *moments])
    ledger.arrange()
    return next_change


def _spending(queue: QueueInfo, budget: QueueBudget, now: float) -> Spending:
    rate, last = rate_of(queue.totals.allocated), queue.spending
    if last is None and (noted := queue.spec.spending):
        # No one has counted since that was noted. What ran both then and now ran throughout.
        throughout = {name: min(amount, rate.get(name, 0)) for name, amount in noted.rate.items()}
        last = replace(noted, rate=throughout)
    last = last or Spending.begun(now, budget.period)
    return replace(last.as_of(now, budget.period), rate=rate)
