"""What namespace lists, owner capabilities and budgets do to a group, in words and figures."""

from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler_core.objects.budget import QueueBudget, Spending
from scheduler_core.objects.quantity import to_number
from scheduler_core.objects.units import figure, hours_of, say
from scheduler_core.reporting.report import (
    BudgetFigures,
    BudgetHours,
    Cause,
    Code,
    QueueReport,
    Sums,
    Verdict,
)
from scheduler_core.state.limits import Bound, Shortage
from scheduler_core.state.queues import QueueInfo, QueueLedger

_MOST_QUEUES_NAMED = 10


def not_allowed(ledger: QueueLedger, queue: QueueInfo, namespace: str) -> Cause | None:
    """The cause of a group whose namespace may not use its queue."""
    if not (barring := queue.barred_by(namespace)):
        return None
    usable = sorted(
        each.name
        for each in ledger.tree
        if each.is_leaf and each.is_open and not each.problem and not each.barred_by(namespace)
    )
    listed = ", ".join(usable[:_MOST_QUEUES_NAMED])
    if (more := len(usable) - _MOST_QUEUES_NAMED) > 0:
        listed += f" and {more:,} more"
    above = "" if barring is queue else f", which is below {barring.name}"
    advice = f"It may use {listed}." if usable else "It may use no queue."
    return Cause(
        Code.QUEUE_NOT_ALLOWED,
        f"Namespace {namespace} may not use queue {queue.name}{above}. {advice}",
        in_the_way=(barring.name,),
        unusual=None if usable else Verdict.ASK,
    )


def over_quota(shortage: Shortage, *, more: bool = False) -> Cause:
    """The cause of a group that an owner capability or a budget stops.

    `more` says that the group runs already, and that this is about one pod more.
    """
    name, queue = shortage.resource, shortage.queue
    needs = f"{'Its next pod needs' if more else 'Needs'} {say(name, shortage.needed)}."
    amounts = shortage.needed, shortage.limit, shortage.allocated, shortage.inqueue
    needed, limit, allocated, inqueue = (to_number(name, amount) for amount in amounts)
    left = to_number(name, shortage.available)
    cause = Cause(Code.OWNER_CAPABILITY, "", "", name, needed, left, (queue.name,))
    budget, spending = queue.spec.quotas.budget, queue.spending
    if shortage.bound is Bound.BUDGET and budget and spending:
        renews = datetime.fromtimestamp(spending.renews, UTC).date()
        summary = (
            f"{needs} Queue {queue.name} has spent its budget of "
            f"{hours_of(name, budget.hours[name])} for this {budget.period}, "
            f"which is renewed on {renews} (UTC)."
        )
        return replace(cause, code=Code.BUDGET_SPENT, summary=summary, bound=Bound.BUDGET)
    summary = f"{needs} In queue {queue.name}, one owner may hold {say(name, shortage.limit)}."
    if needed > limit:
        advice = "Ask for less, or have the owner capability raised."
        return replace(cause, summary=summary, detail=advice, unusual=Verdict.CHANGE)
    reserved = f"{figure(name, inqueue)} inqueue, " if inqueue else ""
    return replace(
        cause,
        summary=summary,
        detail=f"{shortage.owner} has {figure(name, allocated)} allocated, {reserved}"
        f"{figure(name, left)} left.",
        bound=Bound.OWNER,
        sums=Sums(limit, allocated, inqueue, 0),
    )


def with_current_budgets(
    reports: dict[str, QueueReport], ledger: QueueLedger, now: float
) -> dict[str, QueueReport]:
    """The reports, with budgets as of now. Those move on while nothing else changes."""
    current = dict(reports)
    for queue in ledger.budgeted:
        budget, report = queue.spec.quotas.budget, reports.get(queue.name)
        if budget and report and queue.spending:
            standing = _standing(budget, queue.spending.as_of(now, budget.period))
            current[queue.name] = replace(report, figures=replace(report.figures, budget=standing))
    return current


def _standing(budget: QueueBudget, spending: Spending) -> BudgetFigures:
    resources = {}
    for name, hours in budget.hours.items():
        left, runs_out = spending.left(budget, name), spending.runs_out(budget, name)
        resources[name] = BudgetHours(
            hours,
            round(spending.hours.get(name, 0.0), 2),
            round(left, 2),
            round(runs_out) if left and runs_out < spending.renews else None,
        )
    mid_period = spending.since > budget.period.around(spending.at)[0]
    return BudgetFigures(spending.since, mid_period, spending.renews, resources)
