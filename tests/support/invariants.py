"""What must always hold, worked out from the cluster's own objects and not from the state."""

from collections import Counter

from msgspec.structs import replace

from scheduler_core.objects.changes import Listed
from scheduler_core.objects.kinds import WATCHED, Kind, read
from scheduler_core.objects.wire import dig
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.state.audit import mismatches
from scheduler_core.state.cluster import ClusterState
from tests.support.devices import check_claims_of, check_devices


def records(cluster, kind):
    return [read(kind, document) for document in cluster.items(kind)]


def requested(pods):
    return sum((Counter(pod.shape.requests) for pod in pods if pod.takes_room), Counter())


class CheckedCluster(SimulatedCluster):
    """Fails the test at the very bind that overfills a node, and keeps a log of writes."""

    def __init__(self, now):
        super().__init__(now)
        self.bound = []
        self.patched = []

    def bind(self, key, uid, node, annotations=None):
        super().bind(key, uid, node, annotations)
        self.bound.append(key)
        here = (pod for pod in self.items(Kind.POD) if dig(pod, "spec", "nodeName") == node)
        used = requested(read(Kind.POD, pod) for pod in here)
        has = read(Kind.NODE, self.get(Kind.NODE, node)).allocatable
        for name in read(Kind.POD, self.get(Kind.POD, key)).shape.requests:
            assert used[name] <= has.get(name, 0), f"{key} overfills the {name} of {node}"
        if read(Kind.POD, pod := self.get(Kind.POD, key)).devices:
            check_claims_of(self, pod)
            check_devices(self)

    def patch(self, kind, key, patch, *, status=False):
        self.patched.append((kind, key))
        return super().patch(kind, key, patch, status=status)


def check_ledger(state, cluster):
    """State kept event by event equals state built from scratch."""
    fresh = ClusterState()
    fresh.set_group_fields(state.queues.group_fields)
    fresh.set_gpu_model_label(state.gpu_models.label)
    fresh.devices.share_cards(state.devices.shares_cards)
    fresh.nodes.largest = state.nodes.largest
    for uid, templates in state.job_templates.items():
        fresh.set_job_templates(uid, (), templates)
    for key, group in state.groups.items():
        fresh.keep_place(key, group.spec if group.restarting else None)
    for kind in WATCHED:
        fresh.apply(Listed(kind, records(cluster, kind)), cluster.now)
    fresh.reconcile(cluster.now)
    for key, group in fresh.groups.items():
        # A session's findings, which no object records.
        found = ("lapse", "awaits_nodes", "begun", "backoff", "patient_until")
        for name in (*found, *["phase"] * bool(group.restarting or state.groups[key].binding)):
            setattr(group, name, getattr(state.groups[key], name))
        fresh.keep_placeholders(group, state.groups[key].placeholders)
        for pod in state.groups[key].pods.values():
            if pod.devices and (pod.pipelined or pod.assumed):
                fresh._swap_pod(fresh.pods[pod.key], pod)
            elif pod.pipelined or pod.doomed or pod.refusal:
                ours = {name: getattr(pod, name) for name in ("pipelined", "doomed", "refusal")}
                known = replace(fresh.pods[pod.key], **ours)
                fresh._swap_pod(fresh.pods[pod.key], known)
        fresh.queues.enter(group)
    if state.devices.pods_on:
        fresh.devices.claims.first_payers = dict(state.devices.claims.first_payers)
        for written in state.devices.claims.written.values():
            fresh.devices.claims.note_write(*written)
        fresh._follow_devices(cluster.now)
        for group in fresh.groups.values():
            group.for_devices = group.find_for_devices()
            fresh.queues.enter(group)
    assert _summary(state) == _summary(fresh)
    assert mismatches(state) == []


def _summary(state):
    columns, room = state.nodes.view()
    return {
        "pods": {
            key: (pod.uid, pod.node, pod.standing, pod.shape) for key, pod in state.pods.items()
        },
        "used": (vars(state.nodes.used), vars(state.nodes.used_by_others)),
        "tags": room.tags,
        "leaving": state.leaving.keys(),
        "quota": state.queues.quota_owed,
        "owners": state.queues.owners.taken,
        "rows": columns.rows,
        "free": {name: column.tolist() for name, column in room.free.items() if column.any()},
        "groups": {
            key: (g.phase, g.priority, g.figures(), g.ready_by_role, g.running, g.binding)
            for key, g in state.groups.items()
        },
        "queues": {
            name: (
                queue.totals,
                +queue.phases,
                [each.name for each in queue.lineage],
                sorted(
                    [group.key for group in equivalence_class]
                    for equivalence_class in queue.classes.values()
                ),
            )
            for name, queue in state.queues.by_name.items()
            if queue.exists or queue.groups
        },
    }
