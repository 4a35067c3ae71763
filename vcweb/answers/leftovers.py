"""What keeps a closing queue from becoming Closed, and would for ever unless someone acts."""

from django.db.models import Q, QuerySet

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod_group import Phase
from scheduler_core.reporting.report import Verdict
from vcweb.mirror.models import PodGroup
from vcweb.mirror.tree import within

_SERVICES = (Kind.DEPLOYMENT, Kind.REPLICA_SET, Kind.STATEFUL_SET, Kind.DAEMON_SET)


def leftovers(queue: str) -> QuerySet[PodGroup]:
    """The groups in or below a queue that is not open, which will never leave by themselves."""
    stuck = Q(phase__in=(Phase.PENDING, Phase.COMPLETED)) | Q(lapsed=True)
    stuck |= Q(cause_code__gt="", placed=0) & ~Q(cause__verdict=Verdict.WAIT.value)
    for kind in _SERVICES:
        stuck |= Q(workload__startswith=f"{kind.title}/")
    return PodGroup.objects.filter(within(queue), stuck).order_by("created", "key")


def why_it_stays(group: PodGroup) -> str:
    if group.phase == Phase.PENDING:
        return "It was not admitted, and a closed queue admits nothing."
    if group.phase == Phase.COMPLETED:
        return "It has finished, and its pod group stays until it is deleted."
    if group.cause and not group.placed:
        return str(group.cause["message"])
    return "It runs until it is deleted."
