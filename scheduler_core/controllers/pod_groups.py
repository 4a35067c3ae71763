"""Gives a PodGroup to pods that name our scheduler and no group: one for each owning workload."""

from collections.abc import Iterator, Mapping

from scheduler_core.objects.amounts import Tally, add, to_quota_usage
from scheduler_core.objects.kinds import Kind, kind_of
from scheduler_core.objects.pod import ADMITTED_IN_KEY, GROUP_KEY, Pod
from scheduler_core.objects.pod_group import PodGroup, read_pod_group
from scheduler_core.objects.queue import DEFAULT
from scheduler_core.objects.wire import Json, Owner
from scheduler_core.objects.workload import HOLD_KEY, MIN_MEMBER_KEY, QUEUE_KEY, Workload, held_by
from scheduler_core.objects.writes import Create, Delete, Patch, Write, WritePriority
from scheduler_core.state.groups import Group

OWNER_PATIENCE_S = 10.0
_MOST_MEMBERS = 2**31 - 1

Neighbours = Mapping[Kind, Mapping[str, Workload]]


def sync_automatic_group(group: Group, neighbours: Neighbours, now: float) -> Iterator[Write]:
    """Does nothing to a group that someone else made."""
    members = [pod for pod in group.pods.values() if pod.automatic_group == group.key]
    live = [pod for pod in members if not pod.deleting and pod.phase not in ("Succeeded", "Failed")]
    if not live:
        return
    pod = max(live, key=lambda pod: (pod.created, pod.key))
    owner = workload_of(pod, neighbours)
    if owner and (owner.replicas == 0 or owner.deleting):
        return
    if owner is None and _watched_kind(pod.origin.owner, neighbours):
        # Only the owner knows the gang's size and queue. If it has gone, its pods will follow.
        if group.is_orphaned or any(each.annotated for each in live):
            return
        if now < pod.created + OWNER_PATIENCE_S:
            return  # kinds are not ordered against each other
    notes = owner.annotations if owner else {}
    spec = _spec(pod, notes)
    if not group.exists:
        reference = pod.origin.owner
        if not reference.uid:
            reference = Owner("v1", Kind.POD.title, pod.key.partition("/")[2], pod.uid)
        handed_down = {k: v for k, v in notes.items() if k.startswith("volcano.sh/")}
        if holder := pod.origin.held_by or held_by(notes):
            handed_down[HOLD_KEY] = holder
        metadata = {"annotations": handed_down, "ownerReferences": [reference.to_json()]}
        yield Create(
            Kind.POD_GROUP, Kind.POD_GROUP.document(group.key, metadata=metadata, spec=spec)
        )
    elif owner and spec["minMember"] != group.spec.min_member:
        yield from spec_patch(group.spec, spec | _edited_by_people(group.spec))
    annotation = {"annotations": {GROUP_KEY: group.key.partition("/")[2]}}
    for each in live:
        if not each.annotated:
            yield Patch(Kind.POD, each.key, {"metadata": annotation | {"uid": each.uid}})


def note_queue(group: Group, default_queue: str) -> Iterator[Write]:
    """Write down the queue that a group is charged to, where nothing else records it.

    That is on the PodGroup if its namespace chose the queue, and otherwise on its pods.
    """
    queue = group.spec.queue
    if group.exists and group.named_queue == DEFAULT != queue == default_queue:
        patch = {"metadata": {"uid": group.spec.uid}, "spec": {"queue": queue}}
        yield Patch(Kind.POD_GROUP, group.key, patch, WritePriority.STATUS)
    for pod in group.misnoted_pods:
        metadata = {"uid": pod.uid, "annotations": {ADMITTED_IN_KEY: queue}}
        yield Patch(Kind.POD, pod.key, {"metadata": metadata}, WritePriority.STATUS)


def retire(owner: Workload, group: Group | None) -> Iterator[Write]:
    """A workload that is scaled to nothing loses its group, and with it any reservation."""
    if owner.replicas == 0 and group and group.exists:
        yield Delete(Kind.POD_GROUP, group.key, group.spec.uid)


def workload_of(pod: Pod, neighbours: Neighbours) -> Workload | None:
    owner = pod.origin.owner
    kind = _watched_kind(owner, neighbours)
    found = neighbours[kind].get(f"{pod.key.partition('/')[0]}/{owner.name}") if kind else None
    return found if found and found.uid == owner.uid else None


def spec_patch(group: PodGroup, spec: Json) -> Iterator[Write]:
    """Brings the spec of one of our own PodGroups up to date."""
    wanted = read_pod_group({"metadata": {}, "spec": spec})
    fields = ("queue", "min_member", "min_roles", "min_resources", "priority_class")
    # Where the spec has none, the topology may be that of the PodGroup's annotations.
    network = ("sub_group_policies", *["topology"] * bool(wanted.topology))
    if all(getattr(group, name) == getattr(wanted, name) for name in (*fields, *network)):
        return
    stale = {
        "minTaskMember": dict.fromkeys(group.min_roles),
        "minResources": dict.fromkeys(to_quota_usage(group.min_resources)),
    }
    if group.queue == wanted.queue:  # the object may name another, to which it has yet to move
        spec = {name: value for name, value in spec.items() if name != "queue"}
    patch = {"minMember": 0, "priorityClassName": None} | spec
    if group.sub_group_policies:
        patch.setdefault("subGroupPolicy", None)
    if group.topology and wanted.topology:
        unset = dict.fromkeys(("highestTierAllowed", "highestTierName"))
        patch["networkTopology"] = {"mode": "hard"} | unset | spec["networkTopology"]
    patch |= {name: gone | spec.get(name, {}) for name, gone in stale.items()}
    yield Patch(Kind.POD_GROUP, group.key, {"metadata": {"uid": group.uid}, "spec": patch})


def _edited_by_people(group: PodGroup) -> Json:
    named = {"priorityClassName": group.priority_class} if group.priority_class else {}
    return {"queue": group.queue} | named


def _watched_kind(owner: Owner, neighbours: Neighbours) -> Kind | None:
    kind = kind_of({"kind": owner.kind, "apiVersion": owner.api_version})
    return kind if kind in neighbours else None


def _spec(pod: Pod, notes: Mapping[str, str]) -> Json:
    given = notes.get(MIN_MEMBER_KEY, "").strip()
    members = min(max(int(given), 1), _MOST_MEMBERS) if given.isdecimal() and len(given) < 20 else 1
    reserved: Tally = {}
    add(reserved, pod.shape.own, members)
    origin = pod.origin
    fields = {
        "queue": origin.queue or notes.get(QUEUE_KEY) or DEFAULT,
        "minMember": members,
        "minResources": to_quota_usage(reserved),
        "priorityClassName": origin.priority_class,
        "networkTopology": origin.topology and origin.topology.to_json(),
    }
    return {name: value for name, value in fields.items() if value}
