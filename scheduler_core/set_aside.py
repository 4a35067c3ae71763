"""Setting aside the object that a session failed on, so that the others go on.

A failure is a bug, and may leave the state half changed. So the state is built afresh, with a
harmless stand-in for that object, until the object is tried again.
"""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from traceback import walk_tb
from typing import Any, Literal, NamedTuple, get_args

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
from scheduler_core.state.queues import QueueInfo

FIRST_PAUSE_S = 600.0
_LONGEST_PAUSE_S = 86400.0
_RECORDS = tuple(getattr(each, "__origin__", each) for each in get_args(Record))
# Objects that are made from one template fail alike, and each failure costs a list of the cluster.
_MOST_IN_A_NAMESPACE = 4


class Scope(NamedTuple):
    """Some objects of one type: a single one, the pods of a group, or all in a namespace."""

    of_type: type[Any]
    extent: Literal["one", "group", "namespace"]
    key: str

    def __str__(self) -> str:
        name = self.of_type.__name__
        return f"{name} {self.key}" if self.extent == "one" else f"every {name} in {self.key}"


@dataclass
class _Entry:
    problem: str
    pause: float
    until: float | None  # None while it is being given another try
    wider: list[Scope]
    latest: dict[str, Put] = field(default_factory=dict)  # its objects as the cluster has them


class SetAside:
    """The objects that sessions have failed on. It outlives the states that are rebuilt."""

    def __init__(self) -> None:
        self._entries: dict[Scope, _Entry] = {}

    def blame(self, error: Exception, now: float) -> str | None:
        """Set aside the object that was being processed, and name it. None if there is none."""
        for scopes in sorted(_suspects(error), key=lambda each: each[0].of_type is Pod):
            if any(map(self._is_aside, scopes)):
                continue  # setting it aside has not helped
            scope = self._scope_to_blame(scopes)
            entry = self._entries.get(scope)
            pause = min(2 * entry.pause, _LONGEST_PAUSE_S) if entry else FIRST_PAUSE_S
            # Not the error's text, which may name another team's job.
            what = f"{'it' if scope.extent == 'one' else 'others like it'} ({type(error).__name__})"
            problem = f"the scheduler failed on {what}, and has set it aside"
            wider = scopes[scopes.index(scope) + 1 :]
            self._entries[scope] = _Entry(problem, pause, now + pause, wider)
            return str(scope)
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
                for put in list(entry.latest.values()):
                    yield Put(put.kind, self._screened(put.kind, put.record))

    def warnings(self) -> list[str]:
        """A sentence for each object that is set aside."""
        eviction_plans = {
            (put.kind, key): f"{put.kind.title} {key}: {entry.problem}. See the scheduler's log."
            for entry in self._entries.values()
            if entry.until is not None
            for key, put in entry.latest.items()
        }
        return list(eviction_plans.values())

    def _is_aside(self, scope: Scope) -> bool:
        return scope in self._entries and self._entries[scope].until is not None

    def _scope_to_blame(self, scopes: list[Scope]) -> Scope:
        """The widest in which others have failed already, or else the object's own."""
        widest_first: list[Scope] = scopes[:0:-1]
        for scope in widest_first:
            within = (each for each in self._entries.values() if scope in each.wider)
            failed = sum(each.until is not None for each in within)
            if failed >= (1 if scope.extent == "group" else _MOST_IN_A_NAMESPACE):
                return scope
        return scopes[0]

    def _screened(self, kind: Kind, record: Record) -> Record:
        problem = ""
        for entry in filter(None, map(self._entries.get, _scopes_of(record))):
            entry.latest[record.key] = Put(kind, record)
            problem = problem or ("" if entry.until is None else entry.problem)
        return _stand_in(record, problem) if problem else record

    def _forget(self, kind: Kind, keys: set[str], *, if_listed: bool) -> None:
        for scope, entry in list(self._entries.items()):
            of_kind = (key for key, put in entry.latest.items() if put.kind is kind)
            for key in [key for key in of_kind if (key in keys) == if_listed]:
                del entry.latest[key]
                if not entry.latest:
                    del self._entries[scope]


def _suspects(error: Exception) -> list[list[Scope]]:
    """The objects that the failing calls were given, from the innermost call outwards.

    Reading them off the traceback covers every action, plugin and controller, and costs a session
    that does not fail nothing.
    """
    found: list[list[Scope]] = []
    for frame, _ in reversed(list(walk_tb(error.__traceback__))):
        call = inspect.getargvalues(frame)
        for value in map(call.locals.get, call.args):
            if isinstance(value, Group) and value.exists:
                found.append(_scopes(PodGroup, value.key))
            elif isinstance(value, QueueInfo) and value.exists and value.name != ROOT:
                found.append(_scopes(Queue, value.name))
            elif isinstance(value, _RECORDS):
                found.append(_scopes_of(value))
    return found


def _scopes_of(record: Record) -> list[Scope]:
    return _scopes(type(record), record.key, record.group if isinstance(record, Pod) else "")


def _scopes(of_type: type[Any], key: str, group: str = "") -> list[Scope]:
    """Those that an object is in, the narrowest first."""
    namespace, slash, _ = key.partition("/")
    scopes = [Scope(of_type, "one", key)]
    scopes += [Scope(of_type, "group", group)] if group else []
    return scopes + ([Scope(of_type, "namespace", namespace)] if slash else [])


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
                controller=record.controller,
                status=GroupStatus(record.status.phase),
                problem=problem,
                is_set_aside=True,
            )
        case Queue():
            about = record.key, record.uid, record.version, record.generation
            kept = ("parent", "state", "labels", "annotations")
            return Queue(*about, problem=problem, **{name: getattr(record, name) for name in kept})
        case Job():
            return Job(record.key, record.metadata, problem=problem)
        case Workflow():
            return replace(record, spec={}, status=type(record.status)(), problem=problem)
        case Command():
            return Command(record.key, record.uid, problem=problem)
    return type(record)(record.key, problem=problem)
