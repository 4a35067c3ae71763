"""Claims, volumes and storage classes from short forms."""

from scheduler_core.objects.kinds import Kind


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
        "local": {"path": "/disk"},
    }
    if on:
        host = {"key": "kubernetes.io/hostname", "operator": "In", "values": [on]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}}
    return Kind.VOLUME.document(name, metadata={"labels": labels or {}}, spec=spec)


def using(*claims):
    return {"volumes": [{"name": c, "persistentVolumeClaim": {"claimName": c}} for c in claims]}
