"""Claims, volumes and storage classes, reduced to where a pod that uses them may run."""

import msgspec

from scheduler_core.objects.amounts import read_amount
from scheduler_core.objects.labels import (
    Labels,
    LabelSelector,
    NodeSelector,
    NodeSelectorTerms,
    NodeTerm,
    Requirement,
    Requirements,
    meets,
)
from scheduler_core.objects.pod_spec import Resources
from scheduler_core.objects.wire import Metadata, Owner, Quantities, Source, Wire, decode

SELECTED_NODE_KEY = "volume.kubernetes.io/selected-node"
BIND_COMPLETED_KEY = "pv.kubernetes.io/bind-completed"
WAITS_FOR_CONSUMER = "WaitForFirstConsumer"
_CLASS_KEY = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
# Each label, and its older name.
_ZONE_KEYS = tuple(
    (f"topology.kubernetes.io/{name}", f"failure-domain.beta.kubernetes.io/{name}")
    for name in ("zone", "region")
)
_WITHOUT_ZONES = NodeTerm(
    tuple(Requirement(key, "DoesNotExist") for names in _ZONE_KEYS for key in names)
)
# Kubernetes hands its old built-in volumes to CSI drivers: a volume's field, provisioner, driver.
_MIGRATED = (
    ("aws_elastic_block_store", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("gce_persistent_disk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("azure_disk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
)


class _Reference(Wire, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Source(Wire, frozen=True):
    driver: str = ""


class _Affinity(Wire, frozen=True):
    required: NodeSelector | None = None


class _Spec(Wire, frozen=True):
    """A claim's or a volume's."""

    storage_class_name: str = ""
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = "Filesystem"
    volume_name: str = ""
    resources: Resources = msgspec.field(default_factory=Resources)
    selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    capacity: Quantities = {}
    claim_ref: _Reference | None = None
    node_affinity: _Affinity = _Affinity()
    csi: _Source = _Source()
    aws_elastic_block_store: _Source | None = None
    gce_persistent_disk: _Source | None = None
    azure_disk: _Source | None = None
    cinder: _Source | None = None


class _Status(Wire, frozen=True):
    phase: str = ""


class _Document(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = _Status()


class Disk(msgspec.Struct, frozen=True):
    """What a claim wants, or a volume has."""

    storage_class: str = ""
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = ""
    selector: Requirements = ()


class Claim(msgspec.Struct, frozen=True):
    key: str
    uid: str = ""
    version: str = ""
    wants: Disk = Disk()
    volume: str = ""
    bound: bool = False
    selected_node: str = ""
    fault: str = ""  # why no pod may use it
    owner: Owner = Owner()
    problem: str = ""


class Volume(msgspec.Struct, frozen=True):
    key: str
    version: str = ""
    has: Disk = Disk()
    labels: Labels = {}
    reach: NodeSelectorTerms = None
    claim: str = ""
    claim_uid: str = ""  # empty if it is set aside for whichever claim has that name
    driver: str = ""
    available: bool = False
    problem: str = ""

    @property
    def zones(self) -> list[NodeSelectorTerms]:
        """From labels that predate node affinity. A node that has none of their kind passes."""
        zones: list[NodeSelectorTerms] = []
        for names in _ZONE_KEYS:
            for value in filter(None, map(self.labels.get, names)):
                allowed = tuple(each.strip() for each in value.split("__"))
                terms = (NodeTerm((Requirement(key, "In", allowed),)) for key in names)
                zones.append((*terms, _WITHOUT_ZONES))
        return zones

    def suits(self, wants: Disk) -> bool:
        has = self.has
        return (
            (has.storage_class, has.volume_mode) == (wants.storage_class, wants.volume_mode)
            and has.size >= wants.size
            and has.access_modes >= wants.access_modes
            and meets(self.labels, wants.selector)
        )


def read_claim(source: Source) -> Claim:
    claim = decode(source, _Document)
    meta, spec, phase = claim.metadata, claim.spec, claim.status.phase
    fault = "has lost its volume" if phase == "Lost" else ""
    return Claim(
        key=meta.key,
        uid=meta.uid,
        version=meta.resource_version,
        wants=_disk(claim, spec.resources.requests, "spec.resources.requests"),
        volume=spec.volume_name,
        bound=bool(spec.volume_name)
        and (BIND_COMPLETED_KEY in meta.annotations or phase == "Bound"),
        selected_node=meta.annotations.get(SELECTED_NODE_KEY, ""),
        owner=meta.owner,
        fault="is being deleted" if meta.deletion_timestamp else fault,
    )


def read_volume(source: Source) -> Volume:
    volume = decode(source, _Document)
    meta, spec = volume.metadata, volume.spec
    required, owner = spec.node_affinity.required, spec.claim_ref
    unused = volume.status.phase in ("", "Available") and not meta.deletion_timestamp
    return Volume(
        key=meta.name,
        version=meta.resource_version,
        has=_disk(volume, spec.capacity, "spec.capacity"),
        labels=meta.labels,
        reach=required.node_selector_terms if required else None,
        claim=f"{owner.namespace}/{owner.name}" if owner else "",
        claim_uid=owner.uid if owner else "",
        driver=next((csi for field, _, csi in _MIGRATED if getattr(spec, field)), spec.csi.driver),
        available=unused and not owner,
    )


def _disk(document: _Document, quantities: Quantities, field: str) -> Disk:
    spec = document.spec
    return Disk(
        document.metadata.annotations.get(_CLASS_KEY, spec.storage_class_name),
        read_amount("storage", quantities.get("storage", 0), field),
        spec.access_modes,
        spec.volume_mode,
        spec.selector.requirements,
    )


class _Topology(Wire, frozen=True):
    match_label_expressions: Requirements = ()


class _ClassDocument(Wire, frozen=True):
    metadata: Metadata
    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[_Topology, ...] = ()


class StorageClass(msgspec.Struct, frozen=True):
    key: str
    waits_for_consumer: bool = False
    provisions: NodeSelectorTerms = ()
    driver: str = ""
    problem: str = ""


def read_storage_class(source: Source) -> StorageClass:
    document = decode(source, _ClassDocument)
    provisioner = document.provisioner
    allowed = tuple(
        NodeTerm(tuple(Requirement(e.key, "In", e.values) for e in each.match_label_expressions))
        for each in document.allowed_topologies
    )
    return StorageClass(
        document.metadata.name,
        document.volume_binding_mode == WAITS_FOR_CONSUMER,
        () if provisioner in ("", _NO_PROVISIONER) else allowed or None,
        next((csi for _, old, csi in _MIGRATED if old == provisioner), provisioner),
    )
