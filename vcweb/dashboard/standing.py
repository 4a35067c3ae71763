"""How each queue and the cluster stand, in a word. It reads the report and decides nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import takewhile
from typing import NamedTuple

from django.db.models import Count
from django.urls import reverse
from django.utils import timezone

from scheduler_core.objects.job import ACTIVE
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.units import count, in_reading_order, phrase
from scheduler_core.reporting.report import OBSTACLES, Code, QueueFigures
from vcweb.mirror.models import ClusterStatus, Job, PodGroup, Queue, Workflow
from vcweb.queues.access import Access

OLD_RESERVATION = timedelta(hours=1)
_WANTS_ROOM = (Code.NODE_FIT, Code.OVERCOMMIT, Code.QUEUE_CEILING, Code.HELD)
_NEEDS_A_PERSON = {
    Code.NEVER_FITS: "can never fit this cluster",
    Code.INVALID: "cannot be read",
    Code.UNSUPPORTED: "cannot be placed, for a rule that vcweb does not evaluate",
    Code.QUEUE_INVALID: "cannot start, for a missing or broken queue",
    Code.SET_ASIDE: "made the scheduler fail, which is a bug",
    Code.BIND_REFUSED: "had a bind refused by the cluster",
}
_MOST_STARVED = 3


class Word(NamedTuple):
    text: str
    resource: str = ""  # the one that binds

    @property
    def style(self) -> str:
        return self.text.lower().replace(" ", "-")


@dataclass(frozen=True)
class Standing:
    queue: Queue
    depth: int
    word: Word
    has_children: bool
    is_open: bool = False  # its children are shown, where there are too many queues for all to be


class Problem(NamedTuple):
    text: str
    url: str = ""


def standings(resource: str) -> list[Standing]:
    """Every queue but root, in tree order."""
    queues = list(Queue.objects.exclude(name=ROOT))
    children: dict[str, list[Queue]] = {}
    for queue in queues:
        children.setdefault(ROOT if queue.problem else queue.parent or ROOT, []).append(queue)

    def below(parent: str, depth: int) -> Iterator[Standing]:
        for queue in children.pop(parent, ()):
            yield Standing(queue, depth, word_for(queue, resource), queue.name in children)
            yield from below(queue.name, depth + 1)

    in_tree = list(below(ROOT, 0))
    # An edit is shown at once, so a row may name a parent that no report has judged yet.
    return in_tree + [each for parent in list(children) for each in below(parent, 0)]


def family_of(queue: Queue, tree: list[Standing]) -> tuple[list[Queue], list[Standing]]:
    """Its ancestors from the top down, and its subtree with its children at depth 0."""
    if queue.name == ROOT:
        return [], tree
    ancestors: list[Queue] = []
    for position, each in enumerate(tree):
        del ancestors[each.depth :]
        if each.queue == queue:
            lowered = (replace(b, depth=b.depth - each.depth - 1) for b in tree[position + 1 :])
            return ancestors, list(takewhile(lambda below: below.depth >= 0, lowered))
        ancestors.append(each.queue)
    return [], []


def word_for(queue: Queue, preferred: str) -> Word:
    figures = queue.figures
    # The resource behind each cause that its groups have.
    waits = {
        c: preferred if preferred in short else min(short) for c, short in figures.waiting.items()
    }
    if queue.problem:
        return Word("Broken")
    if queue.state != "Open":
        return Word(queue.state)
    used = sorted(in_reading_order(figures.allocated), key=lambda name: name != preferred)
    if full := [n for n in used if figures.allocated[n] >= figures.capability.get(n, float("inf"))]:
        return Word("At limit", full[0])
    if Code.QUEUE_CAPABILITY in waits:
        return Word("At limit", waits[Code.QUEUE_CAPABILITY])
    if over := [n for n in used if figures.allocated[n] > figures.deserved.get(n, float("inf"))]:
        return Word("Borrowing", over[0])
    if (shared := [n for n in used if n != PODS]) and not any(map(figures.is_judged_by, shared)):
        return Word("Borrowing", shared[0])
    short = _shortfalls(figures)
    if short and len(short) == len(_wanted(figures)) and any(code in waits for code in _WANTS_ROOM):
        return Word("Starved", preferred if preferred in short else short[0])
    return Word(
        "Within share"
        if figures.allocated
        else "Waiting"
        if waits or figures.pending or figures.inqueue
        else "Idle"
    )


def _wanted(figures: QueueFigures) -> list[str]:
    return in_reading_order({*figures.inqueue, *figures.pending} & figures.deserved.keys())


def _shortfalls(figures: QueueFigures) -> list[str]:
    return [n for n in _wanted(figures) if figures.allocated.get(n, 0) < figures.deserved[n]]


def problems(status: ClusterStatus, queues: Iterable[Standing], access: Access) -> list[Problem]:
    found = []
    starved = [each for each in queues if each.word.text == "Starved"]
    for each in starved[:_MOST_STARVED]:
        name, figures = each.word.resource, each.queue.figures
        has, due = (phrase(name, p.get(name, 0)) for p in (figures.allocated, figures.deserved))
        text = f"Queue {each.queue} has work waiting, and holds {has} while it deserves {due}."
        found.append(Problem(text, each.queue.get_absolute_url()))
    if more := len(starved[_MOST_STARVED:]):
        found.append(Problem(f"So it is with {count(more, 'more queue')}."))
    stuck = PodGroup.objects.filter(cause_code__in=_NEEDS_A_PERSON).order_by("cause_code")
    for code, groups in stuck.values_list("cause_code").annotate(Count("key")):
        text = f"{count(groups, 'pod group')} {_NEEDS_A_PERSON[Code(code)]}."
        found.append(Problem(text, f"{reverse('pod-groups')}?cause={code}"))
    if blocked := Job.objects.filter(reason__in=OBSTACLES, phase__in=ACTIVE).count():
        text = f"{count(blocked, 'Job')} cannot have pods made, for a mistake or a refusal."
        found.append(Problem(text, f"{reverse('jobs')}?phase=Pending"))
    if invalid := Workflow.objects.filter(state=Code.INVALID).count():
        text = f"{count(invalid, 'workflow')} cannot make Jobs, for a mistake."
        found.append(Problem(text, f"{reverse('workflows')}?state={Code.INVALID}"))
    long_ago = timezone.now() - OLD_RESERVATION
    if (
        old := PodGroup.objects.filter(phase=Phase.INQUEUE, created__lt=long_ago)
        .exclude(inqueue={})
        .count()
    ):
        text = f"{count(old, 'reservation')} held for a group that is over an hour old."
        found.append(Problem(text, reverse("capacity")))
    return found + [
        Problem(warning)
        for warning in [*status.warnings, *(status.private_warnings if access.sees_all else ())]
        if warning not in status.alerts.values()  # those are above every page
    ]
