"""Kubernetes' rules for names and labels."""

import re
from collections.abc import Mapping

from scheduler_core.admission.schema import Findings, Map
from scheduler_core.objects.wire import Json

LONGEST_LABEL = 63
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_VALUE = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"

METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace", "uid", "resourceVersion"), str),
    **dict.fromkeys(("labels", "annotations"), Map(str)),
    **dict.fromkeys(("creationTimestamp", "deletionTimestamp", "selfLink"), str),
    **dict.fromkeys(("generation", "deletionGracePeriodSeconds"), int),
    **dict.fromkeys(("finalizers", "ownerReferences", "managedFields"), list),
}


def is_object_name(name: str) -> bool:
    return len(name) <= 253 and re.fullmatch(_SUBDOMAIN, name) is not None


def is_qualified_name(name: str) -> bool:
    return (
        len(name) <= 317 and re.fullmatch(rf"({_SUBDOMAIN}/)?{_VALUE}", name, re.ASCII) is not None
    )


def check_dns_label(name: str, path: str, findings: Findings) -> None:
    if len(name) > LONGEST_LABEL or not re.fullmatch(_LABEL, name):
        fault = f"{name[:70]!r} is not a valid name" if name else "missing"
        findings.error(path, f"{fault}; use up to 63 lower-case letters, digits and '-'")


def check_labels(labels: Mapping[str, str], path: str, findings: Findings) -> None:
    for key, value in labels.items():
        if not is_qualified_name(key) or not re.fullmatch(f"({_VALUE})?", value, re.ASCII):
            advice = "use up to 63 letters, digits, '-', '_' and '.' in the key and in the value"
            findings.error(f"{path}.{key}", f"not a valid label; {advice}")


def check_metadata(metadata: Json, findings: Findings) -> str:
    """Returns the name, or one as long as the server would generate."""
    prefix = metadata.get("generateName", "")[:58]
    name: str = metadata.get("name") or (f"{prefix}xxxxx" if prefix else "")
    if not is_object_name(name):
        fault = f"{name[:70]!r} is not a valid name" if name else "missing"
        findings.error("metadata.name", f"{fault}; use lower-case letters, digits, '-' and '.'")
    if metadata.get("namespace"):
        check_dns_label(metadata["namespace"], "metadata.namespace", findings)
    check_labels(metadata.get("labels", {}), "metadata.labels", findings)
    return name
