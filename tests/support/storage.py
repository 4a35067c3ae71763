"""Claims, volumes and storage classes from short forms."""

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.storage import BIND_COMPLETED_KEY


def storage_class(name="late", provisioner="disks.example.com", *, zones=()):
    allowed = [{"matchLabelExpressions": [{"key": "zone", "values": list(zones)}]}] * bool(zones)
    return Kind.STORAGE_CLASS.document(
        name,
        provisioner=provisioner,
        volumeBindingMode="WaitForFirstConsumer",
        allowedTopologies=allowed,
    )


def local_disks():
    return storage_class(provisioner="kubernetes.io/no-provisioner")


def claim(name, size="1Gi", mode="ReadWriteOnce", **spec):
    wants = {"accessModes": [mode], "resources": {"requests": {"storage": size}}}
    return Kind.CLAIM.document(f"default/{name}", spec={"storageClassName": "late"} | wants | spec)


def volume(name, on=None, size="1Gi", labels=None):
    spec = {
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
    }
    if not on:
        spec["hostPath"] = {"path": "/disk"}
    else:
        spec["local"] = {"path": "/disk"}
        host = {"key": "kubernetes.io/hostname", "operator": "In", "values": [on]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}}
    return Kind.VOLUME.document(name, metadata={"labels": labels or {}}, spec=spec)


def using(*claims):
    return {"volumes": [{"name": c, "persistentVolumeClaim": {"claimName": c}} for c in claims]}


def own_volume(path="/data"):
    """An entry of a Job's `volumes` for which the Job makes the claim."""
    return {"mountPath": path, "volumeClaim": claim("", mode="ReadWriteMany")["spec"]}


def attached(name):
    """A claim that is bound to a volume of the driver disks.example.com."""
    disk = volume(f"pv-{name}")
    del disk["spec"]["hostPath"]
    disk["spec"]["csi"] = {"driver": "disks.example.com", "volumeHandle": name}
    return [disk, bound(claim(name, volumeName=f"pv-{name}"))]


def bound(document):
    notes = {"annotations": {BIND_COMPLETED_KEY: "yes"}}
    return document | {"metadata": document["metadata"] | notes}


def attach_limit(node, count):
    driver = {"name": "disks.example.com", "nodeID": node, "allocatable": {"count": count}}
    return Kind.CSI_NODE.document(node, spec={"drivers": [driver]})


def capacities(**by_node):
    """The driver disks.example.com, which publishes these for the class "late"."""
    return [
        Kind.CSI_DRIVER.document("disks.example.com", spec={"storageCapacity": True}),
        *(
            Kind.STORAGE_CAPACITY.document(
                f"default/{node}",
                storageClassName="late",
                nodeTopology={"matchLabels": {"kubernetes.io/hostname": node}},
                capacity=size,
            )
            for node, size in by_node.items()
        ),
    ]
