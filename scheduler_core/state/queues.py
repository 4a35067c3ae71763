"""The queues' side of the ledger: the tree, each queue's totals, and the groups that wait in it."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from scheduler_core.objects.amounts import Tally, add, from_whole_gpus, in_whole_gpus, without_pods
from scheduler_core.objects.budget import Spending
from scheduler_core.objects.node_groups import NodeGroups
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.queue import BUILT_IN_SPECS, ROOT, Queue
from scheduler_core.objects.quotas import BUDGET_KEY, NO_QUOTAS, Quotas
from scheduler_core.objects.recent_use import RecentUse
from scheduler_core.state.groups import Figures, Group
from scheduler_core.state.indexes import count_into
from scheduler_core.state.owners import OwnerLedger

_age_order = attrgetter("age_order")
_as_read = attrgetter("revision", "state", "managed_by", "problem")
_NOTHING = Figures({}, {}, {}, {}, {}, {})
_MISSING = "Queue {} does not exist; create it, or name another queue."
DEEPEST = 16


class EquivalenceClass:
    """Waiting groups of one queue that have the same signature, oldest first.

    What stops the first stops them all, so a session costs one test for each class however long the
    backlog is.
    """

    def __init__(self, signature: Hashable, head: Group) -> None:
        self.signature = signature
        self.members: list[Member] = []
        self.head = head  # its first, or the last to have been
        # By GPU model, the entry of one whose pods were all placed at once.
        self.once_started: dict[str, LedgerEntry] = {}

    def __iter__(self) -> Iterator[Group]:
        return (entry.group for entry in self.members)

    def join(self, group: Group, age_order: tuple[float, str]) -> None:
        """Add a group, in its place by age."""
        if self.members and age_order < self.members[-1].age_order:
            insort(self.members, Member(age_order, group), key=_age_order)
        else:
            self.members.append(Member(age_order, group))
        self.head = self.members[0].group

    def leave(self, group: Group, age_order: tuple[float, str]) -> None:
        """Take out a group that joined with this `age_order`."""
        entries = self.members
        del entries[0 if group is self.head else bisect_left(entries, age_order, key=_age_order)]
        if entries:
            self.head = entries[0].group


class Member(Struct, frozen=True):
    """A group in a class, with the age that it is sorted by."""

    age_order: tuple[float, str]
    group: Group


class QueueInfo:
    """One queue's totals, its descendants' included. Groups may name a queue that is missing."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.spec = Queue(name)
        self.exists = False
        self.problem = _MISSING.format(name)
        self.lineage: list[QueueInfo] = [self]  # itself, then its ancestors
        self.children: list[QueueInfo] = []
        self.totals = Figures({}, {}, {}, {}, {}, {})
        self.tentative: Tally = {}  # what open statements have charged it, less their refunds
        self.node_groups: NodeGroups | None = None
        self.recent_use: RecentUse | None = None  # until a session notes it, the object's stands
        self.quotas: list[tuple[QueueInfo, Quotas]] = []  # its own and its ancestors', where set
        self.spending: Spending | None = None  # until a session counts it, the object's stands
        # The resources whose budget is spent, by what follows from that.
        self.stopped_resources: frozenset[str] = frozenset()
        self.borrowed_resources: frozenset[str] = frozenset()
        # The last group to be admitted past blocked reservations on its `minResources` alone.
        self.admitted_unseen: Group | None = None
        self.groups: set[Group] = set()
        self.phases: Counter[Phase] = Counter()
        self.classes: dict[Hashable, EquivalenceClass] = {}

    @property
    def is_leaf(self) -> bool:
        """Whether groups may be submitted to it."""
        return not self.children and self.name != ROOT

    @property
    def parent_is_open(self) -> bool:
        """Whether all its ancestors are open."""
        return all(queue.spec.is_open for queue in self.lineage[1:])

    @property
    def awaits_one_admitted_unseen(self) -> bool:
        """Whether that group is still here, and has neither started nor lapsed."""
        group = self.admitted_unseen
        return group is not None and group in self.groups and group.admitted and not group.begun

    @property
    def owner_limiters(self) -> list[str]:
        """The queues of its lineage that have an owner capability."""
        return [queue.name for queue, quotas in self.quotas if quotas.owner_capability]

    def barred_by(self, namespace: str) -> "QueueInfo | None":
        """The queue of its lineage whose list leaves this namespace out, if any."""
        return next((queue for queue, quotas in self.quotas if not quotas.lists(namespace)), None)

    def taken(self, resource: str) -> int:
        """What it has allocated, with the room that is kept for it."""
        allocated, _, _, _, staged, _ = self.totals
        return (
            allocated.get(resource, 0) + staged.get(resource, 0) + self.tentative.get(resource, 0)
        )

    def staying(self, resource: str) -> int:
        """What it will have once its terminating pods are gone and its nominated ones bound."""
        allocated, _, _, _, staged, leaving = self.totals
        return allocated.get(resource, 0) + staged.get(resource, 0) - leaving.get(resource, 0)

    def recent_usage(self, now: float, half_life: float) -> dict[str, float]:
        """What it has had allocated on average, with older use fading by this half-life."""
        use = self.recent_use or self.spec.recent_use
        return from_whole_gpus(use.average_at(now, half_life)) if use else {}

    @property
    def is_open(self) -> bool:
        """Whether it and all its ancestors are open."""
        return all(queue.spec.is_open for queue in self.lineage)


class LedgerEntry(Struct, frozen=True):
    """What the ledger last recorded of a group."""

    queue: QueueInfo
    figures: Figures
    phase: Phase
    equivalence_class: EquivalenceClass | None
    quota: Tally
    age_order: tuple[float, str]
    exists: bool  # pods may outlive their PodGroup, and are then in no phase's count


class QueueLedger:
    """Every queue's totals and equivalence classes, and the tree that the queues form."""

    def __init__(self) -> None:
        self.by_name = {name: QueueInfo(name) for name in BUILT_IN_SPECS}
        self.root = self.by_name[ROOT]
        self.tree: list[QueueInfo] = []  # the valid queues, each before its children
        self.entries: dict[Group, LedgerEntry] = {}
        self.owners = OwnerLedger()
        self.budgeted: list[QueueInfo] = []
        self.quota_owed: dict[str, Tally] = {}  # by namespace, for admitted groups' missing pods
        # What plugins read of a waiting group. It joins the signature of its equivalence class.
        self.group_fields: Sequence[Callable[[Group], Hashable]] = ()
        self._misarranged = True

    def replace(self, name: str, spec: Queue | None) -> bool:
        """Add, update or remove a queue. False if nothing that scheduling reads has changed."""
        queue = self._info(name)
        old, queue.spec = queue.spec, spec or Queue(name)
        queue.exists = spec is not None
        changed = _as_read(old) != _as_read(queue.spec)
        if old.uid != queue.spec.uid or BUDGET_KEY not in queue.spec.annotations:
            queue.spending = None
        if not queue.spec.quotas.budget:
            self.set_spent(queue)
        self._misarranged |= changed
        return changed

    def set_spent(
        self,
        queue: QueueInfo,
        stopped: frozenset[str] = frozenset(),
        borrowed: frozenset[str] = frozenset(),
    ) -> None:
        """Note which of a queue's budgets are spent. `arrange` must follow."""
        if (stopped, borrowed) != (queue.stopped_resources, queue.borrowed_resources):
            queue.stopped_resources, queue.borrowed_resources = stopped, borrowed
            self._misarranged = True  # a new tree has sessions work the shares out afresh

    def enter(self, group: Group) -> None:
        """Bring the totals and the classes up to date with one group."""
        queue = self._info(group.spec.queue)
        old = self.entries.get(group)
        if old and old.queue is not queue:
            self.remove(group)
            old = None
        figures = group.figures()
        _move(queue, old.figures if old else _NOTHING, figures)
        if old:
            self._leave(group, old)
        self.owners.enter(group, queue.owner_limiters if group.owners else (), figures)
        equivalence_class = None
        if group.wants_something:
            signature = group.signature()
            if self.group_fields:
                signature = signature, *(read(group) for read in self.group_fields)
            if (equivalence_class := queue.classes.get(signature)) is None:
                equivalence_class = queue.classes[signature] = EquivalenceClass(signature, group)
        queue.groups.add(group)
        quota = group.quota_to_come if group.phase is Phase.INQUEUE and group.admitted else {}
        entry = LedgerEntry(
            queue, figures, group.phase, equivalence_class, quota, group.age_order, group.exists
        )
        self._join(group, entry)

    def enter_like(self, groups: Sequence[Group], like: LedgerEntry) -> None:
        """`enter`, for groups of one class that have become what `like` was entered for."""
        _move(like.queue, self.entries[groups[0]].figures, like.figures, len(groups))
        for group in groups:
            self._leave(group, old := self.entries[group])
            self._join(group, replace(like, age_order=old.age_order))

    def note_use(self, now: float, half_life: float) -> None:
        """Call whenever what the queues hold may have changed. With 0, it is all forgotten."""
        for queue in self.tree[1:]:
            use, held = queue.recent_use, in_whole_gpus(without_pods(queue.totals.allocated))
            if not half_life:
                queue.recent_use = None
            elif not use or use.held != held:
                average = in_whole_gpus(queue.recent_usage(now, half_life))
                queue.recent_use = RecentUse(now, average, held)

    def remove(self, group: Group) -> None:
        """Take a group out of the totals and of its class."""
        if old := self.entries.pop(group, None):
            _move(old.queue, old.figures, _NOTHING)
            self._leave(group, old)
            self.owners.remove(group)
            old.queue.groups.remove(group)
            self._misarranged |= not (old.queue.exists or old.queue.groups)

    def _owe(self, group: Group, quota: Tally, times: int) -> None:
        for key, amount in quota.items():
            count_into(self.quota_owed, group.namespace, key, amount * times)

    def _join(self, group: Group, entry: LedgerEntry) -> None:
        self.entries[group] = entry
        entry.queue.phases[entry.phase] += entry.exists
        if entry.quota:
            self._owe(group, entry.quota, 1)
        if entry.equivalence_class:
            entry.equivalence_class.join(group, entry.age_order)

    def _leave(self, group: Group, entry: LedgerEntry) -> None:
        entry.queue.phases[entry.phase] -= entry.exists
        if entry.quota:
            self._owe(group, entry.quota, -1)
        if equivalence_class := entry.equivalence_class:
            equivalence_class.leave(group, entry.age_order)
            if not equivalence_class.members:
                del entry.queue.classes[equivalence_class.signature]

    def _info(self, name: str) -> QueueInfo:
        if name not in self.by_name:
            self.by_name[name] = QueueInfo(name)
        return self.by_name[name]

    def arrange(self) -> list[Group]:
        """Rebuild the tree if a queue has changed. A broken queue takes only its subtree along.

        Returns the groups whose node groups or quotas are out of date.
        """
        if not self._misarranged:
            return []
        self._misarranged = False
        self.by_name = {
            name: queue
            for name, queue in sorted(self.by_name.items())
            if self._is_known(name) or queue.groups
        }
        for queue in self.by_name.values():
            queue.children = []
        outdated: list[Group] = []
        for queue in self.by_name.values():
            lineage, queue.problem = self._trace(queue)
            if lineage != queue.lineage:
                self._regraft(queue, lineage)
            if len(lineage) > 1:
                lineage[1].children.append(queue)
            queue.node_groups = _node_groups(lineage)
            quotas = [(each, each.spec.quotas) for each in lineage if each.spec.quotas != NO_QUOTAS]
            is_new, queue.quotas = quotas != queue.quotas, quotas
            # It stays in the tree, so that its pods still count against its ancestors' limits.
            for each, own in quotas:
                if own.problem and not queue.problem:
                    queue.problem = f"Queue {each.name} is stopped, because {own.problem}."
            outdated += [g for g in queue.groups if is_new or g.node_groups != queue.node_groups]
        self.tree = list(_descend(self.root))
        self.budgeted = [queue for queue in self.tree if queue.spec.quotas.budget]
        return outdated

    def _is_known(self, name: str) -> bool:
        # The built-in queues count even before they are created, so a first start is fair.
        return name in BUILT_IN_SPECS or (name in self.by_name and self.by_name[name].exists)

    def _trace(self, queue: QueueInfo) -> tuple[list[QueueInfo], str]:
        """The way up to the root, or what is in the way."""
        if not self._is_known(queue.name):
            return [queue], _MISSING.format(queue.name)
        lineage = [queue]
        while (last := lineage[-1]) is not self.root:
            parent = last.spec.parent or ROOT
            if last.spec.problem:
                fault = f"cannot be read: {last.spec.problem}"
            elif not self._is_known(parent):
                fault = f"names the parent {parent}, which does not exist; create it"
            elif self.by_name[parent] in lineage:
                fault = "is its own ancestor; change its parent"
            elif len(lineage) > DEEPEST:
                fault = f"is in a tree more than {DEEPEST} queues deep; flatten it"
            else:
                lineage.append(self.by_name[parent])
                continue
            return [queue], f"Queue {last.name} {fault}."
        return lineage, ""

    def _regraft(self, queue: QueueInfo, lineage: list[QueueInfo]) -> None:
        own = [self.entries[group].figures for group in queue.groups]
        for figures in own:
            _move(queue, figures, _NOTHING)
        queue.lineage = lineage
        for figures in own:
            _move(queue, _NOTHING, figures)


def _node_groups(lineage: list[QueueInfo]) -> NodeGroups | None:
    queue = lineage[0].spec
    inherited = next((each.spec.affinity for each in lineage[1:] if each.spec.affinity), None)
    limits = [each.spec.node_group_limits for each in lineage]  # a parent's bind its subtree
    readable = tuple(limit for each in limits for limit in each or ())
    groups = NodeGroups(queue.affinity, inherited, None if None in limits else readable)
    return None if groups == NodeGroups() else groups


def _move(queue: QueueInfo, old: Figures, new: Figures, times: int = 1) -> None:
    for column, before in enumerate(old):
        if before != (after := new[column]):
            for each in queue.lineage:
                if before:
                    add(each.totals[column], before, -times)
                if after:
                    add(each.totals[column], after, times)


def _descend(queue: QueueInfo) -> Iterator[QueueInfo]:
    yield queue
    for child in queue.children:
        yield from _descend(child)
