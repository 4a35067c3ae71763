"""The responses of the mutating webhook and of the validating one."""

from base64 import b64encode
from collections.abc import Sequence

import msgspec

from scheduler_core.objects.wire import Json, dig
from scheduler_core.webhook.defaults import with_defaults
from scheduler_core.webhook.owners import with_owner
from scheduler_core.webhook.refusals import findings_on
from scheduler_core.webhook.request import ClusterView, Request, Settings

_MUTATED = (("spec",), ("metadata", "labels"), ("metadata", "annotations"))
_MOST_LISTED = 20


def mutate(request: Request, settings: Settings, cluster: ClusterView) -> Json:
    """Write the defaults and the owner. It refuses nothing."""
    if request.object is None or request.is_by(settings.own_users):
        return _response(request)
    document = with_defaults(request, request.object, cluster)
    document, warnings = with_owner(request, document, settings)
    patch = [
        {"op": "add", "path": "/" + "/".join(path), "value": value}
        for path in _MUTATED
        if (value := dig(document, *path)) != dig(request.object, *path)
    ]
    encoded = {"patchType": "JSONPatch", "patch": b64encode(msgspec.json.encode(patch)).decode()}
    return _response(request, warnings) | (encoded if patch else {})


def validate(request: Request, settings: Settings, cluster: ClusterView) -> Json:
    """Refuse what `vcweb validate` would, and what the cluster's queues rule out."""
    if request.is_by(settings.own_users):
        return _response(request)
    findings = findings_on(request, cluster)
    response = _response(request, findings.warnings)
    if findings.errors:
        status = {"code": 403, "message": "\n".join(_first(findings.errors))}
        response |= {"allowed": False, "status": status}
    return response


def _response(request: Request, warnings: Sequence[str] = ()) -> Json:
    return {"uid": request.uid, "allowed": True, "warnings": _first(warnings)}


def _first(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return [*lines[:_MOST_LISTED], *([f"and {more:,} more"] if more > 0 else [])]
