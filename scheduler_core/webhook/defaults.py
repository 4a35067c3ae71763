"""The defaults that Volcano's webhook writes, so that an object survives a move back."""

from scheduler_core.admission.jobs import review_job
from scheduler_core.admission.schema import Findings
from scheduler_core.admission.volcano_defaults import with_volcano_defaults
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.queue import BUILT_IN_SPECS, DEFAULT, PATH_KEY, ROOT, WEIGHTS_KEY
from scheduler_core.objects.wire import Json, dig, merge_patch, text_at
from scheduler_core.webhook.request import ClusterView, Request


def with_defaults(request: Request, document: Json, cluster: ClusterView) -> Json:
    """The document with its defaults. One that is invalid is left for its refusal to quote."""
    spec, is_new = document.get("spec") or {}, request.old_object is None
    if not isinstance(spec, dict) or not request.changes_the_spec:
        return document
    if request.kind is Kind.QUEUE and is_new:
        return _of_queue(document | {"spec": BUILT_IN_SPECS[DEFAULT] | spec})
    if request.kind not in (Kind.JOB, Kind.POD_GROUP):
        return document
    if is_new and (spec.get("queue") or DEFAULT) == DEFAULT:
        spec = spec | {"queue": cluster.default_queue(request.namespace)}
    name = text_at(document, "metadata", "name") or "x"
    if request.kind is Kind.JOB and (reviewed := review_job(name, spec, Findings())):
        spec = with_volcano_defaults(spec, reviewed)
    return document | {"spec": spec}


def _of_queue(document: Json) -> Json:
    notes = dig(document, "metadata", "annotations")
    path, weights = text_at(notes, PATH_KEY), text_at(notes, WEIGHTS_KEY)
    if not path or not weights or path.partition("/")[0] == ROOT:
        return document
    rooted = {PATH_KEY: f"{ROOT}/{path}", WEIGHTS_KEY: f"1/{weights}"}
    with_root: Json = merge_patch(document, {"metadata": {"annotations": rooted}})
    return with_root
