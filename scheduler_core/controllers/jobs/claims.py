"""The claims behind a Job's `volumes`: their names, making them, and noting them in its spec."""

from collections.abc import Iterator, Mapping
from hashlib import blake2s

from scheduler_core.controllers.jobs.view import JobView
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.storage import Claim
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import Create, Patch, WritePriority

Claims = Mapping[str, Claim]

# In `status.controlledResources`, by mount path. `kubectl apply` wipes the name from the spec.
_NOTE_PREFIX = "claim-at:"


def claim_name(blueprint: JobView, volume: Json) -> str:
    """The name in the spec, or the one that was there, or else one derived from the Job's UID.

    It is derived and not drawn, so that it stays the same where it cannot be written down.
    """
    job, path = blueprint.job, volume["mountPath"]
    digest = blake2s(f"{job.metadata.uid}{path}".encode(), digest_size=6).hexdigest()
    noted = job.status.controlled_resources.get(_NOTE_PREFIX + path)
    return volume.get("volumeClaimName") or noted or f"{blueprint.name}-pvc-{digest}"


def claim_notes(blueprint: JobView) -> dict[str, str]:
    """The entries of `status.controlledResources` that are about claims."""
    notes = {}
    for volume in blueprint.spec.volumes:
        name = claim_name(blueprint, volume)
        notes[f"volume-pvc-{name}"] = name
        if "volumeClaim" in volume:
            notes[_NOTE_PREFIX + volume["mountPath"]] = name
    return notes


def claim_fault(blueprint: JobView, claims: Claims) -> str:
    """Why the Job's pods cannot be given their claims, if they cannot."""
    for volume in blueprint.spec.volumes:
        name = claim_name(blueprint, volume)
        claim = claims.get(blueprint.key(name))
        if "volumeClaim" not in volume:
            if claim is None:
                return f"The claim {name} does not exist; create it."
        elif claim and claim.owner.uid not in ("", blueprint.job.metadata.uid):
            return (
                f"The claim {name} belongs to another {claim.owner.kind}, and goes with it; "
                "wait for that, or remove volumeClaimName to get a new one."
            )
    return ""


def missing_claims(blueprint: JobView, claims: Claims) -> Iterator[Create]:
    for volume in blueprint.spec.volumes:
        name = claim_name(blueprint, volume)
        if "volumeClaim" in volume and blueprint.key(name) not in claims:
            yield Create(Kind.CLAIM, blueprint.owned(Kind.CLAIM, name, spec=volume["volumeClaim"]))


def naming_patch(blueprint: JobView, claims: Claims) -> Patch | None:
    """Writes the names of the claims that have been made into the spec, as Volcano does.

    Without them, Volcano would give the Job new, empty claims after a move back.
    """
    job, given = blueprint.job, blueprint.job.spec.get("volumes") or []
    named = []
    for written, volume in zip(given, blueprint.spec.volumes, strict=True):
        name = claim_name(blueprint, volume)
        is_made = blueprint.key(name) in claims
        named.append(written | {"volumeClaimName": name} if is_made else written)
    if named == given:
        return None
    # Conditional, since a merge patch replaces the whole list.
    version = {"resourceVersion": job.metadata.resource_version}
    return Patch(
        Kind.JOB, job.key, {"metadata": version, "spec": {"volumes": named}}, WritePriority.STATUS
    )
