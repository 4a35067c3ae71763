"""Kubernetes Events."""

from hashlib import blake2s

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import SCHEDULER_NAME
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.writes import Create, PodEvent, WritePriority

LONGEST_MESSAGE = 1000


def event(
    kind: Kind, key: str, uid: str, reason: str, message: str, now: float, *, warning: bool = False
) -> Create:
    namespace, _, name = key.rpartition("/")
    about = {"apiVersion": kind.api_version, "kind": kind.title, "name": name, "uid": uid}
    suffix = blake2s(f"{uid}{reason}{message}{now}".encode(), digest_size=8).hexdigest()
    document = Kind.EVENT.document(
        # An event about a cluster-scoped object is accepted in this namespace only.
        f"{namespace or 'default'}/{name[:200].rstrip('.-')}.{suffix}",
        involvedObject=about | ({"namespace": namespace} if namespace else {}),
        type="Warning" if warning else "Normal",
        reason=reason,
        message=message[:LONGEST_MESSAGE],
        source={"component": SCHEDULER_NAME},
        firstTimestamp=to_timestamp(now),
        lastTimestamp=to_timestamp(now),
        count=1,
    )
    return Create(Kind.EVENT, document, WritePriority.EVENT)


def pod_event(
    key: str, uid: str, reason: str, message: str, now: float, *, warning: bool = False
) -> PodEvent:
    return PodEvent(
        key, lambda: event(Kind.POD, key, uid, reason, message, now, warning=warning).document
    )


def deferred_queue_edit(charged: str, named: str) -> tuple[str, str]:
    """The reason and message for a Job or PodGroup whose queue was edited while it runs."""
    return "QueueChangeDeferred", (
        f"Its placed pods stay charged to queue {charged}, which admitted them. "
        f"It moves to queue {named} when it has none."
    )
