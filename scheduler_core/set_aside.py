"""Setting aside the object that a session failed on, so that the others go on.

A failure is a bug, and may leave the state half changed. So the state is built afresh, with a
harmless stand-in for that object, until the object is tried again.
"""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from traceback import walk_tb
from typing import Any, get_args

from msgspec.structs import replace

from scheduler_core.objects.changes import Change, Gone, Listed, Put
from scheduler_core.objects.job import Command, Job
from scheduler_core.objects.kinds import Kind, Record
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import GroupStatus, PodGroup
from scheduler_core.objects.queue import ROOT, Queue
from scheduler_core.objects.unreadable_pod import without_rules
from scheduler_core.objects.workflows import Workflow
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account

FIRST_PAUSE_S = 600.0
_LONGEST_PAUSE_S = 86400.0
_RECORDS = tuple(getattr(each, "__origin__", each) for each in get_args(Record))

Identity = tuple[type[Any], str]  # the type of a record, and its key


@dataclass
class _Entry:
    problem: str
    pause: float
    until: float | None  # None while it is being given another try
    latest: Put | None = None  # the object as the cluster has it


class SetAside:
    """The objects that sessions have failed on. It outlives the states that are rebuilt."""

    def __init__(self) -> None:
        self._entries: dict[Identity, _Entry] = {}

    def blame(self, error: Exception, now: float) -> str | None:
        """Set aside the object that was in hand, and name it. None if there is none to blame."""
        for identity in sorted(_in_hand(error), key=lambda each: each[0] is Pod):
            entry = self._entries.get(identity)
            if entry and entry.until is not None:
                continue  # setting it aside has not helped
            pause = min(2 * entry.pause, _LONGEST_PAUSE_S) if entry else FIRST_PAUSE_S
            # Not the error's text, which may name another team's job.
            problem = f"the scheduler failed on it ({type(error).__name__}), and has set it aside"
            self._entries[identity] = _Entry(problem, pause, now + pause)
            return f"{identity[0].__name__} {identity[1]}"
        return None

    def screen(self, changes: Iterable[Change], now: float) -> Iterator[Change]:
        """The changes with stand-ins put in, and then the objects that are due another try."""
        if not self._entries:
            yield from changes
            return
        for change in changes:
            match change:
                case Put(kind, record):
                    yield Put(kind, self._screened(kind, record))
                case Listed(kind, records):
                    self._forget(kind, {record.key for record in records}, if_listed=False)
                    yield Listed(kind, [self._screened(kind, record) for record in records])
                case Gone(kind, key):
                    self._forget(kind, {key}, if_listed=True)
                    yield change
                case _:
                    yield change
        for entry in self._entries.values():
            if entry.until is not None and now >= entry.until:
                entry.until = None
                yield from filter(None, [entry.latest])

    def warnings(self) -> list[str]:
        """A sentence for each object that is set aside."""
        return [
            f"{entry.latest.kind.title} {key}: {entry.problem}. Its log has the details."
            for (_, key), entry in self._entries.items()
            if entry.latest and entry.until is not None
        ]

    def _screened(self, kind: Kind, record: Record) -> Record:
        if (entry := self._entries.get((type(record), record.key))) is None:
            return record
        entry.latest = Put(kind, record)
        return record if entry.until is None else _stand_in(record, entry.problem)

    def _forget(self, kind: Kind, keys: set[str], *, if_listed: bool) -> None:
        for identity, entry in list(self._entries.items()):
            if entry.latest and entry.latest.kind is kind and (identity[1] in keys) == if_listed:
                del self._entries[identity]


def _in_hand(error: Exception) -> list[Identity]:
    """The objects that the failing calls were given, from the innermost call outwards.

    Reading them off the traceback covers every action, plugin and controller, and costs a session
    that does not fail nothing.
    """
    found: list[Identity] = []
    for frame, _ in reversed(list(walk_tb(error.__traceback__))):
        call = inspect.getargvalues(frame)
        for value in map(call.locals.get, call.args):
            if isinstance(value, Group) and value.exists:
                found.append((PodGroup, value.key))
            elif isinstance(value, Account) and value.exists and value.name != ROOT:
                found.append((Queue, value.name))
            elif isinstance(value, _RECORDS):
                found.append((type(value), value.key))
    return found


def _stand_in(record: Record, problem: str) -> Record:
    """As little as keeps what runs running, and counted."""
    match record:
        case Pod():
            return without_rules(record, problem)
        case PodGroup():
            return PodGroup(
                record.key,
                record.uid,
                record.queue,
                record.created,
                min_member=max(record.min_member, 1),
                preemptable=False,
                owner=record.owner,
                status=GroupStatus(record.status.phase),
                problem=problem,
                is_set_aside=True,
            )
        case Queue():
            about = record.key, record.uid, record.version, record.generation
            return Queue(*about, parent=record.parent, state=record.state, problem=problem)
        case Job():
            return Job(record.key, record.metadata, problem=problem)
        case Workflow():
            return replace(record, spec={}, status=type(record.status)(), problem=problem)
        case Command():
            return Command(record.key, record.uid, problem=problem)
    return type(record)(record.key, problem=problem)
