"""What needs attention, for the overview. A person is told only of what they can look into."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Count
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.units import count, phrase, plain
from scheduler_core.reporting.report import Code
from vcweb.dashboard.standing import Standing
from vcweb.mirror.models import OBSTRUCTED, ClusterStatus, Job, Node, PodGroup, Workflow
from vcweb.queues.access import Access, roles_without_a_queue

OLD_RESERVATION = timedelta(hours=1)
_NEEDS_A_PERSON = {
    Code.NEVER_FITS: "can never fit this cluster",
    Code.NODES_DOWN: "cannot fit until nodes that are down or cordoned return",
    Code.INVALID: "cannot be read",
    Code.UNSUPPORTED: "cannot be placed, for a rule that vcweb does not evaluate",
    Code.QUEUE_INVALID: "cannot start, for a missing or broken queue",
    Code.QUEUE_NOT_ALLOWED: "cannot start, for a queue that is closed to its namespace",
    Code.BUDGET_SPENT: "cannot start until a budget is renewed or raised",
    Code.SET_ASIDE: "made the scheduler fail, which is a bug",
    Code.BIND_REFUSED: "had a bind refused by the cluster",
}
_MOST_STARVED = 3


class Problem(NamedTuple):
    text: str
    url: str = ""


def problems(status: ClusterStatus, queues: Iterable[Standing], access: Access) -> list[Problem]:
    leaves = [each for each in queues if not each.has_children and each.queue.state == "Open"]
    if access.own and not access.sees_all:
        leaves = [each for each in leaves if access.sees(each.queue.name)]
    found = [*_of_nodes(), *_of_starved(leaves, status), *_of_work(access)]
    if access.is_operator and (roles := roles_without_a_queue().count()):
        text = f"{count(roles, 'role')} for a queue that does not exist would apply to a new one."
        found.append(Problem(text, f"{reverse('admin:accounts_role_changelist')}?exists=no"))
    return found + [
        Problem(warning)
        for warning in [*status.warnings, *(status.private_warnings if access.sees_all else ())]
        if warning not in status.alerts.values()  # those are above every page
    ]


def _of_nodes() -> Iterator[Problem]:
    if down := Node.objects.filter(state=Node.State.NOT_READY).count():
        nodes, verb = count(Node.objects.count(), "node"), "is" if down == 1 else "are"
        text = f"{plain(down)} of {nodes} {verb} not ready, so there is less to share."
        yield Problem(text, f"{reverse('nodes')}?state={Node.State.NOT_READY}")


def _of_starved(queues: list[Standing], status: ClusterStatus) -> Iterator[Problem]:
    """The worst first, which is the one that is short by the largest part of the cluster."""
    starved = []
    for each in queues:
        figures, total = each.queue.figures, status.totals.total
        shortfalls = {
            name: (figures.deserved[name] - figures.allocated.get(name, 0)) / (total.get(name) or 1)
            for name in each.starved_of
        }
        if shortfalls:
            name = max(shortfalls, key=shortfalls.__getitem__)
            starved.append((shortfalls[name], name, each.queue))
    starved.sort(key=lambda each: -each[0])
    for _, name, queue in starved[:_MOST_STARVED]:
        figures = queue.figures
        has, due = (phrase(name, p.get(name, 0)) for p in (figures.allocated, figures.deserved))
        text = f"Queue {queue} has work waiting, and holds {has} while it deserves {due}."
        yield Problem(text, f"{queue.get_absolute_url()}?{urlencode({'resource': name})}")
    if more := len(starved[_MOST_STARVED:]):
        yield Problem(f"So it is with {count(more, 'more queue')}, by less.")


def _of_work(access: Access) -> Iterator[Problem]:
    groups = access.only_seen(PodGroup.objects.all())
    stuck = groups.filter(cause_code__in=_NEEDS_A_PERSON).order_by("cause_code")
    for code, number in stuck.values_list("cause_code").annotate(Count("key")):
        text = f"{count(number, 'pod group')} {_NEEDS_A_PERSON[Code(code)]}."
        yield Problem(text, f"{reverse('pod-groups')}?cause={code}")
    if blocked := access.only_seen(Job.objects.filter(OBSTRUCTED)).count():
        text = f"{count(blocked, 'Job')} cannot have pods made, for a mistake or a refusal."
        yield Problem(text, f"{reverse('jobs')}?obstructed=true")
    if invalid := access.only_seen(Workflow.objects.filter(state=Code.INVALID)).count():
        text = f"{count(invalid, 'workflow')} cannot make Jobs, for a mistake."
        yield Problem(text, f"{reverse('workflows')}?state={Code.INVALID}")
    reserving = groups.filter(phase=Phase.INQUEUE).exclude(inqueue={})
    if old := reserving.filter(admitted__lt=timezone.now() - OLD_RESERVATION).count():
        text = f"{count(old, 'reservation')} made over an hour ago, for work that has not started."
        yield Problem(text, f"{reverse('capacity')}#reservations")
