"""The queues' side of the ledger: the tree, each queue's totals, and the groups that wait in it."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from scheduler_core.objects.amounts import Tally, add, without_pods
from scheduler_core.objects.node_groups import NodeGroups
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.queue import BUILT_IN_SPECS, ROOT, Queue
from scheduler_core.objects.recent_use import RecentUse
from scheduler_core.state.groups import Figures, Group
from scheduler_core.state.indexes import count_into

_age_order = attrgetter("age_order")
_as_read = attrgetter("revision", "state", "managed_by", "problem")
_NOTHING = Figures({}, {}, {}, {}, {}, {})
_MISSING = "Queue {} does not exist; create it, or name another queue."
DEEPEST = 16


class Cohort:
    """Waiting groups that are alike, oldest first.

    What stops the first stops them all, so a session costs one test per cohort however long the
    backlog is.
    """

    def __init__(self, likeness: Hashable, head: Group) -> None:
        self.likeness = likeness
        self.entries: list[Entry] = []
        self.head = head  # its first, or the last to have been
        self.memo: Any = None  # the sessions' own
        self.once_started: Booking | None = None  # of one whose pods were all placed at once

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"memo": None}

    def __iter__(self) -> Iterator[Group]:
        return (entry.group for entry in self.entries)

    def join(self, group: Group, age_order: tuple[float, str]) -> None:
        if self.entries and age_order < self.entries[-1].age_order:
            insort(self.entries, Entry(age_order, group), key=_age_order)
        else:
            self.entries.append(Entry(age_order, group))
        self.head = self.entries[0].group

    def leave(self, group: Group, age_order: tuple[float, str]) -> None:
        entries = self.entries
        del entries[0 if group is self.head else bisect_left(entries, age_order, key=_age_order)]
        if entries:
            self.head = entries[0].group


class Entry(NamedTuple):
    age_order: tuple[float, str]
    group: Group


class Account:
    """One queue's totals, its descendants' included. Groups may name a queue that is missing."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.spec = Queue(name)
        self.exists = False
        self.problem = _MISSING.format(name)
        self.lineage: list[Account] = [self]  # itself, then its ancestors
        self.children: list[Account] = []
        self.totals = Figures({}, {}, {}, {}, {}, {})
        self.lifted: Tally = {}  # what a trial counts as given back
        self.node_groups: NodeGroups | None = None
        self.recent_use: RecentUse | None = None  # until a session notes it, the object's stands
        self.groups: set[Group] = set()
        self.phases: Counter[Phase] = Counter()
        self.cohorts: dict[Hashable, Cohort] = {}

    @property
    def is_leaf(self) -> bool:
        return not self.children and self.name != ROOT

    @property
    def parent_is_open(self) -> bool:
        return all(account.spec.is_open for account in self.lineage[1:])

    def taken(self, resource: str) -> int:
        """What it holds, with the room that is kept for it."""
        allocated, _, _, _, staged, _ = self.totals
        return allocated.get(resource, 0) + staged.get(resource, 0) - self.lifted.get(resource, 0)

    def staying(self, resource: str) -> int:
        """What it will hold once its terminating pods have gone and its promises are kept."""
        allocated, _, _, _, staged, leaving = self.totals
        return allocated.get(resource, 0) + staged.get(resource, 0) - leaving.get(resource, 0)

    def held_lately(self, now: float, half_life: float) -> dict[str, float]:
        use = self.recent_use or self.spec.recent_use
        return use.average_at(now, half_life) if use else {}

    @property
    def is_open(self) -> bool:
        return all(account.spec.is_open for account in self.lineage)


class Booking(NamedTuple):
    """What a group was last entered as."""

    account: Account
    figures: Figures
    phase: Phase
    cohort: Cohort | None
    quota: Tally
    age_order: tuple[float, str]
    exists: bool  # pods may outlive their PodGroup, and are then in no phase's count


class QueueLedger:
    def __init__(self) -> None:
        self.accounts = {name: Account(name) for name in BUILT_IN_SPECS}
        self.root = self.accounts[ROOT]
        self.tree: list[Account] = []  # the sound queues, each before its children
        self.bookings: dict[Group, Booking] = {}
        self.quota_owed: dict[str, Tally] = {}  # by namespace, for admitted groups' missing pods
        self._misarranged = True

    def replace(self, name: str, queue: Queue | None) -> bool:
        """Add, update or remove a queue. False if nothing that scheduling reads has changed."""
        account = self._account(name)
        old, account.spec = account.spec, queue or Queue(name)
        account.exists = queue is not None
        changed = _as_read(old) != _as_read(account.spec)
        self._misarranged |= changed
        return changed

    def book(self, group: Group) -> None:
        """Bring the totals and the cohorts up to date with one group."""
        account = self._account(group.spec.queue)
        old = self.bookings.get(group)
        if old and old.account is not account:
            self.strike(group)
            old = None
        figures = group.figures()
        _move(account, old.figures if old else _NOTHING, figures)
        if old:
            self._leave(group, old)
        cohort = None
        if group.wants_something:
            likeness = group.likeness()
            if (cohort := account.cohorts.get(likeness)) is None:
                cohort = account.cohorts[likeness] = Cohort(likeness, group)
        account.groups.add(group)
        quota = group.quota_to_come if group.phase is Phase.INQUEUE and group.admitted else {}
        booking = Booking(
            account, figures, group.phase, cohort, quota, group.age_order, group.exists
        )
        self._enter(group, booking)

    def book_like(self, groups: Sequence[Group], like: Booking) -> None:
        """`book`, for groups of one cohort that have become what `like` was entered for."""
        _move(like.account, self.bookings[groups[0]].figures, like.figures, len(groups))
        account, figures, phase, cohort, quota, _, exists = like
        for group in groups:
            self._leave(group, old := self.bookings[group])
            self._enter(
                group, Booking(account, figures, phase, cohort, quota, old.age_order, exists)
            )

    def note_use(self, now: float, half_life: float) -> None:
        """Call whenever what the queues hold may have changed. With 0, it is all forgotten."""
        for account in self.tree[1:]:
            use, held = account.recent_use, without_pods(account.totals.allocated)
            if not half_life:
                account.recent_use = None
            elif not use or use.held != held:
                account.recent_use = RecentUse(now, account.held_lately(now, half_life), {**held})

    def strike(self, group: Group) -> None:
        if old := self.bookings.pop(group, None):
            _move(old.account, old.figures, _NOTHING)
            self._leave(group, old)
            old.account.groups.remove(group)
            self._misarranged |= not (old.account.exists or old.account.groups)

    def _owe(self, group: Group, quota: Tally, times: int) -> None:
        for key, amount in quota.items():
            count_into(self.quota_owed, group.namespace, key, amount * times)

    def _enter(self, group: Group, booking: Booking) -> None:
        self.bookings[group] = booking
        booking.account.phases[booking.phase] += booking.exists
        if booking.quota:
            self._owe(group, booking.quota, 1)
        if booking.cohort:
            booking.cohort.join(group, booking.age_order)

    def _leave(self, group: Group, booking: Booking) -> None:
        booking.account.phases[booking.phase] -= booking.exists
        if booking.quota:
            self._owe(group, booking.quota, -1)
        if cohort := booking.cohort:
            cohort.leave(group, booking.age_order)
            if not cohort.entries:
                del booking.account.cohorts[cohort.likeness]

    def _account(self, name: str) -> Account:
        if name not in self.accounts:
            self.accounts[name] = Account(name)
        return self.accounts[name]

    def arrange(self) -> list[Group]:
        """Rebuild the tree if a queue has changed. A broken queue takes only its subtree along.

        Returns the groups whose node groups are out of date.
        """
        if not self._misarranged:
            return []
        self._misarranged = False
        self.accounts = {
            name: account
            for name, account in sorted(self.accounts.items())
            if self._is_known(name) or account.groups
        }
        for account in self.accounts.values():
            account.children = []
        for account in self.accounts.values():
            lineage, account.problem = self._trace(account)
            if lineage != account.lineage:
                self._regraft(account, lineage)
            if len(lineage) > 1:
                lineage[1].children.append(account)
            account.node_groups = _node_groups(lineage)
        self.tree = list(_descend(self.root))
        accounts = self.accounts.values()
        return [g for each in accounts for g in each.groups if g.node_groups != each.node_groups]

    def _is_known(self, name: str) -> bool:
        # The built-in queues count even before they are created, so a first start is fair.
        return name in BUILT_IN_SPECS or (name in self.accounts and self.accounts[name].exists)

    def _trace(self, account: Account) -> tuple[list[Account], str]:
        """The way up to the root, or what is in the way."""
        if not self._is_known(account.name):
            return [account], _MISSING.format(account.name)
        lineage = [account]
        while (last := lineage[-1]) is not self.root:
            parent = last.spec.parent or ROOT
            if last.spec.problem:
                fault = f"cannot be read: {last.spec.problem}"
            elif not self._is_known(parent):
                fault = f"names the parent {parent}, which does not exist; create it"
            elif self.accounts[parent] in lineage:
                fault = "is its own ancestor; change its parent"
            elif len(lineage) > DEEPEST:
                fault = f"is in a tree more than {DEEPEST} queues deep; flatten it"
            else:
                lineage.append(self.accounts[parent])
                continue
            return [account], f"Queue {last.name} {fault}."
        return lineage, ""

    def _regraft(self, account: Account, lineage: list[Account]) -> None:
        own = [self.bookings[group].figures for group in account.groups]
        for figures in own:
            _move(account, figures, _NOTHING)
        account.lineage = lineage
        for figures in own:
            _move(account, _NOTHING, figures)


def _node_groups(lineage: list[Account]) -> NodeGroups | None:
    queue = lineage[0].spec
    inherited = next((each.spec.affinity for each in lineage[1:] if each.spec.affinity), None)
    limits = [each.spec.node_group_limits for each in lineage]  # a parent's bind its subtree
    readable = tuple(limit for each in limits for limit in each or ())
    groups = NodeGroups(queue.affinity, inherited, None if None in limits else readable)
    return None if groups == NodeGroups() else groups


def _move(account: Account, old: Figures, new: Figures, times: int = 1) -> None:
    for column, (before, after) in enumerate(zip(old, new, strict=True)):
        if before != after:
            for each in account.lineage:
                if before:
                    add(each.totals[column], before, -times)
                if after:
                    add(each.totals[column], after, times)


def _descend(account: Account) -> Iterator[Account]:
    yield account
    for child in account.children:
        yield from _descend(child)
