"""How each queue stands, in a word. It reads the report and decides nothing."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.units import in_reading_order
from scheduler_core.reporting.report import Code, QueueFigures
from vcweb.dashboard.charts import Bullet
from vcweb.mirror.models import ClusterStatus, Queue
from vcweb.mirror.tree import lineage

_WANTS_ROOM = (Code.NODE_FIT, Code.OVERCOMMIT, Code.QUEUE_CEILING, Code.HELD, Code.NODES_DOWN)

Lacks = dict[str, set[str]]  # by the cause of a wait, the resources that are short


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
    starved_of: list[str]
    has_children: bool
    is_open: bool = False  # its children are shown, where there are too many queues for all to be


def standings(resource: str) -> list[Standing]:
    """Every queue but root, in tree order."""
    queues = list(Queue.objects.exclude(name=ROOT))
    # One that is broken and has no ceiling is outside the tree.
    parents = {
        q.name: ROOT if q.problem and not q.figures.ceiling else q.parent or ROOT for q in queues
    }
    children: dict[str, list[Queue]] = {}
    lacks: dict[str, Lacks] = {}
    for queue in queues:
        children.setdefault(parents[queue.name], []).append(queue)
        for code, short in queue.figures.waiting.items():
            for name in lineage(queue.name, parents):
                lacks.setdefault(name, {}).setdefault(code, set()).update(short)

    def below(parent: str, depth: int) -> Iterator[Standing]:
        for queue in children.pop(parent, ()):
            own = lacks.get(queue.name, {})
            word, starved = _word(queue, own, resource), _starved_of(queue.figures, own)
            yield Standing(queue, depth, word, starved, queue.name in children)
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


def bullets_of(queues: Iterable[Standing], resource: str, status: ClusterStatus) -> list[Bullet]:
    return [
        Bullet.of(q.queue.name, q.queue.figures, resource, divides=status.divides) for q in queues
    ]


def spent_resources(figures: QueueFigures) -> list[str]:
    """The resources of which nothing is left in the queue's own budget."""
    resources = figures.budget.resources if figures.budget else {}
    return [name for name, each in resources.items() if not each.left]


def _word(queue: Queue, lacks: Lacks, resource: str) -> Word:
    """It is about the resource on show, and names another only if that keeps work waiting."""
    if queue.problem:
        return Word("Broken")
    if queue.state != "Open":
        return Word(queue.state)
    figures = queue.figures
    if spent := spent_resources(figures):
        return Word("Budget spent", spent[0])
    allocated = figures.allocated.get(resource, 0)
    due = figures.due(resource) if resource in figures.steps else None
    if due is not None and figures.borrowed(resource):
        return Word("Borrowing", resource)
    if allocated and allocated >= figures.capability.get(resource, math.inf):
        return Word("At limit", resource)
    for text, short in (
        ("Starved", _starved_of(figures, lacks)),
        ("At limit", sorted(lacks.get(Code.QUEUE_CAPABILITY, ()))),
    ):
        if short:
            return Word(text, resource if resource in short else short[0])
    if allocated or (figures.allocated and not lacks):
        return Word("Within share" if due is not None and allocated else "In use")
    return Word("Waiting" if lacks or figures.pending or figures.inqueue else "Idle")


def _starved_of(figures: QueueFigures, lacks: Lacks) -> list[str]:
    """The resources of which it holds less than it deserves, while its work waits for room.

    A queue always deserves more of what is plentiful than it holds while it waits for what is
    scarce. So a resource counts only if it is the one that is short, or if all are below deserved.
    """
    short = {resource for code in _WANTS_ROOM for resource in lacks.get(code, ())}
    wanted = in_reading_order({*figures.inqueue, *figures.pending} & figures.deserved.keys())
    below = [name for name in wanted if figures.allocated.get(name, 0) < figures.deserved[name]]
    return [name for name in below if name in short] or (below if short and below == wanted else [])
