"""The objects that bear on where a pod may run, and each pod's rules as they leave them."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from scheduler_core.objects.constraints import NO_VOLUMES
from scheduler_core.objects.kinds import Kind, Record
from scheduler_core.objects.namespace import DisruptionBudget, Namespace, ResourceQuota
from scheduler_core.objects.node_groups import NodeGroups
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import shape_of
from scheduler_core.state.indexes import Namespaced
from scheduler_core.state.storage import Storage, StorageRecord
from scheduler_core.state.terms import TermIndex


class RelatedObjects:
    """The objects besides nodes and queues that decide where pods may go, or whether they stay."""

    def __init__(self, pods: Mapping[str, Pod]) -> None:
        namespaces: dict[str, Namespace] = {}
        self.terms = TermIndex(pods, namespaces)
        self.storage = Storage()
        self.quotas: Namespaced[ResourceQuota] = Namespaced()
        self.budgets: Namespaced[DisruptionBudget] = Namespaced()
        self.records: dict[Kind, dict[str, Any]] = {
            Kind.NAMESPACE: namespaces,
            Kind.RESOURCE_QUOTA: self.quotas,
            Kind.DISRUPTION_BUDGET: self.budgets,
            Kind.STORAGE_CLASS: self.storage.classes,
            Kind.CSI_DRIVER: self.storage.drivers,
            Kind.CSI_NODE: self.storage.csi_nodes,
            Kind.STORAGE_CAPACITY: self.storage.capacities,
            Kind.VOLUME: self.storage.volumes,
            Kind.CLAIM: self.storage.claims,
        }
        self._relabelled: set[str] = set()

    def replace(self, kind: Kind, key: str, record: Record | None) -> bool:
        """Add, update or remove a record. False if that changed nothing."""
        records = self.records[kind]
        if record == (old := records.get(key)):
            return False
        if record:
            records[key] = record
        else:
            del records[key]
        for each in (old, record):
            if isinstance(each, StorageRecord):
                self.storage.note(each, present=each is record)
        if kind is Kind.NAMESPACE:
            self._relabelled.add(key)
        return True

    def swap(self, old: Pod | None, new: Pod | None) -> None:
        """Follow a pod from one version to the next. None stands for no pod."""
        self.terms.swap(old, new)
        if (old and old.claims) or (new and new.claims):
            self.storage.swap(old, new)

    def take_stale(self) -> set[str]:
        """The keys of the pods that must be put through `complete` again."""
        self.terms.relabel(self._relabelled)
        stale, self.terms.stale, self._relabelled = self.terms.stale, set(), set()
        return stale | self.storage.take_stale()

    def complete(self, pod: Pod, node_groups: NodeGroups | None) -> Pod:
        """The pod, with the part of its rules that other objects decide."""
        constraints, marks = pod.shape.constraints, self.terms.marks(pod)
        volumes = NO_VOLUMES
        if pod.claims and not pod.finished:
            volumes = self.storage.volumes_of(pod)
            marks = marks.union(volumes.terms)
        if constraints.devices.terms:
            marks = marks.union(constraints.devices.terms)
        if (marks, volumes, node_groups) == (
            constraints.marks,
            constraints.volumes,
            constraints.node_groups,
        ):
            return pod
        constraints = replace(constraints, marks=marks, volumes=volumes, node_groups=node_groups)
        return replace(pod, shape=shape_of(pod.shape.own, constraints, pod.shape.devices))
