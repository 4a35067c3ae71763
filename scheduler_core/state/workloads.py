"""The ReplicaSets, StatefulSets, DaemonSets and Kubernetes Jobs that own plain pods."""

from sys import intern

from scheduler_core.objects.kinds import WORKLOADS, Kind
from scheduler_core.objects.pod_group import PodGroup
from scheduler_core.objects.wire import LONGEST_NAME, Owner
from scheduler_core.objects.workload import Workload


class Workloads:
    """By kind and key, and by UID."""

    def __init__(self) -> None:
        self.by_kind: dict[Kind, dict[str, Workload]] = {kind: {} for kind in WORKLOADS}
        self.by_uid: dict[str, Workload] = {}

    def replace(self, kind: Kind, key: str, new: Workload | None) -> Workload | None:
        """Add, update or remove one. Returns the one that was there."""
        if old := self.by_kind[kind].pop(key, None):
            self.by_uid.pop(old.uid, None)
        if new:
            self.by_kind[kind][key] = new
        if new and new.uid:
            self.by_uid[new.uid] = new
        return old

    def submitted_as(self, group: PodGroup) -> Owner:
        """The object that a person would name for a group: a Deployment, say, or else itself."""
        direct, known = group.controller, self.by_uid.get(group.owner)
        if direct.kind == Kind.REPLICA_SET.title and known and known.owner.name:
            return known.owner
        if direct.kind and direct.name:
            return direct
        kind = Kind.POD_GROUP
        return Owner(kind.api_version, kind.title, group.key.partition("/")[2], group.uid)


def name_of(workload: Owner) -> str:
    """`KIND/NAME`."""
    return intern(f"{workload.kind[:63].replace('/', '')}/{workload.name[:LONGEST_NAME]}")
