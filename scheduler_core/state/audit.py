"""Checks the totals that are kept event by event against ones rebuilt from the records."""

from collections.abc import Iterator

from scheduler_core.objects.amounts import Tally, add
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.columns import Room
from scheduler_core.state.groups import Figures, Group
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.owners import OwnerLedger


def mismatches(state: ClusterState) -> list[str]:
    """What differs. Call on a settled state."""
    return [*_of_nodes(state), *_of_groups(state), *_of_queues(state), *_of_owners(state)]


def _of_nodes(state: ClusterState) -> Iterator[str]:
    kept, rebuilt = state.nodes, NodeTable()
    rebuilt.records = kept.records
    for pod in state.pods.values():
        rebuilt.count(pod, 1)
        rebuilt.count_start(pod, 1)
    for pod in (pod for group in state.groups.values() for pod in group.placeholders):
        rebuilt.keep(pod.node, pod.shape, 1)
    for node, shape in (each for held in state.devices.claims.unattached.values() for each in held):
        rebuilt.hold(node, shape, 1)
    for part in ("used", "used_by_others", "used_by_residents", "kept"):
        if vars(getattr(kept, part)) != vars(getattr(rebuilt, part)):
            yield f"the nodes' {part}"
    if _ends(kept) != _ends(rebuilt):
        yield "the nodes' pods with run times"
    if kept.starts != rebuilt.starts:
        yield "when the nodes' pods were placed"
    columns, room = kept.view()
    if _free(room) != _free(Room(columns, rebuilt.used, rebuilt.kept)):
        yield "the nodes' free room"


def _ends(table: NodeTable) -> object:
    return {key: pod.ends_at for pods in table.timed.values() for key, pod in pods.items()}


def _free(room: Room) -> object:
    return {name: column.tolist() for name, column in room.free.items() if column.any()}, room.tags


def _of_groups(state: ClusterState) -> Iterator[str]:
    rebuilt = {key: Group.empty(key, state.owner_label) for key in state.groups}
    for pod in state.pods.values():
        if pod.group:
            if pod.group not in rebuilt:
                rebuilt[pod.group] = Group.empty(pod.group, state.owner_label)
            rebuilt[pod.group].add(pod)
    for key, group in rebuilt.items():
        if key not in state.groups or _sums(state.groups[key]) != _sums(group):
            yield f"group {key}"


def _sums(group: Group) -> object:
    counts = {standing: number for standing, number in group.counts.items() if number}
    amounts = group.allocated, group.unplaced, group.pipelined, group.leaving
    parts = group.ready_by_role, group.gpus_by_role, group.taken_by_labelled_owner
    return counts, amounts, parts, group.waiting, group.binding, group.device_pods


def _of_queues(state: ClusterState) -> Iterator[str]:
    queues = state.queues.by_name
    rebuilt: dict[str, list[Tally]] = {name: [{} for _ in Figures._fields] for name in queues}
    for group in state.groups.values():
        for column, amounts in enumerate(group.figures()):
            if amounts:
                for queue in queues[group.spec.queue].lineage:
                    add(rebuilt[queue.name][column], amounts)
    yield from (f"queue {name}" for name, a in queues.items() if list(a.totals) != rebuilt[name])


def _of_owners(state: ClusterState) -> Iterator[str]:
    kept, rebuilt = state.queues.owners, OwnerLedger()
    for group, entry in state.queues.entries.items():
        if group.owners:
            rebuilt.enter(group, entry.queue.owner_limiters, entry.figures)
    if (kept.taken, kept.inqueue) != (rebuilt.taken, rebuilt.inqueue):
        yield "the owners' totals"
